//! The operations on GPU vectors, each of which allocates its result.

use cudarc::driver::DevicePtr;

use super::{Borrowed, Buffer, Gpu};
use crate::quantize::quantized_lens;
use crate::{
    BlockFormat, Device, Element, Elementwise, Layout, Overflow, Quantized, ReduceOptions,
    Reduction, Result, Scaling, ScanOptions, SortOptions, View, ViewMut,
};

impl Gpu {
    /// A new buffer of `len` elements, which `write` computes from `values`.
    fn written<T: Element, U: Element>(
        &self,
        values: &impl DevicePtr<T>,
        len: usize,
        write: impl FnOnce(View, &mut ViewMut) -> Result<()>,
    ) -> Result<Buffer<U>> {
        let mut result = self.allocate(len)?;
        write(self.borrow(values)?.view(), &mut self.borrow_mut(&mut result)?.view_mut())?;
        Ok(result)
    }

    /// Like [`Gpu::written`], for a row-major array of `shape`.
    fn shaped<T: Element, U: Element>(
        &self,
        values: &impl DevicePtr<T>,
        shape: &[usize],
        write: impl FnOnce(View, &mut ViewMut) -> Result<()>,
    ) -> Result<Buffer<U>> {
        self.written(values, Layout::contiguous(shape, 1)?.len(), |x, out| {
            write(x, &mut out.reborrow().reshape(shape)?)
        })
    }

    fn reduce_new<T: Element, U: Element>(
        &self,
        reduction: Reduction,
        values: &impl DevicePtr<T>,
    ) -> Result<Buffer<U>> {
        self.written(values, 1, |x, out| self.reduce(reduction, &x, out))
    }

    fn map_new<T: Element, U: Element>(
        &self,
        operation: &Elementwise,
        values: &impl DevicePtr<T>,
    ) -> Result<Buffer<U>> {
        operation.refuse_out()?;
        self.written(values, values.len(), |x, out| self.elementwise(operation, &x.into(), out))
    }

    /// See [`sum`](crate::sum).
    pub fn sum<T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<T::Sum>> {
        self.sum_as(values)
    }

    /// See [`sum_as`](crate::sum_as).
    pub fn sum_as<U: Element, T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<U>> {
        self.reduce_new(Reduction::Sum, values)
    }

    /// See [`mean`](crate::mean).
    pub fn mean<T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<T::Mean>> {
        self.mean_as(values)
    }

    /// See [`mean_as`](crate::mean_as).
    pub fn mean_as<U: Element, T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<U>> {
        self.reduce_new(Reduction::Mean, values)
    }

    /// See [`min`](crate::min).
    pub fn min<T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<T>> {
        self.reduce_new(Reduction::Min, values)
    }

    /// See [`max`](crate::max).
    pub fn max<T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<T>> {
        self.reduce_new(Reduction::Max, values)
    }

    /// Any reduction of a row-major array of `shape`; see [`Device::reduce_with`]. The results have
    /// type `U`, and are in row-major order.
    pub fn reduce_array<U: Element, T: Element>(
        &self,
        reduction: Reduction,
        values: &impl DevicePtr<T>,
        shape: &[usize],
        options: &ReduceOptions,
    ) -> Result<Buffer<U>> {
        self.shaped(values, options.output_shape(shape)?.as_ref(), |x, out| {
            self.reduce_with(reduction, &x.reshape(shape)?, options, out)
        })
    }

    /// The dot products of two row-major arrays of `shape`; see [`Device::vecdot`].
    pub fn vecdot_arrays<U: Element, T: Element>(
        &self,
        a: &impl DevicePtr<T>,
        b: &impl DevicePtr<T>,
        shape: &[usize],
        options: &ReduceOptions,
    ) -> Result<Buffer<U>> {
        let b = self.borrow(b)?;
        self.shaped(a, options.output_shape(shape)?.as_ref(), |a, out| {
            self.vecdot(&a.reshape(shape)?, &b.view().reshape(shape)?, options, out)
        })
    }

    /// See [`cumsum`](crate::cumsum).
    pub fn prefix_sums<T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<T::Sum>> {
        self.written(values, values.len(), |x, out| self.cumsum(&x, ScanOptions::default(), out))
    }

    fn reduce_segments_new<T: Element, I: Element, U: Element>(
        &self,
        reduction: Reduction,
        values: &impl DevicePtr<T>,
        offsets: &impl DevicePtr<I>,
    ) -> Result<Buffer<U>> {
        self.written(values, offsets.len().saturating_sub(1), |x, out| {
            self.reduce_segments(reduction, &x, &self.borrow(offsets)?.view(), out)
        })
    }

    /// See [`segment_sum`](crate::segment_sum).
    pub fn segment_sum<T: Element, I: Element>(
        &self,
        values: &impl DevicePtr<T>,
        offsets: &impl DevicePtr<I>,
    ) -> Result<Buffer<T::Sum>> {
        self.reduce_segments_new(Reduction::Sum, values, offsets)
    }

    /// See [`segment_min`](crate::segment_min).
    pub fn segment_min<T: Element, I: Element>(
        &self,
        values: &impl DevicePtr<T>,
        offsets: &impl DevicePtr<I>,
    ) -> Result<Buffer<T>> {
        self.reduce_segments_new(Reduction::Min, values, offsets)
    }

    /// See [`segment_max`](crate::segment_max).
    pub fn segment_max<T: Element, I: Element>(
        &self,
        values: &impl DevicePtr<T>,
        offsets: &impl DevicePtr<I>,
    ) -> Result<Buffer<T>> {
        self.reduce_segments_new(Reduction::Max, values, offsets)
    }

    /// See [`index_add`](crate::index_add).
    pub fn added_at<T: Element, I: Element>(
        &self,
        x: &impl DevicePtr<T>,
        index: &impl DevicePtr<I>,
        source: &impl DevicePtr<T>,
    ) -> Result<Buffer<T>> {
        let (index, source) = (self.borrow(index)?, self.borrow(source)?);
        self.written(x, x.len(), |x, out| self.index_add(&x, &index.view(), &source.view(), 0, out))
    }

    /// See [`sort`](crate::sort).
    pub fn sorted<T: Element>(
        &self,
        values: &impl DevicePtr<T>,
        descending: bool,
    ) -> Result<Buffer<T>> {
        self.written(values, values.len(), |x, out| {
            self.sort(&x, SortOptions::default().descending(descending), out)
        })
    }

    /// See [`topk`](crate::topk).
    pub fn top<T: Element>(
        &self,
        values: &impl DevicePtr<T>,
        k: usize,
        largest: bool,
    ) -> Result<(Buffer<T>, Buffer<i64>)> {
        let options = SortOptions::default().descending(largest);
        options.top_shape(&[values.len()], k)?;
        let mut indices = self.allocate(k)?;
        let top = self.written(values, k, |x, out| {
            self.topk(&x, k, options, out, &mut self.borrow_mut(&mut indices)?.view_mut())
        })?;
        Ok((top, indices))
    }

    /// Applies an operation that keeps the type, such as [`Elementwise::relu`]. Its array operands
    /// come from [`Gpu::borrow`].
    pub fn map<T: Element>(
        &self,
        operation: &Elementwise,
        values: &impl DevicePtr<T>,
    ) -> Result<Buffer<T>> {
        self.map_new(operation, values)
    }

    /// See [`is_negative_zero`](crate::is_negative_zero).
    pub fn is_negative_zero<T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<bool>> {
        self.map_new(&Elementwise::IsNegativeZero, values)
    }

    /// See [`has_negative_zero`](crate::has_negative_zero).
    pub fn has_negative_zero<T: Element>(
        &self,
        values: &impl DevicePtr<T>,
    ) -> Result<Buffer<bool>> {
        self.written(values, 1, |x, out| Device::has_negative_zero(self, &x, out))
    }

    /// See [`cast`](crate::cast).
    pub fn cast<U: Element, T: Element>(&self, values: &impl DevicePtr<T>) -> Result<Buffer<U>> {
        self.map_new(&Elementwise::Cast(Overflow::NonFinite), values)
    }

    /// See [`saturating_cast`](crate::saturating_cast).
    pub fn saturating_cast<U: Element, T: Element>(
        &self,
        values: &impl DevicePtr<T>,
    ) -> Result<Buffer<U>> {
        self.map_new(&Elementwise::Cast(Overflow::Saturate), values)
    }

    /// See [`quantize`](crate::quantize).
    pub fn quantize<T: Element>(
        &self,
        values: &impl DevicePtr<T>,
        shape: &[usize],
        format: BlockFormat,
        scaling: Scaling,
    ) -> Result<Quantized<Buffer<u8>, Buffer<f32>>> {
        let input = self.borrow(values)?;
        let (x, [data_len, scales_len]) =
            (input.view().reshape(shape)?, quantized_lens(format, shape)?);
        let (mut data, mut scales) = (self.allocate(data_len)?, self.allocate(scales_len)?);
        let mut tensor_scale =
            (format == BlockFormat::Nvfp4).then(|| self.allocate(1)).transpose()?;
        {
            let mut bytes = [self.borrow_mut(&mut data)?, self.borrow_mut(&mut scales)?];
            let mut scale =
                tensor_scale.as_mut().map(|scale| self.borrow_mut(scale)).transpose()?;
            let (bytes, scale) =
                (bytes.each_mut().map(Borrowed::view_mut), scale.as_mut().map(Borrowed::view_mut));
            Device::quantize(
                self,
                scaling,
                &x,
                &mut Quantized::shaped(format, shape, bytes, scale, ViewMut::reshape)?,
            )?;
        }
        Ok(Quantized { format, shape: shape.to_vec(), data, scales, tensor_scale })
    }

    /// See [`dequantize`](crate::dequantize).
    pub fn dequantize<U: Element>(
        &self,
        quantized: &Quantized<Buffer<u8>, Buffer<f32>>,
    ) -> Result<Buffer<U>> {
        let Quantized { format, shape, data, scales, tensor_scale } = quantized;
        let (scales, scale) = (
            self.borrow(scales)?,
            tensor_scale.as_ref().map(|scale| self.borrow(scale)).transpose()?,
        );
        self.shaped(data, shape, |data, out| {
            let views = Quantized::shaped(
                *format,
                shape,
                [data, scales.view()],
                scale.as_ref().map(Borrowed::view),
                View::reshape,
            )?;
            Device::dequantize(self, &views, out)
        })
    }
}
