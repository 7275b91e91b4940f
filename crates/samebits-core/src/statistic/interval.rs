//! Bounds on a real result.

/// The result is from `lower` to `upper`. If those are equal it is `upper`, whose sign of zero is
/// the right one; if they are NaN, so is it.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    /// The lower bound.
    pub lower: f64,
    /// The upper bound.
    pub upper: f64,
}

/// The most that a rounding to `f64` changes a normal number, as a part of it.
pub(super) const ROUNDING: f64 = f64::EPSILON / 2.0;

impl Interval {
    /// Says nothing.
    pub const UNKNOWN: Self = Self { lower: f64::NEG_INFINITY, upper: f64::INFINITY };

    /// Exactly `value`.
    #[inline(always)]
    pub const fn point(value: f64) -> Self {
        Self { lower: value, upper: value }
    }

    /// Around a rounded `sum`, given the total of the magnitudes of all partial sums that may have
    /// been rounded on the way, itself included.
    #[inline(always)]
    pub fn of_rounded_sum(sum: f64, drift: f64) -> Self {
        let slack = if sum.is_finite() { drift * (3.0 * ROUNDING) } else { 0.0 };
        Self { lower: sum - slack, upper: -(-sum - slack) }
    }

    /// The best guess at the result. Either end would be biased.
    #[inline(always)]
    pub fn middle(self) -> Self {
        Self::point(if self.lower == self.upper {
            self.upper
        } else {
            0.5 * (self.lower + self.upper)
        })
    }

    /// Applies a function that never decreases.
    #[inline(always)]
    pub(super) fn map(self, function: impl Fn(f64) -> f64) -> Self {
        let upper = function(self.upper);
        Self { lower: if self.lower == self.upper { upper } else { function(self.lower) }, upper }
    }

    /// Allows for a few roundings of both ends.
    #[inline(always)]
    pub(super) fn widened(self) -> Self {
        let [shrink, grow] = [1.0 - 8.0 * ROUNDING, 1.0 + 8.0 * ROUNDING];
        Self {
            lower: self.lower * if self.lower > 0.0 { shrink } else { grow },
            upper: self.upper * if self.upper > 0.0 { grow } else { shrink },
        }
    }

    /// `self` if `condition` holds, and else `other`, without a branch.
    #[inline(always)]
    pub(super) fn or_else(self, condition: bool, other: Self) -> Self {
        Self {
            lower: if condition { self.lower } else { other.lower },
            upper: if condition { self.upper } else { other.upper },
        }
    }
}
