//! One block's scale and element codes.

use super::{BlockFormat, Lane, ScaleRounding, TensorScale};
use crate::{Format, Narrower, Overflow, Widener, Word};

/// Quantizes blocks of one input type. Pad a short block with zeros.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Quantizer {
    /// For input of one byte.
    input: Widener,
    element: Narrower,
    largest_element: f32,
    top_exponent: i32,
    ceil: bool,
    is_f16: bool,
    packed: bool,
}

impl Quantizer {
    /// The quantizer of `input` elements to `format`.
    pub fn new(input: Format, format: BlockFormat, rounding: ScaleRounding) -> Self {
        let element = format.element();
        Self {
            input: Widener::new(if input.bits() <= 8 { input } else { element }),
            element: Narrower::new(element, Overflow::Saturate),
            largest_element: Widener::new(element).widen(element.max_finite() as u32),
            top_exponent: element.max_exponent(),
            ceil: rounding == ScaleRounding::Ceil,
            is_f16: input == Format::F16,
            packed: format.is_packed(),
        }
    }

    /// Whether two codes share a byte, in the format whose blocks have `LEN` elements.
    #[inline(always)]
    pub fn is_packed<const LEN: usize>(&self) -> bool {
        LEN == BlockFormat::NVFP4_LEN || self.packed
    }

    /// `codes`, two to a byte, in the first half of the result.
    #[inline(always)]
    pub fn pack<const LEN: usize>(codes: &[u8; LEN]) -> [u8; LEN] {
        let mut bytes = [0; LEN];
        (0..LEN / 2).for_each(|index| bytes[index] = codes[2 * index] | codes[2 * index + 1] << 4);
        bytes
    }

    /// The scale's code and the elements' codes, for a block of `LEN` input `codes`: MX or NVFP4 as
    /// `LEN` says. Only NVFP4 uses `tensor_scale`. `widen_f16` is the hardware's way to read `f16`.
    #[inline(always)]
    pub fn block<In: Word, const LEN: usize>(
        &self,
        codes: &[In; LEN],
        tensor_scale: &TensorScale,
        widen_f16: impl FnOnce(&[In; LEN], &mut [f32; LEN]),
    ) -> (u8, [u8; LEN]) {
        if In::BITS == 64 {
            return self.of_values(
                &core::array::from_fn(|index| f64::from_bits(codes[index].extend())),
                tensor_scale,
            );
        }
        let mut values = [0.0; LEN];
        if In::BITS == 16 && self.is_f16 {
            widen_f16(codes, &mut values);
        } else {
            for index in 0..LEN {
                let code = codes[index].extend() as u32;
                values[index] = if In::BITS == 8 {
                    self.input.widen(code)
                } else {
                    f32::from_bits(code << (32 - In::BITS.min(32)))
                };
            }
        }
        self.of_values(&values, tensor_scale)
    }

    #[inline(always)]
    fn of_values<L: Lane, const LEN: usize>(
        &self,
        values: &[L; LEN],
        tensor_scale: &TensorScale,
    ) -> (u8, [u8; LEN]) {
        let mut largest = L::Bits::ZERO;
        for value in values {
            largest = largest.max(value.magnitude_bits());
        }
        let is_mx = LEN == BlockFormat::MX_LEN;
        let mut codes = [0; LEN];
        if largest.extend() > L::FORMAT.max_finite() {
            return (
                if is_mx { Format::E8M0FNU } else { Format::E4M3FN }.nan_or_max() as u8,
                codes,
            );
        }
        let magnitude = |index: usize| L::with_bits(values[index].magnitude_bits());
        if is_mx {
            let (exponent, element) =
                (self.mx_exponent(L::with_bits(largest)), self.element.for_short_exponent());
            for (index, code) in codes.iter_mut().enumerate() {
                let scaled = (magnitude(index) * L::power_of_two(-exponent)).to_odd_f32();
                *code = (element.narrow_magnitude(scaled) | element.sign(values[index].top_bits()))
                    as u8;
            }
            return ((exponent + Format::E8M0FNU.bias) as u8, codes);
        }
        let (scale_code, scale) = self.nvfp4_scale(L::with_bits(largest), tensor_scale);
        let (element, divisor) = (
            const { Narrower::new(Format::E2M1FN, Overflow::Saturate) },
            tensor_scale.times(scale),
        );
        for (index, code) in codes.iter_mut().enumerate() {
            let quotient = divisor.divide::<L, 3>(magnitude(index));
            *code =
                (element.narrow_magnitude(quotient) | element.sign(values[index].top_bits())) as u8;
        }
        (scale_code, codes)
    }

    /// log2 of the scale. For `f32` it is 126 at most, so that the scale's inverse is normal.
    #[inline(always)]
    fn mx_exponent<L: Lane>(&self, largest: L) -> i32 {
        let mantissa = |value: L| value.bits() << (L::Bits::BITS - L::FORMAT.mantissa_bits);
        let clips = self.ceil & (mantissa(largest) > mantissa(self.largest_element.into()));
        let binade = (largest.bits() >> L::FORMAT.mantissa_bits).extend() as i32 - L::FORMAT.bias;
        (binade - self.top_exponent + i32::from(clips)).clamp(-127, 127)
    }

    /// The scale's code and value.
    #[inline(always)]
    fn nvfp4_scale<L: Lane>(&self, largest: L, tensor_scale: &TensorScale) -> (u8, f32) {
        let (narrower, widener) = (
            const { Narrower::new(Format::E4M3FN, Overflow::Saturate) },
            Widener::new(Format::E4M3FN),
        );
        let ideal = tensor_scale.times(6.0).divide::<L, 5>(largest);
        let nearest = narrower.narrow_magnitude(ideal);
        let code = (nearest + u32::from(self.ceil & (widener.widen(nearest) < ideal)))
            .clamp(1, Format::E4M3FN.max_finite() as u32);
        (code as u8, widener.widen(code))
    }
}
