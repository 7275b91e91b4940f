//! The reductions.

use pyo3::prelude::*;
use samebits::{DType, Encoding, Reduction};

use crate::array::{Array, Object};
use crate::call::{self, Output};
use crate::dtypes;
use crate::errors::OrRaise;

fn reduce<'py>(
    reduction: Reduction,
    x: &Object<'py>,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    let dtype = dtype.as_ref().map(dtypes::parse).transpose()?;
    let output = Output::new(&x, &[], dtype, out, |asked| {
        let default = match (reduction, x.dtype().encoding()) {
            (Reduction::Sum, Encoding::Unsigned(_)) if x.framework.sums_are_signed() => DType::I64,
            _ => reduction.default_output(x.dtype()),
        };
        let dtype = asked.unwrap_or(default);
        reduction.check_output(x.dtype(), dtype).or_raise().map(|()| dtype)
    })?;
    let (input, mut result) = (x.view(), output.array.view_mut()?);
    call::run(&x, input.layout().len(), move |device| {
        device.reduce(reduction, &input, &mut result)
    })?;
    output.finish(&x)
}

/// The exact sum of all elements, rounded once to `dtype`.
///
/// `dtype` defaults to that of `out`, else to the input's for floats of 16 bits or more, to
/// float32 for narrower floats, and to 64 bits for integers, which wrap.
#[pyfunction]
#[pyo3(signature = (x, *, dtype=None, out=None))]
pub fn sum<'py>(
    x: &Object<'py>,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    reduce(Reduction::Sum, x, dtype, out)
}

/// The exact mean of all elements, rounded once to `dtype`; NaN if there are none.
///
/// `dtype` defaults as for `sum`, but to float64 for integers.
#[pyfunction]
#[pyo3(signature = (x, *, dtype=None, out=None))]
pub fn mean<'py>(
    x: &Object<'py>,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    reduce(Reduction::Mean, x, dtype, out)
}

/// The least element. NaN wins, and -0 is less than +0.
#[pyfunction]
#[pyo3(signature = (x, *, out=None))]
pub fn min<'py>(x: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    reduce(Reduction::Min, x, None, out)
}

/// The greatest element. NaN wins, and +0 is greater than -0.
#[pyfunction]
#[pyo3(signature = (x, *, out=None))]
pub fn max<'py>(x: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    reduce(Reduction::Max, x, None, out)
}

/// Whether any element is -0.
#[pyfunction]
#[pyo3(signature = (x, *, out=None))]
pub fn has_negative_zero<'py>(x: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    let output = Output::new(&x, &[], None, out, |_| Ok(DType::Bool))?;
    let (input, mut result) = (x.view(), output.array.view_mut()?);
    call::run(&x, input.layout().len(), move |device| {
        device.has_negative_zero(&input, &mut result)
    })?;
    output.finish(&x)
}
