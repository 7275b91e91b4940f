//! The first few elements of a row, without sorting the rest.
//!
//! Only an element that beats the k-th best so far becomes a candidate, so most blocks are passed
//! over after one SIMD comparison.

use std::ops::Range;

use fearless_simd::dispatch;
use samebits_core::Word;

use super::row::Row;
use crate::Result;
use crate::cpu::{Cpu, pieces, with_room};

const BLOCK: usize = 64;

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

/// Adds `elements`, which come after all that are there.
#[inline(always)]
fn scan<W: Word>(row: &Row<W>, candidates: &mut Candidates<W>, elements: Range<usize>) {
    let (key, kept) = (row.plan.key, row.plan.kept);
    // In a row that gets ever better, each element would be a candidate, were the last not looked at first.
    let worst_of_last = row
        .fold(row.plan.len - kept..row.plan.len, W::ZERO, |worst, _, code| worst.max(key.of(code)));
    let limit = (worst_of_last != !W::ZERO).then(|| worst_of_last.wrapping_add(W::truncate(1)));
    let mut bound = prune(candidates, kept).map(|(key, _)| key).or(limit);
    for first in elements.clone().step_by(BLOCK) {
        let end = elements.end.min(first + BLOCK);
        if let Some(bound) = bound
            && end - first == BLOCK
            && !row.fold(
                first..first + BLOCK,
                false,
                #[inline(always)]
                move |any, _, code| any | (key.of(code) < bound),
            )
        {
            continue;
        }
        let beats = |code| bound.is_none_or(|bound| key.of(code) < bound);
        let mut better = row.fold(
            first..end,
            0_u64,
            #[inline(always)]
            |better, index, code| better | u64::from(beats(code)) << (index - first),
        );
        while better != 0 {
            let index = first + better.trailing_zeros() as usize;
            candidates.push((key.of(row.code(index)), index));
            better &= better - 1;
        }
        if candidates.len() >= 2 * kept {
            bound = prune(candidates, kept).map(|(key, _)| key);
        }
    }
}

pub fn run<W: Word>(cpu: Cpu, row: &mut Row<W>) -> Result<()> {
    let (len, kept, reader) = (row.plan.len, row.plan.kept, &*row);
    let add = |own: &mut Result<Candidates<W>>, elements| {
        if let Ok(candidates) = own {
            dispatch!(cpu.simd().level(), _ => scan(reader, candidates, elements));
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
        pieces::fold(cpu, len, W::BYTES, || with_room(2 * kept + BLOCK), add, merge)?;
    prune(&mut candidates, kept);
    candidates.sort_unstable();
    row.write_indices(cpu, &candidates, |(_, index)| index as u64);
    if row.plan.sizes[1] != 0 {
        row.write_named(cpu, &candidates, |(_, index)| index as u64);
    }
    Ok(())
}
