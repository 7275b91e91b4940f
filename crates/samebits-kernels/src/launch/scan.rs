//! Kernels that write every prefix of some *lines*, in one pass. Addresses are aligned to their elements.
//!
//! A block takes a tile: a stretch of one or more neighbouring lines. A *team* has each line's
//! stretch, and each of its threads a *run* of that.

use super::axes::{Estimating, FastAxes, STATE_WORDS, Slices, WrappingInto};
use super::redo::Flagged;
use super::{Block, Kernel, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::scan as body;

/// The threads in a block.
pub const THREADS: u32 = 256;
/// The bytes in which a tile tells later ones the total of a line's stretch.
pub const NODE_BYTES: u64 = 8 * STATE_WORDS as u64;

/// How lines are cut into tiles. No result that is sure depends on it.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tiling {
    /// log2 of the threads in a team: 3 or more if a line has several tiles.
    pub team_bits: u32,
    /// log2 of the elements in a run, which are at most the `loads` of the kernel's block. In rows whose
    /// stretch is as long as a block, they are also at most the threads in a team.
    pub run_bits: u32,
    /// Whether neighbouring lines lie closer than the elements of one.
    pub has_columns: bool,
    /// The tiles along a line.
    pub along: u32,
    /// The tiles side by side in a sheet.
    pub across: u32,
    /// Those in all sheets.
    pub all_across: u32,
}

impl Tiling {
    /// log2 of the nodes that one of the next level sums. Those of the first level are tiles.
    #[inline(always)]
    pub fn fan_bits(&self) -> u32 {
        self.team_bits.min(5)
    }

    /// The nodes of a line, in all levels.
    pub fn nodes(&self) -> u64 {
        let next = |&count: &u32| (count > 1).then(|| count >> self.fan_bits());
        core::iter::successors(Some(self.along), next).map(u64::from).sum()
    }
}

/// One axis of the input and the output.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Extent {
    /// Its length.
    pub len: u64,
    /// Its stride in both.
    pub strides: [i64; 2],
}

/// The parameter of a scan.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Scan<Operation> {
    /// What to compute.
    pub operation: Operation,
    /// The bytes of a result.
    pub output_size: u32,
    /// Who takes what.
    pub tiling: Tiling,
    /// The elements in a line.
    pub along: Extent,
    /// The lines in a *sheet*.
    pub across: Extent,
    /// Zeros, if a line has several tiles: a ticket in the room of one node, and then each line's nodes.
    pub nodes: u64,
    /// How to note doubts.
    pub flagged: Flagged,
    /// Where each sheet starts in the input, in nothing and in the output.
    pub sheets: Slices,
    /// Their other axes.
    pub fast: FastAxes,
}

/// Shared memory starts with a ticket, and a state for each thread and each warp.
pub(crate) const STATES: u32 = THREADS + THREADS / 32;
pub(crate) const TILE_START: u32 = 8 + NODE_BYTES as u32 * STATES;

/// A tile holds elements and results in slots of that many bytes, with gaps that stagger the banks.
pub(crate) const fn block(slot_bytes: u32) -> Block {
    let loads = 128 / slot_bytes;
    Block { threads: THREADS, loads, shared_bytes: TILE_START + slot_bytes * THREADS * (loads + 2) }
}

macro_rules! scans {
    ($($(#[$doc:meta])* $constant:ident $name:literal: $operation:ty, $fold:ident, $slot:ty, $($bits:literal $word:ty),*;)*) => {$(
        $(#[$doc])*
        pub const $constant: &[Kernel<Scan<$operation>>] = &[$({
            const BLOCK: Block = block(size_of::<$slot>() as u32);
            kernel!(
                concat!($name, "_", $bits),
                Scan<$operation>,
                BLOCK,
                body::scan::<body::$fold<$word>, $slot, { BLOCK.loads as usize }>,
                fast
            )
        }),*];
    )*};
}

scans! {
    /// For floats of 8, 16 and 32 bits, and results that are such floats.
    ROUGH_SCAN "rough_scan": Estimating, RoughPrefixes, u32, 8 u8, 16 u16, 32 u32;
    /// For elements of each width, and results that are floats.
    FINE_SCAN "fine_scan": Estimating, FinePrefixes, u64, 8 u8, 16 u16, 32 u32, 64 u64;
    /// Likewise for `f64`.
    F64_SCAN "fine_double_scan": Estimating, F64Prefixes, u64, 64 f64;
    /// For integers of each width, modulo 2^64.
    WRAPPING_SCAN "wrapping_scan": WrappingInto, WrappingPrefixes, u64, 8 u8, 16 u16, 32 u32, 64 u64;
}
