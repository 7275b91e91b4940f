//! Elementwise operations on the CPU.

use std::mem::MaybeUninit;

use fearless_simd::{Level, dispatch};
use samebits_core::{Cast, FixedBounds, Order, Pick, Rule, Word};

use super::memory::{self, Buffer, with_word};
use super::{Cpu, f16c, pieces, reduce};
use crate::elementwise::{MapOperation, MapPlan};
use crate::walk::Walk;
use crate::{DType, Error, Format, Result};

/// # Safety
///
/// The plan's inputs must be readable and its output writable.
pub unsafe fn run(cpu: Cpu, plan: &MapPlan) -> Result<()> {
    // SAFETY: as the caller promises. The first stage writes all of the scratch that the second reads.
    unsafe {
        if let Some(check) = &plan.nan_check
            && reduce::result(cpu, check)? != 0
        {
            return Err(Error::NanNotRepresentable { dtype: plan.output });
        }
        if !plan.overlaps {
            run_without_overlap(cpu, plan);
            return Ok(());
        }
        let mut scratch = super::with_room::<u8>(plan.staging_bytes())?;
        plan.stages(scratch.as_mut_ptr().expose_provenance())
            .iter()
            .for_each(|stage| run_without_overlap(cpu, stage));
    }
    Ok(())
}

/// Rows this long are worked on one at a time, in place where their elements are adjacent.
const LONG_ROW: usize = 128;

/// # Safety
///
/// As for [`run`], and no input may overlap the output other than element for element.
unsafe fn run_without_overlap(cpu: Cpu, plan: &MapPlan) {
    let (walk, level, size, out_size) =
        (&plan.walk, cpu.simd().level(), plan.input.size(), plan.output.size());
    if walk.len() == 0 {
        return;
    }
    // An array that repeats one element is a constant too.
    let constants: [_; 3] = std::array::from_fn(|input| {
        let repeats = walk.len() > 1 && walk.axes().all(|axis| axis.strides[1 + input] == 0);
        // SAFETY: the input has an element there.
        plan.constants[input]
            .or_else(|| repeats.then(|| unsafe { memory::load(walk.start[1 + input], size) }))
    });
    let fixed_bounds = constants[1].zip(constants[2]);
    let used = match plan.operation {
        _ if fixed_bounds.is_some() => 1,
        MapOperation::Pick(Pick::Clamp | Pick::Fclamp) => 3,
        _ => 2,
    };
    let walks: [Walk<1>; 4] = std::array::from_fn(|array| walk.of(array));
    // An input that is the output is copied, so that the loop's slices are apart.
    let is_output = |input: usize| walk.start[1 + input] == walk.start[0];
    let is_direct = |input: usize| {
        constants[input].is_none() && !is_output(input) && walks[1 + input].is_flat(size)
    };
    let longest = if walks[0].is_flat(out_size) && (0..used).all(is_direct) {
        usize::MAX
    } else {
        Buffer::BYTES / size.max(out_size)
    };

    let work = |positions: std::ops::Range<usize>| {
        let (mut buffers, mut out_buffer) = ([const { Buffer::EMPTY }; 3], Buffer::EMPTY);
        let mut start = positions.start;
        while start < positions.end {
            let row_end = if walk.inner.size >= LONG_ROW && !walk.outer.is_empty() {
                (start + 1).next_multiple_of(walk.inner.size)
            } else {
                usize::MAX
            };
            let chunk = start..positions.end.min(row_end).min(start.saturating_add(longest));
            start = chunk.end;
            let mut inputs: [&[u8]; 3] = [&[]; 3];
            // SAFETY: as the caller promises. A chunk that needs a buffer fits in one, and only this
            // thread has its positions.
            unsafe {
                for (input, buffer) in buffers.iter_mut().enumerate().take(used) {
                    let own = &walks[1 + input];
                    inputs[input] = match (constants[input], own.adjacent(size, chunk.clone())) {
                        (Some(code), _) => buffer.fill(size, code, chunk.len()),
                        (None, Some(address)) if !is_output(input) => {
                            memory::bytes(address, chunk.len() * size)
                        }
                        _ => buffer.gather(own, size, chunk.clone()),
                    };
                }
                let compute =
                    |out: &mut [MaybeUninit<u8>]| apply(level, plan, fixed_bounds, inputs, out);
                match walks[0].adjacent(out_size, chunk.clone()) {
                    Some(address) => compute(memory::bytes_mut(address, chunk.len() * out_size)),
                    None => out_buffer.scatter(&walks[0], out_size, chunk, compute),
                }
            }
        }
    };
    pieces::for_each(cpu, walk.len(), used * size + out_size, work);
}

/// Fills `out` from as many elements of each input that the operation uses.
#[inline(never)]
fn apply(
    level: Level,
    plan: &MapPlan,
    fixed_bounds: Option<(u64, u64)>,
    inputs: [&[u8]; 3],
    out: &mut [MaybeUninit<u8>],
) {
    let encoding = plan.input.encoding();
    let [x, a, b] = inputs;
    with_word!(encoding.size(), W => match (plan.operation, fixed_bounds) {
        (MapOperation::Pick(pick), Some((a, b))) => {
            let bounds = FixedBounds::new(pick, encoding, W::truncate(a), W::truncate(b));
            dispatch!(level, _ => each([x], out, bounds, |bounds, [x]| bounds.apply(x)));
        }
        (MapOperation::Pick(pick), None) => {
            let order = Order::<W>::new(encoding);
            let inputs = [x, a, if matches!(pick, Pick::Clamp | Pick::Fclamp) { b } else { a }];
            dispatch!(level, _ => pick.specialize(#[inline(always)] |pick| {
                each(inputs, out, order, #[inline(always)] |order, inputs| pick.apply(inputs, #[inline(always)] |rule: Rule, a, b| order.choose(rule, a, b)))
            }));
        }
        (MapOperation::Mark(search), _) => dispatch!(level, _ => each([x], out, search, |search, [x]: [W; 1]| u8::from(search.finds(x)))),
        (MapOperation::Erase(search), _) => dispatch!(level, _ => each([x], out, search, |search, [x]: [W; 1]| search.erase(x))),
        (MapOperation::Cast(how), _) => cast(level, &how, [plan.input, plan.output], x, out),
    });
}

/// Fills `out` from as many elements of `x`. `types` are theirs.
#[inline(never)]
pub fn cast(level: Level, cast: &Cast, types: [DType; 2], x: &[u8], out: &mut [MaybeUninit<u8>]) {
    let done = match types {
        [DType::F16, DType::F32] if !cast.saturates(Format::F32) => {
            dispatch!(level, simd => f16c::widen_vectors(simd, x, out))
        }
        [DType::F32, DType::F16] if !cast.saturates(Format::F16) => {
            dispatch!(level, simd => f16c::narrow_vectors(simd, x, out))
        }
        _ => 0,
    };
    let [size, out_size] = types.map(DType::size);
    let (x, out) = (&x[done * size..], &mut out[done * out_size..]);
    with_word!(size, W => with_word!(out_size, Out => dispatch!(level, _ => {
        cast.specialize::<W, Out, _>(#[inline(always)] |cast| each([x], out, cast, #[inline(always)] |cast, [x]| cast.apply::<W, Out>(x)))
    })));
}

/// The compiler turns this loop into SIMD. `parameters` come by value, so that it knows that no
/// store changes them.
#[inline(always)]
pub fn each<In: Word, Out: Word, P, const N: usize>(
    inputs: [&[u8]; N],
    out: &mut [MaybeUninit<u8>],
    parameters: P,
    compute: impl Fn(&P, [In; N]) -> Out,
) {
    let len = out.len() / Out::BYTES;
    assert!(inputs.iter().all(|input| input.len() == len * In::BYTES));
    for index in 0..len {
        // SAFETY: every slice has `len` words, and any bits are a valid word.
        unsafe {
            let codes = std::array::from_fn(|input| {
                inputs[input].as_ptr().cast::<In>().add(index).read_unaligned()
            });
            out.as_mut_ptr().cast::<Out>().add(index).write_unaligned(compute(&parameters, codes));
        }
    }
}
