//! What the threads of a block do together. All of them must make each call.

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
