//! Cutting a plan into tiles, feeding each to the loops, and spreading that over threads.

use std::cell::RefCell;
use std::ops::Range;

use super::exact;
use super::fetch::{BUFFERED, Cutter, Reading, SHORT_RUN};
use super::lanes::{Companion, Loops, Outputs, ROWS, Row, States, WIDTH};
use crate::cpu::memory::{self, Buffer};
use crate::cpu::{Cpu, float_environment, pieces};
use crate::reduce::AxesPlan;
use crate::walk::{Walk, advance};

/// Fewer neighbouring slices than this leave most SIMD lanes idle.
const NARROW: usize = 8;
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
    len.min(4 * COLUMN_STRETCH + 4 * len / shortest) as u64
}

/// A plan's slices, in tiles.
pub struct Tiles {
    /// Tiles run along the inner axis.
    pub kept: Walk<3>,
    pub width: usize,
    /// Whether tiles that are neighbours on the outer axes come one after the other.
    outer_first: bool,
    /// Whether each lane takes a slice.
    pub by_lanes: bool,
}

impl Tiles {
    pub fn new(plan: &AxesPlan) -> Self {
        let (mut kept, len, mut outer_first) = (plan.kept.clone(), plan.reduced.len(), false);
        let has_columns = plan.has_columns() && kept.inner.size >= NARROW;
        let is_short = len < SHORT_RUN;
        if kept.inner.size < NARROW
            && is_short
            && let Some(long) = kept.outer.iter_mut().find(|axis| axis.size >= NARROW)
        {
            std::mem::swap(long, &mut kept.inner);
            outer_first = true;
        }
        let by_lanes = has_columns || (is_short && kept.inner.size >= NARROW.min(len));
        let stride = kept.inner.strides[0].unsigned_abs().max(plan.input.size());
        let width = match by_lanes {
            true if stride == plan.input.size() => WIDTH,
            true => (TILE_BYTES / stride / 16 * 16).clamp(64, WIDTH),
            false if plan.has_columns() => NARROW,
            false => (4 * TILE_BYTES / len.saturating_mul(plan.input.size())).clamp(1, WIDTH),
        };
        Self { kept, width, outer_first, by_lanes }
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
        let bytes = (self.width.min(self.kept.inner.size) * plan.input.size())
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

struct Job<'a> {
    tiles: Tiles,
    cutter: Cutter<'a>,
    loops: &'a dyn Loops,
}

thread_local! {
    /// The states of a tile, and of a stretch of it. They are too large to clear for each call.
    static ROOM: RefCell<Box<[States; 2]>> = RefCell::new(bytemuck::zeroed_box());
}

/// # Safety
///
/// As for [`super::run`], and `reading` must give the items of `loops`.
pub unsafe fn run(cpu: Cpu, plan: &AxesPlan, reading: Reading, loops: &dyn Loops) {
    let (companion, longest) =
        (loops.companion(), if loops.rounds() { ROW_STRETCH } else { usize::MAX });
    let both = companion == Companion::Factor && !plan.has_one_input();
    let cutter = Cutter::new(reading, &plan.reduced, both, companion == Companion::Index, longest);
    let job = Job { tiles: Tiles::new(plan), cutter, loops };
    let (strides, len, level) = (job.tiles.kept.inner.strides, plan.reduced.len(), reading.level);
    job.tiles.for_each(cpu, plan, |cpu, start, width| {
        let mut doubts = Vec::new();
        let outputs = Outputs {
            address: start[2],
            stride: strides[2],
            size: plan.output_size,
            width,
            doubts: &mut doubts,
        };
        let bytes = width * plan.input.size();
        // SAFETY: as the caller promises, and only this call has the tile.
        unsafe {
            if pieces::threads_for(cpu, bytes.saturating_mul(len)) == 1 {
                ROOM.with_borrow_mut(|room| {
                    loops.finish(level, job.read(room, start, width, 0..len), outputs)
                });
            } else {
                let fresh = || {
                    let mut states = bytemuck::zeroed_box();
                    loops.start(&mut states, width);
                    states
                };
                let add = |states: &mut Box<States>, positions| {
                    ROOM.with_borrow_mut(|room| {
                        loops.merge(level, states, job.read(room, start, width, positions), width)
                    });
                };
                let states = pieces::fold(cpu, len, bytes, fresh, add, |states, others| {
                    loops.merge(level, states, &others, width)
                });
                loops.finish(level, &states, outputs);
            }
            exact::run(cpu, plan, doubts.into_iter().map(|slice| advance(start, strides, slice)));
        }
    });
}

impl Job<'_> {
    /// The states of a tile's slices for their elements at `positions`.
    ///
    /// # Safety
    ///
    /// The tile must be readable.
    unsafe fn read<'a>(
        &self,
        [states, stretch]: &'a mut [States; 2],
        start: [usize; 3],
        width: usize,
        positions: Range<usize>,
    ) -> &'a States {
        let (loops, level) = (self.loops, self.cutter.reading.level);
        let watches = loops.rounds() && float_environment::reports_rounding();
        if watches {
            float_environment::forget_rounding::<u8>(&[]);
        }
        loops.start(states, width);
        let step = match self.tiles.by_lanes {
            true => COLUMN_STRETCH,
            // Slices that share cache lines take turns.
            false if width > 1 => self.cutter.longest.clamp(BUFFERED, ROW_STRETCH),
            false => usize::MAX,
        };
        for first in positions.clone().step_by(step) {
            let part = first..positions.end.min(first.saturating_add(step));
            // SAFETY: as the caller promises.
            unsafe {
                if !self.tiles.by_lanes {
                    self.read_slices(states, start, width, part);
                } else if first == positions.start || !loops.rounds() {
                    self.read_positions(states, start, width, part);
                } else {
                    loops.start(stretch, width);
                    self.read_positions(stretch, start, width, part);
                    loops.merge(level, states, stretch, width);
                }
            }
        }
        // The loops were calls that the compiler cannot see into, so their arithmetic is done.
        if watches && !float_environment::has_rounded(0.0) {
            loops.note_unrounded(states, width);
        }
        states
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
        let (reading, mut buffers) = (self.cutter.reading, [Buffer::EMPTY; 2]);
        let has_anchor = self.loops.companion() == Companion::Anchor;
        for slice in 0..width {
            let [x, y, _] = advance(start, self.tiles.kept.inner.strides, slice);
            // SAFETY: as the caller promises.
            unsafe {
                let anchor = match has_anchor {
                    true => memory::load(
                        reading
                            .run(x, reading.input.size() as isize, 1, &mut buffers)
                            .as_ptr()
                            .expose_provenance(),
                        reading.items.size(),
                    ),
                    false => 0,
                };
                self.cutter.for_each([x, y], positions.clone(), |piece| {
                    self.loops.add_piece(reading.level, states, slice, piece, anchor)
                });
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Job::read`].
    unsafe fn read_positions(
        &self,
        states: &mut States,
        start: [usize; 3],
        width: usize,
        positions: Range<usize>,
    ) {
        let (Cutter { reading, reduced, both, .. }, strides) =
            (&self.cutter, self.tiles.kept.inner.strides);
        let (mut buffers, mut anchor_buffers) =
            ([const { [const { [Buffer::EMPTY; 2] }; 2] }; ROWS], [Buffer::EMPTY; 2]);
        let anchors = (self.loops.companion() == Companion::Anchor)
            // SAFETY: as the caller promises.
            .then(|| unsafe { reading.run(start[0], strides[0], width, &mut anchor_buffers) });
        let mut add = |batch: &[[usize; 2]]| {
            let mut rows = [Row::default(); ROWS];
            for ((row, offsets), [own, other]) in rows.iter_mut().zip(batch).zip(&mut buffers) {
                let [x, y] = [0, 1].map(|input| start[input].wrapping_add(offsets[input]));
                // SAFETY: as the caller promises.
                let items = unsafe { reading.run(x, strides[0], width, own) };
                // SAFETY: as the caller promises.
                let companions = if *both {
                    unsafe { reading.run(y, strides[1], width, other) }
                } else {
                    anchors.unwrap_or(items)
                };
                *row = Row { items, companions, index: y as u64 };
            }
            self.loops.add_rows(reading.level, states, width, &rows[..batch.len()]);
        };
        let (mut batch, mut filled) = ([[0; 2]; ROWS], 0);
        reduced.for_each_run(positions, |first, len| {
            for step in 0..len {
                batch[filled] = advance(first, reduced.inner.strides, step);
                filled = (filled + 1) % ROWS;
                if filled == 0 {
                    add(&batch);
                }
            }
        });
        add(&batch[..filled]);
    }
}
