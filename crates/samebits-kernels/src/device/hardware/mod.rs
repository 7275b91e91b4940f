//! The only code that differs between the GPU and its host twin.
//!
//! Memory is reached by address, never by reference. Whoever launches a kernel vouches for the
//! addresses in its parameter, and the twin checks every access against them.

#[cfg(target_arch = "nvptx64")]
mod ptx;
#[cfg(target_arch = "nvptx64")]
pub use ptx::*;

#[cfg(not(target_arch = "nvptx64"))]
mod twin;
#[cfg(not(target_arch = "nvptx64"))]
pub use twin::*;

/// Threads in a warp.
pub const WARP: u32 = 32;

/// How 64-bit words are merged. Zero changes nothing, and neither does the order.
#[derive(Clone, Copy)]
pub enum Merge {
    /// Wrapping addition.
    Add,
    /// Unsigned maximum.
    Max,
}

impl Merge {
    /// The two merged.
    #[inline(always)]
    pub fn apply(self, a: u64, b: u64) -> u64 {
        match self {
            Self::Add => a.wrapping_add(b),
            Self::Max => a.max(b),
        }
    }
}
