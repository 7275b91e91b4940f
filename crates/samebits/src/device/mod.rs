//! The operations, on any device.

mod backend;

pub use backend::{Arrays, Backend, Plan};
pub(crate) use backend::{Named, check_places, run, run_rounding};
use samebits_core::Search;
use smallvec::SmallVec;

use crate::elementwise::MapPlan;
use crate::quantize::BlocksPlan;
use crate::reduce::{self, Request, WholePlan};
use crate::rows::{self, Function, NormOptions};
use crate::scan::{self, ScanOptions};
use crate::{
    DType, Elementwise, Error, Operand, Quantized, ReduceOptions, Reduction, Result, Scaling,
    SortOptions, View, ViewMut, segments, sort,
};

/// Something that computes: a [`Cpu`](crate::Cpu) or a [`Gpu`](crate::cuda::Gpu). All give the same bits.
///
/// The output's type chooses the result's. A GPU call returns once its work is queued, unless it
/// must check indices or offsets, or for a NaN that FP6 or FP4 cannot hold.
pub trait Device: Backend {
    /// Reduces all of `x` to the one element of `out`.
    fn reduce(&self, reduction: Reduction, x: &View, out: &mut ViewMut) -> Result<()> {
        reduce::check_single(out.view())?;
        let (options, out) = (ReduceOptions::default(), out.reborrow().reshape(&[])?);
        // SAFETY: the request is made from these inputs, and the output is a `ViewMut`.
        unsafe { Request::new(reduction, x, &options)?.run(self, &[("x", x)], out.view()) }
    }

    /// Reduces the axes of `x` that `options` names. `out` has their
    /// [shape](ReduceOptions::output_shape), and may overlap `x`.
    fn reduce_with(
        &self,
        reduction: Reduction,
        x: &View,
        options: &ReduceOptions,
        out: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the request is made from these inputs, and the output is a `ViewMut`.
        unsafe { Request::new(reduction, x, options)?.run(self, &[("x", x)], out.view()) }
    }

    /// The exact sums of `a` × `b` over the axes that `options` names, rounded once or wrapped. The
    /// two are broadcast to one shape first.
    fn vecdot(&self, a: &View, b: &View, options: &ReduceOptions, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the request is made from these inputs, and the output is a `ViewMut`.
        unsafe { Request::vecdot(a, b, options)?.run(self, &[("a", a), ("b", b)], out.view()) }
    }

    /// Writes the exact sum of every prefix of `x` along an axis, each rounded once or wrapped as
    /// for [`Reduction::Sum`]. `out` has the shape of `x`, and may overlap it.
    fn cumsum(&self, x: &View, options: ScanOptions, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { scan::cumsum(self, x, options, out.view()) }
    }

    /// Writes the sum, minimum or maximum of each segment of `x` along its first axis. Segment `i` is
    /// from `offsets[i]` up to `offsets[i + 1]`, which are 32- or 64-bit integers that do not decrease.
    /// `out` has the [shape of the results](crate::segments_shape).
    ///
    /// An empty segment's sum is +0. Its minimum is the type's greatest value, and its maximum the least.
    fn reduce_segments(
        &self,
        reduction: Reduction,
        x: &View,
        offsets: &View,
        out: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { segments::reduce(self, reduction, [x, offsets, out.view()]) }
    }

    /// Writes `x` with slice `i` of `source` along `axis` added to its slice `index[i]`. Each result
    /// is an exact sum, rounded once or wrapped; that of booleans is their "or". `index` is a vector
    /// of 32- or 64-bit integers, and the other arrays have one type. `out` may overlap any.
    fn index_add(
        &self,
        x: &View,
        index: &View,
        source: &View,
        axis: isize,
        out: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { segments::index_add(self, [x, index, source, out.view()], axis) }
    }

    /// Like [`Device::index_add`], with an index for each element: that of `source` goes to the same
    /// place in `x`, but along `axis` to its index. `index` has as many axes as the others, and is
    /// no longer than `source` along any, nor than `x` along any but `axis`.
    fn scatter_add(
        &self,
        x: &View,
        index: &View,
        source: &View,
        axis: isize,
        out: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { segments::scatter_add(self, [x, index, source, out.view()], axis) }
    }

    /// Writes the rows of `x` in order; see [`SortOptions`]. `out` may overlap `x`.
    fn sort(&self, x: &View, options: SortOptions, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { sort::sort(self, "sort", x, options, None, [Some(out.view()), None]) }
    }

    /// Writes the indices that put the rows of `x` in order, as `int64` or, where they fit, `int32`.
    fn argsort(&self, x: &View, options: SortOptions, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { sort::sort(self, "argsort", x, options, None, [None, Some(out.view())]) }
    }

    /// Writes the first `k` of each row's [sort](Device::sort) and [argsort](Device::argsort). The
    /// outputs have their [shape](SortOptions::top_shape). The largest take a descending order.
    fn topk(
        &self,
        x: &View,
        k: usize,
        options: SortOptions,
        values: &mut ViewMut,
        indices: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the outputs are `ViewMut`s.
        unsafe {
            sort::sort(
                self,
                "topk",
                x,
                options,
                Some(k),
                [Some(values.view()), Some(indices.view())],
            )
        }
    }

    /// Sorts `keys`, and moves `values`, of that shape and any type, as those move.
    fn sort_by_key(
        &self,
        keys: &View,
        values: &View,
        options: SortOptions,
        out_keys: &mut ViewMut,
        out_values: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the outputs are `ViewMut`s.
        unsafe {
            sort::sort_by_key(self, [keys, values], options, [out_keys.view(), out_values.view()])
        }
    }

    /// Writes e^x over the sum of those along `axis`, for floats of any types. `out` may overlap `x`.
    ///
    /// This and the other row functions follow one recipe on every device, within 4 ulp of the real
    /// result. A row with a NaN, with +infinity or of only -infinity gives all NaN.
    fn softmax(&self, x: &View, axis: isize, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { rows::softmax(self, Function::Softmax, x, axis, out.view()) }
    }

    /// Writes the logarithm of [`Device::softmax`].
    fn log_softmax(&self, x: &View, axis: isize, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { rows::softmax(self, Function::LogSoftmax, x, axis, out.view()) }
    }

    /// Writes the logarithm of the sum of e^x along `axis`. `out` lacks that axis, or has it with a
    /// length of 1. An empty row gives -infinity.
    fn logsumexp(&self, x: &View, axis: isize, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { rows::softmax(self, Function::LogSumExp, x, axis, out.view()) }
    }

    /// Writes x / sqrt(mean(x^2) + eps) × weight along the last axis. A row that is not finite gives
    /// all NaN.
    fn rms_norm(&self, x: &View, options: &NormOptions, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { rows::norm(self, Function::RmsNorm, x, None, options, out.view()) }
    }

    /// Writes `x` + `residual` to `sum`, and the [`Device::rms_norm`] of that to `out`. The first three
    /// have one shape, and one type of 16 bits or more. The outputs may overlap the inputs.
    fn add_rms_norm(
        &self,
        x: &View,
        residual: &View,
        options: &NormOptions,
        out: &mut ViewMut,
        sum: &mut ViewMut,
    ) -> Result<()> {
        // SAFETY: the outputs are `ViewMut`s.
        unsafe {
            rows::norm(
                self,
                Function::RmsNorm,
                x,
                Some([residual, sum.view()]),
                options,
                out.view(),
            )
        }
    }

    /// Writes (x - mean) / sqrt(variance + eps) × weight + bias along the last axis. A row that is not
    /// finite gives all NaN.
    fn layer_norm(&self, x: &View, options: &NormOptions, out: &mut ViewMut) -> Result<()> {
        // SAFETY: the output is a `ViewMut`.
        unsafe { rows::norm(self, Function::LayerNorm, x, None, options, out.view()) }
    }

    /// Writes whether any element of `x` is -0 to the one `bool` of `out`.
    fn has_negative_zero(&self, x: &View, out: &mut ViewMut) -> Result<()> {
        let out = out.view();
        if out.dtype() != DType::Bool {
            return Err(Error::OutputType {
                operation: "has_negative_zero",
                input: x.dtype(),
                output: out.dtype(),
            });
        }
        reduce::check_single(out)?;
        let plan = Plan::Whole(WholePlan::search(
            Search::negative_zero(x.dtype().encoding()),
            x,
            DType::Bool,
            out.address(),
        ));
        // SAFETY: the plan was made from these views.
        unsafe { run(self, &plan, &[("x", x)], &[("out", out)]) }
    }

    /// Applies `operation` to `x`. Arrays are broadcast to the shape of `out`, and may overlap it.
    fn elementwise(&self, operation: &Elementwise, x: &Operand, out: &mut ViewMut) -> Result<()> {
        let out = out.view();
        let mut arrays = SmallVec::<[_; 3]>::new();
        for (name, operand) in operation.operands(x) {
            if let Some(Operand::Array(view)) = operand {
                arrays.push((name, view));
            }
        }
        let plan = Plan::Map(MapPlan::new(operation, x, out)?);
        // SAFETY: the plan was made from these views.
        unsafe { run(self, &plan, &arrays, &[("out", out)]) }
    }

    /// Quantizes the float array `x` to the format of `out`.
    fn quantize(&self, scaling: Scaling, x: &View, out: &mut Quantized<ViewMut>) -> Result<()> {
        let out = out.map(ViewMut::view);
        let (tensor_scale, blocks) = BlocksPlan::quantize(scaling, x, &out)?;
        let outputs: SmallVec<[_; 3]> = out.views().collect();
        // SAFETY: the plans were made from these views.
        tensor_scale
            .into_iter()
            .chain([Plan::Blocks(blocks)])
            .try_for_each(|plan| unsafe { run(self, &plan, &[("x", x)], &outputs) })
    }

    /// Writes each element × its scale × the tensor scale, rounded once to the type of `out`, which
    /// must be a float with a NaN.
    fn dequantize(&self, quantized: &Quantized<View>, out: &mut ViewMut) -> Result<()> {
        let (quantized, out) = (quantized.map(|view| view), out.view());
        let plan = Plan::Blocks(BlocksPlan::dequantize(&quantized, out)?);
        // SAFETY: the plan was made from these views.
        unsafe {
            run(self, &plan, &quantized.views().collect::<SmallVec<[_; 3]>>(), &[("out", out)])
        }
    }
}

impl<T: Backend> Device for T {}
