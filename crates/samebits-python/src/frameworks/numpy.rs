//! NumPy and ml_dtypes arrays, and whatever NumPy converts: scalars, lists and buffers.

use numpy::npyffi::{NPY_ARRAY_WRITEABLE, NpyTypes, PY_ARRAY_API, get_type_object};
use numpy::{PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use samebits::{DType, Encoding, Layout, Place, Scalar};

use super::Framework;
use crate::array::{Array, Memory};
use crate::dtypes;
use crate::errors::{OrRaise, type_name};

pub struct NumPy;

pub fn owns(object: &Bound<'_, PyAny>) -> bool {
    object.is_instance_of::<PyUntypedArray>()
}

/// The value of `object`, if it is a NumPy scalar of a supported type.
pub fn scalar(object: &Bound<'_, PyAny>) -> PyResult<Option<Scalar>> {
    static GENERIC: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if !object.get_type().is_subclass(GENERIC.import(object.py(), "numpy", "generic")?)? {
        return Ok(None);
    }
    let Some(dtype) = dtype_of(object.getattr("dtype")?.cast()?) else { return Ok(None) };
    let bytes: Vec<u8> = object.call_method0("tobytes")?.extract()?;
    Ok(Some(Scalar::from_code(
        dtype,
        bytes.iter().rfold(0, |code, &byte| code << 8 | u64::from(byte)),
    )))
}

pub fn dtype_of(descriptor: &Bound<'_, PyArrayDescr>) -> Option<DType> {
    const FIRST_USER_TYPE: i32 = 256;
    if descriptor.num() >= FIRST_USER_TYPE {
        return DType::from_name(descriptor.typeobj().name().ok()?.to_str().ok()?);
    }
    let size = descriptor.itemsize() as u32;
    let encoding = match (descriptor.kind(), size) {
        (b'f', 8) => return Some(DType::F64),
        (b'f', 4) => return Some(DType::F32),
        (b'f', 2) => return Some(DType::F16),
        (b'b', _) => Encoding::Bool,
        (b'i', _) => Encoding::Signed(size),
        (b'u', _) => Encoding::Unsigned(size),
        _ => return None,
    };
    DType::ALL.iter().copied().find(|dtype| dtype.encoding() == encoding)
}

/// NumPy's or ml_dtypes' descriptor of `dtype`, if either has one.
pub fn descriptor(py: Python<'_>, dtype: DType) -> Option<&Bound<'_, PyArrayDescr>> {
    static DESCRIPTORS: [PyOnceLock<Option<Py<PyArrayDescr>>>; DType::ALL.len()] =
        [const { PyOnceLock::new() }; DType::ALL.len()];
    let find = || {
        let from_ml_dtypes =
            |_| PyArrayDescr::new(py, py.import("ml_dtypes")?.getattr(dtype.name())?);
        PyArrayDescr::new(py, dtype.name()).or_else(from_ml_dtypes).ok().map(Bound::unbind)
    };
    DESCRIPTORS[dtype as usize].get_or_init(py, find).as_ref().map(|descriptor| descriptor.bind(py))
}

fn convert<'py>(
    object: &Bound<'py, PyAny>,
    argument: &str,
) -> PyResult<Bound<'py, PyUntypedArray>> {
    static AS_ARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let array =
        AS_ARRAY.import(object.py(), "samebits._convert", "as_array")?.call1((object, argument))?;
    let array: Bound<PyUntypedArray> = array.cast_into()?;
    if dtype_of(&array.dtype()).is_none() && !owns(object) {
        let (name, dtype) = (type_name(object), array.dtype());
        return Err(PyTypeError::new_err(format!(
            "{argument} is a {name} that NumPy reads as {dtype}, not as numbers that samebits supports"
        )));
    }
    Ok(array)
}

fn is_swapped(array: &Bound<'_, PyUntypedArray>) -> bool {
    array.dtype().is_native_byteorder() == Some(false)
}

#[inline]
fn see<'py>(array: Bound<'py, PyUntypedArray>, dtype: DType, layout: Layout) -> Array<'py> {
    // SAFETY: the object is a live array.
    let address = unsafe { (*array.as_array_ptr()).fields.data }.expose_provenance();
    Array::new(array.into_any(), &NumPy, Memory { address, dtype, layout, place: Place::Host })
}

impl Framework for NumPy {
    fn name(&self) -> &'static str {
        "NumPy"
    }

    fn read<'py>(
        &'static self,
        object: &Bound<'py, PyAny>,
        argument: &str,
    ) -> PyResult<Array<'py>> {
        let mut array = object
            .cast_exact::<PyUntypedArray>()
            .map_or_else(|_| convert(object, argument), |array| Ok(array.clone()))?;
        let descriptor = array.dtype();
        let dtype =
            dtype_of(&descriptor).ok_or_else(|| dtypes::unsupported(argument, &descriptor))?;
        if is_swapped(&array) {
            let native = descriptor.call_method1("newbyteorder", ("=",))?;
            array = array.call_method0("byteswap")?.call_method1("view", (native,))?.cast_into()?;
        }
        let layout = Layout::new(array.shape(), array.strides()).or_raise()?;
        Ok(see(array, dtype, layout))
    }

    fn check_out(&self, out: &Bound<'_, PyAny>) -> PyResult<()> {
        let array = out.cast::<PyUntypedArray>().map_err(|_| {
            PyTypeError::new_err(format!("out is a {}, not a NumPy array", type_name(out)))
        })?;
        // SAFETY: the object is a live array.
        if unsafe { (*array.as_array_ptr()).fields.flags } & NPY_ARRAY_WRITEABLE == 0 {
            return Err(PyValueError::new_err("out is read-only"));
        }
        if is_swapped(array) {
            return Err(PyValueError::new_err(format!(
                "out has dtype {}, which is not in this machine's byte order",
                array.dtype()
            )));
        }
        Ok(())
    }

    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        layout: Layout,
        dtype: DType,
    ) -> PyResult<Option<Array<'py>>> {
        let py = like.object.py();
        let Some(descriptor) = descriptor(py, dtype) else { return Ok(None) };
        let (shape, no_data, no_base) =
            (layout.shape(), std::ptr::null_mut(), std::ptr::null_mut());
        // SAFETY: the strides have no gaps, so they stay in the memory that NumPy allocates. The call
        // only reads those and the shape, takes over the descriptor's reference, and returns a new
        // array or null.
        let array = unsafe {
            let (class, descriptor) =
                (get_type_object(py, NpyTypes::PyArray_Type), descriptor.clone().into_dtype_ptr());
            let array = PY_ARRAY_API.PyArray_NewFromDescr(
                py,
                class,
                descriptor,
                shape.len() as i32,
                shape.as_ptr().cast::<isize>().cast_mut(),
                layout.strides().as_ptr().cast_mut(),
                no_data,
                0,
                no_base,
            );
            Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked()
        };
        Ok(Some(see(array, dtype, layout)))
    }

    /// A result without axes is a scalar, as NumPy's own are.
    fn hand_over<'py>(
        &self,
        result: Bound<'py, PyAny>,
        _: &Array<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = result.py();
        // SAFETY: `empty` made an array; the call takes over that reference and returns a new one.
        unsafe {
            Bound::from_owned_ptr_or_err(
                py,
                PY_ARRAY_API.PyArray_Return(py, result.into_ptr().cast()),
            )
        }
    }
}
