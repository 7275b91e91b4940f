//! The loops of casts. The commonest pairs of types have their own.

use std::mem::MaybeUninit;

use fearless_simd::{Level, dispatch};
use samebits_core::{Cast, Encoding, Order, Overflow};

use super::each;
use crate::cpu::f16c;
use crate::cpu::memory::{Buffer, with_word};
use crate::{DType, Format};

/// Fills `out` from as many elements of `x`. `types` are theirs.
#[inline(never)]
pub fn cast(level: Level, cast: &Cast, types: [DType; 2], x: &[u8], out: &mut [MaybeUninit<u8>]) {
    let overflows = types[1].format().is_some_and(|own| !cast.saturates(own));
    let done = match types {
        _ if !overflows => 0,
        [input, output] if input == output => return copy(level, input, x, out),
        [DType::F16, DType::F32] => dispatch!(level, simd => f16c::widen_vectors(simd, x, out)),
        [DType::F32, DType::F16] => dispatch!(level, simd => f16c::narrow_vectors(simd, x, out)),
        [DType::F32, DType::BF16] => {
            return dispatch!(level, _ => {
                let known = Cast::new(Encoding::Float(Format::F32), Format::BF16, Overflow::NonFinite);
                each([x], out, known, #[inline(always)] |known, [x]| known.apply::<u32, u16>(x))
            });
        }
        [DType::F64, output @ (DType::F16 | DType::BF16)] => {
            return round_to_half(level, output, x, out);
        }
        _ => 0,
    };
    let [size, out_size] = types.map(DType::size);
    let (x, out) = (&x[done * size..], &mut out[done * out_size..]);
    with_word!(size, W => with_word!(out_size, Out => dispatch!(level, _ => {
        cast.specialize::<W, Out, _>(#[inline(always)] |cast| each([x], out, cast, #[inline(always)] |cast, [x]| cast.apply::<W, Out>(x)))
    })));
}

/// The cast of a type to itself, which changes only NaNs and unused bits.
fn copy(level: Level, dtype: DType, x: &[u8], out: &mut [MaybeUninit<u8>]) {
    with_word!(dtype.size(), W => dispatch!(level, _ => {
        let order = Order::<W>::new(dtype.encoding());
        each([x], out, order, #[inline(always)] |order, [x]| {
            if order.is_nan(x) { order.nan().unwrap_or(x) } else { order.clean(x) }
        })
    }));
}

/// Casts `f64` to `f16` or `bf16`. A value that is rounded to odd at 13 bits rounds to either as the
/// original would. An `f32` holds it, unless both give zero or infinity.
#[inline(never)]
pub fn round_to_half(level: Level, output: DType, x: &[u8], out: &mut [MaybeUninit<u8>]) {
    const CUT: u64 = (1 << (f64::MANTISSA_DIGITS - 13)) - 1;
    let (mut buffer, format) = (Buffer::EMPTY, output.format().expect("both are floats"));
    let rest = &Cast::new(DType::F32.encoding(), format, Overflow::NonFinite);
    for (x, out) in x.chunks(Buffer::BYTES).zip(out.chunks_mut(Buffer::BYTES / 4)) {
        // SAFETY: the loop fills its output.
        let singles = unsafe {
            buffer.computed(x.len() / 2, |singles| {
                dispatch!(level, _ => {
                    each([x], singles, (), #[inline(always)] |(), [bits]: [u64; 1]| {
                        (f64::from_bits((bits | ((bits & CUT) + CUT)) & !CUT) as f32).to_bits()
                    })
                })
            })
        };
        cast(level, rest, [DType::F32, output], singles, out);
    }
}
