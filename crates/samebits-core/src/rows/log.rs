//! The logarithm: 1 + s = 2^k × (1 + f), and ln(1 + f) = 2 atanh(f / (2 + f)).

use core::f64::consts::SQRT_2;

use super::{Float, Pair, Unit};

/// ln(1 + `s`), for `s` from 0 to the length of a row.
#[inline(always)]
pub fn ln_1p<F: Float, U: Unit<F>>(s: Pair<F>) -> Pair<F> {
    let (one, half) = (F::of(1.0), F::of(0.5));
    let k = ((one + s.high) * F::of(SQRT_2)).exponent();
    let (scale, k) = (F::power(-k), F::of_integer(k as u64));
    let f = Pair::sum(scale - one, s.high * scale, s.low * scale);
    // Twice the argument of atanh, so that a subnormal keeps its last bit.
    let w = f.times::<U>(Pair::sum(one, f.high * half, f.low * half).inverse::<U>());
    let (square, mut series) = (w.high * w.high, F::of(0.0));
    for term in (1..F::LOG_TERMS + 1).rev() {
        series = U::fma(series, square, F::of(1.0 / f64::from((2 * term + 1) << (2 * term))));
    }
    let ln_2 = Pair { high: F::of(F::LN_2[0]), low: F::of(F::LN_2[1]) };
    let whole = Pair { high: k, low: F::of(0.0) }.times::<U>(ln_2);
    Pair::sum(whole.high, w.high, U::fma(w.high * square, series, w.low + whole.low))
}
