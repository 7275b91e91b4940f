//! Sorting a row when only its values are wanted. Equal keys are then equal elements, but for NaNs.

use std::mem::MaybeUninit;

use fearless_simd::dispatch;
use samebits_core::Word;

use super::Room;
use super::quicksort::{self, Key};
use super::row::{Row, in_parts};
use crate::Result;
use crate::cpu::Cpu;

/// Rows this long are sorted in their output.
const LONG_ROW: usize = 1 << 10;

pub fn run<W: Word>(cpu: Cpu, row: &mut Row<W>, room: &mut Room) -> Result<()> {
    match W::BITS {
        64 => by_keys::<W, u64>(cpu, row, room),
        _ => by_keys::<W, u32>(cpu, row, room),
    }
}

fn by_keys<W: Word, K: Key>(cpu: Cpu, row: &mut Row<W>, room: &mut Room) -> Result<()> {
    let (len, order, key_of) = (row.plan.len, row.plan.key, |key: K| W::truncate(key.extend()));
    let nans;
    if let Some(values) = row.values_in_place::<K>().filter(|_| len >= LONG_ROW) {
        // SAFETY: the output has `len` such words, and `read` writes them all.
        let keys = unsafe {
            row.read(cpu, std::slice::from_raw_parts_mut(values.cast(), len), |key, _| {
                MaybeUninit::new(K::truncate(key.extend()))
            });
            std::slice::from_raw_parts_mut(values, len)
        };
        quicksort::sort(cpu, keys, len);
        nans = row.count_nans(keys, key_of);
        in_parts(cpu, keys, |_, part| {
            dispatch!(cpu.simd().level(), _ => {
                let order = std::convert::identity(order);
                for key in part {
                    *key = K::truncate(order.code(order.place(key_of(*key))).extend());
                }
            })
        });
    } else {
        let keys = room.words::<K>(len + quicksort::padding(len))?;
        keys[len..].fill(!K::ZERO);
        row.read(cpu, &mut keys[..len], |key, _| K::truncate(key.extend()));
        quicksort::sort(cpu, keys, len);
        nans = row.count_nans(&keys[..len], key_of);
        row.write_values(cpu, &keys[..row.plan.kept], key_of);
    }
    row.restore_nans(nans);
    Ok(())
}
