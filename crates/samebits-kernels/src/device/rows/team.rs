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

impl Team {
    /// All members' states merged, in each. Only the low `words` 32-bit words of a number count.
    #[inline(always)]
    pub fn merge(
        &mut self,
        (mut own, flag): State,
        words: usize,
        merge: impl Fn(u128, u128) -> u128,
    ) -> State {
        hardware::sync_warp();
        for bit in 0..WARP.ilog2() {
            if 1 << bit < self.size {
                let mut other = 0;
                for word in 0..words {
                    let part =
                        hardware::shuffle((own >> (32 * word)) as u32, warp::lane() ^ 1 << bit);
                    other |= u128::from(part) << (32 * word);
                }
                own = merge(own, other);
            }
        }
        if self.size <= WARP {
            let from_first = hardware::ballot(flag) >> (warp::lane() - self.member);
            return (own, from_first << (WARP - self.size) != 0);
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
        let of_warp = |warp: u32| {
            let upper = if words > 2 { of_warps.get(2 * warp + 1) } else { 0 };
            u128::from(of_warps.get(2 * warp)) | u128::from(upper) << 64
        };
        own = of_warp(0);
        for warp in 1..self.size / WARP {
            own = merge(own, of_warp(warp));
        }
        (own, flag)
    }
}
