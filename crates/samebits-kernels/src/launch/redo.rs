//! Kernels that compute again, in integers, the prefixes and segment sums that are in doubt.
//!
//! Such a result has all its bits set, and the *unit* that it belongs to is flagged. A unit is a
//! segment's sum in one line, or a *chunk* of a line's prefixes.

use samebits_core::Encoding;
use samebits_core::statistic::Span;

use super::axes::{FastAxes, Slices};
use super::segments::{Segments, Terms};
use super::{Block, Kernel, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::redo as body;

/// The bytes before the flags: one that says whether the chunks' totals are needed, and counters.
pub const HEADER_BYTES: u64 = 32;

/// Where units are flagged. The memory is all zeros before the first note, and after these kernels.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Flagged {
    /// The address of the [header](HEADER_BYTES). The flags follow, a byte each.
    pub address: u64,
    /// log2 of the units that share a flag.
    pub unit_bits: u32,
    /// log2 of the terms in a chunk.
    pub chunk_bits: u32,
    /// The chunks in a line. The last may be short.
    pub chunks: u64,
}

/// The parameter of these kernels. A block is one warp, and has up to 32 flags.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Redo {
    /// The type of the terms.
    pub input: Encoding,
    /// The type of the results.
    pub output: Encoding,
    /// The limbs of a sum.
    pub span: Span,
    /// The flags.
    pub flagged: Flagged,
    /// The number of units.
    pub units: u64,
    /// Room for [`Redo::words`] for each chunk of each line.
    pub totals: u64,
    /// The bytes before the header that are also to be cleared, in whole packets.
    pub spent_bytes: u64,
    /// The terms of a line.
    pub terms: Terms,
    /// The segments. Prefixes use only the stride of the results.
    pub segments: Segments,
    /// Where each line starts: in the terms, the initial values and the results.
    pub lines: Slices,
    /// Their other axes.
    pub fast: FastAxes,
}

impl Redo {
    /// The 64-bit words of a sum: its limbs and its flags.
    #[inline(always)]
    pub const fn words(span: Span) -> u32 {
        span.limbs + 1
    }
}

/// Each thread needs [`Redo::words`] of shared memory.
const BLOCK: Block = Block { threads: 32, loads: 1, shared_bytes: 0 };

/// Writes the prefixes.
pub const REDO_PREFIXES: Kernel<Redo> = kernel!("redo_prefixes", Redo, BLOCK, body::prefixes, fast);
/// Writes the sums of segments.
pub const REDO_SEGMENTS: Kernel<Redo> = kernel!("redo_segments", Redo, BLOCK, body::segments, fast);
