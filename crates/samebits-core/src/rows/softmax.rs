//! `softmax`, `log_softmax` and `logsumexp`.

use super::exp::{self, Exponentials};
use super::grid::Grid;
use super::log::ln_1p;
use super::survey::{Greatest, TopTwo};
use super::{Compare, Float, Pair, Recipe, Row, Settings, Unit};

/// e^x over the row's sum of those.
pub struct Softmax;

impl Recipe for Softmax {
    type Survey = Greatest;

    #[inline(always)]
    fn run<F: Float, R: Row<F>>(row: &mut R, _: &Settings) -> Option<()> {
        let greatest = row.survey::<Self::Survey>()?.finite();
        let exponentials = Exponentials::new::<R::Unit>(greatest.unwrap_or(F::of(0.0)));
        let grid = Grid::up_to(Exponentials::<F>::TOP);
        let total = row.total_of_images(
            #[inline(always)]
            |x| exponentials.of::<R::Unit>(x),
            #[inline(always)]
            |_, term| (term, grid.of::<false>(term)),
        )?;
        let (sum, exponent) = Pair::<F>::of_integer(total.units);
        let Pair { high, low } = sum.inverse::<R::Unit>().scaled(-exponent - grid.unit);
        let high = if greatest.is_some() { high } else { F::of(f64::NAN) };
        row.write(
            #[inline(always)]
            |x, _, _| {
                let term = if R::KEEPS { x } else { exponentials.of::<R::Unit>(x) };
                R::Unit::fma(term, high, term * low)
            },
        );
        Some(())
    }
}

/// x less the logarithm of the row's sum of e^x, or that logarithm.
///
/// It is the greatest element plus ln(1 + s). The sum s of the others may be tiny and must still be
/// accurate, so its terms are anchored at the second greatest.
pub struct LogSoftmax;

impl Recipe for LogSoftmax {
    type Survey = TopTwo;

    #[inline(always)]
    fn run<F: Float, R: Row<F>>(row: &mut R, settings: &Settings) -> Option<()> {
        let (findings, zero) = (row.survey::<Self::Survey>()?, F::of(0.0));
        let (greatest, second) =
            (findings.finite().unwrap_or(F::of(f64::NAN)), findings.extremes[1] + zero);
        // Otherwise not even the longest row has an s above zero.
        let has_others = second - greatest >= F::of(-F::DEPTH - 40.0);
        let second = if has_others { second } else { zero };
        let exponentials = Exponentials::new::<R::Unit>(second);
        let grid = Grid::up_to(Exponentials::<F>::TOP);
        let total = row.total_of_images(
            #[inline(always)]
            |x| exponentials.of::<R::Unit>(R::Unit::lesser(x, second)),
            #[inline(always)]
            |x, term| (x, grid.of::<false>(term)),
        )?;
        // The greatest was counted as another second.
        let of_greatest = grid.of::<false>(exponentials.of::<R::Unit>(second)).total();
        let (others, exponent) =
            Pair::of_integer(if has_others { total.units - of_greatest.units } else { 0 });
        let (factor, k) = exp::accurate::<F, R::Unit>(if has_others {
            exponentials.shift - greatest
        } else {
            zero
        });
        let s = others
            .times::<R::Unit>(factor)
            .scaled(exponent + grid.unit + exponentials.exponent + k);
        let logarithm = ln_1p::<F, R::Unit>(s);

        if settings.is_logsumexp {
            let of_special = if findings.has_nan { F::of(f64::NAN) } else { findings.extremes[0] };
            let sum = Pair::sum(greatest, logarithm.high, logarithm.low).high;
            row.write_one(if greatest.is_nan() { of_special } else { sum });
        } else {
            let negated = zero - logarithm.high;
            row.write(
                #[inline(always)]
                |x, _, _| (x - greatest) + negated,
            );
        }
        Some(())
    }
}
