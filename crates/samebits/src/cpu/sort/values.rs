//! Sorting a row when only its values are wanted. Equal keys are then equal elements, but for NaNs.

use std::mem::MaybeUninit;

use fearless_simd::dispatch;
use samebits_core::Word;

use super::Room;
use super::quicksort::{self, Key};
use super::row::{Row, in_parts};
use crate::Result;
use crate::cpu::{Cpu, pieces};

/// Rows this long are sorted in their output.
const LONG_ROW: usize = 1 << 10;

pub fn run<W: Word>(cpu: Cpu, row: &mut Row<W>, room: &mut Room) -> Result<()> {
    match W::BITS {
        8 | 16 if row.plan.len >= 1 << W::BITS => by_counting(cpu, row, room),
        64 => by_keys::<W, u64>(cpu, row, room),
        _ => by_keys::<W, u32>(cpu, row, room),
    }
}

fn by_keys<W: Word, K: Key>(cpu: Cpu, row: &mut Row<W>, room: &mut Room) -> Result<()> {
    let (len, order, key_of) = (row.plan.len, row.plan.key, |key: K| W::truncate(key.extend()));
    let nans;
    if let Some(values) = row.values_in_place::<K>().filter(|_| len >= LONG_ROW) {
        // SAFETY: the output has `len` such words, and `read` writes them all.
        let keys = unsafe {
            row.read(cpu, std::slice::from_raw_parts_mut(values.cast(), len), |key, _| {
                MaybeUninit::new(K::truncate(key.extend()))
            });
            std::slice::from_raw_parts_mut(values, len)
        };
        quicksort::sort(cpu, keys, len);
        nans = row.count_nans(keys, key_of);
        in_parts(cpu, keys, |_, part| {
            dispatch!(cpu.simd().level(), _ => {
                let order = std::convert::identity(order);
                for key in part {
                    *key = K::truncate(order.code(order.place(key_of(*key))).extend());
                }
            })
        });
    } else {
        let keys = room.words::<K>(len + quicksort::padding(len))?;
        keys[len..].fill(!K::ZERO);
        row.read(cpu, &mut keys[..len], |key, _| K::truncate(key.extend()));
        quicksort::sort(cpu, keys, len);
        nans = row.count_nans(&keys[..len], key_of);
        row.write_values(cpu, &keys[..row.plan.kept], key_of);
    }
    row.restore_nans(nans);
    Ok(())
}

/// Several counts for each code keep equal neighbours from waiting for one another.
const fn tallies<W: Word>() -> usize {
    if W::BITS == 8 { 4 } else { 1 }
}

fn by_counting<W: Word>(cpu: Cpu, row: &mut Row<W>, room: &mut Room) -> Result<()> {
    let (key, len, kept, codes) =
        (row.plan.key, row.plan.len, row.plan.kept, 1_usize << W::BITS.min(16));
    let (copies, counts) = (tallies::<W>(), room.words::<u64>(codes)?);
    counts.fill(0);
    let reader = &*row;
    for first in (0..len).step_by(u32::MAX as usize) {
        let add = |own: &mut Vec<u32>, part: std::ops::Range<usize>| {
            reader.fold(
                first + part.start..first + part.end,
                &mut own[..tallies::<W>() << W::BITS.min(16)],
                |own, index, code| {
                    own[code.extend() as usize * tallies::<W>() + index % tallies::<W>()] += 1;
                    own
                },
            );
        };
        let merge = |own: &mut Vec<u32>, other: Vec<u32>| {
            own.iter_mut().zip(other).for_each(|(own, other)| *own += other)
        };
        let own = pieces::fold(
            cpu,
            (len - first).min(u32::MAX as usize),
            4,
            || vec![0; codes * copies],
            add,
            merge,
        );
        for (code, own) in own.chunks_exact(copies).enumerate() {
            counts[key.of(W::truncate(code as u64)).extend() as usize] +=
                u64::from(own.iter().sum::<u32>());
        }
    }

    // A short run is written as a longer one, which the next overwrites, so that the loop is always the same.
    const SHORT_RUN: usize = 16;
    let (mut place, mut nans) = (0, 0);
    dispatch!(cpu.simd().level(), _ => for (own_key, &count) in counts.iter().enumerate() {
        let (rank, count) = (key.place(W::truncate(own_key as u64)), count as usize);
        if count <= SHORT_RUN && place + SHORT_RUN <= kept {
            row.fill(place..place + SHORT_RUN, key.code(rank));
        } else {
            row.fill(place.min(kept)..kept.min(place + count), key.code(rank));
        }
        (place, nans) = (place + count, nans + if key.is_nan(rank) { count } else { 0 });
    });
    row.restore_nans(nans);
    Ok(())
}
