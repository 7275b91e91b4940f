//! Sorting elements of 16 bits or fewer by counting each value.

use samebits_core::Word;

use crate::device::block;
use crate::device::hardware::{self, Merge};
use crate::device::memory::{Packet, Shared};
use crate::launch::PACKET_BYTES;
use crate::launch::reduce::Dense;
use crate::launch::sort::{BINS, Counting, DIGITS, HISTOGRAM_BLOCK, SCAN_BYTES};

#[inline(always)]
pub fn histogram<W: Word>(parameter: &Counting) {
    let (Dense { address, packets, head, tail }, threads, thread) =
        (parameter.source, HISTOGRAM_BLOCK.threads, hardware::thread_index());
    let (bins, ranges) = (BINS.min(1 << W::BITS), (1_u32 << W::BITS).div_ceil(BINS));
    let (first, share, shares) = (
        hardware::block_index() % ranges * BINS,
        hardware::block_index() / ranges,
        hardware::block_count() / ranges,
    );
    // Bytes have a copy of each count for each lane, so that none meet in a bank.
    let (counts, copies) = (Shared::<u32>::at(0), if W::BITS == 8 { 32 } else { 1 });
    (0..bins * copies / threads).for_each(|step| counts.set(step * threads + thread, 0));
    hardware::sync_block();
    let add = |code: W| {
        let bin = (code.extend() as u32).wrapping_sub(first);
        if bin < bins {
            counts.count(bin * copies + thread % copies);
        }
    };
    let (mut packet, step) = (u64::from(share * threads + thread), u64::from(shares * threads));
    while packet < packets {
        let places = [packet, packet + step];
        let loaded = places.map(|place| {
            Packet::load_if(place < packets, address + place * PACKET_BYTES as u64, PACKET_BYTES)
        });
        (0..2)
            .filter(|&load| places[load] < packets)
            .for_each(|load| loaded[load].lanes().for_each(add));
        packet += 2 * step;
    }
    if share == 0 && thread < head + tail {
        let edge = if thread < head { address } else { address + packets * PACKET_BYTES as u64 };
        add(hardware::load(
            edge + u64::from(thread) * W::BYTES as u64 - u64::from(head) * W::BYTES as u64,
        ));
    }
    hardware::sync_block();
    let mut bin = thread;
    while bin < bins {
        let count: u32 =
            (0..copies).map(|copy| counts.get(bin * copies + (copy + thread) % copies)).sum();
        if count != 0 {
            let place = parameter.key.place(parameter.key.rank(W::truncate((first + bin).into())));
            hardware::atomic_merge(parameter.counts + 8 * place.extend(), Merge::Add, count.into());
        }
        bin += threads;
    }
}

/// The address of the total of group number `group`.
#[inline(always)]
fn total_address<W: Word>(parameter: &Counting, group: u32) -> u64 {
    parameter.ends + 8 * u64::from((1 << W::BITS) + group)
}

#[inline(always)]
pub fn ends<W: Word>(parameter: &Counting) {
    let place = u64::from(hardware::block_index() * DIGITS + hardware::thread_index());
    let count: u64 = hardware::load(parameter.counts + 8 * place);
    let end = block::sum_before(count, DIGITS) + count;
    hardware::store(parameter.ends + 8 * place, end);
    if hardware::thread_index() == DIGITS - 1 {
        hardware::store(total_address::<W>(parameter, hardware::block_index()), end);
    }
    if count != 0 && parameter.key.is_nan(parameter.key.place(W::truncate(place))) {
        hardware::atomic_or(parameter.has_nan, 1);
    }
}

/// How many of [`DIGITS`] numbers, of which the last is not one, pass a test that only the first pass.
#[inline(always)]
fn passing(passes: impl Fn(u32) -> bool) -> u32 {
    (0..DIGITS.ilog2()).rev().fold(0, |count, bit| {
        if passes(count + (1 << bit) - 1) { count + (1 << bit) } else { count }
    })
}

#[inline(always)]
pub fn fill<W: Word>(parameter: &Counting) {
    let (&Counting { ref key, len, target, .. }, thread, starts) =
        (parameter, hardware::thread_index(), Shared::<u64>::at(SCAN_BYTES));
    let total = if thread < (1 << W::BITS) / DIGITS {
        hardware::load(total_address::<W>(parameter, thread))
    } else {
        0_u64
    };
    starts.set(thread, block::sum_before(total, DIGITS));
    hardware::sync_block();
    // The code at `position`, and the end of its run.
    let run_at = |position: u64| {
        let group = passing(|group| starts.get(group + 1) <= position);
        let end = |member: u32| {
            starts.get(group)
                + hardware::load::<u64>(parameter.ends + 8 * u64::from(group * DIGITS + member))
        };
        let member = passing(|member| end(member) <= position);
        (key.code(key.place(W::truncate((group * DIGITS + member).into()))), end(member))
    };

    let lanes = (PACKET_BYTES / W::BYTES) as u64;
    let share = len.div_ceil(lanes * u64::from(hardware::block_count())) * lanes;
    let first = u64::from(hardware::block_index()) * share;
    let (mut position, mut run) = (first + u64::from(thread) * lanes, (W::ZERO, 0));
    while position < len.min(first + share) {
        let mut next = position;
        while next < len.min(position + lanes) {
            if next >= run.1 {
                run = run_at(next);
            }
            if next == position && position + lanes <= run.1 {
                Packet::from_lanes(lanes as usize, |_| run.0)
                    .store(target + next * W::BYTES as u64, PACKET_BYTES);
                break;
            }
            hardware::store(target + next * W::BYTES as u64, run.0);
            next += 1;
        }
        position += u64::from(DIGITS) * lanes;
    }
}
