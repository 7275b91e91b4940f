//! Planning a sum, mean, extreme or search of a whole array, which have the quickest ways of all.

use samebits_core::{Extreme, Finish, Search};

use crate::walk::{Axis, Walk};
use crate::{DType, Error, Reduction, Result, View};

pub(crate) enum Fold {
    Sum(Finish),
    Extreme(Extreme),
    Search(Search),
}

pub struct WholePlan {
    pub(crate) fold: Fold,
    pub(crate) input: DType,
    /// The elements, without the repeats of a broadcast.
    pub(crate) walk: Walk<1>,
    pub(crate) output: DType,
    pub(crate) output_address: usize,
}

impl WholePlan {
    /// For one of the four reductions, of one or more elements, to a checked output.
    #[inline]
    pub(crate) fn new(reduction: Reduction, x: &View, out: &View) -> Self {
        let (input, output) = (x.dtype(), out.dtype());
        let walk = distinct_elements(x);
        let (len, distinct) = (x.layout().len() as u64, walk.len() as u64);
        let sum = |multiplier, divisor| {
            Fold::Sum(Finish { output: output.encoding(), multiplier, divisor })
        };
        let fold = match reduction {
            Reduction::Sum => sum(len / distinct, 1),
            Reduction::Mean => sum(1, distinct),
            Reduction::Min => Fold::Extreme(Extreme::min(input.encoding())),
            _ => Fold::Extreme(Extreme::max(input.encoding())),
        };
        Self { fold, input, walk, output, output_address: out.address() }
    }

    /// Searches `x`, and writes the answer as one `output` element at `output_address`.
    pub(crate) fn search(search: Search, x: &View, output: DType, output_address: usize) -> Self {
        Self {
            fold: Fold::Search(search),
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
