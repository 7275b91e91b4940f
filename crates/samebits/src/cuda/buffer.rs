//! GPU memory, owned and borrowed.

use std::marker::PhantomData;
use std::sync::Arc;

use cudarc::driver::{
    CudaSlice, CudaStream, DevicePtr, DevicePtrMut, DeviceSlice, SyncOnDrop, result, sys,
};

use crate::{Accumulator, DType, Element, Error, Layout, Place, Result, View, ViewMut, Words};

/// A vector in GPU memory. cudarc's calls take it as they take a `CudaSlice`.
#[derive(Debug)]
pub struct Buffer<T> {
    /// At least one byte, since the driver has no empty allocations.
    bytes: CudaSlice<u8>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Element> Buffer<T> {
    pub(super) fn new(bytes: CudaSlice<u8>, len: usize) -> Self {
        Self { bytes, len, element: PhantomData }
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Waits for the work that writes this, and copies it to the host.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        let (stream, bytes) = (self.bytes.stream(), self.len * size_of::<T>());
        let mut values = crate::cpu::with_room::<T>(self.len)?;
        if bytes == 0 {
            return Ok(values);
        }
        stream.context().bind_to_thread()?;
        let (address, _read) = self.bytes.device_ptr(stream);
        // SAFETY: both sides hold `bytes` bytes, and the copy ends before they are read.
        unsafe {
            result::memcpy_dtoh_async(
                &mut values.spare_capacity_mut()[..self.len],
                address,
                stream.cu_stream(),
            )?;
            stream.synchronize()?;
            if T::DTYPE == DType::Bool {
                // Other kernels may have written any byte.
                std::slice::from_raw_parts_mut(values.as_mut_ptr().cast::<u8>(), bytes)
                    .iter_mut()
                    .for_each(|byte| *byte = 1.min(*byte));
            }
            values.set_len(self.len);
        }
        Ok(values)
    }

    /// Waits for the result of a reduction, and copies it to the host. Fails unless there is exactly
    /// one element.
    pub fn to_scalar(&self) -> Result<T> {
        if self.len != 1 {
            return Err(Error::OutputShape { expected: Vec::new(), actual: vec![self.len] });
        }
        Ok(self.to_vec()?[0])
    }
}

impl Accumulator<Buffer<i64>> {
    /// Waits for the work that adds to this, and copies it to the host.
    pub fn to_host(&self) -> Result<Accumulator> {
        Ok(self.with_words(self.words().to_vec()?))
    }
}

/// The words at `address`, for work on `stream`.
///
/// # Safety
///
/// As for [`View::from_raw_parts`].
unsafe fn words<'a>(address: sys::CUdeviceptr, len: usize, stream: &CudaStream) -> View<'a> {
    let place =
        Place::Cuda { ordinal: stream.context().ordinal(), stream: stream.cu_stream() as usize };
    // SAFETY: as the caller promises.
    unsafe { View::from_raw_parts(address as *const u8, DType::I64, Layout::vector(len, 8), place) }
}

impl Words for Buffer<i64> {
    fn read<R>(&self, work: impl FnOnce(View) -> R) -> R {
        let (address, _loan) = self.device_ptr(self.stream());
        // SAFETY: cudarc orders other streams' writes and the freeing around the loan.
        work(unsafe { words(address, self.len, self.stream()) })
    }

    fn write<R>(&mut self, work: impl FnOnce(ViewMut) -> R) -> R {
        let (stream, len) = (self.stream().clone(), self.len);
        let (address, _loan) = self.device_ptr_mut(&stream);
        // SAFETY: as above, and the loan is exclusive.
        work(
            unsafe { ViewMut::new(words(address, len, &stream)) }
                .expect("a vector does not overlap itself"),
        )
    }
}

impl<T> DeviceSlice<T> for Buffer<T> {
    fn len(&self) -> usize {
        self.len
    }

    fn stream(&self) -> &Arc<CudaStream> {
        self.bytes.stream()
    }
}

impl<T> DevicePtr<T> for Buffer<T> {
    fn device_ptr<'a>(&'a self, stream: &'a CudaStream) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.bytes.device_ptr(stream)
    }
}

impl<T> DevicePtrMut<T> for Buffer<T> {
    fn device_ptr_mut<'a>(
        &'a mut self,
        stream: &'a CudaStream,
    ) -> (sys::CUdeviceptr, SyncOnDrop<'a>) {
        self.bytes.device_ptr_mut(stream)
    }
}

/// GPU memory on loan to a stream, as a [`View`] or a [`ViewMut`]. Dropping it tells cudarc that
/// other streams must wait for the work queued so far.
pub struct Borrowed<'a, V> {
    pub(super) view: V,
    pub(super) _loan: SyncOnDrop<'a>,
}

impl<'a> Borrowed<'a, View<'a>> {
    /// The memory as a vector.
    pub fn view(&self) -> View<'_> {
        self.view.clone()
    }
}

impl<'a> Borrowed<'a, ViewMut<'a>> {
    /// The memory as a vector.
    pub fn view_mut(&mut self) -> ViewMut<'_> {
        self.view.reborrow()
    }
}
