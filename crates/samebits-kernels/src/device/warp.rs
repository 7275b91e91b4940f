//! What the 32 threads of a warp do together. All of them must make each call.

use super::hardware::{self, Merge, WARP};

/// This thread's place in its warp.
#[inline(always)]
pub fn lane() -> u32 {
    hardware::thread_index() % WARP
}

/// This warp's place in its block.
#[inline(always)]
pub fn index() -> u32 {
    hardware::thread_index() / WARP
}

/// All lanes' values merged, in every lane.
#[inline(always)]
pub fn reduce(value: u64, merge: Merge) -> u64 {
    reduce_teams(value, WARP, merge)
}

/// Like [`reduce`], within each run of `team` lanes, a power of two.
#[inline(always)]
pub fn reduce_teams(mut value: u64, team: u32, merge: Merge) -> u64 {
    for step in 0..team.ilog2() {
        let partner = lane() ^ (1 << step);
        let low = hardware::shuffle(value as u32, partner);
        let high = hardware::shuffle((value >> 32) as u32, partner);
        value = merge.apply(value, u64::from(high) << 32 | u64::from(low));
    }
    value
}
