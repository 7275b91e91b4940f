//! What a reduction, a cumulative sum or a scatter computes of each group of elements.

use samebits_core::statistic::{Formula, Terms};
use samebits_core::{Overflow, Ranking, Rule, Value, Wrapping};
use samebits_kernels::launch::axes::Sink;

use super::{Determinism, Method, Precision, Reduction};
use crate::{DType, Result};

/// What is computed of each slice.
#[derive(Clone, Copy)]
pub(crate) enum Task {
    /// The element of the highest rank, if that is above `initial`.
    Best {
        ranking: Ranking,
        initial: u64,
    },
    /// Its lowest index.
    BestIndex {
        ranking: Ranking,
    },
    Wrapping {
        wrapping: Wrapping,
        terms: Terms,
    },
    Statistic {
        formula: Formula,
        precision: Precision,
        sink: Sink,
    },
}

impl Task {
    /// A sum, minimum or maximum of groups of any lengths, and its result for an empty group.
    pub fn of_groups(
        operation: &'static str,
        reduction: Reduction,
        input: DType,
        output: DType,
    ) -> Result<(Self, u64)> {
        reduction.check_output_of(operation, input, output)?;
        let encoding = input.encoding();
        Ok(match Method::choose(reduction, input, output, true, Determinism::GpuToGpu) {
            Method::Ranks => {
                let greatest = reduction == Reduction::Max;
                let ranking = Ranking::new(encoding, Rule { greatest, nan_wins: true });
                (Self::Best { ranking, initial: 0 }, encoding.range()[usize::from(!greatest)])
            }
            Method::Wrapping => (
                Self::Wrapping { wrapping: Wrapping::new(encoding, 1, 0), terms: Terms::Values },
                0,
            ),
            method => {
                let precision = if let Method::Certified(precision) = method {
                    precision
                } else {
                    Precision::Fine
                };
                let formula = Formula::new(Terms::Values, encoding, output.encoding(), 1);
                let zero = output
                    .format()
                    .map_or(0, |format| format.encode(Value::zero(false), Overflow::NonFinite));
                (Self::Statistic { formula, precision, sink: Sink::Sure }, zero)
            }
        })
    }
}
