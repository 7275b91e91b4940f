//! IEEE arithmetic, and choosing between elements.

use crate::{Number, Type};

impl Number {
    /// Whether this is +0 or -0.
    pub fn is_zero(&self) -> bool {
        matches!(self, Self::Finite(_, magnitude) if magnitude.is_zero())
    }

    /// The value with the other sign.
    pub fn negated(&self) -> Self {
        match self {
            Self::Nan => Self::Nan,
            Self::Infinite(negative) => Self::Infinite(!negative),
            Self::Finite(negative, magnitude) => Self::Finite(!negative, magnitude.clone()),
        }
    }

    /// The exact sum.
    pub fn plus(&self, other: &Self) -> Self {
        match (self, other) {
            (Self::Nan, _) | (_, Self::Nan) => Self::Nan,
            (Self::Infinite(a), Self::Infinite(b)) if a != b => Self::Nan,
            (Self::Infinite(negative), _) | (_, Self::Infinite(negative)) => {
                Self::Infinite(*negative)
            }
            (Self::Finite(a, x), Self::Finite(b, y)) if a == b => Self::Finite(*a, x.plus(y)),
            (Self::Finite(a, x), Self::Finite(b, y)) => Self::Finite(
                (*a && x.compare(y).is_gt()) || (*b && x.compare(y).is_lt()),
                x.distance(y),
            ),
        }
    }

    /// The exact product.
    pub fn times(&self, other: &Self) -> Self {
        let negative = self.is_negative() != other.is_negative();
        match (self, other) {
            (Self::Nan, _) | (_, Self::Nan) => Self::Nan,
            (Self::Finite(_, x), Self::Finite(_, y)) => Self::Finite(negative, x.times(y)),
            _ if self.is_zero() || other.is_zero() => Self::Nan,
            _ => Self::Infinite(negative),
        }
    }

    /// The exact quotient.
    pub fn over(&self, other: &Self) -> Self {
        let scaled = |multiple: u8| crate::Ratio::scaled(multiple, 0);
        self.times(&match other {
            Self::Nan => Self::Nan,
            Self::Infinite(negative) => Self::Finite(*negative, scaled(0)),
            Self::Finite(negative, _) if other.is_zero() => Self::Infinite(*negative),
            Self::Finite(negative, magnitude) => Self::Finite(*negative, scaled(1).over(magnitude)),
        })
    }
}

impl Type {
    /// The code of `"minimum"`, `"maximum"`, `"fmin"` or `"fmax"` of `x` and `a`, or of `"clamp"` or
    /// `"fclamp"` of `x` between `a` and `b`.
    pub fn pick(&self, operation: &str, [x, a, b]: [u64; 3]) -> u64 {
        match operation {
            "clamp" => return self.pick("minimum", [self.pick("maximum", [x, a, 0]), b, 0]),
            "fclamp" => return self.pick("fmax", [self.pick("fmin", [x, b, 0]), a, 0]),
            _ => {}
        }
        let values = [x, a].map(|code| self.decode(code));
        self.clean(match (values[0].compare(&values[1]), &values) {
            (Some(order), _) if order.is_lt() == operation.contains("min") => x,
            (Some(_), _) => a,
            (None, [Number::Nan, Number::Nan]) => self.nan.expect("a type with NaN"),
            (None, _) if !operation.starts_with('f') => self.nan.expect("a type with NaN"),
            (None, [Number::Nan, _]) => a,
            (None, _) => x,
        })
    }

    /// Whether `code` is -0.
    pub fn is_negative_zero(&self, code: u64) -> bool {
        let value = self.decode(code);
        value.is_zero() && value.is_negative()
    }
}
