//! Dealing slices out to teams of threads. The numbers here were tuned on an H100.

use samebits_kernels::launch::axes::{
    Along, Family, FastAxes, PACKETS_AT_ONCE, Run, STATE_WORDS, Slices, THREADS, Teams, WIDE,
    elements_at_once,
};
use samebits_kernels::launch::reduce::Unit;
use samebits_kernels::launch::workspace::MAX_TICKETS;
use samebits_kernels::launch::{Kernel, MAX_AXES, PACKET_BYTES};

use super::loads;
use crate::gpu::{Launcher, MAX_GRID, WARP};
use crate::reduce::AxesPlan;
use crate::walk::{Axis, Walk};
use crate::{Error, Result};

const BLOCK: u64 = THREADS as u64;
/// The least that the memory system moves.
const SECTOR_BYTES: u64 = 32;
/// The threads on a multiprocessor that keep its memory busy.
const BUSY_THREADS: u64 = 1024;
/// Merging a team costs about as much as this many batches of loads, and splitting a slice this many.
const BATCHES_TO_SHARE: u64 = 4;
const BATCHES_TO_SPLIT: u64 = 12;
/// A light kernel's blocks end unevenly if a thread has more batches than this.
const LIGHT_BATCHES: u64 = 64;
/// A team reads runs shorter than this side by side, an element of each for a thread.
const SHORT_RUN: usize = 256;

pub struct Geometry {
    pub slices: Slices,
    pub fast: FastAxes,
    pub run: Run,
    pub teams: Teams,
    pub blocks: u32,
    /// The most additions between a term and its total.
    pub depth: u64,
    pub partial_bytes: usize,
}

/// The plan's slices with `inner` as their fastest axis, and positions along `reduced`.
pub fn slices(
    plan: &AxesPlan,
    inner: Axis<3>,
    reduced: impl Iterator<Item = Axis<2>>,
) -> Result<(Slices, FastAxes)> {
    let kept = [&inner]
        .into_iter()
        .chain(&plan.kept.outer)
        .map(|axis| (axis.size as u64, axis.strides.map(|stride| stride as i64)));
    let reduced =
        reduced.map(|Axis { size, strides: [x, y] }| (size as u64, [x as i64, y as i64, 0]));
    let too_many = || Error::TooManyAxes {
        axes: 2 + plan.kept.outer.len() + plan.reduced.outer.len(),
        limit: MAX_AXES,
    };
    Slices::new(plan.kept.start.map(|address| address as u64), kept, reduced).ok_or_else(too_many)
}

fn floor_power_of_two(number: u64) -> u64 {
    1 << number.max(1).ilog2()
}

/// The kernel of `family` that suits `plan`, and how to launch it.
pub fn choose<'a, O>(
    launcher: &impl Launcher,
    plan: &AxesPlan,
    family: &'a Family<O>,
) -> Result<(&'a Kernel<Along<O>>, Geometry)> {
    let wide = family
        .wide
        .as_ref()
        .filter(|_| loads::suits_wide(plan))
        .map(|kernels| (kernels, Shape::new(plan, WIDE)));
    let (single, busy) = (
        (&family.single, Shape::new(plan, 1)),
        BUSY_THREADS * u64::from(launcher.multiprocessors()),
    );
    for (kernels, shape) in wide.iter().chain([&single]) {
        if let Some(size) = shape.light_team(busy) {
            return Ok((
                &kernels.light,
                shape.geometry(size, true, 1, (shape.count * size).div_ceil(BLOCK))?,
            ));
        }
    }

    let (kernels, shape) = wide.unwrap_or(single);
    let resident = u64::from(launcher.resident_blocks(&kernels.general)?);
    let size = shape.team(resident * BLOCK);
    let tiles = shape.count.div_ceil(BLOCK / size);
    let splits = match shape.batches() / size {
        own if own < BATCHES_TO_SPLIT || tiles > MAX_TICKETS || !plan.may_split => 1,
        // One wave of blocks is best, if that leaves few places empty.
        own if tiles <= resident && resident % tiles <= resident / 4 => {
            (resident / tiles).min(own / 2)
        }
        own => (2 * resident / tiles).clamp(1, own / BATCHES_TO_SPLIT),
    };
    let blocks = if splits > 1 { tiles * splits } else { tiles.min(16 * resident) };
    Ok((&kernels.general, shape.geometry(size, !plan.has_columns(), splits, blocks)?))
}

/// A plan as teams that read `lanes` slices at once see it.
struct Shape<'a> {
    plan: &'a AxesPlan,
    lanes: usize,
    /// The number of teams' worth of slices.
    count: u64,
    /// The reduced axes, with that of the runs first.
    reduced: Walk<2>,
    /// Whether that is not the fastest.
    across_first: bool,
    unit: Unit,
    load_bytes: u64,
    /// The batches in a run. A batch is what one thread loads at once.
    run_batches: u64,
}

impl<'a> Shape<'a> {
    fn new(plan: &'a AxesPlan, lanes: usize) -> Self {
        let (mut reduced, mut unit, size) =
            (plan.reduced.clone(), loads::unit(plan), plan.input.size());
        let is_short = reduced.inner.size < SHORT_RUN;
        let longer = reduced
            .outer
            .first_mut()
            .filter(|next| is_short && next.size > reduced.inner.size.min(SHORT_RUN / 8));
        let across_first = longer.map(|next| std::mem::swap(next, &mut reduced.inner)).is_some();
        if across_first && unit == Unit::Packet {
            unit = Unit::Element;
        }
        let (load_bytes, batch) = match unit {
            Unit::Packet => (PACKET_BYTES, PACKETS_AT_ONCE * PACKET_BYTES / size),
            _ => (lanes * size, elements_at_once(lanes * size)),
        };
        let (count, run_batches) =
            ((plan.kept.len() / lanes) as u64, reduced.inner.size.div_ceil(batch) as u64);
        Self {
            plan,
            lanes,
            count,
            reduced,
            across_first,
            unit,
            load_bytes: load_bytes as u64,
            run_batches,
        }
    }

    fn batches(&self) -> u64 {
        self.run_batches * (self.reduced.len() / self.reduced.inner.size) as u64
    }

    /// The team of a light kernel, if one suits a GPU that `busy` threads keep busy.
    fn light_team(&self, busy: u64) -> Option<u64> {
        let Self { plan, lanes, count, load_bytes, run_batches, .. } = *self;
        let (to_fill, most) =
            (busy.div_ceil(count).next_power_of_two(), floor_power_of_two(run_batches));
        // A team's threads should read two sectors between them.
        let size = if !plan.has_columns() {
            let coalesced = (2 * SECTOR_BYTES / load_bytes).min(most);
            floor_power_of_two(run_batches / BATCHES_TO_SHARE)
                .max(coalesced)
                .max(to_fill.min(run_batches.next_power_of_two()))
        } else if lanes > 1 || plan.kept.inner.size as u64 * load_bytes >= SECTOR_BYTES {
            1
        } else {
            (2 * SECTOR_BYTES / plan.reduced.inner.strides[0].unsigned_abs().max(1) as u64)
                .next_power_of_two()
                .min(most)
        };
        let is_plain = match self.unit {
            Unit::Packet => loads::has_whole_packets(plan),
            Unit::Element => true,
            Unit::Unaligned => false,
        };
        let (size, own) = (size.min(WARP), run_batches.div_ceil(size.min(WARP)));
        // Narrow loads need more threads, and so do the long chains of arithmetic on wide elements.
        let needed = if load_bytes < 4 || plan.input.size() == 8 { busy } else { busy / 2 };
        let longest = if plan.has_columns() { LIGHT_BATCHES } else { LIGHT_BATCHES / 4 };
        let is_quick = own <= 2 || (count * size >= needed && own <= longest);
        (is_plain && plan.reduced.outer.is_empty() && is_quick && count <= MAX_GRID).then_some(size)
    }

    /// The team of a general kernel, of which `resident` threads run at once.
    fn team(&self, resident: u64) -> u64 {
        let (batches, columns) =
            (self.batches(), ((self.plan.kept.inner.size / self.lanes) as u64).next_power_of_two());
        // A small call waits for its longest chain of loads, and a large one for the memory system.
        let is_small = batches * self.count <= resident;
        let fewest_columns = (if is_small { SECTOR_BYTES } else { 8 * SECTOR_BYTES }
            / self.load_bytes)
            .min(WARP)
            .min(columns);
        // A warp should read adjacent memory.
        let (smallest, largest) = match self.plan.has_columns() {
            false => (WARP, BLOCK),
            true => (if columns < WARP { BLOCK / columns } else { 1 }, BLOCK / fewest_columns),
        };
        let worthwhile = if is_small {
            batches.next_power_of_two()
        } else {
            floor_power_of_two(batches / 2 * BATCHES_TO_SHARE)
        };
        let to_fill = (4 * resident).div_ceil(self.count).next_power_of_two();
        to_fill.min(worthwhile).min(largest).max(smallest.min(floor_power_of_two(batches)))
    }

    fn geometry(&self, size: u64, adjacent: bool, splits: u64, blocks: u64) -> Result<Geometry> {
        let Self { plan, lanes, ref reduced, across_first, unit, run_batches, .. } = *self;
        let inner = plan.kept.inner;
        let grouped = Axis {
            size: inner.size / lanes,
            strides: inner.strides.map(|stride| stride.wrapping_mul(lanes as isize)),
        };
        let (slices, fast) = slices(plan, grouped, reduced.outer.iter().copied())?;
        let run = Run {
            len: reduced.inner.size as u64,
            strides: reduced.inner.strides.map(|stride| stride as i64),
            unit,
        };
        let threads = size * splits;
        let across = if across_first { threads } else { threads / run_batches.next_power_of_two() }
            .clamp(1, slices.positions);
        let along = threads / across;
        let own_terms =
            (run.len.div_ceil(along) + 3 * PACKET_BYTES as u64) * slices.positions.div_ceil(across);
        Ok(Geometry {
            slices,
            fast,
            run,
            teams: Teams {
                size_bits: size.ilog2(),
                adjacent,

                splits: splits as u32,
                along: along as u32,
                across: across as u32,
                across_first,
                lanes: lanes as u32,
                output_stride: inner.strides[2] as i64,
            },
            blocks: blocks as u32,
            depth: (own_terms + splits + WARP).min(reduced.len() as u64),
            partial_bytes: if splits > 1 {
                (blocks * BLOCK / size) as usize * lanes * 8 * STATE_WORDS
            } else {
                0
            },
        })
    }
}
