//! Choosing and launching the kernels of a row function.

use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::rows::{self as kernels, GROUP, Line, PARTIAL_BYTES, ROW_AXES, Rows};

use super::{Launcher, grid, slices};
use crate::rows::{Function, RowsPlan};
use crate::{Error, Result};

const WARP: u64 = 32;
/// Teams of up to a warp share blocks of this size.
const SHARED_BLOCK: u64 = 128;
/// With fewer threads than this for each multiprocessor, rows get larger teams.
const BUSY_THREADS: u64 = 512;
/// A shorter part is not worth two more launches.
const SHORTEST_PART: u64 = 4096;
/// A row that is shorter is quicker in one block.
const SHORTEST_SHARED_ROW: u64 = 3 * 8192;

/// Whether all lines are packed; see [`GROUP`].
fn is_packed(plan: &RowsPlan) -> bool {
    let (lines, rows) = (&plan.lines, &plan.rows);
    let fits = |line: Line, offsets: u64| {
        let size = line.storage.size();
        line.stride == size as i64 && offsets.is_multiple_of((GROUP * size).min(16) as u64)
    };
    let starts = |array: usize| {
        rows.axes().fold(rows.start[array], |bits, axis| bits | axis.strides[array] as usize) as u64
    };
    plan.len.is_multiple_of(GROUP)
        && fits(lines.input, starts(0) | (lines.to_residual | lines.to_sum) as u64)
        && (plan.function == Function::LogSumExp || fits(lines.output, starts(1)))
        && [lines.weight, lines.bias]
            .iter()
            .all(|&line| line.address == 0 || fits(line, line.address))
}

/// The threads for each of `rows` rows of `len`, so that one tile of `kernel` covers it if it can.
fn team(launcher: &impl Launcher, kernel: &Kernel<Rows>, rows: u64, len: u64) -> u64 {
    let to_be_busy = BUSY_THREADS * u64::from(launcher.multiprocessors()) / rows;
    let wanted = len.div_ceil(kernel.block.loads.into()).max(to_be_busy.min(len / GROUP as u64));
    let team =
        if wanted <= WARP { wanted.next_power_of_two() } else { wanted.next_multiple_of(WARP) };
    team.min(kernel.block.threads.into())
}

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &RowsPlan) -> Result<()> {
    let family = match plan.function {
        Function::Softmax => &kernels::SOFTMAX,
        Function::LogSoftmax | Function::LogSumExp => &kernels::LOG_SOFTMAX,
        Function::RmsNorm => &kernels::RMS_NORM,
        Function::RoundedRmsNorm => &kernels::ROUNDED_RMS_NORM,
        Function::LayerNorm => &kernels::LAYER_NORM,
    };
    let (family, (starts, fast)) =
        (&family[usize::from(plan.is_wide)], slices(&plan.rows, [0, 1, 1])?);
    let too_many = Error::TooManyAxes { axes: 1 + plan.rows.outer.len(), limit: ROW_AXES };
    let fast = starts.shortened(&fast).ok_or(too_many)?;
    let (rows, len, is_packed) = (starts.count, plan.len as u64, is_packed(plan));
    let is_held = is_packed && len <= family.held.block.tile();
    let kernel = if is_held { &family.held } else { &family.streamed };

    // Where neighbouring rows are adjacent, lone threads read them best.
    let busy = BUSY_THREADS * u64::from(launcher.multiprocessors());
    let lie_across = plan.rows.inner.size as u64 >= WARP
        && plan.rows.inner.strides[0] < plan.lines.input.stride.abs() as isize;
    let team = if lie_across && rows >= busy / 4 { 1 } else { team(launcher, kernel, rows, len) };
    let threads = if team <= WARP { SHARED_BLOCK } else { team };
    let parts = if is_held
        || team <= WARP
        || len < SHORTEST_SHARED_ROW
        || plan.function == Function::LayerNorm
    {
        1
    } else {
        (u64::from(launcher.resident_blocks(kernel)?) / rows)
            .clamp(1, threads.min(len / SHORTEST_PART))
    };
    let part_len = len.div_ceil(parts).next_multiple_of(WARP * GROUP as u64);
    let parts = len.div_ceil(part_len.max(1)).max(1);
    let blocks = (rows * parts).div_ceil(threads / team);
    let partials =
        (parts > 1).then(|| launcher.room((2 * blocks * PARTIAL_BYTES) as usize)).transpose()?;

    let mut parameter = Rows {
        settings: plan.settings(),
        lines: plan.lines,
        starts,
        is_packed,
        threads: threads as u32,
        team: team as u32,
        parts: parts as u32,
        pass: 0,
        part_len,
        partials: partials.as_ref().map_or(0, |partials| partials.address()),
        fast,
    };
    for pass in 0..if parts > 1 { 3 } else { 1 } {
        parameter.pass = pass;
        // SAFETY: as the caller promises, and each block has room for its partials.
        unsafe { launcher.launch(&kernel.with_threads(threads as u32), grid(blocks), &parameter) }?;
    }
    Ok(())
}
