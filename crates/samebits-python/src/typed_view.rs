//! Integer arrays that stand for a type that their framework lacks.

use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};
use samebits::DType;

use crate::array::Array;
use crate::dtypes;

/// An integer array read as another type. `view` makes these, and calls return one where the
/// framework lacks the result's type.
#[pyclass(frozen, name = "View", module = "samebits")]
pub struct TypedView {
    /// The array that holds the codes.
    #[pyo3(get)]
    pub array: Py<PyAny>,
    pub dtype: DType,
}

#[pymethods]
impl TypedView {
    #[new]
    fn new(array: Bound<'_, PyAny>, dtype: &Bound<'_, PyAny>) -> PyResult<Self> {
        let dtype = dtypes::parse(dtype)?;
        let codes = match array.cast_exact::<Self>() {
            Ok(view) => view.get().array.bind(array.py()).clone(),
            Err(_) => array,
        };
        let read = Array::read(&codes, "x")?.carrying(dtype, "x")?;
        // An array that is converted for each call must stay the caller's own, or writes would be lost.
        Ok(Self {
            array: if codes.hasattr("shape")? { codes } else { read.object }.unbind(),
            dtype,
        })
    }

    /// The name of the type.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.dtype.name()
    }

    /// The shape of the array.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.array.bind(py).getattr("shape")
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!("samebits.view({}, '{}')", self.array.bind(py).repr()?, self.dtype))
    }

    fn __getnewargs__(&self) -> (&Py<PyAny>, &'static str) {
        (&self.array, self.dtype.name())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.array)
    }
}

/// Reads the integer array `x` as codes of `dtype`, a type of the same size, without a copy.
#[pyfunction]
pub fn view(x: Bound<'_, PyAny>, dtype: &Bound<'_, PyAny>) -> PyResult<TypedView> {
    TypedView::new(x, dtype)
}
