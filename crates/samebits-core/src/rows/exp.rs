//! The exponential function: e^x = 2^k × e^r, with an integer k and |r| < 0.3467.

use core::f64::consts::LOG2_E;

use super::{Float, Pair, Unit};
use crate::Word;

/// (e^r - 1 - r) / r^2.
#[inline(always)]
fn series<F: Float, U: Unit<F>>(r: F) -> F {
    let mut sum = F::of(F::EXP_SERIES[0]);
    for &coefficient in &F::EXP_SERIES[1..] {
        sum = U::fma(sum, r, F::of(coefficient));
    }
    sum
}

/// The k of `x` in the low bits of `rounder`, k itself, and exactly what k × ln 2's first part leaves.
#[inline(always)]
fn reduce<F: Float, U: Unit<F>>(x: F, rounder: F) -> (F, F, F) {
    let shifted = U::fma(x, F::of(LOG2_E), rounder);
    let k = shifted - rounder;
    (shifted, k, U::fma(k, F::of(-F::LN_2[0]), x))
}

/// The integer that was added to `F::rounder(0)` to give `shifted`.
#[inline(always)]
fn integer<F: Float>(shifted: F) -> i32 {
    shifted.to_bits().wrapping_sub(F::rounder(0).to_bits()).extend() as i32
}

/// e^`x` as a pair near 1 and a power of two, for |x| below twice [`Float::FAR`].
#[inline(always)]
pub fn accurate<F: Float, U: Unit<F>>(x: F) -> (Pair<F>, i32) {
    let (shifted, k, rough) = reduce::<F, U>(x, F::rounder(0));
    let r = Pair::sum(rough, k * F::of(-F::LN_2[1]), F::of(0.0));
    let start = Pair::ordered_sum(F::of(1.0), r.high);
    let rest = U::fma(r.high * r.high, series::<F, U>(r.high), U::fma(r.low, r.high, r.low));
    (Pair::ordered_sum(start.high, start.low + rest), integer(shifted))
}

/// The exponentials of the elements up to an *anchor*, all times one factor.
///
/// Subtracting the anchor would round. So that is done only where it is exact, and otherwise the
/// anchor's k is taken from each element's.
#[derive(Clone, Copy)]
pub struct Exponentials<F> {
    /// What is subtracted first: the anchor or zero.
    pub shift: F,
    /// A result times 2 to this power is e^(x - `shift`).
    pub exponent: i32,
    rounder: F,
    floor: F,
}

impl<F: Float> Exponentials<F> {
    /// log2 of a bound on the results.
    pub const TOP: i32 = F::EXP_LIFT + 1;

    /// `anchor` must be finite.
    #[inline(always)]
    pub fn new<U: Unit<F>>(anchor: F) -> Self {
        let shift = if anchor.abs() >= F::of(F::FAR) { anchor } else { F::of(0.0) };
        let (shifted, k, _) = reduce::<F, U>(anchor - shift, F::rounder(0));
        Self {
            shift,
            exponent: integer(shifted) - F::EXP_LIFT,
            rounder: F::rounder(0) + (F::of(F::EXP_LIFT.into()) - k),
            floor: (anchor - shift) - F::of(F::DEPTH),
        }
    }

    /// That of `x`, or zero if `x` is far below the anchor.
    #[inline(always)]
    pub fn of<U: Unit<F>>(&self, x: F) -> F {
        let (x, one) = (x - self.shift, F::of(1.0));
        let (shifted, k, rough) = reduce::<F, U>(x, self.rounder);
        let r = U::fma(k, F::of(-F::LN_2[1]), rough);
        let near_one = U::fma(U::fma(series::<F, U>(r), r, one), r, one);
        let scaled = near_one.to_bits().wrapping_add(shifted.to_bits() << F::FORMAT.mantissa_bits);
        if x < self.floor { F::of(0.0) } else { F::from_bits(scaled) }
    }
}
