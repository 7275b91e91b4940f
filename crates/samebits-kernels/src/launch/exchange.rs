//! The kernels of an all-reduce. A block works for each channel, and all ranks' must run at once.

use samebits_core::collective::{Exchange, MAX_RANKS, SLOT_BYTES};
use samebits_core::statistic::Estimator;
use samebits_core::{Cast, Order, Rule};

use super::{Block, Kernel, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::exchange as body;

/// How the ranks' elements become one.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum Combining {
    /// The least or the greatest.
    Choose(Rule),
    /// The sum of integers.
    Wrap,
    /// The sum or the mean of floats.
    Round,
}

/// The parameter of [`ALL_REDUCE`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct AllReduce {
    /// The call.
    pub exchange: Exchange,
    /// The address of the adjacent, aligned input.
    pub input: u64,
    /// That of the output, which is the same or apart. Where the call fails it gets NaN or all ones.
    pub output: u64,
    /// The operation.
    pub combining: Combining,
    /// The elements' order.
    pub order: Order<u64>,
    /// Their values.
    pub cast: Cast,
    /// Their sum or mean.
    pub estimator: Estimator,
    /// The address of each rank's workspace.
    pub workspaces: [u64; MAX_RANKS],
}

/// A thread for each word of a slot.
pub(crate) const THREADS: u32 = SLOT_BYTES / 8;
/// Shared memory holds a counter, and then a word of each rank for each thread.
pub(crate) const TERMS: u32 = 16;
const BLOCK: Block =
    Block { threads: THREADS, loads: 1, shared_bytes: TERMS + MAX_RANKS as u32 * SLOT_BYTES };

macro_rules! both {
    ($bits:literal, $word:ty) => {
        [
            kernel!(
                concat!("two_shots_", $bits),
                AllReduce,
                BLOCK,
                body::all_reduce::<$word, false>,
                workspaces
            ),
            kernel!(
                concat!("one_shot_", $bits),
                AllReduce,
                BLOCK,
                body::all_reduce::<$word, true>,
                workspaces
            ),
        ]
    };
}

/// For elements of 1, 2, 4 and 8 bytes: the kernel for two shots, and that for one.
pub const ALL_REDUCE: [[Kernel<AllReduce>; 2]; 4] =
    [both!(8, u8), both!(16, u16), both!(32, u32), both!(64, u64)];
