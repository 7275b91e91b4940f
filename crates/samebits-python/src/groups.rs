//! Cumulative sums, segments and scatters.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use samebits::{Device, Reduction, ScanOptions, View, ViewMut, segments_shape};

use crate::array::{Array, Object};
use crate::axes::Axis;
use crate::errors::OrRaise;
use crate::output::Output;

/// The exact sum of every prefix along `axis`, each rounded once to `dtype`, which defaults as for `sum`.
///
/// Only a vector needs no `axis`. With `exclusive`, each sum leaves out its own element, so the
/// first is +0. With `reverse`, the sums start at the end. `out` may be `x`.
#[pyfunction]
#[pyo3(signature = (x, axis=None, exclusive=false, reverse=false, *, dtype=None, out=None))]
pub fn cumsum<'py>(
    x: &Object<'py>,
    axis: Option<Axis>,
    exclusive: bool,
    reverse: bool,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    if axis.is_none() && x.shape().len() > 1 {
        let axes = x.shape().len();
        return Err(PyValueError::new_err(format!("x has {axes} axes, so axis must name one")));
    }
    let options =
        ScanOptions::along(axis.map_or(0, |axis| axis.0)).exclusive(exclusive).reverse(reverse);
    let output = Output::of_reduction(
        ("cumsum", Reduction::Sum),
        x.dtype(),
        &x,
        x.shape(),
        dtype.as_ref(),
        out,
    )?;
    let input = x.view();
    output.write(&x, x.len(), |device, out| device.cumsum(&input, options, out))
}

fn reduce_segments<'py>(
    operation: (&'static str, Reduction),
    [x, offsets]: [&Object<'py>; 2],
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    let offsets = x.read_beside(offsets, "offsets")?;
    let shape = segments_shape(x.shape(), offsets.shape()).or_raise()?;
    let output =
        Output::of_reduction(operation, x.dtype(), &x, shape.as_ref(), dtype.as_ref(), out)?;
    let (input, offsets, elements) = (x.view(), offsets.view(), x.len().max(output.array.len()));
    output.write(&x, elements, |device, out| {
        device.reduce_segments(operation.1, &input, &offsets, out)
    })
}

/// The exact sum of each `x[offsets[i]:offsets[i + 1]]` along axis 0, rounded once to `dtype`, which
/// defaults as for `sum`.
///
/// The offsets must not decrease, or lie outside 0 to `len(x)`. An empty segment's sum is +0.
#[pyfunction]
#[pyo3(signature = (x, offsets, *, dtype=None, out=None))]
pub fn segment_sum<'py>(
    x: &Object<'py>,
    offsets: &Object<'py>,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    reduce_segments(("segment_sum", Reduction::Sum), [x, offsets], dtype, out)
}

/// Like `segment_sum`, for the `min`. That of an empty segment is the dtype's greatest value.
#[pyfunction]
#[pyo3(signature = (x, offsets, *, out=None))]
pub fn segment_min<'py>(
    x: &Object<'py>,
    offsets: &Object<'py>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    reduce_segments(("segment_min", Reduction::Min), [x, offsets], None, out)
}

/// Like `segment_sum`, for the `max`. That of an empty segment is the dtype's least value.
#[pyfunction]
#[pyo3(signature = (x, offsets, *, out=None))]
pub fn segment_max<'py>(
    x: &Object<'py>,
    offsets: &Object<'py>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    reduce_segments(("segment_max", Reduction::Max), [x, offsets], None, out)
}

/// `add` is given `x`, `index` and `source`. Without `out`, `new` makes an array like `x`.
fn scatter<'py>(
    [x, index, source]: [&Object<'py>; 3],
    out: Option<Object<'py>>,
    new: impl FnOnce(&Array<'py>) -> PyResult<Array<'py>>,
    add: impl FnOnce(&dyn Device, &[View; 3], &mut ViewMut) -> samebits::Result<()> + Send,
) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    let (index, source) = (x.read_beside(index, "index")?, x.read_beside(source, "source")?);
    let output = match out {
        Some(_) => Output::new(&x, x.shape(), None, out, |_| Ok(x.dtype()))?,
        None => new(&x)?.into(),
    };
    let inputs = [&x, &index, &source].map(Array::view);
    let elements = x.len().max(index.len()).max(source.len());
    output.write(&x, elements, |device, out| add(device, &inputs, out))
}

/// `x` with slice `i` of `source` along `axis` added to its slice `index[i]`.
///
/// Each result is the exact sum of its old value and all that lands on it, rounded once, so the
/// order of the indices changes nothing. A negative index is an error. `out` may be `x`.
#[pyfunction]
#[pyo3(signature = (x, index, source, axis=Axis(0), *, out=None), text_signature = "(x, index, source, axis=0, *, out=None)")]
pub fn index_add<'py>(
    x: &Object<'py>,
    index: &Object<'py>,
    source: &Object<'py>,
    axis: Axis,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    scatter(
        [x, index, source],
        out,
        |x| x.empty(x.shape(), x.dtype()),
        |device, [x, index, source], out| device.index_add(x, index, source, axis.0, out),
    )
}

/// Like `index_add`, with an index for each element: for `axis=0`, `source[i, j]` is added to
/// `x[index[i, j], j]`.
#[pyfunction]
#[pyo3(signature = (x, index, source, axis=Axis(0), *, out=None), text_signature = "(x, index, source, axis=0, *, out=None)")]
pub fn scatter_add<'py>(
    x: &Object<'py>,
    index: &Object<'py>,
    source: &Object<'py>,
    axis: Axis,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    scatter(
        [x, index, source],
        out,
        |x| x.row_major(x.shape(), x.dtype()),
        |device, [x, index, source], out| device.scatter_add(x, index, source, axis.0, out),
    )
}
