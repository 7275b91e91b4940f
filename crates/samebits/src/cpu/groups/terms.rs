//! Adding the terms of a batch to its totals.

use std::ops::Range;

use bytemuck::cast_slice;
use fearless_simd::dispatch;
use samebits_core::Word;

use super::folds::Fold;
use super::items::{self, TILE};
use super::places::Grouping;
use super::plain;
use super::segments::Batch;
use super::totals::Totals;
use crate::cpu::axes::highest;
use crate::cpu::memory::{Buffer, with_word};
use crate::reduce::Task;

/// Plain sums of this many elements are mostly exact, and are worth a look at the inexact flag.
const STRETCH: usize = 16 * TILE;

/// The groups that some neighbouring terms belong to, each with its share of their elements.
#[derive(Clone)]
struct Runs<'a> {
    /// Where each group of the batch ends.
    ends: &'a [usize],
    group: usize,
    terms: Range<usize>,
    width: usize,
    done: usize,
}

impl Iterator for Runs<'_> {
    /// The place of the group's first total, and its elements.
    type Item = (usize, Range<usize>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.terms.is_empty() {
            return None;
        }
        let (group, start) = (self.group, self.done);
        let end = self.ends[group].min(self.terms.end);
        self.done += (end - self.terms.start) * self.width;
        (self.group, self.terms.start) = (group + 1, end);
        Some((group * self.width, start..self.done))
    }
}

impl Batch<'_> {
    fn runs<'a>(&self, grouping: &'a Grouping, terms: Range<usize>) -> Runs<'a> {
        let ends = &grouping.offsets[self.groups.start + 1..=self.groups.end];
        let group = ends.partition_point(|&end| end <= terms.start);
        Runs { ends, group, terms, width: self.width, done: 0 }
    }

    /// Shows `visit` the elements of some `terms`, a tile at a time.
    ///
    /// # Safety
    ///
    /// The plan's inputs must be readable.
    unsafe fn for_each_tile(
        &self,
        grouping: &Grouping,
        terms: Range<usize>,
        visit: &mut dyn FnMut(&[u8], Runs),
    ) {
        // A single row is read where it lies.
        let rows =
            if self.width >= TILE / 8 && self.plan.has_indices() { 1 } else { TILE / self.width };
        let (mut buffer, lines) = (Buffer::EMPTY, (self.starts[0], self.width));
        for first in terms.clone().step_by(rows) {
            let own = first..terms.end.min(first + rows);
            // SAFETY: as the caller promises.
            let bytes = unsafe { grouping.elements(self.plan, lines, own.clone(), &mut buffer) };
            visit(bytes, self.runs(grouping, own));
        }
    }

    /// Adds some of the batch's `terms` to its `totals`.
    ///
    /// # Safety
    ///
    /// As for [`Batch::for_each_tile`].
    pub unsafe fn add<F: Fold>(
        &self,
        grouping: &Grouping,
        totals: &mut Totals<F>,
        terms: Range<usize>,
    ) {
        let (&Self { plan, codec, width, .. }, mut buffer) = (self, Buffer::EMPTY);
        let is_narrow = F::SPILLS && plan.input.size() < 8;
        for first in terms.clone().step_by(STRETCH / width) {
            let own = first..terms.end.min(first + STRETCH / width);
            // SAFETY: as the caller promises.
            unsafe {
                if is_narrow
                    && self.add_plainly(
                        grouping,
                        own.clone(),
                        &mut |at, sums| dispatch!(codec.level, _ => totals.add_across(at, sums)),
                    )
                {
                    continue;
                }
                self.for_each_tile(grouping, own, &mut |bytes, runs| {
                    if width == 1 && matches!(plan.task, Task::Best { .. }) {
                        return self.raise(&mut totals.first, bytes, runs);
                    }
                    let items = codec.items(bytes, &mut buffer);
                    dispatch!(codec.level, simd => for (at, run) in runs {
                        totals.add_rows(simd, at, width, &items[run]);
                    });
                });
            }
        }
    }

    /// Passes `add` the plain sums of `terms` and the place of the first, if they are exact.
    ///
    /// # Safety
    ///
    /// As for [`Batch::for_each_tile`].
    unsafe fn add_plainly(
        &self,
        grouping: &Grouping,
        terms: Range<usize>,
        add: &mut dyn FnMut(usize, &[u64]),
    ) -> bool {
        let [start, last] = [terms.start, terms.end - 1]
            .map(|term| self.width * self.runs(grouping, term..term).group);
        let mut room = Buffer::EMPTY;
        let sums = room.filled(last + self.width - start, -0.0);
        // SAFETY: as the caller promises.
        let is_exact = unsafe { self.add_to_sums(grouping, terms, start, sums) };
        if is_exact {
            add(start, cast_slice(sums));
        }
        is_exact
    }

    /// Writes the results of a scatter with few terms, if their plain sums are exact.
    ///
    /// # Safety
    ///
    /// The plan's arrays must be valid, and no other thread may have the batch.
    pub unsafe fn finish_plainly(&self, grouping: &Grouping, terms: Range<usize>) -> bool {
        let (&Self { plan, codec, width, .. }, [mut raw, mut room]) = (self, [Buffer::EMPTY; 2]);
        if !codec.has_common_floats() || terms.len() > STRETCH / width {
            return false;
        }
        let sums = room.filled(width * self.groups.len(), 0.0);
        // SAFETY: as the caller promises.
        unsafe {
            let initial = items::elements(&self.tile(1), plan.input.size(), &mut raw);
            codec.widen_into(initial, sums, |sum, value| *sum = value);
            let is_exact = self.add_to_sums(grouping, terms, 0, sums);
            if is_exact {
                codec.write(&self.tile(2), |results| results.round(None, sums));
            }
            is_exact
        }
    }

    /// Adds `terms` to the `sums` of the batch from `start` on, and returns whether none rounded.
    ///
    /// # Safety
    ///
    /// As for [`Batch::for_each_tile`].
    unsafe fn add_to_sums(
        &self,
        grouping: &Grouping,
        terms: Range<usize>,
        start: usize,
        sums: &mut [f64],
    ) -> bool {
        let (&Self { codec, width, .. }, mut buffer) = (self, Buffer::EMPTY);
        plain::is_exact(std::slice::from_ref(grouping), |grouping| {
            let mut add_tile = |bytes: &[u8], runs: Runs| {
                if runs.terms.len() == 1 && codec.has_common_floats() {
                    let sums = &mut sums[runs.group * width - start..][..width];
                    return codec.widen_into(bytes, sums, |sum, value| *sum += value);
                }
                let items = cast_slice(codec.items(bytes, &mut buffer));
                dispatch!(codec.level, simd => for (at, run) in runs.filter(|(_, run)| !run.is_empty()) {
                    plain::add_rows(simd, &mut sums[at - start..][..width], &items[run]);
                });
            };
            // SAFETY: as the caller promises.
            unsafe { self.for_each_tile(&grouping[0], terms, &mut add_tile) };
            std::hint::black_box(&*sums)[0]
        })
    }

    /// Takes the elements of one line into the highest `ranks`, without widening them.
    fn raise(&self, ranks: &mut [u64], bytes: &[u8], runs: Runs) {
        let Task::Best { ranking, .. } = self.plan.task else { return };
        with_word!(self.plan.input.size(), W => dispatch!(self.codec.level, _ => for (at, run) in runs {
            let own = &bytes[run.start * W::BYTES..run.end * W::BYTES];
            ranks[at] = ranks[at].max(highest::<W>(ranking, own).extend());
        }));
    }
}
