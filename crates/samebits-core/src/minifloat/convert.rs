//! Conversions to and from the other element types.

use super::Minifloat;
use super::formats::{HasNan, SmallFormat};
use crate::{Element, Format, Overflow, Value, from_code, to_code};

#[inline(always)]
const fn value_of<T: Element>(value: T) -> Value {
    T::DTYPE.encoding().decode(to_code(value))
}

impl<F: SmallFormat> Minifloat<F> {
    /// The nearest value to one of any element type, or `None` for NaN if the format has none.
    ///
    /// Overflow gives infinity; NaN in a format without it; the largest value in one with neither.
    #[inline(always)]
    pub const fn checked_from<T: Element>(value: T) -> Option<Self> {
        match value_of(value) {
            Value::Nan if Self::FORMAT.nan().is_none() => None,
            value => Some(Self::round(value)),
        }
    }

    /// The nearest finite value. NaN stays NaN, or gives the largest value if the format has none.
    #[inline(always)]
    pub const fn saturating_from<T: Element>(value: T) -> Self {
        from_code(Self::FORMAT.encode(value_of(value), Overflow::Saturate))
    }

    /// The nearest value; see [`Minifloat::checked_from`].
    #[inline(always)]
    pub const fn from_i64(value: i64) -> Self {
        Self::round(value_of(value))
    }

    /// The nearest value; see [`Minifloat::checked_from`].
    #[inline(always)]
    pub const fn from_u64(value: u64) -> Self {
        Self::round(value_of(value))
    }

    /// The same value.
    #[inline(always)]
    pub const fn to_f32(self) -> f32 {
        from_code(Format::F32.encode(self.value(), Overflow::NonFinite))
    }

    /// The same value.
    #[inline(always)]
    pub const fn to_f64(self) -> f64 {
        from_code(Format::F64.encode(self.value(), Overflow::NonFinite))
    }
}

impl<F: HasNan> Minifloat<F> {
    /// The nearest value; see [`Minifloat::checked_from`], which FP6 and FP4 must use.
    #[inline(always)]
    pub const fn from_f32(value: f32) -> Self {
        Self::round(value_of(value))
    }

    /// The nearest value; see [`Minifloat::checked_from`], which FP6 and FP4 must use.
    #[inline(always)]
    pub const fn from_f64(value: f64) -> Self {
        Self::round(value_of(value))
    }
}

impl<F: SmallFormat> From<Minifloat<F>> for f32 {
    #[inline(always)]
    fn from(value: Minifloat<F>) -> Self {
        value.to_f32()
    }
}

impl<F: SmallFormat> From<Minifloat<F>> for f64 {
    #[inline(always)]
    fn from(value: Minifloat<F>) -> Self {
        value.to_f64()
    }
}
