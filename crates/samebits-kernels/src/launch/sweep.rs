//! A kernel for tests that cover a whole domain without moving it to the host. It runs the core
//! crate's definitions, where the other kernels run shortcuts.

use samebits_core::{Format, Overflow, Pick};

use super::{Block, Kernel, kernel};

/// What to do at each index.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Task {
    /// Writes the index, shifted right by this much.
    Fill(u32),
    /// Compares with the cast of the `f32` whose bits are the index.
    CheckCast(Format, Overflow),
    /// Compares with the pick between the upper and the lower 16 bits of the index.
    CheckPick(Format, Pick),
    /// Writes four bytes: the sum, difference, product and quotient of the index's two E4M3 bytes.
    Calculate,
}

/// The parameter of [`SWEEP`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sweep {
    /// What to do.
    pub task: Task,
    /// The index of the first element.
    pub first: u64,
    /// The number of elements.
    pub len: u64,
    /// Their address.
    pub address: u64,
    /// Their size.
    pub size: usize,
    /// The address of two words that take in the number of differences and the last one's index.
    pub differences: u64,
}

pub(crate) const BLOCK: Block = Block { threads: 256, loads: 1, shared_bytes: 0 };

/// Does a task at each index.
pub const SWEEP: Kernel<Sweep> = kernel!("sweep", Sweep, BLOCK, crate::device::sweep::run);
