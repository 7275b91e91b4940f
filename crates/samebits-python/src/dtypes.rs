//! Reading a `dtype` argument.

use numpy::PyArrayDescr;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use samebits::DType;

use crate::frameworks;

/// Takes a type's name, a PyTorch dtype, or anything that `numpy.dtype` takes.
pub fn parse(dtype: &Bound<'_, PyAny>) -> PyResult<DType> {
    let named = || DType::from_name(dtype.cast::<PyString>().ok()?.to_str().ok()?);
    let of_numpy = || {
        frameworks::numpy::dtype_of(
            &PyArrayDescr::new(dtype.py(), dtype).ok().filter(|_| !dtype.is_none())?,
        )
    };
    named().or_else(|| frameworks::torch::dtype_named_by(dtype)).or_else(of_numpy).ok_or_else(
        || {
            let names: Vec<_> = DType::ALL.iter().map(|dtype| dtype.name()).collect();
            PyTypeError::new_err(format!(
                "dtype is {dtype:?}, and must be one of {}",
                names.join(", ")
            ))
        },
    )
}

/// The unsigned integer type that can carry the codes of `dtype`.
pub fn carrier(dtype: DType) -> DType {
    [DType::U8, DType::U16, DType::U32, DType::U64][dtype.size().ilog2() as usize]
}

pub fn unsupported(argument: &str, dtype: impl std::fmt::Display) -> PyErr {
    PyTypeError::new_err(format!("{argument} has dtype {dtype}, which samebits does not support"))
}
