//! Kernel code, layered: hardware, memory, warp, grid, then the operations.

pub(crate) mod axes;
pub(crate) mod blocks;
mod grid;
mod hardware;
pub(crate) mod map;
mod memory;
#[cfg(target_arch = "nvptx64")]
mod probes;
pub(crate) mod records;
pub(crate) mod reduce;
pub(crate) mod sweep;
mod warp;
