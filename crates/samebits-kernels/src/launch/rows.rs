//! The kernels of the row functions. A *team* of threads works on each row, a *tile* at a time.

use samebits_core::Format;
use samebits_core::rows::Settings;
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use samebits_core::rows::{LayerNorm, LogSoftmax, RmsNorm, Softmax};

use super::axes::{FastAxes, Slices};
use super::{Block, Kernel, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::rows as body;

/// The types that the row functions read and write directly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[expect(missing_docs, reason = "each is named as its DType is")]
pub enum Storage {
    F64,
    F32,
    F16,
    BF16,
}

impl Storage {
    /// That of `format`, if it has one.
    pub fn of(format: Format) -> Option<Self> {
        [
            (Format::F64, Self::F64),
            (Format::F32, Self::F32),
            (Format::F16, Self::F16),
            (Format::BF16, Self::BF16),
        ]
        .into_iter()
        .find_map(|(own, storage)| (own == format).then_some(storage))
    }

    /// log2 of the bytes of an element. A `match` would become a table in a kernel.
    #[inline(always)]
    pub fn size_bits(self) -> u32 {
        3 - (self as u32).min(2)
    }

    /// The bytes of an element.
    pub fn size(self) -> usize {
        1 << self.size_bits()
    }
}

/// The aligned elements of a row, or of a weight.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Line {
    /// The address of the first, or 0 if there is no such line.
    pub address: u64,
    /// The bytes from one to the next.
    pub stride: i64,
    /// Their type.
    pub storage: Storage,
}

/// The lines of a row function. Those of the input and the output are of the first row.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Lines {
    /// What is read.
    pub input: Line,
    /// What is written.
    pub output: Line,
    /// The bytes from the input to a residual that is laid out alike.
    pub to_residual: i64,
    /// Likewise to their sum, which is written and is what the function takes, or 0 for no residual.
    pub to_sum: i64,
    /// The same for all rows.
    pub weight: Line,
    /// Likewise.
    pub bias: Line,
}

/// The adjacent elements that a thread loads at once, if the lines are *packed*: without gaps, and
/// aligned to such groups, of which a row has a whole number.
pub const GROUP: usize = 4;
/// The most elements of a row that are outside its aligned groups.
pub const EDGE: u64 = 2 * (GROUP as u64 - 1);
/// The most axes that rows are laid out along.
pub const ROW_AXES: usize = 4;
/// The room for the ticket that orders the blocks.
pub const TICKET_BYTES: u64 = 128;
/// The bytes that a part passes on from each of the two first passes.
pub const PARTIAL_BYTES: u64 = 32;

/// The parameter of a row function.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows {
    /// What the recipe needs.
    pub settings: Settings,
    /// The arrays.
    pub lines: Lines,
    /// Where each row starts in the input and the output.
    pub starts: Slices,
    /// Whether the lines are packed; see [`GROUP`].
    pub is_packed: bool,
    /// The threads in a block.
    pub threads: u32,
    /// Those in a team: a power of two up to a warp, or the block.
    pub team: u32,
    /// The blocks that share a row, at most `threads`.
    pub parts: u32,
    /// Blocks that share a streamed row have a launch for each pass, and this is its number.
    pub pass: u32,
    /// The elements in each part but the last, a multiple of [`GROUP`].
    pub part_len: u64,
    /// The address of a ticket and then of what each block passes on. For held rows they start as zeros.
    pub partials: u64,
    /// The other axes of the rows.
    pub fast: FastAxes<{ ROW_AXES - 1 }>,
}

/// The two kernels of a function in one working type.
pub struct RowKernels {
    /// For packed parts of one tile, which stay in registers. A thread has `block.loads` elements.
    /// Without a weight, the rows may start and end inside a group, if the output's lie as the input's
    /// do and the team has [`EDGE`] threads.
    pub held: Kernel<Rows>,
    /// For any rows, which each pass reads again.
    pub streamed: Kernel<Rows>,
}

/// Shared memory has two turns of 16 bytes for each warp, and then the block's ticket.
pub(crate) const TICKET_PLACE: u32 = 2 * 16 * 32;

const fn block(threads: u32, loads: u32) -> Block {
    Block { threads, loads, shared_bytes: TICKET_PLACE + 4 }
}

macro_rules! row_kernels {
    ($name:literal, $recipe:ty, $registers:literal) => {
        [
            row_kernels!(concat!($name, "_32"), $recipe, f32, $registers, 32),
            row_kernels!(concat!($name, "_64"), $recipe, f64, 128, 16),
        ]
    };
    ($name:expr, $recipe:ty, $float:ty, $registers:literal, $held:literal) => {
        RowKernels {
            held: kernel!(
                concat!("held_", $name),
                Rows,
                block((1 << 16) / $registers / 256 * 256, $held),
                body::run::<$recipe, $float, true, $held, $registers>,
                fast
            ),
            streamed: kernel!(
                concat!("streamed_", $name),
                Rows,
                block(256, GROUP as u32),
                body::run::<$recipe, $float, false, GROUP, $registers>,
                fast
            ),
        }
    };
}

/// `softmax` in `f32` and in `f64`.
pub const SOFTMAX: [RowKernels; 2] = row_kernels!("softmax", Softmax, 64);
/// `log_softmax` and `logsumexp`.
pub const LOG_SOFTMAX: [RowKernels; 2] = row_kernels!("log_softmax", LogSoftmax, 80);
/// `rms_norm`.
pub const RMS_NORM: [RowKernels; 2] = row_kernels!("rms_norm", RmsNorm<false>, 80);
/// `rms_norm` that rounds before the weight.
pub const ROUNDED_RMS_NORM: [RowKernels; 2] = row_kernels!("rounded_rms_norm", RmsNorm<true>, 80);
/// `layer_norm`, whose rows cannot be shared between blocks.
pub const LAYER_NORM: [RowKernels; 2] = row_kernels!("layer_norm", LayerNorm, 96);
