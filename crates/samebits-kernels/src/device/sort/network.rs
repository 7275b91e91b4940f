//! A bitonic network over a block's registers.
//!
//! An item is a key above an index, so no two are equal, and the sort is stable. To keep only the
//! first of a chunk, two sorted runs are merged into the better half of both, and no further.

use samebits_core::{SortKey, Word};

use super::element;
use crate::device::hardware::{self, WARP};
use crate::device::memory::{Packet, Shared};
use crate::device::warp;
use crate::launch::axes::FastAxes;
use crate::launch::sort::{
    Candidates, NETWORK_BLOCK, NETWORK_ITEMS as ITEMS, NETWORK_ROW, NETWORK_TILE, Network,
};

/// The index of no element. Its item is the last of all.
const NONE: u64 = u64::MAX;

pub trait Item: Copy + Ord {
    const WORDS: usize;

    fn new(key: u64, index: u64) -> Self;
    /// The lower word has the index.
    fn word(self, word: usize) -> u64;
    fn with_word(self, word: usize, value: u64) -> Self;
    fn index(lower_word: u64) -> u64;
}

impl Item for u64 {
    const WORDS: usize = 1;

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
        if word as u32 == u32::MAX { NONE } else { (word as u32).into() }
    }
}

impl Item for u128 {
    const WORDS: usize = 2;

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

/// Puts the first 2^`sorted_bits` of each 2^`chunk_bits` items in order.
#[inline(always)]
fn sort<T: Item>(items: &mut [T; ITEMS], chunk_bits: u32, sorted_bits: u32) {
    within_thread::<T, 1>(items);
    within_thread::<T, 3>(items);
    within_thread::<T, 1>(items);
    within_thread::<T, 7>(items);
    within_thread::<T, 2>(items);
    within_thread::<T, 1>(items);

    hardware::sync_warp();
    let [chunk_threads, sorted_threads] =
        [chunk_bits, sorted_bits].map(|bits| (1 << bits) / ITEMS as u32);
    let mut distance = 1;
    while distance < chunk_threads {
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

/// The index of candidate number `number` of `row`.
#[inline(always)]
fn candidate(parameter: &Network, row: u64, number: u64) -> u64 {
    let &Network { candidates, count, list, group_bits, ref rows, .. } = parameter;
    let listed =
        |wanted: bool, place: u64| Packet::load_if(wanted, list + 8 * place, 8).lane::<u64>(0);
    let (exists, in_group) = (number < count, (1 << group_bits) - 1);
    let index = match candidates {
        Candidates::All => number,
        Candidates::Listed => listed(exists, row * count + number),
        Candidates::OfEachGroup => {
            (number << group_bits).wrapping_add(listed(exists, row * count + number))
        }
        Candidates::GroupsOfListed => {
            let (group, is_listed) = (number >> group_bits, number >> group_bits < rows.kept);
            let member = listed(is_listed, row * rows.kept + group);
            (if is_listed { member } else { rows.len } & !in_group) | (number & in_group)
        }
    };
    if exists && index < rows.len { index } else { NONE }
}

#[inline(always)]
fn load_items<T: Item, W: Word>(
    key: &SortKey,
    start: u64,
    stride: i64,
    indices: [u64; ITEMS],
) -> [T; ITEMS] {
    let codes = indices.map(|index| {
        Packet::load_if(index != NONE, element(start, stride, index), W::BYTES).lane::<W>(0)
    });
    core::array::from_fn(|item| {
        T::new(
            if indices[item] == NONE { NONE } else { key.of(codes[item]).extend() },
            indices[item],
        )
    })
}

#[inline(always)]
pub fn network<T: Item>(parameter: &Network, fast: &FastAxes) {
    let &Network { ref rows, chunk_bits, chunks, sorted_bits, winners, .. } = parameter;
    let (thread, size) = (hardware::thread_index(), rows.sizes[0] as usize);
    let (team_bits, first_chunk) = (
        chunk_bits - ITEMS.ilog2(),
        (u64::from(hardware::block_index()) * NETWORK_TILE) >> chunk_bits,
    );
    let all_chunks = rows.starts.count * chunks;

    let own_chunk = (first_chunk + u64::from(thread >> team_bits)).min(all_chunks - 1);
    let (row, chunk) =
        if chunks == 1 { (own_chunk, 0) } else { (own_chunk / chunks, own_chunk % chunks) };
    // Which of its chunk's candidates a thread starts with does not matter, so neighbours load neighbours.
    let first = chunk << chunk_bits | u64::from(thread & ((1 << team_bits) - 1));
    let indices = core::array::from_fn(|item| {
        candidate(parameter, row, first + ((item as u64) << team_bits))
    });
    let (start, stride) = (rows.starts.slice(fast, row)[0], rows.strides[0]);
    let mut items: [T; ITEMS] = match size {
        1 => load_items::<T, u8>(&rows.key, start, stride, indices),
        2 => load_items::<T, u16>(&rows.key, start, stride, indices),
        8 if T::WORDS == 2 => load_items::<T, u64>(&rows.key, start, stride, indices),
        _ => load_items::<T, u32>(&rows.key, start, stride, indices),
    };
    sort(&mut items, chunk_bits, sorted_bits);
    publish(&items, 0);

    let mut output = thread;
    while output < (NETWORK_TILE as u32 >> chunk_bits) << sorted_bits {
        let (chunk, place) = (output >> sorted_bits, output & ((1 << sorted_bits) - 1));
        let item = chunk << chunk_bits | place;
        let (index, chunk, place) = (
            T::index(Shared::at(0).get(slot(item / ITEMS as u32, item % ITEMS as u32))),
            first_chunk + u64::from(chunk),
            u64::from(place),
        );
        output += NETWORK_BLOCK.threads;
        if chunk >= all_chunks || place >= rows.kept {
            continue;
        }
        if winners != 0 {
            hardware::store(winners + 8 * (chunk * rows.kept + place), index);
            continue;
        }
        let [input, values, indices] = rows.starts.slice(fast, chunk);
        if rows.sizes[1] != 0 {
            let code: u64 = Packet::load(element(input, stride, index), size.min(8)).lane(0);
            let clean =
                if size == 1 { rows.key.code(rows.key.rank(code as u8)).into() } else { code };
            Packet::of(clean).store(element(values, rows.strides[1], place), size.min(8));
        }
        super::store_index(rows, element(indices, rows.strides[2], place), index);
    }
}
