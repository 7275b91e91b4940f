//! Reading vectors of each wide float format.

use fearless_simd::prelude::*;
use samebits_core::{Format, Word};

use crate::cpu::f16c;

/// A format whose vectors widen to `f64`. The order of the elements is not kept.
pub trait Source {
    const FORMAT: Format;
    type Code: Word;

    /// Fills `values`, of which there is one for each element in 8 bytes.
    fn widen<S: Simd>(raw: S::u8s, values: &mut [S::f64s]);

    /// Takes the magnitudes in `raw` into `greatest`, and each less one into `least`. Only the
    /// exponent fields and the bit above need be right.
    fn watch<S: Simd>(raw: S::u8s, greatest: S::u8s, least: S::u8s) -> (S::u8s, S::u8s);

    /// The greatest code of `greatest` and the least of `least`.
    fn extremes<S: Simd>(greatest: S::u8s, least: S::u8s) -> [u64; 2];
}

/// The last two methods of [`Source`], on lanes of `$codes` that are compared as `$compared`.
macro_rules! watch_as {
    ($codes:ident, $compared:ident) => {
        #[inline(always)]
        fn watch<S: Simd>(raw: S::u8s, greatest: S::u8s, least: S::u8s) -> (S::u8s, S::u8s) {
            let magnitudes = raw.bitcast::<S::$codes>() & (Self::Code::MAX >> 1);
            let greatest =
                magnitudes.bitcast::<S::$compared>().max(greatest.bitcast::<S::$compared>());
            let least =
                (magnitudes - 1).bitcast::<S::$compared>().min(least.bitcast::<S::$compared>());
            (greatest.bitcast(), least.bitcast())
        }

        #[inline(always)]
        fn extremes<S: Simd>(greatest: S::u8s, least: S::u8s) -> [u64; 2] {
            [
                greatest.bitcast::<S::$codes>().reduce_max().extend(),
                least.bitcast::<S::$codes>().reduce_min().extend(),
            ]
        }
    };
}

pub struct F64;

impl Source for F64 {
    const FORMAT: Format = Format::F64;
    type Code = u64;

    #[inline(always)]
    fn widen<S: Simd>(raw: S::u8s, values: &mut [S::f64s]) {
        values[0] = raw.bitcast();
    }

    // Only AVX-512 compares 64-bit lanes quickly, and the upper halves hold the exponents.
    watch_as!(u64s, u32s);
}

pub struct F32;

impl Source for F32 {
    const FORMAT: Format = Format::F32;
    type Code = u32;

    #[inline(always)]
    fn widen<S: Simd>(raw: S::u8s, values: &mut [S::f64s]) {
        (values[0], values[1]) = raw.bitcast::<S::f32s>().widen();
    }

    watch_as!(u32s, u32s);
}

/// With `PAIRED`, neighbours are first added in `f32`. That halves the work, and is seldom inexact.
pub struct Bf16<const PAIRED: bool = false>;

impl<const PAIRED: bool> Source for Bf16<PAIRED> {
    const FORMAT: Format = Format::BF16;
    type Code = u16;

    #[inline(always)]
    fn widen<S: Simd>(raw: S::u8s, values: &mut [S::f64s]) {
        let pairs = raw.bitcast::<S::u32s>();
        let (even, odd) =
            (S::f32s::from_bits(pairs << 16), S::f32s::from_bits(pairs & 0xFFFF_0000));
        if PAIRED {
            (values[0], values[1]) = (even + odd).widen();
            values[2..].fill(S::f64s::splat(raw.token(), -0.0));
        } else {
            ((values[0], values[1]), (values[2], values[3])) = (even.widen(), odd.widen());
        }
    }

    watch_as!(u16s, u16s);
}

pub struct F16;

impl Source for F16 {
    const FORMAT: Format = Format::F16;
    type Code = u16;

    #[inline(always)]
    fn widen<S: Simd>(raw: S::u8s, values: &mut [S::f64s]) {
        let mut singles = [0.0; 32];
        let singles = &mut singles[..2 * S::f32s::LEN];
        f16c::widen(raw.token(), raw.as_slice(), singles);
        for (singles, values) in singles.chunks_exact(S::f32s::LEN).zip(values.chunks_exact_mut(2))
        {
            (values[0], values[1]) = S::f32s::from_slice(raw.token(), singles).widen();
        }
    }

    watch_as!(u16s, u16s);
}
