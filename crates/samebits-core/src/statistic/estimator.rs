//! From an estimated sum to the bits of a result.

use super::estimate::{Divisor, Estimate};
use super::{FloatUnit, Formula, Interval, Terms};
use crate::{Cast, Encoding, Format, Overflow, Value, Word};

/// A [`Formula`] in `f64`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Estimator {
    /// What is estimated.
    pub formula: Formula,
    /// The most additions between a term and the total, with some to spare.
    pub(super) depth: f64,
    pub(super) count: Divisor,
    pub(super) degrees: Divisor,
    pub(super) has_floats: bool,
    output_size: u32,
    repeats: f64,
    initial: [f64; 2],
    cast: Cast,
    nan: u64,
}

impl Estimator {
    /// No term may pass through more than `depth` additions and merges. An integer output is taken
    /// for `f64`.
    pub fn new(formula: &Formula, depth: u64) -> Self {
        let output =
            if let Encoding::Float(format) = formula.output { format } else { Format::F64 };
        let to_f64 = |value| f64::from_bits(Format::F64.encode(value, Overflow::NonFinite));
        let initial = match formula.initial {
            Value::Finite(real) if real.exponent == 0 => [!0 << 32, !0 >> 32]
                .map(|half: u64| to_f64(Value::integer(real.negative, real.significand & half))),
            value => [to_f64(value), -0.0],
        };
        Self {
            formula: *formula,
            depth: (depth + 16) as f64,
            count: Divisor::count(formula.count as f64),
            degrees: Divisor::difference(
                (formula.count * formula.repeats) as f64,
                formula.correction,
            ),
            has_floats: matches!(formula.input, Encoding::Float(_)),
            output_size: Encoding::Float(output).size() as u32,
            // Beyond this, counts are not exact, so no estimate may be sure.
            repeats: if formula.count * formula.repeats < 1 << 50 {
                formula.repeats as f64
            } else {
                f64::NAN
            },
            initial,
            cast: Cast::new(Encoding::Float(Format::F64), output, Overflow::NonFinite),
            nan: formula.nan(),
        }
    }

    /// Calls `body` with the costly choices for terms of this `kind` as constants, so that a loop in
    /// it is compiled for each.
    #[inline(always)]
    pub fn specialize(&self, kind: Terms, body: impl FnOnce(Self)) {
        let with = |goes_on: bool| {
            let (averages, takes_root) =
                (goes_on && kind == Terms::Values, goes_on && kind != Terms::Values);
            Self { formula: Formula { averages, takes_root, ..self.formula }, ..*self }
        };
        if self.formula.averages || self.formula.takes_root {
            body(with(true))
        } else {
            body(with(false))
        }
    }

    /// Likewise for the way of rounding in [`Estimator::code`].
    #[inline(always)]
    pub fn specialize_output<Out: Word>(&self, body: impl FnOnce(Self)) {
        self.cast.specialize_output::<Out, _>(
            #[inline(always)]
            |cast| body(Self { cast, ..*self }),
        );
    }

    /// The same, with its `output` as a constant.
    #[inline(always)]
    pub fn assuming(&self, output: Format) -> Self {
        Self { cast: Cast::new(Encoding::Float(Format::F64), output, Overflow::NonFinite), ..*self }
    }

    /// The formula's count.
    #[inline(always)]
    pub fn terms(&self) -> f64 {
        self.count.value
    }

    /// The bytes of a result.
    #[inline(always)]
    pub fn output_size(&self) -> usize {
        self.output_size as usize
    }

    /// The result, given bounds on the sum of `terms` terms. The output must have 32 bits or fewer,
    /// and the formula neither repeats nor an initial value.
    #[inline(always)]
    pub fn of_rough<U: FloatUnit>(&self, kind: Terms, sum: Interval, terms: f64) -> Interval {
        if kind != Terms::Values {
            return if self.formula.takes_root { sum.map(U::sqrt).widened() } else { sum };
        }
        if !self.formula.averages {
            return sum;
        }
        // A tie of `f32` times a count below 2^28 is an `f64`, so no other `f64` has a quotient
        // that rounds to that tie.
        let mean = sum.map(|end| end / terms);
        if self.formula.count < 1 << 28 { mean } else { mean.widened() }
    }

    /// The result, given an estimate of the sum of `terms` terms.
    #[inline(always)]
    pub(super) fn of_fine<U: FloatUnit>(
        &self,
        kind: Terms,
        mut sum: Estimate,
        terms: f64,
    ) -> Interval {
        if self.formula.repeats != 1 {
            sum = sum.times::<U>(self.repeats);
        }
        if kind == Terms::Values && self.formula.has_initial {
            sum = sum.plus::<U>(self.initial[0]).plus::<U>(self.initial[1]);
        }
        if kind == Terms::Values && self.formula.averages {
            sum = sum.normalized().over::<U>(Divisor::count(terms));
        }
        if kind == Terms::Deviations {
            sum = sum.normalized().over::<U>(self.degrees);
        }
        if kind != Terms::Values && self.formula.takes_root {
            sum = sum.normalized().root::<U>();
        }
        sum.interval(self.output_size == 8)
    }

    /// The code of `value`. `Out` has the size of the output, or 16 bits for a smaller one.
    #[inline(always)]
    pub fn code<Out: Word>(&self, value: f64) -> Out {
        if Out::BITS == 16 && value.is_nan() {
            Out::truncate(self.nan)
        } else {
            self.cast.of_float(value.to_bits())
        }
    }

    /// Whether the [code](Self::code) of the upper end of `result` is sure to be the result's.
    #[inline(always)]
    pub fn is_sure<Out: Word>(&self, Interval { lower, upper }: Interval) -> bool {
        let round_alike = match Out::BITS {
            64 => upper.is_nan(),
            32 => (lower as f32 == upper as f32) | upper.is_nan(),
            _ => self.code::<Out>(lower) == self.code(upper),
        };
        // Zeros have signs, and some formats have one code for all that is beyond either end.
        let spans_zero = (lower <= 0.0) & (upper >= 0.0);
        (lower == upper) | (round_alike & !spans_zero)
    }
}
