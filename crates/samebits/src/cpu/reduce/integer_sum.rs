//! The exact sum of a slice of integers.

use fearless_simd::{Level, dispatch};
use samebits_core::{Encoding, ExactSum, Flags, Word};

use crate::cpu::memory::{with_word, words};

/// So few elements cannot overflow the partial sums below.
const BLOCK_BYTES: usize = 1 << 16;

/// Adds the elements in `bytes` to `sum`.
pub fn add(level: Level, encoding: Encoding, bytes: &[u8], sum: &mut ExactSum) {
    // Flipping the sign bit adds its weight and leaves an unsigned number.
    let sign = encoding.sign_mask();
    let excess = i128::from(sign) * (bytes.len() / encoding.size()) as i128;
    let mut total = -excess;
    for block in bytes.chunks(BLOCK_BYTES) {
        total += dispatch!(level, _ => match encoding {
            Encoding::Bool => unsigned_sum::<u8>(block, |code| code.min(1)),
            _ => with_word!(encoding.size(), W => unsigned_sum(block, |code: W| code ^ W::truncate(sign))),
        });
    }
    sum.flags |= Flags::ZERO_IS_POSITIVE;
    sum.add_scaled((total as u64).into(), 0);
    sum.add_scaled(total >> 64, 64);
}

/// Sums in the narrowest lanes that hold the result.
#[inline(always)]
fn unsigned_sum<W: Word>(block: &[u8], term: impl Fn(W) -> W) -> i128 {
    let (mut narrow, mut wrapped, mut upper) = (0_u32, 0_u64, 0_u64);
    for code in words::<W>(block) {
        let term = term(code).extend();
        if W::BITS <= 16 {
            narrow = narrow.wrapping_add(term as u32);
        } else {
            wrapped = wrapped.wrapping_add(term);
            upper = upper.wrapping_add(term >> 32);
        }
    }
    i128::from(narrow) + i128::from(wrapped.wrapping_sub(upper << 32)) + (i128::from(upper) << 32)
}
