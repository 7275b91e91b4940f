//! Merging what the threads of a team know.

use crate::device::hardware::{self, WARP};
use crate::device::memory::Shared;
use crate::device::warp;

/// What a pass has gathered: a number, and a flag that any thread may have set.
pub type State = (u128, bool);

/// The threads of one row.
pub struct Team {
    pub size: u32,
    /// The place of this thread.
    pub member: u32,
    /// Merges take turns at two parts of shared memory, so that each needs one barrier.
    pub is_odd_turn: bool,
}

/// The numbers of each run of `lanes`, a power of two, merged in all of them.
#[inline(always)]
fn across_lanes(
    mut own: u128,
    lanes: u32,
    words: usize,
    merge: &impl Fn(u128, u128) -> u128,
) -> u128 {
    for step in 0..lanes.trailing_zeros() {
        let mut other = 0;
        for word in 0..words {
            let part = hardware::shuffle((own >> (32 * word)) as u32, warp::lane() ^ 1 << step);
            other |= u128::from(part) << (32 * word);
        }
        own = merge(own, other);
    }
    own
}

impl Team {
    /// All members' states merged, in each. Only the low `words` 32-bit words of a number count, and
    /// merging with `nothing` changes none.
    #[inline(always)]
    pub fn merge(
        &mut self,
        (own, flag): State,
        (nothing, words): (u128, usize),
        merge: &impl Fn(u128, u128) -> u128,
    ) -> State {
        hardware::sync_warp();
        if self.size < WARP {
            let from_first = hardware::ballot(flag) >> (warp::lane() - self.member);
            return (
                across_lanes(own, self.size, words, merge),
                from_first << (WARP - self.size) != 0,
            );
        }
        let own = across_lanes(own, WARP, words, merge);
        if self.size == WARP {
            return (own, hardware::ballot(flag) != 0);
        }
        let of_warps = Shared::<u64>::at(u32::from(self.is_odd_turn) * 16 * WARP);
        self.is_odd_turn = !self.is_odd_turn;
        for half in 0..words.div_ceil(2) {
            of_warps.set_if(
                warp::lane() == 0,
                2 * warp::index() + half as u32,
                (own >> (64 * half)) as u64,
            );
        }
        let flag = !hardware::all_in_block(!flag);
        let warps = self.size / WARP;
        let lanes = warps.next_power_of_two();
        let warp = warp::lane() & (lanes - 1);
        let upper = if words > 2 { of_warps.get(2 * warp + 1) } else { 0 };
        let of_warp = u128::from(of_warps.get(2 * warp)) | u128::from(upper) << 64;
        (across_lanes(if warp < warps { of_warp } else { nothing }, lanes, words, merge), flag)
    }
}
