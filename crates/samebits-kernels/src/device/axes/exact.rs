//! The results that an estimate left in doubt, from integers. One kernel serves every type and
//! formula. A block is one warp, and takes one range of results.

use core::ops::Range;

use samebits_core::statistic::{Fixed, Limbs, Terms, Totals};

use super::doubts;
use crate::device::hardware::{self, Merge, WARP};
use crate::device::memory::{Packet, Shared, load_element, store_element};
use crate::device::reduce::{counts_to_flags, flags_to_counts};
use crate::device::{grid, records, warp};
use crate::launch::axes::{Exact, FastAxes};
use crate::launch::workspace::TICKETS;

/// A thread's words in shared memory. A word's copies lie side by side.
#[derive(Clone, Copy)]
struct Column {
    first: Shared<u64>,
    stride: u32,
    count: u32,
}

impl Limbs for Column {
    #[inline(always)]
    fn count(&self) -> u32 {
        self.count
    }

    #[inline(always)]
    fn get(&self, index: u32) -> i64 {
        self.first.get(index * self.stride).cast_signed()
    }

    #[inline(always)]
    fn set(&mut self, index: u32, limb: i64) {
        self.first.set(index * self.stride, limb.cast_unsigned());
    }
}

#[inline(always)]
fn column(parameter: &Exact, worker: u32) -> Column {
    let first = Shared::at(Exact::QUEUE_BYTES).skip(worker);
    Column { first, stride: parameter.workers, count: Exact::words(parameter.spans) }
}

/// What the words of `own` stand for.
#[inline(always)]
fn totals(parameter: &Exact, own: Column) -> Totals<Column> {
    let [values, products] = parameter.spans;
    let after_values = own.first.skip(values.limbs * own.stride);
    Totals {
        values: Fixed { limbs: Column { count: values.limbs, ..own }, lowest: values.lowest },
        products: Fixed {
            limbs: Column { first: after_values, count: products.limbs, ..own },
            lowest: products.lowest,
        },
        skipped: own.get(own.count - 2).cast_unsigned(),
        flags: counts_to_flags(own.get(own.count - 1).cast_unsigned()),
    }
}

#[inline(always)]
pub fn exact(parameter: &Exact, fast: &FastAxes) {
    let &Exact { workers, team, splits, workspace, ref doubts, ref slices, ref formula, .. } =
        parameter;
    let (range, split) =
        (u64::from(hardware::block_index() / splits), hardware::block_index() % splits);
    let mask_address = doubts::mask_address(workspace, range);
    let mask: u32 = hardware::load(mask_address);
    if mask == 0 {
        return;
    }

    let (lane, queue, teams) = (warp::lane(), Shared::<u64>::at(0), workers / team);
    let (mut next, mut queued, mut marks) = (range << doubts.range_bits, 0, 0_u32);
    let end = slices.count.min((range + 1) << doubts.range_bits);
    loop {
        // Doubts are gathered until each team can have one.
        while queued < teams {
            hardware::sync_warp();
            let votes = hardware::ballot(marks != 0);
            if marks != 0 {
                let index =
                    next - u64::from(Exact::SCAN) + u64::from(marks.trailing_zeros() * WARP + lane);
                queue.set(queued + (votes & ((1 << lane) - 1)).count_ones(), index);
                marks &= marks - 1;
            }
            queued += votes.count_ones();
            if votes == 0 {
                while next < end && mask & doubts::bit(doubts, next) == 0 {
                    next += 1 << doubts.part_bits;
                }
                if next >= end {
                    break;
                }
                (marks, next) = (
                    scan(parameter, fast, next + u64::from(lane)..end),
                    next + u64::from(Exact::SCAN),
                );
            }
        }
        let taken = queued.min(teams);
        if taken == 0 {
            break;
        }
        queued -= taken;
        hardware::sync_warp();

        let (own_team, member, own) = (lane / team, lane % team, column(parameter, lane));
        let works = own_team < taken;
        let index = queue.get(queued + own_team.min(taken - 1));
        let slice = slices.slice(fast, index);
        if works {
            read(parameter, fast, own, slice, u64::from(split * team + member));
        }
        hardware::sync_warp();
        if works && team > 1 {
            merge_team(parameter, lane - member, member);
        }
        hardware::sync_warp();
        if splits > 1 && !merge_blocks(parameter, index) {
            return;
        }
        if works && member == 0 {
            if parameter.to_records {
                records::at(slice[2], formula.input).add(formula, totals(parameter, own));
            } else {
                store_element(
                    slice[2],
                    formula.output.size(),
                    totals(parameter, own).code(formula),
                );
            }
        }
        hardware::sync_warp();
    }
    if lane == 0 {
        hardware::store(mask_address, 0_u32);
    }
}

/// One bit for every 32nd result of `indices`, from the first on, that says whether it is marked.
#[inline(always)]
fn scan(parameter: &Exact, fast: &FastAxes, indices: Range<u64>) -> u32 {
    let bytes: [u8; (Exact::SCAN / WARP) as usize] = core::array::from_fn(|step| {
        let index = indices.start + step as u64 * u64::from(WARP);
        let address = parameter.slices.slice(fast, index)[2] + u64::from(parameter.mark_offset);
        let byte = Packet::load_if(index < indices.end, address, 1).lane(0);
        if index < indices.end { byte } else { 0 }
    });
    bytes.iter().rfold(0, |marks, &byte| marks << 1 | u32::from(byte == u8::MAX))
}

/// Sums one thread's share of a slice into `own`.
#[inline(always)]
fn read(parameter: &Exact, fast: &FastAxes, mut own: Column, slice: [u64; 3], mut position: u64) {
    const STEPS_AHEAD: u64 = 6;
    const STEPS_BETWEEN_CARRIES: u64 = 1 << 26;
    let Exact { formula, slices, .. } = parameter;
    (0..own.count).for_each(|word| own.set(word, 0));
    let (mut totals, step) = (totals(parameter, own), u64::from(parameter.team * parameter.splits));
    let (size, both) = (formula.input.size(), formula.terms == Terms::Products);
    while position < slices.positions {
        let end = slices.positions.min(position + STEPS_BETWEEN_CARRIES * step);
        while position < end {
            if position + STEPS_AHEAD * step < end {
                let [x, y, _] = slices.position(fast, slice, position + STEPS_AHEAD * step);
                hardware::prefetch(x);
                hardware::prefetch(if both { y } else { x });
            }
            let [x, y, _] = slices.position(fast, slice, position);
            let (x, y) = (load_element(x, size), if both { load_element(y, size) } else { 0 });
            totals.add(
                formula,
                formula.input.decode(x),
                if both { formula.input.decode(y) } else { formula.initial },
            );
            position += step;
        }
        totals.values.carry();
        totals.products.carry();
    }
    own.set(own.count - 2, totals.skipped.cast_signed());
    own.set(own.count - 1, flags_to_counts(totals.flags).cast_signed());
}

/// Sums each word of a team into the copy of its `leader`.
#[inline(always)]
fn merge_team(parameter: &Exact, leader: u32, member: u32) {
    let (mut merged, team, mut word) = (column(parameter, leader), parameter.team, member);
    while word < merged.count {
        // Each member starts at its own bank.
        let copies = (0..team).map(|other| column(parameter, leader + (other ^ member)).get(word));
        merged.set(word, copies.fold(0, i64::wrapping_add));
        word += team;
    }
}

/// Sums the first copy of each word over the blocks of result `index`, and returns whether this is
/// the block that gets the sums.
#[inline(always)]
fn merge_blocks(parameter: &Exact, index: u64) -> bool {
    let (mut merged, lane) = (column(parameter, 0), warp::lane());
    let own_words = (0..merged.count.div_ceil(WARP)).map(|round| round * WARP + lane);
    let (count, address) =
        (merged.count, |word| doubts::limb_address(&parameter.doubts, index, word));
    for word in own_words.clone().filter(|&word| word < count) {
        let mut total = merged.get(word).cast_unsigned();
        if word == count - 1 {
            // One count for each block keeps them from overflowing.
            total = flags_to_counts(counts_to_flags(total));
        }
        hardware::atomic_merge(address(word), Merge::Add, total);
    }
    if !grid::warp_arrives_last(parameter.workspace + TICKETS + 4 * index, parameter.splits) {
        return false;
    }
    for word in own_words.filter(|&word| word < count) {
        merged.set(word, hardware::atomic_take(address(word)).cast_signed());
    }
    hardware::sync_warp();
    true
}
