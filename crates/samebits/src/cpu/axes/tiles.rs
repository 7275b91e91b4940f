//! Cutting a plan into tiles, feeding each to the loops, and spreading that over threads.

use std::ops::Range;

use super::fetch::{BUFFERED, Cutter, Reading, SHORT_RUN};
use super::lanes::{Companion, LINES, Loops, Outputs, States, WIDTH, with_states};
use super::{bins, exact};
use crate::cpu::memory::Buffer;
use crate::cpu::{Cpu, float_environment, pieces};
use crate::layout::PerAxis;
use crate::reduce::{AxesPlan, Task};
use crate::walk::{Axis, Walk, advance};

/// Fewer neighbouring slices than this leave most SIMD lanes idle.
const NARROW: usize = 16;
/// Likewise fewer elements in a slice.
const SHORT_SLICE: usize = 8;
/// The bytes of a tile of rows. Short ones are read once for each position, so they must stay in
/// the first cache.
const TILE_BYTES: usize = 16 << 10;
/// Sums start afresh after this many positions of columns, or elements of a row, to keep errors small.
const COLUMN_STRETCH: usize = 1 << 10;
const ROW_STRETCH: usize = 1 << 15;

/// The most additions between a term and its total.
pub fn depth(plan: &AxesPlan) -> u64 {
    let (len, run) = (plan.reduced.len(), plan.reduced.inner.size);
    let shortest = if run < SHORT_RUN { BUFFERED } else { run.min(BUFFERED) };
    // A stretch of a row has two lanes or more.
    len.min(ROW_STRETCH / 2 + COLUMN_STRETCH + 4 * len / shortest) as u64
}

/// A plan's slices, in tiles.
pub struct Tiles {
    /// Tiles run along the inner axis.
    pub kept: Walk<3>,
    pub width: usize,
    /// The most lanes in a line.
    widest: usize,
    /// Whether tiles that are neighbours on the outer axes come one after the other.
    outer_first: bool,
    /// Whether each lane takes a slice.
    pub by_lanes: bool,
}

impl Tiles {
    pub fn new(plan: &AxesPlan, reading: Reading, has_indices: bool, capacity: usize) -> Self {
        let (mut kept, run, len, size) =
            (plan.kept.clone(), plan.reduced.inner, plan.reduced.len(), plan.input.size());
        let is_short =
            len < SHORT_SLICE || (run.size < SHORT_RUN && run.size < len && len < 2 * SHORT_RUN);
        let mut outer_first = false;
        if kept.inner.size < NARROW
            && len < 4 * SHORT_RUN
            && let Some(long) = kept.outer.iter_mut().find(|axis| axis.size >= NARROW)
        {
            std::mem::swap(long, &mut kept.inner);
            outer_first = true;
        }
        let stride = kept.inner.strides[0];
        let fills_lanes = match stride.checked_mul(kept.inner.size as isize) == Some(run.strides[0])
            && !has_indices
        {
            true => kept.inner.size * run.size >= 16 * NARROW || kept.inner.size >= NARROW,
            false => kept.inner.size >= NARROW && (!outer_first || len < SHORT_RUN),
        };
        let by_lanes =
            (plan.has_columns() && fills_lanes) || (is_short && kept.inner.size >= len.min(NARROW));
        let widest = if reading.copies(stride) { BUFFERED / LINES } else { capacity };
        let width = match by_lanes {
            true if stride.unsigned_abs() <= size => widest,
            true => (TILE_BYTES / stride.unsigned_abs() / 16 * 16).clamp(64, widest),
            false if plan.has_columns() => NARROW * if outer_first { 4 } else { 1 },
            false => (16 * TILE_BYTES / len.saturating_mul(size)).clamp(1, WIDTH),
        };
        Self { kept, width, widest, outer_first, by_lanes }
    }

    pub fn len(&self) -> usize {
        self.kept.inner.size.div_ceil(self.width) * (self.kept.len() / self.kept.inner.size)
    }

    /// The addresses of the first slice of a tile, and its number of slices.
    pub fn get(&self, index: usize) -> ([usize; 3], usize) {
        let size = self.kept.inner.size;
        let (row, first) = if self.kept.outer.is_empty() {
            (0, index)
        } else if self.outer_first {
            (index % (self.kept.len() / size), index / (self.kept.len() / size))
        } else {
            (index / size.div_ceil(self.width), index % size.div_ceil(self.width))
        };
        let (position, mut start) = (row * size + first * self.width, [0; 3]);
        self.kept.for_each_run(position..position + 1, |addresses, _| start = addresses);
        (start, self.width.min(size - first * self.width))
    }

    /// Calls `work` for each tile, with the threads that are left for it.
    pub fn for_each(
        &self,
        cpu: Cpu,
        plan: &AxesPlan,
        work: impl Fn(Cpu, [usize; 3], usize) + Sync,
    ) {
        let bytes = (self.width.min(self.kept.inner.size) * bytes_per_term(plan))
            .saturating_mul(plan.reduced.len() + 2);
        let run = |cpu, tiles: Range<usize>| {
            tiles.map(|index| self.get(index)).for_each(|(start, width)| work(cpu, start, width));
        };
        if self.len() < 4 * cpu.threads() && pieces::threads_for(cpu, bytes) > 1 {
            return run(cpu, 0..self.len());
        }
        pieces::for_each(cpu, self.len(), bytes, |tiles| run(cpu.alone(), tiles));
    }
}

fn bytes_per_term(plan: &AxesPlan) -> usize {
    let least =
        if matches!(plan.task, Task::Statistic { .. }) { pieces::BYTES_PER_ADDITION } else { 1 };
    plan.input.size().max(least) * if plan.has_one_input() { 1 } else { 2 }
}

struct Job<'a> {
    tiles: Tiles,
    cutter: Cutter<'a>,
    loops: &'a dyn Loops,
}

/// # Safety
///
/// As for [`super::run`], and `reading` must give the items of `loops`.
pub unsafe fn run(cpu: Cpu, plan: &AxesPlan, reading: Reading, loops: &dyn Loops) {
    let (companion, longest) =
        (loops.companion(), if loops.rounds() { ROW_STRETCH } else { usize::MAX });
    let both = companion == Companion::Factor && !plan.has_one_input();
    let cutter = Cutter::new(reading, &plan.reduced, both, companion == Companion::Index, longest);
    let job = Job {
        tiles: Tiles::new(plan, reading, companion == Companion::Index, loops.capacity()),
        cutter,
        loops,
    };
    let (strides, len, level) = (job.tiles.kept.inner.strides, plan.reduced.len(), reading.level);
    job.tiles.for_each(cpu, plan, |cpu, start, width| {
        let mut doubts = Vec::new();
        let (address, stride, size) = (start[2], strides[2], plan.output_size);
        let outputs = Outputs { address, stride, size, width, doubts: &mut doubts };
        let bytes = width * bytes_per_term(plan);
        // SAFETY: as the caller promises, and only this call has the tile.
        unsafe {
            if pieces::threads_for(cpu, bytes.saturating_mul(len)) == 1 {
                with_states(|room| {
                    let is_unrounded = job.read(room, start, width, 0..len);
                    loops.finish(level, &mut room[0], is_unrounded, outputs);
                });
            } else {
                let fresh = || {
                    let mut states = bytemuck::zeroed_box();
                    loops.start(&mut states, width);
                    states
                };
                let add = |states: &mut Box<States>, positions| {
                    with_states(|room| {
                        if job.read(room, start, width, positions) {
                            loops.note_unrounded(&mut room[0], width);
                        }
                        loops.merge(level, states, &room[0], width);
                    });
                };
                let mut states =
                    pieces::fold_unordered(cpu, len, bytes, fresh, add, |states, others| {
                        loops.merge(level, states, &others, width)
                    });
                loops.finish(level, &mut states, false, outputs);
            }
            if doubts.is_empty() {
                return;
            }
            if bins::are_worthwhile(plan, width, doubts.len()) {
                doubts.clear();
                let outputs = Outputs { address, stride, size, width, doubts: &mut doubts };
                bins::run(cpu, plan, start[0], strides[0], outputs);
            }
            exact::run(cpu, plan, doubts.into_iter().map(|slice| advance(start, strides, slice)));
        }
    });
}

impl Job<'_> {
    /// Makes the first states those of a tile's slices for their elements at `positions`. Returns
    /// whether it is known that no addition was rounded.
    ///
    /// # Safety
    ///
    /// The tile must be readable.
    unsafe fn read(
        &self,
        [states, stretch]: &mut [States; 2],
        start: [usize; 3],
        width: usize,
        positions: Range<usize>,
    ) -> bool {
        let (loops, level) = (self.loops, self.cutter.reading.level);
        let watches = loops.rounds() && float_environment::reports_rounding();
        if watches {
            float_environment::forget_rounding::<u8>(&[]);
        }
        let groups = self.groups(width, positions.len());
        if !self.tiles.by_lanes {
            loops.start(states, width);
        }
        let step = match self.tiles.by_lanes {
            true if loops.rounds() => COLUMN_STRETCH * groups,
            // Slices that share cache lines take turns.
            false if width > 1 => self.cutter.longest.clamp(BUFFERED, ROW_STRETCH),
            _ => usize::MAX,
        };
        for first in positions.clone().step_by(step) {
            let part = first..positions.end.min(first.saturating_add(step));
            // SAFETY: as the caller promises.
            unsafe {
                if !self.tiles.by_lanes {
                    self.read_slices(states, start, width, part);
                } else if first == positions.start {
                    self.read_positions(states, start, width, groups, part);
                } else {
                    self.read_positions(stretch, start, width, groups, part);
                    loops.merge(level, states, stretch, groups * width);
                }
            }
        }
        if groups > 1 {
            loops.fold(level, states, width, groups);
        }
        // The loops were calls that the compiler cannot see into, so their arithmetic is done.
        watches && !float_environment::has_rounded(0.0)
    }

    /// # Safety
    ///
    /// As for [`Job::read`].
    unsafe fn read_slices(
        &self,
        states: &mut States,
        start: [usize; 3],
        width: usize,
        positions: Range<usize>,
    ) {
        let ([x, y, _], [x_stride, y_stride, _], mut buffers) =
            (start, self.tiles.kept.inner.strides, [Buffer::EMPTY; 2]);
        // SAFETY: as the caller promises.
        unsafe {
            let anchors = self.anchors(x, width, &mut buffers).unwrap_or_default();
            self.cutter.for_each([x, y], [x_stride, y_stride], width, positions, &mut |piece| {
                self.loops.add_piece(self.cutter.reading.level, states, piece, anchors);
            });
        }
    }

    /// The item of the first element of each slice, if the loops want that.
    ///
    /// # Safety
    ///
    /// As for [`Job::read`].
    unsafe fn anchors<'a>(
        &self,
        start: usize,
        width: usize,
        buffers: &'a mut [Buffer; 2],
    ) -> Option<&'a [u8]> {
        let (reading, stride) = (self.cutter.reading, self.tiles.kept.inner.strides[0]);
        // SAFETY: as the caller promises.
        (self.loops.companion() == Companion::Anchor)
            .then(|| unsafe { reading.run(start, stride, width, buffers) })
    }

    /// Starts the states afresh, and adds `positions`.
    ///
    /// # Safety
    ///
    /// As for [`Job::read`].
    unsafe fn read_positions(
        &self,
        states: &mut States,
        start: [usize; 3],
        width: usize,
        groups: usize,
        positions: Range<usize>,
    ) {
        let (Cutter { reading, reduced, both, .. }, [x_stride, y_stride, _]) =
            (self.cutter, self.tiles.kept.inner.strides);
        let (steps, mut buffers, mut repeated) =
            (reduced.inner.strides, [Buffer::EMPTY; 2], Buffer::EMPTY);
        // SAFETY: as the caller promises.
        let anchors = unsafe { self.anchors(start[0], width, &mut buffers) }.unwrap_or_default();
        let anchors = if groups > 1 { repeated.repeat(anchors, groups) } else { anchors };
        // The first line of several groups may not reach them all.
        let mut is_first = groups == 1;
        if !is_first {
            self.loops.start(states, groups * width);
        }
        let mut add = |first: [usize; 2], count: usize, together: usize| {
            let inner = Axis { size: together * width, strides: [x_stride, y_stride] };
            let (tile, indices) = (
                Walk { start: [0; 2], inner, outer: PerAxis::new() },
                [first[1] as u64, steps[1] as u64],
            );
            // SAFETY: as the caller promises.
            unsafe {
                Cutter::new(reading, &tile, both, false, usize::MAX).for_each(
                    first,
                    steps.map(|step| step.wrapping_mul(together as isize)),
                    count,
                    0..inner.size,
                    &mut |piece| {
                        let is_first = std::mem::take(&mut is_first);
                        self.loops.add_positions(
                            reading.level,
                            states,
                            piece,
                            anchors,
                            indices,
                            is_first,
                        );
                    },
                );
            }
        };
        reduced.for_each_run(positions, |offsets, len| {
            let first = [0, 1].map(|input| start[input].wrapping_add(offsets[input]));
            let (count, rest) = if groups == 1 { (len, 0) } else { (len / groups, len % groups) };
            add(first, count, groups);
            if rest > 0 {
                add(advance(first, steps, len - rest), 1, rest);
            }
        });
    }

    /// How many of `len` positions one line can span, where each carries on from the one before.
    fn groups(&self, width: usize, len: usize) -> usize {
        let (run, strides) = (self.cutter.reduced.inner, self.tiles.kept.inner.strides);
        let carries_on =
            |input: usize| strides[input].checked_mul(width as isize) == Some(run.strides[input]);
        let can_span = self.tiles.by_lanes
            && self.loops.companion() != Companion::Index
            && carries_on(0)
            && (carries_on(1) || !self.cutter.both);
        if can_span {
            (self.tiles.widest.min(WIDTH) / 2 / width).min(len.min(run.size) / 8).max(1)
        } else {
            1
        }
    }
}
