//! What each samebits result *is*: formats, rounding, ordering and exact sums.
//!
//! The CPU backend and the GPU kernels both compile this crate, so one definition serves both.
//! Elements travel as *codes*: their raw bits in an unsigned integer.

#![no_std]

mod arithmetic;
mod block;
mod cast;
pub mod collective;
mod dtype;
mod element;
mod exact_sum;
mod extreme;
mod fault;
mod few_terms;
mod finish;
mod format;
pub mod minifloat;
mod narrow;
mod order;
mod pick;
mod ranking;
mod round;
pub mod rows;
pub mod scalar;
mod search;
mod sort_key;
pub mod statistic;
mod value;
mod widen;
mod word;
mod wrapping;

pub use block::{
    BlockFormat, Dequantizer, Lane, Quantizer, RUN, RunScales, ScaleRounding, TensorScale,
};
pub use cast::Cast;
pub use dtype::{DType, Encoding};
pub use element::{Element, from_code, to_code};
pub use exact_sum::{DIGIT_BITS, ExactSum, Flags, split_limb};
pub use extreme::{Bounds, Extreme};
pub use fault::{Fault, PlaceCheck};
pub use few_terms::finish_few;
pub use finish::Finish;
pub use format::{Format, Specials};
pub use narrow::Narrower;
pub use order::Order;
pub use pick::{FixedBounds, Pick, Rule};
pub use ranking::{Leader, Ranking, better};
pub use round::Overflow;
pub use search::{Answer, Search};
pub use sort_key::SortKey;
pub use value::{Real, Value};
pub use widen::Widener;
pub use word::Word;
pub use wrapping::Wrapping;
