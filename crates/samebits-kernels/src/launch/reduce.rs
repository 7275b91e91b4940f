//! Kernels that reduce a whole array to one element.

use samebits_core::{Extreme, Finish, Search, Widener};

use super::workspace::MAX_TOTALS;
use super::{Block, Kernel, PACKET_BYTES, Strands, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::reduce as body;

/// The most blocks in a launch: they count their flags in 16 bits.
pub const MAX_BLOCKS: u32 = u16::MAX as u32;

/// Adjacent, aligned elements: some single ones, whole packets, and single ones again.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dense {
    /// The address of the first packet.
    pub address: u64,
    /// The number of packets.
    pub packets: u64,
    /// The number of elements before the packets, fewer than a packet holds.
    pub head: u32,
    /// The number of elements after them, likewise.
    pub tail: u32,
}

impl Dense {
    /// The `len` elements of `size` bytes at `start`, which is a multiple of that size.
    #[inline]
    pub fn new(start: u64, len: u64, size: usize) -> Self {
        let (size, packet) = (size as u64, PACKET_BYTES as u64);
        let (bytes, head) = (len * size, (start.wrapping_neg() % packet).min(len * size));
        Self {
            address: start + head,
            packets: (bytes - head) / packet,
            head: (head / size) as u32,
            tail: ((bytes - head) % packet / size) as u32,
        }
    }
}

/// What a [`Strided`] source holds at each index.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Unit {
    /// An aligned packet of elements.
    Packet,
    /// An aligned element.
    Element,
    /// An element at any address.
    Unaligned,
}

impl Unit {
    /// How many of these a thread loads at once.
    pub const fn strand_members(self) -> usize {
        match self {
            Self::Packet => 4,
            Self::Element => 16,
            Self::Unaligned => 1,
        }
    }
}

/// One or more elements in any layout.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Strided {
    /// The address that offsets count from.
    pub address: u64,
    /// What each index holds.
    pub unit: Unit,
    /// The indices, [`Unit::strand_members`] to a strand.
    pub strands: Strands<1>,
}

/// Where a reduction's result goes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Output {
    /// The address of the result, which need not be aligned.
    pub address: u64,
    /// The address of a [workspace](super::workspace). One block needs none.
    pub workspace: u64,
    /// A `u32` that is set to 1 in place of a sum that is NaN in a type without NaN, or, unless it
    /// is null, when a search finds anything.
    pub nan_report: u64,
}

/// The parameter of a reduction kernel.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Reduce<Source, Operation> {
    /// Where the result goes.
    pub output: Output,
    /// What to compute.
    pub operation: Operation,
    /// The elements.
    pub source: Source,
}

/// An operation on what a transform makes of each element.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Then<T, Operation> {
    /// What is applied to each element.
    pub transform: T,
    /// What is computed of the results.
    pub operation: Operation,
}

/// One operation on one element width, for each kind of source.
pub struct Family<Operation> {
    /// For a [`Dense`] source.
    pub dense: Kernel<Reduce<Dense, Operation>>,
    /// For a [`Strided`] source.
    pub strided: Kernel<Reduce<Strided, Operation>>,
}

/// A sum of floats of 8 bits or fewer.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct NarrowSum {
    /// How to make the result.
    pub finish: Finish,
    /// The elements' format.
    pub widener: Widener,
}

/// A sum of integers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct IntegerSum {
    /// How to make the result.
    pub finish: Finish,
    /// The elements' sign bit, or 0 if they are unsigned.
    pub sign: u64,
}

/// Shared memory starts with the block's totals and room to put them together.
pub(crate) const TOTALS_BYTES: u32 = 2 * 8 * MAX_TOTALS as u32;

/// A block in which each thread owns `limbs` limbs and a word of flags, followed by `extra_bytes`.
const fn block(threads: u32, loads: u32, limbs: u32, extra_bytes: u32) -> Block {
    Block { threads, loads, shared_bytes: TOTALS_BYTES + 8 * (limbs + 1) * threads + extra_bytes }
}

/// One limb for each 32 exponents, and one for carries.
pub(crate) const F32_LIMBS: u32 = 256 / 32 + 1;
/// As for `f32`, and one more because a value spans two.
pub(crate) const F64_LIMBS: u32 = 2048 / 32 + 2;
pub(crate) const INTEGER_LIMBS: u32 = 3;
pub(crate) const TABLE_COPIES: u32 = 16;

/// The block of a sum of `f32`.
pub const F32_BLOCK: Block = block(256, 4, F32_LIMBS, 0);
pub(crate) const NARROW_BLOCK: Block =
    block(F32_BLOCK.threads, 4, F32_LIMBS, 256 * 4 * TABLE_COPIES);
/// The block of a sum of `f64`. Few threads fit beside its limbs, so each keeps more loads in flight.
pub const F64_BLOCK: Block = block(64, 8, F64_LIMBS, 0);
/// The block of a sum of integers.
pub const INTEGER_BLOCK: Block = block(256, 4, INTEGER_LIMBS, 0);
/// The block of a minimum or maximum, or of any fold that merges one word.
pub const EXTREME_BLOCK: Block = Block { threads: 256, loads: 4, shared_bytes: TOTALS_BYTES };

macro_rules! families {
    ($($(#[$doc:meta])* $constant:ident $name:literal: $operation:ty, $block:ident, $fold:ty;)*) => {$(
        $(#[$doc])*
        pub const $constant: Family<$operation> = Family {
            dense: kernel!($name, Reduce<Dense, $operation>, $block, body::dense::<$fold, { $block.loads as usize }>),
            strided: kernel!(concat!($name, "_strided"), Reduce<Strided, $operation>, $block, body::strided::<$fold>),
        };
    )*};
}

families! {
    /// Sums `f64`.
    SUM_F64 "sum_f64": Finish, F64_BLOCK, body::F64Sum;
    /// Sums `f32`.
    SUM_F32 "sum_f32": Finish, F32_BLOCK, body::F32Sum;
    /// Sums `f16`.
    SUM_F16 "sum_f16": Finish, F32_BLOCK, body::SmallSum<body::F16>;
    /// Sums `bf16`.
    SUM_BF16 "sum_bf16": Finish, F32_BLOCK, body::SmallSum<body::Bf16>;
    /// Sums floats of 8 bits or fewer.
    SUM_NARROW "sum_narrow": NarrowSum, NARROW_BLOCK, body::SmallSum<body::Table>;
    /// Counts true bytes.
    SUM_BOOL "sum_bool": IntegerSum, INTEGER_BLOCK, body::IntegerFold<u8, true>;
    /// Sums 8-bit integers.
    SUM_INT8 "sum_int8": IntegerSum, INTEGER_BLOCK, body::IntegerFold<u8>;
    /// Sums 16-bit integers.
    SUM_INT16 "sum_int16": IntegerSum, INTEGER_BLOCK, body::IntegerFold<u16>;
    /// Sums 32-bit integers.
    SUM_INT32 "sum_int32": IntegerSum, INTEGER_BLOCK, body::IntegerFold<u32>;
    /// Sums 64-bit integers.
    SUM_INT64 "sum_int64": IntegerSum, INTEGER_BLOCK, body::IntegerFold<u64>;
    /// The minimum or maximum of 1-byte elements, of which there must be some.
    EXTREME_8 "extreme_8": Extreme, EXTREME_BLOCK, body::ExtremeFold<u8, u32>;
    /// Likewise of 2-byte elements.
    EXTREME_16 "extreme_16": Extreme, EXTREME_BLOCK, body::ExtremeFold<u16, u32>;
    /// Likewise of 4-byte elements.
    EXTREME_32 "extreme_32": Extreme, EXTREME_BLOCK, body::ExtremeFold<u32, u32>;
    /// Likewise of 8-byte elements.
    EXTREME_64 "extreme_64": Extreme, EXTREME_BLOCK, body::ExtremeFold<u64, u64>;
    /// Searches 1-byte elements.
    SEARCH_8 "search_8": Search, EXTREME_BLOCK, body::SearchFold<u8, u32>;
    /// Searches 2-byte elements.
    SEARCH_16 "search_16": Search, EXTREME_BLOCK, body::SearchFold<u16, u32>;
    /// Searches 4-byte elements.
    SEARCH_32 "search_32": Search, EXTREME_BLOCK, body::SearchFold<u32, u32>;
    /// Searches 8-byte elements.
    SEARCH_64 "search_64": Search, EXTREME_BLOCK, body::SearchFold<u64, u64>;
}
