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

    /// Calls `work` with this quantizer, compiled apart for `f16` input so that its loops do not ask.
    #[inline(always)]
    pub fn specialize<In: Word>(self, work: impl FnOnce(Self)) {
        if In::BITS == 16 && self.is_f16 {
            work(Self { is_f16: true, ..self })
        } else {
            work(Self { is_f16: false, ..self })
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

    /// The codes of the scales and the elements for `RUNS` runs of input `codes`, in the format whose
    /// blocks have `LEN` elements. Only NVFP4 uses `tensor_scale`. `widen_f16` is the hardware's way
    /// to read `f16`.
    #[inline(always)]
    pub fn runs<In: Word, const LEN: usize, const RUNS: usize>(
        &self,
        codes: &[[In; RUN]; RUNS],
        tensor_scale: &TensorScale,
        widen_f16: impl Fn(&[In; RUN], &mut [f32; RUN]),
    ) -> ([RunScales; RUNS], [[u8; RUN]; RUNS]) {
        if In::BITS == 64 {
            let mut values = [[0.0; RUN]; RUNS];
            for (value, code) in values.as_flattened_mut().iter_mut().zip(codes.as_flattened()) {
                *value = f64::from_bits(code.extend());
            }
            return self.of_values::<_, LEN, RUNS>(&values, tensor_scale);
        }
        let mut values = [[0.0; RUN]; RUNS];
        for (values, codes) in values.iter_mut().zip(codes) {
            if In::BITS == 16 && self.is_f16 {
                widen_f16(codes, values);
                continue;
            }
            for index in 0..RUN {
                let code = codes[index].extend() as u32;
                values[index] = if In::BITS == 8 {
                    self.input.widen(code)
                } else {
                    f32::from_bits(code << (32 - In::BITS.min(32)))
                };
            }
        }
        self.of_values::<_, LEN, RUNS>(&values, tensor_scale)
    }

    #[inline(always)]
    fn of_values<L: Lane, const LEN: usize, const RUNS: usize>(
        &self,
        values: &[[L; RUN]; RUNS],
        tensor_scale: &TensorScale,
    ) -> ([RunScales; RUNS], [[u8; RUN]; RUNS]) {
        if LEN == BlockFormat::NVFP4_LEN {
            return self.nvfp4_runs(values, tensor_scale);
        }
        let (mut scales, mut codes) = ([[0; 2]; RUNS], [[0; RUN]; RUNS]);
        for run in 0..RUNS {
            let largest = largest_magnitude(&values[run]);
            scales[run][0] = if is_finite(largest) {
                self.mx_block(largest, &values[run], &mut codes[run])
            } else {
                Format::E8M0FNU.nan_or_max() as u8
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
    /// Each step covers all blocks, so that a CPU works out their scales side by side.
    #[inline(always)]
    fn nvfp4_runs<L: Lane, const RUNS: usize>(
        &self,
        values: &[[L; RUN]; RUNS],
        tensor_scale: &TensorScale,
    ) -> ([RunScales; RUNS], [[u8; RUN]; RUNS]) {
        const LEN: usize = BlockFormat::NVFP4_LEN;
        const HALFWAY: [f32; 7] = [0.25, 0.75, 1.25, 1.75, 2.5, 3.5, 5.0];
        let (values, for_each_block) =
            (values.as_flattened().as_chunks::<LEN>().0, [[L::from(0.0); 2]; RUNS]);
        let (mut largest, mut last_of) = (for_each_block, [for_each_block; 7]);
        let (mut scales, mut codes) = ([[0; 2]; RUNS], [[0; RUN]; RUNS]);
        let largest = largest.as_flattened_mut();
        for (largest, values) in largest.iter_mut().zip(values) {
            *largest = largest_magnitude(values);
        }
        for (block, scale_code) in scales.as_flattened_mut().iter_mut().enumerate() {
            let (code, scale) = self.nvfp4_scale(largest[block], tensor_scale);
            *scale_code =
                if is_finite(largest[block]) { code } else { Format::E4M3FN.nan_or_max() as u8 };
            for (code, last) in last_of.iter_mut().enumerate() {
                last.as_flattened_mut()[block] =
                    tensor_scale.threshold::<L>(HALFWAY[code] * scale, code % 2 == 0);
            }
        }
        for (block, codes) in
            codes.as_flattened_mut().as_chunks_mut::<LEN>().0.iter_mut().enumerate()
        {
            if !is_finite(largest[block]) {
                continue;
            }
            for (code, value) in codes.iter_mut().zip(&values[block]) {
                // A GPU subtracts floats twice as fast as it compares.
                let magnitude = tensor_scale.normalized(L::with_bits(value.magnitude_bits()));
                let mut passed = (value.top_bits() >> 31) << 3;
                for last in &last_of {
                    passed += (last.as_flattened()[block] - magnitude).top_bits() >> 31;
                }
                *code = passed as u8;
            }
        }
        (scales, codes)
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

/// NaN counts as the largest.
#[inline(always)]
fn largest_magnitude<L: Lane>(values: &[L]) -> L {
    let mut largest = L::Bits::ZERO;
    for value in values {
        largest = largest.max(value.magnitude_bits());
    }
    L::with_bits(largest)
}

#[inline(always)]
fn is_finite<L: Lane>(magnitude: L) -> bool {
    magnitude.bits().extend() <= L::FORMAT.max_finite()
}
