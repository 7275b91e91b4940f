//! Running sums in `f64`, with what it takes to bound their error.
//!
//! A *rough* tally has one `f64` for a sum, and serves floats of 32 bits or fewer, whose products
//! are exact in it. A *fine* one has two, and serves all types.

use core::marker::PhantomData;

use super::estimate::{Estimate, UNDERFLOW, two_product, two_sum};
use super::interval::ROUNDING;
use super::{Estimator, FloatUnit, Interval, Terms};

/// What a [`Tally`] knows so far.
pub type TallyState = [f64; 4];

/// A way to sum terms, in any order and grouping.
pub trait Tally {
    /// What is summed.
    const TERMS: Terms;
    /// How many numbers of the state are in use.
    const WORDS: usize;
    /// The state for no terms.
    const START: TallyState;

    /// Takes in the element `x`. `y` is the other factor of a product. For deviations it is one of
    /// the elements, always the same, and the sums are kept small by counting from there.
    fn add(state: TallyState, x: f64, y: f64) -> TallyState;

    /// The state for the terms of both.
    fn merge(a: TallyState, b: TallyState) -> TallyState;

    /// Bounds on the result, given that `terms` terms were summed.
    fn result(state: TallyState, estimator: &Estimator, terms: f64) -> Interval;

    /// The state, for a caller who knows that nothing was rounded on the way to it.
    #[inline(always)]
    fn unrounded(state: TallyState) -> TallyState {
        state
    }
}

/// `T`, with NaN terms counted and left out. An integer that `f64` cannot hold comes as NaN too.
pub struct CountingNan<T>(PhantomData<T>);

impl<T: Tally> Tally for CountingNan<T> {
    const TERMS: Terms = T::TERMS;
    const WORDS: usize = T::WORDS + 1;
    const START: TallyState = T::START;

    #[inline(always)]
    fn add(state: TallyState, x: f64, y: f64) -> TallyState {
        let is_nan = if T::TERMS == Terms::Products { x * y } else { x }.is_nan();
        let mut added =
            T::add(state, if is_nan && T::TERMS == Terms::Values { -0.0 } else { x }, y);
        added[T::WORDS] = if is_nan { state[T::WORDS] + 1.0 } else { state[T::WORDS] };
        added
    }

    #[inline(always)]
    fn merge(a: TallyState, b: TallyState) -> TallyState {
        let mut merged = T::merge(a, b);
        merged[T::WORDS] = a[T::WORDS] + b[T::WORDS];
        merged
    }

    #[inline(always)]
    fn result(state: TallyState, estimator: &Estimator, terms: f64) -> Interval {
        let (formula, nans) = (&estimator.formula, state[T::WORDS]);
        let of_nothing = Interval::point(if formula.averages { f64::NAN } else { 0.0 });
        let of_numbers = T::result(state, estimator, terms - nans)
            .or_else((nans < terms) | formula.has_initial, of_nothing);
        let of_nan = Interval::point(f64::NAN).or_else(estimator.has_floats, Interval::UNKNOWN);
        of_numbers.or_else((nans == 0.0) | (formula.skips_nan & estimator.has_floats), of_nan)
    }

    #[inline(always)]
    fn unrounded(state: TallyState) -> TallyState {
        T::unrounded(state)
    }
}

/// Keeps an [`Estimate`] of the sum.
pub struct FineSum<U>(PhantomData<U>);

#[inline(always)]
fn estimate([high, low, slack, _]: TallyState) -> Estimate {
    Estimate { high, low, slack }
}

#[inline(always)]
fn state(Estimate { high, low, slack }: Estimate) -> TallyState {
    [high, low, slack, 0.0]
}

impl<U: FloatUnit> Tally for FineSum<U> {
    const TERMS: Terms = Terms::Values;
    const WORDS: usize = 3;
    const START: TallyState = [-0.0, 0.0, 0.0, 0.0];

    #[inline(always)]
    fn add(sum: TallyState, x: f64, _: f64) -> TallyState {
        state(estimate(sum).plus(x))
    }

    #[inline(always)]
    fn merge(a: TallyState, b: TallyState) -> TallyState {
        state(estimate(a).merge(estimate(b)))
    }

    #[inline(always)]
    fn result(sum: TallyState, estimator: &Estimator, terms: f64) -> Interval {
        estimator.of_fine::<U>(Self::TERMS, estimate(sum), terms)
    }
}

/// Keeps a sum in two parts, and the total magnitude of the lower part, whose additions round.
pub struct FineProducts<U>(PhantomData<U>);

#[inline(always)]
fn add_in_parts(
    [high, low, drift, _]: TallyState,
    term: (f64, f64),
    more_drift: f64,
) -> TallyState {
    let (high, lost) = two_sum(high, term.0);
    let low = low + (lost + term.1);
    [high, low, drift + (low.abs() + more_drift), 0.0]
}

impl<U: FloatUnit> Tally for FineProducts<U> {
    const TERMS: Terms = Terms::Products;
    const WORDS: usize = 3;
    const START: TallyState = [-0.0, 0.0, 0.0, 0.0];

    #[inline(always)]
    fn add(sum: TallyState, x: f64, y: f64) -> TallyState {
        let may_underflow = (x != 0.0) & (y != 0.0);
        add_in_parts(
            sum,
            two_product::<U>(x, y),
            if may_underflow { f64::MIN_POSITIVE } else { 0.0 },
        )
    }

    #[inline(always)]
    fn merge(a: TallyState, [high, low, drift, _]: TallyState) -> TallyState {
        add_in_parts(a, (high, low), drift)
    }

    #[inline(always)]
    fn result([high, low, drift, _]: TallyState, estimator: &Estimator, terms: f64) -> Interval {
        let slack = if drift == 0.0 { 0.0 } else { drift * (3.0 * ROUNDING) + UNDERFLOW };
        estimator.of_fine::<U>(Self::TERMS, Estimate { high, low, slack }, terms)
    }
}

/// Keeps the sum of the distances from `y`, and that of their squares.
pub struct RoughMoments<U>(PhantomData<U>);

impl<U: FloatUnit> Tally for RoughMoments<U> {
    const TERMS: Terms = Terms::Deviations;
    const WORDS: usize = 2;
    const START: TallyState = [0.0; 4];

    #[inline(always)]
    fn add([sum, squares, ..]: TallyState, x: f64, y: f64) -> TallyState {
        [sum + (x - y), U::fma(x - y, x - y, squares), 0.0, 0.0]
    }

    #[inline(always)]
    fn merge(a: TallyState, b: TallyState) -> TallyState {
        [a[0] + b[0], a[1] + b[1], 0.0, 0.0]
    }

    #[inline(always)]
    fn result([sum, squares, ..]: TallyState, estimator: &Estimator, terms: f64) -> Interval {
        // By Cauchy-Schwarz, the squares bound the error of the other sum too.
        let slack = squares * (estimator.depth * (4.0 * ROUNDING));
        let deviations = squares - sum * sum * estimator.count.inverse;
        let lower = if deviations < slack { 0.0 } else { deviations - slack };
        let variance = Interval { lower, upper: deviations + slack }
            .map(|end| end * estimator.degrees.inverse);
        estimator.of_rough::<U>(Self::TERMS, variance, terms)
    }
}

/// Like [`RoughMoments`], with each sum in two parts.
pub struct FineMoments<U>(PhantomData<U>);

impl<U: FloatUnit> Tally for FineMoments<U> {
    const TERMS: Terms = Terms::Deviations;
    const WORDS: usize = 4;
    const START: TallyState = [0.0; 4];

    #[inline(always)]
    fn add(state: TallyState, x: f64, y: f64) -> TallyState {
        let (distance, rest) = two_sum(x, -y);
        let (square, lost) = two_product::<U>(distance, distance);
        // This keeps the squares from being zero by underflow.
        let trace =
            if distance.abs() < f64::MIN_POSITIVE { distance.abs() } else { f64::MIN_POSITIVE };
        Self::merge(state, [distance, rest, square, U::fma(2.0 * distance, rest, lost) + trace])
    }

    #[inline(always)]
    fn merge(a: TallyState, b: TallyState) -> TallyState {
        let ((sum, sum_lost), (squares, squares_lost)) = (two_sum(a[0], b[0]), two_sum(a[2], b[2]));
        [sum, a[1] + (b[1] + sum_lost), squares, a[3] + (b[3] + squares_lost)]
    }

    #[inline(always)]
    fn result(
        [sum, sum_low, high, low]: TallyState,
        estimator: &Estimator,
        terms: f64,
    ) -> Interval {
        let (sum, sum_low) = two_sum(sum, sum_low);
        let (square, lost) = two_product::<U>(-sum, sum);
        let square = Estimate { high: square, low: U::fma(-2.0 * sum, sum_low, lost), slack: 0.0 };
        let error = estimator.depth * (4.0 * ROUNDING);
        let slack =
            if (high == 0.0) & (low == 0.0) { 0.0 } else { high * (error * error) + UNDERFLOW };
        let deviations = Estimate { high, low, slack }.merge(square.over::<U>(estimator.count));
        // Squares that overflow are infinite, so NaN means that an element was not finite.
        let is_nan = high.is_nan() & estimator.has_floats;
        estimator
            .of_fine::<U>(Self::TERMS, deviations, terms)
            .or_else(!is_nan, Interval::point(f64::NAN))
    }
}
