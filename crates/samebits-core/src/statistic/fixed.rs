//! Fixed-point numbers of any length, wherever their limbs are kept.

use core::ops::Range;

use crate::{DIGIT_BITS, Encoding, Real, split_limb};

/// A row of limbs, least significant first; see [`split_limb`].
pub trait Limbs {
    /// How many there are.
    fn count(&self) -> u32;
    /// Reads a limb.
    fn get(&self, index: u32) -> i64;
    /// Writes a limb.
    fn set(&mut self, index: u32, limb: i64);
}

impl Limbs for &mut [i64] {
    #[inline(always)]
    fn count(&self) -> u32 {
        self.len() as u32
    }

    #[inline(always)]
    fn get(&self, index: u32) -> i64 {
        self[index as usize]
    }

    #[inline(always)]
    fn set(&mut self, index: u32, limb: i64) {
        self[index as usize] = limb;
    }
}

/// The limbs that hold any total of some kind.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Span {
    /// The first limb weighs 2 to this power, a multiple of 32.
    pub lowest: i32,
    /// The number of limbs.
    pub limbs: u32,
}

impl Span {
    /// For a sum of fewer than 2^63 elements, with its sign.
    #[inline(always)]
    pub const fn of_values(encoding: Encoding) -> Self {
        let (unit, top) = match encoding {
            Encoding::Float(format) => {
                (format.min_exponent() - format.mantissa_bits as i32, format.max_exponent() + 1)
            }
            _ => (0, 8 * encoding.size() as i32),
        };
        let lowest = unit & -(DIGIT_BITS as i32);
        Self { lowest, limbs: ((top + 64 - lowest) as u32).div_ceil(DIGIT_BITS) }
    }

    /// For the product of two such totals.
    #[inline(always)]
    pub const fn squared(self) -> Self {
        Self { lowest: 2 * self.lowest, limbs: 2 * self.limbs }
    }
}

/// An exact number. It takes 2^29 additions between [carries](Fixed::carry).
pub struct Fixed<L> {
    /// The limbs.
    pub limbs: L,
    /// The first limb weighs 2 to this power, a multiple of 32.
    pub lowest: i32,
}

impl<L: Limbs> Fixed<L> {
    /// Adds `term`, whose last digit must weigh no less than the first limb.
    #[inline(always)]
    pub fn add(&mut self, term: Real) {
        let position = (term.exponent - self.lowest) as u32;
        let shifted = u128::from(term.significand) << (position % DIGIT_BITS);
        for part in 0..3 {
            let (index, digit) =
                (position / DIGIT_BITS + part, (shifted >> (part * DIGIT_BITS)) as u32);
            if digit != 0 && index < self.limbs.count() {
                let digit = i64::from(digit);
                self.add_to_limb(index, if term.negative { -digit } else { digit });
            }
        }
    }

    /// Adds the product of `a` and `b`.
    #[inline(always)]
    pub fn add_product(&mut self, a: Real, b: Real) {
        let product = u128::from(a.significand) * u128::from(b.significand);
        let (negative, exponent) = (a.negative != b.negative, a.exponent + b.exponent);
        self.add(Real { negative, significand: product as u64, exponent });
        if product >> 64 != 0 {
            self.add(Real {
                negative,
                significand: (product >> 64) as u64,
                exponent: exponent + 64,
            });
        }
    }

    /// Adds `other` × `factor`, which must fit, and leaves `other` as the magnitude of that.
    #[inline(always)]
    pub fn add_times(&mut self, other: &mut Fixed<impl Limbs>, factor: u64) {
        let negative = other.take_magnitude(factor);
        for index in other.used() {
            self.add(Real { negative, ..other.digit(index) });
        }
    }

    /// Adds to one limb.
    #[inline(always)]
    pub fn add_to_limb(&mut self, index: u32, added: i64) {
        self.limbs.set(index, self.limbs.get(index).wrapping_add(added));
    }

    /// Makes every limb but the last a digit, so that equal numbers have equal limbs.
    #[inline(always)]
    pub fn carry(&mut self) {
        let mut carry = 0;
        for index in 0..self.limbs.count() {
            let limb = self.limbs.get(index).wrapping_add(carry);
            let digit;
            (digit, carry) = split_limb(limb);
            self.limbs.set(index, if index + 1 == self.limbs.count() { limb } else { digit });
        }
    }

    /// The limbs from the lowest that is not zero to the highest.
    #[inline(always)]
    pub fn used(&self) -> Range<u32> {
        let (mut start, mut end) = (0, self.limbs.count());
        while end > 0 && self.limbs.get(end - 1) == 0 {
            end -= 1;
        }
        while start < end && self.limbs.get(start) == 0 {
            start += 1;
        }
        start..end
    }

    /// Becomes the digits of its magnitude times `factor`, and returns whether it was negative.
    #[inline(always)]
    pub fn take_magnitude(&mut self, factor: u64) -> bool {
        let used = self.used();
        let negative =
            used.clone().fold(0, |carry, index| split_limb(carry + self.limbs.get(index)).1) < 0;
        let mut scaling = crate::finish::Scaling::new(negative, factor);
        let mut index = used.start;
        while index < self.limbs.count() && (index < used.end || scaling.has_more()) {
            self.limbs.set(index, scaling.digit(self.limbs.get(index)).into());
            index += 1;
        }
        negative
    }

    /// What a limb of a magnitude is worth.
    #[inline(always)]
    pub fn digit(&self, index: u32) -> Real {
        Real {
            negative: false,
            significand: self.limbs.get(index).cast_unsigned(),
            exponent: self.lowest + (index * DIGIT_BITS) as i32,
        }
    }
}
