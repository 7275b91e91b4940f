//! Numbers of twice the precision of `f64`, which know how far off they may be.

use super::lanes::{two_product, two_sum};
use super::{FloatUnit, Interval, Lanes};
use core::ops::{Add, Sub};

use super::interval::ROUNDING;

/// 2^-950: more than 2^63 terms can lose by underflow.
pub(super) const UNDERFLOW: f64 = f64::from_bits((1023 - 950) << 52);

/// `a + b`, with the sign of zero of `a`.
#[inline(always)]
fn nudged(a: f64, b: f64) -> f64 {
    if b == 0.0 { a } else { a + b }
}

/// A number to divide by.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(super) struct Divisor {
    pub value: f64,
    pub inverse: f64,
    /// What `value` lacks.
    rest: f64,
    /// The part of a remainder that may be lost.
    fuzz: f64,
}

impl Divisor {
    /// An integer below 2^50, which leaves exact remainders.
    #[inline(always)]
    pub fn count(value: f64) -> Self {
        Self { value, inverse: 1.0 / value, rest: 0.0, fuzz: 0.0 }
    }

    /// `a - b`, or zero if that is negative.
    pub fn difference(a: f64, b: f64) -> Self {
        let (value, rest) = if a > b { two_sum(a, -b) } else { (0.0, 0.0) };
        Self { rest, fuzz: 8.0 * ROUNDING, ..Self::count(value) }
    }
}

/// A number within `slack` of `high + low`. The slack is itself rounded, and is doubled for that
/// in the end. It is zero while nothing was lost, so that ties can be decided.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate<V = f64> {
    pub high: V,
    pub low: V,
    pub slack: V,
}

impl<V: Copy + Add<Output = V> + Sub<Output = V>> Estimate<V> {
    #[inline(always)]
    pub fn plus<L: Lanes<Of = V>>(self, term: V) -> Self {
        let (high, lost) = two_sum(self.high, term);
        Self { high, ..self }.plus_small::<L>(lost)
    }

    #[inline(always)]
    fn plus_small<L: Lanes<Of = V>>(self, term: V) -> Self {
        let (low, lost) = two_sum(self.low, term);
        Self { high: self.high, low, slack: self.slack + L::abs(lost) }
    }

    #[inline(always)]
    pub fn merge<L: Lanes<Of = V>>(self, other: Self) -> Self {
        Self { slack: self.slack + other.slack, ..self }
            .plus::<L>(other.high)
            .plus_small::<L>(other.low)
    }
}

impl Estimate {
    /// The same number, with all that `high` can hold in it.
    #[inline(always)]
    pub fn normalized(self) -> Self {
        Self { high: nudged(self.high, self.low), low: two_sum(self.high, self.low).1, ..self }
    }

    /// The product with an integer.
    #[inline(always)]
    pub fn times<U: FloatUnit>(self, factor: f64) -> Self {
        let (high, carried) = two_product::<U>(self.high, factor);
        let (low, lost) = two_product::<U>(self.low, factor);
        Self { high, low, slack: self.slack * factor + lost.abs() }.plus_small::<U>(carried)
    }

    #[inline(always)]
    pub fn over<U: FloatUnit>(self, divisor: Divisor) -> Self {
        let high = self.high * divisor.inverse;
        let remainder = U::fma(-high, divisor.value, self.high);
        let ((left, lost), excess) = (two_sum(remainder, self.low), high * divisor.rest);
        let low = (left - excess) * divisor.inverse;
        let slack = self.slack
            + lost.abs()
            + U::fma(-low, divisor.value, left - excess).abs()
            + divisor.fuzz * (remainder.abs() + left.abs() + excess.abs());
        let is_tiny = (self.high != 0.0) & (self.high.abs() < UNDERFLOW);
        let floor = if is_tiny | (slack != 0.0) { UNDERFLOW } else { 0.0 };
        Self { high, low, slack: (slack + floor) * divisor.inverse + floor }
    }

    /// The square root of a normalized number that is not negative, and not exact if it is tiny.
    #[inline(always)]
    pub fn root<U: FloatUnit>(self) -> Self {
        let high = U::sqrt(self.high);
        let inverse = if (self.high == 0.0) & (self.slack == 0.0) { 0.0 } else { 1.0 / high };
        Self {
            high,
            low: (U::fma(-high, high, self.high) + self.low) * (0.5 * inverse),
            slack: self.slack * inverse + high * (16.0 * ROUNDING * ROUNDING),
        }
    }

    /// Bounds on the number or, if the result `is_f64`, on its rounded value.
    #[inline(always)]
    pub fn interval(self, is_f64: bool) -> Interval {
        let Self { high, low, slack } = self.normalized();
        let (is_exact, rounded) =
            if is_f64 { (slack == 0.0, low) } else { ((slack == 0.0) & (low == 0.0), high) };
        let margin = if is_exact { 0.0 } else { 2.0 * slack + rounded.abs() * (4.0 * ROUNDING) };
        let interval =
            Interval { lower: nudged(high, low - margin), upper: nudged(high, low + margin) };
        interval.or_else((high + (low + slack)).is_finite(), Interval::UNKNOWN)
    }
}
