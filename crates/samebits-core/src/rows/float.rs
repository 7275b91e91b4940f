//! The two working types, and their constants.

use core::ops::{Add, Div, Mul, Neg, Sub};

use crate::{Format, Word};

/// What `core` lacks, or each backend does in its own way.
pub trait Unit<F> {
    /// `a * b + c`, rounded once.
    fn fma(a: F, b: F, c: F) -> F;
    /// The square root, correctly rounded.
    fn sqrt(a: F) -> F;
    /// The greater. Of two zeros, or beside a NaN, it may be either.
    fn greater(a: F, b: F) -> F;
    /// Likewise the lesser.
    fn lesser(a: F, b: F) -> F;
}

/// `f32` or `f64`.
pub trait Float:
    Copy
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The word of its width.
    type Bits: Word;
    /// Its format.
    const FORMAT: Format;
    /// The bits in a significand.
    const PRECISION: i32 = Self::FORMAT.mantissa_bits as i32 + 1;
    /// The bits in each of a term's two [digits](super::Digits).
    const DIGIT_BITS: i32;
    /// ln 2, and what that lacks.
    const LN_2: [f64; 2];
    /// The coefficients of (e^r - 1 - r) / r^2 for |r| < 0.3467, highest first.
    const EXP_SERIES: &[f64];
    /// The terms after the first in the series of a logarithm.
    const LOG_TERMS: u32;
    /// e to minus this rounds to zero.
    const DEPTH: f64;
    /// From this magnitude on, the difference of two numbers within 40 more than that is exact.
    const FAR: f64;
    /// Exponentials are kept 2 to this power too large, so that none is subnormal.
    const EXP_LIFT: i32;
    /// The norms move a row's largest magnitude to this binade.
    const NORM_BINADE: i32;

    /// `value`, rounded to nearest.
    fn of(value: f64) -> Self;
    /// The same number.
    fn to_f64(self) -> f64;
    /// `value`, which must have no more bits than a significand.
    fn of_integer(value: u64) -> Self;
    /// Its code.
    fn to_bits(self) -> Self::Bits;
    /// The number with that code.
    fn from_bits(bits: Self::Bits) -> Self;
    /// The magnitude.
    fn abs(self) -> Self;
    /// Whether it is any NaN.
    fn is_nan(self) -> bool;

    /// Its code as a result, in which there is one NaN.
    #[inline(always)]
    fn code(self) -> Self::Bits {
        if self.is_nan() { Word::truncate(Self::FORMAT.magnitude_mask()) } else { self.to_bits() }
    }

    /// 2^`exponent`, which must be normal.
    #[inline(always)]
    fn power(exponent: i32) -> Self {
        let field = Self::Bits::truncate((exponent + Self::FORMAT.bias) as u64);
        Self::from_bits(field << Self::FORMAT.mantissa_bits)
    }

    /// log2 of the magnitude, rounded down. Zero and subnormals give one less than any normal.
    #[inline(always)]
    fn exponent(self) -> i32 {
        (self.abs().to_bits() >> Self::FORMAT.mantissa_bits).extend() as i32 - Self::FORMAT.bias
    }

    /// The product with 2^`exponent`, in two steps. It must not overflow.
    #[inline(always)]
    fn scaled(self, exponent: i32) -> Self {
        let exponent = exponent.max(2 * Self::FORMAT.min_exponent());
        self * Self::power(exponent >> 1) * Self::power(exponent - (exponent >> 1))
    }

    /// 1.5 × 2^(`unit` + precision - 1). Adding it rounds a far smaller number to a multiple of 2^`unit`.
    #[inline(always)]
    fn rounder(unit: i32) -> Self {
        let half = Self::Bits::truncate(1 << (Self::FORMAT.mantissa_bits - 1));
        Self::from_bits(Self::power(unit + Self::PRECISION - 1).to_bits() | half)
    }
}

macro_rules! conversions {
    ($float:ty, $bits:ty) => {
        type Bits = $bits;

        #[inline(always)]
        fn of(value: f64) -> Self {
            value as Self
        }
        #[inline(always)]
        fn to_f64(self) -> f64 {
            self.into()
        }
        #[inline(always)]
        fn of_integer(value: u64) -> Self {
            (value as $bits).cast_signed() as Self
        }
        #[inline(always)]
        fn to_bits(self) -> $bits {
            self.to_bits()
        }
        #[inline(always)]
        fn from_bits(bits: $bits) -> Self {
            Self::from_bits(bits)
        }
        #[inline(always)]
        fn abs(self) -> Self {
            self.abs()
        }
        #[inline(always)]
        fn is_nan(self) -> bool {
            self.is_nan()
        }
    };
}

impl Float for f32 {
    conversions!(f32, u32);
    const FORMAT: Format = Format::F32;
    const DIGIT_BITS: i32 = 22;
    const LN_2: [f64; 2] = [core::f64::consts::LN_2, -1.9046542e-9];
    const EXP_SERIES: &[f64] = &[0.001382072, 0.008368675, 0.041668266, 0.16666521, 0.49999994];
    const LOG_TERMS: u32 = 4;
    const DEPTH: f64 = 105.0;
    const FAR: f64 = 512.0;
    const EXP_LIFT: i32 = 32;
    const NORM_BINADE: i32 = 40;
}

impl Float for f64 {
    conversions!(f64, u64);
    const FORMAT: Format = Format::F64;
    const DIGIT_BITS: i32 = 45;
    const LN_2: [f64; 2] = [core::f64::consts::LN_2, 2.3190468138462996e-17];
    const EXP_SERIES: &[f64] = &[
        2.500580001345117e-8,
        2.763048455198061e-7,
        2.7557568314941774e-6,
        2.4801492384569185e-5,
        0.00019841269526736397,
        0.0013888888944390233,
        0.008333333333485168,
        0.04166666666652686,
        0.16666666666666427,
        0.5000000000000011,
    ];
    const LOG_TERMS: u32 = 10;
    const DEPTH: f64 = 746.0;
    const FAR: f64 = 2048.0;
    const EXP_LIFT: i32 = 64;
    const NORM_BINADE: i32 = 400;
}
