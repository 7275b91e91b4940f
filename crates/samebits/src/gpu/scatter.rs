//! Launching a scatter that adds its terms to bins as they come.

use samebits_core::{Search, Wrapping};
use samebits_kernels::launch::scatter::{Bins, DEPOSIT, ROUND_SLOTS, Scatter, Slots};
use samebits_kernels::launch::segments::{Keys, Preparation};

use super::{Launcher, places, width};
use crate::Result;
use crate::reduce::Task;
use crate::segments::SegmentsPlan;

/// The bins may take this many bytes, or twice those of the terms if that is more.
const BYTES_FOR_ANY_CALL: u64 = 16 << 20;
/// Large scatters of rows this long are quicker to sort, since a row has one key.
const LONG_ROW: u64 = 16;
const LARGE: u64 = 1 << 22;

/// The bins for `plan`, if it suits this method.
pub fn bins(plan: &SegmentsPlan) -> Option<Bins> {
    let [lines, terms, slots] =
        [plan.lines.len(), plan.terms.size, plan.groups.size].map(|count| count as u64);
    let count = lines.checked_mul(terms)?;
    let suits = plan.has_indices()
        && !matches!(plan.task, Task::Best { .. })
        && plan.lines.outer.is_empty()
        && count > 0
        && slots > 0
        && (lines == 1 || count < if lines < LONG_ROW { 1 << 32 } else { LARGE });
    let bins = Bins::new(plan.input.encoding(), terms).filter(|_| suits)?;
    let words = (lines * slots).checked_mul(bins.words(plan.input.encoding()).into())?;
    let allowed = count.saturating_mul(2 * plan.input.size() as u64).max(BYTES_FOR_ANY_CALL);
    (words < 1 << 31 && 8 * words <= allowed).then_some(bins)
}

/// # Safety
///
/// The plan's arrays must be in the launcher's memory, and `bins` must be those for it.
pub unsafe fn run(launcher: &impl Launcher, plan: &SegmentsPlan, bins: Bins) -> Result<()> {
    const VERDICT_BYTES: u64 = 256;
    let (input, lines) = (plan.input.encoding(), plan.lines.inner);
    let count = (lines.size * plan.groups.size) as u32;
    let key_size = places::key_size(plan.groups.size as u64);
    let bins_bytes = (8 * u64::from(count * bins.words(input))).next_multiple_of(256);
    let keys_bytes = plan.terms.size.saturating_mul(key_size as usize).min(1 << 60);
    let memory = launcher.room((VERDICT_BYTES + bins_bytes) as usize + keys_bytes)?;
    let (verdict, address) = (memory.address(), memory.address() + VERDICT_BYTES);
    let (starts, across) = (plan.lines.start, lines.strides.map(|stride| stride as i64));
    let slots = Slots {
        count,
        lines: lines.size as u32,
        starts: [starts[1] as u64, starts[2] as u64],
        across: [across[1], across[2]],
        along: plan.groups.strides.map(|stride| stride as i64),
    };
    let scatter = Scatter {
        input,
        wrapping: Wrapping::new(input, 1, 0),
        bins: Bins { address, ..bins },
        slots,
        terms: starts[0] as u64,
        count: (lines.size * plan.terms.size) as u64,
        strides: [across[0], plan.terms.strides[0] as i64],
        lines_first: lines.strides[0].unsigned_abs() <= plan.terms.strides[0].unsigned_abs(),
        keys: Keys { address: address + bins_bytes, size: key_size },
        verdict,
    };
    let preparation = Preparation {
        zeros: address,
        bytes: bins_bytes,
        slots,
        size: plan.input.size() as u32,
        negative_zero: Search::negative_zero(input),
    };
    // SAFETY: as the caller promises, and each kernel writes what the next reads.
    unsafe {
        places::check_before(launcher, &plan.places, (scatter.keys, verdict), preparation, || {
            let (deposit, threads) =
                (&DEPOSIT[width(plan.input.size())], ROUND_SLOTS.block.threads);
            let tiles = scatter.count.div_ceil(deposit.block.tile());
            let blocks = tiles.min(launcher.resident_blocks(deposit)?.into());
            launcher.launch(deposit, blocks as u32, &scatter)?;
            let round = ROUND_SLOTS.with_shared_bytes(8 * threads * bins.span.limbs);
            launcher.launch(&round, count.div_ceil(threads), &scatter)
        })
    }
}
