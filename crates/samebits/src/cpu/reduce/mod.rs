//! Whole-array reductions on the CPU.

mod climb;
mod float_sum;
mod integer_sum;
mod ladder;
mod ranks;
mod small_f16;
mod source;

use fearless_simd::Level;
use samebits_core::{Encoding, ExactSum};

use super::memory::CACHE_LINE;
use super::{Cpu, memory, pieces};
use crate::reduce::{Fold, WholePlan};
use crate::{Error, Result};

/// An exact sum that takes many elements at a time.
#[derive(Default)]
pub struct RunningSum {
    pub exact: ExactSum,
    ladder: ladder::Ladder,
}

impl RunningSum {
    #[inline]
    pub fn add(&mut self, level: Level, encoding: Encoding, bytes: &[u8]) {
        match encoding {
            Encoding::Float(format) => {
                float_sum::add(level, format, bytes, &mut self.exact, &mut self.ladder)
            }
            _ => integer_sum::add(level, encoding, bytes, &mut self.exact),
        }
    }
}

/// The code of the plan's result.
///
/// # Safety
///
/// The plan's input must be readable.
pub unsafe fn result(cpu: Cpu, plan: &WholePlan) -> Result<u64> {
    let (level, encoding) = (cpu.simd().level(), plan.input.encoding());
    let keep_best = |best: &mut u64, rank: u64| *best = rank.max(*best);
    Ok(match &plan.fold {
        Fold::Sum(finish) => {
            let add = |sum: &mut RunningSum, bytes: &[u8]| sum.add(level, encoding, bytes);
            // SAFETY: as the caller promises.
            let sum = unsafe { fold(cpu, plan, add, |sum, other| sum.exact.merge(&other.exact)) };
            sum.exact.finish(finish).ok_or(Error::NanNotRepresentable { dtype: plan.output })?
        }
        Fold::Extreme(extreme) => {
            let add = |best: &mut u64, bytes: &[u8]| {
                keep_best(best, ranks::of_extreme(level, extreme, encoding.size(), bytes))
            };
            // SAFETY: as the caller promises.
            extreme.code(unsafe { fold(cpu, plan, add, keep_best) })
        }
        Fold::Search(search) => {
            let add = |best: &mut u64, bytes: &[u8]| {
                keep_best(best, ranks::of_search(level, *search, encoding.size(), bytes))
            };
            // SAFETY: as the caller promises.
            search.answer(unsafe { fold(cpu, plan, add, keep_best) }).0
        }
    })
}

/// Passes all input to `add`, in slices, with a state for each thread.
///
/// # Safety
///
/// The plan's input must be readable.
unsafe fn fold<T: Default + Send>(
    cpu: Cpu,
    plan: &WholePlan,
    add: impl Fn(&mut T, &[u8]) + Sync,
    merge: impl Fn(&mut T, T),
) -> T {
    let size = plan.input.size();
    let add_positions = |state: &mut T, positions| {
        let mut add_slice = |mut bytes: &[u8]| {
            // A load that straddles cache lines costs two, so a long slice starts at a line.
            let head = bytes.as_ptr().align_offset(CACHE_LINE);
            if bytes.len() > 256 * CACHE_LINE && head > 0 && head.is_multiple_of(size) {
                add(state, &bytes[..head]);
                bytes = &bytes[head..];
            }
            add(state, bytes);
        };
        // SAFETY: as the caller promises.
        unsafe { memory::for_each_slice(&plan.walk, size, positions, &mut add_slice) };
    };
    let adds_floats = matches!(plan.fold, Fold::Sum(_)) && plan.input.format().is_some();
    let least = if adds_floats { size.max(pieces::BYTES_PER_ADDITION) } else { size };
    let traffic = plan.walk.inner.strides[0].unsigned_abs().clamp(least, CACHE_LINE);
    pieces::fold_unordered(cpu, plan.walk.len(), traffic, T::default, add_positions, merge)
}
