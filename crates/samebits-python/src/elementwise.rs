//! The elementwise operations.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyFloat, PyInt};
use samebits::{DType, Elementwise, Operand, Overflow, Scalar};

use crate::array::{Array, Object, common_shape};
use crate::dtypes;
use crate::numbers::number;
use crate::output::Output;

enum Argument<'py> {
    Array(Array<'py>),
    Scalar(Scalar),
}

impl<'py> Argument<'py> {
    #[inline]
    fn read(object: &Object<'py>, name: &str) -> PyResult<Self> {
        number(object)?.map_or_else(
            || Array::read(object, name).map(Self::Array),
            |scalar| Ok(Self::Scalar(scalar)),
        )
    }

    fn array(&self) -> Option<&Array<'py>> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }

    #[inline]
    fn operand(&self) -> Operand<'_> {
        match self {
            Self::Array(array) => Operand::Array(array.view()),
            Self::Scalar(scalar) => Operand::Scalar(*scalar),
        }
    }
}

/// Of arguments that are all numbers, those for NumPy to make arrays of: all that have a type, which
/// must then agree; or else a float; or else the largest integer.
fn to_become_arrays<const N: usize>(numbers: [&Object<'_>; N]) -> PyResult<Vec<usize>> {
    let typed: Vec<_> =
        (0..N).filter(|&index| numbers[index].hasattr("dtype").unwrap_or(false)).collect();
    if !typed.is_empty() {
        return Ok(typed);
    }
    let mut chosen = 0;
    for (index, number) in numbers.into_iter().enumerate().skip(1) {
        let best = numbers[chosen];
        if !best.is_instance_of::<PyFloat>()
            && (number.is_instance_of::<PyFloat>()
                || best.is_instance_of::<PyBool>()
                || (!number.is_instance_of::<PyBool>() && number.gt(best)?))
        {
            chosen = index;
        }
    }
    Ok(vec![chosen])
}

/// Applies what `make` builds from the other `arguments` to the first. Only a cast has a `dtype`.
fn apply<'py, const N: usize>(
    arguments: [(&str, &Object<'py>); N],
    dtype: Option<DType>,
    out: Option<Object<'py>>,
    make: impl FnOnce([Operand<'_>; N]) -> (Operand<'_>, Elementwise<'_>),
) -> PyResult<Object<'py>> {
    let mut read = [(); N].map(|()| Argument::Scalar(false.into()));
    for (read, (name, object)) in read.iter_mut().zip(arguments) {
        *read = Argument::read(object, name)?;
    }
    if read.iter().all(|argument| argument.array().is_none()) {
        for index in to_become_arrays(arguments.map(|(_, number)| number))? {
            read[index] = Argument::Array(Array::read(arguments[index].1, arguments[index].0)?);
        }
    }

    let arrays = || {
        read.iter()
            .zip(arguments)
            .filter_map(|(argument, (name, _))| Some((name, argument.array()?)))
    };
    let shape = &common_shape(arrays())?[..];
    // The result follows the first array that has its shape.
    let (_, like) =
        arrays().min_by_key(|(_, array)| !array.shape().iter().eq(shape)).expect("one is an array");
    arrays().try_for_each(|(name, array)| like.check_same_kind(array, name))?;

    let (x, operation) = make(std::array::from_fn(|index| read[index].operand()));
    let result_type = operation.output(like.dtype()).or(dtype).expect("a cast has a dtype");
    let output = Output::new(like, shape, None, out, |_| Ok(result_type))?;
    let elements = output.array.len();
    output.write(like, elements, |device, out| device.elementwise(&operation, &x, out))
}

macro_rules! binary {
    ($($(#[$doc:meta])* $name:ident $variant:ident)*) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (a, b, *, out=None))]
        pub fn $name<'py>(a: &Object<'py>, b: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
            apply([("a", a), ("b", b)], None, out, |[a, b]| (a, Elementwise::$variant(b)))
        }
    )*};
}

binary! {
    /// The lesser of each pair of elements. NaN wins, and -0 is less than +0.
    minimum Minimum
    /// The greater of each pair of elements. NaN wins, and +0 is greater than -0.
    maximum Maximum
    /// The lesser of each pair of elements, ignoring a NaN. -0 is less than +0.
    fmin Fmin
    /// The greater of each pair of elements, ignoring a NaN. +0 is greater than -0.
    fmax Fmax
}

macro_rules! unary {
    ($($(#[$doc:meta])* $name:ident $operation:expr;)*) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, *, out=None))]
        pub fn $name<'py>(x: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
            apply([("x", x)], None, out, |[x]| (x, $operation))
        }
    )*};
}

unary! {
    /// `clamp(x, 0)`, so -0 gives +0.
    relu Elementwise::relu();
    /// `clamp(x, 0, 6)`.
    relu6 Elementwise::relu6();
    /// Whether each element is -0.
    is_negative_zero Elementwise::IsNegativeZero;
    /// `x` with +0 for each -0. All other bits are kept.
    remove_negative_zero Elementwise::RemoveNegativeZero;
}

/// `minimum(maximum(x, min), max)`, skipping a bound that is None. NaN wins.
#[pyfunction]
#[pyo3(signature = (x, min=None, max=None, *, out=None))]
pub fn clamp<'py>(
    x: &Object<'py>,
    min: Option<&Object<'py>>,
    max: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    match (min, max) {
        (Some(min), Some(max)) => {
            apply([("x", x), ("min", min), ("max", max)], None, out, |[x, min, max]| {
                (x, Elementwise::Clamp([Some(min), Some(max)]))
            })
        }
        (Some(min), None) => apply([("x", x), ("min", min)], None, out, |[x, min]| {
            (x, Elementwise::Clamp([Some(min), None]))
        }),
        (None, Some(max)) => apply([("x", x), ("max", max)], None, out, |[x, max]| {
            (x, Elementwise::Clamp([None, Some(max)]))
        }),
        (None, None) => apply([("x", x)], None, out, |[x]| (x, Elementwise::Clamp([None, None]))),
    }
}

/// Another name for `clamp`.
#[pyfunction]
#[pyo3(signature = (x, min=None, max=None, *, out=None))]
pub fn clip<'py>(
    x: &Object<'py>,
    min: Option<&Object<'py>>,
    max: Option<&Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    clamp(x, min, max, out)
}

/// `fmax(fmin(x, max), min)`: a NaN bound is ignored, and a NaN in `x` becomes `max`.
#[pyfunction]
#[pyo3(signature = (x, min, max, *, out=None))]
pub fn fclamp<'py>(
    x: &Object<'py>,
    min: &Object<'py>,
    max: &Object<'py>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    apply([("x", x), ("min", min), ("max", max)], None, out, |[x, min, max]| {
        (x, Elementwise::Fclamp([min, max]))
    })
}

/// `clamp(x, min_val, max_val)`.
#[pyfunction]
#[pyo3(signature = (x, min_val=None, max_val=None, *, out=None), text_signature = "(x, min_val=-1, max_val=1, *, out=None)")]
pub fn hardtanh<'py>(
    x: &Object<'py>,
    min_val: Option<Object<'py>>,
    max_val: Option<Object<'py>>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let or = |given: Option<Object<'py>>, default: i32| {
        given.unwrap_or_else(|| PyInt::new(x.py(), default).into_any())
    };
    clamp(x, Some(&or(min_val, -1)), Some(&or(max_val, 1)), out)
}

/// Each element, rounded once to the float type `dtype`.
///
/// Overflow gives infinity, or NaN in a type without it. With `saturate`, and always in FP6 and
/// FP4, it gives the largest finite value. NaN to FP6 or FP4 is an error unless `saturate` is set.
#[pyfunction]
#[pyo3(signature = (x, dtype, saturate=false, *, out=None))]
pub fn cast<'py>(
    x: &Object<'py>,
    dtype: &Object<'py>,
    saturate: bool,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let dtype = dtypes::parse(dtype)?;
    if dtype.format().is_none() {
        return Err(PyTypeError::new_err(format!(
            "dtype is {dtype}, and cast gives only float types"
        )));
    }
    let overflow = if saturate { Overflow::Saturate } else { Overflow::NonFinite };
    apply([("x", x)], Some(dtype), out, |[x]| (x, Elementwise::Cast(overflow)))
}
