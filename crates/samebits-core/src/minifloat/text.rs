//! Printing and parsing. Whatever is printed parses back to the same value.

use core::cmp::Ordering;
use core::fmt::{self, Write};

use super::Minifloat;
use super::formats::SmallFormat;
use crate::{Format, Real, Value};

macro_rules! print_as_f64 {
    ($($trait:ident)*) => {$(
        impl<F: SmallFormat> fmt::$trait for Minifloat<F> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::$trait::fmt(&self.to_f64(), f)
            }
        }
    )*};
}

print_as_f64!(Display Debug LowerExp UpperExp);

/// Why a text is not a value of a format.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ParseMinifloatError {
    /// It is not a number.
    Syntax(core::num::ParseFloatError),
    /// It is NaN, which the format lacks.
    Nan,
}

impl fmt::Display for ParseMinifloatError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax(error) => error.fmt(f),
            Self::Nan => f.write_str("the format has no NaN"),
        }
    }
}

impl core::error::Error for ParseMinifloatError {}

impl<F: SmallFormat> core::str::FromStr for Minifloat<F> {
    type Err = ParseMinifloatError;

    /// Takes what `f64` takes, and rounds the decimal number once.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let nearest: f64 = text.parse().map_err(ParseMinifloatError::Syntax)?;
        let Value::Finite(real) = Format::F64.decode(nearest.to_bits()) else {
            return Self::checked_from(nearest).ok_or(ParseMinifloatError::Nan);
        };
        // Only a short `f64` can be a rounding boundary, and then the text may lie on either side.
        let side = if real.significand.trailing_zeros() >= 40 {
            compare_digits(text, nearest)
        } else {
            Ordering::Equal
        };
        let significand = (real.significand << 2).wrapping_add_signed(side as i64);
        Ok(Self::round(Value::Finite(Real { significand, exponent: real.exponent - 2, ..real })))
    }
}

/// The digits of a decimal number from the first that is not zero, and then zeros without end.
fn digits(text: &[u8]) -> impl Iterator<Item = u8> {
    let significand = text.iter().copied().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e'));
    significand
        .filter(u8::is_ascii_digit)
        .skip_while(|&digit| digit == b'0')
        .chain(core::iter::repeat(b'0'))
}

/// How the magnitude of `text` compares with that of its `nearest` `f64`, if that is short and
/// within a small format's range.
fn compare_digits(text: &str, nearest: f64) -> Ordering {
    struct Buffer([u8; 144], usize);
    impl Write for Buffer {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0
                .get_mut(self.1..self.1 + text.len())
                .ok_or(fmt::Error)?
                .copy_from_slice(text.as_bytes());
            self.1 += text.len();
            Ok(())
        }
    }

    let mut exact = Buffer([0; 144], 0);
    write!(exact, "{nearest:.130e}").expect("the buffer has room");
    let len = text.len().max(exact.1);
    let (written, exact) = (|| digits(text.as_bytes()).take(len), || digits(&exact.0).take(len));
    // The two are so close that their exponents differ only as 0.99...9 and 1 do.
    if (written().next(), exact().next()) == (Some(b'9'), Some(b'1')) {
        Ordering::Less
    } else {
        written().cmp(exact())
    }
}
