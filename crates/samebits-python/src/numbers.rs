//! Reading a number without rounding it.

use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyInt};
use samebits::Scalar;

use crate::array::Object;
use crate::frameworks::numpy;

/// The exact value of `object`, if it is a Python or NumPy number.
pub fn number(object: &Object<'_>) -> PyResult<Option<Scalar>> {
    if numpy::owns(object) {
        Ok(None)
    } else if let Ok(float) = object.cast::<PyFloat>() {
        Ok(Some(float.value().into()))
    } else if let Ok(integer) = object.cast::<PyInt>() {
        integer
            .extract::<i64>()
            .map_or_else(|_| wide_integer(integer), |integer| Ok(integer.into()))
            .map(Some)
    } else {
        numpy::scalar(object)
    }
}

fn wide_integer(integer: &Bound<'_, PyInt>) -> PyResult<Scalar> {
    let len = integer.call_method0("bit_length")?.extract::<usize>()?.div_ceil(8);
    let magnitude: Vec<u8> = integer.abs()?.call_method1("to_bytes", (len, "little"))?.extract()?;
    Ok(Scalar::from_integer(integer.lt(0)?, &magnitude))
}
