//! Array primitives that return the same bits on every CPU and GPU, at memory speed.
//!
//! A result depends on the input values alone: not on the device, thread count, SIMD width, memory
//! layout or library version. Sums and means are exact: the real-number result, rounded once.
//!
//! ```
//! let values = [2f32.powi(60), 1.0, -2f32.powi(60)];
//! assert_eq!(samebits::sum(&values), 1.0);
//! assert_eq!(values.iter().sum::<f32>(), 0.0);
//! ```
//!
//! | To work on | Use |
//! |---|---|
//! | slices | the functions here, such as [`sum`] |
//! | `ndarray` arrays | the `ndarray` module, with that feature |
//! | sums that arrive in parts | [`Accumulator`] |
//! | sums over processes or GPUs | the `comm` module, on Linux |
//! | your own terms or operator | [`Cpu::transform_sum`] and [`Cpu::transform_reduce`] |
//! | why two arrays differ | [`diff`] and [`digest`] |
//! | single values | [`minifloat`] and [`scalar`] |
//! | GPU memory | the methods of [`cuda::Gpu`] |
//! | strided arrays, or types and devices chosen at run time | [`View`] and [`Device`] |

mod accumulator;
#[cfg(target_os = "linux")]
pub mod comm;
pub mod cpu;
pub mod cuda;
mod device;
mod elementwise;
#[cfg(feature = "emulator")]
mod emulator;
mod error;
mod exchange;
mod gpu;
pub mod inspect;
mod layout;
#[cfg(feature = "ndarray")]
pub mod ndarray;
mod quantize;
mod reduce;
mod repeats;
mod rows;
mod scan;
mod segments;
mod slices;
mod sort;
mod staging;
mod view;
mod walk;

pub use accumulator::{Accumulator, Words};
pub use cpu::Cpu;
pub use device::Device;
pub use elementwise::{Elementwise, Operand, Scalar, broadcast_shapes};
#[cfg(feature = "emulator")]
pub use emulator::Emulator;
pub use error::{Error, Result};
pub use exchange::{Collective, Failure};
pub use half;
pub use inspect::{diff, digest};
pub use layout::Layout;
pub use quantize::{Quantized, Scaling, quantized_shapes};
pub use reduce::{Determinism, ReduceOptions, Reduction};
pub use rows::NormOptions;
pub use samebits_core::{
    BlockFormat, DType, Element, Encoding, Format, Overflow, ScaleRounding, minifloat, scalar,
};
pub use scan::ScanOptions;
pub use segments::segments_shape;
pub use slices::*;
pub use sort::SortOptions;
pub use view::{Place, View, ViewMut};

/// Runs the examples of the Rust page as tests.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct RustPage;
