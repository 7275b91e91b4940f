//! Reducing groups whose terms are known, a *batch* of neighbouring groups and lines at a time.

use std::ops::Range;

use fearless_simd::dispatch;

use super::folds::Fold;
use super::items::{self, Codec, Results, TILE};
use super::places::Grouping;
use super::totals::Totals;
use crate::cpu::memory::{self, Buffer};
use crate::cpu::reduce::RunningSum;
use crate::cpu::{Cpu, pieces};
use crate::segments::SegmentsPlan;
use crate::walk::advance;

/// Some groups of some lines.
pub struct Batch<'a> {
    pub plan: &'a SegmentsPlan,
    pub codec: &'a Codec,
    /// Where the first line starts in the terms, the initial values and the output.
    pub starts: [usize; 3],
    pub width: usize,
    pub groups: Range<usize>,
}

impl Batch<'_> {
    fn len(&self) -> usize {
        self.width * self.groups.len()
    }

    /// The batch's initial values, as array 1, or its results, as array 2.
    pub fn tile(&self, array: usize) -> crate::walk::Walk<1> {
        let (across, along) =
            (self.plan.lines.inner.strides[array], self.plan.groups.strides[array - 1]);
        let [start] = advance([self.starts[array]], [along], self.groups.start);
        items::tile(start, (self.width, across), (self.groups.len(), along))
    }

    /// The items of the initial values.
    ///
    /// # Safety
    ///
    /// The plan's inputs must be readable for `'a`.
    unsafe fn initial<'a>(&self, [raw, wide]: &'a mut [Buffer; 2]) -> &'a [u64] {
        // SAFETY: as the caller promises.
        let bytes = unsafe { items::elements(&self.tile(1), self.plan.input.size(), raw) };
        self.codec.items(bytes, wide)
    }

    /// Adds the initial values to the `totals`.
    ///
    /// # Safety
    ///
    /// The plan's inputs must be readable.
    unsafe fn add_initial<F: Fold>(&self, totals: &mut Totals<F>) {
        let mut buffers = [Buffer::EMPTY; 2];
        // SAFETY: as the caller promises.
        let items = unsafe { self.initial(&mut buffers) };
        dispatch!(self.codec.level, _ => totals.add_across(0, items));
    }

    /// Appends the initial values to the `totals`.
    ///
    /// # Safety
    ///
    /// As for [`Batch::add_initial`].
    pub unsafe fn append_initial<F: Fold>(&self, totals: &mut Totals<F>) {
        let mut buffers = [Buffer::EMPTY; 2];
        // SAFETY: as the caller promises.
        let items = unsafe { self.initial(&mut buffers) };
        dispatch!(self.codec.level, _ => totals.extend(items));
    }

    /// Writes the results, from all the terms.
    ///
    /// # Safety
    ///
    /// As for [`Batch::finish`].
    unsafe fn reduce<F: Fold>(&self, grouping: &Grouping, totals: &mut Totals<F>) {
        let (terms, has_initial) = (grouping.terms(self.groups.clone()), self.plan.has_indices());
        // SAFETY: as the caller promises.
        unsafe {
            if F::SPILLS && has_initial && terms.is_empty() {
                let mut buffer = Buffer::EMPTY;
                let initial = items::elements(&self.tile(1), self.plan.input.size(), &mut buffer);
                return self.codec.write(&self.tile(2), |results| results.set_to_terms(initial));
            }
            if F::SPILLS && has_initial && self.finish_plainly(grouping, terms.clone()) {
                return;
            }
            totals.clear(if has_initial { 0 } else { self.len() });
            if has_initial {
                self.append_initial(totals);
            }
            self.add(grouping, totals, terms);
            self.finish(grouping, totals);
        }
    }

    /// Computes the `results` that are in doubt from integers.
    ///
    /// # Safety
    ///
    /// As for [`Batch::add_initial`].
    pub unsafe fn settle(&self, grouping: &Grouping, results: &mut Results) {
        let (Self { plan, codec, .. }, mut buffer) = (self, Buffer::EMPTY);
        let encoding = plan.input.encoding();
        for at in std::mem::take(&mut results.doubts) {
            let (group, mut sum) = (self.groups.start + at / self.width, RunningSum::default());
            let [start, initial, _] =
                advance(self.starts, plan.lines.inner.strides, at % self.width);
            let terms = grouping.terms(group..group + 1);
            // SAFETY: as the caller promises.
            unsafe {
                for first in terms.clone().step_by(TILE) {
                    let some = first..terms.end.min(first + TILE);
                    sum.add(
                        codec.level,
                        encoding,
                        grouping.elements(plan, (start, 1), some, &mut buffer),
                    );
                }
                if plan.has_indices() {
                    let [address] = advance([initial], [plan.groups.strides[0]], group);
                    sum.exact.add(encoding.decode(memory::load(address, plan.input.size())));
                }
            }
            results.set_exactly(at, &sum.exact);
        }
    }

    /// Writes the results from the `totals`.
    ///
    /// # Safety
    ///
    /// The plan's arrays must be valid, and no other thread may have the batch.
    unsafe fn finish<F: Fold>(&self, grouping: &Grouping, totals: &Totals<F>) {
        // SAFETY: as the caller promises.
        unsafe {
            self.codec.write(&self.tile(2), |results| {
                results.finish(totals, 0..self.len());
                self.settle(grouping, results);
                for (number, group) in
                    self.groups.clone().enumerate().filter(|_| !self.plan.has_indices())
                {
                    if grouping.terms(group..group + 1).is_empty() {
                        (0..self.width).for_each(|line| {
                            results.set(number * self.width + line, self.plan.empty)
                        });
                    }
                }
            });
        }
    }
}

/// # Safety
///
/// The plan's inputs must be readable, and its output writable.
pub unsafe fn run<F: Fold>(cpu: Cpu, plan: &SegmentsPlan, grouping: &Grouping) {
    /// The lines of a batch where they lie far apart, and each needs a cache line of its own.
    const FAR_LINES: usize = 32;
    let (lines, size, count) = (&plan.lines, plan.input.size(), plan.groups.size);
    if lines.len() == 0 {
        return;
    }
    let is_far = lines.inner.strides[0].unsigned_abs() > memory::CACHE_LINE;
    let strips = lines.inner.size.div_ceil(if is_far { FAR_LINES } else { TILE });
    let width = lines.inner.size.div_ceil(strips).next_multiple_of(FAR_LINES).min(lines.inner.size);
    let each = (TILE / width).min(count);
    let (along, codec) =
        (count.div_ceil(each), &Codec::new(cpu, plan.task, plan.input, plan.output));
    let batch = |number: usize| {
        let ((starts, width), first) = (lines.strip(width, number / along), number % along * each);
        Batch { plan, codec, starts, width, groups: first..count.min(first + each) }
    };
    let batches = along * lines.strips(width);
    let terms = grouping.terms(0..count).len();
    let bytes = (terms / along + 2 * each).saturating_mul(width * size);

    // A batch that has over half a thread's work is shared afterwards, if that is worth more threads.
    let threads = pieces::threads_for(cpu, bytes.saturating_mul(batches));
    let is_heavy = |batch: &Batch| {
        let own = grouping.terms(batch.groups.clone()).len();
        threads > 1
            && own * 2 * threads / (batches / along) > terms
            && pieces::threads_for(cpu, own.saturating_mul(batch.width * size)) > 1
    };
    let light = |(totals, heavy): &mut (Totals<F>, Vec<usize>), numbers: Range<usize>| {
        for (number, batch) in numbers.map(|number| (number, batch(number))) {
            if is_heavy(&batch) {
                heavy.push(number);
                continue;
            }
            // SAFETY: as the caller promises, and only this thread has the batch.
            unsafe { batch.reduce(grouping, totals) };
        }
    };
    let start = || (Totals::few(0), Vec::new());
    let (_, heavy) = pieces::fold_unordered(cpu, batches, bytes, start, light, |own, other| {
        own.1.extend(other.1)
    });
    for batch in heavy.into_iter().map(batch) {
        let terms = grouping.terms(batch.groups.clone());
        // SAFETY: as the caller promises.
        let add = |totals: &mut Totals<F>, part: Range<usize>| unsafe {
            batch.add(grouping, totals, terms.start + part.start..terms.start + part.end)
        };
        let (start, merge) =
            (|| Totals::few(batch.len()), |own: &mut Totals<F>, other| own.merge(&other));
        let mut totals =
            pieces::fold_unordered(cpu, terms.len(), batch.width * size, start, add, merge);
        // SAFETY: as the caller promises, and the other threads are done.
        unsafe {
            if plan.has_indices() {
                batch.add_initial(&mut totals);
            }
            batch.finish(grouping, &totals);
        }
    }
}
