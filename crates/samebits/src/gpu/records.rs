//! Launching the kernel that merges accumulators, and rounds them.

use samebits_kernels::launch::records::{RECORDS, Records};

use super::{Launcher, MAX_GRID, strands};
use crate::Result;
use crate::accumulator::RecordsPlan;

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &RecordsPlan) -> Result<()> {
    let RecordsPlan { input, action, walk } = plan;
    if walk.len() == 0 {
        return Ok(());
    }
    let strands = strands(walk.inner, &walk.outer, 1)?;
    let blocks = strands.count().div_ceil(RECORDS.block.threads.into()).min(MAX_GRID);
    let start = walk.start.map(|address| address as u64);
    // SAFETY: the strands cover the plan's arrays exactly.
    unsafe {
        launcher.launch(
            &RECORDS,
            blocks as u32,
            &Records { input: input.encoding(), action: *action, start, strands },
        )
    }
}
