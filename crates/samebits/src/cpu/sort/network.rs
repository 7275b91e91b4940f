//! A bitonic network over a few SIMD vectors.
//!
//! Key number `lane × ROWS + row` is in that lane of vector `row`. So most comparisons are between
//! whole vectors, and interleaving two brings any bit of the lane's number into the row's.

use fearless_simd::prelude::*;

use super::quicksort::Key;

/// Calls `$body` with `$index` as each constant below `$count`, so that arrays stay in registers.
macro_rules! unrolled {
    ($index:ident < $count:expr => $body:expr) => {
        unrolled!($index < $count => $body; 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($index:ident < $count:expr => $body:expr; $($value:literal)*) => {{
        $(if $value < $count {
            let $index: usize = $value;
            $body;
        })*
    }};
}

/// Orders each pair of vectors whose numbers differ in the bits of `MASK`.
#[inline(always)]
fn between_rows<S: Simd, V: SimdInt<S>, const ROWS: usize, const MASK: usize>(
    rows: &mut [V; ROWS],
) {
    unrolled!(low < ROWS => if low < low ^ MASK && low ^ MASK < ROWS {
        let (low, high) = (low % ROWS, (low ^ MASK) % ROWS);
        (rows[low], rows[high]) = (rows[low].min(rows[high]), rows[low].max(rows[high]));
    });
}

/// Orders the keys of a column that is bitonic in each `SIZE` rows, but for its first comparison.
#[inline(always)]
fn clean<S: Simd, V: SimdInt<S>, const ROWS: usize>(rows: &mut [V; ROWS], size: usize) {
    if size > 16 {
        between_rows::<S, V, ROWS, 8>(rows);
    }
    if size > 8 {
        between_rows::<S, V, ROWS, 4>(rows);
    }
    if size > 4 {
        between_rows::<S, V, ROWS, 2>(rows);
    }
    between_rows::<S, V, ROWS, 1>(rows);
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
    between_rows::<S, _, ROWS, 1>(&mut rows);
    if ROWS >= 4 {
        between_rows::<S, _, ROWS, 3>(&mut rows);
        clean::<S, _, ROWS>(&mut rows, 4);
    }
    if ROWS >= 8 {
        between_rows::<S, _, ROWS, 7>(&mut rows);
        clean::<S, _, ROWS>(&mut rows, 8);
    }
    if ROWS >= 16 {
        between_rows::<S, _, ROWS, 15>(&mut rows);
        clean::<S, _, ROWS>(&mut rows, 16);
    }

    for bit in 0..lanes.ilog2() {
        let change = zero - ((numbers ^ numbers >> 1) >> bit & ones);
        unrolled!(row < ROWS => rows[row % ROWS] ^= change);
        for _ in 0..bit + 1 {
            unrolled!(pair < ROWS / 2 => (rows[2 * pair % ROWS], rows[(2 * pair + 1) % ROWS]) = rows[2 * pair % ROWS].deinterleave(rows[(2 * pair + 1) % ROWS]));
        }
        for _ in 0..bit + 1 {
            between_rows::<S, _, ROWS, 1>(&mut rows);
            unrolled!(pair < ROWS / 2 => (rows[2 * pair % ROWS], rows[(2 * pair + 1) % ROWS]) = rows[2 * pair % ROWS].interleave(rows[(2 * pair + 1) % ROWS]));
        }
        clean::<S, _, ROWS>(&mut rows, 2 * ROWS);
    }

    for _ in 0..ROWS.ilog2() {
        let before = rows;
        unrolled!(pair < ROWS / 2 => (rows[2 * pair % ROWS], rows[(2 * pair + 1) % ROWS]) = before[pair % ROWS].interleave(before[(pair + ROWS / 2) % ROWS]));
    }
    unrolled!(row < ROWS => rows[row % ROWS].store_slice(&mut keys[row * lanes..][..lanes]));
}
