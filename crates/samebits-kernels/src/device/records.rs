//! Merging accumulators, and rounding them.

use samebits_core::Encoding;
use samebits_core::statistic::Record;

use super::grid;
use super::memory::{GlobalLimbs, store_element};
use crate::launch::records::{Action, BLOCK, Records};

/// The record of `input` elements at `address`.
#[inline(always)]
pub fn at(address: u64, input: Encoding) -> Record<GlobalLimbs> {
    Record(GlobalLimbs { address, count: Record::words(input) as u32 })
}

#[inline(always)]
pub fn run(parameter: &Records) {
    let &Records { input, action, start, ref strands } = parameter;
    for index in grid::share(strands.count(), BLOCK.threads) {
        let strand = strands.get(index);
        let [source, target] =
            [0, 1].map(|array| start[array].wrapping_add_signed(strand.offset(0, array)));
        match action {
            _ if !strand.has(0) => {}
            Action::Merge => at(target, input).merge(input, &at(source, input)),
            Action::Round { output, averages } => {
                store_element(
                    target,
                    output.size(),
                    at(source, input).code(input, output, averages),
                );
            }
        }
    }
}
