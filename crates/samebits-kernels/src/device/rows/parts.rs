//! What the blocks that share a row pass to each other.

use super::team::State;
use crate::device::hardware;
use crate::device::memory::Shared;
use crate::launch::rows::{PARTIAL_BYTES, Rows, TICKET_BYTES, TICKET_PLACE};

/// Each 64-bit word has 32 bits of a number, the flag, and this, so that it is whole by itself.
const PRESENT: u64 = 1 << 63;

/// This block's place in the order in which blocks started. One that waits for the rest of its row then
/// waits only for blocks that run, or that are next to start.
#[inline(always)]
pub fn take_turn(rows: &Rows) -> u32 {
    let shared = Shared::<u32>::at(TICKET_PLACE);
    if hardware::thread_index() == 0 {
        shared.set(0, hardware::take_number(rows.partials));
    }
    hardware::sync_block();
    shared.get(0)
}

/// The address of what `block` found in `pass`.
#[inline(always)]
pub fn address(rows: &Rows, block: u32, pass: u32) -> u64 {
    rows.partials + TICKET_BYTES + (2 * u64::from(block) + u64::from(pass)) * PARTIAL_BYTES
}

/// Writes the low `words` 32-bit words of a state.
#[inline(always)]
pub fn post(address: u64, (number, flag): State, words: usize) {
    let word =
        |index: usize| PRESENT | u64::from(flag) << 32 | u64::from((number >> (32 * index)) as u32);
    for pair in 0..words.div_ceil(2) {
        hardware::post(address + 16 * pair as u64, [word(2 * pair), word(2 * pair + 1)]);
    }
}

/// Waits for what [`post`] writes.
#[inline(always)]
pub fn wait(address: u64, words: usize) -> State {
    let (mut number, mut flag) = (0, false);
    for pair in 0..words.div_ceil(2) {
        let [low, high] = loop {
            let [low, high] = hardware::peek(address + 16 * pair as u64);
            if low & high & PRESENT != 0 {
                break [low, high];
            }
        };
        number |= u128::from(high << 32 | u64::from(low as u32)) << (64 * pair);
        flag = low >> 32 & 1 != 0;
    }
    (number, flag)
}
