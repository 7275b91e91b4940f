//! The bits of a statistic, from integers alone.

use super::{Fixed, Formula, Limbs, Span, Terms};
use crate::{DIGIT_BITS, Encoding, Finish, Flags, Format, Overflow, Real, Value};

/// All that a [`Formula`] needs to know of its terms.
pub struct Totals<L> {
    /// The sum of the finite values.
    pub values: Fixed<L>,
    /// The sum of the finite products, or of the squares of the values.
    pub products: Fixed<L>,
    /// The flags of the terms, or for deviations, of the values.
    pub flags: Flags,
    /// The number of NaNs that were left out.
    pub skipped: u64,
}

impl Formula {
    /// The spans that the values and the products of its [`Totals`] need.
    #[inline(always)]
    pub fn spans(&self) -> [Span; 2] {
        let values = Span::of_values(if self.has_initial {
            Encoding::Float(Format::F64)
        } else {
            self.input
        });
        match self.terms {
            Terms::Values => [values, Span::default()],
            Terms::Products => [Span::default(), values.squared()],
            Terms::Deviations => [values, values.squared()],
        }
    }

    /// The limbs of both spans.
    pub fn limbs(&self) -> usize {
        self.spans().iter().map(|span| span.limbs as usize).sum()
    }
}

impl<'a> Totals<&'a mut [i64]> {
    /// Totals without flags, whose values and then products are in [`Formula::limbs`] limbs.
    pub fn in_limbs(formula: &Formula, limbs: &'a mut [i64]) -> Self {
        let spans = formula.spans();
        let (values, products) = limbs.split_at_mut(spans[0].limbs as usize);
        Self {
            values: Fixed { limbs: values, lowest: spans[0].lowest },
            products: Fixed { limbs: products, lowest: spans[1].lowest },
            flags: Flags::default(),
            skipped: 0,
        }
    }
}

impl<L: Limbs> Totals<L> {
    /// Takes in the element `x`, and for products, `y`.
    #[inline(always)]
    pub fn add(&mut self, formula: &Formula, x: Value, y: Value) {
        let y = if formula.terms == Terms::Products { y } else { x };
        if formula.skips_nan && matches!(x, Value::Nan) {
            self.skipped += 1;
            return;
        }
        self.flags |=
            if formula.terms == Terms::Products { Flags::of_product(x, y) } else { Flags::of(x) };
        if let (Value::Finite(x), Value::Finite(y)) = (x, y) {
            if formula.terms != Terms::Products {
                self.values.add(x);
            }
            if formula.terms != Terms::Values {
                self.products.add_product(x, y);
            }
        }
    }

    /// The code of the result. Where the output lacks a NaN, that is [`super::UNREPRESENTABLE`].
    #[inline(always)]
    pub fn code(self, formula: &Formula) -> u64 {
        let Self { values, products, mut flags, skipped } = self;
        let (mut total, values) = match formula.terms {
            Terms::Values => (values, None),
            Terms::Products => (products, None),
            Terms::Deviations => (products, Some(values)),
        };
        if let Some(mut values) = values {
            // count × the sum of squares, less the square of the sum.
            values.take_magnitude(1);
            total.take_magnitude(formula.count);
            let used = values.used();
            for high in used.clone() {
                for low in used.clone() {
                    total.add_product(
                        Real { negative: true, ..values.digit(high) },
                        values.digit(low),
                    );
                }
            }
        }
        let negative = total.take_magnitude(formula.repeats);

        if let Encoding::Float(format) = formula.output
            && (formula.takes_root || formula.terms == Terms::Deviations)
        {
            let (divisor, exponent) = match formula.terms {
                Terms::Deviations => formula.scaled_degrees().unwrap_or((0, 0)),
                _ => (1, 0),
            };
            total.lowest -= exponent;
            let value = match flags.non_finite() {
                Some(_) if formula.terms == Terms::Deviations => Value::Nan,
                Some(value) => value,
                None => quotient(&total, divisor, formula.takes_root, format.mantissa_bits + 3),
            };
            return if matches!(value, Value::Nan) {
                formula.nan()
            } else {
                format.encode(value, Overflow::NonFinite)
            };
        }

        if formula.has_initial {
            flags |= Flags::of(formula.initial);
            if let Value::Finite(initial) = formula.initial {
                total.add(Real { negative: initial.negative != negative, ..initial.reduced() });
            }
        }
        let terms = formula.count - skipped;
        let finish = Finish {
            output: formula.output,
            multiplier: (terms != 0 || formula.has_initial).into(),
            divisor: if formula.averages { terms } else { 1 },
        };
        let used = total.used();
        let exponent = total.lowest + (used.start * DIGIT_BITS) as i32;
        let limbs = used.map(|index| total.limbs.get(index) * if negative { -1 } else { 1 });
        finish.code(limbs, exponent, flags).unwrap_or(formula.nan())
    }
}

/// The magnitude `digits` over `divisor`, or the square root of that, rounded to odd at `bits` bits.
#[inline(always)]
fn quotient(digits: &Fixed<impl Limbs>, divisor: u128, takes_root: bool, bits: u32) -> Value {
    let used = digits.used();
    match (used.is_empty(), divisor) {
        (true, 0) => return Value::Nan,
        (true, _) => return Value::zero(false),
        (false, 0) => return Value::Infinite { negative: false },
        _ => {}
    }
    let digit = |index: u32| digits.limbs.get(index) as u32;
    let lowest_set = (used.start * DIGIT_BITS + digit(used.start).trailing_zeros()) as i32;
    let mut position = (used.end * DIGIT_BITS - digit(used.end - 1).leading_zeros()) as i32;

    // Long division. A root needs twice the bits, and an even exponent.
    let (mut quotient, mut rest) = (0_u128, 0_u128);
    let enough = 1_u128 << (if takes_root { 2 * bits } else { bits } - 1);
    while quotient < enough || (takes_root && (position + digits.lowest) % 2 != 0) {
        position -= 1;
        let bit = if position < 0 {
            0
        } else {
            digit(position as u32 / DIGIT_BITS) >> (position as u32 % DIGIT_BITS) & 1
        };
        (quotient, rest) = (quotient << 1, rest << 1 | u128::from(bit));
        if rest >= divisor {
            (quotient, rest) = (quotient | 1, rest - divisor);
        }
    }
    let mut inexact = rest != 0 || lowest_set < position;
    let (mut significand, mut exponent) = (quotient as u64, position + digits.lowest);
    if takes_root {
        let square = |root: u64| u128::from(root) * u128::from(root);
        significand = (0..=bits).rev().fold(0, |root, bit| {
            if square(root | 1 << bit) <= quotient { root | 1 << bit } else { root }
        });
        inexact |= square(significand) != quotient;
        exponent /= 2;
    }
    Value::Finite(Real { negative: false, significand: significand | u64::from(inexact), exponent })
}
