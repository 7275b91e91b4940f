//! The memory through which the blocks of a reduction meet. It is all zeros before and after.
//!
//! It holds 64-bit totals, then 32-bit counts of finished blocks, then 32-bit masks of doubts.

/// The most partial results that a block passes to the grid.
pub(crate) const MAX_TOTALS: usize = 96;
/// The most groups of blocks that merge on their own.
pub const MAX_TICKETS: u64 = 2048;
/// The most ranges of results whose doubts are noted apart.
pub const MAX_RANGES: u64 = 2048;

pub(crate) const TICKETS: u64 = 8 * MAX_TOTALS as u64;
pub(crate) const DOUBTS: u64 = TICKETS + 4 * MAX_TICKETS;

/// The size of a workspace.
pub const WORKSPACE_BYTES: usize = (DOUBTS + 4 * MAX_RANGES) as usize;
