//! Short rows, or a few candidates from long ones.

use samebits_kernels::launch::axes::FastAxes;
use samebits_kernels::launch::sort::{
    NETWORK, NETWORK_ITEMS, Network, Rows, TOURNAMENT, Tournament, WIDE_NETWORK,
};

use super::grid;
use crate::Result;
use crate::gpu::Launcher;

/// Smaller blocks would leave a multiprocessor's room unused.
const FEWEST_THREADS: u64 = 256;
/// A tournament takes a step for each element that is kept, so it serves up to this share of a row.
const TOURNAMENT_SHARE: u64 = 16;

/// Sorts the `count` elements of each row whose indices are at `list`, or all if that is 0.
///
/// # Safety
///
/// The arrays and the list must be in the launcher's memory.
pub unsafe fn run(
    launcher: &impl Launcher,
    rows: Rows,
    fast: &FastAxes,
    count: u64,
    list: u64,
) -> Result<()> {
    let is_narrow = rows.sizes[0] < 8 && rows.len < u32::MAX.into();
    let is_tournament = is_narrow
        && list == 0
        && (Tournament::BATCH / 2..=Tournament::MAX_LEN).contains(&count)
        && rows.kept <= Tournament::MAX_KEPT.min(count / TOURNAMENT_SHARE);
    if is_tournament && let Some(fast) = rows.starts.shortened(fast) {
        let kernel = TOURNAMENT.with_shared_bytes(Tournament::ROWS * Tournament::row_bytes(count));
        let blocks = grid(rows.starts.count.div_ceil(Tournament::ROWS.into()));
        // SAFETY: as the caller promises.
        return unsafe { launcher.launch(&kernel, blocks, &Tournament { rows, fast }) };
    }

    let items = NETWORK_ITEMS as u64;
    let [places, sorted] = [count, rows.kept].map(|count| count.next_power_of_two().max(items));
    let all_threads = rows.starts.count * (places / items);
    let threads = (places / items).max(all_threads.next_power_of_two().clamp(32, FEWEST_THREADS));
    let kernel = if is_narrow { &NETWORK } else { &WIDE_NETWORK }.with_threads(threads as u32);
    let (row_bits, sorted_bits) = (places.ilog2(), sorted.ilog2());
    let parameter =
        Network { rows, count, list, threads: threads as u32, row_bits, sorted_bits, fast: *fast };
    // SAFETY: as the caller promises.
    unsafe { launcher.launch(&kernel, grid(all_threads.div_ceil(threads)), &parameter) }
}
