//! Rounding once, to nearest with ties to even, into any format.

use crate::{Format, Real, Value};

/// What becomes of a value that is too large for a format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Overflow {
    /// Infinity; NaN in a format without infinity; the largest value in a format with neither.
    #[default]
    NonFinite,
    /// The largest finite value, for infinities too.
    Saturate,
}

impl Format {
    /// The code nearest to `value`.
    ///
    /// A negative value is NaN in an unsigned format. NaN is the largest positive value in a format
    /// without NaN: callers for which that is an error check first.
    #[inline(always)]
    pub const fn encode(self, value: Value, overflow: Overflow) -> u64 {
        match value {
            Value::Nan => self.nan_or_max(),
            Value::Infinite { negative } => self.overflowed(negative, overflow),
            Value::Finite(real) if real.significand == 0 => self.zero(real.negative, overflow),
            Value::Finite(real) if real.negative && !self.signed => self.nan_or_max(),
            Value::Finite(real) => match self.round_magnitude(real) {
                0 if self.has_zero() => self.zero(real.negative, overflow),
                magnitude if magnitude > self.max_finite() => {
                    self.overflowed(real.negative, overflow)
                }
                magnitude => self.with_sign(real.negative, magnitude),
            },
        }
    }

    /// The magnitude code nearest to a non-zero `real`, as if exponents went on past the largest.
    #[inline(always)]
    const fn round_magnitude(self, real: Real) -> u64 {
        let spare = real.significand.leading_zeros();
        let digits = real.significand << spare;
        let binade = real.exponent + 63 - spare as i32;
        if binade > self.max_exponent() {
            return u64::MAX;
        }
        let binades_up = binade - self.min_exponent();
        let (binades_up, denormal_shift) =
            if binades_up < 0 { (0, -binades_up) } else { (binades_up, 0) };
        let cut = 63 - self.mantissa_bits + denormal_shift as u32;
        if cut > 64 {
            return 0;
        }
        let (kept, rest) = (digits >> 1 >> (cut - 1), digits << (64 - cut));
        let round_up = (rest | (kept & 1)) > 1 << 63;
        // The leading one of `kept` lands in the exponent field, and so does a carry.
        let magnitude = ((binades_up as u64) << self.mantissa_bits) + kept + round_up as u64;
        magnitude.saturating_sub(!self.has_zero() as u64)
    }

    #[inline(always)]
    const fn zero(self, negative: bool, overflow: Overflow) -> u64 {
        match self.negative_zero() {
            Some(code) if negative => code,
            _ if self.has_zero() || matches!(overflow, Overflow::Saturate) => 0,
            _ => self.nan_or_max(),
        }
    }

    #[inline(always)]
    const fn overflowed(self, negative: bool, overflow: Overflow) -> u64 {
        match (overflow, self.infinity(), self.nan()) {
            _ if negative && !self.signed => self.nan_or_max(),
            (Overflow::NonFinite, Some(infinity), _) => self.with_sign(negative, infinity),
            (Overflow::NonFinite, None, Some(nan)) => nan,
            _ => self.with_sign(negative, self.max_finite()),
        }
    }

    #[inline(always)]
    const fn with_sign(self, negative: bool, magnitude: u64) -> u64 {
        if negative { magnitude | self.sign_mask() } else { magnitude }
    }

    #[inline(always)]
    pub(crate) const fn nan_or_max(self) -> u64 {
        match self.nan() {
            Some(nan) => nan,
            None => self.max_finite(),
        }
    }
}
