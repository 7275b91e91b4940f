//! The operations on GPU memory.

use std::sync::Arc;

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, result};

use super::driver::require_gpu;
use super::{Borrowed, Buffer, Queue};
use crate::device::{Arrays, Backend, Plan};
use crate::{Device, Element, Error, Layout, Place, Reduction, Result, View, ViewMut};

/// A stream of one GPU. Calls queue their work on it, do not wait, and can be captured in a graph.
///
/// Inputs are [`Buffer`]s or cudarc's slices and views. Results are those of the functions on
/// slices with the same names, such as [`sum`](crate::sum).
///
/// ```
/// use samebits::cuda::Gpu;
///
/// let values = [1.0, 2f32.powi(-24), 2f32.powi(-80)];
/// match Gpu::new(0) {
///     Ok(gpu) => {
///         let total = gpu.sum(&gpu.upload(&values)?)?.to_scalar()?;
///         assert_eq!(total.to_bits(), samebits::sum(&values).to_bits());
///     }
///     Err(error) => assert!(matches!(error, samebits::Error::NoGpu { .. })),
/// }
/// # Ok::<(), samebits::Error>(())
/// ```
#[derive(Clone)]
pub struct Gpu {
    queue: Queue<'static>,
    stream: Arc<CudaStream>,
}

impl Gpu {
    /// The default stream of GPU `ordinal`.
    pub fn new(ordinal: usize) -> Result<Self> {
        require_gpu(ordinal)?;
        Self::from_stream(CudaContext::new(ordinal)?.default_stream())
    }

    /// A stream of the caller's.
    pub fn from_stream(stream: Arc<CudaStream>) -> Result<Self> {
        let context = stream.context();
        require_gpu(context.ordinal())?;
        // SAFETY: `self` keeps the stream alive, and that its context; the queue never leaves `self`.
        let queue =
            unsafe { Queue::in_context(context.cu_ctx(), context.ordinal(), stream.cu_stream()) }?;
        Ok(Self { queue, stream })
    }

    /// The stream that work is queued on.
    pub fn stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    /// Copies `values` to the GPU.
    pub fn upload<T: Element>(&self, values: &[T]) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(values.len())?;
        if !values.is_empty() {
            let (address, _write) = buffer.device_ptr_mut(&self.stream);
            // SAFETY: the buffer is as long as `values`, which outlives the copy.
            unsafe { result::memcpy_htod_async(address, values, self.stream.cu_stream()) }?;
            self.stream.synchronize()?;
        }
        Ok(buffer)
    }

    /// A buffer of `len` elements whose bits are all clear.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let mut buffer = self.allocate(len)?;
        let (address, write) = buffer.device_ptr_mut(&self.stream);
        // SAFETY: the buffer holds that many bytes.
        unsafe {
            result::memset_d8_async(address, 0, len * size_of::<T>(), self.stream.cu_stream())
        }?;
        drop(write);
        Ok(buffer)
    }

    /// The caller must write the buffer before anyone reads it.
    fn allocate<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>()).clamp(1, isize::MAX as usize);
        // SAFETY: any bytes are valid `u8`s.
        let bytes = unsafe { self.stream.alloc(bytes) }
            .map_err(|error| self.queue.allocation_error(error, bytes))?;
        Ok(Buffer::new(bytes, len))
    }

    /// Lends `values` to this stream, for the methods of [`Device`].
    pub fn borrow<'a, T: Element>(
        &'a self,
        values: &'a impl DevicePtr<T>,
    ) -> Result<Borrowed<'a, View<'a>>> {
        let layout = self.layout_of(values)?;
        let (address, loan) = values.device_ptr(&self.stream);
        // SAFETY: cudarc orders other streams' writes and the freeing around the loan.
        let view = unsafe {
            View::from_raw_parts(address as *const u8, T::DTYPE, layout, self.queue.place())
        };
        Ok(Borrowed { view, _loan: loan })
    }

    /// Lends `values` to this stream as an output.
    pub fn borrow_mut<'a, T: Element>(
        &'a self,
        values: &'a mut impl DevicePtrMut<T>,
    ) -> Result<Borrowed<'a, ViewMut<'a>>> {
        let layout = self.layout_of(values)?;
        let (address, loan) = values.device_ptr_mut(&self.stream);
        // SAFETY: as in `borrow`, and the loan is exclusive.
        let view = unsafe {
            ViewMut::new(View::from_raw_parts(
                address as *const u8,
                T::DTYPE,
                layout,
                self.queue.place(),
            ))
        }?;
        Ok(Borrowed { view, _loan: loan })
    }

    fn layout_of<T>(&self, values: &impl DeviceSlice<T>) -> Result<Layout> {
        let owner = values.stream();
        if owner.context().cu_ctx() != self.stream.context().cu_ctx() {
            let actual = Place::Cuda {
                ordinal: owner.context().ordinal(),
                stream: owner.cu_stream() as usize,
            };
            return Err(Error::WrongPlace {
                argument: "a slice of another context",
                expected: self.queue.place(),
                actual,
            });
        }
        Ok(Layout::vector(values.len(), size_of::<T>()))
    }

    fn reduce_new<T: Element, U: Element>(
        &self,
        reduction: Reduction,
        values: &impl DevicePtr<T>,
    ) -> Result<Buffer<U>> {
        let mut result = self.allocate(1)?;
        self.reduce(
            reduction,
            &self.borrow(values)?.view(),
            &mut self.borrow_mut(&mut result)?.view_mut(),
        )?;
        Ok(result)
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
}

impl Backend for Gpu {
    fn place(&self) -> Place {
        self.queue.place()
    }

    unsafe fn run(&self, plan: &Plan, arrays: &Arrays) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { self.queue.run(plan, arrays) }
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Gpu({})", self.queue.place())
    }
}
