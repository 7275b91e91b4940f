//! A sum that is never rounded.
//!
//! The sum is a fixed-point number in *limbs*. Each limb is an `i64` that weighs 2^32 times the one
//! before, so its upper half absorbs carries and most additions need not pass them on.

use crate::statistic::Fixed;
use crate::{Finish, Value};

/// log2 of the ratio between the weights of neighbouring limbs.
pub const DIGIT_BITS: u32 = 32;

/// A limb as its own digit, in `0..2^32`, and its carry into the next limb.
#[inline(always)]
pub const fn split_limb(limb: i64) -> (i64, i64) {
    (limb as u32 as i64, limb >> DIGIT_BITS)
}

/// What a sum knows of its terms besides their finite total. Flags merge by bitwise or.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags(pub u32);

impl Flags {
    /// A term was NaN.
    pub const NAN: Self = Self(1);
    /// A term was +infinity.
    pub const POSITIVE_INFINITY: Self = Self(2);
    /// A term was -infinity.
    pub const NEGATIVE_INFINITY: Self = Self(4);
    /// A total of zero is +0. Finite terms with a clear sign must set this, and -0 must not.
    pub const ZERO_IS_POSITIVE: Self = Self(8);

    /// The flags of one term.
    #[inline(always)]
    pub const fn of(term: Value) -> Self {
        match term {
            Value::Nan => Self::NAN,
            Value::Infinite { negative: false } => Self::POSITIVE_INFINITY,
            Value::Infinite { negative: true } => Self::NEGATIVE_INFINITY,
            Value::Finite(real) if real.negative => Self(0),
            Value::Finite(_) => Self::ZERO_IS_POSITIVE,
        }
    }

    /// The flags of the term `a` × `b`.
    #[inline(always)]
    pub const fn of_product(a: Value, b: Value) -> Self {
        /// The product of two of these has the kind and sign of the true one.
        #[inline(always)]
        const fn shortened(value: Value) -> Value {
            match value {
                Value::Finite(real) => {
                    Value::integer(real.negative, (real.significand != 0) as u64)
                }
                other => other,
            }
        }
        Self::of(shortened(a).times(shortened(b)))
    }

    /// Whether `flag` is set.
    #[inline(always)]
    pub const fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    /// The sum, if the flags decide it.
    #[inline(always)]
    pub const fn non_finite(self) -> Option<Value> {
        match (
            self.has(Self::NAN),
            self.has(Self::POSITIVE_INFINITY),
            self.has(Self::NEGATIVE_INFINITY),
        ) {
            (false, false, false) => None,
            (true, _, _) | (_, true, true) => Some(Value::Nan),
            (_, _, negative) => Some(Value::Infinite { negative }),
        }
    }
}

impl core::ops::BitOrAssign for Flags {
    #[inline(always)]
    fn bitor_assign(&mut self, other: Self) {
        self.0 |= other.0;
    }
}

/// The last bit of the smallest `f64`, rounded down so that integers start at a limb.
const LOWEST_EXPONENT: i32 = -1088;
/// Enough for 2^64 of the largest `f64`.
const LIMBS: usize = (1024 + 64 - LOWEST_EXPONENT) as usize / DIGIT_BITS as usize;
/// An addition moves a limb by less than 2^32, so this many keep it below 2^61.
const ADDITIONS_BETWEEN_CARRIES: u32 = 1 << 28;

/// The exact sum of up to 2^63 terms of any element type.
#[derive(Clone, Debug)]
pub struct ExactSum {
    limbs: [i64; LIMBS],
    additions: u32,
    /// What the terms were besides finite.
    pub flags: Flags,
}

impl Default for ExactSum {
    #[inline]
    fn default() -> Self {
        Self { limbs: [0; LIMBS], additions: 0, flags: Flags::default() }
    }
}

impl ExactSum {
    /// Adds one term.
    #[inline]
    pub fn add(&mut self, term: Value) {
        self.flags |= Flags::of(term);
        if let Value::Finite(real) = term {
            let magnitude = i128::from(real.significand);
            self.add_scaled(if real.negative { -magnitude } else { magnitude }, real.exponent);
        }
    }

    /// Adds `multiple` × 2^`exponent` and leaves the flags alone. `multiple` must be less than 2^64
    /// in magnitude, and `exponent` that of a bit of some finite `f64`, up to 1000.
    #[inline]
    pub fn add_scaled(&mut self, multiple: i128, exponent: i32) {
        let position = (exponent - LOWEST_EXPONENT) as u32;
        let shifted = multiple << (position % DIGIT_BITS);
        let limbs = &mut self.limbs[(position / DIGIT_BITS) as usize..][..3];
        limbs[0] += i64::from(shifted as u32);
        limbs[1] += i64::from((shifted >> DIGIT_BITS) as u32);
        limbs[2] += (shifted >> (2 * DIGIT_BITS)) as i64;
        self.additions += 1;
        if self.additions == ADDITIONS_BETWEEN_CARRIES {
            self.carry();
        }
    }

    /// Adds all the terms of `other`.
    pub fn merge(&mut self, other: &Self) {
        for (limb, added) in self.limbs.iter_mut().zip(other.limbs) {
            *limb += added;
        }
        self.flags |= other.flags;
        self.carry();
    }

    #[cold]
    fn carry(&mut self) {
        self.total().carry();
        self.additions = 0;
    }

    /// The total of the finite terms.
    #[inline]
    pub fn total(&mut self) -> Fixed<&mut [i64]> {
        Fixed { limbs: &mut self.limbs, lowest: LOWEST_EXPONENT }
    }

    /// The code of the result; see [`Finish::code`].
    pub fn finish(&self, finish: &Finish) -> Option<u64> {
        let end = self.limbs.iter().rposition(|&limb| limb != 0).map_or(0, |last| last + 1);
        let start = self.limbs[..end].iter().position(|&limb| limb != 0).unwrap_or(0);
        let exponent = LOWEST_EXPONENT + (start as u32 * DIGIT_BITS) as i32;
        finish.code(self.limbs[start..end].iter().copied(), exponent, self.flags)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DType;

    #[test]
    fn carries_before_a_limb_overflows() {
        let terms = 9 * u64::from(ADDITIONS_BETWEEN_CARRIES);
        let mut sum = ExactSum::default();
        for _ in 0..terms {
            sum.add_scaled(u32::MAX.into(), 0);
        }
        let finish = Finish { output: DType::F64.encoding(), multiplier: 1, divisor: terms };
        assert_eq!(sum.finish(&finish), Some(f64::from(u32::MAX).to_bits()));
    }
}
