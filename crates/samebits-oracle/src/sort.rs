//! The order of a sort.

use crate::{Number, Type};

impl Type {
    /// A number that grows with the value of `code`. -0 is below +0, and every NaN is on top.
    pub fn place(&self, code: u64) -> i128 {
        let (negative, size) = match self.parts(self.clean(code)) {
            Err(Number::Infinite(negative)) => (negative, i128::MAX - 1),
            Err(_) => (false, i128::MAX),
            // A higher exponent is a larger magnitude, since only the lowest has subnormals.
            Ok((negative, multiple, exponent)) => {
                (negative, (i128::from(exponent + 2000) << 64) + i128::from(multiple))
            }
        };
        if negative { -size } else { size }
    }

    /// The indices that put `codes` in order, and equal ones in the order that they have.
    pub fn argsort(&self, codes: &[u64], descending: bool) -> Vec<usize> {
        let places =
            codes.iter().map(|&code| if descending { -self.place(code) } else { self.place(code) });
        let mut placed: Vec<_> = places.zip(0..).collect();
        placed.sort_unstable();
        placed.into_iter().map(|(_, index)| index).collect()
    }
}
