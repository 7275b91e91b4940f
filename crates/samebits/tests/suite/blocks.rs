//! Block quantization.

use samebits::{BlockFormat, DType, Quantized, ScaleRounding, Scaling, quantized_shapes};
use samebits_oracle::{Blocks, Kind, Number, Random, Ratio};

use crate::backend::{Backend, assert_codes, floats, oracle};
use crate::layouts::Placed;

on_every_backend!(
    any_data_shape_and_layout,
    elements_at_and_beside_every_boundary,
    any_codes_dequantize
);

/// The codes of the data, the scales and, for NVFP4, the tensor scale.
pub type Parts = [Vec<u64>; 3];

#[derive(Debug)]
pub struct Case {
    pub format: BlockFormat,
    /// The type of the values, before and after.
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub ceil: bool,
    pub tensor_scale: Option<f32>,
}

const ONE: u64 = 0x3F80_0000;

impl Case {
    fn row_len(&self) -> usize {
        *self.shape.last().unwrap()
    }

    /// The layouts of the values and the three parts, at random if there is a source of that.
    fn place(&self, quantizing: bool, mut random: Option<&mut Random>) -> [Placed; 4] {
        let [data, scales] = quantized_shapes(self.format, &self.shape).unwrap();
        let arrays = [
            (self.dtype, &self.shape, !quantizing),
            (DType::U8, &data, quantizing),
            (DType::U8, &scales, quantizing),
            (DType::F32, &vec![], true),
        ];
        arrays.map(|(dtype, shape, written)| {
            random.as_mut().map_or_else(
                || Placed::contiguous(dtype, shape),
                |random| Placed::random(dtype, shape, written, random),
            )
        })
    }

    fn quantized<T>(&self, data: T, scales: T, tensor_scale: T) -> Quantized<T> {
        Quantized {
            format: self.format,
            shape: self.shape.clone(),
            data,
            scales,
            tensor_scale: (self.format == BlockFormat::Nvfp4).then_some(tensor_scale),
        }
    }

    /// The values as they were laid out, and their parts.
    pub fn quantize(
        &self,
        backend: &Backend,
        codes: &[u64],
        random: Option<&mut Random>,
    ) -> (Vec<u64>, Parts) {
        let ([values, data, scales, scale], mut parts) =
            (self.place(true, random), Parts::default());
        let (memory, codes) = values.load(backend, codes);
        let scaling = Scaling {
            rounding: self.ceil.then_some(ScaleRounding::Ceil),
            tensor_scale: self.tensor_scale,
        };
        let written = data.output(backend, |data| {
            let scales = scales.output(backend, |scales| {
                let scale = scale.output(backend, |scale| {
                    memory.read(|x| {
                        backend.device().quantize(
                            scaling,
                            &values.view(x),
                            &mut self.quantized(data, scales, scale),
                        )
                    })
                })?;
                parts[2] = if self.format == BlockFormat::Nvfp4 { scale } else { vec![] };
                Ok(())
            });
            parts[1] = scales?;
            Ok(())
        });
        parts[0] = written.unwrap();
        (codes, parts)
    }

    pub fn expected_parts(&self, codes: &[u64]) -> Parts {
        let values: Vec<_> = codes.iter().map(|&code| oracle(self.dtype).decode(code)).collect();
        let scale = (self.format == BlockFormat::Nvfp4).then(|| {
            self.tensor_scale.map_or_else(
                || Blocks::default_tensor_scale(&values),
                |scale| scale.to_bits().into(),
            )
        });
        let mut parts = [vec![], vec![], Vec::from_iter(scale)];
        for row in values.chunks(self.row_len().max(1)) {
            let [data, scales] = Blocks::named(self.format.name()).quantize(
                row,
                self.ceil,
                &oracle(DType::F32).decode(scale.unwrap_or(ONE)),
            );
            parts[0].extend(data);
            parts[1].extend(scales);
        }
        parts
    }

    pub fn dequantize(
        &self,
        backend: &Backend,
        parts: &Parts,
        random: Option<&mut Random>,
    ) -> Vec<u64> {
        // Parts laid out as for writing do not overlap themselves, so they keep their codes.
        let [_, data, scales, scale] = self.place(true, random);
        let memories = [(&data, 0), (&scales, 1), (&scale, 2)]
            .map(|(placed, part)| placed.load(backend, &parts[part]).0);
        let values =
            Placed::random(self.dtype, &self.shape, true, &mut Random(parts[0].iter().sum()));
        let result = memories[0].read(|a| {
            memories[1].read(|b| {
                memories[2].read(|c| {
                    values.output(backend, |mut out| {
                        backend.device().dequantize(
                            &self.quantized(data.view(a), scales.view(b), scale.view(c)),
                            &mut out,
                        )
                    })
                })
            })
        });
        result.unwrap()
    }

    pub fn expected_values(&self, [data, scales, scale]: &Parts) -> Vec<u64> {
        let (len, scale) =
            (self.row_len(), oracle(DType::F32).decode(scale.first().copied().unwrap_or(ONE)));
        let rows = data
            .chunks(self.format.data_len(len).max(1))
            .zip(scales.chunks(self.format.scales_len(len).max(1)));
        let values = rows.flat_map(|(data, scales)| {
            Blocks::named(self.format.name()).dequantize([data, scales], len, &scale)
        });
        values.map(|value| oracle(self.dtype).encode(&value, false).unwrap()).collect()
    }

    #[track_caller]
    fn check(&self, backend: &Backend, codes: &[u64], random: Option<&mut Random>) {
        let (codes, parts) = self.quantize(backend, codes, random);
        for (part, expected) in self.expected_parts(&codes).iter().enumerate().rev() {
            assert_codes(&parts[part], expected, |_| {
                format!(
                    "part {part} of {self:?} on {backend:?}, from {:x?}",
                    &codes[..codes.len().min(64)]
                )
            });
        }
    }
}

fn random_tensor_scale(random: &mut Random) -> f32 {
    let any = 1 + random.below(0x7F7F_FFFF) as u32;
    f32::from_bits(random.pick(&[any, any, 0x3F80_0000, 0x3A00_0000 | any >> 8, 1, 0x7F7F_FFFF]))
}

fn random_case(dtype: DType, random: &mut Random) -> Case {
    let format =
        if random.below(3) == 0 { BlockFormat::Nvfp4 } else { random.pick(BlockFormat::ALL) };
    let mut shape: Vec<_> = (0..random.below(3)).map(|_| random.pick(&[1, 2, 3, 3, 4])).collect();
    shape.push(random.pick(&[0, 1, 15, 16, 17, 31, 32, 32, 33, 64, 64, 99, 256, 300]));
    let tensor_scale =
        (format == BlockFormat::Nvfp4 && random.below(2) == 0).then(|| random_tensor_scale(random));
    Case { format, dtype, shape, ceil: random.below(2) == 0, tensor_scale }
}

fn any_data_shape_and_layout(backend: &Backend) {
    let random = &mut Random(1);
    for (dtype, kind) in floats().flat_map(|dtype| Kind::ALL.map(|kind| (dtype, kind))) {
        for _ in 0..if dtype.size() == 1 { 1 } else { 8 } {
            let case = random_case(dtype, random);
            case.check(
                backend,
                &kind.generate(oracle(dtype), case.shape.iter().product(), random),
                Some(random),
            );
        }
    }
    // Enough blocks for threads, and for each GPU thread of the emulator to take several.
    let case = Case {
        format: BlockFormat::Nvfp4,
        dtype: DType::BF16,
        shape: vec![1001, 101],
        ceil: false,
        tensor_scale: None,
    };
    case.check(backend, &Kind::Typical.generate(oracle(case.dtype), 1001 * 101, random), None);
}

/// Each block's largest value is near a boundary between scales, and the others near boundaries
/// between elements at that scale, where a rounded quotient would go astray.
fn elements_at_and_beside_every_boundary(backend: &Backend) {
    let random = &mut Random(2);
    for dtype in [DType::F64, DType::F32, DType::BF16].repeat(40) {
        let mut case = random_case(dtype, random);
        let (is_nvfp4, len) = (case.format == BlockFormat::Nvfp4, case.format.block_len());
        (case.shape, case.tensor_scale) =
            (vec![12 * len], is_nvfp4.then(|| random_tensor_scale(random)));
        let element = floats()
            .find(|dtype| dtype.format() == Some(case.format.element()))
            .map(oracle)
            .unwrap();
        let scale = oracle(if is_nvfp4 { DType::F8E4M3Fn } else { DType::F8E8M0Fnu });
        let tensor_scale = oracle(DType::F32)
            .decode(case.tensor_scale.map_or(ONE, |scale| scale.to_bits().into()));
        let halfway = |of: samebits_oracle::Type, code| {
            of.magnitude(code).plus(&of.magnitude(code + 1)).over(&Ratio::scaled(2_u8, 0))
        };
        let near = |value: Ratio, random: &mut Random| {
            let nearest = oracle(dtype)
                .encode(&Number::Finite(false, value).times(&tensor_scale), true)
                .unwrap();
            (nearest + random.below(3) as u64).saturating_sub(1).min(oracle(dtype).largest)
                | random.pick(&[0, oracle(dtype).sign])
        };
        let mut codes = Vec::new();
        for _ in 0..12 {
            let code = 1 + random.bits() % (scale.largest - 1);
            let boundary = if is_nvfp4 && random.below(2) == 0 {
                halfway(scale, code)
            } else {
                scale.magnitude(code)
            };
            codes.push(near(boundary.times(&element.magnitude(element.largest)), random));
            for _ in 1..len {
                codes.push(near(
                    halfway(element, random.bits() % element.largest).times(&scale.magnitude(code)),
                    random,
                ));
            }
        }
        case.check(backend, &codes, None);
    }
}

fn any_codes_dequantize(backend: &Backend) {
    let random = &mut Random(3);
    for dtype in floats().filter(|&dtype| oracle(dtype).nan.is_some()) {
        for _ in 0..if dtype.size() == 1 { 6 } else { 40 } {
            let case = random_case(dtype, random);
            let [data, scales] = quantized_shapes(case.format, &case.shape).unwrap().map(|shape| {
                Kind::Bits.generate(oracle(DType::U8), shape.iter().product(), random)
            });
            let parts = [
                data,
                scales,
                Vec::from_iter(
                    (case.format == BlockFormat::Nvfp4)
                        .then(|| random_tensor_scale(random).to_bits().into()),
                ),
            ];
            assert_codes(
                &case.dequantize(backend, &parts, Some(random)),
                &case.expected_values(&parts),
                |_| format!("{case:?} on {backend:?}, from {parts:x?}"),
            );
        }
    }
}

#[test]
fn bad_requests_say_why() {
    let message = |shape: &[usize], format, rounding, tensor_scale| {
        samebits::quantize(&[1.0_f32], shape, format, Scaling { rounding, tensor_scale })
            .unwrap_err()
            .to_string()
    };
    assert_eq!(
        message(&[], BlockFormat::Mxfp4, None, None),
        "blocks run along the last axis, and the array has no axes"
    );
    assert_eq!(
        message(&[1], BlockFormat::Mxfp4, Some(ScaleRounding::Nearest), None),
        r#"scale_rounding is "nearest", and for mxfp4 must be "floor" or "ceil""#
    );
    assert_eq!(message(&[1], BlockFormat::Mxfp4, None, Some(1.0)), "mxfp4 takes no tensor_scale");
    for scale in [0.0, -1.0, f32::NAN, f32::INFINITY] {
        assert_eq!(
            message(&[1], BlockFormat::Nvfp4, None, Some(scale)),
            format!("tensor_scale is {scale:?} as a float32, and must be positive and finite")
        );
    }
    assert_eq!(
        samebits::quantize(&[1], &[1], BlockFormat::Mxfp4, Scaling::default())
            .unwrap_err()
            .to_string(),
        "quantize takes floats, not int32"
    );

    let mut quantized =
        samebits::quantize(&[1.0_f32], &[1], BlockFormat::Nvfp4, Scaling::default()).unwrap();
    assert_eq!(
        samebits::dequantize::<i32>(&quantized).unwrap_err().to_string(),
        "dequantize cannot give int32: it needs a float type that has NaN"
    );
    quantized.tensor_scale = None;
    assert_eq!(
        samebits::dequantize::<f32>(&quantized).unwrap_err().to_string(),
        "nvfp4 needs a tensor_scale that is one float32"
    );
}
