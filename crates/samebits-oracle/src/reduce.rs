//! Sums, means and extremes.

use std::collections::BTreeMap;

use num_bigint::{BigInt, Sign};

use crate::{Number, Ratio, Type};

/// Everything that a reduction needs to know of some elements.
#[derive(Clone, Debug)]
pub struct Summary {
    input: Type,
    count: u64,
    negative_zeros: u64,
    /// The sum of the multiples of each power of two.
    multiples: BTreeMap<i32, i128>,
    nan: bool,
    /// Whether +infinity and -infinity occur.
    infinities: [bool; 2],
    /// The codes of the least and the greatest element but NaN, with their places in the order.
    extremes: Option<[(i128, u64); 2]>,
}

impl Summary {
    /// The summary of `codes` of type `input`.
    pub fn of(input: Type, codes: impl IntoIterator<Item = u64>) -> Self {
        let mut summary = Self {
            input,
            count: 0,
            negative_zeros: 0,
            multiples: BTreeMap::new(),
            nan: false,
            infinities: [false; 2],
            extremes: None,
        };
        codes.into_iter().for_each(|code| summary.add(code, 1));
        summary
    }

    /// Takes in `code`, one or more `times`.
    pub fn add(&mut self, code: u64, times: u64) {
        let code = self.input.clean(code);
        self.count += times;
        match self.input.parts(code) {
            Err(Number::Infinite(negative)) => self.infinities[usize::from(negative)] = true,
            Err(_) => return self.nan = true,
            Ok((negative, multiple, exponent)) => {
                self.negative_zeros += if negative && multiple == 0 { times } else { 0 };
                *self.multiples.entry(exponent).or_default() +=
                    i128::from(multiple) * i128::from(times) * if negative { -1 } else { 1 };
            }
        }
        let placed = (self.input.place(code), code);
        self.extremes =
            Some(self.extremes.map_or([placed; 2], |[least, greatest]| {
                [least.min(placed), greatest.max(placed)]
            }));
    }

    /// The finite terms' total, as a multiple of a power of two.
    fn total(&self) -> (BigInt, i32) {
        let lowest = self.multiples.keys().next().copied().unwrap_or(0);
        (
            self.multiples
                .iter()
                .map(|(exponent, &multiple)| BigInt::from(multiple) << (exponent - lowest))
                .sum(),
            lowest,
        )
    }

    fn sum_over(&self, divisor: u64) -> Number {
        match self.infinities {
            _ if self.nan || divisor == 0 => Number::Nan,
            [true, true] => Number::Nan,
            [false, false] => {
                let (total, exponent) = self.total();
                let negative = total.sign() == Sign::Minus
                    || (self.count > 0 && self.negative_zeros == self.count);
                Number::Finite(
                    negative,
                    Ratio::scaled(total.into_parts().1, exponent).over(&Ratio::scaled(divisor, 0)),
                )
            }
            [_, negative] => Number::Infinite(negative),
        }
    }

    /// The code of the result of `"sum"`, `"mean"`, `"min"` or `"max"`, or `None` if it is an error.
    pub fn result(&self, operation: &str, output: Type) -> Option<u64> {
        match operation {
            "sum" if output.float.is_none() => Some(
                output.wrap((self.total().0 & BigInt::from(u64::MAX)).try_into().expect("64 bits")),
            ),
            "sum" => output.encode(&self.sum_over(1), false),
            "mean" => output.encode(&self.sum_over(self.count), false),
            "min" | "max" if self.nan => output.nan,
            "min" | "max" => Some(self.extremes?[usize::from(operation == "max")].1),
            _ => panic!("no operation is called {operation}"),
        }
    }
}
