//! Sums of integers, or of their products, modulo 2^64.

use crate::{Encoding, Word};

/// A sum that wraps in an integer output.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Wrapping {
    sign: u64,
    largest_code: u64,
    repeats: u64,
    initial: u64,
}

impl Wrapping {
    /// The sum of `input` terms that each count `repeats` times, and of `initial`.
    pub fn new(input: Encoding, repeats: u64, initial: u64) -> Self {
        let largest_code = if input == Encoding::Bool { 1 } else { input.used_bits() };
        Self { sign: input.sign_mask(), largest_code, repeats, initial }
    }

    /// The value of `code`.
    #[inline(always)]
    pub fn term<W: Word>(&self, code: W) -> u64 {
        match W::BITS {
            64 => code.extend(),
            32 => (code ^ W::truncate(self.sign)).extend().wrapping_sub(self.sign),
            _ => {
                let code =
                    if W::BITS == 8 { code.min(W::truncate(self.largest_code)) } else { code };
                i64::from((code ^ W::truncate(self.sign)).extend() as i32 - self.sign as i32)
                    .cast_unsigned()
            }
        }
    }

    /// The result, of which the output takes the low bits.
    #[inline(always)]
    pub fn code(&self, total: u64) -> u64 {
        total.wrapping_mul(self.repeats).wrapping_add(self.initial)
    }
}
