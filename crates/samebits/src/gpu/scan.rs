//! Choosing and launching the kernels of a cumulative sum.

use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::axes::WrappingInto;
use samebits_kernels::launch::redo::Flagged;
use samebits_kernels::launch::scan::{
    Extent, F64_SCAN, FINE_SCAN, NODE_BYTES, ROUGH_SCAN, Scan, THREADS, Tiling, WRAPPING_SCAN,
};
use samebits_kernels::launch::segments::Terms;
use samebits_kernels::launch::workspace::WORKSPACE_BYTES;

use super::redo::{Redoing, Results};
use super::{Launcher, Scratch, axes, grid, slices, width};
use crate::reduce::{Precision, Task};
use crate::scan::ScanPlan;
use crate::walk::{Axis, Walk};
use crate::{DType, Result};

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &ScanPlan) -> Result<()> {
    let (width, Axis { size: len, strides }) = (width(plan.input.size()), plan.along);
    // SAFETY: as the caller promises.
    unsafe {
        match plan.task {
            Task::Statistic { formula, precision, sink } => {
                let kernel = match precision {
                    Precision::Rough => &ROUGH_SCAN[width],
                    Precision::Fine if plan.input == DType::F64 => &F64_SCAN[0],
                    Precision::Fine => &FINE_SCAN[width],
                };
                let terms =
                    Terms { len: len as u64, stride: strides[0] as i64, order: 0, index_size: 0 };
                let results = Results::Prefixes { stride: strides[1] as i64 };
                let redo = Redoing::new(&formula, terms, results, slices(&plan.lines, [0, 0, 1])?);
                let operation = axes::estimating(plan.input, &formula, sink, 0);
                launch(launcher, plan, kernel, operation, Some(redo))
            }
            Task::Wrapping { wrapping, .. } => {
                let operation = WrappingInto { wrapping, size: plan.output.size() };
                launch(launcher, plan, &WRAPPING_SCAN[width], operation, None)
            }
            Task::Best { .. } | Task::BestIndex { .. } => unreachable!("a scan is a sum"),
        }
    }
}

/// `longest_run` is what the kernel has room for.
fn tiling(plan: &ScanPlan, longest_run: u32) -> Tiling {
    /// log2 of the columns that fill a warp's loads.
    const COLUMN_BITS: u32 = 5;
    let (len, lines, has_columns) =
        (plan.along.size as u64, plan.lines.inner.size as u64, plan.has_columns());
    let [len_bits, lines_bits] = [len, lines].map(|count| count.next_power_of_two().ilog2());
    let (thread_bits, longest_bits) = (THREADS.ilog2(), longest_run.ilog2());
    let is_long_row = !has_columns && len_bits >= thread_bits;
    let longest_bits = if is_long_row { longest_bits.min(len_bits / 2) } else { longest_bits };
    let whole_lines = thread_bits.saturating_sub(len_bits.saturating_sub(longest_bits));
    let line_bits =
        lines_bits.min(if has_columns { whole_lines.max(COLUMN_BITS) } else { whole_lines });
    let team_bits = thread_bits - line_bits;
    let run_bits = len_bits.saturating_sub(team_bits).min(longest_bits);
    let across = lines.div_ceil(1 << line_bits);
    Tiling {
        team_bits,
        run_bits,
        has_columns,
        along: grid(len.div_ceil(1 << (team_bits + run_bits))),
        across: grid(across),
        all_across: grid(across * (plan.lines.len() as u64 / lines)),
    }
}

/// # Safety
///
/// As for [`run`].
unsafe fn launch<O: Copy + 'static>(
    launcher: &impl Launcher,
    plan: &ScanPlan,
    kernel: &Kernel<Scan<O>>,
    operation: O,
    mut redo: Option<Redoing>,
) -> Result<()> {
    let tiling = tiling(plan, kernel.block.loads);
    let nodes = if tiling.along > 1 { 1 + tiling.nodes() * plan.lines.len() as u64 } else { 0 };
    let [flag_bytes, total_bytes] = redo.as_ref().map_or([0; 2], Redoing::bytes);
    let zeros = NODE_BYTES * nodes + flag_bytes;
    // A workspace is zeros already, which spares a small call a launch. Redoing clears it again.
    let is_in_workspace = redo.is_some() && zeros <= WORKSPACE_BYTES as u64;
    let (memory, totals) = match is_in_workspace {
        true => (Some(launcher.workspace(total_bytes as usize)?), WORKSPACE_BYTES as u64),
        false if zeros > 0 => (Some(launcher.room((zeros + total_bytes) as usize)?), zeros),
        false => (None, 0),
    };
    let address = memory.as_ref().map_or(0, Scratch::address);
    let flagged = redo.as_mut().map_or_else(Flagged::default, |redo| {
        redo.clear_before(if is_in_workspace { NODE_BYTES * nodes } else { 0 });
        redo.place(address + NODE_BYTES * nodes, address + totals)
    });
    let extent = |axis: Axis<2>| Extent {
        len: axis.size as u64,
        strides: axis.strides.map(|stride| stride as i64),
    };
    let (sheets, fast) =
        slices(&Walk::in_order(plan.lines.start, plan.lines.axes().skip(1)), [0, 0, 1])?;
    let parameter = Scan {
        operation,
        output_size: plan.output.size() as u32,
        tiling,
        along: extent(plan.along),
        across: extent(plan.lines.inner),
        nodes: address,
        flagged,
        sheets,
        fast,
    };
    // SAFETY: the tiles cover the plan's arrays exactly, and the rest was just provided.
    unsafe {
        if zeros > 0 && !is_in_workspace {
            launcher.clear(address, zeros as usize)?;
        }
        launcher.launch(
            kernel,
            grid(u64::from(tiling.along) * u64::from(tiling.all_across)),
            &parameter,
        )?;
        // Later calls need the workspace clear, even if this launch fails.
        redo.map_or(Ok(()), |redo| redo.launch(launcher))
            .or_else(|error| launcher.clear(address, zeros as usize).and(Err(error)))
    }
}
