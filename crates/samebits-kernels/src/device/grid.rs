//! Merging the totals of all blocks in one launch.

use super::hardware::{self, Merge, WARP};
use super::memory::Shared;
use super::warp;
use crate::launch::reduce::MAX_TOTALS;

/// Merges each of the first `count` `totals` over all blocks, the `index`th by `merge(index)`.
///
/// One whole warp of each block calls this. It returns true in the last block to arrive, whose
/// `totals` are then the grid's. Zero must be the identity of each merge. `workspace` is zero
/// before and after; merges commute, so the order of arrival does not matter.
#[inline(always)]
pub fn merge(
    totals: Shared<u64>,
    count: u32,
    workspace: u64,
    merge: impl Fn(u32) -> Merge,
) -> bool {
    hardware::sync_warp();
    let last = hardware::block_count() - 1;
    if last == 0 {
        return true;
    }
    let own = || {
        (0..count.div_ceil(WARP))
            .map(|round| round * WARP + warp::lane())
            .filter(|&index| index < count)
    };
    let slot = |index: u32| workspace + 8 * u64::from(index);
    for index in own() {
        let total = totals.get(index);
        if total != 0 {
            hardware::atomic_merge(slot(index), merge(index), total);
        }
    }
    hardware::sync_warp();
    let ticket =
        if warp::lane() == 0 { hardware::take_ticket(slot(MAX_TOTALS as u32), last) } else { 0 };
    if hardware::shuffle(ticket, 0) != last {
        return false;
    }
    hardware::sync_warp();
    for index in own() {
        totals.set(index, hardware::atomic_take(slot(index)));
    }
    hardware::sync_warp();
    true
}
