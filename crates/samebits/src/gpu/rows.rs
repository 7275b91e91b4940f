//! Choosing and launching the kernels of a row function.

use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::rows::{
    self as kernels, EDGE, GROUP, Line, PARTIAL_BYTES, ROW_AXES, Rows, TICKET_BYTES,
};

use super::{Launcher, WARP, grid, slices};
use crate::rows::{Function, RowsPlan};
use crate::{Error, Result};

/// Teams of up to a warp share blocks of this size.
const SHARED_BLOCK: u64 = 128;
/// With fewer threads than this for each multiprocessor, rows get larger teams.
const BUSY_THREADS: u64 = 512;
/// A thread with fewer elements would spend most of its time on the steps between passes.
const FEWEST_ELEMENTS: u64 = 16;
/// The threads in each of the blocks that share a row.
const PART_THREADS: u64 = 256;
/// A streamed row that is shorter is quicker in one block.
const SHORTEST_SHARED_ROW: u64 = 3 * 8192;

/// How a plan's lines suit loads of whole groups.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    /// See [`GROUP`].
    Packed,
    /// They would be packed but for the ends of the rows.
    Ragged,
    None,
}

fn packing(plan: &RowsPlan) -> Packing {
    let (lines, rows) = (&plan.lines, &plan.rows);
    let arrays =
        &[lines.input, lines.output][..if plan.function == Function::LogSumExp { 1 } else { 2 }];
    let vectors = [lines.weight, lines.bias].into_iter().filter(|line| line.address != 0);
    if !arrays
        .iter()
        .copied()
        .chain(vectors.clone())
        .all(|line| line.stride == line.storage.size() as i64)
    {
        return Packing::None;
    }
    let in_group = |line: Line, bytes: usize| bytes / line.storage.size() % GROUP;
    // For the first row, and for a step along each axis.
    let places = [rows.start]
        .into_iter()
        .chain(rows.axes().map(|axis| axis.strides.map(|stride| stride as usize)));
    let mut places = places
        .map(|bytes| [0, arrays.len() - 1].map(|array| in_group(arrays[array], bytes[array])));
    let is_packed = plan.len.is_multiple_of(GROUP)
        && places.clone().all(|place| place == [0, 0])
        && in_group(lines.input, (lines.to_residual | lines.to_sum) as usize) == 0
        && vectors.into_iter().all(|line| in_group(line, line.address as usize) == 0);
    match is_packed {
        true => Packing::Packed,
        false if !plan.function.is_norm() && places.all(|[input, output]| input == output) => {
            Packing::Ragged
        }
        false => Packing::None,
    }
}

/// The threads for each of `rows` rows of `len`, so that one tile of `kernel` covers it if it can.
fn team(launcher: &impl Launcher, kernel: &Kernel<Rows>, rows: u64, len: u64) -> u64 {
    let elements = u64::from(kernel.block.loads).max(FEWEST_ELEMENTS);
    let to_be_busy = BUSY_THREADS * u64::from(launcher.multiprocessors()) / rows;
    let wanted = len.div_ceil(elements).max(to_be_busy.min(len / GROUP as u64).min(PART_THREADS));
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
    let (rows, len, packing) = (starts.count, plan.len as u64, packing(plan));
    let (may_share, held) = (plan.function != Function::LayerNorm, family.held.block);
    let part_tile = PART_THREADS * u64::from(held.loads);
    // Blocks of more threads than a part's overlap their loads and their work less well.
    let can_wait = may_share
        && len.div_ceil(part_tile)
            <= PART_THREADS.min(launcher.waiting_blocks(held.threads / PART_THREADS as u32).into());
    let is_shared = can_wait && len > 2 * part_tile;
    let is_held = match packing {
        Packing::Ragged if len < 2 * EDGE => false,
        Packing::Packed | Packing::Ragged => is_shared || len <= held.tile(),
        Packing::None => false,
    };
    let kernel = if is_held { &family.held } else { &family.streamed };

    // Where neighbouring rows are adjacent, lone threads read them best.
    let lie_across = plan.rows.inner.size as u64 >= WARP
        && plan.rows.inner.strides[0] < plan.lines.input.stride.abs() as isize
        && rows >= BUSY_THREADS / 4 * u64::from(launcher.multiprocessors());
    let (team, parts) = match (is_held, packing) {
        (true, _) if is_shared => (PART_THREADS, len.div_ceil(part_tile)),
        (true, Packing::Ragged) => {
            (team(launcher, kernel, rows, len).max(EDGE.next_power_of_two()), 1)
        }
        (false, _) if lie_across => (1, 1),
        (false, _) if may_share && len >= SHORTEST_SHARED_ROW => {
            let room = u64::from(launcher.resident_blocks(kernel)?) / rows;
            (PART_THREADS, room.clamp(1, PART_THREADS.min(len / kernel.block.tile())))
        }
        _ => (team(launcher, kernel, rows, len), 1),
    };
    let threads = if team <= WARP { SHARED_BLOCK } else { team };
    let part_len = len.div_ceil(parts).next_multiple_of(WARP * GROUP as u64);
    let parts = len.div_ceil(part_len.max(1)).max(1);
    let blocks = (rows * parts).div_ceil(threads / team);
    let bytes = (TICKET_BYTES + 2 * blocks * PARTIAL_BYTES) as usize;
    let partials = (parts > 1).then(|| launcher.room(bytes)).transpose()?;
    if let Some(partials) = partials.as_ref().filter(|_| is_held) {
        // SAFETY: the memory has that many bytes.
        unsafe { launcher.clear(partials.address(), bytes) }?;
    }

    let mut parameter = Rows {
        settings: plan.settings(),
        lines: plan.lines,
        starts,
        is_packed: packing == Packing::Packed,
        threads: threads as u32,
        team: team as u32,
        parts: parts as u32,
        pass: 0,
        part_len,
        partials: partials.as_ref().map_or(0, |partials| partials.address()),
        fast,
    };
    for pass in 0..if parts > 1 && !is_held { 3 } else { 1 } {
        parameter.pass = pass;
        // SAFETY: as the caller promises, and each block has room for its partials.
        unsafe { launcher.launch(&kernel.with_threads(threads as u32), grid(blocks), &parameter) }?;
    }
    Ok(())
}
