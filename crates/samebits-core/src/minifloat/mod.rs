//! A scalar type for each float format of 16 bits or fewer.
//!
//! Conversions and arithmetic round once, to nearest with ties to even. They use integers alone, so
//! they give the same bits in constants, in kernels and under any floating-point mode.
//!
//! ```
//! use samebits_core::minifloat::{F4E2M1Fn, F8E4M3Fn};
//!
//! const TENTH: F8E4M3Fn = F8E4M3Fn::from_f32(0.1);
//! assert_eq!((TENTH.to_bits(), TENTH.to_string()), (0x1D, "0.1015625".into()));
//! assert!((F8E4M3Fn::MAX + F8E4M3Fn::MAX).is_nan());
//! assert_eq!(F4E2M1Fn::saturating_from(100.0).to_f32(), 6.0);
//! assert_eq!(F4E2M1Fn::checked_from(f32::NAN), None);
//! ```
//!
//! Formats do not mix:
//!
//! ```compile_fail,E0308
//! use samebits_core::minifloat::{BF16, F16};
//!
//! F16::ONE.minimum(BF16::ONE);
//! ```

mod convert;
pub mod formats;
mod interop;
mod operators;
mod text;

use core::num::FpCategory;

pub use formats::aliases::*;
use formats::{HasInfinity, HasNan, HasZero, SmallFormat};
pub use text::ParseMinifloatError;

use crate::{DType, Element, Format, Overflow, Value, from_code, scalar, to_code};

/// A float of format `F`. It has the layout of its bits.
///
/// `==` and `<` are IEEE's; [`Minifloat::same_bits`] compares bits. Arithmetic in a format without
/// NaN gives the largest value where IEEE gives NaN.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Minifloat<F: SmallFormat>(F::Bits);

impl<F: SmallFormat> crate::element::sealed::Sealed for Minifloat<F> {}

impl<F: SmallFormat> Element for Minifloat<F> {
    const DTYPE: DType = F::DTYPE;
    type Sum = F::Sum;
    type Mean = F::Sum;
}

impl<F: SmallFormat> Default for Minifloat<F> {
    /// Code 0: zero, or 2^-127 in E8M0.
    fn default() -> Self {
        from_code(0)
    }
}

impl<F: SmallFormat> Minifloat<F> {
    /// The format's constants.
    pub const FORMAT: Format = F::DTYPE.format().unwrap();
    /// 1.
    pub const ONE: Self = Self::power_of_two(0);
    /// The largest finite value.
    pub const MAX: Self = from_code(Self::FORMAT.max_finite());
    /// The lowest finite value: `-MAX`, or the least in an unsigned format.
    pub const MIN: Self = from_code(if Self::FORMAT.signed {
        Self::FORMAT.max_finite() | Self::FORMAT.sign_mask()
    } else {
        0
    });
    /// The least positive normal value.
    pub const MIN_POSITIVE: Self = Self::power_of_two(Self::FORMAT.min_exponent());
    /// The least positive value.
    pub const MIN_POSITIVE_SUBNORMAL: Self = from_code(Self::FORMAT.has_zero() as u64);
    /// The distance from 1 to the next value.
    pub const EPSILON: Self = Self::power_of_two(-(Self::FORMAT.mantissa_bits as i32));

    const fn power_of_two(exponent: i32) -> Self {
        Self::round(Value::Finite(crate::Real { negative: false, significand: 1, exponent }))
    }

    #[inline(always)]
    const fn round(value: Value) -> Self {
        from_code(Self::FORMAT.encode(value, Overflow::NonFinite))
    }

    #[inline(always)]
    const fn value(self) -> Value {
        Self::FORMAT.decode(to_code(self))
    }

    /// The value with these bits. Those that the format does not use are cleared.
    #[inline(always)]
    pub const fn from_bits(bits: F::Bits) -> Self {
        from_code(to_code(bits) & F::DTYPE.encoding().used_bits())
    }

    /// The bits, with those that the format does not use clear.
    #[inline(always)]
    pub const fn to_bits(self) -> F::Bits {
        Self::from_bits(self.0).0
    }

    /// Whether the bits are equal: true for a NaN and itself, and false for -0 and +0.
    #[inline(always)]
    pub const fn same_bits(self, other: Self) -> bool {
        to_code(self.to_bits()) == to_code(other.to_bits())
    }

    /// The kind of value.
    #[inline(always)]
    pub const fn classify(self) -> FpCategory {
        match self.value() {
            Value::Nan => FpCategory::Nan,
            Value::Infinite { .. } => FpCategory::Infinite,
            Value::Finite(real) if real.significand == 0 => FpCategory::Zero,
            Value::Finite(real) if real.significand >> Self::FORMAT.mantissa_bits == 0 => {
                FpCategory::Subnormal
            }
            Value::Finite(_) => FpCategory::Normal,
        }
    }

    /// Whether this is any NaN.
    #[inline(always)]
    pub const fn is_nan(self) -> bool {
        scalar::is_nan(self)
    }

    /// Whether this is an infinity.
    #[inline(always)]
    pub const fn is_infinite(self) -> bool {
        matches!(self.classify(), FpCategory::Infinite)
    }

    /// Whether this is neither NaN nor an infinity.
    #[inline(always)]
    pub const fn is_finite(self) -> bool {
        matches!(self.value(), Value::Finite(_))
    }

    /// Whether this is finite, and neither zero nor subnormal.
    #[inline(always)]
    pub const fn is_normal(self) -> bool {
        matches!(self.classify(), FpCategory::Normal)
    }

    /// Whether this is between zero and the least normal magnitude.
    #[inline(always)]
    pub const fn is_subnormal(self) -> bool {
        matches!(self.classify(), FpCategory::Subnormal)
    }

    /// Whether this is -0.
    #[inline(always)]
    pub const fn is_negative_zero(self) -> bool {
        scalar::is_negative_zero(self)
    }

    /// Whether the sign bit is set.
    #[inline(always)]
    pub const fn is_sign_negative(self) -> bool {
        to_code(self) & Self::FORMAT.sign_mask() != 0
    }

    /// The magnitude.
    #[inline(always)]
    pub const fn abs(self) -> Self {
        Self::round(if self.is_sign_negative() { self.value().negated() } else { self.value() })
    }

    /// See [`scalar::minimum`].
    #[inline(always)]
    pub const fn minimum(self, other: Self) -> Self {
        scalar::minimum(self, other)
    }

    /// See [`scalar::maximum`].
    #[inline(always)]
    pub const fn maximum(self, other: Self) -> Self {
        scalar::maximum(self, other)
    }

    /// See [`scalar::fmin`].
    #[inline(always)]
    pub const fn fmin(self, other: Self) -> Self {
        scalar::fmin(self, other)
    }

    /// See [`scalar::fmax`].
    #[inline(always)]
    pub const fn fmax(self, other: Self) -> Self {
        scalar::fmax(self, other)
    }

    /// See [`scalar::clamp`].
    #[inline(always)]
    pub const fn clamp(self, min: Self, max: Self) -> Self {
        scalar::clamp(self, min, max)
    }

    /// See [`scalar::fclamp`].
    #[inline(always)]
    pub const fn fclamp(self, min: Self, max: Self) -> Self {
        scalar::fclamp(self, min, max)
    }
}

impl<F: HasZero> Minifloat<F> {
    /// +0.
    pub const ZERO: Self = from_code(0);
}

impl<F: HasNan> Minifloat<F> {
    /// The one NaN that results use.
    pub const NAN: Self = Self::round(Value::Nan);
}

impl<F: HasInfinity> Minifloat<F> {
    /// +infinity.
    pub const INFINITY: Self = Self::round(Value::Infinite { negative: false });
    /// -infinity.
    pub const NEG_INFINITY: Self = Self::round(Value::Infinite { negative: true });
}
