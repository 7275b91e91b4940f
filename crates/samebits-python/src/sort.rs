//! Sorts and top-k.

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyBool;
use samebits::SortOptions;

use crate::array::{Array, Object};
use crate::axes::Axis;
use crate::call;
use crate::errors::OrRaise;
use crate::output::Output;

/// The elements in order along `axis`.
///
/// Equal elements keep their order, in either direction. -0 is less than +0. All NaNs are equal
/// and greater than +infinity, and keep their bits. `out` may be `x`.
#[pyfunction]
#[pyo3(signature = (x, axis=Axis(-1), descending=false, *, out=None), text_signature = "(x, axis=-1, descending=False, *, out=None)")]
pub fn sort<'py>(
    x: &Object<'py>,
    axis: Axis,
    descending: bool,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, options) = (Array::read(x, "x")?, SortOptions::along(axis.0).descending(descending));
    let output = Output::new(&x, x.shape(), None, out, |_| Ok(x.dtype()))?;
    let input = x.view();
    output.write(&x, x.len(), |device, out| device.sort(&input, options, out))
}

/// The indices that put `x` in the order of `sort`.
#[pyfunction]
#[pyo3(signature = (x, axis=Axis(-1), descending=false, *, out=None), text_signature = "(x, axis=-1, descending=False, *, out=None)")]
pub fn argsort<'py>(
    x: &Object<'py>,
    axis: Axis,
    descending: bool,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, options) = (Array::read(x, "x")?, SortOptions::along(axis.0).descending(descending));
    let output = Output::new(&x, x.shape(), None, out, |asked| {
        asked.map_or_else(|| x.framework.index_type(&x), Ok)
    })?;
    let input = x.view();
    output.write(&x, x.len(), |device, out| device.argsort(&input, options, out))
}

/// The `keys` in the order of `sort`, and the `values`, of that shape and any dtype, moved alike.
#[pyfunction]
#[pyo3(signature = (keys, values, axis=Axis(-1), descending=false), text_signature = "(keys, values, axis=-1, descending=False)")]
pub fn sort_by_key<'py>(
    keys: &Object<'py>,
    values: &Object<'py>,
    axis: Axis,
    descending: bool,
) -> PyResult<(Object<'py>, Object<'py>)> {
    let keys = Array::read(keys, "keys")?;
    let values = keys.read_beside(values, "values")?;
    let options = SortOptions::along(axis.0).descending(descending);
    let (sorted, moved) =
        (keys.empty(keys.shape(), keys.dtype())?, values.empty(values.shape(), values.dtype())?);
    let (inputs, mut first, mut second) =
        ([keys.view(), values.view()], sorted.view_mut()?, moved.view_mut()?);
    call::run(&keys, keys.len(), move |device| {
        device.sort_by_key(&inputs[0], &inputs[1], options, &mut first, &mut second)
    })?;
    Ok((sorted.into_result(&keys)?, moved.into_result(&values)?))
}

fn count(k: &Object<'_>) -> PyResult<usize> {
    match k.extract::<usize>() {
        Ok(count) if !k.is_instance_of::<PyBool>() => Ok(count),
        Err(error) if error.is_instance_of::<PyOverflowError>(k.py()) => {
            Err(PyValueError::new_err(format!(
                "k is {k}, and must be from 0 to the length of the axis"
            )))
        }
        _ => Err(PyTypeError::new_err(format!("k is {k:?}, and must be an integer"))),
    }
}

/// The `k` largest elements along `axis`, or the smallest, and their indices.
///
/// They are the first `k` of `sort` and `argsort`, descending if `largest`.
#[pyfunction]
#[pyo3(signature = (x, k, axis=Axis(-1), largest=true), text_signature = "(x, k, axis=-1, largest=True)")]
pub fn topk<'py>(
    x: &Object<'py>,
    k: &Object<'py>,
    axis: Axis,
    largest: bool,
) -> PyResult<(Object<'py>, Object<'py>)> {
    let (x, options) = (Array::read(x, "x")?, SortOptions::along(axis.0).descending(largest));
    let k = count(k)?;
    let shape = options.top_shape(x.shape(), k).or_raise()?;
    let (top, indices) = (
        x.empty(shape.as_ref(), x.dtype())?,
        x.empty(shape.as_ref(), x.framework.index_type(&x)?)?,
    );
    let (input, mut first, mut second) = (x.view(), top.view_mut()?, indices.view_mut()?);
    call::run(&x, x.len(), move |device| device.topk(&input, k, options, &mut first, &mut second))?;
    Ok((top.into_result(&x)?, indices.into_result(&x)?))
}
