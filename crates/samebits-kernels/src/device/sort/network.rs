//! A bitonic network over a block's registers.
//!
//! An item is a key above an index, so no two are equal, and the sort is stable. To keep only the
//! first of a row, two sorted runs are merged into the better half of both, and no further.

use samebits_core::Word;

use super::{load_keys, store_sorted};
use crate::device::hardware::{self, WARP};
use crate::device::memory::{Shared, load_or_zero};
use crate::device::warp;
use crate::launch::axes::FastAxes;
use crate::launch::sort::{NETWORK_ITEMS as ITEMS, NETWORK_ROW, Network};

pub trait Item: Copy + Ord {
    type Key: Word;
    const WORDS: usize;
    /// That of no element.
    const LAST: Self;

    fn new(key: u64, index: u64) -> Self;
    /// The lower word has the index.
    fn word(self, word: usize) -> u64;
    fn with_word(self, word: usize, value: u64) -> Self;
    fn index(lower_word: u64) -> u64;
}

impl Item for u64 {
    type Key = u32;
    const WORDS: usize = 1;
    const LAST: Self = Self::MAX;

    #[inline(always)]
    fn new(key: u64, index: u64) -> Self {
        key << 32 | u64::from(index as u32)
    }

    #[inline(always)]
    fn word(self, _: usize) -> u64 {
        self
    }

    #[inline(always)]
    fn with_word(self, _: usize, value: u64) -> Self {
        value
    }

    #[inline(always)]
    fn index(word: u64) -> u64 {
        (word as u32).into()
    }
}

impl Item for u128 {
    type Key = u64;
    const WORDS: usize = 2;
    const LAST: Self = Self::MAX;

    #[inline(always)]
    fn new(key: u64, index: u64) -> Self {
        Self::from(key) << 64 | Self::from(index)
    }

    #[inline(always)]
    fn word(self, word: usize) -> u64 {
        (self >> (64 * word)) as u64
    }

    #[inline(always)]
    fn with_word(self, word: usize, value: u64) -> Self {
        if word == 0 { Self::new(self.word(1), value) } else { Self::new(value, self.word(0)) }
    }

    #[inline(always)]
    fn index(word: u64) -> u64 {
        word
    }
}

/// Orders each pair of a thread's items whose numbers differ in the bits of `MASK`.
#[inline(always)]
fn within_thread<T: Item, const MASK: usize>(items: &mut [T; ITEMS]) {
    for low in 0..ITEMS {
        if low < low ^ MASK {
            let (a, b) = (items[low], items[low ^ MASK]);
            (items[low], items[low ^ MASK]) = if b < a { (b, a) } else { (a, b) };
        }
    }
}

/// The place in shared memory of a thread's item.
#[inline(always)]
fn slot(thread: u32, item: u32) -> u32 {
    item * NETWORK_ROW + thread
}

#[inline(always)]
fn publish<T: Item>(items: &[T; ITEMS], word: usize) {
    hardware::sync_block();
    for (number, item) in items.iter().enumerate() {
        Shared::at(0).set(slot(hardware::thread_index(), number as u32), item.word(word));
    }
    hardware::sync_block();
}

/// Orders each item with one of the thread whose number differs in the bits of `mask`: the same
/// item or, if `MIRRORED`, that as far from the other end.
#[inline(always)]
fn between_threads<T: Item, const MIRRORED: bool>(items: &mut [T; ITEMS], mask: u32) {
    let (thread, partner, mut others) =
        (hardware::thread_index(), hardware::thread_index() ^ mask, *items);
    let theirs = |number: usize| if MIRRORED { ITEMS - 1 - number } else { number };
    for word in 0..T::WORDS {
        if mask < WARP {
            others = core::array::from_fn(|number| {
                others[number].with_word(
                    word,
                    warp::from_lane(items[theirs(number)].word(word), partner % WARP),
                )
            });
        } else {
            publish(items, word);
            others = core::array::from_fn(|number| {
                others[number]
                    .with_word(word, Shared::at(0).get(slot(partner, theirs(number) as u32)))
            });
        }
    }
    *items = core::array::from_fn(|number| {
        if (others[number] < items[number]) == (thread < partner) {
            others[number]
        } else {
            items[number]
        }
    });
}

/// Puts the first 2^`sorted_bits` of each 2^`row_bits` items in order.
#[inline(always)]
fn sort<T: Item>(items: &mut [T; ITEMS], row_bits: u32, sorted_bits: u32) {
    within_thread::<T, 1>(items);
    within_thread::<T, 3>(items);
    within_thread::<T, 1>(items);
    within_thread::<T, 7>(items);
    within_thread::<T, 2>(items);
    within_thread::<T, 1>(items);

    hardware::sync_warp();
    let [row_threads, sorted_threads] =
        [row_bits, sorted_bits].map(|bits| (1 << bits) / ITEMS as u32);
    let mut distance = 1;
    while distance < row_threads {
        let run = distance.min(sorted_threads);
        between_threads::<T, true>(items, distance | (run - 1));
        let mut step = run / 2;
        while step > 0 {
            between_threads::<T, false>(items, step);
            step /= 2;
        }
        within_thread::<T, 4>(items);
        within_thread::<T, 2>(items);
        within_thread::<T, 1>(items);

        distance *= 2;
    }
}

#[inline(always)]
pub fn network<T: Item>(parameter: &Network, fast: &FastAxes) {
    let &Network { ref rows, count, list, threads, row_bits, sorted_bits, .. } = parameter;
    let tile = threads * ITEMS as u32;
    let (thread, team_bits) = (hardware::thread_index(), row_bits - ITEMS.ilog2());
    let first_row = (u64::from(hardware::block_index()) * u64::from(tile)) >> row_bits;
    let row = first_row + u64::from(thread >> team_bits);
    // Which of its row's candidates a thread starts with does not matter, so neighbours load neighbours.
    let number =
        |item: usize| u64::from(thread & ((1 << team_bits) - 1) | (item as u32) << team_bits);
    let exists = |item: usize| row < rows.starts.count && number(item) < count;
    let indices: [u64; ITEMS] = match list {
        0 => core::array::from_fn(number),
        _ => core::array::from_fn(|item| {
            load_or_zero(exists(item), list + 8 * (row * count + number(item)))
        }),
    };
    let start = rows.starts.slice(fast, row)[0];
    let keys: [T::Key; ITEMS] = load_keys(rows, start, exists, |item| indices[item]);
    let mut items: [T; ITEMS] = core::array::from_fn(|item| {
        if exists(item) { T::new(keys[item].extend(), indices[item]) } else { T::LAST }
    });
    sort(&mut items, row_bits, sorted_bits);
    publish(&items, 0);

    let mut output = thread;
    while output < (tile >> row_bits) << sorted_bits {
        let (row, place) = (output >> sorted_bits, output & ((1 << sorted_bits) - 1));
        let item = row << row_bits | place;
        let index = T::index(Shared::at(0).get(slot(item / ITEMS as u32, item % ITEMS as u32)));
        let row = first_row + u64::from(row);
        if row < rows.starts.count && u64::from(place) < rows.kept {
            store_sorted(rows, rows.starts.slice(fast, row), index, place.into());
        }
        output += threads;
    }
}
