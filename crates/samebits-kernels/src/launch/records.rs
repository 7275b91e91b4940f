//! The kernel that merges accumulators, and rounds them.

use samebits_core::Encoding;

use super::{Block, Kernel, Strands, kernel};

/// What is done with each record of an accumulator.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub enum Action {
    /// It is added to the record at the target.
    Merge,
    /// Its sum or mean is written to the target.
    Round {
        /// The type of the result.
        output: Encoding,
        /// Whether that is the mean.
        averages: bool,
    },
}

/// The parameter of [`RECORDS`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Records {
    /// The type of the elements that were summed.
    pub input: Encoding,
    /// What to do.
    pub action: Action,
    /// The addresses of the first record and the first target.
    pub start: [u64; 2],
    /// Their indices, one to a strand.
    pub strands: Strands<2>,
}

pub(crate) const BLOCK: Block = Block { threads: 128, loads: 1, shared_bytes: 0 };

/// Takes each record in a thread.
pub const RECORDS: Kernel<Records> =
    kernel!("records", Records, BLOCK, crate::device::records::run);
