//! Cumulative sums. Neighbouring lines make a *strip*, which is scanned a tile at a time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Mutex;

use fearless_simd::dispatch;
use samebits_core::ExactSum;
use samebits_core::statistic::Running;

use super::ahead::Ahead;
use super::folds::{self, Fold, State};
use super::items::{self, Codec, Results, TILE};
use super::plain::Lines;
use super::shortcuts::{Scratch, Tile};
use super::totals::Totals;
use crate::cpu::memory::{self, Buffer};
use crate::cpu::reduce::RunningSum;
use crate::cpu::{Cpu, pieces};
use crate::scan::ScanPlan;
use crate::walk::{Walk, advance};

/// The columns that fill a cache line. Fewer lines than this for each thread are cut into stretches.
const FEW_LINES: usize = 16;

/// What is known exactly of a line: the sum of the elements before a position.
#[derive(Default)]
struct Known {
    position: usize,
    sum: RunningSum,
}

struct Strip<'a> {
    plan: &'a ScanPlan,
    codec: &'a Codec,
    /// Where the first line starts in the input and the output.
    starts: [usize; 2],
    width: usize,
    /// Whether a tile has each position's elements side by side, and not each line's.
    has_columns: bool,
    known: BTreeMap<usize, Box<Known>>,
}

impl Strip<'_> {
    /// The elements or the results at `positions`.
    fn tile(&self, array: usize, positions: Range<usize>) -> Walk<1> {
        let along = (positions.len(), self.plan.along.strides[array]);
        let across = (self.width, self.plan.lines.inner.strides[array]);
        let [start] = advance([self.starts[array]], [along.1], positions.start);
        if self.has_columns {
            items::tile(start, across, along)
        } else {
            items::tile(start, along, across)
        }
    }

    /// The exact sum of the elements of `line` before `end`, which must not decrease from call to call.
    ///
    /// # Safety
    ///
    /// The plan's input must be readable.
    unsafe fn exact(&mut self, line: usize, end: usize) -> &ExactSum {
        let Self { plan, codec, starts, .. } = *self;
        let [start, _] = advance(starts, plan.lines.inner.strides, line);
        let known = self.known.entry(line).or_default();
        let elements = items::tile(start, (plan.along.size, plan.along.strides[0]), (1, 0));
        let positions = std::mem::replace(&mut known.position, end)..end;
        let mut add = |bytes: &[u8]| known.sum.add(codec.level, plan.input.encoding(), bytes);
        // SAFETY: as the caller promises.
        unsafe { memory::for_each_slice(&elements, plan.input.size(), positions, &mut add) };
        &known.sum.exact
    }

    /// Writes the results at `positions`, given the totals before them.
    ///
    /// # Safety
    ///
    /// The plan's arrays must be valid, and no other thread may have these results.
    unsafe fn scan<F: Fold>(&mut self, positions: Range<usize>, room: &mut Room<F>) {
        let ([mut raw, mut wide], codec, steps) =
            ([Buffer::EMPTY; 2], self.codec, TILE / self.width);
        for first in positions.clone().step_by(steps) {
            let own = first..positions.end.min(first + steps);
            let (input, output) = (self.tile(0, own.clone()), self.tile(1, own.clone()));
            let ahead = [
                Ahead::after(&input, codec.input.size()),
                Ahead::after(&output, codec.output.size()),
            ];
            // SAFETY: as the caller promises, and each way writes all results.
            unsafe {
                let bytes = items::elements(&input, codec.input.size(), &mut raw);
                let items = codec.items(bytes, &mut wide);
                codec.write(&output, |results| {
                    let lines = if self.has_columns {
                        Lines::Columns(self.width)
                    } else {
                        Lines::Rows(own.len())
                    };
                    let mut tile = Tile {
                        codec,
                        lines,
                        ahead,
                        items: bytemuck::cast_slice(items),
                        before: &mut room.before,
                    };
                    if F::SPILLS && tile.scan(&mut room.scratch, results) {
                        return;
                    }
                    if self.has_columns {
                        room.scan_columns(codec, items, self.width);
                    } else {
                        room.scan_rows(items, own.len());
                    }
                    results.finish(&room.prefixes, 0..items.len());
                    self.settle(own, results, &mut room.before);
                });
            }
        }
    }

    /// Computes the `results` at `positions` that are in doubt, and renews the `totals` of their lines.
    ///
    /// # Safety
    ///
    /// As for [`Strip::exact`].
    unsafe fn settle<F: Fold>(
        &mut self,
        positions: Range<usize>,
        results: &mut Results,
        totals: &mut Totals<F>,
    ) {
        let (doubts, width, has_columns) =
            (std::mem::take(&mut results.doubts), self.width, self.has_columns);
        let place = |at: usize| {
            if has_columns {
                (at % width, at / width)
            } else {
                (at / positions.len(), at % positions.len())
            }
        };
        for &at in &doubts {
            let (line, step) = place(at);
            // SAFETY: as the caller promises.
            results.set_exactly(at, unsafe { self.exact(line, positions.start + step + 1) });
        }
        for (line, _) in doubts
            .into_iter()
            .map(place)
            .filter(|_| positions.end < self.plan.along.size)
            .collect::<BTreeMap<_, _>>()
        {
            // SAFETY: as the caller promises.
            totals.set(line, state_of::<F>(unsafe { self.exact(line, positions.end) }));
        }
    }
}

/// The state for a `sum` that has terms.
fn state_of<F: Fold>(sum: &ExactSum) -> State {
    if F::SPILLS {
        return folds::words(Running::of_exact(sum.clone()));
    }
    let wrapped =
        samebits_core::Finish { output: crate::DType::U64.encoding(), multiplier: 1, divisor: 1 };
    [sum.finish(&wrapped).unwrap_or_default(), 0, 0, 0]
}

/// One thread's totals: of each line before the tile, and of each prefix in it.
struct Room<F> {
    before: Totals<F>,
    prefixes: Totals<F>,
    scratch: Scratch,
}

impl<F: Fold> Room<F> {
    fn scan_columns(&mut self, codec: &Codec, items: &[u64], width: usize) {
        let Self { before, prefixes, .. } = self;
        if before.are_plain() {
            prefixes.make_plain();
        }
        dispatch!(codec.level, _ => for (row, items) in items.chunks_exact(width).enumerate() {
            before.add_across(0, items);
            let own = row * width..(row + 1) * width;
            if before.are_plain() {
                prefixes.first[own].copy_from_slice(&before.first[..width]);
            } else {
                for (target, source) in prefixes.words_mut(own).into_iter().zip(before.words(0..width)) {
                    target.copy_from_slice(source);
                }
            }
        });
    }

    fn scan_rows(&mut self, items: &[u64], len: usize) {
        for (line, items) in items.chunks_exact(len).enumerate() {
            let (mut state, own) = (self.before.get(line), line * len..(line + 1) * len);
            if F::SPILLS {
                let [a, b, c, d] = self.prefixes.words_mut(own);
                for (at, &item) in items.iter().enumerate() {
                    state = F::add(state, item);
                    [a[at], b[at], c[at], d[at]] = state;
                }
            } else {
                for (prefix, &item) in self.prefixes.first[own].iter_mut().zip(items) {
                    state = F::add(state, item);
                    *prefix = state[0];
                }
            }
            self.before.set(line, state);
        }
    }
}

/// # Safety
///
/// The plan's input must be readable, and its output writable.
pub unsafe fn run<F: Fold>(cpu: Cpu, plan: &ScanPlan) {
    let (lines, len, has_columns) = (&plan.lines, plan.along.size, plan.has_columns());
    let codec = &Codec::new(cpu, plan.task, plan.input, plan.output);
    let bytes = plan.input.size() + plan.output.size();
    let threads = pieces::threads_for(cpu, (lines.len() * len).saturating_mul(bytes));
    let most = if has_columns {
        // Totals in two parts cost as much for each tile as several rows do.
        let widest = if plan.input.size() == 8 { TILE / 8 } else { TILE };
        lines.len().div_ceil(threads).clamp(FEW_LINES, widest)
    } else {
        (TILE / len).max(1)
    };
    let width = most.min(lines.inner.size);
    let strips = lines.strips(width);
    let strip = |number: usize| {
        let (starts, width) = lines.strip(width, number);
        Strip { plan, codec, starts, width, has_columns, known: BTreeMap::new() }
    };

    // Where the strips are too few for the threads, the exact totals of their stretches come first.
    // Those of columns are gathered line by line, which takes more threads to make up for.
    let is_cut = threads > (if width > 1 { 3 } else { 1 })
        && strips < threads
        && width <= FEW_LINES
        && len > TILE;
    let stretch =
        if is_cut { len.div_ceil(4 * threads / strips).next_multiple_of(TILE) } else { len };
    let (stretches, bytes) = (len.div_ceil(stretch), (stretch * width).saturating_mul(bytes));
    let part = |number: usize| {
        let first = number % stretches * stretch;
        (strip(number / stretches), first..len.min(first + stretch))
    };
    let totals = Mutex::new(BTreeMap::new());
    if stretches > 1 {
        pieces::for_each(cpu, strips * stretches, bytes, |numbers| {
            for (number, (mut strip, positions)) in numbers.map(|number| (number, part(number))) {
                for line in (0..strip.width).filter(|_| positions.end < len) {
                    strip.known.entry(line).or_default().position = positions.start;
                    // SAFETY: as the caller promises.
                    let total = unsafe { strip.exact(line, positions.end) }.clone();
                    totals.lock().expect("no thread panics").insert((line, number), total);
                }
            }
        });
    }
    let totals = totals.into_inner().expect("no thread panics");

    let tile = TILE.min(width * len);
    let start = || Room::<F> {
        before: Totals::few(width),
        prefixes: Totals::few(tile),
        scratch: if F::SPILLS { Scratch::new(tile, width) } else { Scratch::new(0, 0) },
    };
    let scan = |room: &mut Room<F>, numbers: Range<usize>| {
        for (number, (mut strip, positions)) in numbers.map(|number| (number, part(number))) {
            room.before.clear(strip.width);
            for line in (0..strip.width).filter(|_| positions.start > 0) {
                let known = strip.known.entry(line).or_default();
                let earlier = totals.range((line, number - number % stretches)..(line, number));
                earlier.for_each(|(_, total)| known.sum.exact.merge(total));
                known.position = positions.start;
                room.before.set(line, state_of::<F>(&known.sum.exact));
            }
            // SAFETY: as the caller promises, and only this thread has the part.
            unsafe { strip.scan(positions, room) };
        }
    };
    pieces::fold_unordered(cpu, strips * stretches, bytes, start, scan, |_, _| ());
}
