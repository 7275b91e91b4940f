//! The CUDA backend. It needs an NVIDIA GPU of compute capability 7.5 or later and a driver for
//! CUDA 12 or later, which is loaded at run time. It needs no CUDA toolkit.

mod buffer;
mod context;
mod driver;
mod event;
mod gpu;
mod operations;
#[cfg(target_os = "linux")]
pub(crate) mod peers;
mod pool;
mod ptx;
mod queue;
mod reports;
mod workspaces;

pub use buffer::{Borrowed, Buffer};
pub use cudarc;
pub use driver::gpu_count;
pub use event::Event;
pub use gpu::Gpu;
pub use ptx::{PtxTarget, limit_ptx_target};
pub use queue::{Allocation, Allocator, Queue};

pub use crate::gpu::Scratch;
