//! Elementwise operations on the CPU.

mod casts;
mod chunks;

use std::mem::MaybeUninit;

pub use casts::{cast, round_to_half};
use chunks::{Chunks, is_flat};
use fearless_simd::{Level, dispatch};
use samebits_core::{Encoding, FixedBounds, Order, Pick, Rule, Word};

use super::memory::{self, with_word};
use super::{Cpu, pieces, reduce};
use crate::elementwise::{MapOperation, MapPlan};
use crate::{Error, Format, Result};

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
    // An input that is the output is copied, so that the loop's slices are apart.
    let is_output = |input: usize| walk.start[1 + input] == walk.start[0];
    let is_direct = |input: usize| {
        constants[input].is_none() && !is_output(input) && is_flat(walk, 1 + input, size)
    };
    let (compute, bytes) = (
        |inputs: [&[u8]; 3], out: &mut [MaybeUninit<u8>]| {
            apply(level, plan, fixed_bounds, inputs, out)
        },
        used * size + out_size,
    );
    if is_flat(walk, 0, out_size) && (0..used).all(is_direct) {
        return pieces::for_each(cpu, walk.len(), bytes, |part| {
            let mut inputs: [&[u8]; 3] = [&[]; 3];
            // SAFETY: as the caller promises, and only this thread has these positions.
            unsafe {
                for (input, start) in inputs.iter_mut().zip(&walk.start[1..]).take(used) {
                    *input = memory::bytes(start + part.start * size, part.len() * size);
                }
                compute(
                    inputs,
                    memory::bytes_mut(walk.start[0] + part.start * out_size, part.len() * out_size),
                );
            }
        });
    }
    let chunks = Chunks::new(plan, &constants[..used]);
    // SAFETY: as above.
    pieces::for_each(cpu, walk.len(), bytes, |part| unsafe { chunks.compute(part, &compute) });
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
            with_common_encodings::<W>(level, encoding, #[inline(always)] |encoding| {
                let bounds = FixedBounds::new(pick, encoding, W::truncate(a), W::truncate(b));
                each([x], out, bounds, #[inline(always)] |bounds, [x]| bounds.apply(x));
            });
        }
        (MapOperation::Pick(pick), None) => {
            let inputs = [x, a, if matches!(pick, Pick::Clamp | Pick::Fclamp) { b } else { a }];
            with_common_encodings::<W>(level, encoding, #[inline(always)] |encoding| choose::<W>(pick, encoding, inputs, out));
        }
        (MapOperation::Mark(search), _) => dispatch!(level, _ => each([x], out, search, |search, [x]: [W; 1]| u8::from(search.finds(x)))),
        (MapOperation::Erase(search), _) => dispatch!(level, _ => each([x], out, search, |search, [x]: [W; 1]| search.erase(x))),
        (MapOperation::Cast(how), _) => cast(level, &how, [plan.input, plan.output], x, out),
    });
}

/// Runs `body` with SIMD. The commonest encodings are constants there, which saves many instructions.
#[inline(always)]
fn with_common_encodings<W: Word>(level: Level, encoding: Encoding, body: impl FnOnce(Encoding)) {
    let float = || Encoding::Float(if W::BITS == 32 { Format::F32 } else { Format::F64 });
    let signed = || Encoding::Signed(W::BITS / 8);
    if W::BITS >= 32 && encoding == float() {
        dispatch!(level, _ => body(float()));
    } else if encoding == signed() {
        dispatch!(level, _ => body(signed()));
    } else {
        dispatch!(level, _ => body(encoding));
    }
}

#[inline(always)]
fn choose<W: Word>(
    pick: Pick,
    encoding: Encoding,
    inputs: [&[u8]; 3],
    out: &mut [MaybeUninit<u8>],
) {
    let order = Order::<W>::new(encoding);
    pick.specialize(
        #[inline(always)]
        |pick| {
            each(
                inputs,
                out,
                order,
                #[inline(always)]
                |order, inputs| {
                    pick.apply(
                        inputs,
                        #[inline(always)]
                        |rule: Rule, a, b| order.choose(rule, a, b),
                    )
                },
            )
        },
    )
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
