//! Kernels that reduce segments of some *lines*, and that make segments of a scatter. Addresses are
//! aligned to their elements.
//!
//! A warp takes a few segments of up to 32 neighbouring lines. So that none has much to read, *nodes*
//! hold the totals of aligned stretches that lie inside one segment, in levels of ever longer ones.

use samebits_core::{PlaceCheck, Search};

use super::axes::{Choosing, Estimating, FastAxes, Slices, WrappingInto};
use super::redo::Flagged;
use super::scatter::Slots;
use super::{Block, Kernel, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::{places, segments as body};

/// The terms of each line.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Terms {
    /// How many there are.
    pub len: u64,
    /// The bytes from one element to the next.
    pub stride: i64,
    /// The address of the index of each term's element, or 0 if that is its own number.
    pub order: u64,
    /// The bytes of such an index: 4 or 8.
    pub index_size: u32,
}

/// How the terms of each line are cut.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Segments {
    /// How many segments there are.
    pub count: u64,
    /// The address of the 64-bit number of each one's first term, and of the end of the last.
    pub offsets: u64,
    /// Whether each has one more term.
    pub has_initial: bool,
    /// The bytes from one of those to the next, and from one result to the next.
    pub strides: [i64; 2],
}

/// Who takes what. No result that is sure depends on it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Sharing {
    /// log2 of the lanes in a team, which take neighbouring lines.
    pub line_bits: u32,
    /// log2 of the lanes that share a segment of middling length.
    pub group_bits: u32,
    /// The teams that all lines take.
    pub across: u64,
    /// The segments or nodes that a warp takes: at most one for each team.
    pub each: u32,
    /// The sizes of the nodes.
    pub fans: Fans,
    /// The levels of nodes that are ready.
    pub levels: u32,
    /// Whether this launch makes the next level, and not the results.
    pub makes_nodes: bool,
}

/// log2 of what a node sums.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Fans {
    /// The terms in a node of the first level.
    pub term_bits: u32,
    /// The nodes in one of the next level.
    pub node_bits: u32,
}

impl Fans {
    /// log2 of the terms in a node of `level`, which counts from 1.
    #[inline(always)]
    pub fn span_bits(self, level: u32) -> u32 {
        self.term_bits + (level - 1) * self.node_bits
    }
}

/// The parameter of a reduction of segments.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Segmented<Operation> {
    /// What to compute.
    pub operation: Operation,
    /// The bytes of a result.
    pub output_size: u32,
    /// The result for no terms.
    pub empty: u64,
    /// The terms.
    pub terms: Terms,
    /// The segments.
    pub segments: Segments,
    /// Who takes what.
    pub sharing: Sharing,
    /// Room for [`NODE_BYTES`](super::scan::NODE_BYTES) for each node of each line.
    pub nodes: u64,
    /// The verdict of a [`Check`]. If it is not zero, nothing is done.
    pub verdict: u64,
    /// How to note doubts.
    pub flagged: Flagged,
    /// The bytes from one line to the next along their fastest axis, in the initial values and the results.
    pub line_strides: [i64; 2],
    /// Where each line starts: in the terms, the initial values and the results.
    pub lines: Slices,
    /// Their other axes.
    pub fast: FastAxes,
}

pub(crate) const BLOCK: Block = Block { threads: 128, loads: 1, shared_bytes: 0 };

macro_rules! reductions {
    ($($(#[$doc:meta])* $constant:ident $name:literal: $operation:ty, $fold:ident, $lines:expr, $($bits:literal $word:ty),*;)*) => {$(
        $(#[$doc])*
        pub const $constant: &[Kernel<Segmented<$operation>>] = &[$(kernel!(
            concat!($name, "_", $bits),
            Segmented<$operation>,
            BLOCK,
            body::reduce::<crate::device::axes::$fold<$word>, { $lines }, { if $lines == 1 { 8 } else { 4 } }>,
            fast
        )),*];
    )*};
}

reductions! {
    /// Sums floats of 8, 16 and 32 bits to such floats.
    ROUGH_SEGMENTS "rough_segments": Estimating, RoughSum, 1, 8 u8, 16 u16, 32 u32;
    /// Likewise for [`WIDE`](super::axes::WIDE) lines in each lane, whose elements make one aligned load.
    WIDE_SEGMENTS "wide_segments": Estimating, RoughSum, super::axes::WIDE, 8 u8, 16 u16, 32 u32;
    /// Sums elements of each width to floats.
    FINE_SEGMENTS "fine_segments": Estimating, RunningSum, 1, 8 u8, 16 u16, 32 u32, 64 u64;
    /// Likewise for `f64`.
    F64_SEGMENTS "fine_double_segments": Estimating, F64RunningSum, 1, 64 f64;
    /// Sums integers of each width, modulo 2^64.
    WRAPPING_SEGMENTS "wrapping_segments": WrappingInto, WrappingSum, 1, 8 u8, 16 u16, 32 u32, 64 u64;
    /// Finds the best element, in each width.
    BEST_SEGMENTS "best_segments": Choosing, Best, 1, 8 u8, 16 u16, 32 u32, 64 u64;
}

/// Adjacent unsigned integers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Keys {
    /// The address of the first.
    pub address: u64,
    /// The bytes of each.
    pub size: u32,
}

/// What a [`Check`] has found, if anything.
pub mod verdict {
    /// A place is bad.
    pub const FAULT: u32 = 1;
    /// None is, and a slot of the [`Preparation`](super::Preparation) starts as -0.
    pub const NEGATIVE_ZERO: u32 = 2;
}

/// What else a [`Check`] does for the kernels after it, which saves a launch.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Preparation {
    /// The address of whole packets to clear.
    pub zeros: u64,
    /// Their bytes.
    pub bytes: u64,
    /// The slots whose initial values it searches.
    pub slots: Slots,
    /// The bytes of one of those.
    pub size: u32,
    /// What it searches them for.
    pub negative_zero: Search,
}

impl Preparation {
    /// It only clears.
    pub fn zeros(zeros: u64, bytes: u64) -> Self {
        Self { zeros, bytes, slots: Slots::default(), size: 0, negative_zero: Search::NOTHING }
    }
}

/// The parameter of [`CHECK`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Check {
    /// What is allowed.
    pub check: PlaceCheck,
    /// Gets each element's first slot plus `step` times its value. A bad value counts as zero.
    pub keys: Keys,
    /// See `keys`.
    pub step: u64,
    /// The address of a `u32` that gets the [`verdict`], or zero.
    pub verdict: u64,
    /// Where the first fault is written, if there is one.
    pub report: u64,
    /// The address of a [workspace](super::workspace).
    pub workspace: u64,
    /// What else to do.
    pub preparation: Preparation,
    /// In row-major order: the address of each element, its first slot, and nothing.
    pub elements: Slices,
    /// Their other axes.
    pub fast: FastAxes,
}

pub(crate) const CHECK_BLOCK: Block = Block { threads: 256, loads: 4, shared_bytes: 64 };
/// Checks indices or offsets, and copies them.
pub const CHECK: Kernel<Check> = kernel!("check_places", Check, CHECK_BLOCK, places::check, fast);

/// The parameter of [`FIND_OFFSETS`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Boundaries {
    /// The slot of each term, in order.
    pub keys: Keys,
    /// The number of terms.
    pub len: u64,
    /// The segment of each slot, whose offsets are to be written.
    pub segments: Segments,
}

pub(crate) const FIND_BLOCK: Block = Block { threads: 128, loads: 1, shared_bytes: 0 };
/// Writes where each slot's terms start.
pub const FIND_OFFSETS: Kernel<Boundaries> =
    kernel!("find_offsets", Boundaries, FIND_BLOCK, places::find_offsets);
