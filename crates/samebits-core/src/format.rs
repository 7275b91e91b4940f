//! Float formats, each a row of constants.

use crate::word::low_bits;
use crate::{Real, Value};

/// Which codes of a format are not numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Specials {
    /// The top exponent holds the infinities and NaNs, as in IEEE 754.
    Ieee,
    /// No infinity; the all-ones magnitude is NaN.
    TopIsNan,
    /// No infinity and no -0; the code that would be -0 is NaN.
    NegativeZeroIsNan,
    /// Every code is a number.
    None,
}

/// A binary float format: from the top, an optional sign, the exponent and the mantissa.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Format {
    /// The width of the exponent field.
    pub exponent_bits: u32,
    /// The width of the mantissa field. A format without one has no zero and no subnormals.
    pub mantissa_bits: u32,
    /// The exponent field of 1.0.
    pub bias: i32,
    /// Whether there is a sign bit.
    pub signed: bool,
    /// Which codes are not numbers.
    pub specials: Specials,
}

#[expect(missing_docs, reason = "each row is named as its DType is")]
impl Format {
    pub const F64: Self = Self::row(11, 52, 1023, Specials::Ieee);
    pub const F32: Self = Self::row(8, 23, 127, Specials::Ieee);
    pub const F16: Self = Self::row(5, 10, 15, Specials::Ieee);
    pub const BF16: Self = Self::row(8, 7, 127, Specials::Ieee);
    pub const E4M3FN: Self = Self::row(4, 3, 7, Specials::TopIsNan);
    pub const E5M2: Self = Self::row(5, 2, 15, Specials::Ieee);
    pub const E4M3FNUZ: Self = Self::row(4, 3, 8, Specials::NegativeZeroIsNan);
    pub const E5M2FNUZ: Self = Self::row(5, 2, 16, Specials::NegativeZeroIsNan);
    pub const E4M3B11FNUZ: Self = Self::row(4, 3, 11, Specials::NegativeZeroIsNan);
    pub const E4M3: Self = Self::row(4, 3, 7, Specials::Ieee);
    pub const E3M4: Self = Self::row(3, 4, 3, Specials::Ieee);
    pub const E8M0FNU: Self = Self { signed: false, ..Self::row(8, 0, 127, Specials::TopIsNan) };
    pub const E5M3FNU: Self = Self { signed: false, ..Self::row(5, 3, 15, Specials::TopIsNan) };
    pub const E2M3FN: Self = Self::row(2, 3, 1, Specials::None);
    pub const E3M2FN: Self = Self::row(3, 2, 3, Specials::None);
    pub const E2M1FN: Self = Self::row(2, 1, 1, Specials::None);

    const fn row(exponent_bits: u32, mantissa_bits: u32, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, mantissa_bits, bias, signed: true, specials }
    }
}

impl Format {
    /// The number of bits that a code uses.
    #[inline(always)]
    pub const fn bits(self) -> u32 {
        self.signed as u32 + self.exponent_bits + self.mantissa_bits
    }

    /// The exponent and mantissa fields.
    #[inline(always)]
    pub const fn magnitude_mask(self) -> u64 {
        low_bits(self.exponent_bits + self.mantissa_bits)
    }

    /// The sign bit, or 0 in an unsigned format.
    #[inline(always)]
    pub const fn sign_mask(self) -> u64 {
        (self.signed as u64) << (self.exponent_bits + self.mantissa_bits)
    }

    /// Whether code 0 is zero.
    #[inline(always)]
    pub const fn has_zero(self) -> bool {
        self.mantissa_bits != 0
    }

    /// The code of -0.
    #[inline(always)]
    pub const fn negative_zero(self) -> Option<u64> {
        let exists = self.signed && !matches!(self.specials, Specials::NegativeZeroIsNan);
        if exists { Some(self.sign_mask()) } else { None }
    }

    /// The code of the largest finite value.
    #[inline(always)]
    pub const fn max_finite(self) -> u64 {
        let reserved = match self.specials {
            Specials::Ieee => 1 << self.mantissa_bits,
            Specials::TopIsNan => 1,
            Specials::NegativeZeroIsNan | Specials::None => 0,
        };
        self.magnitude_mask() - reserved
    }

    /// The code of +infinity.
    #[inline(always)]
    pub const fn infinity(self) -> Option<u64> {
        if matches!(self.specials, Specials::Ieee) { Some(self.max_finite() + 1) } else { None }
    }

    /// The one NaN that results use.
    #[inline(always)]
    pub const fn nan(self) -> Option<u64> {
        match self.specials {
            Specials::Ieee | Specials::TopIsNan => Some(self.magnitude_mask()),
            Specials::NegativeZeroIsNan => Some(self.sign_mask()),
            Specials::None => None,
        }
    }

    /// Whether `code` is any NaN.
    #[inline(always)]
    pub const fn is_nan(self, code: u64) -> bool {
        let (mask, first, count) = self.nan_codes();
        (code & mask).wrapping_sub(first) < count
    }

    /// `(mask, first, count)`: under `mask`, the NaNs are the `count` codes from `first` on.
    #[inline(always)]
    pub(crate) const fn nan_codes(self) -> (u64, u64, u64) {
        if matches!(self.specials, Specials::NegativeZeroIsNan) {
            return (low_bits(self.bits()), self.sign_mask(), 1);
        }
        let last_number = self.max_finite() + self.infinity().is_some() as u64;
        (self.magnitude_mask(), last_number + 1, self.magnitude_mask() - last_number)
    }

    /// log2 of the smallest normal value.
    #[inline(always)]
    pub const fn min_exponent(self) -> i32 {
        self.has_zero() as i32 - self.bias
    }

    /// log2 of the largest finite value, rounded down.
    #[inline(always)]
    pub const fn max_exponent(self) -> i32 {
        (self.max_finite() >> self.mantissa_bits) as i32 - self.bias
    }

    /// Reads `code` as a number, whether or not it is one.
    #[inline(always)]
    pub const fn decode_finite(self, code: u64) -> Real {
        let magnitude = code & self.magnitude_mask();
        let field = (magnitude >> self.mantissa_bits) as i32;
        let subnormal = field == 0 && self.has_zero();
        let leading_one = 1 << self.mantissa_bits;
        Real {
            negative: code & self.sign_mask() != 0,
            significand: (magnitude & (leading_one - 1)) | if subnormal { 0 } else { leading_one },
            exponent: field + subnormal as i32 - self.bias - self.mantissa_bits as i32,
        }
    }

    /// What `code` stands for. Bits above the format's are ignored.
    #[inline(always)]
    pub const fn decode(self, code: u64) -> Value {
        if self.is_nan(code) {
            Value::Nan
        } else if code & self.magnitude_mask() > self.max_finite() {
            Value::Infinite { negative: code & self.sign_mask() != 0 }
        } else {
            Value::Finite(self.decode_finite(code))
        }
    }
}
