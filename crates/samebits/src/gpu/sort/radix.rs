//! Long rows, by radix passes or by counting.

use samebits_kernels::launch::PACKET_BYTES;
use samebits_kernels::launch::axes::FastAxes;
use samebits_kernels::launch::reduce::Dense;
use samebits_kernels::launch::sort::{
    BINS, Buffers, COUNTING, Counting, DIGITS, FEW_PARTS, MAX_PARTS, NAN_PASS, Pass, RADIX, Radix,
    Rows, SCAN_COUNTS,
};

use super::grid;
use crate::Result;
use crate::gpu::{Launcher, width};
use crate::sort::SortPlan;

/// Counting is quicker than radix passes from this many elements for each multiprocessor on.
const WORTH_COUNTING: u64 = 1 << 15;
/// No block takes more elements than this, so that it can count them in 32 bits.
const BLOCK_ELEMENTS: u64 = 1 << 31;

/// A pass from the input to the outputs, without its memory, and the bytes of its counts.
fn plain_pass(
    launcher: &impl Launcher,
    kernels: &Radix,
    rows: Rows,
    fast: &FastAxes,
) -> Result<(Pass, u64)> {
    let (resident, tile) =
        (u64::from(launcher.resident_blocks(&kernels.scatter)?), kernels.scatter.block.tile());
    let (count, tiles) = (rows.starts.count, rows.len.div_ceil(tile));
    // One wave of blocks is best, if that leaves few places empty.
    let waves = if count <= resident && resident % count <= resident / 8 { 1 } else { 4 };
    let parts =
        (waves * resident / count).max(rows.len.div_ceil(BLOCK_ELEMENTS)).min(MAX_PARTS.into());
    let part_len = tiles.div_ceil(parts) * tile;
    let (parts, buffers) = (rows.len.div_ceil(part_len), Buffers::default());
    let pass = Pass {
        rows,
        source: buffers,
        target: buffers,
        index_words: 0,
        shift: 0,
        parts: parts as u32,
        part_len,
        counts: 0,
        has_nan: 0,
        fast: *fast,
    };
    Ok((pass, 8 * count * u64::from(DIGITS) * (parts + 1)))
}

/// # Safety
///
/// The addresses in `pass` must be valid for it.
unsafe fn launch(launcher: &impl Launcher, kernels: &Radix, pass: &Pass) -> Result<()> {
    let blocks = |each: u32| grid(pass.rows.starts.count * u64::from(each));
    // SAFETY: as the caller promises.
    unsafe {
        launcher.launch(&kernels.count, blocks(pass.parts), pass)?;
        if pass.parts > FEW_PARTS {
            launcher.launch(&SCAN_COUNTS, blocks(DIGITS), pass)?;
        }
        launcher.launch(&kernels.scatter, blocks(pass.parts), pass)
    }
}

/// # Safety
///
/// The plan's arrays must be in the launcher's memory, and `rows` must be made from it.
pub unsafe fn run(
    launcher: &impl Launcher,
    plan: &SortPlan,
    rows: Rows,
    fast: &FastAxes,
) -> Result<()> {
    let size = plan.sizes[0];
    let is_one_vector = plan.rows.len() == 1
        && plan.strides[..2] == [size as isize; 2]
        && plan.rows.start[1].is_multiple_of(PACKET_BYTES);
    if size <= 2
        && plan.sizes[2] == 0
        && is_one_vector
        && rows.len >= WORTH_COUNTING * u64::from(launcher.multiprocessors())
    {
        // SAFETY: as the caller promises.
        return unsafe { by_counting(launcher, plan, rows, fast) };
    }

    let kernels = &RADIX[width(size)];
    let (mut pass, counts_bytes) = plain_pass(launcher, kernels, rows, fast)?;
    pass.index_words = if plan.sizes[2] == 0 { 0 } else { 1 + u32::from(rows.len > 1 << 32) };
    let bytes = |each: u64| {
        (rows.starts.count * rows.len).saturating_mul(each).min(1 << 60).next_multiple_of(256)
    };
    let (ranks_bytes, buffers) = (bytes(size as u64), (size as u64 - 1).min(2));
    let buffer_bytes = ranks_bytes + bytes(4 * u64::from(pass.index_words));
    let memory = launcher.room((buffers * buffer_bytes + counts_bytes) as usize)?;
    pass.counts = memory.address() + buffers * buffer_bytes;
    for digit in 0..size as u64 {
        let ranks = memory.address() + digit % 2 * buffer_bytes;
        let next = if digit + 1 == size as u64 {
            Buffers::default()
        } else {
            Buffers { ranks, indices: ranks + ranks_bytes }
        };
        (pass.source, pass.target, pass.shift) = (pass.target, next, 8 * digit as u32);
        // SAFETY: as the caller promises, and the rest was just provided.
        unsafe { launch(launcher, kernels, &pass) }?;
    }
    Ok(())
}

/// # Safety
///
/// As for [`run`], and the plan must be of the values of one vector, which start with a packet.
unsafe fn by_counting(
    launcher: &impl Launcher,
    plan: &SortPlan,
    rows: Rows,
    fast: &FastAxes,
) -> Result<()> {
    let (size, [input, target, _]) = (plan.sizes[0], plan.rows.start.map(|address| address as u64));
    let (kernels, nan_kernels, codes) =
        (&COUNTING[width(size)], &NAN_PASS[width(size)], 1_u64 << (8 * size));
    let (pass, counts_bytes) = plain_pass(launcher, nan_kernels, rows, fast)?;
    let (zeros, ends_bytes) = (8 * (codes + 1), 8 * (codes + u64::from(DIGITS)));
    let memory = launcher.room((zeros + ends_bytes + counts_bytes) as usize)?;
    let (counts, source) = (memory.address(), Dense::new(input, rows.len, size));
    let parameter = Counting {
        key: rows.key,
        source,
        len: rows.len,
        target,
        counts,
        ends: counts + zeros,
        has_nan: counts + 8 * codes,
    };
    let ranges = codes.div_ceil(BINS.into());
    let shares = (u64::from(launcher.resident_blocks(&kernels.histogram)?) / ranges)
        .max(rows.len.div_ceil(BLOCK_ELEMENTS));
    let has_nan = plan.dtype.format().is_some_and(|format| format.nan().is_some());
    // SAFETY: as the caller promises, and the rest was just provided.
    unsafe {
        launcher.clear(counts, zeros as usize)?;
        launcher.launch(&kernels.histogram, grid(shares * ranges), &parameter)?;
        launcher.launch(&kernels.ends, codes as u32 / DIGITS, &parameter)?;
        launcher.launch(&kernels.fill, 4 * launcher.resident_blocks(&kernels.fill)?, &parameter)?;
        if has_nan {
            launch(
                launcher,
                nan_kernels,
                &Pass { counts: parameter.ends + ends_bytes, has_nan: parameter.has_nan, ..pass },
            )?;
        }
    }
    Ok(())
}
