//! What differs between array libraries. None but NumPy is ever imported by samebits.

mod cupy;
mod dlpack;
pub mod exported;
pub mod numpy;
pub mod torch;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyDict, PyString};
use samebits::{DType, Layout, Place};

use crate::array::Array;

pub trait Framework: Sync {
    /// For messages.
    fn name(&self) -> &'static str;

    /// Sees `object`, or a converted copy of it if it cannot be read as it is.
    fn read<'py>(&'static self, object: &Bound<'py, PyAny>, argument: &str)
    -> PyResult<Array<'py>>;

    /// Checks that `read` sees `out` itself, and that it may be written.
    fn check_out(&self, out: &Bound<'_, PyAny>) -> PyResult<()>;

    /// Tells the framework that `out` has changed.
    fn note_written(&self, _out: &Bound<'_, PyAny>) -> PyResult<()> {
        Ok(())
    }

    /// A new array on the device of `like`, or `None` if there is no such type. `layout` has no
    /// gaps; a framework that cannot follow it uses row-major order.
    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        layout: Layout,
        dtype: DType,
    ) -> PyResult<Option<Array<'py>>>;

    /// The result of a call on `input`, from the written object that `empty` made.
    fn hand_over<'py>(
        &self,
        result: Bound<'py, PyAny>,
        _input: &Array<'py>,
    ) -> PyResult<Bound<'py, PyAny>> {
        Ok(result)
    }

    /// An array of `dtype`, for which `empty` had none, if the framework can make one from its codes.
    fn adopt_codes<'py>(
        &self,
        _codes: &Bound<'py, PyAny>,
        _dtype: DType,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        Ok(None)
    }

    /// GPU memory that keeps the promises of [`samebits::cuda::Allocator`], if the framework has any.
    fn scratch<'py>(
        &'static self,
        _like: &Bound<'py, PyAny>,
        _place: Place,
        _bytes: usize,
        _capturing: bool,
    ) -> PyResult<Option<Array<'py>>> {
        Ok(None)
    }

    /// The type of indices for arrays like `like`.
    fn index_type(&self, _like: &Array<'_>) -> PyResult<DType> {
        Ok(DType::I64)
    }

    /// Whether unsigned integers sum to `int64`.
    fn sums_are_signed(&self) -> bool {
        false
    }
}

pub fn of(object: &Bound<'_, PyAny>) -> PyResult<&'static dyn Framework> {
    Ok(if numpy::owns(object) {
        &numpy::NumPy
    } else if let Some(torch) = torch::owning(object)? {
        torch
    } else if let Some(cupy) = cupy::owning(object)? {
        cupy
    } else if dlpack::owns(object)? {
        &dlpack::DLPack
    } else {
        &numpy::NumPy
    })
}

/// The module `name`, if the program has imported it.
fn imported<'py>(name: &Bound<'py, PyString>) -> PyResult<Option<Bound<'py, PyAny>>> {
    static MODULES: PyOnceLock<Py<PyDict>> = PyOnceLock::new();
    Ok(MODULES
        .import(name.py(), "sys", "modules")?
        .get_item(name)?
        .filter(|module| !module.is_none()))
}

/// What `load` takes from the module `name`, once the program has imported that.
fn once_imported<'a, T>(
    cell: &'a PyOnceLock<T>,
    name: &Bound<'_, PyString>,
    load: impl FnOnce(Bound<'_, PyAny>) -> PyResult<T>,
) -> PyResult<Option<&'a T>> {
    if let Some(loaded) = cell.get(name.py()) {
        return Ok(Some(loaded));
    }
    imported(name)?.map(|module| cell.get_or_try_init(name.py(), || load(module))).transpose()
}
