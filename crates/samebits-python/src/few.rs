//! Reading a sequence that must be short, such as a shape.

use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::prelude::*;

const MOST: usize = 1 << 16;

/// A `Vec` argument reserves room for the length that its sequence claims, and aborts without it.
pub struct Few<T>(pub Vec<T>);

impl<'py, T: FromPyObjectOwned<'py>> FromPyObject<'_, 'py> for Few<T> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        match object.len() {
            Ok(len) if len > MOST => Err(PyValueError::new_err(format!(
                "the sequence has {len} entries, and may have at most {MOST}"
            ))),
            Err(error) if error.is_instance_of::<PyOverflowError>(object.py()) => {
                Err(PyValueError::new_err(format!("the sequence has more than {MOST} entries")))
            }
            _ => object.extract().map(Self),
        }
    }
}
