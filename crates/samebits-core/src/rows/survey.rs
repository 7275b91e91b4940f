//! The extremes that a recipe finds in its first pass.

use super::{Float, Unit};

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
    fn add<F: Float, U: Unit<F>>(extremes: [F; 2], x: F) -> [F; 2];

    /// Those of both.
    #[inline(always)]
    fn merge<F: Float, U: Unit<F>>(a: [F; 2], b: [F; 2]) -> [F; 2] {
        [U::greater(a[0], b[0]), U::greater(a[1], b[1])]
    }
}

/// The greatest element.
pub(super) struct Greatest;

impl Survey for Greatest {
    const EXTREMES: usize = 1;

    #[inline(always)]
    fn add<F: Float, U: Unit<F>>([greatest, spare]: [F; 2], x: F) -> [F; 2] {
        [U::greater(greatest, x), spare]
    }
}

/// The greatest magnitude.
pub(super) struct Magnitude;

impl Survey for Magnitude {
    const EXTREMES: usize = 1;

    #[inline(always)]
    fn add<F: Float, U: Unit<F>>(extremes: [F; 2], x: F) -> [F; 2] {
        Greatest::add::<F, U>(extremes, x.abs())
    }
}

/// The greatest element, and minus the least.
pub(super) struct Ends;

impl Survey for Ends {
    const EXTREMES: usize = 2;

    #[inline(always)]
    fn add<F: Float, U: Unit<F>>(extremes: [F; 2], x: F) -> [F; 2] {
        Self::merge::<F, U>(extremes, [x, -x])
    }
}

/// The greatest element, and the greatest of the others.
pub(super) struct TopTwo;

impl Survey for TopTwo {
    const EXTREMES: usize = 2;

    #[inline(always)]
    fn add<F: Float, U: Unit<F>>([first, second]: [F; 2], x: F) -> [F; 2] {
        [U::greater(first, x), U::greater(second, U::lesser(first, x))]
    }

    #[inline(always)]
    fn merge<F: Float, U: Unit<F>>(a: [F; 2], b: [F; 2]) -> [F; 2] {
        Self::add::<F, U>([a[0], U::greater(a[1], b[1])], b[0])
    }
}
