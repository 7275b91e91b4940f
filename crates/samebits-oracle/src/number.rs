//! Exact numbers.

use std::cmp::Ordering;

use num_bigint::BigUint;

/// A fraction that is not negative, and not reduced.
#[derive(Clone, Debug)]
pub struct Ratio {
    numerator: BigUint,
    denominator: BigUint,
}

impl Ratio {
    /// `multiple` × 2^`exponent`.
    pub fn scaled(multiple: impl Into<BigUint>, exponent: i32) -> Self {
        Self {
            numerator: multiple.into() << exponent.max(0),
            denominator: BigUint::from(1_u8) << (-exponent).max(0),
        }
    }

    /// Whether this is zero.
    pub fn is_zero(&self) -> bool {
        self.numerator == BigUint::ZERO
    }

    /// The sum.
    pub fn plus(&self, other: &Self) -> Self {
        let (left, right) = self.over_common_denominator(other);
        Self { numerator: left + right, denominator: &self.denominator * &other.denominator }
    }

    /// The distance between the two.
    pub fn distance(&self, other: &Self) -> Self {
        let (left, right) = self.over_common_denominator(other);
        Self {
            numerator: if left > right { left - right } else { right - left },
            denominator: &self.denominator * &other.denominator,
        }
    }

    /// The product.
    pub fn times(&self, other: &Self) -> Self {
        Self {
            numerator: &self.numerator * &other.numerator,
            denominator: &self.denominator * &other.denominator,
        }
    }

    /// The quotient.
    pub fn over(&self, other: &Self) -> Self {
        let (numerator, denominator) = self.over_common_denominator(other);
        Self { numerator, denominator }
    }

    /// The integer part, if that fits.
    pub fn floor(&self) -> Option<u64> {
        (&self.numerator / &self.denominator).try_into().ok()
    }

    /// The order of the two values.
    pub fn compare(&self, other: &Self) -> Ordering {
        let (left, right) = self.over_common_denominator(other);
        left.cmp(&right)
    }

    fn over_common_denominator(&self, other: &Self) -> (BigUint, BigUint) {
        (&self.numerator * &other.denominator, &other.numerator * &self.denominator)
    }
}

/// Any value. The `bool`s say whether the sign is negative.
#[derive(Clone, Debug)]
pub enum Number {
    /// Not a number.
    Nan,
    /// An infinity.
    Infinite(bool),
    /// A sign and a magnitude.
    Finite(bool, Ratio),
}

impl Number {
    /// The order of two values, with -0 below +0, unless one is NaN.
    pub fn compare(&self, other: &Self) -> Option<Ordering> {
        let magnitudes = match (self, other) {
            (Self::Nan, _) | (_, Self::Nan) => return None,
            (Self::Infinite(_), Self::Infinite(_)) => Ordering::Equal,
            (Self::Infinite(_), _) => Ordering::Greater,
            (_, Self::Infinite(_)) => Ordering::Less,
            (Self::Finite(_, left), Self::Finite(_, right)) => left.compare(right),
        };
        let signs = other.is_negative().cmp(&self.is_negative());
        Some(signs.then(if self.is_negative() { magnitudes.reverse() } else { magnitudes }))
    }

    /// Whether the sign is negative.
    pub fn is_negative(&self) -> bool {
        matches!(self, Self::Infinite(true) | Self::Finite(true, _))
    }
}
