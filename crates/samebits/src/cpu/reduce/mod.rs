//! Whole-array reductions on the CPU.

mod climb;
mod extreme;
mod float_sum;
mod integer_sum;
mod ladder;
mod source;

use samebits_core::{Encoding, ExactSum};

use super::{Cpu, memory, pieces};
use crate::reduce::{Method, ReducePlan};
use crate::{Error, Result};

/// # Safety
///
/// The plan's input must be readable and its output writable.
pub unsafe fn run(cpu: Cpu, plan: &ReducePlan) -> Result<()> {
    let (level, encoding) = (cpu.simd().level(), plan.input.encoding());
    let code = match &plan.method {
        Method::Sum(finish) => {
            let add = |(sum, ladder): &mut (ExactSum, _), bytes: &[u8]| match encoding {
                Encoding::Float(format) => float_sum::add(level, format, bytes, sum, ladder),
                _ => integer_sum::add(level, encoding, bytes, sum),
            };
            // SAFETY: as the caller promises.
            let (sum, _) =
                unsafe { fold(cpu, plan, add, |(sum, _), (other, _)| sum.merge(&other)) };
            sum.finish(finish).ok_or(Error::NanNotRepresentable { dtype: plan.output })?
        }
        Method::Extreme(extreme) => {
            let merge = |best: &mut u64, rank: u64| *best = rank.max(*best);
            let add = |best: &mut u64, bytes: &[u8]| {
                merge(best, extreme::rank(level, extreme, encoding.size(), bytes))
            };
            // SAFETY: as the caller promises.
            extreme.code(unsafe { fold(cpu, plan, add, merge) })
        }
    };
    // SAFETY: as the caller promises; the input is no longer borrowed.
    unsafe { memory::store(plan.output_address, plan.output.size(), code) };
    Ok(())
}

const CACHE_LINE: usize = 64;

/// Passes all input to `add`, in slices, with a state for each thread.
///
/// # Safety
///
/// The plan's input must be readable.
unsafe fn fold<T: Default + Send>(
    cpu: Cpu,
    plan: &ReducePlan,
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
    let traffic = plan.walk.inner.strides[0].unsigned_abs().clamp(size, CACHE_LINE);
    pieces::fold(cpu, plan.walk.len(), traffic, T::default, add_positions, merge)
}
