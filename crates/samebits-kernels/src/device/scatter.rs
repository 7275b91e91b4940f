//! Adding the terms of a scatter to the bins of their slots, and rounding those.

use samebits_core::{Encoding, Flags, Real, Value, Word};

use super::exact_sum::ThreadSum;
use super::grid;
use super::hardware::{self, Merge};
use super::memory::{Packet, Shared, load_or_zero};
use crate::launch::scatter::{CACHED, DEPOSIT_BLOCK, PART_BITS, ROUND_BLOCK, Scatter, Slots};
use crate::launch::segments::verdict;

impl Slots {
    /// The addresses of the initial value and the result of `slot`.
    #[inline(always)]
    pub(super) fn addresses(&self, slot: u32) -> [u64; 2] {
        let (place, line) = (i64::from(slot / self.lines), i64::from(slot % self.lines));
        [0, 1].map(|array| {
            self.starts[array]
                .wrapping_add_signed(place * self.along[array] + line * self.across[array])
        })
    }
}

/// Some bins in shared memory, since atomic additions to one word of global memory take turns. A bin
/// has one place, and the first to ask keeps it, which is mostly one that many terms go to.
struct Cache {
    bins: u64,
    /// Blocks differ in which bins share a place.
    mixer: u32,
}

impl Cache {
    /// For each place: one more than the number of its bin, or zero; and the halves of its total.
    #[inline(always)]
    fn arrays() -> [Shared<u32>; 3] {
        [0, 1, 2].map(|array| Shared::at(4 * CACHED * array))
    }

    #[inline(always)]
    fn for_each_place(visit: impl Fn(u32)) {
        for turn in 0..CACHED / DEPOSIT_BLOCK.threads {
            visit(turn * DEPOSIT_BLOCK.threads + hardware::thread_index());
        }
    }

    #[inline(always)]
    fn new(bins: u64) -> Self {
        Self::for_each_place(|place| Self::arrays().iter().for_each(|array| array.set(place, 0)));
        hardware::sync_block();
        Self { bins, mixer: hardware::block_index().wrapping_mul(0x9E37_79B9) >> 8 | 1 }
    }

    #[inline(always)]
    fn add_directly(&self, bin: u32, amount: u64) {
        hardware::atomic_merge(self.bins + 8 * u64::from(bin), Merge::Add, amount);
    }

    #[inline(always)]
    fn add(&self, bin: u32, amount: u64) {
        let ([owners, lows, highs], own) = (Self::arrays(), bin + 1);
        let place = bin.wrapping_add((bin / CACHED).wrapping_mul(self.mixer)) % CACHED;
        let owner = match owners.get(place) {
            0 => owners.claim(place, own),
            owner => owner,
        };
        if owner != 0 && owner != own {
            return self.add_directly(bin, amount);
        }
        let (_, carries) = lows.add(place, amount as u32).overflowing_add(amount as u32);
        highs.add(place, ((amount >> 32) as u32).wrapping_add(carries.into()));
    }

    #[inline(always)]
    fn flush(&self) {
        hardware::sync_block();
        Self::for_each_place(|place| {
            let [owner, low, high] = Self::arrays().map(|array| array.get(place));
            if low | high != 0 {
                self.add_directly(owner - 1, u64::from(high) << 32 | u64::from(low));
            }
        });
    }
}

/// `wanted` are the flags that any result can depend on.
#[inline(always)]
fn add_term<W: Word>(parameter: &Scatter, cache: &Cache, wanted: Flags, slot: u32, code: W) {
    let &Scatter { input, bins, slots, ref wrapping, .. } = parameter;
    let Encoding::Float(format) = input else { return cache.add(slot, wrapping.term(code)) };
    let value = format.decode(code.extend());
    let flag = Flags::of(value).0 & wanted.0;
    if flag != 0 {
        let word = u64::from(bins.count * slots.count + slot);
        hardware::store(bins.address + 8 * word + u64::from(flag.ilog2()), 1_u8);
    }
    let Value::Finite(Real { negative, significand, exponent }) = value else { return };
    for part in 0..W::BITS.div_ceil(32) {
        let digits = (significand >> (part * PART_BITS)) as u32 & ((1 << PART_BITS) - 1);
        let position = (exponent - bins.span.lowest) as u32 + part * PART_BITS;
        let amount = u64::from(digits) << (position & ((1 << bins.spacing_bits) - 1));
        if digits != 0 {
            let bin = (position >> bins.spacing_bits) * slots.count + slot;
            cache.add(bin, if negative { amount.wrapping_neg() } else { amount });
        }
    }
}

#[inline(always)]
pub fn deposit<W: Word>(parameter: &Scatter) {
    const LOADS: usize = DEPOSIT_BLOCK.loads as usize;
    let &Scatter { terms, count, strides, lines_first, keys, slots, .. } = parameter;
    let (found, cache) =
        (hardware::load::<u32>(parameter.verdict), Cache::new(parameter.bins.address));
    // Only a slot that starts as -0 can end so.
    let wanted =
        Flags(if found == verdict::NEGATIVE_ZERO { !0 } else { !Flags::ZERO_IS_POSITIVE.0 });
    let inner = if lines_first { slots.lines } else { count as u32 / slots.lines };
    let share = count.div_ceil(LOADS as u64);
    for first in grid::share(share, DEPOSIT_BLOCK.threads) {
        let exists = |load: usize| first + load as u64 * share < count;
        let loaded: [(W, u32, u32); LOADS] = core::array::from_fn(
            #[inline(always)]
            |load| {
                let number = first + load as u64 * share;
                let (term, line) = match (slots.lines, lines_first) {
                    (1, _) => (number, 0),
                    (_, true) => ((number as u32 / inner).into(), number as u32 % inner),
                    (_, false) => ((number as u32 % inner).into(), number as u32 / inner),
                };
                let offset = (i64::from(line) * strides[0]).wrapping_add(term as i64 * strides[1]);
                let code = load_or_zero(exists(load), terms.wrapping_add_signed(offset));
                (code, keys.short(exists(load), term), line)
            },
        );
        for (load, &(code, key, line)) in loaded.iter().enumerate() {
            if exists(load) {
                add_term(parameter, &cache, wanted, key * slots.lines + line, code);
            }
        }
    }
    cache.flush();
}

#[inline(always)]
pub fn round(parameter: &Scatter) {
    const LOADS: usize = ROUND_BLOCK.loads as usize;
    let &Scatter { input, bins, slots, .. } = parameter;
    let slot = hardware::block_index() * ROUND_BLOCK.threads + hardware::thread_index();
    if slot >= slots.count {
        return;
    }
    let ([initial, result], size) = (slots.addresses(slot), input.size().min(8));
    let word =
        |bin: u32| bins.address + 8 * u64::from(bin.wrapping_mul(slots.count).wrapping_add(slot));
    let last: u64 = hardware::load(word(bins.words(input) - 1));
    let (found, initial): (u32, u64) =
        (hardware::load(parameter.verdict), Packet::load(initial, size).lane(0));
    if found == verdict::FAULT {
        return;
    }
    let Encoding::Float(format) = input else {
        return Packet::of(initial.wrapping_add(last)).store(result, size);
    };
    let mut sum = ThreadSum::new(bins.span, hardware::thread_index(), ROUND_BLOCK.threads);
    sum.flags = Flags((0..4).map(|flag| (last >> (8 * flag) & 1) as u32 * (1 << flag)).sum());
    if !matches!(format.decode(initial), Value::Finite(Real { negative: true, significand: 0, .. }))
    {
        sum.flags |= Flags::ZERO_IS_POSITIVE;
    }
    sum.add(format.decode(initial));
    let mut first = 0;
    while first < bins.count {
        let totals: [u64; LOADS] = core::array::from_fn(|load| {
            let bin = first + load as u32;
            load_or_zero(bin < bins.count, word(bin))
        });
        for (load, &total) in totals.iter().enumerate() {
            let (bin, total) = (first + load as u32, total.cast_signed());
            let exponent = bins.span.lowest + (bin << bins.spacing_bits) as i32;
            if total != 0 {
                sum.total.add(Real {
                    negative: total < 0,
                    significand: total.unsigned_abs(),
                    exponent,
                });
            }
        }
        first += LOADS as u32;
    }
    sum.write(input, result);
}
