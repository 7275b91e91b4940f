//! Numbers of about twice the working precision.

use super::{Float, Unit};
use crate::statistic::two_sum;

/// The number `high + low`, where `high` is the float nearest to that.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Pair<F> {
    /// The nearest float.
    pub high: F,
    /// What it lacks.
    pub low: F,
}

impl<F: Float> Pair<F> {
    /// `value`, rounded to two floats.
    #[inline(always)]
    pub fn of(value: f64) -> Self {
        let high = F::of(value);
        Self { high, low: F::of(value - high.to_f64()) }
    }

    /// `large + small`, exactly. `large` must be zero, or not in a lower binade.
    #[inline(always)]
    pub fn ordered_sum(large: F, small: F) -> Self {
        let high = large + small;
        Self { high, low: small - (high - large) }
    }

    /// `a + b + rest`, where `rest` is small beside their sum unless that is zero.
    #[inline(always)]
    pub fn sum(a: F, b: F, rest: F) -> Self {
        let (high, low) = two_sum(a, b);
        Self::ordered_sum(high, low + rest)
    }

    /// `value`, cut to twice the precision, as a pair that lies near 2^precision and a power of two.
    #[inline(always)]
    pub fn of_integer(value: i128) -> (Self, i32) {
        let (precision, spare) = (F::PRECISION as u32, (value.unsigned_abs() | 1).leading_zeros());
        let digits = value.unsigned_abs() << spare;
        let high = F::of_integer((digits >> (128 - precision)) as u64);
        let low = F::of_integer((digits << precision >> (128 - precision)) as u64);
        let Self { high, low } = Self::ordered_sum(high, low * F::power(-F::PRECISION));
        let signed = if value < 0 { Self { high: -high, low: -low } } else { Self { high, low } };
        (signed, 128 - (precision + spare) as i32)
    }

    /// The product.
    #[inline(always)]
    pub fn times<U: Unit<F>>(self, other: Self) -> Self {
        let high = self.high * other.high;
        let low = U::fma(self.high, other.high, -high);
        Self::ordered_sum(high, U::fma(self.low, other.high, U::fma(self.high, other.low, low)))
    }

    /// 1 over it.
    #[inline(always)]
    pub fn inverse<U: Unit<F>>(self) -> Self {
        let high = F::of(1.0) / self.high;
        let error = U::fma(-high, self.low, U::fma(-high, self.high, F::of(1.0)));
        Self::ordered_sum(high, high * error)
    }

    /// 1 over its square root.
    #[inline(always)]
    pub fn inverse_root<U: Unit<F>>(self) -> Self {
        let guess = Self { high: F::of(1.0) / U::sqrt(self.high), low: F::of(0.0) };
        let one = guess.times::<U>(guess).times::<U>(self);
        let error = (F::of(1.0) - one.high) - one.low;
        Self::ordered_sum(guess.high, guess.high * F::of(0.5) * error)
    }

    /// See [`Float::scaled`].
    #[inline(always)]
    pub fn scaled(self, exponent: i32) -> Self {
        Self { high: self.high.scaled(exponent), low: self.low.scaled(exponent) }
    }
}
