//! Numbers as operands.

use std::fmt;

use samebits_core::{Encoding, Format, Overflow, Real, Value, to_code};

use crate::{DType, Element};

/// A number of any element type, or a wider integer.
///
/// For a float array it is rounded once, saturating in a type without infinity. For an integer
/// array it must be an integer in range, unless it is a clamp's bound that cannot bind. A
/// negative number for an unsigned float is an error, unless it cannot be the result.
#[derive(Clone, Copy, Debug)]
pub struct Scalar(pub(super) Value);

impl<T: Element> From<T> for Scalar {
    fn from(number: T) -> Self {
        Self::from_code(T::DTYPE, to_code(number))
    }
}

impl Scalar {
    /// The element of type `dtype` whose bits are `code`.
    pub fn from_code(dtype: DType, code: u64) -> Self {
        Self(dtype.encoding().decode(code & dtype.encoding().used_bits()))
    }

    /// An integer of any size, from its sign and its magnitude's bytes, least significant first.
    pub fn from_integer(negative: bool, magnitude: &[u8]) -> Self {
        let len = magnitude.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let (low, leading) = magnitude[..len].split_at(len.saturating_sub(16));
        let significand = leading.iter().rfold(0, |wide, &byte| wide << 8 | u128::from(byte));
        // Every format has overflowed long before this exponent.
        let exponent = 8 * low.len().min(1 << 20) as i32;
        Self(Value::Finite(Real::from_wide(
            negative && len > 0,
            significand,
            exponent,
            low.iter().any(|&byte| byte != 0),
        )))
    }

    pub(crate) fn value(self) -> Value {
        self.0
    }

    /// The code in `dtype`, unless that cannot hold the number.
    pub fn code(self, dtype: DType) -> Option<u64> {
        let encoding = dtype.encoding();
        match (encoding, self.0) {
            (Encoding::Float(format), Value::Nan) => format.nan(),
            (Encoding::Float(format), value)
                if !format.signed && value.is_negative() && !value.is_zero() =>
            {
                None
            }
            (Encoding::Float(format), value) => Some(format.encode(
                value,
                if format.infinity().is_some() { Overflow::NonFinite } else { Overflow::Saturate },
            )),
            (_, Value::Finite(Real { negative, significand, exponent })) => {
                let shift = exponent.unsigned_abs();
                let magnitude = if exponent < 0 {
                    significand.unbounded_shr(shift)
                } else {
                    significand.unbounded_shl(shift)
                };
                let code = if negative { magnitude.wrapping_neg() } else { magnitude }
                    & encoding.used_bits();
                // A fraction or a number out of range does not come back from its code.
                let exact = self.0.is_zero()
                    || encoding.decode(code).compare(self.0) == Some(std::cmp::Ordering::Equal);
                exact.then_some(code)
            }
            _ => None,
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Finite(Real { negative, significand, exponent: 0 }) => {
                write!(f, "{}{significand}", if negative { "-" } else { "" })
            }
            value => {
                let code = Format::F64.encode(value, Overflow::NonFinite);
                let nearest = f64::from_bits(code);
                if Format::F64.decode(code).compare(value).is_none_or(|order| order.is_eq()) {
                    write!(f, "{nearest:?}")
                } else if nearest.is_finite() {
                    write!(f, "an integer near {nearest:?}")
                } else {
                    write!(f, "an integer beyond {:?}", f64::MAX.copysign(nearest))
                }
            }
        }
    }
}
