//! One stable pass of a radix sort, by a digit of 8 bits.
//!
//! One kernel counts the digits before each tile of a row. The next puts each tile in order in shared
//! memory, and writes each digit's run to its place. No block ever waits for another, and neighbouring
//! tiles are written together, so the cache joins the ends of their runs.

use core::marker::PhantomData;

use samebits_core::Word;

use super::{element, store_index};
use crate::device::hardware::{self, WARP};
use crate::device::memory::{Shared, load_or_zero};
use crate::device::{block, warp};
use crate::launch::axes::FastAxes;
use crate::launch::sort::{
    Buffers, COUNTER_BYTES, DIGITS, FEW_PARTS, MAX_PARTS, Pass, Payload, SCAN_BYTES,
};

const WARPS: u32 = DIGITS / WARP;

/// The address of the counts of all digits in a part of `row`, or of their totals after the last.
#[inline(always)]
fn part_counts(pass: &Pass, row: u32, part: u32) -> u64 {
    let number = u64::from(row) * u64::from(pass.parts + 1) + u64::from(part);
    pass.part_counts + 8 * u64::from(DIGITS) * number
}

/// A tile with `KEYS` elements for each thread. With `NAN`, the digit only tells NaNs from numbers.
struct Tile<'a, W, const NAN: bool, const KEYS: usize> {
    pass: &'a Pass,
    row: u32,
    number: u32,
    /// The addresses of the row in the input, the values and the indices.
    starts: [u64; 3],
    word: PhantomData<W>,
}

impl<'a, W: Word, const NAN: bool, const KEYS: usize> Tile<'a, W, NAN, KEYS> {
    const LEN: u32 = KEYS as u32 * DIGITS;
    const SHIFTS: u32 = SCAN_BYTES + COUNTER_BYTES;
    const RANKS: u32 = Self::SHIFTS + 8 * DIGITS;
    const INDICES: u32 = Self::RANKS + Self::LEN * if W::BITS == 64 { 8 } else { 4 };

    #[inline(always)]
    fn new(pass: &'a Pass, fast: &FastAxes, row: u32, number: u32) -> Self {
        let starts = pass.rows.starts.slice(fast, row.into());
        Self { pass, row, number, starts, word: PhantomData }
    }

    /// The place in the row of the first element.
    #[inline(always)]
    fn first(&self) -> u64 {
        u64::from(self.number) * u64::from(Self::LEN)
    }

    #[inline(always)]
    fn len(&self) -> u32 {
        (self.pass.rows.len - self.first()).min(Self::LEN.into()) as u32
    }

    /// The place in the tile of this thread's `key`. A warp takes a run of the tile.
    #[inline(always)]
    fn own(key: usize) -> u32 {
        (warp::index() * KEYS as u32 + key as u32) * WARP + warp::lane()
    }

    #[inline(always)]
    fn has(&self, key: usize) -> bool {
        ((key as u32 * WARP) as i32) < self.len() as i32 - Self::own(0) as i32
    }

    #[inline(always)]
    fn digit(&self, rank: W) -> u32 {
        let key = &self.pass.rows.key;
        if NAN {
            u32::from(key.is_nan(rank) != key.is_descending())
        } else {
            key.byte(rank, self.pass.shift)
        }
    }

    /// The address of how often this thread's digit occurs in the earlier tiles of the part.
    #[inline(always)]
    fn count_before(&self) -> u64 {
        let tile = u64::from(self.row) * u64::from(self.pass.tiles) + u64::from(self.number);
        self.pass.tile_counts + 4 * (tile * u64::from(DIGITS) + u64::from(hardware::thread_index()))
    }

    /// This thread's words of the buffer at `address`, which are `step` bytes apart.
    #[inline(always)]
    fn buffered<T: Word>(&self, address: u64, step: u64) -> [T; KEYS] {
        let own = u64::from(self.row) * self.pass.rows.len + self.first() + u64::from(Self::own(0));
        let start = address + own * step;
        core::array::from_fn(|key| {
            load_or_zero(self.has(key), start + key as u64 * u64::from(WARP) * step)
        })
    }

    #[inline(always)]
    fn ranks(&self) -> [W; KEYS] {
        let Pass { rows, source, index_words, .. } = self.pass;
        if source.ranks != 0 && !NAN {
            return match Buffers::are_paired(W::BYTES, *index_words) {
                true => self.buffered(source.ranks, 8),
                false => self.buffered(source.ranks, W::BYTES as u64),
            };
        }
        self.strided::<W>(self.starts[0], rows.strides[0]).map(|code| rows.key.rank(code))
    }

    /// This thread's elements of the row at `start`.
    #[inline(always)]
    fn strided<T: Word>(&self, start: u64, stride: i64) -> [T; KEYS] {
        let mut address = element(start, stride, self.first() + u64::from(Self::own(0)));
        core::array::from_fn(|key| {
            let code = load_or_zero(self.has(key), address);
            address = hardware::offset(address, stride.wrapping_mul(WARP.into()));
            code
        })
    }

    /// Like [`Tile::ranks`]. Indices that are paired with those wait in shared memory, in their old order.
    #[inline(always)]
    fn ranks_to_move(&self) -> [W; KEYS] {
        let Pass { source, index_words, .. } = self.pass;
        if NAN || source.ranks == 0 || !Buffers::are_paired(W::BYTES, *index_words) {
            return self.ranks();
        }
        let pairs = self.buffered::<u64>(source.ranks, 8);
        core::array::from_fn(|key| {
            Shared::at(Self::INDICES).set(Self::own(key), (pairs[key] >> 32) as u32);
            W::truncate(pairs[key])
        })
    }

    /// The address in `buffers` of half number `word` of the indices, unless that is paired.
    #[inline(always)]
    fn plane(&self, buffers: &Buffers, word: u32) -> Option<u64> {
        let plane = word.checked_sub(Buffers::are_paired(W::BYTES, 1).into())?;
        let rows = &self.pass.rows;
        Some(buffers.indices + 4 * u64::from(plane) * rows.starts.count * rows.len)
    }

    #[inline(always)]
    fn indices(&self, word: u32) -> [u32; KEYS] {
        let source = &self.pass.source;
        if source.ranks != 0 {
            return match self.plane(source, word) {
                Some(plane) => self.buffered(plane, 4),
                None => core::array::from_fn(|key| Shared::at(Self::INDICES).get(Self::own(key))),
            };
        }
        let (own, Payload { address, stride, size }) =
            (self.first() + u64::from(Self::own(0)), self.pass.payload);
        match if word == 0 { size } else { 0 } {
            0 => core::array::from_fn(|key| {
                ((own + key as u64 * u64::from(WARP)) >> (32 * word)) as u32
            }),
            1 => self.strided::<u8>(address, stride).map(u32::from),
            2 => self.strided::<u16>(address, stride).map(u32::from),
            _ => self.strided(address, stride),
        }
    }

    /// Counts the digits of this thread's `ranks`, and returns their counters. What is beyond the end
    /// of the row has the last digit, and so takes the last slots.
    #[inline(always)]
    fn count(&self, ranks: &[W; KEYS], counters: Shared<u32>) -> [Shared<u32>; KEYS] {
        let mut digits = ranks.map(|rank| self.digit(rank));
        if self.len() < Self::LEN {
            digits =
                core::array::from_fn(|key| if self.has(key) { digits[key] } else { DIGITS - 1 });
            hardware::sync_warp();
        }
        let counters = digits.map(|digit| counters.skip(digit));
        counters.iter().for_each(|counter| counter.count(0));
        counters
    }

    /// How often this thread's digit occurs before the tile, and in the whole row.
    #[inline(always)]
    fn counts(&self) -> (u64, u64) {
        let (pass, digit) = (self.pass, u64::from(hardware::thread_index()));
        let count = |part| hardware::load::<u64>(part_counts(pass, self.row, part) + 8 * digit);
        let (own_part, in_part) =
            (self.number / pass.part_tiles, hardware::load::<u32>(self.count_before()));
        let (before, total) = if pass.parts > FEW_PARTS {
            (count(own_part), count(pass.parts))
        } else {
            (0..FEW_PARTS).fold((0, 0), |(before, total), part| {
                let count = if part < pass.parts { count(part) } else { 0 };
                (if part == own_part { total } else { before }, total + count)
            })
        };
        (before + u64::from(in_part), total)
    }

    /// Gives each warp's counters the first slot of their digit in the ordered tile, and notes how
    /// far each digit's slots are from their places in the row.
    #[inline(always)]
    fn assign_slots(&self, (before, total): (u64, u64)) {
        const SLOT_BITS: u32 = 14;
        const { assert!(Self::LEN < 1 << SLOT_BITS) };
        let own = Shared::<u32>::at(SCAN_BYTES).skip(hardware::thread_index());
        let counts: [u32; WARPS as usize] =
            core::array::from_fn(|warp| own.get(warp as u32 * DIGITS));
        // One scan serves the row and the tile.
        let both = total << SLOT_BITS | u64::from(counts.iter().sum::<u32>());
        let both = block::sum_before(both, DIGITS);
        let mut slot = both as u32 % (1 << SLOT_BITS);
        let shift = ((both >> SLOT_BITS) + before).wrapping_sub(slot.into());
        Shared::at(Self::SHIFTS).set(hardware::thread_index(), shift);
        for warp in 0..WARPS {
            own.set(warp * DIGITS, slot);
            slot += counts[warp as usize];
        }
    }

    /// Puts the ranks in order in shared memory, and returns the slots of this thread's.
    #[inline(always)]
    fn order(&self) -> [u32; KEYS] {
        let (ranks, counts) = (self.ranks_to_move(), self.counts());
        let counters = Shared::<u32>::at(SCAN_BYTES).skip(warp::index() * DIGITS);
        (0..WARPS).for_each(|step| counters.set(step * WARP + warp::lane(), 0));
        hardware::sync_warp();
        let counters = self.count(&ranks, counters);
        hardware::sync_block();
        self.assign_slots(counts);
        hardware::sync_block();

        let (earlier_lanes, later_lanes) = ((1 << warp::lane()) - 1, !1 << warp::lane());
        core::array::from_fn(|key| {
            // Telling digits by their counters saves a register for each.
            let (counter, peers) = (counters[key], hardware::peers(counters[key].number()));
            let slot = counter.get(0) + (peers & earlier_lanes).count_ones();
            hardware::sync_warp();
            counter.set_if(peers & later_lanes == 0, 0, slot + 1);
            hardware::sync_warp();
            if W::BITS == 64 {
                Shared::at(Self::RANKS).set(slot, ranks[key]);
            } else {
                Shared::at(Self::RANKS).set(slot, ranks[key].extend() as u32);
            }
            slot
        })
    }

    /// Passes `write` this thread's share of the ordered tile: each slot, its rank, and its place.
    #[inline(always)]
    fn for_each_ordered(&self, write: impl Fn(u32, W, u64)) {
        /// The lookups that go on at once.
        const BATCH: usize = 4;
        let (mut first, len) = (hardware::thread_index(), self.len());
        while first < len {
            let found: [(u32, W, u64); BATCH] = core::array::from_fn(|step| {
                let slot = first + step as u32 * DIGITS;
                let rank = W::truncate(match W::BITS {
                    64 => Shared::at(Self::RANKS).get(slot),
                    _ => Shared::<u32>::at(Self::RANKS).get(slot).into(),
                });
                let shift = Shared::<u64>::at(Self::SHIFTS).get(self.digit(rank));
                let place = shift.wrapping_add(first.into());
                (slot, rank, place.wrapping_add(step as u64 * u64::from(DIGITS)))
            });
            for &(slot, rank, place) in &found {
                if slot < len {
                    write(slot, rank, place);
                }
            }
            first += BATCH as u32 * DIGITS;
        }
    }

    /// Writes the ordered ranks, and the staged half number `word` of their indices.
    #[inline(always)]
    fn write(&self, index_words: u32, word: u32) {
        let (Pass { rows, target, .. }, staged) = (self.pass, Shared::<u32>::at(Self::INDICES));
        if !NAN && target.ranks != 0 {
            let row = u64::from(self.row) * rows.len;
            let plane = self.plane(target, word).filter(|_| index_words > 0);
            let step = if plane.is_none() && index_words > 0 { 8 } else { W::BYTES as u64 };
            let ranks = target.ranks + row * step;
            return self.for_each_ordered(
                #[inline(always)]
                |slot, rank, place| {
                    if step > W::BYTES as u64 {
                        let pair = u64::from(staged.get(slot)) << 32 | rank.extend();
                        hardware::store(ranks + place * step, pair);
                    } else if word == 0 {
                        hardware::store(ranks + place * step, rank);
                    }
                    if let Some(plane) = plane {
                        hardware::store(plane + 4 * (row + place), staged.get(slot));
                    }
                },
            );
        }
        self.for_each_ordered(
            #[inline(always)]
            |slot, rank, place| {
                if place >= rows.kept || (NAN && !rows.key.is_nan(rank)) {
                    return;
                }
                let address =
                    |array: usize| element(self.starts[array], rows.strides[array], place);
                if index_words == 0 || rows.sizes[1] != 0 {
                    hardware::store(address(1), rows.key.code(rank));
                }
                match index_words {
                    0 => {}
                    1 => store_index(rows, address(2), staged.get(slot).into()),
                    _ => hardware::store(address(2) + 4 * u64::from(word), staged.get(slot)),
                }
            },
        );
    }

    #[inline(always)]
    fn write_with_indices(&self, slots: &[u32; KEYS], index_words: u32, word: u32) {
        let indices = self.indices(word);
        if word > 0 || W::BITS < 64 {
            hardware::sync_block();
        }
        (0..KEYS).for_each(|key| Shared::at(Self::INDICES).set(slots[key], indices[key]));
        hardware::sync_block();
        self.write(index_words, word);
    }

    #[inline(always)]
    fn scatter(&self) {
        let (slots, index_words) = (self.order(), if NAN { 0 } else { self.pass.index_words });
        if index_words == 0 {
            hardware::sync_block();
            return self.write(0, 0);
        }
        self.write_with_indices(&slots, index_words, 0);
        if index_words == 2 {
            self.write_with_indices(&slots, 2, 1);
        }
    }
}

#[inline(always)]
fn is_idle<const NAN: bool>(pass: &Pass) -> bool {
    NAN && hardware::load::<u32>(pass.has_nan) == 0
}

#[inline(always)]
pub fn count<W: Word, const NAN: bool, const KEYS: usize>(pass: &Pass, fast: &FastAxes) {
    if is_idle::<NAN>(pass) {
        return;
    }
    let (row, part) = (hardware::block_index() / pass.parts, hardware::block_index() % pass.parts);
    let mut tile = Tile::<W, NAN, KEYS>::new(pass, fast, row, part * pass.part_tiles);
    let end = pass.tiles.min(tile.number + pass.part_tiles);
    let (digit, counters, mut count) = (hardware::thread_index(), Shared::at(SCAN_BYTES), 0_u32);
    counters.set(digit, count);
    while tile.number < end {
        let ranks = tile.ranks();
        hardware::store(tile.count_before(), count);
        hardware::sync_block();
        tile.count(&ranks, counters);
        hardware::sync_block();
        (count, tile.number) = (counters.get(digit), tile.number + 1);
    }
    let beyond = (u64::from(end) * u64::from(KEYS as u32 * DIGITS)).saturating_sub(pass.rows.len);
    let count = u64::from(count) - if digit == DIGITS - 1 { beyond } else { 0 };
    hardware::store(part_counts(pass, row, part) + 8 * u64::from(digit), count);
}

#[inline(always)]
pub fn scan_counts(pass: &Pass, _: &FastAxes) {
    const OWN: u32 = MAX_PARTS / DIGITS;
    if pass.has_nan != 0 && is_idle::<true>(pass) {
        return;
    }
    let (row, digit) = (hardware::block_index() / DIGITS, hardware::block_index() % DIGITS);
    let first = hardware::thread_index() * OWN;
    let address = |part: u32| part_counts(pass, row, part) + 8 * u64::from(digit);
    let own: [u64; OWN as usize] = core::array::from_fn(|part| first + part as u32)
        .map(|part| load_or_zero(part < pass.parts, address(part)));
    let mut before = block::sum_before(own.into_iter().fold(0, u64::wrapping_add), DIGITS);
    for (part, count) in (first..).zip(own) {
        if part < pass.parts {
            hardware::store(address(part), before);
        }
        before = before.wrapping_add(count);
    }
    if first + OWN == MAX_PARTS {
        hardware::store(address(pass.parts), before);
    }
}

#[inline(always)]
pub fn scatter<W: Word, const NAN: bool, const KEYS: usize>(pass: &Pass, fast: &FastAxes) {
    if is_idle::<NAN>(pass) {
        return;
    }
    hardware::limit_registers::<64>();
    let mut number = hardware::block_index();
    loop {
        Tile::<W, NAN, KEYS>::new(pass, fast, number / pass.tiles, number % pass.tiles).scatter();
        number += hardware::block_count();
        if !NAN || number >= pass.tiles {
            return;
        }
        hardware::sync_block();
    }
}
