//! NVFP4's scale for a whole tensor, and exact division by it.

use super::Lane;
use crate::{Format, Overflow, Value};

/// A positive, finite `f32`, prepared for dividing by.
#[derive(Clone, Copy, Debug)]
pub struct TensorScale {
    /// A power of two that brings the scale near 1, so that nothing below overflows or underflows.
    normalizer: f32,
    /// The scale after that, as its leading 12 bits and the rest.
    high: f32,
    low: f32,
    inverse: f32,
}

impl TensorScale {
    /// The default for a tensor whose `largest` finite magnitude is given: the one that gives that
    /// the largest block scale and the largest element.
    #[inline(always)]
    pub const fn default_for(largest: Value) -> f32 {
        match Format::F32.encode(largest.over(Value::integer(false, 448 * 6)), Overflow::Saturate) {
            0 => 1.0,
            code => f32::from_bits(code as u32),
        }
    }

    /// Prepares `scale`.
    #[inline(always)]
    pub fn new(scale: f32) -> Self {
        let binade = (scale.to_bits() >> 23) as i32 - Format::F32.bias;
        let normalizer = f32::power_of_two(-binade.clamp(-126, 126));
        let normal = scale * normalizer;
        let high = f32::from_bits(normal.to_bits() & !0xFFF);
        Self { normalizer, high, low: normal - high, inverse: 1.0 / normal }
    }

    /// The scale times `factor`, which is 2^-9 to 448 and has 4 bits or fewer.
    #[inline(always)]
    pub(super) fn times(&self, factor: f32) -> Self {
        Self {
            high: self.high * factor,
            low: self.low * factor,
            inverse: self.inverse / factor,
            ..*self
        }
    }

    /// A stand-in for `magnitude` over the scale, which rounds as the exact quotient does to any
    /// format of fewer than `DIGITS` bits, 5 at most. Quotients too large for E2M1 and E4M3 stay so.
    ///
    /// An estimate finds a neighbouring number of `DIGITS` bits. No rounding boundary lies between
    /// two of those, so it is enough to know on which side of it the exact quotient is.
    #[inline(always)]
    pub(super) fn divide<L: Lane, const DIGITS: u32>(&self, magnitude: L) -> f32 {
        let dividend = L::with_bits(
            (magnitude * self.normalizer.into()).bits().min(L::power_of_two(16).bits()),
        );
        let estimate = dividend.to_odd_f32() * self.inverse;
        let spread = estimate * ((1 << (24 - DIGITS)) + 1) as f32;
        let neighbour = spread - (spread - estimate);
        // Both products fit in an `f32`, and the first is within a factor of two of the dividend,
        // so only the last step rounds, which keeps the sign.
        let excess = (dividend - (neighbour * self.high).into()) - (neighbour * self.low).into();
        let side = excess.top_bits();
        f32::from_bits((neighbour.to_bits() - (side >> 31)) | side.min(1))
    }
}
