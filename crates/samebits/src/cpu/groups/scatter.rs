//! A scatter of single elements, which adds each to its slot's total as it comes.

use std::ops::Range;

use samebits_core::Fault;

use super::folds::Fold;
use super::items::{self, Codec, TILE};
use super::places::Grouping;
use super::segments::Batch;
use super::totals::Totals;
use crate::cpu::memory::Buffer;
use crate::cpu::{Cpu, pieces};
use crate::segments::SegmentsPlan;
use crate::walk::advance;
use crate::{Error, Result};

/// Each thread has totals of its own, and should have this many terms for each.
const TERMS_PER_TOTAL: usize = 8;

/// Whether the totals of all slots take no more memory than sorting the terms would.
pub fn suits(plan: &SegmentsPlan) -> bool {
    plan.has_indices() && plan.lines.len() == 1 && plan.groups.size <= TILE.max(plan.terms.size)
}

/// # Safety
///
/// The plan's inputs must be readable, and its output writable.
pub unsafe fn run<F: Fold>(cpu: Cpu, plan: &SegmentsPlan) -> Result<()> {
    let (slots, len, size) = (plan.groups.size, plan.terms.size, plan.input.size());
    let codec = &Codec::new(cpu, plan.task, plan.input, plan.output);
    let add = |totals: &mut Totals<F>, terms: Range<usize>| {
        let [mut raw, mut wide] = [Buffer::EMPTY; 2];
        // SAFETY: as the caller promises.
        unsafe {
            plan.places.for_each(terms, |first, slots| {
                let [start] = advance([plan.lines.start[0]], plan.terms.strides, first);
                let tile = items::tile(start, (slots.len(), plan.terms.strides[0]), (1, 0));
                totals.add_each(
                    slots,
                    codec.items(items::elements(&tile, size, &mut raw), &mut wide),
                );
            })
        }
    };
    // A thread's totals, and the first fault that it met.
    type Part<F> = (Result<Totals<F>>, Option<Fault>);
    let (totals, fault) = pieces::fold(
        cpu.with_threads((len / TERMS_PER_TOTAL / slots).clamp(1, cpu.threads()))?,
        len,
        size + plan.places.check.size as usize,
        || (Totals::many(slots), None),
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
    let mut totals = totals?;
    fault.map_or(Ok(()), |fault| Err(Error::of_fault(fault)))?;

    let batches = (0..slots).step_by(TILE).map(|first| Batch {
        plan,
        codec,
        starts: plan.lines.start,
        width: 1,
        groups: first..slots.min(first + TILE),
    });
    // SAFETY: as the caller promises.
    unsafe {
        batches.clone().for_each(|batch| batch.add_initial(&mut totals, batch.groups.start));
        // Sorting can fail, so it comes before any result is written.
        let has_doubts = !totals.are_plain
            && batches.clone().any(|batch| codec.has_doubts(&totals, batch.groups));
        let grouping = has_doubts.then(|| Grouping::new(plan)).transpose()?;
        for batch in batches {
            codec.write(&batch.tile(2), |results| {
                results.finish(&totals, batch.groups.clone());
                grouping.iter().for_each(|grouping| batch.settle(grouping, results));
            });
        }
    }
    Ok(())
}
