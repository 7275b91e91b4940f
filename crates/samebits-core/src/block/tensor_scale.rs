//! NVFP4's scale for a whole tensor, and exact division by it.

use super::Lane;
use crate::{Format, Overflow, Value};

/// A positive, finite `f32`, prepared for dividing by.
#[derive(Clone, Copy, Debug)]
pub struct TensorScale {
    /// Two powers of two that together bring the scale into 1..2.
    normalizers: [f32; 2],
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
        let real = Format::F32.decode_finite(scale.to_bits().into());
        let binade = real.exponent + (real.significand as u32 | 1).ilog2() as i32;
        let normalizers = [f32::power_of_two(-binade / 2), f32::power_of_two(binade / 2 - binade)];
        let normal = scale * normalizers[0] * normalizers[1];
        let high = f32::from_bits(normal.to_bits() & !0xFFF);
        Self { normalizers, high, low: normal - high, inverse: 1.0 / normal }
    }

    /// A stand-in for `magnitude` / (`factor` × the scale), which rounds as the exact quotient does
    /// to any format of fewer than `DIGITS` bits. `inverse` is about 1 / `factor`. `factor` is 448 at
    /// most and has 7 - `DIGITS` bits or fewer. Quotients too large for E2M1 and E4M3 stay so.
    ///
    /// An estimate finds a neighbouring number of `DIGITS` bits. No rounding boundary lies between
    /// two of those, so it is enough to know on which side of it the exact quotient is.
    #[inline(always)]
    pub(super) fn divide<L: Lane, const DIGITS: u32>(
        &self,
        magnitude: L,
        factor: f32,
        inverse: f32,
    ) -> f32 {
        let scaled = magnitude * self.normalizers[0].into() * self.normalizers[1].into();
        let dividend = L::with_bits(scaled.bits().min(L::power_of_two(14).bits()));
        let estimate = dividend.to_odd_f32() * (inverse * self.inverse);
        let spread = estimate * ((1 << (24 - DIGITS)) + 1) as f32;
        let neighbour = spread - (spread - estimate);
        // Both products fit in an `f32`, and the first is within a factor of two of the dividend,
        // so nothing here is rounded.
        let multiple = neighbour * factor;
        let (rest, due) = (dividend - (multiple * self.high).into(), L::from(multiple * self.low));
        f32::from_bits(
            (neighbour.to_bits() + u32::from(rest > due)).wrapping_sub(u32::from(rest < due)),
        )
    }
}
