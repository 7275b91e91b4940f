//! The values that a block stands for.

use super::{BlockFormat, Lane, RUN, RunScales};
use crate::{Cast, Encoding, Format, Overflow, Widener, Word};

/// Rounds element × scale × tensor scale once, to one output type.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Dequantizer {
    element: Widener,
    output: Cast,
    packed: bool,
}

impl Dequantizer {
    /// The dequantizer of `format` to `output`.
    pub fn new(format: BlockFormat, output: Format) -> Self {
        Self {
            element: Widener::new(format.element()),
            output: Cast::new(Encoding::Float(Format::F64), output, Overflow::NonFinite),
            packed: format.is_packed(),
        }
    }

    /// Whether two codes share a byte, in the format whose blocks have `LEN` elements.
    #[inline(always)]
    pub fn is_packed<const LEN: usize>(&self) -> bool {
        LEN == BlockFormat::NVFP4_LEN || self.packed
    }

    /// The inverse of [`Quantizer::pack`](super::Quantizer::pack).
    #[inline(always)]
    pub fn unpack(bytes: &[u8; RUN]) -> [u8; RUN] {
        let mut codes = [0; RUN];
        (0..RUN / 2).for_each(|index| {
            (codes[2 * index], codes[2 * index + 1]) = (bytes[index] & 0xF, bytes[index] >> 4)
        });
        codes
    }

    /// The value of an element's `code`.
    #[inline(always)]
    pub fn element(&self, code: u8) -> f32 {
        self.element.widen(code.into())
    }

    /// The output codes for a run of element `codes`, in the format whose blocks have `LEN` elements.
    /// Only NVFP4 uses `tensor_scale`. `element` gives what [`Dequantizer::element`] does, in the
    /// quickest way.
    #[inline(always)]
    pub fn run<Out: Word, const LEN: usize>(
        &self,
        codes: &[u8; RUN],
        scales: RunScales,
        tensor_scale: f32,
        element: impl Fn(u8) -> f32,
    ) -> [Out; RUN] {
        let mut elements = [0.0; RUN];
        for (value, &code) in elements.iter_mut().zip(codes) {
            *value = element(code);
        }
        if LEN != BlockFormat::MX_LEN {
            let scale = |block: usize| {
                f64::from(Widener::new(Format::E4M3FN).widen(scales[block].into()))
                    * f64::from(tensor_scale)
            };
            return self.scaled(&elements, [scale(0), scale(1)]);
        }
        // In `f32` an MX product is exact, or overflows as it does in every type but `f64`.
        let scale = Widener::new(Format::E8M0FNU).widen(scales[0].into());
        if Out::BITS == 64 {
            self.scaled(&elements, [f64::from(scale); 2])
        } else {
            self.scaled(&elements, [scale; 2])
        }
    }

    /// `scales` are for the two halves of the run.
    #[inline(always)]
    fn scaled<L: Lane, Out: Word>(&self, elements: &[f32; RUN], scales: [L; 2]) -> [Out; RUN] {
        let mut results = [Out::ZERO; RUN];
        self.output.specialize_output::<Out, _>(
            #[inline(always)]
            |output| {
                for (index, (result, &element)) in results.iter_mut().zip(elements).enumerate() {
                    let scale = if index < RUN / 2 { scales[0] } else { scales[1] };
                    *result = output.of_float((L::from(element) * scale).bits());
                }
            },
        );
        results
    }
}
