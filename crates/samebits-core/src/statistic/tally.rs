//! Running sums in `f64`, with what it takes to bound their error.
//!
//! A *rough* tally has one `f64` for a sum, and serves floats of 32 bits or fewer, whose products
//! are exact in it. A *fine* one has two, and serves all types. There, an integer that `f64` cannot
//! hold comes as NaN.

use core::marker::PhantomData;

use super::estimate::{Estimate, UNDERFLOW};
use super::interval::ROUNDING;
use super::lanes::{two_product, two_sum};
use super::{Estimator, FloatUnit, Interval, Lanes, Terms};

/// What a [`Tally`] knows so far.
pub type TallyState<V = f64> = [V; 4];

/// A way to sum terms, in any order and grouping.
pub trait Tally {
    /// What is summed.
    const TERMS: Terms;
    /// How many numbers of the state are in use.
    const WORDS: usize;
    /// The state for no terms.
    const START: TallyState;

    /// Bounds on the result, given that `terms` terms were summed.
    fn result<U: FloatUnit>(state: TallyState, estimator: &Estimator, terms: f64) -> Interval;
}

/// How a [`Tally`] sums in each of some lanes.
pub trait Adding<L: Lanes> {
    /// Takes in the element `x`. `y` is the other factor of a product. For deviations it is one of
    /// the elements, always the same, and the sums are kept small by counting from there.
    fn add(state: TallyState<L::Of>, x: L::Of, y: L::Of) -> TallyState<L::Of>;

    /// The state for the terms of both.
    fn merge(a: TallyState<L::Of>, b: TallyState<L::Of>) -> TallyState<L::Of>;
}

/// `T`, with NaN terms counted and left out.
pub struct CountingNan<T>(PhantomData<T>);

impl<T: Tally> Tally for CountingNan<T> {
    const TERMS: Terms = T::TERMS;
    const WORDS: usize = T::WORDS + 1;
    const START: TallyState = T::START;

    #[inline(always)]
    fn result<U: FloatUnit>(state: TallyState, estimator: &Estimator, terms: f64) -> Interval {
        let (formula, nans) = (&estimator.formula, state[T::WORDS]);
        let of_nothing = Interval::point(if formula.averages { f64::NAN } else { 0.0 });
        let of_numbers = T::result::<U>(state, estimator, terms - nans)
            .or_else((nans < terms) | formula.has_initial, of_nothing);
        let of_nan = Interval::point(f64::NAN).or_else(estimator.has_floats, Interval::UNKNOWN);
        of_numbers.or_else((nans == 0.0) | formula.skips_nan, of_nan)
    }
}

impl<L: Lanes, T: Tally + Adding<L>> Adding<L> for CountingNan<T> {
    #[inline(always)]
    fn add(state: TallyState<L::Of>, x: L::Of, y: L::Of) -> TallyState<L::Of> {
        let (term, x) = match T::TERMS {
            Terms::Products => (x * y, x),
            _ => (x, L::if_nan(x, L::splat(x, -0.0), x)),
        };
        let (mut added, nans) = (T::add(state, x, y), state[T::WORDS]);
        added[T::WORDS] = L::if_nan(term, nans + L::splat(x, 1.0), nans);
        added
    }

    #[inline(always)]
    fn merge(a: TallyState<L::Of>, b: TallyState<L::Of>) -> TallyState<L::Of> {
        let mut merged = T::merge(a, b);
        merged[T::WORDS] = a[T::WORDS] + b[T::WORDS];
        merged
    }
}

/// Keeps a sum in two parts, and the total magnitude of what the lower one lost. So it knows when
/// it is exact, which decides ties.
pub struct FineSum;

impl FineSum {
    /// The sum as an `f64`, and bits that are all clear if that is sure to be the rounded sum.
    #[inline(always)]
    pub fn rounded([high, low, slack, _]: TallyState) -> (f64, u64) {
        // Adding a zero would lose the sign of -0.
        let sum = if low == 0.0 { high } else { high + low };
        (sum, (slack + sum * 0.0).to_bits())
    }
}

impl Tally for FineSum {
    const TERMS: Terms = Terms::Values;
    const WORDS: usize = 3;
    const START: TallyState = [-0.0, 0.0, 0.0, 0.0];

    #[inline(always)]
    fn result<U: FloatUnit>(
        [high, low, slack, _]: TallyState,
        estimator: &Estimator,
        terms: f64,
    ) -> Interval {
        estimator.of_fine::<U>(Self::TERMS, Estimate { high, low, slack }, terms)
    }
}

impl<L: Lanes> Adding<L> for FineSum {
    #[inline(always)]
    fn add([high, low, slack, spare]: TallyState<L::Of>, x: L::Of, _: L::Of) -> TallyState<L::Of> {
        let Estimate { high, low, slack } = Estimate { high, low, slack }.plus::<L>(x);
        [high, low, slack, spare]
    }

    #[inline(always)]
    fn merge(a: TallyState<L::Of>, b: TallyState<L::Of>) -> TallyState<L::Of> {
        let estimate = |[high, low, slack, _]: TallyState<L::Of>| Estimate { high, low, slack };
        let Estimate { high, low, slack } = estimate(a).merge::<L>(estimate(b));
        [high, low, slack, a[3]]
    }
}

/// Keeps a sum of values or of products in two parts, and the total magnitude of the lower part,
/// whose additions round. That is quicker than [`FineSum`], and leaves most ties in doubt.
pub struct FineDrifting<const PRODUCTS: bool>;

#[inline(always)]
fn add_in_parts<L: Lanes>(
    [high, low, drift, spare]: TallyState<L::Of>,
    term: L::Of,
    rest: Option<L::Of>,
) -> TallyState<L::Of> {
    let (high, lost) = two_sum(high, term);
    let low = low
        + rest.map_or(
            lost,
            #[inline(always)]
            |rest| lost + rest,
        );
    [high, low, drift + L::abs(low), spare]
}

impl<const PRODUCTS: bool> Tally for FineDrifting<PRODUCTS> {
    const TERMS: Terms = if PRODUCTS { Terms::Products } else { Terms::Values };
    const WORDS: usize = 3;
    const START: TallyState = [-0.0, 0.0, 0.0, 0.0];

    #[inline(always)]
    fn result<U: FloatUnit>(
        [high, low, drift, _]: TallyState,
        estimator: &Estimator,
        terms: f64,
    ) -> Interval {
        let slack =
            if drift == 0.0 { 0.0 } else { (drift + UNDERFLOW / ROUNDING) * (3.0 * ROUNDING) };
        estimator.of_fine::<U>(Self::TERMS, Estimate { high, low, slack }, terms)
    }
}

impl<L: Lanes, const PRODUCTS: bool> Adding<L> for FineDrifting<PRODUCTS> {
    #[inline(always)]
    fn add(mut state: TallyState<L::Of>, x: L::Of, y: L::Of) -> TallyState<L::Of> {
        if !PRODUCTS {
            return add_in_parts::<L>(state, x, None);
        }
        let (product, rest) = two_product::<L>(x, y);
        state[2] = state[2] + trace::<L>(L::lesser(L::abs(x), L::abs(y)));
        add_in_parts::<L>(state, product, Some(rest))
    }

    #[inline(always)]
    fn merge(
        mut a: TallyState<L::Of>,
        [high, low, drift, _]: TallyState<L::Of>,
    ) -> TallyState<L::Of> {
        a[2] = a[2] + drift;
        add_in_parts::<L>(a, high, Some(low))
    }
}

/// Next to nothing, but zero only if `magnitude` is. It shows that a product may have underflowed.
#[inline(always)]
fn trace<L: Lanes>(magnitude: L::Of) -> L::Of {
    L::lesser(magnitude, L::splat(magnitude, f64::MIN_POSITIVE))
}

/// Keeps the sum of the distances from `y`, and that of their squares.
pub struct RoughMoments;

impl Tally for RoughMoments {
    const TERMS: Terms = Terms::Deviations;
    const WORDS: usize = 2;
    const START: TallyState = [0.0; 4];

    #[inline(always)]
    fn result<U: FloatUnit>(
        [sum, squares, ..]: TallyState,
        estimator: &Estimator,
        terms: f64,
    ) -> Interval {
        // By Cauchy-Schwarz, the squares bound the error of the other sum too.
        let slack = squares * (estimator.depth * (4.0 * ROUNDING));
        let deviations = squares - sum * sum * estimator.count.inverse;
        let lower = if deviations < slack { 0.0 } else { deviations - slack };
        let variance = Interval { lower, upper: deviations + slack }
            .map(|end| end * estimator.degrees.inverse);
        estimator.of_rough::<U>(Self::TERMS, variance, terms)
    }
}

impl<L: Lanes> Adding<L> for RoughMoments {
    #[inline(always)]
    fn add([sum, squares, spare, _]: TallyState<L::Of>, x: L::Of, y: L::Of) -> TallyState<L::Of> {
        [sum + (x - y), L::fused(x - y, x - y, squares), spare, spare]
    }

    #[inline(always)]
    fn merge(a: TallyState<L::Of>, b: TallyState<L::Of>) -> TallyState<L::Of> {
        [a[0] + b[0], a[1] + b[1], a[2], a[3]]
    }
}

/// Like [`RoughMoments`], with each sum in two parts.
pub struct FineMoments;

impl Tally for FineMoments {
    const TERMS: Terms = Terms::Deviations;
    const WORDS: usize = 4;
    const START: TallyState = [0.0; 4];

    #[inline(always)]
    fn result<U: FloatUnit>(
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
        let deviations =
            Estimate { high, low, slack }.merge::<U>(square.over::<U>(estimator.count));
        // Squares that overflow are infinite, so NaN means that an element was not finite.
        let is_nan = high.is_nan() & estimator.has_floats;
        estimator
            .of_fine::<U>(Self::TERMS, deviations, terms)
            .or_else(!is_nan, Interval::point(f64::NAN))
    }
}

impl<L: Lanes> Adding<L> for FineMoments {
    #[inline(always)]
    fn add(state: TallyState<L::Of>, x: L::Of, y: L::Of) -> TallyState<L::Of> {
        let (distance, rest) = two_sum(x, -y);
        let (square, lost) = two_product::<L>(distance, distance);
        let lost = L::fused(distance + distance, rest, lost) + trace::<L>(L::abs(distance));
        <Self as Adding<L>>::merge(state, [distance, rest, square, lost])
    }

    #[inline(always)]
    fn merge(a: TallyState<L::Of>, b: TallyState<L::Of>) -> TallyState<L::Of> {
        let ((sum, sum_lost), (squares, squares_lost)) = (two_sum(a[0], b[0]), two_sum(a[2], b[2]));
        [sum, a[1] + (b[1] + sum_lost), squares, a[3] + (b[3] + squares_lost)]
    }
}
