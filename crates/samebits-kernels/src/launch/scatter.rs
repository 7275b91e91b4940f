//! Kernels that add each term of a scatter to its slot as it comes. Addresses are aligned to their
//! elements.
//!
//! A slot has *bins*: 64-bit integers, each for a few exponents. Additions to those commute, so
//! atomic ones give the same sum in any order. A [`Check`](super::segments::Check) comes first.

use samebits_core::statistic::Span;
use samebits_core::{Encoding, Wrapping};

use super::segments::Keys;
use super::{Block, Kernel, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::scatter as body;

/// A longer significand is added in two parts, of which the lower has this many bits.
pub(crate) const PART_BITS: u32 = 27;

/// The bins of all slots: the first of each, then the second of each, and so on. The word after a
/// slot's last bin has a byte for each of the [`Flags`](samebits_core::Flags).
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Bins {
    /// Where they start.
    pub address: u64,
    /// The bins of a slot.
    pub count: u32,
    /// log2 of the exponents in a bin.
    pub spacing_bits: u32,
    /// The limbs of a slot's sum. The first bin weighs as much as the first limb.
    pub span: Span,
}

impl Bins {
    /// The fewest that take `terms` elements without overflow, if any do. Integers have one.
    pub fn new(input: Encoding, terms: u64) -> Option<Self> {
        let span = Span::of_values(input);
        let Encoding::Float(format) = input else {
            return Some(Self { count: 1, span, ..Self::default() });
        };
        let precision = format.mantissa_bits + 1;
        let used = precision.min(PART_BITS) + terms.checked_next_power_of_two()?.ilog2();
        let spacing_bits = 64_u32.checked_sub(used)?.checked_ilog2()?;
        let top = format.max_exponent() - format.mantissa_bits as i32;
        let top = top + if precision > PART_BITS { PART_BITS as i32 } else { 0 };
        let count = ((top - span.lowest) as u32 >> spacing_bits) + 1;
        Some(Self { address: 0, count, spacing_bits, span })
    }

    /// The 64-bit words of a slot.
    #[inline(always)]
    pub fn words(&self, input: Encoding) -> u32 {
        self.count + u32::from(matches!(input, Encoding::Float(_)))
    }
}

/// The slots of some *lines* that lie evenly. Neighbouring slots are of neighbouring lines.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct Slots {
    /// Those of all lines.
    pub count: u32,
    /// The number of lines.
    pub lines: u32,
    /// The address of the first initial value, and of the first result.
    pub starts: [u64; 2],
    /// The bytes from one line to the next in those.
    pub across: [i64; 2],
    /// Likewise from one slot of a line to the next.
    pub along: [i64; 2],
}

/// The parameter of [`DEPOSIT`] and [`ROUND_SLOTS`].
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Scatter {
    /// The type of the terms, the initial values and the results.
    pub input: Encoding,
    /// For integers.
    pub wrapping: Wrapping,
    /// Where the terms go. All words start as zeros, and there are fewer than 2^32.
    pub bins: Bins,
    /// The slots.
    pub slots: Slots,
    /// The address of the first term.
    pub terms: u64,
    /// The terms of all lines. Those of several lines are fewer than 2^32.
    pub count: u64,
    /// The bytes from one line to the next in the terms, and from one term of a line to the next.
    pub strides: [i64; 2],
    /// Whether neighbouring threads take neighbouring lines, and not neighbouring terms of one.
    pub lines_first: bool,
    /// The slot of each term in its line.
    pub keys: Keys,
    /// The address of the check's [verdict](super::segments::verdict).
    pub verdict: u64,
}

/// The bins that a block keeps in shared memory, as three 32-bit words each.
pub(crate) const CACHED: u32 = 2048;
pub(crate) const DEPOSIT_BLOCK: Block = Block { threads: 256, loads: 4, shared_bytes: 12 * CACHED };

/// Adds terms of each width to the bins.
pub const DEPOSIT: [Kernel<Scatter>; 4] = [
    kernel!("deposit_8", Scatter, DEPOSIT_BLOCK, body::deposit::<u8>),
    kernel!("deposit_16", Scatter, DEPOSIT_BLOCK, body::deposit::<u16>),
    kernel!("deposit_32", Scatter, DEPOSIT_BLOCK, body::deposit::<u32>),
    kernel!("deposit_64", Scatter, DEPOSIT_BLOCK, body::deposit::<u64>),
];

pub(crate) const ROUND_BLOCK: Block = Block { threads: 64, loads: 9, shared_bytes: 0 };

/// Writes each slot's result. Each thread needs shared memory for the limbs of the [`Bins::span`].
pub const ROUND_SLOTS: Kernel<Scatter> = kernel!("round_slots", Scatter, ROUND_BLOCK, body::round);
