//! An unstable SIMD sort of unsigned integers.

use std::hint::select_unpredictable;
use std::sync::Mutex;

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{Level, SimdIntElement, dispatch};
use samebits_core::Word;

use super::{network, sides};
use crate::cpu::{Cpu, pieces};

/// `u32` or `u64`.
pub trait Key: Word + Pod + SimdIntElement {
    type Vector<S: Simd>: SimdInt<S, Element = Self>;
}

impl Key for u32 {
    type Vector<S: Simd> = S::u32s;
}

impl Key for u64 {
    type Vector<S: Simd> = S::u64s;
}

/// The most vectors in a network, and the most keys in those.
const NETWORK_ROWS: usize = 16;
const NETWORK_KEYS: usize = NETWORK_ROWS * 16;
/// The vectors that a partition reads from one side before it chooses again.
const STRIDE: usize = 4;

/// Sorts the first `len` of `keys`, which fit in a network. The others must be sorted and no less.
#[inline(never)]
fn sort_few<K: Key>(level: Level, keys: &mut [K], len: usize) {
    #[inline(always)]
    fn run<S: Simd, K: Key>(simd: S, keys: &mut [K], len: usize) {
        let rows = len.div_ceil(K::Vector::<S>::LEN).next_power_of_two().max(2);
        let (mut padded, is_short) =
            (std::mem::MaybeUninit::uninit(), keys.len() < rows * K::Vector::<S>::LEN);
        let window: &mut [K] =
            if is_short { padded.write([!K::ZERO; NETWORK_KEYS]) } else { &mut [] };
        if is_short {
            window[..len].copy_from_slice(&keys[..len]);
        }
        let target = if is_short { &mut *window } else { &mut *keys };
        match rows {
            2 => network::sort::<S, K, 2>(simd, target),
            4 => network::sort::<S, K, 4>(simd, target),
            8 => network::sort::<S, K, 8>(simd, target),
            _ => network::sort::<S, K, NETWORK_ROWS>(simd, target),
        }
        if is_short {
            keys[..len].copy_from_slice(&window[..len]);
        }
    }
    dispatch!(level, simd => run(simd, keys, len));
}

/// Moves the keys below `pivot` to the front, and returns their number. There must be more than
/// twice [`STRIDE`] vectors.
#[inline(always)]
fn partition<S: Simd, K: Key>(simd: S, keys: &mut [K], pivot: K) -> usize {
    let (lanes, len, start) = (K::Vector::<S>::LEN, keys.len(), keys.as_mut_ptr());
    let (step, pivots) = (STRIDE * lanes, K::Vector::<S>::splat(simd, pivot));
    assert!(len >= 2 * step);
    // The keys from `unread` to `unread_end` are yet to be read, and those outside `low..high` are placed.
    let (mut low, mut high, mut unread, mut unread_end) = (0, len, step, len - step);
    // SAFETY: all accesses are inside `keys`. Setting two steps aside leaves as many free places
    // between the two sides, and reading from the side with fewer leaves a step on each.
    unsafe {
        macro_rules! load {
            ($first:expr) => {
                K::Vector::<S>::from_slice(
                    simd,
                    std::slice::from_raw_parts(start.add($first), lanes),
                )
            };
        }
        macro_rules! load_step {
            ($first:expr) => {
                [
                    load!($first),
                    load!($first + lanes),
                    load!($first + 2 * lanes),
                    load!($first + 3 * lanes),
                ]
            };
        }
        // Each side takes a whole vector, whose other lanes fall on free places.
        macro_rules! place {
            ($sides:expr, $lows:expr, $count:expr) => {{
                $sides[1].store_slice(std::slice::from_raw_parts_mut(start.add(high - lanes), lanes));
                $sides[0].store_slice(std::slice::from_raw_parts_mut(start.add(low), lanes));
                (low, high) = (low + $lows, high + $lows - $count);
            }};
            ($($vector:ident)*) => {$(
                let (ends, lows) = sides::part::<S, K>($vector, pivots);
                place!(ends, lows, lanes);
            )*};
        }
        // The choice of a side waits for the counts of the last step. So the step that is placed is
        // one that was read earlier, whose counts wait for no load.
        let (mut older, mut newer) = (load_step!(0), load_step!(unread_end));
        while unread_end - unread >= step {
            let from_low = unread - low <= high - unread_end;
            let first = select_unpredictable(from_low, unread, unread_end - step);
            unread += step * usize::from(from_low);
            unread_end -= step * usize::from(!from_low);
            let [a, b, c, d] = older;
            (older, newer) = (newer, load_step!(first));
            place!(a b c d);
        }

        // Once these last few are read, all places between the sides are free.
        let mut left = unread_end - unread;
        for rest in load_step!(unread) {
            let (count, below) = (left.min(lanes), rest.simd_lt(pivots).to_bitmask());
            let exists = (1 << count) - 1;
            let is_low = <K::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, below & exists);
            let highs = rest.compress(SimdMask::from_bitmask(simd, !below & exists)).reverse();
            let (ends, lows) = ([rest.compress(is_low), highs], (below & exists).count_ones());
            place!(ends, lows as usize, count);
            left -= count;
        }
        let ([a, b, c, d], [e, f, g, last]) = (older, newer);
        place!(a b c d e f g);
        // The two sides now share one vector of places.
        debug_assert_eq!(low + lanes, high);
        let (is_low, highs) = (last.simd_lt(pivots), last.compress(last.simd_ge(pivots)).reverse());
        last.compress_merge(is_low, highs)
            .store_slice(std::slice::from_raw_parts_mut(start.add(low), lanes));
        low + is_low.to_bitmask().count_ones() as usize
    }
}

/// The median of some keys from all over `keys`.
#[inline(always)]
fn pivot<K: Key>(keys: &[K]) -> K {
    #[inline(always)]
    fn median<K: Key>(a: K, b: K, c: K) -> K {
        a.min(b).max(a.max(b).min(c))
    }
    #[inline(always)]
    fn of_nine<K: Key>(keys: &[K]) -> K {
        let at = |number: usize| keys[keys.len() / 18 + number * (keys.len() / 9)];
        median(
            median(at(0), at(3), at(6)),
            median(at(1), at(4), at(7)),
            median(at(2), at(5), at(8)),
        )
    }
    let third = keys.len() / 3;
    if keys.len() < 1024 {
        of_nine(keys)
    } else {
        median(of_nine(&keys[..third * 2]), of_nine(&keys[third..]), of_nine(keys))
    }
}

/// Splits more keys than a network takes. Those in the range that it returns are in their places,
/// with none greater before and none less after.
#[inline(never)]
fn split<K: Key>(level: Level, keys: &mut [K]) -> std::ops::Range<usize> {
    let pivot = pivot(keys);
    let mut below = |pivot| dispatch!(level, simd => partition(simd, keys, pivot));
    match below(pivot) {
        0 if pivot == !K::ZERO => 0..keys.len(),
        0 => 0..below(pivot.wrapping_add(K::truncate(1))),
        middle => middle..middle,
    }
}

/// Sorts the first `len` of `keys`. The others must be sorted and no less.
fn sort_start<K: Key>(level: Level, keys: &mut [K], mut len: usize, few: usize, mut splits: u32) {
    while len > few {
        // Only input that is built against the pivots gets this far.
        let Some(left) = splits.checked_sub(1) else { return keys[..len].sort_unstable() };
        let placed = split(level, &mut keys[..len]);
        sort_start(level, &mut keys[placed.end..], len - placed.end, few, left);
        (len, splits) = (placed.start, left);
    }
    if len > 1 {
        sort_few(level, keys, len);
    }
}

/// What sorting a key costs, in bytes of memory traffic.
const COST: usize = 32;

/// Sorts the first `len` of `keys`. The others must have all bits set; they spare short rows a copy.
pub fn sort<K: Key>(cpu: Cpu, keys: &mut [K], len: usize) {
    let (level, threads) = (cpu.simd().level(), pieces::threads_for(cpu, len.saturating_mul(COST)));
    let few = dispatch!(level, simd => network_keys::<_, K>(simd));
    let splits = 2 * (len | 1).ilog2() + 8;
    if threads == 1 {
        return sort_start(level, keys, len, few, splits);
    }
    // Parts are split side by side until there are enough to keep the threads evenly busy.
    let (longest, mut parts) = ((len / (8 * threads)).max(few), vec![&mut keys[..len]]);
    for round in (0..splits).rev() {
        let (count, waiting, next) = (parts.len(), Mutex::new(parts), Mutex::new(Vec::new()));
        pieces::for_each(cpu, count, len / count * COST, |taken| {
            for part in taken.filter_map(|_| waiting.lock().expect("no thread panics").pop()) {
                if part.len() <= longest || round == 0 {
                    sort_start(level, part, part.len(), few, round);
                    continue;
                }
                let placed = split(level, part);
                let (before, after) = part.split_at_mut(placed.end);
                next.lock().expect("no thread panics").extend([&mut before[..placed.start], after]);
            }
        });
        parts = next.into_inner().expect("no thread panics");
        if parts.is_empty() {
            return;
        }
    }
}

fn network_keys<S: Simd, K: Key>(_: S) -> usize {
    NETWORK_ROWS * K::Vector::<S>::LEN
}

/// The most keys that [`sort`] reads beyond `len` of them.
pub fn padding(len: usize) -> usize {
    len.next_power_of_two().clamp(32, NETWORK_KEYS).saturating_sub(len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_splits_still_sorts() {
        let mut keys: Vec<u32> =
            (0..5000_u32).map(|index| index.wrapping_mul(0x9E37_79B9)).collect();
        sort_start(
            Level::new(),
            &mut keys,
            5000,
            dispatch!(Level::new(), simd => network_keys::<_, u32>(simd)),
            2,
        );
        assert!(keys.is_sorted() && keys.windows(2).all(|pair| pair[0] != pair[1]));
    }
}
