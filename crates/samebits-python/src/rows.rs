//! Softmax and the norms.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use samebits::{Device, NormOptions, ReduceOptions, Reduction, View, ViewMut};

use crate::array::{Array, Object};
use crate::axes::Axis;
use crate::errors::OrRaise;
use crate::output::Output;

/// A row function does this many times the work of a sum.
const WORK: usize = 4;

/// The output of `operation`, whose type is as for a mean.
fn output<'py>(
    operation: &'static str,
    x: &Array<'py>,
    shape: &[usize],
    (dtype, out): (Option<Object<'py>>, Option<Object<'py>>),
) -> PyResult<Output<'py>> {
    if x.dtype().format().is_none() {
        return Err(samebits::Error::InputType { operation, input: x.dtype() }).or_raise();
    }
    Output::of_reduction((operation, Reduction::Mean), x.dtype(), x, shape, dtype.as_ref(), out)
}

fn write<'py>(
    x: &Array<'py>,
    output: Output<'py>,
    work: impl FnOnce(&dyn Device, &View, &mut ViewMut) -> samebits::Result<()> + Send,
) -> PyResult<Object<'py>> {
    let input = x.view();
    output.write(x, x.len().saturating_mul(WORK), |device, out| work(device, &input, out))
}

/// e^x over the sum of those along `axis`, as `dtype`, which defaults as for `mean`.
///
/// A row has the same bits in any batch and on any device, within 4 ulp of the real result. A row
/// with a NaN, with +infinity or of only -infinity gives all NaN.
#[pyfunction]
#[pyo3(signature = (x, axis=Axis(-1), *, dtype=None, out=None), text_signature = "(x, axis=-1, *, dtype=None, out=None)")]
pub fn softmax<'py>(
    x: &Object<'py>,
    axis: Axis,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    let output = output("softmax", &x, x.shape(), (dtype, out))?;
    write(&x, output, |device, x, out| device.softmax(x, axis.0, out))
}

/// The logarithm of `softmax`.
#[pyfunction]
#[pyo3(signature = (x, axis=Axis(-1), *, dtype=None, out=None), text_signature = "(x, axis=-1, *, dtype=None, out=None)")]
pub fn log_softmax<'py>(
    x: &Object<'py>,
    axis: Axis,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    let output = output("log_softmax", &x, x.shape(), (dtype, out))?;
    write(&x, output, |device, x, out| device.log_softmax(x, axis.0, out))
}

/// The logarithm of the sum of e^x along `axis`. An empty row gives -infinity.
#[pyfunction]
#[pyo3(signature = (x, axis=Axis(-1), *, keepdims=false, dtype=None, out=None), text_signature = "(x, axis=-1, *, keepdims=False, dtype=None, out=None)")]
pub fn logsumexp<'py>(
    x: &Object<'py>,
    axis: Axis,
    keepdims: bool,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (x, axes) = (Array::read(x, "x")?, [axis.0]);
    let shape =
        ReduceOptions::along(&axes).keepdims(keepdims).output_shape(x.shape()).or_raise()?;
    let output = output("logsumexp", &x, shape.as_ref(), (dtype, out))?;
    write(&x, output, |device, x, out| device.logsumexp(x, axis.0, out))
}

/// The array `argument` of a call on `x`, if it is given.
fn beside<'py>(
    x: &Array<'py>,
    array: Option<Object<'py>>,
    argument: &str,
) -> PyResult<Option<Array<'py>>> {
    array.map(|array| x.read_beside(&array, argument)).transpose()
}

fn options<'a>(eps: &Object<'_>, weight: &'a Option<Array>) -> PyResult<NormOptions<'a>> {
    let number = eps
        .extract()
        .map_err(|_| PyTypeError::new_err(format!("eps is {eps:?}, and must be a number")))?;
    Ok(weight
        .iter()
        .fold(NormOptions::new(number), |options, weight| options.weight(weight.view())))
}

/// x / sqrt(mean(x^2) + eps) * weight along the last axis. A row that is not finite gives all NaN.
///
/// With a `residual`, it normalizes `x + residual` and returns that sum second. With
/// `round_before_weight`, the normalized value is rounded to the dtype of `x` first, as in Llama.
#[pyfunction]
#[pyo3(signature = (x, weight=None, *, eps, residual=None, round_before_weight=false, dtype=None, out=None))]
pub fn rms_norm<'py>(
    x: &Object<'py>,
    weight: Option<Object<'py>>,
    eps: &Object<'py>,
    residual: Option<Object<'py>>,
    round_before_weight: bool,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, x) = (x.py(), Array::read(x, "x")?);
    let (weight, residual) = (beside(&x, weight, "weight")?, beside(&x, residual, "residual")?);
    let options = options(eps, &weight)?.round_before_weight(round_before_weight);
    let output = output("rms_norm", &x, x.shape(), (dtype, out))?;
    let Some(residual) = residual else {
        return write(&x, output, |device, x, out| device.rms_norm(x, &options, out));
    };
    let sum = x.empty(x.shape(), x.dtype())?;
    let (added, mut written) = (residual.view(), sum.view_mut()?);
    let result = write(&x, output, move |device, x, out| {
        device.add_rms_norm(x, &added, &options, out, &mut written)
    })?;
    Ok((result, sum.into_result(&x)?).into_pyobject(py)?.into_any())
}

/// (x - mean) / sqrt(var + eps) * weight + bias along the last axis. A row that is not finite gives
/// all NaN.
#[pyfunction]
#[pyo3(signature = (x, weight=None, bias=None, *, eps, dtype=None, out=None))]
pub fn layer_norm<'py>(
    x: &Object<'py>,
    weight: Option<Object<'py>>,
    bias: Option<Object<'py>>,
    eps: &Object<'py>,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    let (weight, bias) = (beside(&x, weight, "weight")?, beside(&x, bias, "bias")?);
    let options =
        bias.iter().fold(options(eps, &weight)?, |options, bias| options.bias(bias.view()));
    let output = output("layer_norm", &x, x.shape(), (dtype, out))?;
    write(&x, output, |device, x, out| device.layer_norm(x, &options, out))
}
