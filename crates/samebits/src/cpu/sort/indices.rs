//! Sorting a row whose indices are wanted.
//!
//! Each key goes above its index in one integer, so no two are equal and any sort is stable. Where
//! the whole key does not fit, those that tie in its leading bits are sorted again by the rest.

use samebits_core::Word;

use super::Room;
use super::quicksort::{self, Key};
use super::row::Row;
use crate::Result;
use crate::cpu::Cpu;

pub fn run<W: Word>(cpu: Cpu, row: &mut Row<W>, room: &mut Room) -> Result<()> {
    let index_bits = row.plan.len.next_power_of_two().ilog2().max(1);
    if W::BITS + index_bits <= 32 {
        packed::<W, u32>(cpu, row, index_bits, room)
    } else {
        packed::<W, u64>(cpu, row, index_bits, room)
    }
}

fn packed<W: Word, K: Key>(
    cpu: Cpu,
    row: &mut Row<W>,
    index_bits: u32,
    room: &mut Room,
) -> Result<()> {
    let (len, kept, mask) = (row.plan.len, row.plan.kept, !(!K::ZERO << index_bits));
    let at_top = |key: W| K::truncate(key.extend()) << <K as Word>::BITS.saturating_sub(W::BITS);
    let items = room.words::<K>(len + quicksort::padding(len))?;
    items[len..].fill(!K::ZERO);
    row.read(cpu, &mut items[..len], move |key, index| {
        at_top(key) & !mask | K::truncate(index as u64)
    });
    quicksort::sort(cpu, items, len);

    let (items, index_of) = (&mut items[..len], move |item: K| (item & mask).extend());
    let is_whole = W::BITS + index_bits <= <K as Word>::BITS;
    if !is_whole {
        break_ties(cpu, items, index_bits, <K as Word>::BITS - index_bits, &|index| {
            at_top(row.plan.key.of(row.code(index)))
        });
    }
    row.write_indices(cpu, &items[..kept], index_of);
    if row.plan.sizes[1] != 0 && is_whole {
        let key_of =
            |item: K| W::truncate((item >> <K as Word>::BITS.saturating_sub(W::BITS)).extend());
        row.write_values(cpu, &items[..kept], key_of);
        row.restore_nans(row.count_nans(items, key_of));
    } else if row.plan.sizes[1] != 0 {
        row.write_named(cpu, &items[..kept], index_of);
    }
    Ok(())
}

/// Finishes sorting `items`, which are in the order of the first `used` bits of their keys.
fn break_ties<K: Key>(
    cpu: Cpu,
    items: &mut [K],
    index_bits: u32,
    used: u32,
    key: &impl Fn(usize) -> K,
) {
    let mask = !(!K::ZERO << index_bits);
    for tied in items.chunk_by_mut(|&a, &b| a ^ b <= mask).filter(|tied| tied.len() > 1) {
        tied.iter_mut().for_each(|item| {
            *item = key((*item & mask).extend() as usize) << used & !mask | *item & mask
        });
        if !tied.is_sorted() {
            quicksort::sort(cpu, tied, tied.len());
        }
        if used + <K as Word>::BITS - index_bits < <K as Word>::BITS {
            break_ties(cpu, tied, index_bits, used + <K as Word>::BITS - index_bits, key);
        }
    }
}
