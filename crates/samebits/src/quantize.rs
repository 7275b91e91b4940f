//! Checking and planning block quantization.

use samebits_core::{BlockFormat, Dequantizer, Quantizer, RUN, ScaleRounding, Search};

use crate::device::Plan;
use crate::elementwise::MapPlan;
use crate::layout::tuple;
use crate::reduce::WholePlan;
use crate::walk::{Axis, Walk};
use crate::{DType, Error, Format, Layout, Result, View};

/// How [`quantize`](crate::quantize) chooses scales. The default suits every format.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scaling {
    /// How a block's scale is rounded, if not as [`BlockFormat::default_rounding`] says.
    pub rounding: Option<ScaleRounding>,
    /// NVFP4's tensor scale, which is positive and finite. Finding the default, the largest finite
    /// magnitude / 2688, takes another pass over the input.
    pub tensor_scale: Option<f32>,
}

/// An array in a block format. Blocks run along its last axis.
#[derive(Clone, Debug)]
pub struct Quantized<Bytes, Scale = Bytes> {
    /// The format.
    pub format: BlockFormat,
    /// The shape of the array that this stands for.
    pub shape: Vec<usize>,
    /// The elements' codes: bytes of the first of [`quantized_shapes`].
    pub data: Bytes,
    /// The blocks' scales: bytes of the second.
    pub scales: Bytes,
    /// One `f32` for NVFP4, and `None` for MX.
    pub tensor_scale: Option<Scale>,
}

/// The shapes of the data and the scales for an array of `shape`, which must have an axis.
pub fn quantized_shapes(format: BlockFormat, shape: &[usize]) -> Result<[Vec<usize>; 2]> {
    let (&len, outer) = shape.split_last().ok_or(Error::Quantized {
        problem: "blocks run along the last axis, and the array has no axes".into(),
    })?;
    Ok([format.data_len(len), format.scales_len(len)].map(|last| [outer, &[last]].concat()))
}

/// The bytes of data and of scales for an array of `shape`.
pub(crate) fn quantized_lens(format: BlockFormat, shape: &[usize]) -> Result<[usize; 2]> {
    let [data, scales] =
        quantized_shapes(format, shape)?.map(|shape| Layout::contiguous(&shape, 1));
    Ok([data?.len(), scales?.len()])
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Quantize(Quantizer),
    Dequantize(Dequantizer),
}

pub struct BlocksPlan {
    pub(crate) direction: Direction,
    pub(crate) format: BlockFormat,
    /// The size of an unquantized element.
    pub(crate) size: usize,
    /// Over the runs: the values, the data, the scales, and as a fourth "address" the run's
    /// first column. Where all runs are full, that stays 0 so that rows can merge.
    pub(crate) walk: Walk<4>,
    /// The bytes from one element of a row to the next, in the values, the data and the scales.
    pub(crate) steps: [isize; 3],
    pub(crate) row_len: usize,
    /// The address of NVFP4's tensor scale.
    pub(crate) tensor_scale: Option<usize>,
}

fn problem<T>(problem: String) -> Result<T> {
    Err(Error::Quantized { problem })
}

impl BlocksPlan {
    /// The plan that writes the tensor scale, if there is one, and the plan for the blocks.
    pub(crate) fn quantize(
        scaling: Scaling,
        x: &View,
        out: &Quantized<&View>,
    ) -> Result<(Option<Plan>, Self)> {
        let (format, name) = (out.format, out.format.name());
        let input = x
            .dtype()
            .format()
            .ok_or(Error::InputType { operation: "quantize", input: x.dtype() })?;
        let rounding = scaling.rounding.unwrap_or(format.default_rounding());
        if rounding != format.default_rounding() && rounding != ScaleRounding::Ceil {
            return problem(format!(
                "scale_rounding is {:?}, and for {name} must be {:?} or \"ceil\"",
                rounding.name(),
                format.default_rounding().name()
            ));
        }
        let plan = Self::new(Direction::Quantize(Quantizer::new(input, format, rounding)), x, out)?;
        let tensor_scale = match (out.tensor_scale, scaling.tensor_scale) {
            (None, None) => None,
            (None, Some(_)) => return problem(format!("{name} takes no tensor_scale")),
            // The bits are compared, since the caller's thread may take subnormals for zero.
            (Some(out), Some(given)) if (1..f32::INFINITY.to_bits()).contains(&given.to_bits()) => {
                Some(Plan::Map(MapPlan::fill(out, given.to_bits().into())?))
            }
            (Some(_), Some(given)) => {
                return problem(format!(
                    "tensor_scale is {given:?} as a float32, and must be positive and finite"
                ));
            }
            (Some(out), None) => Some(Plan::Whole(WholePlan::search(
                Search::tensor_scale(input),
                x,
                DType::F32,
                out.address(),
            ))),
        };
        Ok((tensor_scale, plan))
    }

    pub(crate) fn dequantize(quantized: &Quantized<&View>, out: &View) -> Result<Self> {
        // Any block can be NaN.
        let output = out.dtype().format().filter(|format| format.nan().is_some());
        let output = output.ok_or(Error::DequantizedType { dtype: out.dtype() })?;
        if quantized.views().any(|(_, view)| view.may_overlap(out)) {
            return problem("out overlaps the quantized array".into());
        }
        Self::new(Direction::Dequantize(Dequantizer::new(quantized.format, output)), out, quantized)
    }

    fn new(direction: Direction, values: &View, quantized: &Quantized<&View>) -> Result<Self> {
        let &Quantized { format, ref shape, data, scales, tensor_scale } = quantized;
        quantized.check()?;
        values.check_shape(shape)?;

        let (last, views) = (shape.len() - 1, [values, data, scales]);
        let strides = |axis: usize| views.map(|view| view.layout().strides()[axis]);
        let (row_len, steps) = (shape[last], strides(last));
        let lens = [RUN, format.data_len(RUN), format.scales_len(RUN)];
        // A stride is only bounded, and only used, where the row has a second run.
        let [value_stride, data_stride, scale_stride] =
            [0, 1, 2].map(|array| steps[array].wrapping_mul(lens[array] as isize));
        let column_stride = if row_len.is_multiple_of(RUN) { 0 } else { RUN as isize };
        let outer = (0..last).map(|axis| {
            let [values, data, scales] = strides(axis);
            Axis { size: shape[axis], strides: [values, data, scales, 0] }
        });
        let axes = outer.chain([Axis {
            size: row_len.div_ceil(RUN),
            strides: [value_stride, data_stride, scale_stride, column_stride],
        }]);
        Ok(Self {
            direction,
            format,
            size: values.dtype().size(),
            walk: Walk::new([values.address(), data.address(), scales.address(), 0], [0; 4], axes),
            steps,
            row_len,
            tensor_scale: tensor_scale.map(View::address),
        })
    }
}

impl<Bytes> Quantized<Bytes> {
    /// From the data and the scales as vectors.
    pub(crate) fn shaped(
        format: BlockFormat,
        shape: &[usize],
        [data, scales]: [Bytes; 2],
        tensor_scale: Option<Bytes>,
        reshape: impl Fn(Bytes, &[usize]) -> Result<Bytes>,
    ) -> Result<Self> {
        let [data_shape, scales_shape] = quantized_shapes(format, shape)?;
        Ok(Self {
            format,
            shape: shape.to_vec(),
            data: reshape(data, &data_shape)?,
            scales: reshape(scales, &scales_shape)?,
            tensor_scale,
        })
    }

    pub(crate) fn map<'a, T>(&'a self, each: impl Fn(&'a Bytes) -> T) -> Quantized<T> {
        let Self { format, shape, data, scales, tensor_scale } = self;
        Quantized {
            format: *format,
            shape: shape.clone(),
            data: each(data),
            scales: each(scales),
            tensor_scale: tensor_scale.as_ref().map(each),
        }
    }
}

impl Quantized<View<'_>> {
    /// Checks that the parts have the types and shapes that the format and the shape need.
    pub fn check(&self) -> Result<()> {
        self.map(|view| view).check()
    }
}

impl<'a> Quantized<&'a View<'a>> {
    fn check(&self) -> Result<()> {
        let &Self { format, ref shape, tensor_scale, .. } = self;
        let scale = if format == BlockFormat::Nvfp4 { Format::E4M3FN } else { Format::E8M0FNU };
        let own_formats = [(!format.is_packed()).then_some(format.element()), Some(scale)];
        for (((argument, view), expected), own) in
            self.views().zip(quantized_shapes(format, shape)?).zip(own_formats)
        {
            let (dtype, actual) = (view.dtype(), view.layout().shape());
            if !(matches!(dtype, DType::U8 | DType::I8) || (own.is_some() && dtype.format() == own))
            {
                return Err(Error::QuantizedType { argument, dtype, format: format.name() });
            }
            if actual != expected {
                let [actual, shape, expected] = [actual, shape, &expected].map(tuple);
                return problem(format!(
                    "{argument} has shape {actual}, but {} of shape {shape} needs {expected}",
                    format.name()
                ));
            }
        }
        match tensor_scale.map(|view| (view.dtype(), view.layout().len())) {
            Some((DType::F32, 1)) if format == BlockFormat::Nvfp4 => {}
            _ if format == BlockFormat::Nvfp4 => {
                return problem("nvfp4 needs a tensor_scale that is one float32".into());
            }
            Some(_) => return problem(format!("{} takes no tensor_scale", format.name())),
            None => {}
        }
        Ok(())
    }

    pub(crate) fn views(&self) -> impl Iterator<Item = (&'static str, &'a View<'a>)> {
        [("data", self.data), ("scales", self.scales)]
            .into_iter()
            .chain(self.tensor_scale.map(|view| ("tensor_scale", view)))
    }
}
