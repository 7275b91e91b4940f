//! The contract in exact rationals, written to be plainly right. It shares no code with samebits.
//!
//! Types are named as in NumPy and ml_dtypes, and elements are their bits in a `u64`.

mod blocks;
mod data;
mod elementwise;
mod number;
mod reduce;
mod rows;
mod sort;
mod statistic;
mod types;

pub use blocks::Blocks;
pub use data::{Kind, Random};
pub use number::{Number, Ratio};
pub use reduce::Summary;
pub use rows::RowCall;
pub use statistic::Statistic;
pub use types::Type;
