//! The notes by which an estimate tells the exact kernel which results to compute again.

use crate::device::hardware;
use crate::launch::axes::Doubts;
use crate::launch::workspace::DOUBTS;

/// The address of the mask of `range`.
#[inline(always)]
pub fn mask_address(workspace: u64, range: u64) -> u64 {
    workspace + DOUBTS + 4 * range
}

/// The bit for result number `index` in its range's mask.
#[inline(always)]
pub fn bit(doubts: &Doubts, index: u64) -> u32 {
    1 << ((index & ((1 << doubts.range_bits) - 1)) >> doubts.part_bits) as u32
}

/// The address of a word through which the blocks merge result number `index`.
#[inline(always)]
pub fn limb_address(doubts: &Doubts, index: u64, word: u32) -> u64 {
    doubts.limbs + 8 * (index * u64::from(doubts.words) + u64::from(word))
}

/// Notes that result number `index` is in doubt.
#[inline(always)]
pub fn note(doubts: &Doubts, workspace: u64, index: u64) {
    // Atomics on one word take turns, which is slow where all results are in doubt.
    if hardware::is_first_with(index >> doubts.part_bits) {
        hardware::atomic_or(
            mask_address(workspace, index >> doubts.range_bits),
            bit(doubts, index),
        );
    }
    for word in 0..doubts.words {
        hardware::store(limb_address(doubts, index, word), 0_u64);
    }
}
