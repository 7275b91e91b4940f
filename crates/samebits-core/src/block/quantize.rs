//! A run's scales and element codes.

use super::{BlockFormat, Lane, RUN, RunScales, ScaleRounding, TensorScale};
use crate::{Format, Narrower, Overflow, Widener, Word};

/// Quantizes runs of one input type. Pad a short run with zeros.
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
    pub fn pack(codes: &[u8; RUN]) -> [u8; RUN] {
        let mut bytes = [0; RUN];
        (0..RUN / 2).for_each(|index| bytes[index] = codes[2 * index] | codes[2 * index + 1] << 4);
        bytes
    }

    /// The codes of the scales and the elements for a run of input `codes`, in the format whose
    /// blocks have `LEN` elements. Only NVFP4 uses `tensor_scale`. `widen_f16` is the hardware's way
    /// to read `f16`.
    #[inline(always)]
    pub fn run<In: Word, const LEN: usize>(
        &self,
        codes: &[In; RUN],
        tensor_scale: &TensorScale,
        widen_f16: impl FnOnce(&[In; RUN], &mut [f32; RUN]),
    ) -> (RunScales, [u8; RUN]) {
        if In::BITS == 64 {
            return self.of_values::<_, LEN>(
                &core::array::from_fn(|index| f64::from_bits(codes[index].extend())),
                tensor_scale,
            );
        }
        let mut values = [0.0; RUN];
        if In::BITS == 16 && self.is_f16 {
            widen_f16(codes, &mut values);
        } else {
            for index in 0..RUN {
                let code = codes[index].extend() as u32;
                values[index] = if In::BITS == 8 {
                    self.input.widen(code)
                } else {
                    f32::from_bits(code << (32 - In::BITS.min(32)))
                };
            }
        }
        self.of_values::<_, LEN>(&values, tensor_scale)
    }

    #[inline(always)]
    fn of_values<L: Lane, const LEN: usize>(
        &self,
        values: &[L; RUN],
        tensor_scale: &TensorScale,
    ) -> (RunScales, [u8; RUN]) {
        let (mut scales, mut codes) = ([0; 2], [0; RUN]);
        for (block, scale) in scales.iter_mut().enumerate().take(RUN / LEN) {
            let (values, codes) = (&values[block * LEN..][..LEN], &mut codes[block * LEN..][..LEN]);
            let mut largest = L::Bits::ZERO;
            for value in values {
                largest = largest.max(value.magnitude_bits());
            }
            *scale = match (LEN == BlockFormat::MX_LEN, largest.extend() <= L::FORMAT.max_finite())
            {
                (true, true) => self.mx_block(L::with_bits(largest), values, codes),
                (false, true) => {
                    self.nvfp4_block(L::with_bits(largest), tensor_scale, values, codes)
                }
                (true, false) => Format::E8M0FNU.nan_or_max() as u8,
                (false, false) => Format::E4M3FN.nan_or_max() as u8,
            };
        }
        (scales, codes)
    }

    #[inline(always)]
    fn mx_block<L: Lane>(&self, largest: L, values: &[L], codes: &mut [u8]) -> u8 {
        let (exponent, element) = (self.mx_exponent(largest), self.element.for_short_exponent());
        for (code, value) in codes.iter_mut().zip(values) {
            let scaled =
                (L::with_bits(value.magnitude_bits()) * L::power_of_two(-exponent)).to_odd_f32();
            *code = (element.narrow_magnitude(scaled) | element.sign(value.top_bits())) as u8;
        }
        (exponent + Format::E8M0FNU.bias) as u8
    }

    /// Nothing is divided: each element is placed among the points halfway between E2M1's values.
    #[inline(always)]
    fn nvfp4_block<L: Lane>(
        &self,
        largest: L,
        tensor_scale: &TensorScale,
        values: &[L],
        codes: &mut [u8],
    ) -> u8 {
        const HALFWAY: [f32; 7] = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0];
        let (scale_code, scale) = self.nvfp4_scale(largest, tensor_scale);
        let mut last_of = [L::from(0.0); 7];
        for (code, last) in last_of.iter_mut().enumerate() {
            *last = tensor_scale.threshold::<L>(HALFWAY[code] * scale, code % 2 == 0);
        }
        for (code, value) in codes.iter_mut().zip(values) {
            // A GPU subtracts floats twice as fast as it compares.
            let magnitude = tensor_scale.normalized(L::with_bits(value.magnitude_bits()));
            let mut passed = (value.top_bits() >> 31) << 3;
            for last in last_of {
                passed += (last - magnitude).top_bits() >> 31;
            }
            *code = passed as u8;
        }
        scale_code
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
        let ideal = tensor_scale.ideal_block_scale(largest);
        let nearest = narrower.narrow_magnitude(ideal);
        let code = (nearest + u32::from(self.ceil & (widener.widen(nearest) < ideal)))
            .clamp(1, Format::E4M3FN.max_finite() as u32);
        (code as u8, widener.widen(code))
    }
}
