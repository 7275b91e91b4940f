//! What the threads of a block do together. All of them must make each call.

use samebits_core::Word;

use super::hardware::{self, Merge, WARP};
use super::memory::Shared;
use super::warp;

/// The merged values of a block of `threads`, which each lane of its first warp gets. It uses the
/// first 8 bytes of shared memory for each warp.
#[inline(always)]
pub fn reduce(value: u64, merge: Merge, threads: u32) -> Option<u64> {
    let (of_warps, of_warp) = (Shared::<u64>::at(0), warp::reduce(value, merge));
    if warp::lane() == 0 {
        of_warps.set(warp::index(), of_warp);
    }
    hardware::sync_block();
    (warp::index() == 0)
        .then(|| (0..threads / WARP).fold(0, |total, warp| merge.apply(of_warps.get(warp), total)))
}

/// The sum of the values of the threads before this one in a block of `threads`. It uses shared
/// memory as [`reduce`] does, until the block's next barrier.
#[inline(always)]
pub fn sum_before<W: Word>(value: W, threads: u32) -> W {
    let (of_warps, sum) = (Shared::<W>::at(0), warp::sum_up_to(value));
    if warp::lane() == WARP - 1 {
        of_warps.set(warp::index(), sum);
    }
    hardware::sync_block();
    if threads == WARP * WARP {
        let of_warp = of_warps.get(warp::lane());
        let earlier = warp::sum_up_to(of_warp).wrapping_sub(of_warp).extend();
        return W::truncate(warp::from_lane(earlier, warp::index()))
            .wrapping_add(sum.wrapping_sub(value));
    }
    (0..threads / WARP - 1).fold(sum.wrapping_sub(value), |sum, other| {
        sum.wrapping_add(if other < warp::index() { of_warps.get(other) } else { W::ZERO })
    })
}
