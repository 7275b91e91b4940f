//! From the limbs of an exact sum to the bits of a result.

use crate::{DIGIT_BITS, Encoding, Flags, Overflow, Real, Value, split_limb};

/// The result is sum × `multiplier` / `divisor`: rounded once to a float, or wrapped to an integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Finish {
    /// The type of the result. An integer type needs integer terms and a `divisor` of 1.
    pub output: Encoding,
    /// How often each term counts. Zero stands for a sum of no terms, which is +0.
    pub multiplier: u64,
    /// The count of a mean, or 1. Zero gives NaN.
    pub divisor: u64,
}

impl Finish {
    /// The code of the result, or `None` if that is NaN and the output type has no NaN.
    ///
    /// `limbs` start with the least significant, which weighs 2^`exponent`. Each is below 2^62 in
    /// magnitude.
    #[inline(always)]
    pub fn code(
        &self,
        limbs: impl Iterator<Item = i64> + Clone,
        exponent: i32,
        flags: Flags,
    ) -> Option<u64> {
        let Encoding::Float(format) = self.output else {
            let wrapped = wrap(limbs, exponent).wrapping_mul(self.multiplier);
            return Some(wrapped & self.output.used_bits());
        };
        let value = match flags.non_finite() {
            _ if self.divisor == 0 => Value::Nan,
            Some(value) => value,
            None => match Leading::of(limbs, exponent, self.multiplier) {
                Some(leading) => Value::Finite(leading.divide(self.divisor)),
                None => Value::zero(self.multiplier != 0 && !flags.has(Flags::ZERO_IS_POSITIVE)),
            },
        };
        let representable = !matches!(value, Value::Nan) || format.nan().is_some();
        representable.then_some(format.encode(value, Overflow::NonFinite))
    }
}

/// An integer sum modulo 2^64.
#[inline(always)]
fn wrap(limbs: impl Iterator<Item = i64>, exponent: i32) -> u64 {
    let (mut total, mut position) = (0_u64, exponent);
    for limb in limbs {
        total = total.wrapping_add(limb.cast_unsigned().unbounded_shl(position as u32));
        position += DIGIT_BITS as i32;
    }
    total
}

/// At least the leading 64 bits of the quotient of a 128-bit `numerator`, with zeros after them.
/// A GPU divides 128 bits one at a time, so a small divisor takes two short divisions.
#[inline(always)]
fn leading_quotient(numerator: u128, divisor: u64) -> u128 {
    if divisor >> DIGIT_BITS != 0 {
        return numerator / u128::from(divisor);
    }
    let (top, next) = ((numerator >> 64) as u64, numerator as u64 >> DIGIT_BITS);
    let (high, low) = (top / divisor, ((top % divisor) << DIGIT_BITS | next) / divisor);
    u128::from(high) << 64 | u128::from(low) << DIGIT_BITS
}

/// Turns limbs, least significant first, into the digits of their magnitude times a factor.
pub(crate) struct Scaling {
    negative: bool,
    factor: u64,
    carry: i64,
    product_carry: u64,
}

impl Scaling {
    #[inline(always)]
    pub fn new(negative: bool, factor: u64) -> Self {
        Self { negative, factor, carry: 0, product_carry: 0 }
    }

    #[inline(always)]
    pub fn digit(&mut self, limb: i64) -> u32 {
        let digit;
        (digit, self.carry) =
            split_limb(if self.negative { self.carry - limb } else { self.carry + limb });
        let product =
            u128::from(digit as u32) * u128::from(self.factor) + u128::from(self.product_carry);
        self.product_carry = (product >> DIGIT_BITS) as u64;
        product as u32
    }

    /// Whether there are digits beyond the last limb.
    #[inline(always)]
    pub fn has_more(&self) -> bool {
        self.carry != 0 || self.product_carry != 0
    }
}

/// The leading digits of a number: 160 bits, and whether any below them are set.
#[derive(Clone, Copy, Default)]
struct Leading {
    negative: bool,
    upper: u128,
    lower: u32,
    inexact: bool,
    /// The weight of the last bit of `upper`.
    exponent: i32,
}

impl Leading {
    /// The leading digits of `limbs` × `multiplier`, unless that is zero.
    #[inline(always)]
    fn of(
        mut limbs: impl Iterator<Item = i64> + Clone,
        exponent: i32,
        multiplier: u64,
    ) -> Option<Self> {
        let mut carry = 0;
        for limb in limbs.clone() {
            carry = split_limb(carry + limb).1;
        }
        let negative = carry < 0;
        let mut window = Self { negative, exponent: exponent - 128, ..Self::default() };
        let mut leading = window;
        let mut scaling = Scaling::new(negative, multiplier);
        while let Some(limb) = limbs.next().or(scaling.has_more().then_some(0)) {
            let digit = scaling.digit(limb);
            window.push(digit);
            if digit != 0 {
                leading = window;
            }
        }
        (leading.upper != 0).then_some(leading)
    }

    /// Takes in the next higher digit.
    #[inline(always)]
    fn push(&mut self, digit: u32) {
        self.inexact |= self.lower != 0;
        self.lower = self.upper as u32;
        self.upper = (self.upper >> DIGIT_BITS) | (u128::from(digit) << (128 - DIGIT_BITS));
        self.exponent += DIGIT_BITS as i32;
    }

    /// The quotient, rounded to odd. The numerator has 128 bits, so the quotient has 64 or more.
    #[inline(always)]
    fn divide(self, divisor: u64) -> Real {
        let spare = ((self.upper >> (128 - DIGIT_BITS)) as u32).leading_zeros();
        let lower = u64::from(self.lower) << spare;
        let mut digits = (self.upper << spare) | u128::from(lower >> DIGIT_BITS);
        let mut inexact = self.inexact || lower as u32 != 0;
        if divisor > 1 {
            let quotient = leading_quotient(digits, divisor);
            inexact |= quotient * u128::from(divisor) != digits;
            digits = quotient;
        }
        Real::from_wide(self.negative, digits, self.exponent - spare as i32, inexact)
    }
}
