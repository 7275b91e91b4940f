//! Merging accumulators on the CPU, and rounding them.

use samebits_core::Encoding;
use samebits_core::statistic::Record;
use samebits_kernels::launch::records::Action;

use super::{Cpu, memory, pieces};
use crate::accumulator::RecordsPlan;
use crate::walk::advance;

/// The record of `input` elements at `address`.
///
/// # Safety
///
/// It must be aligned, writable and otherwise unused for `'a`.
pub unsafe fn at<'a>(address: usize, input: Encoding) -> Record<&'a mut [i64]> {
    // SAFETY: as the caller promises.
    Record(unsafe {
        std::slice::from_raw_parts_mut(
            std::ptr::with_exposed_provenance_mut(address),
            Record::words(input),
        )
    })
}

/// # Safety
///
/// The plan's records must be readable, and its targets writable and apart from them.
pub unsafe fn run(cpu: Cpu, plan: &RecordsPlan) {
    let (input, walk) = (plan.input.encoding(), &plan.walk);
    let bytes = 8 * Record::words(input);
    pieces::for_each(cpu, walk.len(), 4 * bytes, |positions| {
        let mut copy = vec![0; Record::words(input)];
        walk.for_each_run(positions, |first, len| {
            for [source, target] in (0..len).map(|step| advance(first, walk.inner.strides, step)) {
                // SAFETY: as the caller promises, and only this thread has the target.
                unsafe {
                    bytemuck::cast_slice_mut(&mut copy)
                        .copy_from_slice(memory::bytes(source, bytes));
                    let source = Record(&mut copy[..]);
                    match plan.action {
                        Action::Merge => at(target, input).merge(input, &source),
                        Action::Round { output, averages } => memory::store(
                            target,
                            output.size(),
                            source.code(input, output, averages),
                        ),
                    }
                }
            }
        });
    });
}
