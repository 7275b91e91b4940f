//! The reductions.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use samebits::{DType, ReduceOptions, Reduction};

use crate::array::{Array, Object, common_shape};
use crate::axes::Axes;
use crate::errors::{OrRaise, type_name};
use crate::numbers::number;
use crate::output::Output;

/// The arguments of a reduction, besides its arrays.
struct Settings<'a, 'py> {
    axis: Axes,
    keepdims: bool,
    determinism: Option<&'a str>,
    out: Option<Object<'py>>,
    dtype: Option<Object<'py>>,
    initial: Option<Object<'py>>,
    correction: Option<f64>,
}

impl<'a, 'py> Settings<'a, 'py> {
    fn new(
        axis: Axes,
        keepdims: bool,
        determinism: Option<&'a str>,
        out: Option<Object<'py>>,
    ) -> Self {
        Self { axis, keepdims, determinism, out, dtype: None, initial: None, correction: None }
    }

    fn options(&self) -> PyResult<ReduceOptions<'_>> {
        let determinism =
            self.determinism.map(str::parse).transpose().or_raise()?.unwrap_or_default();
        let options = self.axis.options().keepdims(self.keepdims).determinism(determinism);
        let options = options.correction(self.correction.unwrap_or(0.0));
        let Some(initial) = &self.initial else { return Ok(options) };
        let not_a_number =
            || PyTypeError::new_err(format!("initial is a {}, not a number", type_name(initial)));
        Ok(options.initial(number(initial)?.ok_or_else(not_a_number)?))
    }
}

fn reduce<'py>(
    reduction: Reduction,
    x: &Object<'py>,
    mut settings: Settings<'_, 'py>,
) -> PyResult<Object<'py>> {
    let (x, out) = (Array::read(x, "x")?, settings.out.take());
    let options = settings.options()?;
    let shape = options.output_shape(x.shape()).or_raise()?;
    let output = Output::of_reduction(
        (reduction.name(), reduction),
        x.dtype(),
        &x,
        shape.as_ref(),
        settings.dtype.as_ref(),
        out,
    )?;
    let input = x.view();
    output.write(&x, x.len(), |device, out| device.reduce_with(reduction, &input, &options, out))
}

macro_rules! reductions {
    ($($(#[$doc:meta])* $name:ident $reduction:ident($($setting:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        #[pyfunction]
        #[pyo3(signature = (x, axis=None, *, keepdims=false, $($setting=None,)* determinism=None, out=None))]
        pub fn $name<'py>(
            x: &Object<'py>,
            axis: Option<Axes>,
            keepdims: bool,
            $($setting: Option<$type>,)*
            determinism: Option<&str>,
            out: Option<Object<'py>>,
        ) -> PyResult<Object<'py>> {
            let settings = Settings::new(axis.unwrap_or(Axes::ALL), keepdims, determinism, out);
            reduce(Reduction::$reduction, x, Settings { $($setting,)* ..settings })
        }
    )*};
}

reductions! {
    /// The exact sum over `axis`, and of `initial`, rounded once to `dtype`.
    ///
    /// `dtype` defaults to that of `out`, else to the input's for floats of 16 bits or more, to
    /// float32 for narrower floats, and to 64 bits for integers, which wrap.
    sum Sum(dtype: Object<'py>, initial: Object<'py>);
    /// Like `sum`, without the NaNs.
    nansum NanSum(dtype: Object<'py>, initial: Object<'py>);
    /// The exact mean over `axis`, rounded once to `dtype`; NaN if there are no elements.
    ///
    /// `dtype` defaults as for `sum`, but to float64 for integers.
    mean Mean(dtype: Object<'py>);
    /// Like `mean`, without the NaNs.
    nanmean NanMean(dtype: Object<'py>);
    /// The least element over `axis`, or `initial`. NaN wins, and -0 is less than +0.
    min Min(initial: Object<'py>);
    /// The greatest element over `axis`, or `initial`. NaN wins, and +0 is greater than -0.
    max Max(initial: Object<'py>);
    /// Like `min`, but NaN only if all elements are.
    nanmin NanMin(initial: Object<'py>);
    /// Like `max`, but NaN only if all elements are.
    nanmax NanMax(initial: Object<'py>);
    /// The lowest index of the `min`. Over several axes, it counts in row-major order.
    argmin ArgMin();
    /// The lowest index of the `max`. Over several axes, it counts in row-major order.
    argmax ArgMax();
    /// The exact sum of the squares over `axis`, rounded once to `dtype`, which defaults as for `sum`.
    sum_of_squares SumOfSquares(dtype: Object<'py>);
    /// The exact Euclidean norm over `axis`, rounded once to `dtype`, which defaults as for `mean`.
    norm Norm(dtype: Object<'py>);
    /// The exact variance over `axis`, rounded once to `dtype`, which defaults as for `mean`.
    ///
    /// The divisor is the count less `correction` (default 0), or zero if that is negative.
    var Var(dtype: Object<'py>, correction: f64);
    /// The exact square root of the variance, rounded once. The arguments are those of `var`.
    std Std(dtype: Object<'py>, correction: f64);
}

/// The exact sum of `a * b` over `axis`, rounded once to `dtype`, which defaults as for `sum`.
///
/// The arrays are broadcast first, and `axis` counts in the shape that they then have.
#[pyfunction]
#[pyo3(
    signature = (a, b, axis=Axes::last(), *, keepdims=false, dtype=None, determinism=None, out=None),
    text_signature = "(a, b, axis=-1, *, keepdims=False, dtype=None, determinism=None, out=None)"
)]
pub fn vecdot<'py>(
    a: &Object<'py>,
    b: &Object<'py>,
    axis: Axes,
    keepdims: bool,
    dtype: Option<Object<'py>>,
    determinism: Option<&str>,
    out: Option<Object<'py>>,
) -> PyResult<Object<'py>> {
    let a = Array::read(a, "a")?;
    let b = a.read_beside(b, "b")?;
    let (settings, shape) = (
        Settings::new(axis, keepdims, determinism, None),
        common_shape([("a", &a), ("b", &b)].into_iter())?,
    );
    let options = settings.options()?;
    let result_shape = options.output_shape(&shape).or_raise()?;
    let output = Output::of_reduction(
        ("vecdot", Reduction::SumOfSquares),
        a.dtype(),
        &a,
        result_shape.as_ref(),
        dtype.as_ref(),
        out,
    )?;
    let (first, second) = (a.view(), b.view());
    let elements = shape.iter().fold(1, |len: usize, &size| len.saturating_mul(size));
    output.write(&a, elements, |device, out| device.vecdot(&first, &second, &options, out))
}

/// Whether any element is -0.
#[pyfunction]
#[pyo3(signature = (x, *, out=None))]
pub fn has_negative_zero<'py>(x: &Object<'py>, out: Option<Object<'py>>) -> PyResult<Object<'py>> {
    let x = Array::read(x, "x")?;
    let output = Output::new(&x, &[], None, out, |_| Ok(DType::Bool))?;
    let input = x.view();
    output.write(&x, x.len(), |device, out| device.has_negative_zero(&input, out))
}
