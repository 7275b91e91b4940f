//! Which loads a plan's layout allows.

use samebits_core::statistic::Terms;
use samebits_kernels::launch::PACKET_BYTES;
use samebits_kernels::launch::axes::WIDE;
use samebits_kernels::launch::reduce::Unit;

use crate::reduce::{AxesPlan, Task};

/// Runs of fewer elements that start inside a packet are read one by one, for elements of up to
/// 2 bytes and of more.
const LONG_RUNS: [usize; 2] = [512, 2048];

/// The number of inputs that the kernel loads from.
fn inputs(plan: &AxesPlan) -> usize {
    match plan.task {
        Task::Wrapping { terms: Terms::Products, .. } => 2,
        Task::Statistic { formula, .. } if formula.terms == Terms::Products => 2,
        _ => 1,
    }
}

/// Whether `bytes` divides `offset` of the start and of every stride, but for the fastest kept and
/// reduced ones where they are `skipped`.
fn is_aligned(
    plan: &AxesPlan,
    bytes: usize,
    skipped: [bool; 2],
    offset: impl Fn([isize; 2]) -> isize,
) -> bool {
    let kept = plan
        .kept
        .axes()
        .skip(skipped[0].into())
        .filter(|axis| axis.size > 1)
        .map(|axis| [axis.strides[0], axis.strides[1]]);
    let reduced = plan
        .reduced
        .axes()
        .skip(skipped[1].into())
        .filter(|axis| axis.size > 1)
        .map(|axis| axis.strides);
    let start = [plan.kept.start[0] as isize, plan.kept.start[1] as isize];
    kept.chain(reduced)
        .fold(offset(start), |bits, strides| bits | offset(strides))
        .cast_unsigned()
        .is_multiple_of(bytes)
}

/// Whether the elements of each [`WIDE`] neighbouring slices make one aligned load.
pub fn suits_wide(plan: &AxesPlan) -> bool {
    let (size, inner) = (plan.input.size(), plan.kept.inner);
    plan.has_columns()
        && inner.size.is_multiple_of(WIDE)
        && (0..inputs(plan)).all(|input| {
            inner.strides[input] == size as isize
                && is_aligned(plan, WIDE * size, [true, false], |both| both[input])
        })
}

/// Whether each run starts and ends with a packet, if its elements are adjacent.
pub fn has_whole_packets(plan: &AxesPlan) -> bool {
    (plan.reduced.inner.size * plan.input.size()).is_multiple_of(PACKET_BYTES)
        && is_aligned(plan, PACKET_BYTES, [false, true], |[x, _]| x)
}

/// What the runs are read as.
pub fn unit(plan: &AxesPlan) -> Unit {
    let (size, run, inputs) = (plan.input.size(), plan.reduced.inner, inputs(plan));
    if !(0..inputs).all(|input| is_aligned(plan, size, [false; 2], |both| both[input])) {
        return Unit::Unaligned;
    }
    let takes_packets = !plan.has_columns()
        && (0..inputs).all(|input| run.strides[input] == size as isize)
        && run.strides[1] > 0
        && (inputs == 1 || is_aligned(plan, PACKET_BYTES, [false; 2], |[x, y]| x.wrapping_sub(y)))
        && (has_whole_packets(plan) || run.size >= LONG_RUNS[usize::from(size > 2)]);
    if takes_packets { Unit::Packet } else { Unit::Element }
}
