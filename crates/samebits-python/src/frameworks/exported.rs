//! Results in memory of our own, handed over by DLPack.

use std::sync::Arc;

use dlpark::ffi::{DLDataType, DLDevice, DLDeviceType};
use dlpark::metadata::Dynamic;
use dlpark::python::{CudaStreamRequest, ExportRequest};
use dlpark::{DlpackFlags, Managed, ManagedTensorBase};
use pyo3::exceptions::PyBufferError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use samebits::cuda::Allocation;
use samebits::inspect::Shape;
use samebits::{DType, Error, Layout, Place};

use crate::array::Memory;
use crate::call::queue;
use crate::errors::OrRaise;

/// JAX copies host memory that is less aligned.
#[repr(align(64))]
struct Line(#[expect(dead_code, reason = "reached by address")] [u8; 64]);

#[expect(dead_code, reason = "the fields only own the memory")]
enum Storage {
    Host(Vec<Line>),
    Gpu(Allocation),
}

/// The result for a GPU array whose library has no `__array_namespace__`. Pass it to any
/// library's `from_dlpack`, or back to samebits.
#[pyclass(frozen, module = "samebits")]
pub struct DLPackArray {
    storage: Arc<Storage>,
    address: usize,
    shape: Vec<usize>,
    dtype: DType,
    data_type: DLDataType,
    place: Place,
}

impl DLPackArray {
    pub fn allocate(
        shape: &[usize],
        dtype: DType,
        data_type: DLDataType,
        place: Place,
    ) -> PyResult<(Self, Memory)> {
        let layout = Layout::contiguous(shape, dtype.size()).or_raise()?;
        let bytes = layout.len() * dtype.size();
        let (address, storage) = match place {
            Place::Host => {
                let mut lines = Vec::<Line>::new();
                lines
                    .try_reserve_exact(bytes.div_ceil(size_of::<Line>()))
                    .map_err(|_| Error::OutOfMemory { bytes, place })
                    .or_raise()?;
                (lines.as_mut_ptr().expose_provenance(), Storage::Host(lines))
            }
            Place::Cuda { ordinal, stream } => {
                let allocation = queue(ordinal, stream)?.allocate(bytes).or_raise()?;
                (allocation.address() as usize, Storage::Gpu(allocation))
            }
        };
        Ok((
            Self {
                storage: Arc::new(storage),
                address,
                shape: shape.to_vec(),
                dtype,
                data_type,
                place,
            },
            Memory { address, dtype, layout, place },
        ))
    }

    fn device(&self) -> DLDevice {
        match self.place {
            Place::Host => DLDevice::CPU,
            Place::Cuda { ordinal, .. } => {
                DLDevice { device_type: DLDeviceType::CUDA, device_id: ordinal as i32 }
            }
        }
    }

    fn managed<M: ManagedTensorBase>(&self) -> PyResult<Managed<M>> {
        let described = Dynamic::compact(&self.shape[..]).initialize_as::<M>(self.storage.clone());
        let mut tensor = described.map_err(|error| PyBufferError::new_err(error.to_string()))?;
        tensor
            .set_data(std::ptr::with_exposed_provenance_mut(self.address))
            .set_dtype(self.data_type)
            .set_device(self.device());
        // SAFETY: the tensor describes the storage, and shares in owning it.
        Ok(unsafe { tensor.finish() })
    }
}

#[pymethods]
impl DLPackArray {
    #[pyo3(signature = (*, stream=None, max_version=None, dl_device=None, copy=None))]
    fn __dlpack__<'py>(
        &self,
        py: Python<'py>,
        stream: Option<&Bound<'py, PyAny>>,
        max_version: Option<(u32, u32)>,
        dl_device: Option<(u32, i32)>,
        copy: Option<bool>,
    ) -> PyResult<Py<PyAny>> {
        let request = ExportRequest::parse(stream, max_version, dl_device, copy)?;
        if let Place::Cuda { ordinal, stream } = self.place {
            let consumer = match request.cuda_stream()? {
                CudaStreamRequest::Omitted
                | CudaStreamRequest::NoSync
                | CudaStreamRequest::LegacyDefault => None,
                CudaStreamRequest::PerThreadDefault => Some(2),
                CudaStreamRequest::Pointer(consumer) => Some(consumer),
            };
            if let Some(consumer) = consumer {
                queue(ordinal, stream)?
                    .record()
                    // SAFETY: DLPack has the consumer pass a live stream.
                    .and_then(|event| unsafe { event.order_before(consumer as _) })
                    .or_raise()?;
            }
        }
        request.export_zero_copy(
            py,
            self.device(),
            DlpackFlags::empty(),
            || self.managed(),
            || self.managed(),
        )
    }

    fn __dlpack_device__(&self) -> (u32, i32) {
        (self.device().device_type.0, self.device().device_id)
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// The name of the type.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.dtype.name()
    }

    fn __repr__(&self) -> String {
        format!(
            "<samebits.DLPackArray of shape {} and dtype {} in {}>",
            Shape(&self.shape),
            self.dtype,
            self.place
        )
    }
}
