//! What each samebits result *is*: formats, rounding, ordering and exact sums.
//!
//! The CPU backend and the GPU kernels both compile this crate, so one definition serves both.
//! Elements travel as *codes*: their raw bits in an unsigned integer.

#![no_std]
#![forbid(unsafe_code)]

mod dtype;
mod exact_sum;
mod extreme;
mod finish;
mod format;
mod order;
mod round;
mod value;
mod widen;
mod word;

pub use dtype::{DType, Encoding};
pub use exact_sum::{DIGIT_BITS, ExactSum, Flags, split_limb};
pub use extreme::{Bounds, Extreme};
pub use finish::Finish;
pub use format::{Format, Specials};
pub use order::Order;
pub use round::Overflow;
pub use value::{Real, Value};
pub use widen::Widener;
pub use word::Word;
