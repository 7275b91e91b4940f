//! What a reduction is asked for.

mod axes;
mod method;
mod task;
mod whole;

pub use axes::AxesPlan;
pub(crate) use axes::Request;
pub use method::Determinism;
pub(crate) use method::{Method, Precision};
use samebits_core::Encoding;
pub(crate) use task::Task;
pub use whole::WholePlan;
pub(crate) use whole::{Fold, check_single};

use crate::layout::PerAxis;
use crate::{DType, Error, Result, Scalar};

/// A way to reduce many elements to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// The exact sum, rounded once to a float type or wrapped to an integer type.
    Sum,
    /// The exact sum over the count, rounded once. NaN if there are no elements.
    Mean,
    /// The least element. NaN wins, and -0 is less than +0.
    Min,
    /// The greatest element. NaN wins, and +0 is greater than -0.
    Max,
    /// The sum of the elements that are not NaN.
    NanSum,
    /// Their mean.
    NanMean,
    /// Their least, or NaN if there are none.
    NanMin,
    /// Their greatest, or NaN if there are none.
    NanMax,
    /// The lowest index of the least element, or of a NaN. It counts in row-major order over the
    /// reduced axes.
    ArgMin,
    /// Likewise of the greatest.
    ArgMax,
    /// The exact sum of the squares, rounded once or wrapped.
    SumOfSquares,
    /// The exact square root of that, rounded once.
    Norm,
    /// The exact variance, rounded once. NaN if an element is not finite.
    Var,
    /// The exact square root of that, rounded once.
    Std,
}

impl Reduction {
    /// Every reduction.
    pub const ALL: &[Self] = &[
        Self::Sum,
        Self::Mean,
        Self::Min,
        Self::Max,
        Self::NanSum,
        Self::NanMean,
        Self::NanMin,
        Self::NanMax,
        Self::ArgMin,
        Self::ArgMax,
        Self::SumOfSquares,
        Self::Norm,
        Self::Var,
        Self::Std,
    ];

    /// The name of the function, such as `"sum"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Min => "min",
            Self::Max => "max",
            Self::NanSum => "nansum",
            Self::NanMean => "nanmean",
            Self::NanMin => "nanmin",
            Self::NanMax => "nanmax",
            Self::ArgMin => "argmin",
            Self::ArgMax => "argmax",
            Self::SumOfSquares => "sum_of_squares",
            Self::Norm => "norm",
            Self::Var => "var",
            Self::Std => "std",
        }
    }

    /// The type of the result where the caller names none. A dot product has that of
    /// [`Reduction::SumOfSquares`].
    pub const fn default_output(self, input: DType) -> DType {
        match (self.gives(), input.encoding()) {
            (Gives::Element, _) => input,
            (Gives::Index, _) => DType::I64,
            (_, Encoding::Float(_)) if input.size() > 1 => input,
            (_, Encoding::Float(_)) => DType::F32,
            (Gives::Real, _) => DType::F64,
            (Gives::Total, Encoding::Unsigned(_)) => DType::U64,
            (Gives::Total, _) => DType::I64,
        }
    }

    /// Checks that the result for `input` elements can have the type `output`. An index can be
    /// `int64` or, where it fits, `int32`.
    #[inline]
    pub fn check_output(self, input: DType, output: DType) -> Result<()> {
        self.check_output_of(self.name(), input, output)
    }

    /// Likewise for an `operation` whose results are of this kind.
    #[inline]
    fn check_output_of(self, operation: &'static str, input: DType, output: DType) -> Result<()> {
        let allowed = match (self.gives(), output.encoding()) {
            (Gives::Element, _) => output == input,
            (Gives::Index, _) => matches!(output, DType::I64 | DType::I32),
            (_, Encoding::Float(_)) => true,
            (Gives::Total, Encoding::Signed(_) | Encoding::Unsigned(_)) => input.format().is_none(),
            _ => false,
        };
        if allowed { Ok(()) } else { Err(Error::OutputType { operation, input, output }) }
    }

    const fn gives(self) -> Gives {
        match self {
            Self::Min | Self::Max | Self::NanMin | Self::NanMax => Gives::Element,
            Self::ArgMin | Self::ArgMax => Gives::Index,
            Self::Sum | Self::NanSum | Self::SumOfSquares => Gives::Total,
            Self::Mean | Self::NanMean | Self::Norm | Self::Var | Self::Std => Gives::Real,
        }
    }

    /// What this is where the result keeps the input's type: a sum of booleans is their "or".
    pub(crate) fn within(self, dtype: DType) -> Self {
        if (self, dtype) == (Self::Sum, DType::Bool) { Self::Max } else { self }
    }

    /// The same reduction with NaN as any other element.
    const fn keeping_nan(self) -> Self {
        match self {
            Self::NanSum => Self::Sum,
            Self::NanMean => Self::Mean,
            Self::NanMin => Self::Min,
            Self::NanMax => Self::Max,
            other => other,
        }
    }
}

/// Checks that `output` can hold the indices of `len` elements of `input`.
#[inline]
pub(crate) fn check_indices(
    operation: &'static str,
    input: DType,
    output: DType,
    len: usize,
) -> Result<()> {
    match output {
        DType::I32 if len > 1 << 31 => Err(Error::IndexType { len, output }),
        DType::I32 | DType::I64 => Ok(()),
        _ => Err(Error::OutputType { operation, input, output }),
    }
}

/// What kind of thing a result is.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Gives {
    Element,
    Index,
    /// An integer if the elements are.
    Total,
    Real,
}

/// The axes of a reduction, and its other settings. The default reduces all axes.
///
/// ```
/// use samebits::{Cpu, Device, ReduceOptions, Reduction, View, ViewMut};
///
/// let matrix = View::from(&[1.0_f32, 2.0, 3.0, 5.0, 7.0, 9.0][..]).reshape(&[2, 3])?;
/// let (mut variances, options) = ([0.0_f32; 2], ReduceOptions::along(&[-1]).correction(1.0));
/// Cpu::current().reduce_with(Reduction::Var, &matrix, &options, &mut ViewMut::from(&mut variances[..]))?;
/// assert_eq!(variances, [1.0, 4.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct ReduceOptions<'a> {
    axes: Option<&'a [isize]>,
    keepdims: bool,
    initial: Option<Scalar>,
    correction: f64,
    determinism: Determinism,
}

impl<'a> ReduceOptions<'a> {
    /// Reduces `axes` alone. Negative ones count from the end.
    pub fn along(axes: &'a [isize]) -> Self {
        Self { axes: Some(axes), ..Self::default() }
    }

    /// Whether reduced axes stay in the result, with a length of 1.
    pub fn keepdims(self, keepdims: bool) -> Self {
        Self { keepdims, ..self }
    }

    /// One more element for each sum, minimum or maximum. A sum takes it exactly; the others take
    /// it in the input's type.
    pub fn initial(self, initial: impl Into<Scalar>) -> Self {
        Self { initial: Some(initial.into()), ..self }
    }

    /// A variance is divided by the count less this, or by zero if that is negative.
    pub fn correction(self, correction: f64) -> Self {
        Self { correction, ..self }
    }

    /// The least that the caller needs.
    pub fn determinism(self, determinism: Determinism) -> Self {
        Self { determinism, ..self }
    }

    /// The shape of the result for an input of `shape`.
    #[inline]
    pub fn output_shape(&self, shape: &[usize]) -> Result<impl AsRef<[usize]> + use<>> {
        let lens = shape.iter().zip(self.reduced(shape.len())?);
        Ok(lens
            .filter_map(
                |(&len, reduced)| if reduced { self.keepdims.then_some(1) } else { Some(len) },
            )
            .collect::<PerAxis<_>>())
    }

    /// Whether each of `dimensions` axes is reduced.
    #[inline]
    fn reduced(&self, dimensions: usize) -> Result<PerAxis<bool>> {
        let mut reduced = PerAxis::from_elem(self.axes.is_none(), dimensions);
        for &axis in self.axes.unwrap_or_default() {
            let index = crate::layout::axis_index(axis, dimensions)?;
            if std::mem::replace(&mut reduced[index], true) {
                return Err(Error::RepeatedAxis { axis: index });
            }
        }
        Ok(reduced)
    }
}
