//! The library's errors as Python's.

use pyo3::exceptions::{PyIndexError, PyMemoryError, PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use samebits::Error;

pub trait OrRaise<T> {
    fn or_raise(self) -> PyResult<T>;
}

impl<T> OrRaise<T> for samebits::Result<T> {
    #[inline]
    fn or_raise(self) -> PyResult<T> {
        self.map_err(exception)
    }
}

pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error {
        Error::OutputType { .. }
        | Error::IndexType { .. }
        | Error::PlacesType { .. }
        | Error::InputType { .. }
        | Error::ArgumentType { .. }
        | Error::DequantizedType { .. }
        | Error::QuantizedType { .. }
        | Error::MixedTypes { .. } => PyTypeError::new_err(message),
        Error::Index { .. } => PyIndexError::new_err(message),
        Error::InReplay(cause) if matches!(*cause, Error::Index { .. }) => {
            PyIndexError::new_err(message)
        }
        Error::Axis { .. } => axis_error(message),
        Error::OutOfMemory { .. } => PyMemoryError::new_err(message),
        Error::NoGpu { .. } | Error::Capturing | Error::Cuda(_) => PyRuntimeError::new_err(message),
        Error::PeerAccess { .. } => PeerAccessError::new_err(message),
        Error::Join { .. } | Error::Collective(_) | Error::EarlierCollective(_) | Error::Forked => {
            CommunicatorError::new_err(message)
        }
        Error::Allocator(cause) => {
            cause.downcast().map_or_else(|_| PyRuntimeError::new_err(message), |raised| *raised)
        }
        _ => PyValueError::new_err(message),
    }
}

pyo3::create_exception!(
    samebits,
    CommunicatorError,
    PyRuntimeError,
    "Ranks have gone, stalled or disagreed."
);
pyo3::create_exception!(
    samebits,
    PeerAccessError,
    CommunicatorError,
    "The ranks' GPUs cannot share memory."
);
pyo3::import_exception!(numpy.exceptions, AxisError);

/// NumPy's error for an axis out of range, which is a `ValueError` and an `IndexError`.
pub fn axis_error(message: String) -> PyErr {
    AxisError::new_err(message)
}

/// A `TypeError` that says `message` and then what `cause` said.
pub fn type_error_from(py: Python<'_>, message: String, cause: PyErr) -> PyErr {
    let said = cause.value(py).to_string();
    let error =
        PyTypeError::new_err(format!("{message}: {}", said.lines().next().unwrap_or_default()));
    error.set_cause(py, Some(cause));
    error
}

/// The full name of `object`'s type.
pub fn type_name(object: &Bound<'_, PyAny>) -> String {
    object
        .get_type()
        .fully_qualified_name()
        .map_or_else(|_| "object".into(), |name| name.to_string())
}
