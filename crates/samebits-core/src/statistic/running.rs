//! The tally of prefixes and segments, whose results are too many for doubts to be common.

use super::estimate::Estimate;
use super::interval::ROUNDING;
use super::lanes::two_sum;
use super::{Adding, Estimator, FineSum, FloatUnit, Interval, Lanes, Tally, TallyState, Terms};
use crate::{Encoding, ExactSum, Finish, Format};

/// A [`FineSum`], and after it the sum of the terms that are not finite. It decides those, and
/// results that lie next to a tie. Its formula must be a plain sum.
pub struct Running;

impl Tally for Running {
    const TERMS: Terms = Terms::Values;
    const WORDS: usize = 4;
    const START: TallyState = FineSum::START;

    #[inline(always)]
    fn result<U: FloatUnit>(
        [high, low, slack, special]: TallyState,
        estimator: &Estimator,
        _: f64,
    ) -> Interval {
        let estimate = Estimate { high, low, slack };
        let of_finite = if estimator.output_size() == 8 {
            estimate.interval(true)
        } else {
            let margin =
                if slack == 0.0 { 0.0 } else { 2.0 * slack + low.abs() * (4.0 * ROUNDING) };
            Interval { lower: odd_sum(high, low - margin), upper: odd_sum(high, low + margin) }
                .or_else((high + (low + slack)).is_finite(), Interval::UNKNOWN)
        };
        let of_special = Interval::point(special).or_else(estimator.has_floats, Interval::UNKNOWN);
        of_finite.or_else(special == 0.0, of_special)
    }
}

/// `a + b` rounded to odd, with the sign of zero of `a`. A narrower format rounds it as the true sum.
#[inline(always)]
fn odd_sum(a: f64, b: f64) -> f64 {
    let (sum, rest) = two_sum(a, b);
    let is_beyond = (rest != 0.0) & ((rest < 0.0) != (sum < 0.0));
    let odd = sum.to_bits().wrapping_sub(is_beyond.into()) | u64::from(rest != 0.0);
    if b == 0.0 { a } else { f64::from_bits(odd) }
}

impl<L: Lanes> Adding<L> for Running {
    #[inline(always)]
    fn add(state: TallyState<L::Of>, x: L::Of, y: L::Of) -> TallyState<L::Of> {
        let [high, low, slack, special] = <FineSum as Adding<L>>::add(state, x, y);
        [high, low, slack, L::if_nan(x * L::splat(x, 0.0), special + x, special)]
    }

    #[inline(always)]
    fn merge(a: TallyState<L::Of>, b: TallyState<L::Of>) -> TallyState<L::Of> {
        let [high, low, slack, _] = <FineSum as Adding<L>>::merge(a, b);
        [high, low, slack, a[3] + b[3]]
    }
}

impl Running {
    /// The first word of a state after `term`, and whether the others stay as they are.
    #[inline(always)]
    pub fn add_to_first(high: f64, term: f64) -> (f64, bool) {
        let (sum, lost) = two_sum(high, term);
        (sum, lost == 0.0)
    }

    /// The state that is nearest to `sum`.
    pub fn of_exact(mut sum: ExactSum) -> TallyState {
        let finish = Finish { output: Encoding::Float(Format::F64), multiplier: 1, divisor: 1 };
        let rounded = |sum: &ExactSum| sum.finish(&finish).map_or(f64::NAN, f64::from_bits);
        if sum.flags.non_finite().is_some() {
            // As after additions, the first word is not finite either. Quick paths look only at that.
            return [rounded(&sum), 0.0, 0.0, rounded(&sum)];
        }
        let [high, low, rest] = [(); 3].map(|()| {
            let part = rounded(&sum);
            sum.add(Format::F64.decode((-part).to_bits()));
            part
        });
        [high, low, rest.abs(), 0.0]
    }
}
