//! The highest rank in a slice of any type: its minimum or maximum, or what a search finds.

use fearless_simd::{Level, dispatch};
use samebits_core::{Bounds, Extreme, Search, Word};

use crate::cpu::memory::{with_word, words};

/// The highest rank among the elements of `size` bytes in `bytes`.
pub fn of_extreme(level: Level, extreme: &Extreme, size: usize, bytes: &[u8]) -> u64 {
    dispatch!(level, _ => match extreme.bits() {
        4 => extreme.rank(&bounds::<u8>(bytes, 4)),
        6 => extreme.rank(&bounds::<u8>(bytes, 2)),
        _ => with_word!(size, W => extreme.rank(&bounds::<W>(bytes, 0))),
    })
}

/// Like [`of_extreme`].
pub fn of_search(level: Level, search: Search, size: usize, bytes: &[u8]) -> u64 {
    dispatch!(level, _ => with_word!(size, W => {
        // With a zero that it can see, the compiler skips those steps, and then cannot use SIMD.
        let (search, zero, mut best) = (search, std::hint::black_box(W::ZERO), W::ZERO);
        for word in words::<W>(bytes) {
            best = best.max(if search.finds(word) { search.rank(word) } else { zero });
        }
        best.extend()
    }))
}

/// The compiler turns this loop into four SIMD instructions for each load.
#[inline(always)]
fn bounds<W: Word>(bytes: &[u8], unused_bits: u32) -> Bounds<W> {
    let mut bounds = Bounds::default();
    for word in words::<W>(bytes) {
        bounds.add(word << unused_bits);
    }
    bounds
}
