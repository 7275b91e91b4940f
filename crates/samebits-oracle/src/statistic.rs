//! Every reduction of one slice, from its elements.

use num_bigint::{BigInt, Sign};

use crate::{Number, Ratio, Summary, Type};

/// A reduction and its settings.
#[derive(Clone, Copy, Debug)]
pub struct Statistic {
    /// The name of the call, such as `"nansum"` or `"vecdot"`.
    pub operation: &'static str,
    /// The type of the elements.
    pub input: Type,
    /// The type of the result.
    pub output: Type,
    /// One more element, and its type. That is the input's for a minimum or maximum.
    pub initial: Option<(Type, u64)>,
    /// What a variance takes off its count.
    pub correction: f64,
    /// How often each element occurs.
    pub repeats: u64,
}

/// A sign, a multiple and a power of two; or a value that is not finite.
type Term = Result<(bool, BigInt, i32), Number>;

fn term(of: Type, code: u64) -> Term {
    of.parts(code).map(|(negative, multiple, exponent)| (negative, multiple.into(), exponent))
}

fn product(a: Term, b: Term) -> Term {
    let is_negative = |term: &Term| term.as_ref().map_or_else(Number::is_negative, |parts| parts.0);
    let negative = is_negative(&a) != is_negative(&b);
    match (a, b) {
        (Ok(a), Ok(b)) => Ok((negative, a.1 * b.1, a.2 + b.2)),
        (Err(Number::Nan), _) | (_, Err(Number::Nan)) => Err(Number::Nan),
        (Ok(finite), _) | (_, Ok(finite)) if finite.1 == BigInt::ZERO => Err(Number::Nan),
        _ => Err(Number::Infinite(negative)),
    }
}

fn times(term: Term, factor: u64) -> Term {
    term.map(|(negative, multiple, exponent)| (negative, multiple * factor, exponent))
}

/// The sum, by the contract's rule for NaN, infinities and -0.
fn sum(terms: impl Iterator<Item = Term>) -> Term {
    let (mut finite, mut special) = (Vec::new(), None);
    for term in terms {
        match (term, &special) {
            (Ok(parts), _) => finite.push(parts),
            (Err(number), None) => special = Some(number),
            (Err(Number::Infinite(new)), Some(Number::Infinite(old))) if new == *old => {}
            _ => special = Some(Number::Nan),
        }
    }
    let lowest = finite.iter().map(|parts| parts.2).min().unwrap_or(0);
    let only_negative = !finite.is_empty() && finite.iter().all(|parts| parts.0);
    let signed = |(negative, multiple, exponent): (bool, BigInt, i32)| {
        (if negative { -multiple } else { multiple }) << (exponent - lowest)
    };
    let total: BigInt = finite.into_iter().map(signed).sum();
    special.map_or(
        Ok((only_negative || total.sign() == Sign::Minus, total.into_parts().1.into(), lowest)),
        Err,
    )
}

fn quotient(term: Term, divisor: &Ratio) -> Number {
    match term {
        Ok((_, multiple, _)) if divisor.is_zero() && multiple == BigInt::ZERO => Number::Nan,
        Ok((negative, ..)) if divisor.is_zero() => Number::Infinite(negative),
        Ok((negative, multiple, exponent)) => {
            Number::Finite(negative, Ratio::scaled(multiple.into_parts().1, exponent).over(divisor))
        }
        Err(number) => number,
    }
}

impl Statistic {
    /// `operation` without other settings.
    pub fn new(operation: &'static str, input: Type, output: Type) -> Self {
        Self { operation, input, output, initial: None, correction: 0.0, repeats: 1 }
    }

    /// The code of the result for `x`, or `None` if that is an error. Only `"vecdot"` reads `y`.
    pub fn result(&self, x: &[u64], y: &[u64]) -> Option<u64> {
        let operation = self.operation.trim_start_matches("nan");
        let is_nan = |of: Type, code| matches!(of.parts(code), Err(Number::Nan));
        let counts = |&(of, code): &(Type, u64)| operation == self.operation || !is_nan(of, code);
        let elements: Vec<_> =
            x.iter().copied().filter(|&code| counts(&(self.input, code))).collect();
        let initial = self.initial.filter(counts);
        let values = || elements.iter().map(|&code| term(self.input, code));
        let repeated = |terms: &mut dyn Iterator<Item = Term>| times(sum(terms), self.repeats);
        let squares = || repeated(&mut values().map(|value| product(value.clone(), value)));
        let (count, one) = (elements.len() as u64 * self.repeats, Ratio::scaled(1_u8, 0));

        let (total, divisor) = match operation {
            "min" | "max" if elements.is_empty() && initial.is_none() => {
                return self.input.nan.filter(|_| !x.is_empty() || self.initial.is_some());
            }
            "min" | "max" => {
                let all = elements.into_iter().chain(initial.map(|(_, code)| code));
                return Summary::of(self.input, all).result(operation, self.output);
            }
            "argmin" | "argmax" => {
                let best = Summary::of(self.input, elements).result(&operation[3..], self.input)?;
                let is_best =
                    |&code: &u64| is_nan(self.input, code) || self.input.clean(code) == best;
                return x.iter().position(is_best).map(|index| index as u64);
            }
            "sum" => {
                let all = values().map(|value| times(value, self.repeats));
                (sum(all.chain(initial.map(|(of, code)| term(of, code)))), one)
            }
            "mean" => (repeated(&mut values()), Ratio::scaled(count, 0)),
            "sum_of_squares" | "norm" => (squares(), one),
            "vecdot" => {
                (repeated(&mut values().zip(y).map(|(x, &y)| product(x, term(self.input, y)))), one)
            }
            "var" | "std" if values().any(|value| value.is_err()) => (Err(Number::Nan), one),
            "var" | "std" => {
                let total = repeated(&mut values());
                let square = product(total.clone(), total)
                    .map(|(_, multiple, exponent)| (true, multiple, exponent));
                (
                    sum([times(squares(), count), square].into_iter()),
                    self.degrees(count).times(&Ratio::scaled(count, 0)),
                )
            }
            _ => panic!("no operation is called {operation}"),
        };
        if self.output.float.is_none() {
            let (negative, multiple, _) = total.expect("integers are finite");
            let low = (if negative { -multiple } else { multiple }) & BigInt::from(u64::MAX);
            return Some(self.output.wrap(low.try_into().expect("64 bits")));
        }
        let value = quotient(total, &divisor);
        if matches!(operation, "norm" | "std") {
            self.output.encode_root(&value)
        } else {
            self.output.encode(&value, false)
        }
    }

    /// `count` less the correction, or zero.
    fn degrees(&self, count: u64) -> Ratio {
        let less = term(Type::named("float64"), (-self.correction).to_bits());
        match sum([Ok((false, count.into(), 0)), less].into_iter()) {
            Ok((false, multiple, exponent)) => Ratio::scaled(multiple.into_parts().1, exponent),
            _ => Ratio::scaled(0_u8, 0),
        }
    }
}
