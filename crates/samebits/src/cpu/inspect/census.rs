//! Counting special values and finding the extremes, in one pass.

use fearless_simd::{Level, dispatch};
use samebits_core::{Order, Word};

use super::{count, with_lanes};
use crate::cpu::memory::words;
use crate::cpu::{Cpu, pieces};
use crate::inspect::Census;
use crate::{DType, Format};

/// The most elements that 16-bit lanes count at once.
const BLOCK: usize = 1 << 15;

pub fn census(cpu: Cpu, dtype: DType, bytes: &[u8]) -> Census {
    let (level, size) = (cpu.simd().level(), dtype.size());
    let add = |census: &mut Census, positions: std::ops::Range<usize>| {
        for block in bytes[positions.start * size..positions.end * size].chunks(BLOCK * size) {
            census.merge(with_lanes!(size, of_block(level, dtype, block)));
        }
    };
    pieces::fold(cpu, bytes.len() / size, size, || Census::new(dtype), add, Census::merge)
}

#[inline(never)]
fn of_block<W: Word, L: Word>(level: Level, dtype: DType, block: &[u8]) -> Census {
    let (order, format) = (Order::<L>::new(dtype.encoding()), dtype.format());
    let (infinity, negative_zero) =
        (format.and_then(Format::infinity), format.and_then(Format::negative_zero));
    let constants = [
        format.map_or(0, Format::magnitude_mask),
        format.map_or(0, |format| (1 << format.mantissa_bits) - 1),
        infinity.unwrap_or(0),
        negative_zero.unwrap_or(0),
    ];
    let [nans, infinities, negative_zeros, subnormals, least, greatest] =
        dispatch!(level, _ => tally::<W, L>(order, constants.map(L::truncate), block))
            .map(L::extend);
    let has_numbers = nans < (block.len() / W::BYTES) as u64;
    Census {
        nans,
        infinities: infinity.map_or(0, |_| infinities),
        negative_zeros: negative_zero.map_or(0, |_| negative_zeros),
        subnormals,
        dtype,
        keys: if has_numbers { [least, greatest] } else { Census::new(dtype).keys },
    }
}

#[inline(always)]
fn tally<W: Word, L: Word>(order: Order<L>, constants: [L; 4], block: &[u8]) -> [L; 6] {
    let [magnitude_mask, largest_subnormal, infinity, negative_zero] = constants;
    let [mut nans, mut infinities, mut negative_zeros, mut subnormals] = [L::ZERO; 4];
    let (mut least, mut greatest) = (!L::ZERO, L::ZERO);
    for word in words::<W>(block) {
        let code = order.clean(L::truncate(word.extend()));
        let (magnitude, is_nan) = (code & magnitude_mask, order.is_nan(code));
        count(&mut nans, is_nan);
        count(&mut infinities, magnitude == infinity);
        count(&mut negative_zeros, code == negative_zero);
        count(&mut subnormals, magnitude.wrapping_sub(L::truncate(1)) < largest_subnormal);
        // A mask, since the compiler does not vectorize a minimum that is taken on a condition.
        let ignored = L::ZERO.wrapping_sub(L::truncate(is_nan.into()));
        least = least.min(order.key(code) | ignored);
        greatest = greatest.max(order.key(code) & !ignored);
    }
    [nans, infinities, negative_zeros, subnormals, least, greatest]
}
