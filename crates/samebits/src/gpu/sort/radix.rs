//! Long rows, by radix passes or by counting.

use samebits_kernels::launch::PACKET_BYTES;
use samebits_kernels::launch::axes::FastAxes;
use samebits_kernels::launch::reduce::Dense;
use samebits_kernels::launch::sort::{
    BINS, Buffers, COUNTING, Counting, DIGITS, FEW_PARTS, MAX_PARTS, NAN_PASS, Pass, Payload,
    RADIX, Radix, Rows, SCAN_COUNTS, scatter_block,
};

use super::grid;
use crate::Result;
use crate::gpu::{Launcher, width};
use crate::sort::SortPlan;

/// Counting is quicker than radix passes from this many elements for each multiprocessor on.
const WORTH_COUNTING: u64 = 1 << 15;
/// No block takes more elements than this, so that it can count them in 32 bits.
const BLOCK_ELEMENTS: u64 = 1 << 31;

/// The passes over some rows, from the input to the outputs until they are given buffers.
struct Passes<'a> {
    kernels: &'a Radix,
    pass: Pass,
}

impl<'a> Passes<'a> {
    fn new(
        launcher: &impl Launcher,
        kernels: &'a Radix,
        rows: Rows,
        fast: &FastAxes,
    ) -> Result<Self> {
        let (resident, tile) =
            (u64::from(launcher.resident_blocks(&kernels.count)?), kernels.scatter.block.tile());
        let tiles = rows.len.div_ceil(tile);
        let parts = match resident.div_ceil(rows.starts.count) {
            // A few more parts are not worth a scan.
            parts if parts <= 4 * u64::from(FEW_PARTS) => FEW_PARTS.into(),
            parts => parts,
        };
        let parts = parts.max(rows.len.div_ceil(BLOCK_ELEMENTS)).min(MAX_PARTS.into());
        let part_tiles = tiles.div_ceil(parts);
        let pass = Pass {
            rows,
            source: Buffers::default(),
            target: Buffers::default(),
            payload: Payload::default(),
            index_words: 0,
            shift: 0,
            tiles: grid(tiles),
            parts: tiles.div_ceil(part_tiles) as u32,
            part_tiles: part_tiles as u32,
            part_counts: 0,
            tile_counts: 0,
            has_nan: 0,
            fast: *fast,
        };
        Ok(Self { kernels, pass })
    }

    /// The bytes of the parts' counts, and of the tiles'.
    fn counts_bytes(&self) -> [u64; 2] {
        let Pass { rows, parts, tiles, .. } = &self.pass;
        [8 * u64::from(parts + 1), 4 * u64::from(*tiles)]
            .map(|bytes| bytes * u64::from(DIGITS) * rows.starts.count)
    }

    fn keep_counts_at(&mut self, address: u64) {
        (self.pass.part_counts, self.pass.tile_counts) =
            (address, address + self.counts_bytes()[0]);
    }

    /// # Safety
    ///
    /// The addresses in the pass must be valid for it.
    unsafe fn launch(&self, launcher: &impl Launcher) -> Result<()> {
        let Self { kernels, pass } = self;
        let blocks = |each: u32| grid(pass.rows.starts.count * u64::from(each));
        let block = scatter_block(pass.rows.sizes[0] as usize, pass.index_words > 0);
        let scatter = kernels.scatter.with_shared_bytes(block.shared_bytes);
        let most = if pass.has_nan == 0 { u32::MAX } else { launcher.resident_blocks(&scatter)? };
        // SAFETY: as the caller promises.
        unsafe {
            launcher.launch(&kernels.count, blocks(pass.parts), pass)?;
            if pass.parts > FEW_PARTS {
                launcher.launch(&SCAN_COUNTS, blocks(DIGITS), pass)?;
            }
            launcher.launch(&scatter, blocks(pass.tiles).min(most), pass)
        }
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

    let mut passes = Passes::new(launcher, &RADIX[width(size)], rows, fast)?;
    let index_words = if plan.sizes[2] == 0 { 0 } else { 1 + u32::from(rows.len > 1 << 32) };
    let bytes = |each: u64| {
        (rows.starts.count * rows.len).saturating_mul(each).min(1 << 60).next_multiple_of(256)
    };
    let is_paired = Buffers::are_paired(size, index_words);
    let (ranks_bytes, buffers) =
        (bytes(if is_paired { 8 } else { size as u64 }), (plan.digits as u64 - 1).min(2));
    let buffer_bytes = ranks_bytes + bytes(4 * u64::from(index_words - u32::from(is_paired)));
    let counts_bytes: u64 = passes.counts_bytes().iter().sum();
    let memory = launcher.room((buffers * buffer_bytes + counts_bytes) as usize)?;
    passes.keep_counts_at(memory.address() + buffers * buffer_bytes);
    (passes.pass.index_words, passes.pass.payload) =
        (index_words, plan.payload.unwrap_or_default());
    for digit in 0..plan.digits as u64 {
        let ranks = memory.address() + digit % 2 * buffer_bytes;
        let next = if digit + 1 == plan.digits as u64 {
            Buffers::default()
        } else {
            Buffers { ranks, indices: ranks + ranks_bytes }
        };
        let pass = &mut passes.pass;
        (pass.source, pass.target, pass.shift) = (pass.target, next, 8 * digit as u32);
        // SAFETY: as the caller promises, and the rest was just provided.
        unsafe { passes.launch(launcher) }?;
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
    let mut nans = Passes::new(launcher, nan_kernels, rows, fast)?;
    let counts_bytes: u64 = nans.counts_bytes().iter().sum();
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
    nans.keep_counts_at(parameter.ends + ends_bytes);
    nans.pass.has_nan = parameter.has_nan;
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
            nans.launch(launcher)?;
        }
    }
    Ok(())
}
