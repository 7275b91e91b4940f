//! Which statistic is wanted.

use crate::{Encoding, Format, Value};

/// The code that stands for NaN in FP6 and FP4, in a bit that those do not use.
pub const UNREPRESENTABLE: u64 = 0x80;

/// What is summed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Terms {
    /// The elements.
    Values,
    /// The products of two arrays' elements.
    Products,
    /// The squares of the elements' distances from their mean.
    Deviations,
}

/// A sum of terms, and what becomes of it before its one rounding.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Formula {
    /// What is summed.
    pub terms: Terms,
    /// The type of the elements.
    pub input: Encoding,
    /// The type of the result.
    pub output: Encoding,
    /// The number of terms that are read, NaN or not.
    pub count: u64,
    /// How often each of them counts.
    pub repeats: u64,
    /// Whether NaN values are left out.
    pub skips_nan: bool,
    /// Whether values are divided by their number.
    pub averages: bool,
    /// Whether the square root is taken, of products or deviations.
    pub takes_root: bool,
    /// Whether there is an `initial`.
    pub has_initial: bool,
    /// One more value, which counts once. An `f64` or a 64-bit integer must hold it.
    pub initial: Value,
    /// Deviations are divided by their number less this, or by zero if that is negative.
    pub correction: f64,
}

impl Formula {
    /// The plain sum of `count` terms.
    #[inline(always)]
    pub const fn new(terms: Terms, input: Encoding, output: Encoding, count: u64) -> Self {
        Self {
            terms,
            input,
            output,
            count,
            repeats: 1,
            skips_nan: false,
            averages: false,
            takes_root: false,
            has_initial: false,
            initial: Value::zero(true),
            correction: 0.0,
        }
    }

    /// `count` times the divisor of deviations, as a multiple of a power of two. `None` if the
    /// multiple takes more than 127 bits.
    #[inline(always)]
    pub fn scaled_degrees(&self) -> Option<(u128, i32)> {
        let Value::Finite(correction) = Format::F64.decode(self.correction.to_bits()) else {
            return None;
        };
        let correction = correction.reduced();
        let all = self.count * self.repeats;
        if !correction.negative && correction.exponent >= 63 {
            return Some((0, 0));
        }
        let scaled = |multiple: u64, shift: i32| {
            let fits = shift < 62 + multiple.leading_zeros() as i32;
            fits.then(|| u128::from(multiple) << shift)
        };
        let exponent = correction.exponent.min(0);
        let all = scaled(all, -exponent)?;
        let taken = scaled(correction.significand, correction.exponent - exponent)?;
        let degrees = if correction.negative { all + taken } else { all.saturating_sub(taken) };
        let fits = degrees.leading_zeros() + self.count.leading_zeros() > 64;
        fits.then(|| (degrees * u128::from(self.count), exponent))
    }

    /// The code of NaN in the output, or [`UNREPRESENTABLE`].
    #[inline(always)]
    pub fn nan(&self) -> u64 {
        match self.output {
            Encoding::Float(format) => format.nan().unwrap_or(UNREPRESENTABLE),
            _ => UNREPRESENTABLE,
        }
    }
}
