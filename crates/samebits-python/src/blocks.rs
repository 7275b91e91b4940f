//! Block quantization.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3::{PyTraverseError, PyVisit};
use samebits::inspect::Shape;
use samebits::{
    BlockFormat, Cpu, DType, Device, Elementwise, Operand, Overflow, Place, ScaleRounding, Scaling,
    quantized_shapes,
};

use crate::array::{Array, Object};
use crate::call;
use crate::dtypes;
use crate::errors::OrRaise;
use crate::few::Few;
use crate::frameworks::torch;
use crate::numbers::number;
use crate::output::Output;

/// The one of `choices` called `name`.
fn named<T: Copy>(
    argument: &str,
    name: &str,
    choices: &[T],
    name_of: fn(T) -> &'static str,
) -> PyResult<T> {
    choices.iter().copied().find(|&choice| name_of(choice) == name).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&choice| name_of(choice)).collect();
        PyValueError::new_err(format!(
            "{argument} is {name:?}, and must be one of {}",
            names.join(", ")
        ))
    })
}

fn parse_format(name: &str) -> PyResult<BlockFormat> {
    named("format", name, BlockFormat::ALL, BlockFormat::name)
}

/// A number or an array of one element, rounded once to `f32`.
fn parse_tensor_scale(object: &Object<'_>) -> PyResult<f32> {
    if let Some(code) = number(object)?.and_then(|scalar| scalar.code(DType::F32)) {
        return Ok(f32::from_bits(code as u32));
    }
    let array = Array::read(object, "tensor_scale")?;
    if !array.shape().is_empty() {
        return Err(PyValueError::new_err(format!(
            "tensor_scale has shape {}, and must have no axes",
            Shape(array.shape())
        )));
    }
    let from_gpu = (array.memory.place != Place::Host)
        .then(|| object.extract::<f64>().map(|value| [value]))
        .transpose()?;
    let (source, mut scale) =
        (from_gpu.as_ref().map_or_else(|| array.view().into(), Operand::from), [0.0_f32]);
    Cpu::current()
        .elementwise(&Elementwise::Cast(Overflow::NonFinite), &source, &mut (&mut scale[..]).into())
        .or_raise()?;
    Ok(scale[0])
}

/// An array in a block format, as `quantize` returns it. Make one to dequantize stored arrays.
#[pyclass(frozen, module = "samebits")]
pub struct Quantized {
    format: BlockFormat,
    shape: Vec<usize>,
    /// The elements' codes, as bytes. FP4 has two to a byte, the even index in the low nibble.
    #[pyo3(get)]
    data: Py<PyAny>,
    /// The code of each block's scale, as a byte: E8M0 for MX, and E4M3 for NVFP4.
    #[pyo3(get)]
    scales: Py<PyAny>,
    /// NVFP4's scale for the whole array, a float32 without axes; None for MX.
    #[pyo3(get)]
    tensor_scale: Option<Py<PyAny>>,
}

#[pymethods]
impl Quantized {
    #[new]
    #[pyo3(signature = (format, shape, data, scales, tensor_scale=None))]
    fn new(
        py: Python<'_>,
        format: &str,
        shape: Few<i64>,
        data: Py<PyAny>,
        scales: Py<PyAny>,
        tensor_scale: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let Few(shape) = shape;
        let lengths = shape.iter().map(|&len| usize::try_from(len)).collect::<Result<_, _>>();
        let Ok(shape) = lengths else {
            let shape = PyTuple::new(py, shape)?;
            return Err(PyValueError::new_err(format!(
                "shape is {shape}, and must not have a negative length"
            )));
        };
        Ok(Self { format: parse_format(format)?, shape, data, scales, tensor_scale })
    }

    /// The name of the block format.
    #[getter]
    fn format(&self) -> &'static str {
        self.format.name()
    }

    /// The shape of the array that this stands for.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    fn __repr__(&self) -> String {
        format!("<samebits.Quantized of shape {} in {}>", Shape(&self.shape), self.format.name())
    }

    fn __getnewargs__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        (self.format.name(), &self.shape, &self.data, &self.scales, &self.tensor_scale)
            .into_pyobject(py)
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.data).and(visit.call(&self.scales)).and(visit.call(&self.tensor_scale))
    }
}

/// Quantizes the floats of `x` in blocks along its last axis.
///
/// `format` is "mxfp8_e4m3", "mxfp8_e5m2", "mxfp6_e2m3", "mxfp6_e3m2", "mxfp4" or "nvfp4".
/// `scale_rounding` is "ceil", or the default: "floor" for MX and "nearest" for NVFP4.
/// NVFP4's `tensor_scale` defaults to the largest finite magnitude / 2688.
#[pyfunction]
#[pyo3(signature = (x, format, scale_rounding=None, *, tensor_scale=None))]
pub fn quantize<'py>(
    x: &Object<'py>,
    format: &str,
    scale_rounding: Option<&str>,
    tensor_scale: Option<Object<'py>>,
) -> PyResult<Quantized> {
    let (x, format) = (Array::read(x, "x")?, parse_format(format)?);
    let rounding = scale_rounding
        .map(|name| named("scale_rounding", name, ScaleRounding::ALL, ScaleRounding::name))
        .transpose()?;
    let tensor_scale = tensor_scale.as_ref().map(parse_tensor_scale).transpose()?;

    let shape = x.shape().to_vec();
    let [data, scales] =
        quantized_shapes(format, &shape).or_raise()?.map(|shape| x.row_major(&shape, DType::U8));
    let (data, scales) = (data?, scales?);
    let scale = (format == BlockFormat::Nvfp4).then(|| x.empty(&[], DType::F32)).transpose()?;
    let mut out = samebits::Quantized {
        format,
        shape: shape.clone(),
        data: data.view_mut()?,
        scales: scales.view_mut()?,
        tensor_scale: scale.as_ref().map(Array::view_mut).transpose()?,
    };
    let input = x.view();
    call::run(&x, x.len(), move |device| {
        device.quantize(Scaling { rounding, tensor_scale }, &input, &mut out)
    })?;

    let result = |array: Array<'py>| array.into_result(&x).map(Bound::unbind);
    Ok(Quantized {
        format,
        shape,
        data: result(data)?,
        scales: result(scales)?,
        tensor_scale: scale.map(result).transpose()?,
    })
}

/// The values that `q` stands for, each rounded once to `dtype`: by default that of `out`, or float32.
#[pyfunction]
#[pyo3(signature = (q, dtype=None, *, out=None))]
pub fn dequantize<'py>(
    q: &Bound<'py, Quantized>,
    dtype: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let (py, q) = (q.py(), q.get());
    let bytes =
        if q.format.is_packed() { torch::packed_fp4_as_bytes(q.data.bind(py))? } else { None };
    let data = Array::read(bytes.as_ref().unwrap_or(q.data.bind(py)), "q.data")?;
    let read = |object: &Py<PyAny>, name| data.read_beside(object.bind(py), name);
    let (scales, scale) = (
        read(&q.scales, "q.scales")?,
        q.tensor_scale.as_ref().map(|scale| read(scale, "q.tensor_scale")).transpose()?,
    );
    let input = samebits::Quantized {
        format: q.format,
        shape: q.shape.clone(),
        data: data.view(),
        scales: scales.view(),
        tensor_scale: scale.as_ref().map(Array::view),
    };
    // A wrong shape must not get as far as being allocated.
    input.check().or_raise()?;

    let dtype = dtype.as_ref().map(dtypes::parse).transpose()?;
    let output = Output::new(&data, &q.shape, dtype, out, |asked| Ok(asked.unwrap_or(DType::F32)))?;
    let elements = output.array.len();
    output.write(&data, elements, |device, out| device.dequantize(&input, out))
}
