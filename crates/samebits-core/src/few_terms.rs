//! Exact sums of a few terms, for threads that have no room for limbs.

use core::ops::Range;

use crate::{DIGIT_BITS, Finish, Flags, Real, Value};

/// Beyond the exponent of any term.
const FAR: i32 = 1 << 16;

/// Limbs that are each added up from all terms when they are read.
#[derive(Clone)]
struct LazyLimbs<T> {
    term: T,
    count: u32,
    /// The exponents of the limbs that are left.
    exponents: Range<i32>,
}

impl<T: Fn(u32) -> Value> Iterator for LazyLimbs<T> {
    type Item = i64;

    #[inline(always)]
    fn next(&mut self) -> Option<i64> {
        if self.exponents.is_empty() {
            return None;
        }
        let mut limb = 0;
        for index in 0..self.count {
            if let Value::Finite(real) = (self.term)(index) {
                let shift = real.exponent - self.exponents.start;
                let shifted = real.significand.unbounded_shl(shift as u32)
                    | real.significand.unbounded_shr(-shift as u32);
                let digit = i64::from(shifted as u32);
                limb += if real.negative { -digit } else { digit };
            }
        }
        self.exponents.start += DIGIT_BITS as i32;
        Some(limb)
    }
}

/// The [code](Finish::code) of a float result from `count` terms.
#[inline(always)]
pub fn finish_few(finish: &Finish, count: u32, term: impl Fn(u32) -> Value + Copy) -> Option<u64> {
    let (mut flags, mut lowest, mut highest) = (Flags::default(), FAR, -FAR);
    for index in 0..count {
        let value = term(index);
        flags |= Flags::of(value);
        if let Value::Finite(Real { significand: 1.., exponent, .. }) = value {
            (lowest, highest) = (lowest.min(exponent), highest.max(exponent));
        }
    }
    let exponents = lowest..highest + u64::BITS as i32;
    finish.code(LazyLimbs { term, count, exponents }, lowest, flags)
}
