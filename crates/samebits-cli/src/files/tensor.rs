//! Where a tensor is in a file, and in what form.

use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use samebits::inspect::Shape;
use samebits::{DType, Layout};

use super::Mapped;

/// A tensor is read in pieces of this size.
pub const PIECE_BYTES: usize = 4 << 20;
/// NumPy's limit.
const MAX_AXES: usize = 64;

pub struct Tensor {
    pub name: Box<str>,
    pub dtype: DType,
    /// It has passed [`checked_len`].
    pub shape: Box<[usize]>,
    pub storage: Storage,
    pub(super) file: Arc<Mapped>,
    pub(super) range: Range<usize>,
}

/// How stored bytes become elements in row-major order.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Storage {
    pub(super) member: Option<Member>,
    /// The first axis is the fastest, and that matters for this shape.
    pub(super) is_column_major: bool,
    pub(super) is_big_endian: bool,
    /// A byte holds two FP4 elements, the first in its low half.
    pub(super) is_packed: bool,
}

/// An `.npy` file in an archive.
#[derive(Clone, Copy, PartialEq)]
pub struct Member {
    pub is_deflated: bool,
    pub crc32: u32,
    pub header_bytes: u32,
}

/// The number of elements of `shape`, if they can be addressed.
pub fn checked_len(dtype: DType, shape: &[usize]) -> Result<usize> {
    ensure!(shape.len() <= MAX_AXES, "it has {} axes, and the limit is {MAX_AXES}", shape.len());
    let layout = Layout::contiguous(shape, dtype.size()).ok();
    Ok(layout
        .with_context(|| format!("the shape {} is too large for any file", Shape(shape)))?
        .len())
}

impl Tensor {
    pub(super) fn len(&self) -> usize {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    /// The size of the elements once they are decoded.
    pub fn bytes(&self) -> usize {
        self.len() * self.dtype.size()
    }

    /// Whether the stored bytes are the elements, with nothing to decode or check.
    pub fn is_plain(&self) -> bool {
        self.storage == Storage::default()
    }

    pub fn stored_bytes(&self) -> &[u8] {
        &self.file.bytes()[self.range.clone()]
    }

    /// The row-major positions of each piece.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> + use<> {
        let (len, step) = (self.len(), PIECE_BYTES / self.dtype.size());
        (0..len).step_by(step).map(move |start| start..len.min(start + step))
    }
}
