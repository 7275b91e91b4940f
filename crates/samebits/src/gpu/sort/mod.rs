//! Choosing and launching the kernels of a sort.

mod network;
mod radix;
mod select;

use samebits_core::Order;
use samebits_kernels::launch::sort::{GATHER, Gather, NETWORK_TILE, Rows, Selection};

use super::{Launcher, MAX_GRID, grid, slices};
use crate::Result;
use crate::sort::{GatherPlan, SortPlan};

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &SortPlan) -> Result<()> {
    let (starts, fast) = slices(&plan.rows, [0, 1, 2])?;
    let (len, kept) = (plan.len as u64, plan.kept as u64);
    let (strides, sizes) =
        (plan.strides.map(|stride| stride as i64), plan.sizes.map(|size| size as u32));
    let rows = Rows { key: plan.key, len, kept, strides, sizes, starts };
    // SAFETY: as the caller promises.
    unsafe {
        if len <= NETWORK_TILE {
            network::run(launcher, rows, &fast, len, 0)
        } else if kept <= Selection::MAX_KEPT.into() {
            select::run(launcher, plan, rows, &fast)
        } else {
            radix::run(launcher, plan, rows, &fast)
        }
    }
}

/// # Safety
///
/// As for [`run`].
pub unsafe fn gather(launcher: &impl Launcher, plan: &GatherPlan) -> Result<()> {
    let (elements, fast) = slices(&plan.elements, [1, 2, 0])?;
    let parameter = Gather {
        order: Order::new(plan.dtype.encoding()),
        size: plan.dtype.size(),
        stride: plan.stride as i64,
        elements,
        fast,
    };
    // SAFETY: the slices cover the plan's arrays exactly.
    unsafe {
        launcher.launch(
            &GATHER,
            elements.count.div_ceil(GATHER.block.threads.into()).min(MAX_GRID) as u32,
            &parameter,
        )
    }
}
