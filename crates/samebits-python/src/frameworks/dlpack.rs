//! JAX arrays and any others with DLPack. GPU work on them runs on the default stream.

use dlpark::ffi::{DLDataType, DLDataTypeCode as Code, DLDevice, DLDeviceType};
use dlpark::python::consumer::stream;
use dlpark::python::{DlpackStream, ImportRequest, StreamArg, from_dlpack};
use dlpark::{DlpackFlags, TensorRef};
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use samebits::{DType, Layout, Place};

use super::exported::DLPackArray;
use super::{Framework, imported, numpy};
use crate::array::{Array, Memory, layout_in_elements};
use crate::dtypes;
use crate::errors::{type_error_from, type_name};
use crate::lease::Lease;

/// DLPack's description of `dtype`, if it has one.
pub fn data_type(dtype: DType) -> Option<DLDataType> {
    let code = match dtype {
        DType::Bool => Code::BOOL,
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => Code::INT,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => Code::UINT,
        DType::F64 | DType::F32 | DType::F16 => Code::FLOAT,
        DType::BF16 => Code::BFLOAT,
        DType::F8E4M3Fn => Code::FLOAT8_E4M3FN,
        DType::F8E5M2 => Code::FLOAT8_E5M2,
        DType::F8E4M3Fnuz => Code::FLOAT8_E4M3FNUZ,
        DType::F8E5M2Fnuz => Code::FLOAT8_E5M2FNUZ,
        DType::F8E4M3B11Fnuz => Code::FLOAT8_E4M3B11FNUZ,
        DType::F8E4M3 => Code::FLOAT8_E4M3,
        DType::F8E3M4 => Code::FLOAT8_E3M4,
        DType::F8E8M0Fnu => Code::FLOAT8_E8M0FNU,
        DType::F6E2M3Fn => Code::FLOAT6_E2M3FN,
        DType::F6E3M2Fn => Code::FLOAT6_E3M2FN,
        DType::F4E2M1Fn => Code::FLOAT4_E2M1FN,
        _ => return None,
    };
    Some(DLDataType {
        code,
        bits: dtype.format().map_or(8 * dtype.size() as u8, |format| format.bits() as u8),
        lanes: 1,
    })
}

/// The type that `described` is. Elements of fewer than 8 bits must be `padded` to a byte each.
fn dtype_of(described: DLDataType, padded: bool) -> Option<DType> {
    let same = |own: DLDataType| {
        (own.code, own.bits, own.lanes) == (described.code, described.bits, described.lanes)
    };
    DType::ALL
        .iter()
        .copied()
        .find(|&dtype| data_type(dtype).is_some_and(same))
        .filter(|_| padded || described.bits >= 8)
}

fn place(device: DLDevice, stream: usize, argument: &str) -> PyResult<Place> {
    match device.device_type {
        DLDeviceType::CPU | DLDeviceType::CUDAHOST => Ok(Place::Host),
        DLDeviceType::CUDA | DLDeviceType::CUDAMANAGED => {
            Ok(Place::Cuda { ordinal: device.device_id as usize, stream })
        }
        DLDeviceType(other) => Err(PyTypeError::new_err(format!(
            "{argument} is on a device of DLPack type {other}, not on a CPU or a CUDA GPU"
        ))),
    }
}

pub fn memory(tensor: &TensorRef, dtype: DType, stream: usize, argument: &str) -> PyResult<Memory> {
    let (place, layout) = (
        place(tensor.device(), stream, argument)?,
        layout_in_elements(tensor.shape(), tensor.strides(), dtype)?,
    );
    if tensor.data_ptr().is_null() && !layout.is_empty() {
        return Err(PyTypeError::new_err(format!("{argument} has elements but no memory")));
    }
    Ok(Memory {
        address: tensor.data_ptr().expose_provenance().wrapping_add(tensor.byte_offset() as usize),
        dtype,
        layout,
        place,
    })
}

struct DefaultStream;

// SAFETY: the argument names the stream that the work runs on.
unsafe impl DlpackStream for DefaultStream {
    fn as_python_arg(&self, _: Python<'_>, _: DLDevice) -> PyResult<StreamArg> {
        Ok(stream::cuda(std::ptr::null_mut()))
    }
}

pub struct DLPack;

pub fn owns(object: &Bound<'_, PyAny>) -> PyResult<bool> {
    object.hasattr(intern!(object.py(), "__dlpack__"))
}

/// The `jax` module, if `object` is its array.
fn jax_owning<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    let Some(jax) = imported(intern!(object.py(), "jax"))? else { return Ok(None) };
    Ok(object.is_instance(&jax.getattr(intern!(object.py(), "Array"))?)?.then_some(jax))
}

/// Whether `array` is from JAX without its x64 mode.
fn lacks_64_bits(array: &Array<'_>) -> PyResult<bool> {
    let Some(jax) = jax_owning(&array.object)? else { return Ok(false) };
    Ok(!jax.getattr("config")?.getattr("jax_enable_x64")?.is_truthy()?)
}

/// JAX packs FP4 on some devices and does not tell DLPack which, so its codes travel as bytes.
fn jax_bitcast<'py>(
    jax: &Bound<'py, PyAny>,
    array: &Bound<'py, PyAny>,
    dtype: &str,
) -> PyResult<Bound<'py, PyAny>> {
    jax.getattr("lax")?.call_method1("bitcast_convert_type", (array, dtype))
}

/// What takes in results for `input`: its own library if that says how, else NumPy on the CPU.
enum Receiver<'py> {
    Namespace(Bound<'py, PyAny>),
    NumPy,
    Nobody,
}

fn receiver<'py>(input: &Array<'py>) -> PyResult<Receiver<'py>> {
    Ok(match input.object.getattr_opt(intern!(input.object.py(), "__array_namespace__"))? {
        Some(namespace) => Receiver::Namespace(namespace.call0()?),
        None if input.memory.place == Place::Host => Receiver::NumPy,
        None => Receiver::Nobody,
    })
}

impl Framework for DLPack {
    fn name(&self) -> &'static str {
        "DLPack"
    }

    fn read<'py>(
        &'static self,
        object: &Bound<'py, PyAny>,
        argument: &str,
    ) -> PyResult<Array<'py>> {
        let jax = jax_owning(object)?;
        if let Some(jax) = &jax
            && object.getattr(intern!(object.py(), "dtype"))?.eq(DType::F4E2M1Fn.name())?
        {
            let codes = jax_bitcast(jax, object, "uint4")?.call_method1("astype", ("uint8",))?;
            let mut array = self.read(&codes, argument)?;
            array.memory.dtype = DType::F4E2M1Fn;
            return Ok(array);
        }
        let refused = |cause| {
            type_error_from(
                object.py(),
                format!("{argument} is a {} that cannot be shared by DLPack", type_name(object)),
                cause,
            )
        };
        let request = ImportRequest::new(object.as_borrowed()).map_err(refused)?;
        let on_gpu =
            request.device().map_or(Ok(Place::Host), |device| place(device, 0, argument))?
                != Place::Host;
        let imported = if !on_gpu && jax.is_some() {
            // JAX numbers its CPU devices in the capsule alone, which a request takes for a fault.
            object
                .call_method0(intern!(object.py(), "__dlpack__"))
                .and_then(|capsule| from_dlpack(capsule.as_borrowed(), None, None))
        } else {
            request.import(on_gpu.then_some(&DefaultStream), None)
        };
        let imported = imported.map_err(refused)?;
        let tensor = imported
            .validate()
            .map_err(|error| PyTypeError::new_err(format!("{argument}: {error}")))?;
        let DLDataType { code: Code(code), bits, lanes } = tensor.dtype();
        let dtype = dtype_of(
            tensor.dtype(),
            imported.flags().contains(DlpackFlags::IS_SUBBYTE_TYPE_PADDED),
        )
        .ok_or_else(|| {
            let described = format!("(DLPack code {code}, {bits} bits, {lanes} lanes)");
            dtypes::unsupported(
                argument,
                object.getattr("dtype").map_or(described, |dtype| dtype.to_string()),
            )
        })?;
        let mut array = Array::new(object.clone(), self, memory(&tensor, dtype, 0, argument)?);
        array.lease = Some(Lease::new(imported.into_deleter(), array.memory.place));
        Ok(array)
    }

    fn check_out(&self, out: &Bound<'_, PyAny>) -> PyResult<()> {
        Err(PyTypeError::new_err(format!(
            "out is a {}, but only NumPy, PyTorch and CuPy arrays can be written",
            type_name(out)
        )))
    }

    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        layout: Layout,
        dtype: DType,
    ) -> PyResult<Option<Array<'py>>> {
        if matches!(receiver(like)?, Receiver::NumPy) {
            return numpy::NumPy.empty(like, layout, dtype);
        }
        if dtype.size() == 8 && lacks_64_bits(like)? {
            return Err(PyTypeError::new_err(format!(
                "the result has dtype {dtype}, which JAX would truncate: pass a narrower dtype, or set jax_enable_x64"
            )));
        }
        // Consumers disagree on whether elements of fewer than 8 bits are packed.
        let Some(data_type) = data_type(dtype).filter(|data_type| data_type.bits >= 8) else {
            return Ok(None);
        };
        let (exported, memory) =
            DLPackArray::allocate(layout.shape(), dtype, data_type, like.memory.place)?;
        Ok(Some(Array::new(Bound::new(like.object.py(), exported)?.into_any(), self, memory)))
    }

    fn index_type(&self, like: &Array<'_>) -> PyResult<DType> {
        Ok(if lacks_64_bits(like)? { DType::I32 } else { DType::I64 })
    }

    fn hand_over<'py>(
        &self,
        result: Bound<'py, PyAny>,
        input: &Array<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        match receiver(input)? {
            Receiver::Namespace(namespace) => {
                let result =
                    namespace.call_method1(intern!(result.py(), "from_dlpack"), (result,))?;
                let Some(jax) = jax_owning(&input.object)? else { return Ok(result) };
                let [own, wanted] = [&result, &input.object]
                    .map(|array| array.getattr(intern!(array.py(), "device")));
                let wanted = wanted?;
                if own?.eq(&wanted)? {
                    Ok(result)
                } else {
                    jax.call_method1("device_put", (result, wanted))
                }
            }
            Receiver::NumPy => numpy::NumPy.hand_over(result, input),
            Receiver::Nobody => Ok(result),
        }
    }

    fn adopt_codes<'py>(
        &self,
        codes: &Bound<'py, PyAny>,
        dtype: DType,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let jax = jax_owning(codes)?.filter(|_| dtype == DType::F4E2M1Fn);
        jax.map(|jax| jax_bitcast(&jax, &codes.call_method1("astype", ("uint4",))?, dtype.name()))
            .transpose()
    }
}
