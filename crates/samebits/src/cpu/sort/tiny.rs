//! Sorting a row so short that setting up a network would take longer.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use samebits_core::Word;

use super::quicksort::Key;
use super::row::Row;

/// The most elements in such a row.
pub const LEN: usize = 16;

pub fn run<W: Word>(level: Level, row: &mut Row<W>) {
    dispatch!(level, simd => if const { W::BITS == 64 } {
        by_counting::<_, W, u64>(simd, row)
    } else {
        by_counting::<_, W, u32>(simd, row)
    });
}

/// Each element's place is the number of those that come before it, which takes no branch to count.
#[inline(always)]
fn by_counting<S: Simd, W: Word, K: Key>(simd: S, row: &mut Row<W>) {
    let (key, len, lanes) = (row.plan.key, row.plan.len.min(LEN), K::Vector::<S>::LEN);
    let (codes, mut keys, mut values) = (row.codes::<LEN>(), [K::ZERO; LEN], [W::ZERO; LEN]);
    for index in 0..LEN {
        let rank = key.rank(codes[index]);
        (keys[index], values[index]) = (K::truncate(key.key(rank).extend()), key.code(rank));
    }
    let mut write = row.writer();
    for (index, &own) in keys[..len].iter().enumerate() {
        let (own, mut less, mut equal) = (K::Vector::<S>::splat(simd, own), 0, 0);
        for (part, others) in keys.chunks_exact(lanes).enumerate() {
            let others = K::Vector::<S>::from_slice(simd, others);
            less |= others.simd_lt(own).to_bitmask() << (part * lanes);
            equal |= others.simd_eq(own).to_bitmask() << (part * lanes);
        }
        let before = less & !(u64::MAX << len) | equal & !(u64::MAX << index);
        write(before.count_ones() as usize, values[index], index);
    }
}
