//! Reading an `axis` argument.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyList, PyTuple};
use samebits::ReduceOptions;

use crate::array::PerAxis;
use crate::errors::axis_error;

/// The axes that were named, or `None` for all.
pub struct Axes(Option<PerAxis<isize>>);

impl Axes {
    pub const ALL: Self = Self(None);

    pub fn last() -> Self {
        Self(Some(PerAxis::from_slice(&[-1])))
    }

    pub fn named(&self) -> Option<&[isize]> {
        self.0.as_deref()
    }

    pub fn options(&self) -> ReduceOptions<'_> {
        self.named().map_or_else(ReduceOptions::default, ReduceOptions::along)
    }
}

impl<'py> FromPyObject<'_, 'py> for Axes {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let one = |axis: &Bound<'py, PyAny>| {
            index(axis, &object, "None, an integer or a tuple of integers")
        };
        Ok(Self(if object.is_none() {
            None
        } else if object.is_instance_of::<PyTuple>() || object.is_instance_of::<PyList>() {
            Some(object.try_iter()?.map(|axis| one(&axis?)).collect::<PyResult<_>>()?)
        } else {
            Some(PerAxis::from_slice(&[one(&object)?]))
        }))
    }
}

/// One axis.
pub struct Axis(pub isize);

impl<'py> FromPyObject<'_, 'py> for Axis {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        index(&object, &object, "an integer").map(Self)
    }
}

/// Reads `axis`, which is `argument` or a part of it.
fn index(axis: &Bound<'_, PyAny>, argument: &Bound<'_, PyAny>, allowed: &str) -> PyResult<isize> {
    match axis.extract::<isize>() {
        Ok(index) if !axis.is_instance_of::<PyBool>() => Ok(index),
        Err(error) if error.is_instance_of::<PyOverflowError>(axis.py()) => {
            Err(axis_error(format!("axis {axis} is out of range")))
        }
        _ => Err(PyTypeError::new_err(format!("axis is {argument:?}, and must be {allowed}"))),
    }
}
