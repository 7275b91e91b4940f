//! Sums, means, dot products, norms and variances.
//!
//! A [`Formula`] says which is wanted. [`Totals`] gives its bits from integers, and is the
//! definition. A [`Tally`] is the quick way: it encloses the real result in an [`Interval`] of `f64`,
//! and where both ends round alike, those are the bits.

mod estimate;
mod estimator;
mod fixed;
mod formula;
mod interval;
mod lanes;
mod record;
mod running;
mod tally;
mod totals;

pub use estimator::Estimator;
pub use fixed::{Fixed, Limbs, Span};
pub use formula::{Formula, Terms, UNREPRESENTABLE};
pub use interval::Interval;
pub(crate) use lanes::two_sum;
pub use lanes::{FloatUnit, Lanes};
pub use record::Record;
pub use running::Running;
pub use tally::{
    Adding, CountingNan, FineDrifting, FineMoments, FineSum, RoughMoments, Tally, TallyState,
};
pub use totals::Totals;
