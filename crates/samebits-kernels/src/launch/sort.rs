//! Kernels that sort the rows of an array. All addresses are aligned to their elements.

use samebits_core::{Order, SortKey};

use super::axes::{FastAxes, Slices};
use super::reduce::Dense;
use super::{Block, Kernel, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::sort as body;

/// The rows of the input and of both outputs.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows {
    /// The order.
    pub key: SortKey,
    /// The elements in a row of the input.
    pub len: u64,
    /// Those in a row of the outputs.
    pub kept: u64,
    /// The bytes from one element of a row to the next: in the input, the values and the indices.
    pub strides: [i64; 3],
    /// The bytes of an element in each, or 0 for an output that is not wanted.
    pub sizes: [u32; 3],
    /// Where each row starts in the three.
    pub starts: Slices,
}

/// Which elements of a row a [`Selection`] chooses among. They come in the order of their indices.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Candidates {
    /// All.
    All,
    /// Those in the list.
    Listed,
    /// One of each whole group, whose place in that the list's indices hold.
    OfEachGroup,
    /// The groups of those in the list, and what is left after the last whole group.
    GroupsOfListed,
}

/// Some elements of each row, row after row.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct List {
    /// The address of their 64-bit indices.
    pub indices: u64,
    /// The address of their keys, which have 32 bits or 64.
    pub keys: u64,
}

/// The parameter of a selection. A row's candidates are cut into tiles, and a block lists the
/// `rows.kept` of each that a sort would put first, or all of a shorter one. They keep their order.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Selection {
    /// The arrays.
    pub rows: Rows,
    /// What is chosen among.
    pub candidates: Candidates,
    /// log2 of the elements in a group.
    pub group_bits: u32,
    /// The tiles in a row.
    pub tiles: u32,
    /// The candidates in a row, and their list.
    pub count: u64,
    /// See `count`.
    pub list: List,
    /// The winners in a row, and their list. Without one, the only tile writes the outputs.
    pub winner_count: u64,
    /// See `winner_count`.
    pub winners: List,
    /// The other axes of the rows.
    pub fast: FastAxes,
}

impl Selection {
    /// The most elements that may be kept of a row. Each round must drop half its candidates.
    pub const MAX_KEPT: u32 = 2048;
    /// The most that a selection can put in order itself.
    pub const MAX_SORTED: u32 = 128;
    pub(crate) const THREADS: u32 = 1024;
    /// What shared memory holds after the room for a block's scan.
    pub(crate) const CHOICE: u32 = 4 * 32;
    pub(crate) const COUNTERS: u32 = Self::CHOICE + 16;
    pub(crate) const WINNERS: u32 = Self::COUNTERS + 2 * 4 * DIGITS;
    pub(crate) const KEYS: u32 = Self::WINNERS + 4 * Self::MAX_KEPT;
    const KEY_BYTES: u32 = 32 << 10;

    /// The candidates in a tile, for elements of `size` bytes.
    #[inline(always)]
    pub const fn tile(size: usize) -> u64 {
        Self::KEY_BYTES as u64 / if size == 8 { 8 } else { 4 }
    }
}

const SELECT_BLOCK: Block = Block {
    threads: Selection::THREADS,
    loads: 1,
    shared_bytes: Selection::KEYS + Selection::KEY_BYTES,
};

/// Selects among elements of up to 32 bits, and of 64.
pub const SELECT: [Kernel<Selection>; 2] = [
    kernel!("select_32", Selection, SELECT_BLOCK, body::select::<u32>, fast),
    kernel!("select_64", Selection, SELECT_BLOCK, body::select::<u64>, fast),
];

/// The parameter of [`TOURNAMENT`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tournament {
    /// The arrays.
    pub rows: Rows,
    /// The other axes of the rows.
    pub fast: FastAxes<{ Tournament::FAST_AXES }>,
}

impl Tournament {
    /// The most other axes. A launch is much of a tournament's time, so its parameter is short.
    pub const FAST_AXES: usize = 3;
    /// The rows in a block.
    pub const ROWS: u32 = 4;
    /// A warp loads this many elements at once.
    pub const BATCH: u64 = 128;
    /// The longest row.
    pub const MAX_LEN: u64 = 32 * 32;
    /// The most elements that are kept of one.
    pub const MAX_KEPT: u64 = 32;

    /// The shared memory that each row of `len` needs.
    #[inline(always)]
    pub const fn row_bytes(len: u64) -> u32 {
        4 * len.next_multiple_of(Self::BATCH) as u32
    }
}

const TOURNAMENT_BLOCK: Block = Block {
    threads: 32 * Tournament::ROWS,
    loads: 1,
    shared_bytes: Tournament::ROWS * Tournament::row_bytes(Tournament::MAX_LEN),
};

/// Writes the first few of short rows of elements of up to 32 bits.
pub const TOURNAMENT: Kernel<Tournament> =
    kernel!("tournament", Tournament, TOURNAMENT_BLOCK, body::tournament, fast);

/// The parameter of a sorting network.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Network {
    /// The arrays.
    pub rows: Rows,
    /// The candidates in each row.
    pub count: u64,
    /// The address of their 64-bit indices, row after row, or 0 if they are all elements.
    pub list: u64,
    /// The threads in a block, which holds one or more whole rows.
    pub threads: u32,
    /// log2 of the places for a row's candidates, from [`NETWORK_ITEMS`] to [`NETWORK_TILE`].
    pub row_bits: u32,
    /// log2 of the first of those that are put in order: at least [`NETWORK_ITEMS`] and `rows.kept`.
    pub sorted_bits: u32,
    /// The other axes of the rows.
    pub fast: FastAxes,
}

/// The candidates in a thread of a network.
pub const NETWORK_ITEMS: usize = 8;
/// Those in the largest block.
pub const NETWORK_TILE: u64 = NETWORK_BLOCK.threads as u64 * NETWORK_ITEMS as u64;
/// Each item of the threads has a row of shared memory, with a gap that staggers the banks.
pub(crate) const NETWORK_ROW: u32 = 512 + 2;
pub(crate) const NETWORK_BLOCK: Block =
    Block { threads: 512, loads: 1, shared_bytes: 8 * NETWORK_ROW * NETWORK_ITEMS as u32 };

/// Sorts elements of up to 32 bits, in rows of fewer than 2^32.
pub const NETWORK: Kernel<Network> =
    kernel!("network_64", Network, NETWORK_BLOCK, body::network::<u64>, fast);
/// Sorts any.
pub const WIDE_NETWORK: Kernel<Network> =
    kernel!("network_128", Network, NETWORK_BLOCK, body::network::<u128>, fast);

/// The values of a digit of a radix sort, and the threads in a block of one.
pub const DIGITS: u32 = 256;
/// The most blocks that share a row.
pub const MAX_PARTS: u32 = 4 * DIGITS;
/// Up to this many blocks of a row add up each other's counts, without [`SCAN_COUNTS`].
pub const FEW_PARTS: u32 = 8;

/// Ranks and indices between two passes, row after row. Indices are in 32-bit words: in rows that
/// need two, the upper words of all follow the lower.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Buffers {
    /// The address of the ranks, or 0 for the input or the outputs themselves.
    pub ranks: u64,
    /// The address of the indices.
    pub indices: u64,
}

impl Buffers {
    /// Whether each rank of `size` bytes makes a 64-bit pair with the lower word of its index. The
    /// cache is slow to write part of a sector, and that halves the runs that end in one.
    #[inline(always)]
    pub const fn are_paired(size: usize, index_words: u32) -> bool {
        size < 8 && index_words > 0
    }
}

/// A vector that a sort of one row moves with it.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Payload {
    /// The address of its first element.
    pub address: u64,
    /// The bytes from one to the next.
    pub stride: i64,
    /// The bytes of one: 1, 2 or 4, or 0 if there is no such vector.
    pub size: u32,
}

/// The parameter of one pass of a radix sort. A row is cut into *parts*, and those into tiles.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pass {
    /// The arrays.
    pub rows: Rows,
    /// What the pass reads.
    pub source: Buffers,
    /// What it writes.
    pub target: Buffers,
    /// What the first pass takes for the indices.
    pub payload: Payload,
    /// The 32-bit words of an index: 0, 1 or 2.
    pub index_words: u32,
    /// The lowest bit of the digit.
    pub shift: u32,
    /// The tiles in a row.
    pub tiles: u32,
    /// The parts in a row.
    pub parts: u32,
    /// The tiles in each part but the last. They hold fewer than 2^32 elements.
    pub part_tiles: u32,
    /// For each row: a 64-bit count of each digit in each part, and room for their totals.
    pub part_counts: u64,
    /// For each tile: a 32-bit count of each digit in the earlier tiles of its part.
    pub tile_counts: u64,
    /// For the pass that moves NaNs alone: a `u32` that is zero if there are none.
    pub has_nan: u64,
    /// The other axes of the rows.
    pub fast: FastAxes,
}

/// The two kernels of a pass. [`SCAN_COUNTS`] goes between them.
pub struct Radix {
    /// A block for each part counts its digits.
    pub count: Kernel<Pass>,
    /// A block for each tile moves its elements to their places. A [`NAN_PASS`] has one row, and
    /// takes fewer blocks too, as it mostly has nothing to do.
    pub scatter: Kernel<Pass>,
}

/// Shared memory starts with room for a block's scan.
pub(crate) const SCAN_BYTES: u32 = 64;
pub(crate) const COUNTER_BYTES: u32 = 4 * DIGITS * (DIGITS / 32);

/// A block for elements of `size` bytes: each warp's counters, each digit's place, and a tile of
/// ranks and, if they are wanted, of indices.
pub const fn scatter_block(size: usize, with_indices: bool) -> Block {
    let (loads, rank_bytes) = if size == 8 { (12, 8) } else { (16, 4) };
    let staged = (rank_bytes + 4 * with_indices as u32) * loads * DIGITS;
    Block { threads: DIGITS, loads, shared_bytes: SCAN_BYTES + COUNTER_BYTES + 8 * DIGITS + staged }
}

const COUNT_BLOCK: Block =
    Block { threads: DIGITS, loads: 1, shared_bytes: SCAN_BYTES + 4 * DIGITS };
const SCAN_BLOCK: Block = Block { threads: DIGITS, loads: 1, shared_bytes: SCAN_BYTES };

macro_rules! radix {
    ($name:literal, $word:ty, $nan:literal) => {{
        const BLOCK: Block = scatter_block(size_of::<$word>(), false);
        Radix {
            count: kernel!(
                concat!("count_", $name),
                Pass,
                COUNT_BLOCK,
                body::count::<$word, $nan, { BLOCK.loads as usize }>,
                fast
            ),
            scatter: kernel!(
                concat!("scatter_", $name),
                Pass,
                BLOCK,
                body::scatter::<$word, $nan, { BLOCK.loads as usize }>,
                fast
            ),
        }
    }};
}

/// A pass over elements of 1, 2, 4 and 8 bytes.
pub const RADIX: [Radix; 4] = [
    radix!("digits_8", u8, false),
    radix!("digits_16", u16, false),
    radix!("digits_32", u32, false),
    radix!("digits_64", u64, false),
];
/// Writes only the NaNs of 1 and 2 bytes, each to its place in the values.
pub const NAN_PASS: [Radix; 2] = [radix!("nan_8", u8, true), radix!("nan_16", u16, true)];
/// A block for each row and digit turns its counts into those of the parts before, and their total.
pub const SCAN_COUNTS: Kernel<Pass> =
    kernel!("scan_counts", Pass, SCAN_BLOCK, body::scan_counts, fast);

/// The parameter of a sort of one row by counting each value.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Counting {
    /// The order.
    pub key: SortKey,
    /// The input.
    pub source: Dense,
    /// Its length.
    pub len: u64,
    /// The adjacent values, which start with a packet.
    pub target: u64,
    /// Zeros: a 64-bit count for each code, in the order of the sort.
    pub counts: u64,
    /// Room for as many ends of runs, each counted from the start of its [`DIGITS`] codes, and then
    /// for the total of each such group.
    pub ends: u64,
    /// A `u32` that is set if there is a NaN.
    pub has_nan: u64,
}

/// The codes that one block counts. The blocks take turns at such ranges, and each reads all its input.
pub const BINS: u32 = 12 << 10;

/// The kernels of a counting sort, in their order. NaNs come out in any order.
pub struct CountingSort {
    /// Counts each code. Its blocks are a multiple of the ranges, and none reads 2^32 elements.
    pub histogram: Kernel<Counting>,
    /// A block for each [`DIGITS`] codes finds the ends of their runs.
    pub ends: Kernel<Counting>,
    /// Writes the runs.
    pub fill: Kernel<Counting>,
}

pub(crate) const HISTOGRAM_BLOCK: Block = Block { threads: 512, loads: 2, shared_bytes: 4 * BINS };
const FILL_BLOCK: Block =
    Block { threads: DIGITS, loads: 1, shared_bytes: SCAN_BYTES + 8 * DIGITS };

macro_rules! counting {
    ($bits:literal, $word:ty) => {
        CountingSort {
            histogram: kernel!(
                concat!("histogram_", $bits),
                Counting,
                HISTOGRAM_BLOCK,
                body::histogram::<$word>
            ),
            ends: kernel!(concat!("run_ends_", $bits), Counting, SCAN_BLOCK, body::ends::<$word>),
            fill: kernel!(concat!("fill_runs_", $bits), Counting, FILL_BLOCK, body::fill::<$word>),
        }
    };
}

/// For elements of 1 and 2 bytes.
pub const COUNTING: [CountingSort; 2] = [counting!(8, u8), counting!(16, u16)];

/// The parameter of [`GATHER`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Gather {
    /// Clears the unused bits of an element.
    pub order: Order<u64>,
    /// The bytes of one.
    pub size: usize,
    /// The stride along a row of the source.
    pub stride: i64,
    /// For each element: the start of its row in the source, its 64-bit index, and its target.
    pub elements: Slices,
    /// Their other axes.
    pub fast: FastAxes,
}

pub(crate) const GATHER_BLOCK: Block = Block { threads: 256, loads: 1, shared_bytes: 0 };
/// Copies the element that each index names.
pub const GATHER: Kernel<Gather> = kernel!("gather", Gather, GATHER_BLOCK, body::gather, fast);
