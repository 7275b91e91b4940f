//! Checking and planning a reduction.

use samebits_core::{Encoding, Extreme, Finish, Search};

use crate::walk::{Axis, Walk};
use crate::{DType, Error, Result, View};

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
}

impl Reduction {
    /// The name of the function, such as `"sum"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Sum => "sum",
            Self::Mean => "mean",
            Self::Min => "min",
            Self::Max => "max",
        }
    }

    /// The type of the result where the caller names none.
    pub const fn default_output(self, input: DType) -> DType {
        match (self, input.encoding()) {
            (Self::Min | Self::Max, _) => input,
            (_, Encoding::Float(_)) if input.size() > 1 => input,
            (_, Encoding::Float(_)) => DType::F32,
            (Self::Mean, _) => DType::F64,
            (Self::Sum, Encoding::Unsigned(_)) => DType::U64,
            (Self::Sum, _) => DType::I64,
        }
    }

    /// Checks that the result for `input` elements can have the type `output`.
    #[inline]
    pub fn check_output(self, input: DType, output: DType) -> Result<()> {
        let allowed = match (self, output.encoding()) {
            (Self::Min | Self::Max, _) => output == input,
            (_, Encoding::Float(_)) => true,
            (Self::Sum, Encoding::Signed(_) | Encoding::Unsigned(_)) => input.format().is_none(),
            _ => false,
        };
        if allowed {
            Ok(())
        } else {
            Err(Error::OutputType { operation: self.name(), input, output })
        }
    }
}

pub(crate) enum Method {
    Sum(Finish),
    Extreme(Extreme),
    Search(Search),
}

pub struct ReducePlan {
    pub(crate) method: Method,
    pub(crate) input: DType,
    /// The elements, without the repeats of a broadcast.
    pub(crate) walk: Walk<1>,
    pub(crate) output: DType,
    pub(crate) output_address: usize,
}

impl ReducePlan {
    #[inline]
    pub(crate) fn new(reduction: Reduction, x: &View, out: &View) -> Result<Self> {
        let (input, output) = (x.dtype(), out.dtype());
        reduction.check_output(input, output)?;
        check_single(out)?;
        let walk = distinct_elements(x);
        let (len, distinct) = (x.layout().len() as u64, walk.len() as u64);
        let sum = |multiplier, divisor| {
            Method::Sum(Finish { output: output.encoding(), multiplier, divisor })
        };
        let method = match reduction {
            Reduction::Sum => sum(len.checked_div(distinct).unwrap_or(0), 1),
            Reduction::Mean => sum(1, distinct),
            _ if len == 0 => return Err(Error::Empty { operation: reduction.name() }),
            Reduction::Min => Method::Extreme(Extreme::min(input.encoding())),
            Reduction::Max => Method::Extreme(Extreme::max(input.encoding())),
        };
        Ok(Self { method, input, walk, output, output_address: out.address() })
    }

    /// Searches `x`, and writes the answer as one `output` element at `output_address`.
    pub(crate) fn search(search: Search, x: &View, output: DType, output_address: usize) -> Self {
        Self {
            method: Method::Search(search),
            input: x.dtype(),
            walk: distinct_elements(x),
            output,
            output_address,
        }
    }
}

#[inline]
pub(crate) fn check_single(out: &View) -> Result<()> {
    if out.layout().len() != 1 {
        return Err(Error::OutputShape {
            expected: Vec::new(),
            actual: out.layout().shape().to_vec(),
        });
    }
    Ok(())
}

/// Repeats scale a sum and change no other result, so a broadcast axis is never walked.
#[inline]
fn distinct_elements(x: &View) -> Walk<1> {
    let axes = x.layout().axes().filter(|&(size, stride)| stride != 0 || size == 0);
    Walk::new(
        [x.address()],
        [x.dtype().size()],
        axes.map(|(size, stride)| Axis { size, strides: [stride] }),
    )
}
