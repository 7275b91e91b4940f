//! How a device runs each operation on a vector of codes.

use samebits::{
    Accumulator, BlockFormat, DType, Elementwise, Error, NormOptions, Operand, Overflow, Quantized,
    ReduceOptions, Reduction, Result, ScaleRounding, Scaling, ScanOptions, SortOptions, Words,
};

use crate::Machine;

/// An operation, and how its arguments are made of one vector. Outputs have their default types.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    /// Of the vector.
    Reduce(Reduction),
    /// Of the vector with itself.
    Vecdot,
    /// The sum and the mean, from one accumulator for each half.
    Accumulator,
    /// Of the first of the [`thirds`], with the others as operands.
    Map(for<'a> fn([Operand<'a>; 2]) -> Elementwise<'a>),
    /// Of the vector.
    HasNegativeZero,
    /// To each float type that does not refuse the vector.
    Cast(Overflow),
    /// The data, the scales, any tensor scale, and what those dequantize to.
    Blocks {
        /// The format.
        format: BlockFormat,
        /// Whether scales are rounded up.
        ceil: bool,
    },
    /// Ascending.
    Sort,
    /// Of the vector.
    ArgsortDescending,
    /// So many of the largest, and their indices.
    Top(usize),
    /// Ascending, with each key's position as its `int64` value.
    SortByKey,
    /// Inclusive and forward.
    Cumsum,
    /// Between the [`offsets`].
    Segments(Reduction),
    /// The vector, added at the [`indices`] to its first three elements.
    IndexAdd,
    /// Likewise.
    ScatterAdd,
    /// The row function of this name, of the first of the [`thirds`]. The others are its weight and
    /// its bias, if it takes those.
    Row(&'static str),
    /// The sum of the first two [`thirds`] on each of two ranks.
    AllReduce,
}

/// That of the norms.
pub const EPS: f64 = 1e-5;

/// The operands of [`Call::Map`].
pub fn thirds(codes: &[u64]) -> [&[u64]; 3] {
    [0, 1, 2].map(|third| &codes[third * codes.len() / 3..][..codes.len() / 3])
}

/// The segments of `len` elements.
pub fn offsets(len: usize) -> Vec<u64> {
    [0, 0, 1, len / 2, len].map(|offset| offset as u64).into()
}

/// Where each of `len` elements is scattered.
pub fn indices(len: usize) -> Vec<u64> {
    (0..len as u64).map(|position| position * position % 3).collect()
}

impl Call {
    /// The codes of all outputs, one after the other.
    pub(crate) fn results(self, machine: Machine, dtype: DType, codes: &[u64]) -> Result<Vec<u64>> {
        let (device, x, len) = (machine.device(), (dtype, codes), codes.len());
        let (ascending, descending) =
            (SortOptions::along(0), SortOptions::along(0).descending(true));
        match self {
            Self::Reduce(reduction) => {
                machine.run([x], [(reduction.default_output(dtype), 1)], |[x], [mut out]| {
                    device.reduce(reduction, &x, &mut out)
                })
            }
            Self::Vecdot => machine.run(
                [x],
                [(Reduction::SumOfSquares.default_output(dtype), 1)],
                |[x], [out]| {
                    device.vecdot(&x, &x, &ReduceOptions::default(), &mut out.reshape(&[])?)
                },
            ),
            Self::Accumulator => match (machine, Accumulator::new(dtype, &[])?) {
                (Machine::Host(_), empty) => accumulate(machine, [empty.clone(), empty], codes),
                (Machine::Gpu(gpu), empty) => {
                    let halves = [gpu.upload_accumulator(&empty)?, gpu.upload_accumulator(&empty)?];
                    accumulate(machine, halves, codes)
                }
            },
            Self::Map(operation) => {
                let output = operation([Operand::Out, Operand::Out]).output(dtype).unwrap_or(dtype);
                let inputs = thirds(codes).map(|codes| (dtype, codes));
                machine.run(inputs, [(output, len / 3)], |[x, a, b], [mut out]| {
                    device.elementwise(&operation([a.into(), b.into()]), &x.into(), &mut out)
                })
            }
            Self::HasNegativeZero => machine.run([x], [(DType::Bool, 1)], |[x], [mut out]| {
                device.has_negative_zero(&x, &mut out)
            }),
            Self::Cast(overflow) => {
                let mut all = Vec::new();
                for &output in DType::ALL.iter().filter(|output| output.format().is_some()) {
                    match machine.run([x], [(output, len)], |[x], [mut out]| {
                        device.elementwise(&Elementwise::Cast(overflow), &x.into(), &mut out)
                    }) {
                        Err(Error::NanNotRepresentable { .. }) => {}
                        cast => all.extend(cast?),
                    }
                }
                Ok(all)
            }
            Self::Blocks { format, ceil } => quantize_and_back(machine, format, ceil, dtype, codes),
            Self::Sort => machine
                .run([x], [(dtype, len)], |[x], [mut out]| device.sort(&x, ascending, &mut out)),
            Self::ArgsortDescending => machine.run([x], [(DType::I64, len)], |[x], [mut out]| {
                device.argsort(&x, descending, &mut out)
            }),
            Self::Top(k) => {
                machine.run([x], [(dtype, k), (DType::I64, k)], |[x], [mut values, mut places]| {
                    device.topk(&x, k, descending, &mut values, &mut places)
                })
            }
            Self::SortByKey => machine.run(
                [x, (DType::I64, &Vec::from_iter(0..len as u64))],
                [(dtype, len), (DType::I64, len)],
                |[keys, values], [mut out_keys, mut out_values]| {
                    device.sort_by_key(&keys, &values, ascending, &mut out_keys, &mut out_values)
                },
            ),
            Self::Cumsum => {
                machine.run([x], [(Reduction::Sum.default_output(dtype), len)], |[x], [mut out]| {
                    device.cumsum(&x, ScanOptions::default(), &mut out)
                })
            }
            Self::Segments(reduction) => machine.run(
                [x, (DType::I64, &offsets(len))],
                [(reduction.default_output(dtype), offsets(len).len() - 1)],
                |[x, offsets], [mut out]| device.reduce_segments(reduction, &x, &offsets, &mut out),
            ),
            Self::Row(function) => {
                let results = if function == "logsumexp" { 1 } else { len / 3 };
                let inputs = thirds(codes).map(|codes| (dtype, codes));
                machine.run(
                    inputs,
                    [(Reduction::Mean.default_output(dtype), results)],
                    |[x, weight, bias], [mut out]| {
                        let options = NormOptions::new(EPS).weight(weight);
                        match function {
                            "softmax" => device.softmax(&x, 0, &mut out),
                            "log_softmax" => device.log_softmax(&x, 0, &mut out),
                            "logsumexp" => device.logsumexp(&x, 0, &mut out),
                            "rms_norm" => device.rms_norm(&x, &options, &mut out),
                            _ => device.layer_norm(&x, &options.bias(bias), &mut out),
                        }
                    },
                )
            }
            Self::AllReduce => unreachable!("its ranks outlast one call"),
            Self::IndexAdd | Self::ScatterAdd => machine.run(
                [(dtype, &codes[..3]), (DType::I64, &indices(len)), x],
                [(dtype, 3)],
                |[x, index, source], [mut out]| match self {
                    Self::IndexAdd => device.index_add(&x, &index, &source, 0, &mut out),
                    _ => device.scatter_add(&x, &index, &source, 0, &mut out),
                },
            ),
        }
    }
}

fn accumulate(
    machine: Machine,
    [mut total, mut other]: [Accumulator<impl Words>; 2],
    codes: &[u64],
) -> Result<Vec<u64>> {
    let (device, dtype) = (machine.device(), total.dtype());
    let halves = <[_; 2]>::from(codes.split_at(codes.len() / 2)).map(|half| (dtype, half));
    let outputs = [Reduction::Sum, Reduction::Mean].map(|of| (of.default_output(dtype), 1));
    machine.run(halves, outputs, |[first, second], [sum, mean]| {
        total.add(device, &first, None)?;
        other.add(device, &second, None)?;
        total.merge(device, &other)?;
        total.sum(device, &mut sum.reshape(&[])?)?;
        total.mean(device, &mut mean.reshape(&[])?)
    })
}

fn quantize_and_back(
    machine: Machine,
    format: BlockFormat,
    ceil: bool,
    dtype: DType,
    codes: &[u64],
) -> Result<Vec<u64>> {
    let (device, len, is_scaled) = (machine.device(), codes.len(), format == BlockFormat::Nvfp4);
    let outputs = [
        (DType::U8, format.data_len(len)),
        (DType::U8, format.scales_len(len)),
        (DType::F32, is_scaled.into()),
        (dtype, len),
    ];
    machine.run([(dtype, codes)], outputs, |[x], [data, scales, scale, mut back]| {
        let tensor_scale = is_scaled.then(|| scale.reshape(&[])).transpose()?;
        let mut out = Quantized { format, shape: vec![len], data, scales, tensor_scale };
        let scaling = Scaling { rounding: ceil.then_some(ScaleRounding::Ceil), tensor_scale: None };
        device.quantize(scaling, &x, &mut out)?;
        let (data, scales) = (out.data.as_view(), out.scales.as_view());
        let tensor_scale = out.tensor_scale.as_ref().map(|scale| scale.as_view());
        device.dequantize(
            &Quantized { format, shape: vec![len], data, scales, tensor_scale },
            &mut back,
        )
    })
}
