//! IEEE arithmetic on values, in integers, so that no floating-point mode can change it.
//!
//! Results are exact or rounded to odd, ready for [`Format::encode`](crate::Format::encode).

use core::cmp::Ordering;

use crate::{Real, Value};

impl Real {
    /// The same non-zero number with its leading one at bit `top`, which must not be below it.
    #[inline(always)]
    const fn with_leading_bit(self, top: u32) -> Self {
        let shift = top - self.significand.ilog2();
        Self {
            significand: self.significand << shift,
            exponent: self.exponent - shift as i32,
            ..self
        }
    }

    #[inline(always)]
    const fn compare_magnitudes(self, other: Self) -> Ordering {
        let (left, right) = (self.magnitude_key(), other.magnitude_key());
        if left < right {
            Ordering::Less
        } else if left > right {
            Ordering::Greater
        } else {
            Ordering::Equal
        }
    }

    #[inline(always)]
    const fn magnitude_key(self) -> i128 {
        if self.significand == 0 {
            return i128::MIN;
        }
        let normal = self.with_leading_bit(63);
        (normal.exponent as i128) << 64 | normal.significand as i128
    }
}

impl Value {
    /// Whether the sign is negative. NaN has none.
    #[inline(always)]
    pub const fn is_negative(self) -> bool {
        matches!(
            self,
            Self::Infinite { negative: true } | Self::Finite(Real { negative: true, .. })
        )
    }

    /// Whether this is +0 or -0.
    #[inline(always)]
    pub const fn is_zero(self) -> bool {
        matches!(self, Self::Finite(Real { significand: 0, .. }))
    }

    /// The order of two values, with -0 below +0, unless one is NaN.
    #[inline(always)]
    pub const fn compare(self, other: Self) -> Option<Ordering> {
        let magnitudes = match (self, other) {
            (Self::Nan, _) | (_, Self::Nan) => return None,
            (Self::Infinite { .. }, Self::Infinite { .. }) => Ordering::Equal,
            (Self::Infinite { .. }, _) => Ordering::Greater,
            (_, Self::Infinite { .. }) => Ordering::Less,
            (Self::Finite(left), Self::Finite(right)) => left.compare_magnitudes(right),
        };
        Some(match (self.is_negative(), other.is_negative()) {
            (false, false) => magnitudes,
            (true, true) => magnitudes.reverse(),
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
        })
    }

    /// The value with the other sign.
    #[inline(always)]
    pub const fn negated(self) -> Self {
        match self {
            Self::Finite(real) => Self::Finite(Real { negative: !real.negative, ..real }),
            Self::Infinite { negative } => Self::Infinite { negative: !negative },
            Self::Nan => Self::Nan,
        }
    }

    /// The sum of values whose significands have 32 bits or fewer.
    #[inline(always)]
    pub const fn plus(self, other: Self) -> Self {
        let same_sign = self.is_negative() == other.is_negative();
        let (left, right) = match (self, other) {
            (Self::Finite(left), Self::Finite(right)) => (left, right),
            (Self::Infinite { .. }, Self::Infinite { .. }) if same_sign => return self,
            (Self::Infinite { .. }, Self::Finite(_)) => return self,
            (Self::Finite(_), Self::Infinite { .. }) => return other,
            _ => return Self::Nan,
        };
        let (large, small) = match left.compare_magnitudes(right) {
            Ordering::Equal if !same_sign => return Self::zero(false),
            Ordering::Less => (right, left),
            _ => (left, right),
        };
        if small.significand == 0 {
            return Self::Finite(large);
        }
        let (large, small) = (large.with_leading_bit(62), small.with_leading_bit(62));
        let gap = (large.exponent - small.exponent) as u32;
        let kept = small.significand.unbounded_shr(gap);
        let aligned = kept | (kept.unbounded_shl(gap) != small.significand) as u64;
        let significand =
            if same_sign { large.significand + aligned } else { large.significand - aligned };
        Self::Finite(Real { significand, ..large })
    }

    /// The product of values whose significands have 32 bits or fewer.
    #[inline(always)]
    pub const fn times(self, other: Self) -> Self {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Self::Finite(left), Self::Finite(right)) => Self::Finite(Real {
                negative,
                significand: left.significand * right.significand,
                exponent: left.exponent + right.exponent,
            }),
            (Self::Nan, _) | (_, Self::Nan) => Self::Nan,
            _ if self.is_zero() || other.is_zero() => Self::Nan,
            _ => Self::Infinite { negative },
        }
    }

    /// The quotient, to 32 bits or more, for a divisor whose significand has 32 bits or fewer.
    #[inline(always)]
    pub const fn over(self, divisor: Self) -> Self {
        let negative = self.is_negative() != divisor.is_negative();
        match (self, divisor) {
            (Self::Nan, _) | (_, Self::Nan) | (Self::Infinite { .. }, Self::Infinite { .. }) => {
                Self::Nan
            }
            _ if self.is_zero() && divisor.is_zero() => Self::Nan,
            (Self::Finite(left), Self::Finite(right)) if !self.is_zero() && !divisor.is_zero() => {
                let left = left.with_leading_bit(63);
                let quotient = left.significand / right.significand;
                let inexact = quotient * right.significand != left.significand;
                Self::Finite(Real {
                    negative,
                    significand: quotient | inexact as u64,
                    exponent: left.exponent - right.exponent,
                })
            }
            (Self::Finite(_), _) if !divisor.is_zero() => Self::zero(negative),
            _ => Self::Infinite { negative },
        }
    }
}
