//! Kernel code, layered: hardware, memory, warp, block, grid, then the operations.
//!
//! Kernels reach memory by the addresses in their parameter, for which whoever launches them vouches.

pub(crate) mod axes;
pub mod block;
pub(crate) mod blocks;
mod exact_sum;
pub(crate) mod exchange;
pub mod grid;
mod hardware;
pub(crate) mod map;
mod memory;
pub(crate) mod places;
#[cfg(all(target_arch = "nvptx64", feature = "entries"))]
mod probes;
pub(crate) mod records;
pub(crate) mod redo;
pub mod reduce;
pub(crate) mod rows;
pub(crate) mod scan;
pub(crate) mod scatter;
pub(crate) mod segments;
pub(crate) mod sort;
pub(crate) mod sweep;
pub mod warp;

pub use hardware::Merge;
pub use memory::Packet;
