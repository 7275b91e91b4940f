//! `rms_norm` and `layer_norm`. Both first scale their row by a power of two, so that no square
//! overflows or is lost.

use super::grid::Grid;
use super::survey::{Ends, Magnitude};
use super::{Compare, Findings, Float, Pair, Recipe, Row, Settings, Total, Unit, mean};
use crate::{Format, Word};

/// What the norms need of the length, `eps` and the input's format. Pairs hold the working type's
/// codes, so that a GPU converts nothing.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct NormConstants {
    inverse_len: [u64; 2],
    /// `eps` is this, from 1 to 4, times 4^`eps_binade`.
    eps: [u64; 2],
    eps_binade: i32,
    input: Format,
}

fn to_codes<F: Float>(pair: Pair<F>) -> [u64; 2] {
    [pair.high, pair.low].map(|part| part.to_bits().extend())
}

#[inline(always)]
fn from_codes<F: Float>([high, low]: [u64; 2]) -> Pair<F> {
    Pair { high: F::from_bits(Word::truncate(high)), low: F::from_bits(Word::truncate(low)) }
}

impl NormConstants {
    /// `eps` must be zero, or a positive `f64` that is within the normal range of an `f32` `F`.
    pub(super) fn new<F: Float, U: Unit<F>>(len: u64, eps: f64, input: Format) -> Self {
        let real = Format::F64.decode_finite(eps.to_bits());
        let eps_binade =
            real.significand.checked_ilog2().map(|top| (real.exponent + top as i32) >> 1);
        Self {
            inverse_len: to_codes(Pair::<F>::of(len as f64).inverse::<U>()),
            eps: to_codes(Pair::<F>::of(eps_binade.map_or(0.0, |binade| eps.scaled(-2 * binade)))),
            eps_binade: eps_binade.unwrap_or(-2 * F::FORMAT.bias),
            input,
        }
    }
}

/// The power of two that a row is multiplied by.
#[derive(Clone, Copy)]
struct Scale<'a, F> {
    constants: &'a NormConstants,
    exponent: i32,
    factor: F,
    is_finite: bool,
}

impl<'a, F: Float> Scale<'a, F> {
    /// It takes the row's `magnitude`, or the root of `eps` if that is greater, to a fixed binade.
    #[inline(always)]
    fn new(constants: &'a NormConstants, magnitude: Option<F>) -> Self {
        let binade = magnitude.map_or(0, F::exponent).max(constants.eps_binade);
        let exponent = (F::NORM_BINADE - binade).min(F::FORMAT.max_exponent());
        Self { constants, exponent, factor: F::power(exponent), is_finite: magnitude.is_some() }
    }

    /// What the elements still lack after the pass that scales them.
    #[inline(always)]
    fn factor_after<R: Row<F>>(&self) -> F {
        if R::KEEPS { F::of(1.0) } else { self.factor }
    }

    /// The grid for the squares of scaled values of up to `magnitude`.
    #[inline(always)]
    fn grid_of_squares(&self, magnitude: F) -> Grid<F> {
        let binade = if self.is_finite { magnitude.exponent() } else { 0 };
        Grid::up_to(2 * binade + 2)
    }

    /// 1 over the root of the mean square plus `eps`, or NaN.
    #[inline(always)]
    fn inverse_root<U: Unit<F>>(&self, grid: Grid<F>, squares: Total) -> Pair<F> {
        let NormConstants { inverse_len, eps, eps_binade, .. } = *self.constants;
        let (sum, exponent) = Pair::of_integer(squares.units);
        let mean = sum.times::<U>(from_codes(inverse_len)).scaled(exponent + grid.unit);
        // So little matters only beside a variance of zero, where any is as good.
        let least = F::FORMAT.min_exponent() + F::PRECISION + 2;
        let eps = from_codes::<F>(eps).scaled((2 * (eps_binade + self.exponent)).max(least));
        let root = Pair::sum(mean.high, eps.high, mean.low + eps.low).inverse_root::<U>();
        Pair { high: if self.is_finite { root.high } else { F::of(f64::NAN) }, ..root }
    }
}

/// Two powers of two: for a scaled `value`, so that it is not subnormal once it is normalized, and
/// the inverse for its weight.
#[inline(always)]
fn lift<F: Float>(value: F) -> (F, F) {
    let half_range = (F::FORMAT.max_exponent() + 1) / 2;
    let (up, down, one) = (F::power(half_range), F::power(-half_range), F::of(1.0));
    if value.abs() < down { (up, down) } else { (one, one) }
}

/// Rounds to a format with subnormals, in whose range the value must be.
#[derive(Clone, Copy)]
struct Rounding<F: Float> {
    least_normal: F,
    /// Turns a binade into the number whose last place is the format's. Zero for `F` itself.
    factor: F,
}

impl<F: Float> Rounding<F> {
    #[inline(always)]
    fn new(format: Format) -> Self {
        let cut = F::FORMAT.mantissa_bits as i32 - format.mantissa_bits as i32;
        let factor = if cut > 0 { F::power(cut) } else { F::of(0.0) };
        Self { least_normal: F::power(format.min_exponent()), factor }
    }

    #[inline(always)]
    fn apply<U: Unit<F>>(self, value: F) -> F {
        let binade = value.to_bits() & F::of(f64::INFINITY).to_bits();
        let sign = value.to_bits() & F::of(-0.0).to_bits();
        let anchor = U::greater(F::from_bits(binade), self.least_normal) * self.factor;
        F::from_bits(((value.abs() + anchor) - anchor).to_bits() | sign)
    }
}

/// x over the root of the row's mean square plus `eps`, times the weight. With `ROUNDS`, it is
/// rounded to the input's format before the weight.
pub struct RmsNorm<const ROUNDS: bool>;

impl<const ROUNDS: bool> Recipe for RmsNorm<ROUNDS> {
    type Survey = Magnitude;
    const HAS_WEIGHT: bool = true;
    const ADDS_RESIDUAL: bool = true;

    #[inline(always)]
    fn run<F: Float, R: Row<F>>(row: &mut R, settings: &Settings) -> Option<()> {
        let findings = row.survey::<Self::Survey>()?;
        let scale = Scale::new(&settings.norm, findings.finite());
        let grid = scale.grid_of_squares(findings.extremes[0] * scale.factor);
        let squares = row.total(
            #[inline(always)]
            |x| (x * scale.factor, grid.of_square::<R::Unit>(x * scale.factor, None)),
        )?;
        let root = scale.inverse_root::<R::Unit>(grid, squares).high;
        let rounding = Rounding::new(if ROUNDS { settings.norm.input } else { F::FORMAT });
        row.write(
            #[inline(always)]
            |x, weight, _| {
                let value = x * scale.factor_after::<R>();
                if ROUNDS {
                    return rounding.apply::<R::Unit>(value * root) * weight;
                }
                let (up, down) = lift(value);
                (value * up * root) * (weight * down)
            },
        );
        Some(())
    }
}

#[inline(always)]
fn distance<F: Float>(value: F, mean: Pair<F>) -> Pair<F> {
    Pair::sum(value, -mean.high, -mean.low)
}

/// x less the row's mean, over the root of its variance plus `eps`, times the weight, plus the bias.
pub struct LayerNorm;

impl Recipe for LayerNorm {
    type Survey = Ends;
    const HAS_WEIGHT: bool = true;
    const ADDS_BIAS: bool = true;
    const HAS_FIXED_PASSES: bool = false;

    #[inline(always)]
    fn run<F: Float, R: Row<F>>(row: &mut R, settings: &Settings) -> Option<()> {
        let Findings { extremes: [greatest, minus_least], has_nan } =
            row.survey::<Self::Survey>()?;
        let magnitude =
            Findings { extremes: [R::Unit::greater(greatest, minus_least); 2], has_nan }.finite();
        let scale = Scale::new(&settings.norm, magnitude);
        let grid =
            Grid::up_to(magnitude.map_or(0, |magnitude| (magnitude * scale.factor).exponent() + 1));
        let total = row.total(
            #[inline(always)]
            |x| (x * scale.factor, grid.of::<true>(x * scale.factor)),
        )?;
        let total = if scale.is_finite { total } else { Total::default() };
        let again = scale.factor_after::<R>();
        let count = (settings.len, from_codes(settings.norm.inverse_len));
        let mean = mean::refine(row, again, (grid, total), count)?;

        let above = distance(greatest * scale.factor, mean).high;
        let below = distance(-minus_least * scale.factor, mean).high;
        let grid = scale.grid_of_squares(R::Unit::greater(above, -below));
        let squares = row.total(
            #[inline(always)]
            |x| {
                let Pair { high, low } = distance(x * again, mean);
                (x, grid.of_square::<R::Unit>(high, Some((high + high) * low)))
            },
        )?;
        let root = scale.inverse_root::<R::Unit>(grid, squares);
        row.write(
            #[inline(always)]
            |x, weight, bias| {
                let Pair { high, low } = distance(x * again, mean);
                let ((up, down), fma) = (lift(high), R::Unit::fma);
                let (high, low) = (high * up, low * up);
                let normalized = fma(high, root.high, fma(high, root.low, low * root.high));
                fma(normalized, weight * down, bias)
            },
        );
        Some(())
    }
}
