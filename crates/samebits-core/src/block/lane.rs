//! The two types that blocks are computed in.

use core::ops::{Add, Mul, Sub};

use crate::{Format, Word};

/// `f64` for `f64` elements, and `f32` for all others.
pub trait Lane:
    Copy + PartialOrd + From<f32> + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>
{
    /// The integer that holds the bits.
    type Bits: Word;
    /// The format.
    const FORMAT: Format;

    /// The bits.
    fn bits(self) -> Self::Bits;
    /// The value with these bits.
    fn with_bits(bits: Self::Bits) -> Self;
    /// The value, rounded to odd.
    fn to_odd_f32(self) -> f32;

    /// The bits without the sign. They order magnitudes, with NaN last.
    #[inline(always)]
    fn magnitude_bits(self) -> Self::Bits {
        self.bits() & (!Self::Bits::ZERO >> 1)
    }

    /// The top 32 bits.
    #[inline(always)]
    fn top_bits(self) -> u32 {
        (self.bits() >> (Self::Bits::BITS - 32)).extend() as u32
    }

    /// 2^`exponent`, which must be normal.
    #[inline(always)]
    fn power_of_two(exponent: i32) -> Self {
        Self::with_bits(
            Self::Bits::truncate((exponent + Self::FORMAT.bias) as u64)
                << Self::FORMAT.mantissa_bits,
        )
    }
}

impl Lane for f32 {
    type Bits = u32;
    const FORMAT: Format = Format::F32;

    #[inline(always)]
    fn bits(self) -> u32 {
        self.to_bits()
    }
    #[inline(always)]
    fn with_bits(bits: u32) -> Self {
        Self::from_bits(bits)
    }
    #[inline(always)]
    fn to_odd_f32(self) -> f32 {
        self
    }
}

impl Lane for f64 {
    type Bits = u64;
    const FORMAT: Format = Format::F64;

    #[inline(always)]
    fn bits(self) -> u64 {
        self.to_bits()
    }
    #[inline(always)]
    fn with_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }
    #[inline(always)]
    fn to_odd_f32(self) -> f32 {
        crate::cast::odd_f32(self)
    }
}
