//! What all blocks of a launch do together.

use super::hardware::{self, Merge, WARP};
use super::{block, warp};
use crate::launch::workspace::{MAX_TOTALS, TICKETS};

/// This thread's share of `0..count`, in blocks of `threads`. Neighbouring threads get neighbours.
#[inline(always)]
pub fn share(count: u64, threads: u32) -> impl Iterator<Item = u64> {
    let mut next = u64::from(hardware::block_index()) * u64::from(threads)
        + u64::from(hardware::thread_index());
    let step = u64::from(hardware::block_count()) * u64::from(threads);
    core::iter::from_fn(move || {
        let index = next;
        next += step;
        (index < count).then_some(index)
    })
}

/// Merges each of `totals` over all blocks, lane by lane.
///
/// One whole warp of each block calls this, and the last to arrive gets the grid's totals. Zero
/// must be the identity of `merge`. `workspace` is zero before and after.
#[inline(always)]
pub fn merge<const N: usize>(totals: [u64; N], merge: Merge, workspace: u64) -> Option<[u64; N]> {
    const { assert!(N * WARP as usize <= MAX_TOTALS) };
    let blocks = hardware::block_count();
    if blocks == 1 {
        return Some(totals);
    }
    let slot = |round: usize| workspace + 8 * u64::from(round as u32 * WARP + warp::lane());
    for (round, &total) in totals.iter().enumerate() {
        if total != 0 {
            hardware::atomic_merge(slot(round), merge, total);
        }
    }
    warp_arrives_last(workspace + TICKETS, blocks)
        .then(|| core::array::from_fn(|round| hardware::atomic_take(slot(round))))
}

/// Whether this is the last of `warps` whole warps to get here with the counter at `ticket`, which
/// is zero before and after. That one sees what all wrote.
#[inline(always)]
pub(crate) fn warp_arrives_last(ticket: u64, warps: u32) -> bool {
    hardware::sync_warp();
    let taken = if warp::lane() == 0 { hardware::take_ticket(ticket, warps - 1) } else { 0 };
    hardware::sync_warp();
    hardware::shuffle(taken, 0) == warps - 1
}

/// The merged values of all threads, which one of them gets; see [`block::reduce`] and [`merge`].
#[inline(always)]
pub fn reduce(value: u64, how: Merge, threads: u32, workspace: u64) -> Option<u64> {
    let (of_block, leads) = (block::reduce(value, how, threads)?, warp::lane() == 0);
    let [of_grid] = merge([if leads { of_block } else { 0 }], how, workspace)?;
    leads.then_some(of_grid)
}
