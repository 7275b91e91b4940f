//! A scatter of elements or short rows, which adds each to its slot's total as it comes.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use samebits_core::Fault;

use super::ahead::Ahead;
use super::folds::Fold;
use super::items::{self, Codec, TILE};
use super::places::Grouping;
use super::segments::Batch;
use super::totals::{Losses, Totals};
use crate::cpu::memory::Buffer;
use crate::cpu::{Cpu, pieces};
use crate::segments::SegmentsPlan;
use crate::walk::advance;
use crate::{Error, Result};

/// Each thread has totals of its own, and should have this many terms for each.
const TERMS_PER_TOTAL: usize = 8;

/// Longer rows are added quicker by SIMD, after sorting.
const LONGEST_ROW: usize = 4;

/// Whether rows are short.
pub fn suits(plan: &SegmentsPlan) -> bool {
    let width = plan.lines.len();
    plan.has_indices()
        && (1..=LONGEST_ROW).contains(&width)
        && width == plan.lines.inner.size
        && plan.groups.size > 0
}

/// Writes the slots of the elements of `rows` of `width`, and perhaps some more after them.
fn spread(rows: &[usize], width: usize, slots: &mut [usize]) {
    for (number, &row) in rows.iter().enumerate() {
        for (line, slot) in slots[number * width..][..LONGEST_ROW].iter_mut().enumerate() {
            *slot = row * width + line;
        }
    }
}

/// # Safety
///
/// The plan's inputs must be readable, and its output writable.
pub unsafe fn run<F: Fold>(cpu: Cpu, plan: &SegmentsPlan) -> Result<()> {
    let (slots, len, size) = (plan.groups.size, plan.terms.size, plan.input.size());
    let codec = &Codec::new(cpu, plan.task, plan.input, plan.output);
    let (level, width, across) = (codec.level, plan.lines.len(), plan.lines.inner.strides[0]);
    let add = |totals: &mut Totals<F>, terms: Range<usize>| {
        let ([mut raw, mut wide], mut losses) = ([Buffer::EMPTY; 2], Losses::EMPTY);
        let mut spread_slots = vec![0; if width > 1 { TILE + LONGEST_ROW } else { 0 }];
        let add_rows = |first: usize, rows: &[usize]| {
            let [start] = advance([plan.lines.start[0]], plan.terms.strides, first);
            let along = (rows.len(), plan.terms.strides[0]);
            let (tile, slots) = if width == 1 {
                (items::tile(start, along, (1, 0)), rows)
            } else {
                spread(rows, width, &mut spread_slots);
                (items::tile(start, (width, across), along), &spread_slots[..rows.len() * width])
            };
            let ahead = [Ahead::after(&tile, size), plan.places.ahead(first + rows.len(), width)];
            // SAFETY: as the caller promises.
            let bytes = unsafe { items::elements(&tile, size, &mut raw) };
            totals.add_each(level, ahead, slots, codec.items(bytes, &mut wide), &mut losses);
        };
        // SAFETY: as the caller promises.
        unsafe { plan.places.for_each(level, terms, TILE / width, add_rows) }
    };
    let (each, is_first) = (TILE / width, AtomicBool::new(true));
    let (batches, starts) = (slots.div_ceil(each), plan.lines.start);
    let batch = |number: usize| Batch {
        plan,
        codec,
        starts,
        width,
        groups: number * each..slots.min((number + 1) * each),
    };
    let start = || {
        let mut totals = Totals::with_room(slots * width)?;
        if is_first.swap(false, Ordering::Relaxed) {
            // SAFETY: as the caller promises.
            (0..batches).for_each(|number| unsafe { batch(number).append_initial(&mut totals) });
        } else {
            totals.clear(slots * width);
        }
        Ok(totals)
    };
    // A thread's totals, and the first fault that it met.
    type Part<F> = (Result<Totals<F>>, Option<Fault>);
    let (totals, fault) = pieces::fold(
        cpu.with_threads((len / TERMS_PER_TOTAL / slots).clamp(1, cpu.threads()))?,
        len,
        width * size + plan.places.check.size as usize,
        || (start(), None),
        |part: &mut Part<F>, terms| {
            if let (Ok(totals), fault @ None) = part {
                *fault = add(totals, terms).err();
            }
        },
        |(own, fault), (other, other_fault)| {
            *fault = fault.iter().copied().chain(other_fault).min_by_key(|fault| fault.position);
            match (own, other) {
                (Ok(own), Ok(other)) => own.merge(&other),
                (own, Err(error)) => *own = Err(error),
                _ => {}
            }
        },
    );
    let totals = totals?;
    fault.map_or(Ok(()), |fault| Err(Error::of_fault(fault)))?;

    let own = |batch: &Batch| batch.groups.start * width..batch.groups.end * width;
    // Sorting can fail, so it comes before any result is written.
    let has_doubts = !totals.are_plain()
        && (0..batches).any(|number| codec.has_doubts(&totals, own(&batch(number))));
    // SAFETY: as the caller promises.
    let grouping = has_doubts.then(|| unsafe { Grouping::new(level, plan) }).transpose()?;
    pieces::for_each(cpu, batches, TILE * (8 + size), |numbers| {
        for batch in numbers.map(batch) {
            // SAFETY: as the caller promises, and only this thread has the batch.
            unsafe {
                codec.write(&batch.tile(2), |results| {
                    results.finish(&totals, own(&batch));
                    grouping.iter().for_each(|grouping| batch.settle(grouping, results));
                });
            }
        }
    });
    Ok(())
}
