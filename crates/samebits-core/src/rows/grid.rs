//! Sums that no order changes: each term is rounded to a multiple of one *unit*, and those are added
//! as integers.

use super::{Float, Unit};
use crate::Word;

/// A term in units, or a sum of up to [`Digits::MAX_TERMS`]: two digits in two's complement.
#[derive(Clone, Copy)]
pub struct Digits<F: Float> {
    /// Each is worth 2^[`Float::DIGIT_BITS`] units.
    pub high: F::Bits,
    /// Units.
    pub low: F::Bits,
    /// Whether a term that was checked is not a multiple of the unit.
    pub is_inexact: bool,
}

impl<F: Float> Digits<F> {
    /// The most terms in a sum.
    pub const MAX_TERMS: usize = 256;
    /// No term.
    pub const ZERO: Self = Self { high: F::Bits::ZERO, low: F::Bits::ZERO, is_inexact: false };

    /// The sum of both.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self {
            high: self.high.wrapping_add(other.high),
            low: self.low.wrapping_add(other.low),
            is_inexact: self.is_inexact | other.is_inexact,
        }
    }

    /// The same if it `counts`, and else no term, without a branch.
    #[inline(always)]
    pub fn only_if(self, counts: bool) -> Self {
        let mask = if counts { !F::Bits::ZERO } else { F::Bits::ZERO };
        Self { high: self.high & mask, low: self.low & mask, is_inexact: self.is_inexact & counts }
    }

    /// The two digits as signed integers.
    #[inline(always)]
    pub fn signed(self) -> [i64; 2] {
        let spare = 64 - F::Bits::BITS;
        let signed = |digit: F::Bits| (digit.extend() << spare).cast_signed() >> spare;
        [signed(self.high), signed(self.low)]
    }

    /// The same sum, with room for any number of terms.
    #[inline(always)]
    pub fn total(self) -> Total {
        Total::of_digits::<F>(self.signed(), self.is_inexact)
    }
}

/// The sum of a row's terms.
#[derive(Clone, Copy, Default)]
pub struct Total {
    /// In units.
    pub units: i128,
    /// See [`Digits::is_inexact`].
    pub is_inexact: bool,
}

impl Total {
    /// From sums of the high and the low [digits](Digits::signed).
    #[inline(always)]
    pub fn of_digits<F: Float>([high, low]: [i64; 2], is_inexact: bool) -> Self {
        Self { units: (i128::from(high) << F::DIGIT_BITS) + i128::from(low), is_inexact }
    }

    /// The sum of both. It wraps only for a row whose result is NaN anyway.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        Self {
            units: self.units.wrapping_add(other.units),
            is_inexact: self.is_inexact | other.is_inexact,
        }
    }
}

/// The multiples of a unit, for terms of up to two digits.
#[derive(Clone, Copy)]
pub(super) struct Grid<F> {
    /// log2 of the unit.
    pub unit: i32,
    coarse: F,
    fine: F,
}

impl<F: Float> Grid<F> {
    /// That of the smallest subnormal.
    pub const LEAST_UNIT: i32 = F::FORMAT.min_exponent() - F::FORMAT.mantissa_bits as i32;

    #[inline(always)]
    pub fn with_unit(unit: i32) -> Self {
        let unit = unit.max(Self::LEAST_UNIT);
        Self { unit, coarse: F::rounder(unit + F::DIGIT_BITS), fine: F::rounder(unit) }
    }

    /// For terms of up to 2^`top` in magnitude.
    #[inline(always)]
    pub fn up_to(top: i32) -> Self {
        Self::with_unit(top - 2 * F::DIGIT_BITS)
    }

    /// `high` is a rounded term plus `self.coarse`, and `rest` what that lacks.
    #[inline(always)]
    fn digits<const CHECKS: bool>(self, high: F, rest: F) -> Digits<F> {
        let low = rest + self.fine;
        Digits {
            high: high.to_bits().wrapping_sub(self.coarse.to_bits()),
            low: low.to_bits().wrapping_sub(self.fine.to_bits()),
            is_inexact: CHECKS && low - self.fine != rest,
        }
    }

    /// The nearest multiple. With `CHECKS`, it notes whether that differs.
    #[inline(always)]
    pub fn of<const CHECKS: bool>(self, term: F) -> Digits<F> {
        let high = term + self.coarse;
        self.digits::<CHECKS>(high, term - (high - self.coarse))
    }

    /// About `value`^2 + `small`, where `small` is at most 2^(1 - precision) of the square.
    #[inline(always)]
    pub fn of_square<U: Unit<F>>(self, value: F, small: Option<F>) -> Digits<F> {
        let high = U::fma(value, value, self.coarse);
        let rest = U::fma(value, value, self.coarse - high);
        self.digits::<false>(high, small.map_or(rest, |small| rest + small))
    }

    /// What [`Grid::of`] leaves out of `term`, which may be of any size.
    #[inline(always)]
    pub fn remainder(self, term: F) -> F {
        let bound = F::power(self.unit + F::PRECISION - 1);
        let rounder = if term < F::of(0.0) { -bound } else { bound };
        if term.abs() < bound { term - ((term + rounder) - rounder) } else { F::of(0.0) }
    }
}
