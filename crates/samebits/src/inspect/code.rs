//! One element, for people to read.

use std::fmt;

use crate::{DType, Format, Overflow, Scalar};

/// An element's bits and type. `{}` prints its value, and `{:x}` all its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Code {
    /// The type.
    pub dtype: DType,
    /// The bits.
    pub bits: u64,
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.dtype.format() {
            None => Scalar::from_code(self.dtype, self.bits).fmt(f),
            Some(Format::F64) => write!(f, "{:?}", f64::from_bits(self.bits)),
            // An `f32` holds every value of the other formats.
            Some(format) => {
                let bits = Format::F32.encode(format.decode(self.bits), Overflow::NonFinite);
                write!(f, "{:?}", f32::from_bits(bits as u32))
            }
        }
    }
}

impl fmt::LowerHex for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "0x{:01$x}", self.bits, 2 * self.dtype.size())
    }
}
