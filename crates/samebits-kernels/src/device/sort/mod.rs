//! Sorting: networks for short rows, radix passes and counting for long ones, and selections for top-k.

mod counting;
mod network;
mod radix;
mod select;
mod tournament;

pub use counting::{ends, fill, histogram};
pub use network::network;
pub use radix::{count, scan_counts, scatter};
use samebits_core::Word;
pub use select::select;
pub use tournament::tournament;

use super::memory::{Packet, load_or_zero};
use super::{grid, hardware};
use crate::launch::axes::FastAxes;
use crate::launch::sort::{GATHER_BLOCK, Gather, Rows};

/// The address of element number `index`.
#[inline(always)]
fn element(start: u64, stride: i64, index: u64) -> u64 {
    start.wrapping_add_signed(stride.wrapping_mul(index.cast_signed()))
}

/// The key at each item's `index` in the row at `start`, or anything where that is not `wanted`.
#[inline(always)]
fn load_keys<K: Word, const COUNT: usize>(
    rows: &Rows,
    start: u64,
    wanted: impl Fn(usize) -> bool,
    index: impl Fn(usize) -> u64,
) -> [K; COUNT] {
    #[inline(always)]
    fn of_width<W: Word, K: Word, const COUNT: usize>(
        rows: &Rows,
        wanted: impl Fn(usize) -> bool,
        address: impl Fn(usize) -> u64,
    ) -> [K; COUNT] {
        core::array::from_fn(|item| load_or_zero::<W>(wanted(item), address(item)))
            .map(|code| K::truncate(rows.key.of(code).extend()))
    }
    let address = |item| element(start, rows.strides[0], index(item));
    match rows.sizes[0] {
        1 => of_width::<u8, K, COUNT>(rows, wanted, address),
        2 => of_width::<u16, K, COUNT>(rows, wanted, address),
        8 if K::BITS == 64 => of_width::<u64, K, COUNT>(rows, wanted, address),
        _ => of_width::<u32, K, COUNT>(rows, wanted, address),
    }
}

/// Writes the element at `index`, and that index, to `place` in the outputs of the row at `starts`.
#[inline(always)]
fn store_sorted(rows: &Rows, [input, values, indices]: [u64; 3], index: u64, place: u64) {
    let size = rows.sizes[0].min(8) as usize;
    if rows.sizes[1] != 0 {
        let code: u64 = Packet::load(element(input, rows.strides[0], index), size).lane(0);
        let clean = if size == 1 { rows.key.code(rows.key.rank(code as u8)).into() } else { code };
        Packet::of(clean).store(element(values, rows.strides[1], place), size);
    }
    store_index(rows, element(indices, rows.strides[2], place), index);
}

#[inline(always)]
pub fn gather(parameter: &Gather, fast: &FastAxes) {
    let size = parameter.size.min(8);
    for number in grid::share(parameter.elements.count, GATHER_BLOCK.threads) {
        let [row, index, target] = parameter.elements.slice(fast, number);
        let code =
            Packet::load(element(row, parameter.stride, hardware::load(index)), size).lane(0);
        Packet::of(parameter.order.clean(code)).store(target, size);
    }
}

/// Writes an index to the output, if that is wanted.
#[inline(always)]
fn store_index(rows: &Rows, address: u64, index: u64) {
    match rows.sizes[2] {
        0 => {}
        4 => hardware::store(address, index as u32),
        _ => hardware::store(address, index),
    }
}
