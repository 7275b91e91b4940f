//! CuPy arrays.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyTuple;
use samebits::{DType, Layout, Place};

use super::{Framework, numpy, once_imported};
use crate::array::{Array, Memory};
use crate::dtypes;
use crate::errors::OrRaise;

pub struct CuPy {
    ndarray: Py<PyAny>,
    current_stream: Py<PyAny>,
}

pub fn owning(object: &Bound<'_, PyAny>) -> PyResult<Option<&'static CuPy>> {
    static CUPY: PyOnceLock<CuPy> = PyOnceLock::new();
    let py = object.py();
    let cupy = once_imported(&CUPY, intern!(py, "cupy"), |module| {
        Ok(CuPy {
            ndarray: module.getattr("ndarray")?.unbind(),
            current_stream: module.getattr("cuda")?.getattr("get_current_stream")?.unbind(),
        })
    })?;
    let Some(cupy) = cupy else { return Ok(None) };
    Ok(object.is_instance(cupy.ndarray.bind(py))?.then_some(cupy))
}

impl CuPy {
    fn allocate<'py>(
        &'static self,
        like: &Bound<'py, PyAny>,
        layout: Layout,
        dtype: DType,
    ) -> PyResult<Option<Array<'py>>> {
        let py = like.py();
        // CuPy would allocate any descriptor, but of ml_dtypes' it computes only with bfloat16.
        let descriptor =
            numpy::descriptor(py, dtype).filter(|_| dtype.size() > 1 || dtype.format().is_none());
        let Some(descriptor) = descriptor else { return Ok(None) };
        let device = like.getattr(intern!(py, "device"))?;
        device.call_method0(intern!(py, "__enter__"))?;
        let (ndarray, shape) = (self.ndarray.bind(py), PyTuple::new(py, layout.shape())?);
        let mut array = ndarray.call1((&shape, descriptor));
        if layout != Layout::contiguous(layout.shape(), dtype.size()).or_raise()? {
            // CuPy takes strides only together with memory.
            array = array.and_then(|array| {
                ndarray.call1((
                    shape,
                    descriptor,
                    array.getattr("data")?,
                    PyTuple::new(py, layout.strides())?,
                ))
            });
        }
        device.call_method1(intern!(py, "__exit__"), (py.None(), py.None(), py.None()))?;
        self.read(&array?, "the result").map(Some)
    }
}

impl Framework for CuPy {
    fn name(&self) -> &'static str {
        "CuPy"
    }

    fn read<'py>(&'static self, array: &Bound<'py, PyAny>, argument: &str) -> PyResult<Array<'py>> {
        let py = array.py();
        let descriptor =
            array.getattr(intern!(py, "dtype"))?.cast_into::<::numpy::PyArrayDescr>()?;
        let native = ::numpy::PyArrayDescrMethods::is_native_byteorder(&descriptor) != Some(false);
        let dtype = numpy::dtype_of(&descriptor)
            .filter(|_| native)
            .ok_or_else(|| dtypes::unsupported(argument, &descriptor))?;
        let shape: Vec<usize> = array.getattr(intern!(py, "shape"))?.extract()?;
        let strides: Vec<isize> = array.getattr(intern!(py, "strides"))?.extract()?;
        let data = array.getattr(intern!(py, "data"))?;
        let ordinal: usize = data.getattr(intern!(py, "device_id"))?.extract()?;
        let stream = self
            .current_stream
            .bind(py)
            .call1((ordinal,))?
            .getattr(intern!(py, "ptr"))?
            .extract()?;
        let (address, layout) = (
            data.getattr(intern!(py, "ptr"))?.extract()?,
            Layout::new(&shape, &strides).or_raise()?,
        );
        Ok(Array::new(
            array.clone(),
            self,
            Memory { address, dtype, layout, place: Place::Cuda { ordinal, stream } },
        ))
    }

    fn check_out(&self, _: &Bound<'_, PyAny>) -> PyResult<()> {
        Ok(())
    }

    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        layout: Layout,
        dtype: DType,
    ) -> PyResult<Option<Array<'py>>> {
        self.allocate(&like.object, layout, dtype)
    }

    /// The pool works in stream order, but would hand a captured graph's memory out again.
    fn scratch<'py>(
        &'static self,
        like: &Bound<'py, PyAny>,
        _: Place,
        bytes: usize,
        capturing: bool,
    ) -> PyResult<Option<Array<'py>>> {
        if capturing {
            Ok(None)
        } else {
            self.allocate(like, Layout::contiguous(&[bytes], 1).or_raise()?, DType::U8)
        }
    }
}
