//! A GPU stream, and its memory.

use std::collections::btree_map::{BTreeMap, Entry};
use std::sync::{Arc, Mutex, PoisonError};

use cudarc::driver::{CudaContext, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, result};

use super::driver::require_gpu;
use super::{Borrowed, Buffer, Queue, Scratch};
use crate::device::{Arrays, Backend, Plan};
use crate::{Accumulator, Element, Error, Layout, Place, Result, View, ViewMut};

/// A stream of one GPU. Calls queue their work on it and do not wait.
///
/// They can be captured in a graph where cudarc's own calls can: on a stream other than the default
/// one, in a context whose event tracking is off.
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
    /// The default stream of GPU `ordinal`. All these share one cudarc context.
    pub fn new(ordinal: usize) -> Result<Self> {
        static CONTEXTS: Mutex<BTreeMap<usize, Arc<CudaContext>>> = Mutex::new(BTreeMap::new());
        require_gpu(ordinal)?;
        let context = match CONTEXTS.lock().unwrap_or_else(PoisonError::into_inner).entry(ordinal) {
            Entry::Occupied(entry) => entry.get().clone(),
            Entry::Vacant(entry) => entry.insert(CudaContext::new(ordinal)?).clone(),
        };
        Self::from_stream(context.default_stream())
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

    /// Copies `accumulator` to the GPU, for calls on this stream.
    pub fn upload_accumulator(
        &self,
        accumulator: &Accumulator,
    ) -> Result<Accumulator<Buffer<i64>>> {
        Ok(accumulator.with_words(self.upload(accumulator.words())?))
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
    pub(super) fn allocate<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        let bytes = len.saturating_mul(size_of::<T>()).clamp(1, isize::MAX as usize);
        // SAFETY: any bytes are valid `u8`s.
        let bytes = unsafe { self.stream.alloc(bytes) }
            .map_err(|error| self.queue.allocation_error(error, bytes))?;
        Ok(Buffer::new(bytes, len))
    }

    /// Lends `values` to this stream, for the methods of [`Device`](crate::Device).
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
        // cudarc orders only the streams of one `CudaContext` value, even if another has the same handle.
        if !Arc::ptr_eq(owner.context(), self.stream.context()) && **owner != *self.stream {
            return Err(Error::OtherContext);
        }
        Ok(Layout::vector(values.len(), size_of::<T>()))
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

    fn queue(&self) -> Option<&Queue<'_>> {
        Some(&self.queue)
    }

    fn staging(&self, bytes: usize) -> Result<Scratch> {
        self.queue.staging(bytes)
    }

    unsafe fn download(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { Backend::download(&self.queue, address, bytes) }
    }
}

impl std::fmt::Debug for Gpu {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Gpu({})", self.queue.place())
    }
}
