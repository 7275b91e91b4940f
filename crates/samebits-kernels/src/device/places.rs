//! Checking indices and offsets, and finding the offsets of sorted indices.

use samebits_core::Fault;

use super::grid;
use super::hardware::{self, Merge};
use super::memory::{Packet, load_or_zero};
use crate::launch::PACKET_BYTES;
use crate::launch::axes::FastAxes;
use crate::launch::segments::{
    Boundaries, CHECK_BLOCK, Check, FIND_BLOCK, Keys, Preparation, verdict,
};

/// The value at `position`, or zero unless that is `wanted`, and its first slot.
#[inline(always)]
fn read(parameter: &Check, fast: &FastAxes, position: u64, wanted: bool) -> (u64, u64) {
    let ([address, slot, _], check) = (parameter.elements.slice(fast, position), &parameter.check);
    let code = u64::from(load_or_zero::<u32>(wanted && check.size == 4, address))
        | load_or_zero::<u64>(wanted && check.size == 8, address);
    (check.value(code), slot)
}

#[inline(always)]
fn fault(parameter: &Check, fast: &FastAxes, position: u64, value: u64) -> Option<Fault> {
    let has_previous = parameter.check.are_offsets && position > 0;
    let previous = if has_previous { read(parameter, fast, position - 1, true).0 } else { 0 };
    parameter.check.fault(position, value, previous)
}

impl Keys {
    /// Key `number` of those of up to 32 bits, or zero unless it is `wanted`.
    #[inline(always)]
    pub(super) fn short(&self, wanted: bool, number: u64) -> u32 {
        let (address, is) =
            (self.address + number * u64::from(self.size), |size| self.size == size);
        u32::from(load_or_zero::<u8>(wanted && is(1), address))
            | u32::from(load_or_zero::<u16>(wanted && is(2), address))
            | load_or_zero::<u32>(wanted && is(4), address)
    }
}

/// Does this thread's share, and returns whether it has found -0.
#[inline(always)]
fn prepare(&Preparation { zeros, bytes, slots, size, negative_zero }: &Preparation) -> bool {
    for packet in grid::share(bytes / PACKET_BYTES as u64, CHECK_BLOCK.threads) {
        hardware::store_packet(zeros + packet * PACKET_BYTES as u64, [0; 4]);
    }
    grid::share(slots.count.into(), CHECK_BLOCK.threads).fold(false, |found, slot| {
        let initial = Packet::load(slots.addresses(slot as u32)[0], size.min(8) as usize);
        found | negative_zero.finds(initial.lane::<u64>(0))
    })
}

#[inline(always)]
pub fn check(parameter: &Check, fast: &FastAxes) {
    const LOADS: usize = CHECK_BLOCK.loads as usize;
    let &Check { keys, step, report, ref elements, .. } = parameter;
    let (share, size) = (elements.count.div_ceil(LOADS as u64), keys.size.min(8));
    // The first bad position, with all its bits flipped, or else whether there is a -0.
    let mut first_bad = u64::from(prepare(&parameter.preparation));
    for first in grid::share(share, CHECK_BLOCK.threads) {
        let position = |load: usize| first + load as u64 * share;
        let loaded: [_; LOADS] = core::array::from_fn(
            #[inline(always)]
            |load| read(parameter, fast, position(load), position(load) < elements.count),
        );
        for (load, &(value, slot)) in loaded.iter().enumerate() {
            if position(load) < elements.count {
                let is_bad = fault(parameter, fast, position(load), value).is_some();
                first_bad = first_bad.max(if is_bad { !position(load) } else { 0 });
                Packet::of(slot + if is_bad { 0 } else { value * step })
                    .store(keys.address + position(load) * u64::from(size), size as usize);
            }
        }
    }
    hardware::sync_warp();
    let Some(first_bad) =
        grid::reduce(first_bad, Merge::Max, CHECK_BLOCK.threads, parameter.workspace)
    else {
        return;
    };
    hardware::store(
        parameter.verdict,
        if first_bad > 1 { verdict::FAULT } else { first_bad as u32 * verdict::NEGATIVE_ZERO },
    );
    if first_bad > 1
        && let Some(found) =
            fault(parameter, fast, !first_bad, read(parameter, fast, !first_bad, true).0)
    {
        hardware::store(report + 8, found.position);
        hardware::store(report + 16, found.value);
        hardware::store(report + 24, found.bound);
        hardware::store(report, u64::from(found.is_signed) << 32 | u64::from(found.kind));
    }
}

/// How many of `len` ascending values are less than `bound`.
#[inline(always)]
pub fn count_less(len: u64, bound: u64, value: impl Fn(u64) -> u64) -> u64 {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = (low + high) / 2;
        (low, high) = if value(middle) < bound { (middle + 1, high) } else { (low, middle) };
    }
    low
}

#[inline(always)]
pub fn find_offsets(&Boundaries { keys, len, segments }: &Boundaries) {
    let size = keys.size.min(8);
    let key = |term| Packet::load(keys.address + term * u64::from(size), size as usize).lane(0);
    for slot in grid::share(segments.count + 1, FIND_BLOCK.threads) {
        hardware::store(segments.offsets + 8 * slot, count_less(len, slot, key));
    }
}
