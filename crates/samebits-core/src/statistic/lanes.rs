//! The arithmetic that tallies need, on one `f64` or on a vector of them.

use core::ops::{Add, Mul, Neg, Sub};

/// The correctly rounded operations that `core` lacks.
pub trait FloatUnit {
    /// `a * b + c`, rounded once.
    fn fma(a: f64, b: f64, c: f64) -> f64;
    /// The square root.
    fn sqrt(a: f64) -> f64;
}

/// Operations on each lane of a vector. A [`FloatUnit`] has one lane.
pub trait Lanes {
    /// The vector.
    type Of: Copy
        + Add<Output = Self::Of>
        + Sub<Output = Self::Of>
        + Mul<Output = Self::Of>
        + Neg<Output = Self::Of>;

    /// `value` in each lane of a vector `like` that.
    fn splat(like: Self::Of, value: f64) -> Self::Of;
    /// The magnitude.
    fn abs(a: Self::Of) -> Self::Of;
    /// `a * b + c`, rounded once.
    fn fused(a: Self::Of, b: Self::Of, c: Self::Of) -> Self::Of;
    /// The lesser, or either if one is NaN.
    fn lesser(a: Self::Of, b: Self::Of) -> Self::Of;
    /// `a` where `probe` is NaN, and else `b`.
    fn if_nan(probe: Self::Of, a: Self::Of, b: Self::Of) -> Self::Of;
}

impl<U: FloatUnit> Lanes for U {
    type Of = f64;

    #[inline(always)]
    fn splat(_: f64, value: f64) -> f64 {
        value
    }

    #[inline(always)]
    fn abs(a: f64) -> f64 {
        a.abs()
    }

    #[inline(always)]
    fn fused(a: f64, b: f64, c: f64) -> f64 {
        U::fma(a, b, c)
    }

    #[inline(always)]
    fn lesser(a: f64, b: f64) -> f64 {
        if a < b { a } else { b }
    }

    #[inline(always)]
    fn if_nan(probe: f64, a: f64, b: f64) -> f64 {
        if probe.is_nan() { a } else { b }
    }
}

/// The rounded sum, and exactly what it lacks.
#[inline(always)]
pub(crate) fn two_sum<V: Copy + Add<Output = V> + Sub<Output = V>>(a: V, b: V) -> (V, V) {
    let sum = a + b;
    let b_taken = sum - a;
    (sum, (a - (sum - b_taken)) + (b - b_taken))
}

/// The rounded product, and exactly what it lacks unless that underflows.
#[inline(always)]
pub(super) fn two_product<L: Lanes>(a: L::Of, b: L::Of) -> (L::Of, L::Of) {
    let product = a * b;
    (product, L::fused(a, b, -product))
}
