//! Elementwise minimum, maximum and clamp, in terms of one choice between two elements.

use crate::{Encoding, Order, Word};

/// How to choose between two elements. -0 is less than +0, and a NaN result is the one NaN.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Rule {
    /// Whether the greater is chosen.
    pub greatest: bool,
    /// Whether one NaN makes the result NaN. If not, it takes two.
    pub nan_wins: bool,
}

impl Rule {
    /// IEEE 754-2019 minimum.
    pub const MINIMUM: Self = Self { greatest: false, nan_wins: true };
    /// IEEE 754-2019 maximum.
    pub const MAXIMUM: Self = Self { greatest: true, nan_wins: true };
    /// IEEE 754-2019 minimumNumber.
    pub const FMIN: Self = Self { greatest: false, nan_wins: false };
    /// IEEE 754-2019 maximumNumber.
    pub const FMAX: Self = Self { greatest: true, nan_wins: false };
}

/// An operation on `[x, a, b]`. Only the clamps use `b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Pick {
    /// [`Rule::MINIMUM`] of `x` and `a`.
    Minimum,
    /// [`Rule::MAXIMUM`] of `x` and `a`.
    Maximum,
    /// [`Rule::FMIN`] of `x` and `a`.
    Fmin,
    /// [`Rule::FMAX`] of `x` and `a`.
    Fmax,
    /// `minimum(maximum(x, a), b)`.
    Clamp,
    /// `fmax(fmin(x, b), a)`.
    Fclamp,
}

impl Pick {
    /// The result, given how to `choose` between two elements.
    #[inline(always)]
    pub fn apply<T>(self, [x, a, b]: [T; 3], choose: impl Fn(Rule, T, T) -> T) -> T {
        match self {
            Self::Minimum => choose(Rule::MINIMUM, x, a),
            Self::Maximum => choose(Rule::MAXIMUM, x, a),
            Self::Fmin => choose(Rule::FMIN, x, a),
            Self::Fmax => choose(Rule::FMAX, x, a),
            Self::Clamp => choose(Rule::MINIMUM, choose(Rule::MAXIMUM, x, a), b),
            Self::Fclamp => choose(Rule::FMAX, choose(Rule::FMIN, x, b), a),
        }
    }

    /// Calls `body` with `self` as a constant, so that a loop in it is compiled for each operation.
    #[inline(always)]
    pub fn specialize<R>(self, body: impl FnOnce(Self) -> R) -> R {
        match self {
            Self::Minimum => body(Self::Minimum),
            Self::Maximum => body(Self::Maximum),
            Self::Fmin => body(Self::Fmin),
            Self::Fmax => body(Self::Fmax),
            Self::Clamp => body(Self::Clamp),
            Self::Fclamp => body(Self::Fclamp),
        }
    }
}

/// Any [`Pick`] whose `a` and `b` are fixed. It never decreases with `x`, so its results for the
/// least value, the greatest and NaN say all.
#[derive(Clone, Copy, Debug)]
pub struct FixedBounds<W> {
    order: Order<W>,
    lowest_key: W,
    highest_key: W,
    for_nan: W,
}

impl<W: Word> FixedBounds<W> {
    /// `pick` with the codes `a` and `b`.
    #[inline(always)]
    pub fn new(pick: Pick, encoding: Encoding, a: W, b: W) -> Self {
        let order = Order::new(encoding);
        let result = |x| pick.apply([x, a, b], |rule, left, right| order.choose(rule, left, right));
        let [lowest_key, highest_key] =
            encoding.range().map(|end| order.key(result(W::truncate(end))));
        let for_nan = result(order.nan().unwrap_or(W::ZERO));
        // The compiler loses sight of constants that a closure has borrowed.
        Self { order: Order::new(encoding), lowest_key, highest_key, for_nan }
    }

    /// The result for `x`.
    #[inline(always)]
    pub fn apply(&self, x: W) -> W {
        let key = self.order.key(self.order.clean(x)).max(self.lowest_key).min(self.highest_key);
        if self.order.is_nan(x) { self.for_nan } else { self.order.code(key) }
    }
}
