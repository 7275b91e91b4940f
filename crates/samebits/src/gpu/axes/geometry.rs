//! Dealing slices out to teams of threads.

use samebits_core::statistic::Terms;
use samebits_kernels::launch::axes::{
    ELEMENTS_AT_ONCE, FastAxes, PACKETS_AT_ONCE, Run, STATE_WORDS, Slices, THREADS, Teams, WIDE,
};
use samebits_kernels::launch::reduce::Unit;
use samebits_kernels::launch::workspace::MAX_TICKETS;
use samebits_kernels::launch::{MAX_AXES, PACKET_BYTES};

use crate::reduce::{AxesPlan, Task};
use crate::walk::Axis;
use crate::{Error, Result};

const WARP: u64 = 32;
const BLOCK: u64 = THREADS as u64;
/// Blocks start as others end, so this many times those that run at once keep the GPU evenly busy.
const WAVES: u64 = 4;
/// Splitting a slice costs about as much as this many batches of loads.
const BATCHES_TO_SPLIT: u64 = 12;
/// Shorter runs that start inside a packet are read element by element.
const LONG_RUN_BYTES: usize = 256;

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

/// The number of inputs that the kernel loads from.
fn inputs(plan: &AxesPlan) -> usize {
    match plan.task {
        Task::Wrapping { terms: Terms::Products, .. } => 2,
        Task::Statistic { formula, .. } if formula.terms == Terms::Products => 2,
        _ => 1,
    }
}

/// Whether `bytes` divides `offset` of the start and of every stride, but for the fastest kept and
/// reduced ones where they are `skipped`.
fn is_aligned(
    plan: &AxesPlan,
    bytes: usize,
    skipped: [bool; 2],
    offset: impl Fn([isize; 2]) -> isize,
) -> bool {
    let kept = plan
        .kept
        .axes()
        .skip(skipped[0].into())
        .filter(|axis| axis.size > 1)
        .map(|axis| [axis.strides[0], axis.strides[1]]);
    let reduced = plan
        .reduced
        .axes()
        .skip(skipped[1].into())
        .filter(|axis| axis.size > 1)
        .map(|axis| axis.strides);
    let start = [plan.kept.start[0] as isize, plan.kept.start[1] as isize];
    kept.chain(reduced)
        .fold(offset(start), |bits, strides| bits | offset(strides))
        .cast_unsigned()
        .is_multiple_of(bytes)
}

/// Whether the elements of each [`WIDE`] neighbouring slices make one aligned load.
pub fn suits_wide(plan: &AxesPlan) -> bool {
    let (size, inner) = (plan.input.size(), plan.kept.inner);
    plan.has_columns()
        && inner.size.is_multiple_of(WIDE)
        && (0..inputs(plan)).all(|input| {
            inner.strides[input] == size as isize
                && is_aligned(plan, WIDE * size, [true, false], |both| both[input])
        })
}

fn unit(plan: &AxesPlan) -> Unit {
    let (size, run, inputs) = (plan.input.size(), plan.reduced.inner, inputs(plan));
    if !(0..inputs).all(|input| is_aligned(plan, size, [false; 2], |both| both[input])) {
        return Unit::Unaligned;
    }
    let has_whole_packets = (run.size * size).is_multiple_of(PACKET_BYTES)
        && is_aligned(plan, PACKET_BYTES, [false, true], |[x, _]| x);
    let takes_packets = !plan.has_columns()
        && (0..inputs).all(|input| run.strides[input] == size as isize)
        && run.strides[1] > 0
        && (inputs == 1 || is_aligned(plan, PACKET_BYTES, [false; 2], |[x, y]| x.wrapping_sub(y)))
        && (has_whole_packets || run.size * size >= LONG_RUN_BYTES);
    if takes_packets { Unit::Packet } else { Unit::Element }
}

fn floor_power_of_two(number: u64) -> u64 {
    1 << number.max(1).ilog2()
}

impl Geometry {
    pub fn new(
        plan: &AxesPlan,
        is_wide: bool,
        resident_blocks: impl FnOnce() -> Result<u32>,
    ) -> Result<Self> {
        let (lanes, inner, fastest) =
            (if is_wide { WIDE } else { 1 }, plan.kept.inner, plan.reduced.inner);
        let grouped = Axis {
            size: inner.size / lanes,
            strides: inner.strides.map(|stride| stride.wrapping_mul(lanes as isize)),
        };
        let (slices, fast) = slices(plan, grouped, plan.reduced.outer.iter().copied())?;
        let run = Run {
            len: fastest.size as u64,
            strides: fastest.strides.map(|stride| stride as i64),
            unit: unit(plan),
        };

        // A batch is what one thread loads at once.
        let batch = if run.unit == Unit::Packet {
            PACKETS_AT_ONCE * PACKET_BYTES / plan.input.size()
        } else {
            ELEMENTS_AT_ONCE
        };
        let run_batches = run.len.div_ceil(batch as u64);
        let batches = run_batches * slices.positions;
        let (resident, adjacent) = (u64::from(resident_blocks()?), !plan.has_columns());
        // A warp should read adjacent memory, which sets one limit on the size of a team.
        let (smallest, largest) = match (grouped.size as u64).next_power_of_two() {
            _ if adjacent => (WARP, BLOCK),
            columns if columns < WARP => (BLOCK / columns, BLOCK / columns),
            _ => (1, BLOCK / WARP),
        };
        let to_fill = (WAVES * resident * BLOCK).div_ceil(slices.count).next_power_of_two();
        let size = to_fill.clamp(smallest, largest).min(floor_power_of_two(batches + batches / 2));

        let tiles = slices.count.div_ceil(BLOCK / size);
        let splits = match batches / size {
            own if own < BATCHES_TO_SPLIT || tiles > MAX_TICKETS => 1,
            own if tiles <= resident / 8 => (resident / tiles).min(own / 2),
            own => (WAVES * resident / tiles).clamp(1, own / BATCHES_TO_SPLIT),
        };
        let threads = size * splits;
        let across = (threads / run_batches.next_power_of_two()).clamp(1, slices.positions);
        let along = threads / across;
        let own_terms =
            (run.len.div_ceil(along) + 3 * PACKET_BYTES as u64) * slices.positions.div_ceil(across);
        Ok(Self {
            slices,
            fast,
            run,
            teams: Teams {
                size_bits: size.ilog2(),
                adjacent,
                splits: splits as u32,
                along: along as u32,
                across: across as u32,
                lanes: lanes as u32,
                lane_strides: [inner.strides[1] as i64, inner.strides[2] as i64],
            },
            blocks: if splits > 1 { tiles * splits } else { tiles.min(4 * WAVES * resident) }
                as u32,
            depth: (own_terms + splits + WARP).min(plan.reduced.len() as u64),
            partial_bytes: if splits > 1 {
                (tiles * splits * BLOCK / size) as usize * lanes * 8 * STATE_WORDS
            } else {
                0
            },
        })
    }
}
