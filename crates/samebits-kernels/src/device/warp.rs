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
        value = merge.apply(value, exchange(value, step));
    }
    value
}

/// The `value` of the lane whose number differs from this one's in `bit`.
#[inline(always)]
pub fn exchange(value: u64, bit: u32) -> u64 {
    from_lane(value, lane() ^ (1 << bit))
}

/// The `value` of lane `source`.
#[inline(always)]
pub fn from_lane(value: u64, source: u32) -> u64 {
    let low = hardware::shuffle(value as u32, source);
    u64::from(hardware::shuffle((value >> 32) as u32, source)) << 32 | u64::from(low)
}
