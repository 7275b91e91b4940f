//! From the tallies of a tile to its outputs.

use std::mem::MaybeUninit;

use fearless_simd::{Level, dispatch};
use samebits_core::Word;
use samebits_core::statistic::{Estimator, FineSum, Interval, Tally};
use samebits_kernels::launch::axes::Sink;

use super::fetch::store_all;
use super::lanes::{Outputs, States, WIDTH, state_at};
use super::tallies::Fpu;
use crate::DType;
use crate::cpu::{map, memory, records};
use crate::walk::advance;

/// Writes the results, and lists those that are in doubt.
///
/// # Safety
///
/// The outputs must be writable.
#[inline(never)]
pub unsafe fn run<T: Tally>(
    level: Level,
    estimator: &Estimator,
    sink: Sink,
    states: &States,
    outputs: Outputs,
) {
    let (rows, formula) = (states.rows::<f64>(outputs.width), &estimator.formula);
    if sink == Sink::Record {
        return outputs.doubts.extend((0..outputs.width).filter(|&slice| {
            let [address] = advance([outputs.address], [outputs.stride], slice);
            let state =
                std::array::from_fn(|word| if word < T::WORDS { rows[word][slice] } else { 0.0 });
            // SAFETY: as the caller promises.
            !unsafe { records::at(address, formula.input) }.deposit(formula, state)
        }));
    }
    let mut ends = [[const { MaybeUninit::uninit() }; WIDTH]; 2];
    let [lower, upper] = ends.each_mut().map(|end| &mut end[..outputs.width]);
    dispatch!(level, _ => estimator.specialize(T::TERMS, #[inline(always)] |estimator| {
        // A copy is known not to change as the ends are written.
        let rows = [rows[0], rows[1], rows[2], rows[3]];
        for (slice, (lower, upper)) in lower.iter_mut().zip(upper.iter_mut()).enumerate() {
            // SAFETY: the rows are as long as the ends.
            let result = T::result::<Fpu>(unsafe { state_at(rows, slice) }, &estimator, estimator.terms());
            lower.write(result.lower);
            upper.write(result.upper);
        }
    }));
    // SAFETY: all were just written.
    let [lower, upper] =
        [lower, upper].map(|end| unsafe { &mut *(std::ptr::from_mut(end) as *mut [f64]) });
    if sink == Sink::Guess {
        for (lower, upper) in lower.iter_mut().zip(upper.iter_mut()) {
            Interval { lower: *lower, upper: *upper } =
                Interval { lower: *lower, upper: *upper }.middle();
        }
    }
    // SAFETY: as the caller promises.
    unsafe { round(level, estimator, Some(lower), upper, outputs) }
}

/// Writes the sum of the two parts of each state, if the outputs are adjacent `f64`. Returns
/// whether those are the results, as they are if each is finite and lost nothing.
///
/// # Safety
///
/// As for [`run`].
pub unsafe fn add_parts(
    level: Level,
    [high, low, slack, _]: [&[f64]; 4],
    outputs: &Outputs,
) -> bool {
    let first = std::ptr::with_exposed_provenance_mut::<f64>(outputs.address);
    outputs.size == 8
        && outputs.stride == 8
        && dispatch!(level, _ => {
            let (first, mut doubt) = (first, 0);
            for (slice, ((&high, &low), &slack)) in high.iter().zip(low).zip(slack).enumerate() {
                let (sum, own_doubt) = FineSum::rounded([high, low, slack, 0.0]);
                doubt |= own_doubt;
                // SAFETY: as the caller promises.
                unsafe { first.add(slice).write_unaligned(sum) };
            }
            doubt == 0
        })
}

/// Writes the results that lie from `lower` to `upper`, or without `lower`, that are `upper`.
///
/// # Safety
///
/// As for [`run`].
pub unsafe fn round(
    level: Level,
    estimator: &Estimator,
    lower: Option<&[f64]>,
    upper: &[f64],
    outputs: Outputs,
) {
    let Outputs { address, stride, .. } = outputs;
    let half = [DType::F16, DType::BF16]
        .into_iter()
        .find(|own| own.encoding() == estimator.formula.output);
    if let (None, Some(output), 2) = (lower, half, stride) {
        // SAFETY: as the caller promises.
        let out = unsafe { memory::bytes_mut(address, 2 * upper.len()) };
        return map::round_to_half(level, output, bytemuck::cast_slice(upper), out);
    }
    // SAFETY: as the caller promises.
    dispatch!(level, _ => unsafe {
        match outputs.size {
            8 => round_to::<u64>(estimator, lower, upper, outputs),
            4 => round_to::<u32>(estimator, lower, upper, outputs),
            _ => round_to::<u16>(estimator, lower, upper, outputs),
        }
    });
}

/// # Safety
///
/// As for [`run`].
#[inline(always)]
unsafe fn round_to<Out: Word>(
    estimator: &Estimator,
    lower: Option<&[f64]>,
    upper: &[f64],
    outputs: Outputs,
) {
    let size = if Out::BITS > 16 { Out::BYTES } else { outputs.size.clamp(1, 2) };
    estimator.specialize_output::<Out>(
        #[inline(always)]
        |estimator| {
            let codes = upper.iter().map(
                #[inline(always)]
                |&upper| estimator.code::<Out>(upper).extend(),
            );
            // SAFETY: as the caller promises.
            unsafe { store_all(outputs.address, outputs.stride, size, codes) };
            let Some(lower) = lower else { return };
            let results = lower.iter().zip(upper).map(|(&lower, &upper)| Interval { lower, upper });
            if Out::BITS == 32 && are_clearly_sure(results.clone()) {
                return;
            }
            let mut doubts = 0_u64;
            for result in results.clone() {
                doubts += u64::from(!estimator.is_sure::<Out>(result));
            }
            if doubts > 0 {
                // Only a loop that writes for every slice becomes a SIMD loop.
                outputs.doubts.resize(upper.len(), 0);
                for (mark, result) in outputs.doubts.iter_mut().zip(results) {
                    *mark = usize::from(!estimator.is_sure::<Out>(result));
                }
                list_marked(outputs.doubts);
            }
        },
    );
}

/// A quicker test than [`Estimator::is_sure`] for `f32` results, which zeros fail.
#[inline(always)]
fn are_clearly_sure(results: impl Iterator<Item = Interval>) -> bool {
    let mut doubts = 0;
    for Interval { lower, upper } in results {
        doubts |= u32::from((lower as f32 != upper as f32) | (upper as f32 == 0.0));
    }
    doubts == 0
}

/// Replaces marks of 0 and 1 with the places of the ones.
#[inline(never)]
fn list_marked(marks: &mut Vec<usize>) {
    let (places, mut count) = (marks.as_mut_slice(), 0);
    for place in 0..places.len() {
        let mark = places[place];
        places[count] = place;
        count += mark;
    }
    marks.truncate(count);
}
