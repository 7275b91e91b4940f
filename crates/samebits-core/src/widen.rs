//! Small floats to `f32`, without a branch.

use crate::{Format, Order};

/// Turns the codes of a format of 16 bits or fewer into `f32`, which holds them all exactly.
///
/// This is [`Format::decode`] in a form that suits SIMD lanes and GPU threads.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Widener {
    order: Order<u32>,
    magnitude_mask: u32,
    sign_mask: u32,
    sign_shift: u32,
    mantissa_shift: u32,
    rebias: u32,
    infinity: u32,
    subnormal_excess: f32,
}

impl Widener {
    /// The widener of `format`.
    #[inline(always)]
    pub fn new(format: Format) -> Self {
        let rebias = ((Format::F32.bias - format.bias) as u32) << 23;
        Self {
            order: Order::new(crate::Encoding::Float(format)),
            magnitude_mask: format.magnitude_mask() as u32,
            sign_mask: format.sign_mask() as u32,
            sign_shift: 32 - format.bits(),
            mantissa_shift: 23 - format.mantissa_bits,
            rebias,
            infinity: format.max_finite() as u32 + 1,
            // E8M0's lowest exponent field is not zero but half of the next.
            subnormal_excess: f32::from_bits(
                rebias + if format.has_zero() { 1 << 23 } else { 1 << 22 },
            ),
        }
    }

    /// The value of `code`. Every NaN becomes the one NaN of results.
    #[inline(always)]
    pub fn widen(&self, code: u32) -> f32 {
        let magnitude = code & self.magnitude_mask;
        let aligned = magnitude << self.mantissa_shift;
        // A subnormal is given a leading one, whose value is then taken off again.
        let subnormal = f32::from_bits((aligned | 1 << 23) + self.rebias) - self.subnormal_excess;
        let finite = if aligned < 1 << 23 { subnormal.to_bits() } else { aligned + self.rebias };
        let unsigned = if magnitude == self.infinity { f32::INFINITY.to_bits() } else { finite };
        let signed = unsigned | (code & self.sign_mask) << self.sign_shift;
        f32::from_bits(if self.order.is_nan(code) { u32::MAX >> 1 } else { signed })
    }
}
