//! Checking and planning a row function.

use samebits_core::rows::{MAX_F32_LEN, MAX_LEN, Settings};
use samebits_kernels::launch::rows::{Line, Lines, ROW_AXES, Storage};

use crate::cpu::Host;
use crate::device::{self, Backend, Plan};
use crate::layout::{PerAxis, axis_index, tuple};
use crate::staging::Staged;
use crate::view::common_type;
use crate::walk::Walk;
use crate::{DType, Error, Format, Result, View};

/// The settings of [`rms_norm`](crate::Device::rms_norm) and [`layer_norm`](crate::Device::layer_norm).
///
/// ```
/// use samebits::NormOptions;
///
/// let weight = [2.0_f32, 3.0];
/// let normalized = samebits::rms_norm(&[4.0_f32, -4.0], 2, &NormOptions::new(0.0).weight(&weight[..]))?;
/// assert_eq!(normalized, [2.0, -3.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct NormOptions<'a> {
    eps: f64,
    weight: Option<View<'a>>,
    bias: Option<View<'a>>,
    round_before_weight: bool,
}

impl<'a> NormOptions<'a> {
    /// `eps` is added to the mean square or the variance. It must be finite and not negative.
    pub fn new(eps: f64) -> Self {
        Self { eps, weight: None, bias: None, round_before_weight: false }
    }

    /// A factor for each element of a row, of any float type.
    pub fn weight(self, weight: impl Into<View<'a>>) -> Self {
        Self { weight: Some(weight.into()), ..self }
    }

    /// For `layer_norm`: a term for each element of a row, of any float type.
    pub fn bias(self, bias: impl Into<View<'a>>) -> Self {
        Self { bias: Some(bias.into()), ..self }
    }

    /// For `rms_norm` of floats of 16 bits or more: whether the normalized value is rounded to the
    /// input's type before it meets the weight, as in Llama.
    pub fn round_before_weight(self, round_before_weight: bool) -> Self {
        Self { round_before_weight, ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Function {
    Softmax,
    LogSoftmax,
    LogSumExp,
    RmsNorm,
    RoundedRmsNorm,
    LayerNorm,
}

impl Function {
    pub fn is_norm(self) -> bool {
        matches!(self, Self::RmsNorm | Self::RoundedRmsNorm | Self::LayerNorm)
    }

    fn name(self) -> &'static str {
        match self {
            Self::Softmax => "softmax",
            Self::LogSoftmax => "log_softmax",
            Self::LogSumExp => "logsumexp",
            Self::RmsNorm | Self::RoundedRmsNorm => "rms_norm",
            Self::LayerNorm => "layer_norm",
        }
    }
}

/// One or more rows, which only for `logsumexp` may be empty. The outputs are apart from the inputs.
pub struct RowsPlan {
    pub(crate) function: Function,
    /// Whether the working type is `f64`.
    pub(crate) is_wide: bool,
    pub(crate) len: usize,
    pub(crate) eps: f64,
    /// The format that [`Function::RoundedRmsNorm`] rounds to.
    pub(crate) input: Format,
    pub(crate) lines: Lines,
    /// The start of each row in the input and the output, along at most [`ROW_AXES`] axes.
    pub(crate) rows: Walk<2>,
}

impl RowsPlan {
    /// What the recipe needs. The caller's floating-point mode must not change that.
    pub(crate) fn settings(&self) -> Settings {
        let new =
            if self.is_wide { Settings::new::<f64, Host> } else { Settings::new::<f32, Host> };
        crate::cpu::in_default_mode(|| {
            new(self.len as u64, self.eps, self.input, self.function == Function::LogSumExp)
        })
    }
}

/// The arrays of a call, whose shapes have been checked.
struct Call<'a> {
    function: Function,
    axis: usize,
    x: &'a View<'a>,
    /// The residual, and the output for the sum.
    residual: Option<[&'a View<'a>; 2]>,
    options: &'a NormOptions<'a>,
    /// With the axes of `x`.
    out: &'a View<'a>,
}

/// A comparison would take a subnormal for zero on a thread that flushes those.
fn is_zero(value: f64) -> bool {
    std::hint::black_box(value.to_bits()) << 1 == 0
}

fn storage(view: &View) -> Option<Storage> {
    view.dtype().format().and_then(Storage::of)
}

/// # Safety
///
/// `out` must be that of a `ViewMut`.
pub(crate) unsafe fn softmax(
    backend: &(impl Backend + ?Sized),
    function: Function,
    x: &View,
    axis: isize,
    out: &View,
) -> Result<()> {
    let mut shape = PerAxis::from_slice(x.layout().shape());
    let (axis, mut out) = (axis_index(axis, shape.len())?, out.clone());
    if function == Function::LogSumExp {
        shape[axis] = 1;
        if out.layout().shape().len() != shape.len() {
            shape.remove(axis);
        }
    }
    out.check_shape(&shape)?;
    if shape.len() != x.layout().shape().len() {
        out = out.with_axis_at(axis)?;
    }
    // SAFETY: as the caller promises.
    unsafe {
        Call { function, axis, x, residual: None, options: &NormOptions::new(0.0), out: &out }
            .run(backend)
    }
}

/// # Safety
///
/// `out`, and the sum after the residual, must be those of `ViewMut`s.
pub(crate) unsafe fn norm(
    backend: &(impl Backend + ?Sized),
    function: Function,
    x: &View,
    residual: Option<[&View; 2]>,
    options: &NormOptions,
    out: &View,
) -> Result<()> {
    let (operation, shape) = (function.name(), x.layout().shape());
    let axis = axis_index(-1, shape.len())?;
    out.check_shape(shape)?;
    if !options.eps.is_finite() || (options.eps.is_sign_negative() && !is_zero(options.eps)) {
        let (value, allowed) = (format!("{:?}", options.eps), "finite and not negative".into());
        return Err(Error::Setting { setting: "eps", value, allowed });
    }
    let function = match (function, &options.bias, options.round_before_weight) {
        (Function::RmsNorm, Some(_), _) => return Err(Error::Option { operation, option: "bias" }),
        (Function::RmsNorm, _, true) => Function::RoundedRmsNorm,
        (_, _, true) => return Err(Error::Option { operation, option: "round_before_weight" }),
        _ => function,
    };
    let vectors = [("weight", &options.weight), ("bias", &options.bias)];
    let vectors =
        vectors.into_iter().filter_map(|(name, view)| Some((name, view.as_ref()?, &shape[axis..])));
    let like_x = ["residual", "sum"].into_iter().zip(residual.into_iter().flatten());
    for (argument, view, expected) in
        vectors.chain(like_x.clone().map(|(name, view)| (name, view, shape)))
    {
        if view.layout().shape() != expected {
            let [actual, shape, expected] = [view.layout().shape(), shape, expected].map(tuple);
            let problem =
                format!("{argument} has shape {actual}, but x of shape {shape} needs {expected}");
            return Err(Error::Shapes { problem });
        }
        if view.dtype().format().is_none() {
            return Err(Error::ArgumentType {
                argument,
                dtype: view.dtype(),
                needed: "a float type",
            });
        }
        device::check_places(backend, [(argument, view)].into_iter())?;
    }
    common_type([("x", x)].into_iter().chain(like_x))?;
    if storage(x).is_none() && (residual.is_some() || function == Function::RoundedRmsNorm) {
        let needed = "a float type of 16 bits or more, for a residual or round_before_weight";
        return Err(Error::ArgumentType { argument: "x", dtype: x.dtype(), needed });
    }
    // SAFETY: as the caller promises.
    unsafe { Call { function, axis, x, residual, options, out }.run(backend) }
}

/// `view`, or a copy if it is not aligned or of a type that the backends read.
///
/// # Safety
///
/// As for [`Staged::copy`].
unsafe fn readable<'a>(backend: &(impl Backend + ?Sized), view: &View<'a>) -> Result<Staged<'a>> {
    // SAFETY: as the caller promises.
    unsafe {
        match storage(view) {
            Some(_) => Staged::input(backend, view),
            None => Staged::widened(backend, view, DType::F32),
        }
    }
}

/// The first row of `view` along `axis`.
fn line(view: Option<&View>, axis: usize) -> Line {
    Line {
        address: view.map_or(0, View::address) as u64,
        stride: view.map_or(0, |view| view.layout().strides()[axis]) as i64,
        storage: view.and_then(storage).unwrap_or(Storage::F32),
    }
}

impl Call<'_> {
    fn check(&self, backend: &(impl Backend + ?Sized)) -> Result<Format> {
        let (operation, input, output) = (self.function.name(), self.x.dtype(), self.out.dtype());
        let format = input.format().ok_or(Error::InputType { operation, input })?;
        output.format().ok_or(Error::OutputType { operation, input, output })?;
        let len = self.x.layout().shape()[self.axis];
        if len as u64 > MAX_LEN && !self.out.layout().is_empty() {
            let problem = format!("x has rows of {len}, and {operation} takes at most {MAX_LEN}");
            return Err(Error::Shapes { problem });
        }
        device::check_places(backend, [("x", self.x), ("out", self.out)].into_iter())
            .map(|()| format)
    }

    /// Whether `f32` would not be accurate enough.
    fn is_wide(&self) -> bool {
        let NormOptions { eps, weight, bias, .. } = self.options;
        let mut arrays = [self.x, self.out].into_iter().chain(weight).chain(bias);
        arrays.any(|view| view.dtype() == DType::F64)
            || self.x.layout().shape()[self.axis] as u64 > MAX_F32_LEN
            || (!is_zero(*eps) && !(f32::MIN_POSITIVE.into()..=f32::MAX.into()).contains(eps))
    }

    fn rows(&self, input: &View, output: &View) -> Walk<2> {
        Walk::of_lines([input, output], [0; 2], self.axis)
    }

    /// # Safety
    ///
    /// The outputs must be those of `ViewMut`s.
    unsafe fn run(&self, backend: &(impl Backend + ?Sized)) -> Result<()> {
        let (format, options) = (self.check(backend)?, self.options);
        if self.out.layout().is_empty() {
            return Ok(());
        }
        // SAFETY: the plan is made from these views, and it writes all of the outputs.
        unsafe {
            let mut input = readable(backend, self.x)?;
            let [residual, weight, bias] = [
                self.residual.map(|[residual, _]| residual),
                options.weight.as_ref(),
                options.bias.as_ref(),
            ]
            .map(|view| view.map(|view| readable(backend, view)).transpose());
            let (mut residual, weight, bias) = (residual?, weight?, bias?);
            let given = [self.x].into_iter().chain(self.residual.map(|[residual, _]| residual));
            let given: PerAxis<_> = given.chain(&options.weight).chain(&options.bias).collect();
            let mut sum =
                self.residual.map(|[_, sum]| Staged::output(backend, sum, &given)).transpose()?;
            let mut output = match storage(self.out) {
                Some(_) => Staged::output(backend, self.out, &given),
                None => Staged::stand_in(backend, self.out, DType::F32),
            }?;

            let is_laid_out_alike = |other: &Staged| other.view().layout() == input.view().layout();
            let has_many_axes = self.rows(input.view(), output.view()).outer.len() >= ROW_AXES;
            if has_many_axes || !residual.iter().chain(&sum).all(is_laid_out_alike) {
                input = input.in_row_major(backend)?;
                residual = residual.map(|residual| residual.in_row_major(backend)).transpose()?;
                sum = sum.map(|sum| sum.in_row_major(backend)).transpose()?;
            }
            if has_many_axes {
                output = output.in_row_major(backend)?;
            }

            let [residual_view, sum_view, weight, bias] =
                [&residual, &sum, &weight, &bias].map(|array| array.as_ref().map(Staged::view));
            let from_input = |view: Option<&View>| {
                view.map_or(0, |view| view.address().wrapping_sub(input.view().address()) as i64)
            };
            let lines = Lines {
                input: line(Some(input.view()), self.axis),
                output: line(Some(output.view()), self.axis),
                to_residual: from_input(residual_view),
                to_sum: from_input(sum_view),
                weight: line(weight, 0),
                bias: line(bias, 0),
            };
            let plan = Plan::Rows(RowsPlan {
                function: self.function,
                is_wide: self.is_wide(),
                len: self.x.layout().shape()[self.axis],
                eps: options.eps,
                input: format,
                lines,
                rows: self.rows(input.view(), output.view()),
            });
            let inputs: PerAxis<_> = [Some(input.view()), residual_view, weight, bias]
                .into_iter()
                .flatten()
                .map(|view| ("x", view))
                .collect();
            let outputs: PerAxis<_> =
                [output.view()].into_iter().chain(sum_view).map(|view| ("out", view)).collect();
            device::run(backend, &plan, &inputs, &outputs)?;
            [&output].into_iter().chain(&sum).try_for_each(|output| output.finish(backend))
        }
    }
}
