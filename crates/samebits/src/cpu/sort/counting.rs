//! Sorting a long row of 8 or 16 bits, by counting each key.

use std::ops::Range;

use fearless_simd::dispatch;
use samebits_core::Word;

use super::row::Row;
use crate::cpu::{Cpu, pieces};

/// The keys that are made at once before they are counted.
const BLOCK: usize = 1 << 10;
/// The counts that are passed over at once if all are zero.
const GROUP: usize = 32;
/// A shorter run is written as one of this length, which the next overwrites, so that the loop is
/// always the same.
const SHORT_RUN: usize = 16;

/// Whether counting `len` elements is quicker than comparing them.
pub const fn is_worthwhile<W: Word>(len: usize) -> bool {
    (W::BITS == 8 && len >= 1 << 8) || (W::BITS == 16 && len >= 1 << 15)
}

/// Likewise where indices are wanted. Only one thread places them, and a place has 32 bits.
pub fn suits_indices<W: Word>(cpu: Cpu, len: usize) -> bool {
    is_worthwhile::<W>(len) && cpu.threads() <= 8 && len <= u32::MAX as usize
}

const fn key_count<W: Word>() -> usize {
    if W::BITS == 8 { 1 << 8 } else { 1 << 16 }
}

/// Several tables keep equal neighbours from waiting for one another.
const fn table_count<W: Word>() -> usize {
    if W::BITS == 8 { 4 } else { 1 }
}

pub fn run<W: Word>(cpu: Cpu, row: &mut Row<W>) {
    let (key, len) = (row.plan.key, row.plan.len);
    // A count has 32 bits, so a longer row takes more tables.
    let firsts = (0..len).step_by(u32::MAX as usize);
    let tables: Vec<_> =
        firsts.map(|first| count(cpu, row, first..len.min(first + u32::MAX as usize))).collect();
    dispatch!(cpu.simd().level(), _ => write(row, &tables));
    let greatest = key.key(!W::ZERO);
    if key.is_nan(key.place(greatest)) {
        row.restore_nans(total(&tables, greatest.extend() as usize));
    }
}

/// Sends each element, in order, to the next place for its key.
pub fn run_with_indices<W: Word>(cpu: Cpu, row: &mut Row<W>) {
    let (len, has_values) = (row.plan.len, row.plan.sizes[1] != 0);
    let (mut next, mut before) = (count(cpu, row, 0..len), 0);
    next.iter_mut().for_each(|place| (*place, before) = (before, before + *place));
    let (mut places, mut values) = ([0; BLOCK], [W::ZERO; BLOCK]);
    for first in (0..len).step_by(BLOCK) {
        let places = &mut places[..BLOCK.min(len - first)];
        row.read_part(cpu, first, places, |key, _| key.extend() as u32);
        // In one loop with the writes, each load would wait for the address of the last store.
        for place in places.iter_mut() {
            let next = &mut next[*place as usize];
            (*place, *next) = (*next, *next + 1);
        }
        for (value, index) in values.iter_mut().zip(first..len).filter(|_| has_values) {
            *value = row.value(index);
        }
        let mut write = row.writer();
        for ((&place, &value), index) in places.iter().zip(&values).zip(first..) {
            write(place as usize, value, index);
        }
    }
}

#[inline(always)]
fn total(tables: &[Vec<u32>], key: usize) -> usize {
    tables.iter().map(|table| table[key] as usize).sum()
}

fn add_counts(own: &mut [u32], others: &[u32]) {
    own.iter_mut().zip(others).for_each(|(own, other)| *own += other);
}

/// The count of each key among `elements`.
fn count<W: Word>(cpu: Cpu, row: &Row<W>, elements: Range<usize>) -> Vec<u32> {
    let add = |tables: &mut Vec<u32>, part: Range<usize>| {
        let (tables, mut block) =
            (&mut tables[..table_count::<W>() * key_count::<W>()], [W::ZERO; BLOCK]);
        for first in part.clone().step_by(BLOCK) {
            let keys = &mut block[..BLOCK.min(part.end - first)];
            row.read_part(cpu, elements.start + first, keys, |key, _| key);
            let (fours, rest) = keys.as_chunks::<4>();
            for four in fours {
                for (number, key) in four.iter().enumerate() {
                    tables
                        [number % table_count::<W>() * key_count::<W>() + key.extend() as usize] +=
                        1;
                }
            }
            rest.iter().for_each(|key| tables[key.extend() as usize] += 1);
        }
    };
    let start = || vec![0; table_count::<W>() * key_count::<W>()];
    let mut tables =
        pieces::fold(cpu, elements.len(), 4, start, add, |own, others| add_counts(own, &others));
    let (first, others) = tables.split_at_mut(key_count::<W>());
    others.chunks(key_count::<W>()).for_each(|other| add_counts(first, other));
    tables.truncate(key_count::<W>());
    tables
}

/// Writes each key's value as often as `tables` count it.
#[inline(always)]
fn write<W: Word>(row: &mut Row<W>, tables: &[Vec<u32>]) {
    let (key, kept, mut place) = (row.plan.key, row.plan.kept, 0);
    for (group, counts) in tables[0].as_chunks::<GROUP>().0.iter().enumerate() {
        let bits =
            if tables.len() == 1 { counts.iter().fold(0, |bits, count| bits | count) } else { !0 };
        if bits == 0 {
            continue;
        }
        let (first, mut codes) = (group * GROUP, [W::ZERO; GROUP]);
        for (number, code) in codes.iter_mut().enumerate() {
            *code = key.code(key.place(W::truncate((first + number) as u64)));
        }
        if let Some(values) = row.values_in_place::<W>()
            && (bits as usize) < SHORT_RUN
            && place + GROUP * SHORT_RUN <= kept
        {
            for (&code, &count) in codes.iter().zip(counts) {
                // SAFETY: each run of the group is short, and there is room for all at full length.
                unsafe { values.add(place).cast::<[W; SHORT_RUN]>().write([code; SHORT_RUN]) };
                place += count as usize;
            }
            continue;
        }
        for (number, &code) in codes.iter().enumerate() {
            let count = counts[number] as usize + total(&tables[1..], first + number);
            if count <= SHORT_RUN && place + SHORT_RUN <= kept {
                row.fill(place..place + SHORT_RUN, code);
            } else {
                row.fill(place.min(kept)..kept.min(place + count), code);
            }
            place += count;
        }
    }
}
