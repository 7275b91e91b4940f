//! A bitonic network over a few SIMD vectors.
//!
//! Key number `lane × ROWS + row` is in that lane of vector `row`. So most comparisons are between
//! whole vectors, and interleaving two brings any bit of the lane's number into the row's.

use fearless_simd::prelude::*;

use super::quicksort::Key;
use crate::cpu::unroll::unrolled;

/// Orders each vector with the one `distance` further on, if `is_low` holds for its number.
#[inline(always)]
fn between_rows<S: Simd, V: SimdInt<S>, const ROWS: usize>(
    rows: &mut [V; ROWS],
    distance: usize,
    is_low: impl Fn(usize) -> bool,
) {
    unrolled!(low < ROWS => if low + distance < ROWS && is_low(low) {
        let (low, high) = (low % ROWS, (low + distance) % ROWS);
        (rows[low], rows[high]) = (rows[low].min(rows[high]), rows[low].max(rows[high]));
    });
}

/// Orders each pair of vectors whose numbers differ in the bit `BIT`.
#[inline(always)]
fn across<S: Simd, V: SimdInt<S>, const ROWS: usize, const BIT: usize>(rows: &mut [V; ROWS]) {
    between_rows::<S, V, ROWS>(rows, BIT, |low| low & BIT == 0);
}

/// Merges the sorted runs of `RUN` keys of each column in pairs. Batcher's odd-even merge takes
/// fewer comparisons than a bitonic one.
#[inline(always)]
fn merge_runs<S: Simd, V: SimdInt<S>, const ROWS: usize, const RUN: usize>(rows: &mut [V; ROWS]) {
    across::<S, V, ROWS, RUN>(rows);
    unrolled!(step < RUN.ilog2() as usize => {
        let distance = RUN >> (step + 1);
        between_rows::<S, V, ROWS>(rows, distance, |low| low & distance != 0 && low % (2 * RUN) + distance < 2 * RUN);
    }; 0 1 2);
}

/// Sorts the first `ROWS` vectors of `keys`: 2, 4, 8 or 16.
#[inline(always)]
pub fn sort<S: Simd, K: Key, const ROWS: usize>(simd: S, keys: &mut [K]) {
    let (lanes, zero) = (K::Vector::<S>::LEN, K::Vector::<S>::splat(simd, K::ZERO));
    let (keys, mut rows) = (&mut keys[..ROWS * lanes], [zero; ROWS]);
    unrolled!(row < ROWS => rows[row % ROWS] = K::Vector::<S>::from_slice(simd, &keys[row * lanes..][..lanes]));

    // Keys that are to descend are complemented meanwhile, so that every comparison ascends.
    let numbers = K::Vector::<S>::from_fn(
        simd,
        #[inline(always)]
        |lane| K::truncate(lane as u64),
    );
    let ones = K::Vector::<S>::splat(simd, K::truncate(1));
    unrolled!(row < ROWS => rows[row % ROWS] ^= zero - (numbers & ones));
    merge_runs::<S, _, ROWS, 1>(&mut rows);
    if ROWS >= 4 {
        merge_runs::<S, _, ROWS, 2>(&mut rows);
    }
    if ROWS >= 8 {
        merge_runs::<S, _, ROWS, 4>(&mut rows);
    }
    if ROWS >= 16 {
        merge_runs::<S, _, ROWS, 8>(&mut rows);
    }

    for bit in 0..lanes.ilog2() {
        let change = zero - ((numbers ^ numbers >> 1) >> bit & ones);
        unrolled!(row < ROWS => rows[row % ROWS] ^= change);
        // Interleaving turns the bits of the lane's number and one of the row's in a circle, highest
        // first. For the upper bits, going all the way round is shorter than turning back first.
        let turns = if 2 * bit >= lanes.ilog2() {
            lanes.ilog2() + 1
        } else {
            for _ in 0..bit + 1 {
                unrolled!(pair < ROWS / 2 => (rows[2 * pair % ROWS], rows[(2 * pair + 1) % ROWS]) = rows[2 * pair % ROWS].deinterleave(rows[(2 * pair + 1) % ROWS]));
            }
            bit + 1
        };
        for turn in (0..turns).rev() {
            if turn <= bit {
                across::<S, _, ROWS, 1>(&mut rows);
            }
            unrolled!(pair < ROWS / 2 => (rows[2 * pair % ROWS], rows[(2 * pair + 1) % ROWS]) = rows[2 * pair % ROWS].interleave(rows[(2 * pair + 1) % ROWS]));
        }
        across::<S, _, ROWS, 8>(&mut rows);
        across::<S, _, ROWS, 4>(&mut rows);
        across::<S, _, ROWS, 2>(&mut rows);
        across::<S, _, ROWS, 1>(&mut rows);
    }

    for _ in 0..ROWS.ilog2() {
        let before = rows;
        unrolled!(pair < ROWS / 2 => (rows[2 * pair % ROWS], rows[(2 * pair + 1) % ROWS]) = before[pair % ROWS].interleave(before[(pair + ROWS / 2) % ROWS]));
    }
    unrolled!(row < ROWS => rows[row % ROWS].store_slice(&mut keys[row * lanes..][..lanes]));
}
