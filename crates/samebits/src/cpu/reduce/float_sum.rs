//! The exact sum of a slice of floats, at the speed of an inexact one.
//!
//! Most `f32` and narrower data has an exact plain sum in `f64`, which the CPU's inexact flag proves.
//! Other blocks are summed with the [`Ladder`] that the last one needed, while their exponents are
//! watched. Those then prove the sum exact, or say which ladder to sum the block with again.

use fearless_simd::{Level, Simd, dispatch};
use samebits_core::{ExactSum, Flags, Format, Value, Widener, Word};

use super::climb::climb;
use super::ladder::{BLOCK, Ladder, MAX_RUNGS};
use super::small_f16;
use super::source::{Bf16, F16, F32, F64, Source};
use crate::cpu::float_environment;
use crate::cpu::memory::words;

/// Adds the elements in `bytes` to `sum`. `ladder` is a guess, carried from call to call.
pub fn add(level: Level, format: Format, bytes: &[u8], sum: &mut ExactSum, ladder: &mut Ladder) {
    match format {
        Format::F64 => add_wide::<F64, F64>(level, bytes, sum, ladder),
        Format::F32 => add_wide::<F32, F32>(level, bytes, sum, ladder),
        Format::F16 => add_wide::<F16, F16>(level, add_small_f16(level, bytes, sum), sum, ladder),
        Format::BF16 => add_wide::<Bf16, Bf16<true>>(level, bytes, sum, ladder),
        _ => add_narrow(level, format, bytes, sum, ladder),
    }
}

/// Adds `f16` for as long as they are small, and returns the others.
#[inline(never)]
fn add_small_f16<'a>(level: Level, mut bytes: &'a [u8], sum: &mut ExactSum) -> &'a [u8] {
    while bytes.len() >= small_f16::STEP {
        let len = (2 * small_f16::MOST_TERMS).min(bytes.len() / small_f16::STEP * small_f16::STEP);
        let Some(total) = dispatch!(level, simd => small_f16::sum(simd, &bytes[..len])) else {
            break;
        };
        sum.add(Format::F64.decode(total.to_bits()));
        bytes = &bytes[len..];
    }
    bytes
}

/// Every value of 8 bits or fewer is a `bf16`.
#[inline(never)]
fn add_narrow(level: Level, format: Format, bytes: &[u8], sum: &mut ExactSum, ladder: &mut Ladder) {
    let mut buffer = [0_u16; BLOCK];
    for block in bytes.chunks(BLOCK) {
        let widened = &mut buffer[..block.len()];
        dispatch!(level, _ => {
            let widener = Widener::new(format);
            for (wide, &code) in widened.iter_mut().zip(block) {
                *wide = (widener.widen(code.into()).to_bits() >> 16) as u16;
            }
        });
        add_wide::<Bf16, Bf16<true>>(level, bytemuck::cast_slice(widened), sum, ladder);
    }
}

/// Reading the inexact flag drains the pipeline, so it is read once for this many elements.
const STRETCH: usize = 4 * BLOCK;

/// `Plain` reads the same format as `T`, and may round.
#[inline(never)]
fn add_wide<T: Source, Plain: Source>(
    level: Level,
    bytes: &[u8],
    sum: &mut ExactSum,
    ladder: &mut Ladder,
) {
    let may_be_plain = T::FORMAT != Format::F64 && float_environment::reports_rounding();
    dispatch!(level, simd => for stretch in bytes.chunks(STRETCH * T::Code::BYTES) {
        if sum.flags.has(Flags::NAN) {
            break;
        }
        if !(may_be_plain && ladder.rungs == 0 && add_plainly::<_, Plain>(simd, stretch, sum)) {
            for block in stretch.chunks(BLOCK * T::Code::BYTES) {
                add_block::<_, T>(simd, block, sum, ladder);
            }
        }
    });
}

/// Adds the plain sum of `bytes` and returns true, unless that was rounded.
#[inline(always)]
fn add_plainly<S: Simd, T: Source>(simd: S, bytes: &[u8], sum: &mut ExactSum) -> bool {
    let bytes = float_environment::forget_rounding(bytes);
    let (total, _) = climb::<S, T, 0>(simd, bytes, Ladder::default(), 0, &mut [0; MAX_RUNGS]);
    // An exact sum has the contract's NaN, infinity and sign of zero too.
    let exact = !float_environment::has_rounded(total);
    if exact {
        sum.add(Format::F64.decode(total.to_bits()));
    }
    exact
}

#[inline(always)]
fn add_block<S: Simd, T: Source>(simd: S, block: &[u8], sum: &mut ExactSum, ladder: &mut Ladder) {
    let mut rungs = [0; MAX_RUNGS];
    for _attempt in 0..2 {
        // The two common heights get loops that keep everything in registers.
        let (rest, fields) = match ladder.rungs {
            0 => climb::<S, T, 0>(simd, block, *ladder, 0, &mut rungs),
            1 => climb::<S, T, 1>(simd, block, *ladder, 1, &mut rungs),
            height => climb::<S, T, MAX_RUNGS>(simd, block, *ladder, height, &mut rungs),
        };
        if fields.highest > T::FORMAT.max_exponent() + T::FORMAT.bias {
            return note_non_finite::<T>(block, &mut sum.flags);
        }
        let Some(span) = fields.span::<T>() else {
            // All terms are zeros, and their plain sum has the sign that the result needs.
            return sum.add(Value::zero(rest.is_sign_negative()));
        };
        let used = *ladder;
        let Some(needed) = Ladder::covering(span) else { break };
        let exact = used.covers(span);
        if !exact || needed.rungs < used.rungs {
            *ladder = needed;
        }
        if exact {
            for (rung, &multiple) in rungs[..used.rungs].iter().enumerate() {
                sum.add_scaled(multiple.into(), used.quantum(rung));
            }
            sum.add(Format::F64.decode(rest.to_bits()));
            sum.flags |= Flags::ZERO_IS_POSITIVE;
            return;
        }
    }
    *ladder = Ladder::default();
    words::<T::Code>(block).for_each(|code| sum.add(T::FORMAT.decode(code.extend())));
}

/// Beside a NaN or an infinity, finite terms no longer matter.
#[inline(always)]
fn note_non_finite<T: Source>(block: &[u8], flags: &mut Flags) {
    let [magnitude, infinity] =
        [T::FORMAT.magnitude_mask(), T::FORMAT.max_finite() + 1].map(T::Code::truncate);
    let (mut nan, mut positive, mut negative) = (false, false, false);
    for code in words::<T::Code>(block) {
        nan |= code & magnitude > infinity;
        positive |= code == infinity;
        negative |= code == infinity | !magnitude;
    }
    for (seen, flag) in [
        (nan, Flags::NAN),
        (positive, Flags::POSITIVE_INFINITY),
        (negative, Flags::NEGATIVE_INFINITY),
    ] {
        if seen {
            *flags |= flag;
        }
    }
}
