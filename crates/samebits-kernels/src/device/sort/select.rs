//! Which k of a tile of candidates a sort would put first, by a radix selection.
//!
//! Counting one digit after another finds the key of the k-th. All lesser keys win, and so do the
//! first few that equal it. One block works alone, so its time is that of its instructions.

use samebits_core::Word;

use super::{load_keys, store_sorted};
use crate::device::hardware::{self, Merge, WARP};
use crate::device::memory::{Shared, load_or_zero};
use crate::device::{block, warp};
use crate::launch::axes::FastAxes;
use crate::launch::sort::{Candidates, DIGITS, Selection};

const THREADS: u32 = Selection::THREADS;
/// The loads that a thread makes at once.
const LOADS: usize = 4;

/// A block's candidates, whose keys it holds in shared memory.
struct Tile<'a, K> {
    parameter: &'a Selection,
    row: u64,
    /// The addresses of the row in the input, the values and the indices.
    starts: [u64; 3],
    /// The number of the first candidate.
    first: u64,
    len: u32,
    keys: Shared<K>,
}

impl<K: Word> Tile<'_, K> {
    /// The index of a candidate, if the tile has it and the `candidates` are of that kind.
    #[inline(always)]
    fn index(&self, candidates: Candidates, own: u32) -> u64 {
        let &Selection { count, list, group_bits, ref rows, .. } = self.parameter;
        let listed = |wanted: bool, place: u64| -> u64 {
            load_or_zero(wanted && own < self.len, list.indices + 8 * place)
        };
        let number = self.first + u64::from(own);
        match candidates {
            Candidates::All => number,
            Candidates::Listed => listed(true, self.row * count + number),
            Candidates::OfEachGroup => {
                (number << group_bits) + listed(true, self.row * count + number)
            }
            Candidates::GroupsOfListed => {
                let (group, in_group) = (number >> group_bits, (1 << group_bits) - 1);
                let member = listed(group < rows.kept, self.row * rows.kept + group);
                (if group < rows.kept { member } else { rows.len } & !in_group)
                    | (number & in_group)
            }
        }
    }

    #[inline(always)]
    fn load(&self) {
        let &Selection { candidates, count, list, ref rows, .. } = self.parameter;
        for first in (hardware::thread_index()..self.len).step_by(LOADS * THREADS as usize) {
            let own = |load: usize| first + load as u32 * THREADS;
            let exists = |load: usize| own(load) < self.len;
            let keys: [K; LOADS] = if candidates == Candidates::Listed {
                let start = list.keys + K::BYTES as u64 * (self.row * count + self.first);
                core::array::from_fn(|load| {
                    load_or_zero(exists(load), start + K::BYTES as u64 * u64::from(own(load)))
                })
            } else {
                let all = |kind| core::array::from_fn(|load| self.index(kind, own(load)));
                let indices: [u64; LOADS] = match candidates {
                    Candidates::OfEachGroup => all(Candidates::OfEachGroup),
                    Candidates::GroupsOfListed => all(Candidates::GroupsOfListed),
                    _ => all(Candidates::All),
                };
                load_keys(rows, self.starts[0], exists, |load| indices[load])
            };
            (0..LOADS).for_each(|load| self.keys.set_if(exists(load), own(load), keys[load]));
        }
    }

    /// The `wanted`-th least key, and which of its equals that is. Both count from 1.
    #[inline(always)]
    fn find(&self, mut wanted: u32) -> (K, u32) {
        let (thread, choice) = (hardware::thread_index(), Shared::<u32>::at(Selection::CHOICE));
        let counters = |shift: u32| Shared::at(Selection::COUNTERS).skip(shift / 8 % 2 * DIGITS);
        let (mut found, mut shift) = (K::ZERO, 8 * self.parameter.rows.sizes[0]);
        counters(shift - 8).set_if(thread < DIGITS, thread, 0_u32);
        hardware::sync_block();
        while shift > 0 {
            shift -= 8;
            for own in (thread..self.len).step_by(THREADS as usize) {
                let digit = (self.keys.get(own) ^ found) >> shift;
                if digit < K::truncate(DIGITS.into()) {
                    counters(shift).count(digit.extend() as u32);
                }
            }
            counters(shift + 8).set_if(thread < DIGITS, thread, 0);
            hardware::sync_block();
            if warp::index() == 0 {
                choose_digit(counters(shift), wanted, choice);
            }
            hardware::sync_block();
            found = found | K::truncate(choice.get(0).into()) << shift;
            wanted -= choice.get(1);
            if choice.get(2) == wanted {
                // All keys that start so win, so their other digits do not matter.
                return (found | !(!K::ZERO << shift), u32::MAX);
            }
        }
        (found, wanted)
    }

    /// Lists in `winners` the candidates whose keys are less than `last`, and the first `equals` that have it.
    #[inline(always)]
    fn list(&self, (last, equals): (K, u32), winners: Shared<u32>) {
        // An odd share spreads the threads over the banks.
        let share = self.len.div_ceil(THREADS) | 1;
        let first = hardware::thread_index() * share;
        let own = first..self.len.min(first + share);
        // The lower half counts lesser keys, and the upper equal ones.
        let kind = |key: K| u32::from(key < last) | u32::from(key == last) << 16;
        let of_thread: u32 = own.clone().map(|own| kind(self.keys.get(own))).sum();
        let mut before = block::sum_before(of_thread, THREADS);
        for own in own {
            let (key, equals_before) = (self.keys.get(own), before >> 16);
            let wins = key < last || (key == last && equals_before < equals);
            winners.set_if(wins, (before & 0xFFFF) + equals_before.min(equals), own);
            before += kind(key);
        }
        hardware::sync_block();
    }

    /// Writes the `count` `winners` to the outputs. A team counts those that come before each.
    #[inline(always)]
    fn write_sorted(&self, winners: Shared<u32>, count: u32) {
        const TEAM: u32 = THREADS / Selection::MAX_SORTED;
        let (number, member) = (hardware::thread_index() / TEAM, hardware::thread_index() % TEAM);
        if warp::index() * (WARP / TEAM) >= count {
            return;
        }
        let own = winners.get(number.min(count - 1));
        let (index, key) = (self.index(self.parameter.candidates, own), self.keys.get(own));
        let earlier = (member..count).step_by(TEAM as usize).map(|other| {
            let other_key = self.keys.get(winners.get(other));
            u32::from((other_key < key) | ((other_key == key) & (other < number)))
        });
        let earlier: u32 = earlier.sum();
        hardware::sync_warp();
        let place = warp::reduce_teams(earlier.into(), TEAM, Merge::Add);
        if member == 0 && number < count {
            store_sorted(&self.parameter.rows, self.starts, index, place);
        }
    }
}

/// Sets `choice` to the digit of the `wanted`-th of the counted keys, to how many have a lesser one,
/// and to how many have that. One warp calls this.
#[inline(always)]
fn choose_digit(counters: Shared<u32>, wanted: u32, choice: Shared<u32>) {
    const OWN: u32 = DIGITS / WARP;
    let first = warp::lane() * OWN;
    let counts: [u32; OWN as usize] = core::array::from_fn(|own| counters.get(first + own as u32));
    let sum = counts.iter().sum::<u32>();
    let mut before = warp::sum_up_to(sum) - sum;
    for (own, &count) in counts.iter().enumerate() {
        let is_chosen = before < wanted && wanted <= before + count;
        choice.set_if(is_chosen, 0, first + own as u32);
        choice.set_if(is_chosen, 1, before);
        choice.set_if(is_chosen, 2, count);
        before += count;
    }
}

#[inline(always)]
pub fn select<K: Word>(parameter: &Selection, fast: &FastAxes) {
    hardware::limit_registers::<{ (1 << 16) / THREADS }>();
    let &Selection { ref rows, candidates, tiles, count, winner_count, winners, .. } = parameter;
    let (row, number) =
        (u64::from(hardware::block_index() / tiles), u64::from(hardware::block_index() % tiles));
    let most = Selection::tile(K::BYTES);
    let (first, starts) = (number * most, rows.starts.slice(fast, row));
    let (len, keys) = ((count - first).min(most) as u32, Shared::at(Selection::KEYS));
    let tile = Tile::<K> { parameter, row, starts, first, len, keys };
    let (chosen, kept) = (Shared::at(Selection::WINNERS), len.min(rows.kept as u32));
    tile.load();
    tile.list(tile.find(kept), chosen);
    if winners.indices == 0 {
        return tile.write_sorted(chosen, kept);
    }
    for winner in (hardware::thread_index()..kept).step_by(THREADS as usize) {
        let (own, place) =
            (chosen.get(winner), row * winner_count + number * rows.kept + u64::from(winner));
        hardware::store(winners.indices + 8 * place, tile.index(candidates, own));
        hardware::store(winners.keys + K::BYTES as u64 * place, keys.get(own));
    }
}
