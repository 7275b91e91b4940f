//! Kernel code, layered: hardware, memory, warp, grid, then the operations.

mod grid;
mod hardware;
mod memory;
pub(crate) mod reduce;
mod warp;
