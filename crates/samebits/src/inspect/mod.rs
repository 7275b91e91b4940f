//! Telling whether arrays have the same bits, and how they differ if not.
//!
//! [`diff`] and [`digest`] take whole arrays. [`Diff`], [`Digester`] and [`Census`] take an array in
//! *pieces*: the bytes of successive elements in row-major order, such as a file's.
//!
//! Bits that mean nothing are ignored: the high ones of an FP6 or FP4 byte, and which byte a true
//! `bool` is.

mod census;
mod code;
mod diff;
mod differences;
mod digest;
mod source;
mod text;

pub use census::Census;
pub use code::Code;
pub use diff::{Diff, diff};
pub use differences::{Difference, Differences};
pub use digest::{Digest, Digester, digest};
pub use source::Source;
pub use text::Shape;

use crate::{DType, Error, Result};

/// The number of elements in a piece.
fn piece_len(dtype: DType, piece: &[u8]) -> Result<usize> {
    if !piece.len().is_multiple_of(dtype.size()) {
        return Err(Error::PartialElement { bytes: piece.len(), dtype });
    }
    Ok(piece.len() / dtype.size())
}
