//! The extremes that a recipe finds in its first pass.

use core::ops::Neg;

use super::{Compare, Float};

/// What a [`Survey`] has found.
#[derive(Clone, Copy)]
pub struct Findings<F> {
    /// The extremes, which start as -infinity. They say nothing if there is a NaN.
    pub extremes: [F; 2],
    /// Whether an element is NaN.
    pub has_nan: bool,
}

impl<F: Float> Findings<F> {
    /// Those of no elements.
    #[inline(always)]
    pub fn none() -> Self {
        Self { extremes: [F::of(f64::NEG_INFINITY); 2], has_nan: false }
    }

    /// Those of the elements of both, which `S` has surveyed.
    #[inline(always)]
    pub fn merge<S: Survey, C: Compare<F>>(self, other: Self) -> Self {
        let extremes = S::merge::<F, C>(self.extremes, other.extremes);
        Self { extremes, has_nan: self.has_nan | other.has_nan }
    }

    /// The first extreme, if it and all elements are numbers. Its zero is +0.
    #[inline(always)]
    pub(super) fn finite(&self) -> Option<F> {
        (!self.has_nan & (self.extremes[0].abs() < F::of(f64::INFINITY)))
            .then_some(self.extremes[0] + F::of(0.0))
    }
}

/// One or two extremes of some elements, which no order changes but for the sign of a zero.
pub trait Survey {
    /// How many there are.
    const EXTREMES: usize;

    /// Takes in an element.
    fn add<V: Copy + Neg<Output = V>, C: Compare<V>>(extremes: [V; 2], x: V) -> [V; 2];

    /// Those of both.
    #[inline(always)]
    fn merge<V: Copy + Neg<Output = V>, C: Compare<V>>(a: [V; 2], b: [V; 2]) -> [V; 2] {
        [C::greater(a[0], b[0]), C::greater(a[1], b[1])]
    }
}

/// The greatest element.
pub struct Greatest;

impl Survey for Greatest {
    const EXTREMES: usize = 1;

    #[inline(always)]
    fn add<V: Copy + Neg<Output = V>, C: Compare<V>>([greatest, spare]: [V; 2], x: V) -> [V; 2] {
        [C::greater(greatest, x), spare]
    }
}

/// The greatest magnitude.
pub struct Magnitude;

impl Survey for Magnitude {
    const EXTREMES: usize = 1;

    #[inline(always)]
    fn add<V: Copy + Neg<Output = V>, C: Compare<V>>(extremes: [V; 2], x: V) -> [V; 2] {
        Greatest::add::<V, C>(extremes, C::magnitude(x))
    }
}

/// The greatest element, and minus the least.
pub struct Ends;

impl Survey for Ends {
    const EXTREMES: usize = 2;

    #[inline(always)]
    fn add<V: Copy + Neg<Output = V>, C: Compare<V>>(extremes: [V; 2], x: V) -> [V; 2] {
        Self::merge::<V, C>(extremes, [x, -x])
    }
}

/// The greatest element, and the greatest of the others.
pub struct TopTwo;

impl Survey for TopTwo {
    const EXTREMES: usize = 2;

    #[inline(always)]
    fn add<V: Copy + Neg<Output = V>, C: Compare<V>>([first, second]: [V; 2], x: V) -> [V; 2] {
        [C::greater(first, x), C::greater(second, C::lesser(first, x))]
    }

    #[inline(always)]
    fn merge<V: Copy + Neg<Output = V>, C: Compare<V>>(a: [V; 2], b: [V; 2]) -> [V; 2] {
        Self::add::<V, C>([a[0], C::greater(a[1], b[1])], b[0])
    }
}
