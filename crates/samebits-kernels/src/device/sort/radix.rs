//! One stable pass of a radix sort, by a digit of 8 bits.
//!
//! Each block counts the digits of its part of a row. Then it goes through that part again, a tile
//! at a time, puts the tile in order in shared memory, and appends each digit's run to its place.
//! No block ever waits for another.

use samebits_core::Word;

use super::{element, store_index};
use crate::device::hardware::{self, WARP};
use crate::device::memory::{Shared, load_or_zero};
use crate::device::{block, warp};
use crate::launch::axes::FastAxes;
use crate::launch::sort::{COUNTER_BYTES, DIGITS, FEW_PARTS, MAX_PARTS, Pass, SCAN_BYTES};

const WARPS: u32 = DIGITS / WARP;

/// A block's part of a row. With `NAN`, the digit only tells NaNs from numbers.
struct Part<'a, const NAN: bool> {
    pass: &'a Pass,
    row: u64,
    number: u32,
    /// The addresses of the row in the input, the values and the indices.
    starts: [u64; 3],
    first: u64,
    len: u32,
}

impl<'a, const NAN: bool> Part<'a, NAN> {
    #[inline(always)]
    fn new(pass: &'a Pass, fast: &FastAxes) -> Self {
        let (row, number) =
            (u64::from(hardware::block_index() / pass.parts), hardware::block_index() % pass.parts);
        let (first, starts) =
            (u64::from(number) * pass.part_len, pass.rows.starts.slice(fast, row));
        let len = pass.part_len.min(pass.rows.len - first) as u32;
        Self { pass, row, number, starts, first, len }
    }

    #[inline(always)]
    fn is_idle(&self) -> bool {
        NAN && hardware::load::<u32>(self.pass.has_nan) == 0
    }

    #[inline(always)]
    fn digit<W: Word>(&self, rank: W) -> u32 {
        let key = &self.pass.rows.key;
        if NAN {
            return u32::from(key.is_nan(rank) != key.is_descending());
        }
        (if W::BITS == 64 {
            (key.key(rank).extend() >> self.pass.shift) as u32
        } else {
            key.key(rank).extend() as u32 >> self.pass.shift
        }) % DIGITS
    }

    /// The address of a digit's counts.
    #[inline(always)]
    fn counts(&self, digit: u32) -> u64 {
        self.pass.counts
            + 8 * (self.row * u64::from(DIGITS) + u64::from(digit)) * u64::from(self.pass.parts + 1)
    }

    /// Starts to fetch the ranks of the `tile` at `first`.
    #[inline(always)]
    fn prefetch<W: Word>(&self, first: u32, tile: u32) {
        let (Pass { rows, source, .. }, own) =
            (self.pass, hardware::thread_index() * (128 / W::BYTES as u32));
        let place = self.first + u64::from(first + own);
        if own < tile && first + own < self.len {
            hardware::prefetch(match source.ranks {
                0 => element(self.starts[0], rows.strides[0], place),
                ranks => ranks + (self.row * rows.len + place) * W::BYTES as u64,
            });
        }
    }

    /// The ranks at `first` and every `step`th place after it, where that is less than `left` on.
    #[inline(always)]
    fn ranks<W: Word, const COUNT: usize>(&self, first: u32, step: u32, left: i32) -> [W; COUNT] {
        let (Pass { rows, source, .. }, place) = (self.pass, self.first + u64::from(first));
        let wanted = |load: usize| ((load as u32 * step) as i32) < left;
        if source.ranks != 0 {
            let start = source.ranks + (self.row * rows.len + place) * W::BYTES as u64;
            return core::array::from_fn(|load| {
                load_or_zero(wanted(load), start + u64::from(load as u32 * step) * W::BYTES as u64)
            });
        }
        let mut address = element(self.starts[0], rows.strides[0], place);
        let codes: [W; COUNT] = core::array::from_fn(|load| {
            let code = load_or_zero(wanted(load), address);
            address = hardware::offset(address, rows.strides[0].wrapping_mul(step.into()));
            code
        });
        codes.map(|code| rows.key.rank(code))
    }
}

/// Each warp's counters of all digits, cleared.
#[inline(always)]
fn clear_counters() -> Shared<u32> {
    let own = Shared::at(SCAN_BYTES).skip(warp::index() * DIGITS);
    (0..WARPS).for_each(|step| own.set(step * WARP + warp::lane(), 0));
    hardware::sync_warp();
    own
}

#[inline(always)]
pub fn count<W: Word, const NAN: bool>(pass: &Pass, fast: &FastAxes) {
    const LOADS: usize = 16;
    let part = Part::<NAN>::new(pass, fast);
    if part.is_idle() {
        return;
    }
    let (thread, counters, mut done) = (hardware::thread_index(), clear_counters(), 0);
    while done < part.len {
        let left = (part.len - done).min(LOADS as u32 * DIGITS) as i32 - thread as i32;
        for (load, rank) in
            part.ranks::<W, LOADS>(done + thread, DIGITS, left).into_iter().enumerate()
        {
            if ((load as u32 * DIGITS) as i32) < left {
                counters.count(part.digit(rank));
            }
        }
        done += LOADS as u32 * DIGITS;
    }
    hardware::sync_block();
    let total: u32 =
        (0..WARPS).map(|warp| Shared::<u32>::at(SCAN_BYTES).get(warp * DIGITS + thread)).sum();
    hardware::store(part.counts(thread) + 8 * u64::from(part.number), u64::from(total));
}

#[inline(always)]
pub fn scan_counts(pass: &Pass, _: &FastAxes) {
    const OWN: u32 = MAX_PARTS / DIGITS;
    let (counts, first) = (
        pass.counts + 8 * u64::from(hardware::block_index()) * u64::from(pass.parts + 1),
        hardware::thread_index() * OWN,
    );
    let address = |part: u32| counts + 8 * u64::from(part);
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

/// Where in its row this part's first element goes whose digit is this thread's number.
#[inline(always)]
fn first_place<const NAN: bool>(part: &Part<NAN>) -> u64 {
    let (counts, parts) = (part.counts(hardware::thread_index()), part.pass.parts);
    let count = |number: u32| hardware::load::<u64>(counts + 8 * u64::from(number));
    let (before, total) = if parts > FEW_PARTS {
        (count(part.number), count(parts))
    } else {
        (0..parts).fold((0, 0), |(before, total), other| {
            (if other == part.number { total } else { before }, total + count(other))
        })
    };
    block::sum_before(total, DIGITS) + before
}

/// A tile of ranks in shared memory.
#[derive(Clone, Copy)]
struct Staged<W>(core::marker::PhantomData<W>);

impl<W: Word> Staged<W> {
    const START: u32 = SCAN_BYTES + COUNTER_BYTES + 8 * DIGITS;

    #[inline(always)]
    fn get(slot: u32) -> W {
        W::truncate(if W::BITS == 64 {
            Shared::at(Self::START).get(slot)
        } else {
            Shared::<u32>::at(Self::START).get(slot).into()
        })
    }

    #[inline(always)]
    fn set(slot: u32, rank: W) {
        if W::BITS == 64 {
            Shared::at(Self::START).set(slot, rank)
        } else {
            Shared::at(Self::START).set(slot, rank.extend() as u32)
        }
    }

    /// The indices that follow a tile of that many ranks.
    #[inline(always)]
    fn indices(tile: u32) -> Shared<u32> {
        Shared::at(Self::START + tile * W::BYTES.max(4) as u32)
    }
}

/// The slot of each of a thread's `digits` in the ordered tile. It moves this thread's `place` past
/// the tile's run of its digit, and leaves in `shifts` how far each digit's slots are from their places.
#[inline(always)]
fn order_tile<const KEYS: usize>(
    digits: [u32; KEYS],
    place: &mut u64,
    shifts: Shared<u64>,
) -> [u32; KEYS] {
    let (thread, counters, earlier_lanes) =
        (hardware::thread_index(), clear_counters(), (1 << warp::lane()) - 1);
    let in_warp = digits.map(|digit| {
        let (peers, before) = (hardware::peers(digit), counters.get(digit));
        hardware::sync_warp();
        if peers & earlier_lanes == 0 {
            counters.set(digit, before + peers.count_ones());
        }
        hardware::sync_warp();
        digit << 16 | (before + (peers & earlier_lanes).count_ones())
    });
    hardware::sync_block();

    let own = Shared::<u32>::at(SCAN_BYTES).skip(thread);
    let counts: [u32; WARPS as usize] = core::array::from_fn(|warp| own.get(warp as u32 * DIGITS));
    let mut slot = block::sum_before(counts.iter().sum::<u32>(), DIGITS);
    let shift = place.wrapping_sub(slot.into());
    for warp in 0..WARPS {
        own.set(warp * DIGITS, slot);
        slot += counts[warp as usize];
    }
    shifts.set(thread, shift);
    *place = shift.wrapping_add(slot.into());
    hardware::sync_block();
    in_warp.map(|both| counters.get(both >> 16) + (both & 0xFFFF))
}

#[inline(always)]
pub fn scatter<W: Word, const NAN: bool, const KEYS: usize>(pass: &Pass, fast: &FastAxes) {
    let part = Part::<NAN>::new(pass, fast);
    if part.is_idle() {
        return;
    }
    let (Pass { rows, source, target, .. }, thread, tile) =
        (pass, hardware::thread_index(), KEYS as u32 * DIGITS);
    let (shifts, staged_indices) =
        (Shared::<u64>::at(SCAN_BYTES + COUNTER_BYTES), Staged::<W>::indices(tile));
    let (own_first, index_words) =
        (warp::index() * KEYS as u32 * WARP + warp::lane(), if NAN { 0 } else { pass.index_words });
    let (mut place, mut done) = (first_place(&part), 0);
    while done < part.len {
        let len = (part.len - done).min(tile);
        let left = len as i32 - own_first as i32;
        let exists = |key: usize| ((key as u32 * WARP) as i32) < left;
        let ranks = part.ranks::<W, KEYS>(done + own_first, WARP, left);
        part.prefetch::<W>(done + tile, tile);
        // What is beyond the end has the last digit, and so takes the last slots.
        let slots = order_tile::<KEYS>(
            core::array::from_fn(
                |key| if exists(key) { part.digit(ranks[key]) } else { DIGITS - 1 },
            ),
            &mut place,
            shifts,
        );
        (0..KEYS).for_each(|key| Staged::set(slots[key], ranks[key]));

        for word in 0..index_words.max(1) {
            let (own, plane) = (
                part.first + u64::from(done + own_first),
                (u64::from(word) * rows.starts.count + part.row) * rows.len,
            );
            if word > 0 {
                hardware::sync_block();
            }
            if index_words > 0 {
                let indices: [u32; KEYS] = match source.ranks {
                    0 if word == 0 => {
                        core::array::from_fn(|key| (own as u32).wrapping_add(key as u32 * WARP))
                    }
                    0 => core::array::from_fn(|key| {
                        ((own + key as u64 * u64::from(WARP)) >> 32) as u32
                    }),
                    _ => core::array::from_fn(|key| {
                        load_or_zero(
                            exists(key),
                            source.indices + 4 * (plane + own + key as u64 * u64::from(WARP)),
                        )
                    }),
                };
                (0..KEYS).for_each(|key| staged_indices.set(slots[key], indices[key]));
            }
            hardware::sync_block();

            let placed = |slot: u32| {
                let rank = Staged::<W>::get(slot);
                (rank, shifts.get(part.digit(rank)).wrapping_add(slot.into()))
            };
            if !NAN && target.ranks != 0 {
                let (ranks, indices) = (
                    target.ranks + part.row * rows.len * W::BYTES as u64,
                    target.indices + 4 * plane,
                );
                for first in (thread..len).step_by(4 * DIGITS as usize) {
                    // Several lookups go on at once.
                    let slots = [0, 1, 2, 3].map(|step| first + step * DIGITS);
                    let found = slots.map(placed);
                    for step in 0..slots.len() {
                        let (slot, (rank, place)) = (slots[step], found[step]);
                        if slot < len {
                            hardware::store(ranks + place * W::BYTES as u64, rank);
                        }
                        if slot < len && index_words > 0 {
                            hardware::store(indices + 4 * place, staged_indices.get(slot));
                        }
                    }
                }
                continue;
            }
            for slot in (thread..len).step_by(DIGITS as usize) {
                let (rank, place) = placed(slot);
                if place >= rows.kept || (NAN && !rows.key.is_nan(rank)) {
                    continue;
                }
                if rows.sizes[1] != 0 {
                    hardware::store(
                        element(part.starts[1], rows.strides[1], place),
                        rows.key.code(rank),
                    );
                }
                let address = element(part.starts[2], rows.strides[2], place);
                match index_words {
                    0 => {}
                    1 => store_index(rows, address, staged_indices.get(slot).into()),
                    _ => hardware::store(address + 4 * u64::from(word), staged_indices.get(slot)),
                }
            }
        }
        done += tile;
    }
}
