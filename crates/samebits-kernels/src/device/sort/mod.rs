//! Sorting: networks for short rows and top-k, radix passes for long rows, and counting.

mod counting;
mod network;
mod radix;

pub use counting::{ends, fill, histogram};
pub use network::network;
pub use radix::{count, scan_counts, scatter};

use super::memory::Packet;
use super::{grid, hardware};
use crate::launch::axes::FastAxes;
use crate::launch::sort::{GATHER_BLOCK, Gather, Rows};

/// The address of element number `index`.
#[inline(always)]
fn element(start: u64, stride: i64, index: u64) -> u64 {
    start.wrapping_add_signed(stride.wrapping_mul(index.cast_signed()))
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
