//! NVFP4's scale for a whole tensor, and exact division by it.

use super::Lane;
use crate::{Format, Overflow, Value, Word};

/// A positive, finite `f32`, prepared for dividing by.
#[derive(Clone, Copy, Debug)]
pub struct TensorScale {
    /// A power of two that brings the scale near 1, so that nothing below overflows or underflows.
    normalizer: f32,
    /// The scale after that, as its leading 12 bits and the rest.
    high: f32,
    low: f32,
    /// About 1 / (6 × the scale).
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
        Self { normalizer, high, low: normal - high, inverse: 1.0 / (6.0 * normal) }
    }

    /// `magnitude`, normalized as the scale is.
    #[inline(always)]
    pub(super) fn normalized<L: Lane>(&self, magnitude: L) -> L {
        magnitude * self.normalizer.into()
    }

    /// The greatest [normalized](Self::normalized) magnitude below `factor` × the scale, or equal to
    /// it if that is `inclusive`. `factor` has 7 bits or fewer.
    #[inline(always)]
    pub(super) fn threshold<L: Lane>(&self, factor: f32, inclusive: bool) -> L {
        // Both products are exact, and so is the error of their sum.
        let (high, low) = (L::from(factor * self.high), L::from(factor * self.low));
        let nearest = high + low;
        let taken = nearest - high;
        let too_high = if inclusive { taken > low } else { taken >= low };
        L::with_bits(nearest.bits().wrapping_sub(L::Bits::truncate(too_high.into())))
    }

    /// A stand-in for `magnitude` / (6 × the scale), which rounds to E4M3 as the exact quotient
    /// does, to nearest or upward.
    ///
    /// An estimate finds a neighbouring number of 5 bits. No rounding boundary lies between two of
    /// those, so it is enough to know on which side of it the exact quotient is.
    #[inline(always)]
    pub(super) fn ideal_block_scale<L: Lane>(&self, magnitude: L) -> f32 {
        let dividend =
            L::with_bits(self.normalized(magnitude).bits().min(L::power_of_two(16).bits()));
        let estimate = dividend.to_odd_f32() * self.inverse;
        let spread = estimate * ((1 << (24 - 5)) + 1) as f32;
        let neighbour = spread - (spread - estimate);
        // Both products are exact, and the first is within a factor of two of the dividend, so
        // only the last step rounds, which keeps the sign.
        let multiple = 6.0 * neighbour;
        let side =
            ((dividend - (multiple * self.high).into()) - (multiple * self.low).into()).top_bits();
        f32::from_bits((neighbour.to_bits() - (side >> 31)) | side.min(1))
    }
}
