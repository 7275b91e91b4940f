//! The first few elements of a row, without sorting the rest.
//!
//! Only an element that beats the k-th best so far becomes a candidate. A *slab* of elements is laid
//! out in lines, and SIMD finds the best key of each column, so that most columns are passed over.
//! The k-th best of those keys is a tight bound to start with.

use std::ops::Range;

use fearless_simd::dispatch;
use samebits_core::Word;

use super::row::Row;
use crate::Result;
use crate::cpu::{Cpu, pieces, with_room};

const COLUMNS: usize = u64::BITS as usize;
const SLAB: usize = 16 * COLUMNS;
/// The least number of slabs whose best keys are found before any is looked into.
const STRETCH: usize = 64;
/// With more columns to look into, a slab is read more quickly line by line.
const FEW_COLUMNS: u32 = 12;

/// Whether selecting `kept` of `len` elements is quicker than sorting them all.
pub fn is_worthwhile(len: usize, kept: usize) -> bool {
    len > 512 && kept <= len / 64
}

/// Keys with their indices, among which are the first of those that were seen.
type Candidates<W> = Vec<(W, usize)>;

/// Keeps the first `kept`, and returns the last of those, if there are so many.
fn prune<W: Word>(candidates: &mut Candidates<W>, kept: usize) -> Option<(W, usize)> {
    let last = *(candidates.len() >= kept).then(|| candidates.select_nth_unstable(kept - 1).1)?;
    candidates.truncate(kept);
    Some(last)
}

/// The bound that keys up to `key` beat.
fn beyond<W: Word>(key: W) -> Option<W> {
    (key != !W::ZERO).then(|| key.wrapping_add(W::truncate(1)))
}

/// A key that `kept` of `keys` reach, and not many more. It only saves time, so it may be lacking.
#[inline(always)]
fn reached_by<W: Word>(keys: &[W], kept: usize) -> Option<W> {
    // Few of the first share a group, so the best of each group serve nearly as well as all keys.
    let (firsts, others) = keys.split_at(keys.len().min((2 * kept).next_multiple_of(COLUMNS)));
    let mut groups = (firsts.len() >= kept).then(|| with_room(firsts.len()))?.ok()?;
    groups.extend_from_slice(firsts);
    for others in others.chunks(groups.len()) {
        groups.iter_mut().zip(others).for_each(|(best, &other)| *best = other.min(*best));
    }
    Some(*groups.select_nth_unstable(kept - 1).1)
}

/// Adds `elements`, which come after all that are there.
#[inline(always)]
fn scan<W: Word>(
    row: &Row<W>,
    candidates: &mut Candidates<W>,
    elements: Range<usize>,
) -> Result<()> {
    let (key, kept) = (row.plan.key, row.plan.kept);
    // In a row that gets ever better, each element would be a candidate, were the last not looked at first.
    let worst_of_last = row
        .fold(row.plan.len - kept..row.plan.len, W::ZERO, |worst, _, code| worst.max(key.of(code)));
    let mut bound = prune(candidates, kept).map(|(key, _)| key).or(beyond(worst_of_last));
    let slabs = STRETCH.max(kept / 8).min(elements.len().div_ceil(SLAB));
    let mut bests = with_room::<[W; COLUMNS]>(slabs)?;
    for start in elements.clone().step_by(slabs * SLAB) {
        let firsts = (start..elements.end).step_by(SLAB).take(slabs);
        bests.clear();
        for first in firsts.clone() {
            bests.push(row.least_keys(first..elements.end.min(first + SLAB)));
        }
        if start == elements.start && candidates.len() < kept {
            let own = reached_by(bests.as_flattened(), kept).and_then(beyond);
            bound = bound.into_iter().chain(own).min();
        }
        for (first, bests) in firsts.zip(&bests) {
            let (end, mut promising) = (elements.end.min(first + SLAB), 0_u64);
            for (column, &best) in bests.iter().enumerate() {
                promising |= u64::from(beats(best, bound)) << column;
            }
            if promising.count_ones() > FEW_COLUMNS {
                for line in (first..end).step_by(COLUMNS) {
                    let better = row.fold(
                        line..end.min(line + COLUMNS),
                        0,
                        #[inline(always)]
                        move |better, index, code| {
                            better | u64::from(beats(key.of(code), bound)) << (index - line)
                        },
                    );
                    for index in set_bits(better).map(|column| line + column) {
                        candidates.push((key.of(row.code(index)), index));
                    }
                    tighten(&mut bound, candidates, kept);
                }
                continue;
            }
            for column in set_bits(promising) {
                let (top, mut better) = (first + column, 0);
                for line in 0..(end - first).saturating_sub(column).div_ceil(COLUMNS) {
                    better |=
                        u64::from(beats(key.of(row.code(top + line * COLUMNS)), bound)) << line;
                }
                for index in set_bits(better).map(|line| top + line * COLUMNS) {
                    candidates.push((key.of(row.code(index)), index));
                }
            }
            tighten(&mut bound, candidates, kept);
        }
    }
    Ok(())
}

/// Prunes the candidates if there are many. All elements that are yet to be seen must come after
/// them, since a tie will lose.
#[inline(always)]
fn tighten<W: Word>(bound: &mut Option<W>, candidates: &mut Candidates<W>, kept: usize) {
    if candidates.len() >= 2 * kept {
        *bound = prune(candidates, kept).map(|(key, _)| key);
    }
}

/// The numbers of the bits that are set, lowest first.
#[inline(always)]
fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

#[inline(always)]
fn beats<W: Word>(key: W, bound: Option<W>) -> bool {
    bound.is_none_or(|bound| key < bound)
}

pub fn run<W: Word>(cpu: Cpu, row: &mut Row<W>) -> Result<()> {
    let (len, kept, reader) = (row.plan.len, row.plan.kept, &*row);
    let add = |own: &mut Result<Candidates<W>>, elements| {
        if let Ok(candidates) = own
            && let Err(error) =
                dispatch!(cpu.simd().level(), _ => scan(reader, candidates, elements))
        {
            *own = Err(error);
        }
    };
    let merge = |own: &mut Result<Candidates<W>>, others: Result<Candidates<W>>| match (
        &mut *own, others,
    ) {
        (Ok(own), Ok(mut others)) => {
            prune(own, kept);
            prune(&mut others, kept);
            own.extend(others);
        }
        (_, others) => *own = others.and(std::mem::replace(own, Ok(Vec::new()))),
    };
    let mut candidates =
        pieces::fold(cpu, len, W::BYTES, || with_room(2 * kept + SLAB), add, merge)?;
    prune(&mut candidates, kept);
    candidates.sort_unstable();
    for (place, (_, index)) in candidates.into_iter().enumerate() {
        let value = row.value(index);
        row.writer()(place, value, index);
    }
    Ok(())
}
