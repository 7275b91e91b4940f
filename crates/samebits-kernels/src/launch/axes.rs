//! Kernels that reduce some axes of an array, or of two.
//!
//! The elements of one result are its *slice*. A *team* of threads reads each slice, or a few
//! neighbouring ones at once. A long slice is *split* between the teams of several blocks.

use samebits_core::statistic::{Estimator, Formula, Span};
use samebits_core::{Cast, Ranking, Widener, Wrapping};

use super::reduce::Unit;
use super::strands::Axis;
use super::{Block, Kernel, MAX_AXES, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::axes as body;

/// The threads in a block.
pub const THREADS: u32 = 256;
/// The slices that a team of a [`Family::wide`] kernel reads at once.
pub const WIDE: usize = 4;
/// The packets that a thread loads at once.
pub const PACKETS_AT_ONCE: usize = 4;
/// The smaller loads of `bytes` each that it makes at once.
pub const fn elements_at_once(bytes: usize) -> usize {
    match bytes {
        ..=2 => 16,
        3..=8 => 8,
        _ => 4,
    }
}
/// The 64-bit words in which a team passes on what it knows of a slice.
pub const STATE_WORDS: usize = 4;

/// The size of an axis, and the bytes from one index to the next in the input, in the second input
/// and in the output. In a search for an index, that index takes the second input's place.
pub type Extent = (u64, [i64; 3]);

/// The axes that [`Slices`] has no room for. Kernels index them at run time, so they are read from
/// the parameter's memory, where the rest of it is in constant registers.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct FastAxes<const ROOM: usize = MAX_AXES>([Axis<3>; ROOM]);

/// Some axes: a range of [`FastAxes`], and the strides of the slowest.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Axes {
    start: u32,
    end: u32,
    slowest: [i64; 3],
}

impl Axes {
    /// Returns the number of indices too.
    fn new(
        axes: impl Iterator<Item = Extent>,
        start: u32,
        fast: &mut FastAxes,
    ) -> Option<(Self, u64)> {
        let (mut own, mut count, mut before) =
            (Self { start, end: start, slowest: [0; 3] }, 1, None);
        for (size, strides) in axes.filter(|&(size, _)| size > 1) {
            if let Some(size) = before.replace(size) {
                *fast.0.get_mut(own.end as usize)? = Axis::new(size, own.slowest);
                own.end += 1;
            }
            (own.slowest, count) = (strides, count * size);
        }
        Some((own, count))
    }

    #[inline(always)]
    fn locate<const ROOM: usize>(
        &self,
        fast: &FastAxes<ROOM>,
        start: [u64; 3],
        mut index: u64,
    ) -> [u64; 3] {
        let mut addresses = start.map(u64::cast_signed);
        for axis in self.start..self.end.min(ROOM as u32) {
            fast.0[axis as usize].step(&mut index, &mut addresses, false);
        }
        core::array::from_fn(|array| {
            addresses[array]
                .wrapping_add(self.slowest[array].wrapping_mul(index as i64))
                .cast_unsigned()
        })
    }
}

/// Where the slices are.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Slices {
    start: [u64; 3],
    /// The number of slices.
    pub count: u64,
    /// The number of positions in each.
    pub positions: u64,
    kept: Axes,
    reduced: Axes,
}

impl Slices {
    /// From the addresses at index zero and non-empty axes, fastest first. `None` if there are too many.
    pub fn new(
        start: [u64; 3],
        kept: impl Iterator<Item = Extent>,
        reduced: impl Iterator<Item = Extent>,
    ) -> Option<(Self, FastAxes)> {
        let mut fast = FastAxes([Axis::UNUSED; MAX_AXES]);
        let (kept, count) = Axes::new(kept, 0, &mut fast)?;
        let (reduced, positions) = Axes::new(reduced, kept.end, &mut fast)?;
        Some((Self { start, count, positions, kept, reduced }, fast))
    }

    /// The same `fast` axes in a smaller parameter, which is quicker to launch, if they fit.
    pub fn shortened<const ROOM: usize>(&self, fast: &FastAxes) -> Option<FastAxes<ROOM>> {
        (self.reduced.end as usize <= ROOM)
            .then(|| FastAxes(core::array::from_fn(|axis| fast.0[axis])))
    }

    /// The three addresses of slice number `index`.
    #[inline(always)]
    pub fn slice<const ROOM: usize>(&self, fast: &FastAxes<ROOM>, index: u64) -> [u64; 3] {
        self.kept.locate(fast, self.start, index)
    }

    /// Those of `position` in a `slice`.
    #[inline(always)]
    pub fn position(&self, fast: &FastAxes, slice: [u64; 3], position: u64) -> [u64; 3] {
        self.reduced.locate(fast, slice, position)
    }
}

/// The elements that start at each position of a slice.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Run {
    /// How many there are.
    pub len: u64,
    /// Their strides in the two inputs.
    pub strides: [i64; 2],
    /// With [`Unit::Packet`] they are adjacent, and those at the ends are read singly.
    pub unit: Unit,
}

/// How threads share the work. No result that is sure depends on it.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Teams {
    /// log2 of the threads in a team.
    pub size_bits: u32,
    /// Whether neighbouring threads are in one team. If not, they take neighbouring slices.
    pub adjacent: bool,
    /// The blocks that share a slice. If there are several, each block takes one tile of slices.
    pub splits: u32,
    /// Of all the threads on a slice, this many share a run, and this many runs are read at once.
    pub along: u32,
    /// See `along`.
    pub across: u32,
    /// Whether neighbouring members take neighbouring runs. If not, they share one.
    pub across_first: bool,
    /// The slices that a team reads at once: [`WIDE`] in such a kernel, and else 1.
    pub lanes: u32,
    /// The bytes between their outputs.
    pub output_stride: i64,
}

/// Where results that are in doubt are noted for [`EXACT`]. Each is marked in its output too, by a
/// byte with all bits set. A true result that has that byte is at worst computed twice.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Doubts {
    /// log2 of the results in a range, which has one mask in the workspace.
    pub range_bits: u32,
    /// log2 of the results for each bit of a mask: [`Exact::SCAN`] or more, or the whole range.
    pub part_bits: u32,
    /// The limbs through which the blocks of a split slice merge, `words` for each result.
    pub limbs: u64,
    /// See `limbs`. Zero if slices are not split.
    pub words: u32,
}

/// The parameter of a [`Family`]'s kernels.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Along<Operation> {
    /// What to compute.
    pub operation: Operation,
    /// What each position holds.
    pub run: Run,
    /// Who reads what.
    pub teams: Teams,
    /// Room for [`STATE_WORDS`] words for each slice of each block, if slices are split.
    pub partials: u64,
    /// The address of a [workspace](super::workspace), if slices are split or can be in doubt.
    pub workspace: u64,
    /// How to note doubts.
    pub doubts: Doubts,
    /// The slices, or the first of each [`WIDE`].
    pub slices: Slices,
    /// Their other axes.
    pub fast: FastAxes,
}

/// What comes with each element of a slice, on the CPU as on a GPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Companion {
    /// The element comes alone.
    Nothing,
    /// The element of the second input.
    Factor,
    /// The first element of the slice.
    Anchor,
    /// The element's index in the slice.
    Index,
}

/// What becomes of an estimate.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Sink {
    /// It is rounded, if that is sure to give the exact result.
    Sure,
    /// It is rounded in any case.
    Guess,
    /// It is added to a record of an accumulator, if it is exact.
    Record,
}

/// A statistic, from a tally.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Estimating {
    /// How to make the result.
    pub estimator: Estimator,
    /// Where that goes.
    pub sink: Sink,
    /// How fine tallies read elements: as a cast to `f64`.
    pub cast: Cast,
    /// How rough tallies read elements of 8 bits or fewer.
    pub widener: Widener,
    /// Whether they read 16 bits as `bf16`.
    pub is_bf16: bool,
    /// Whether the output is `bf16`.
    pub gives_bf16: bool,
}

/// A sum that wraps.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct WrappingInto {
    /// How to read terms and make the result.
    pub wrapping: Wrapping,
    /// The bytes of the output.
    pub size: usize,
}

/// The element of the highest rank, or its index.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Choosing {
    /// How elements are ranked.
    pub ranking: Ranking,
    /// The rank of one more element, or zero.
    pub initial: u64,
    /// The bytes of the output.
    pub size: usize,
}

/// Two ways to read slices with the same number of them in a team.
pub struct Kernels<Operation> {
    /// For any teams.
    pub general: Kernel<Along<Operation>>,
    /// For slices of one aligned run, which is all whole packets or none. A team is some adjacent
    /// lanes, or one if it is wide, and a block takes one tile. It has fewer registers, so more
    /// threads hide each slice's waits.
    pub light: Kernel<Along<Operation>>,
}

/// One operation on one element width.
pub struct Family<Operation> {
    /// For one slice at a time.
    pub single: Kernels<Operation>,
    /// For [`WIDE`] adjacent slices at once, whose elements make one aligned load.
    pub wide: Option<Kernels<Operation>>,
}

/// Shared memory holds a ticket, and then each thread's states.
const fn block(state_words: usize) -> Block {
    Block { threads: THREADS, loads: 1, shared_bytes: 8 + 8 * THREADS * state_words as u32 }
}

macro_rules! families {
    ($($(#[$doc:meta])* $constant:ident $name:literal: $operation:ty, $fold:ident, $($bits:literal $word:ty $(: $wide:literal)?),*;)*) => {$(
        $(#[$doc])*
        pub const $constant: &[Family<$operation>] = &[$(Family {
            single: families!(@kernels concat!($name, "_", $bits), $operation, body::$fold<$word>, 1, STATE_WORDS),
            wide: families!(@wide concat!($name, "_", $bits, "_wide"), $operation, body::$fold<$word> $(, $wide)?),
        }),*];
    )*};
    (@wide $name:expr, $operation:ty, $fold:ty) => { None };
    (@wide $name:expr, $operation:ty, $fold:ty, $words:literal) => {
        Some(families!(@kernels $name, $operation, $fold, WIDE, $words))
    };
    (@kernels $name:expr, $operation:ty, $fold:ty, $lanes:expr, $words:expr) => {
        Kernels {
            general: kernel!($name, Along<$operation>, block($lanes * $words), body::reduce::<$fold, { $lanes }>, fast),
            light: kernel!(concat!($name, "_light"), Along<$operation>, block(0), body::reduce_lightly::<$fold, { $lanes }>, fast),
        }
    };
}

// Each lists its widths. Where there is a wide kernel, the words of its state follow.
families! {
    /// Sums floats of 8, 16 and 32 bits in `f64`.
    ROUGH_SUM "rough_sum": Estimating, RoughSum, 8 u8: 2, 16 u16: 2, 32 u32: 2;
    /// Likewise, without their NaNs.
    ROUGH_NANSUM "rough_nansum": Estimating, RoughNanSum, 8 u8, 16 u16: 3, 32 u32: 3;
    /// Likewise their products.
    ROUGH_PRODUCTS "rough_products": Estimating, RoughProducts, 8 u8, 16 u16: 2, 32 u32;
    /// Likewise their squares.
    ROUGH_SQUARES "rough_squares": Estimating, RoughSquares, 8 u8, 16 u16: 2, 32 u32: 2;
    /// Likewise their deviations.
    ROUGH_MOMENTS "rough_moments": Estimating, RoughMoments, 8 u8, 16 u16: 2, 32 u32: 2;
    /// Sums elements of each width in two `f64`.
    FINE_SUM "fine_sum": Estimating, FineSum, 8 u8, 16 u16, 32 u32, 64 u64;
    /// Likewise their products.
    FINE_PRODUCTS "fine_products": Estimating, FineProducts, 8 u8, 16 u16, 32 u32, 64 u64;
    /// Likewise their deviations.
    FINE_MOMENTS "fine_moments": Estimating, FineMoments, 8 u8, 16 u16, 32 u32, 64 u64;
    /// Likewise `f64` alone, which is quicker to read.
    F64_SUM "float_sum": Estimating, F64Sum, 64 f64;
    /// Likewise their products.
    F64_PRODUCTS "float_products": Estimating, F64Products, 64 f64;
    /// Likewise their squares.
    F64_SQUARES "float_squares": Estimating, F64Squares, 64 f64;
    /// Likewise their deviations.
    F64_MOMENTS "float_moments": Estimating, F64Moments, 64 f64;
    /// Sums integers of each width, modulo 2^64.
    WRAPPING_SUM "wrapping_sum": WrappingInto, WrappingSum, 8 u8: 1, 16 u16: 1, 32 u32, 64 u64;
    /// Likewise their products.
    WRAPPING_PRODUCTS "wrapping_products": WrappingInto, WrappingProducts, 8 u8, 16 u16, 32 u32, 64 u64;
    /// Finds the best element, in each width.
    BEST "best": Choosing, Best, 8 u8: 1, 16 u16: 1, 32 u32: 1, 64 u64;
    /// Finds its lowest index.
    BEST_INDEX "best_index": Choosing, BestIndex, 8 u8: 2, 16 u16: 2, 32 u32, 64 u64;
}

/// The parameter of [`EXACT`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Exact {
    /// What to compute.
    pub formula: Formula,
    /// Its spans.
    pub spans: [Span; 2],
    /// Whether the outputs are records of an accumulator.
    pub to_records: bool,
    /// The place of the mark in an output.
    pub mark_offset: u32,
    /// The threads that work, and the most slices that they share out. Both are powers of two.
    pub workers: u32,
    /// See `workers`.
    pub teams: u32,
    /// The blocks for each range. If there are several, a range is one result and a team all workers.
    pub splits: u32,
    /// The workspace in which doubts were noted.
    pub workspace: u64,
    /// How they were.
    pub doubts: Doubts,
    /// For [`EXACT_SUM`]: the bytes from one position to the next.
    pub stride: i64,
    /// The slices, with one element at each position.
    pub slices: Slices,
    /// Their other axes.
    pub fast: FastAxes,
}

impl Exact {
    /// The results that a block looks through at once.
    pub const SCAN: u32 = 256;
    /// The bytes at the start of shared memory that list results in doubt.
    pub(crate) const QUEUE_BYTES: u32 = 8 * 64;

    /// The words of a thread: its limbs, its skipped NaNs and its flags.
    #[inline(always)]
    pub const fn words(spans: [Span; 2]) -> u32 {
        spans[0].limbs + spans[1].limbs + 2
    }

    /// The shared memory that `workers` threads need.
    pub const fn shared_bytes(spans: [Span; 2], workers: u32) -> u32 {
        Self::QUEUE_BYTES + 8 * Self::words(spans) * workers
    }
}

const EXACT_BLOCK: Block = Block { threads: 32, loads: 1, shared_bytes: 0 };
/// Computes the results that an estimate left in doubt, in integers, and clears the notes of them.
pub const EXACT: Kernel<Exact> = kernel!("exact", Exact, EXACT_BLOCK, body::exact::<0>, fast);
/// Likewise and quicker, for sums and means of aligned `f32` and `f64` along one axis, with neither
/// repeats nor an initial value. All threads must be workers.
pub const EXACT_SUM: [Kernel<Exact>; 2] = [
    kernel!("exact_sum_32", Exact, EXACT_BLOCK, body::exact::<32>, fast),
    kernel!("exact_sum_64", Exact, EXACT_BLOCK, body::exact::<64>, fast),
];
