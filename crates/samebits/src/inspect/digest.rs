//! A hash of an array's type, shape and bits. Users store these, so version 1 never changes.

use std::fmt;
use std::io::Write;

use blake3::Hasher;

use super::{Source, piece_len};
use crate::cpu::inspect as loops;
use crate::{Cpu, DType, Error, Layout, Result};

const VERSION: &str = "sb1";
/// Blocks are hashed apart, so that threads can share an array.
const BLOCK_BYTES: usize = 1 << 18;

/// 128 bits that stand for an array, or for named arrays. It prints as `sb1:` and 32 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Digest(pub [u8; 16]);

impl Digest {
    fn of(hasher: &Hasher) -> Self {
        let hash = hasher.finalize();
        Self(std::array::from_fn(|index| hash.as_bytes()[index]))
    }

    /// The digest of arrays with these names and digests, in any order.
    pub fn of_named<'a>(arrays: impl IntoIterator<Item = (&'a str, Digest)>) -> Self {
        let mut arrays: Vec<_> = arrays.into_iter().map(|(name, own)| (name, own.0)).collect();
        arrays.sort_unstable();
        let mut hasher = Hasher::new();
        hasher.update(VERSION.as_bytes()).update(b" named\n");
        for (name, own) in arrays {
            hasher.update(&(name.len() as u64).to_le_bytes()).update(name.as_bytes()).update(&own);
        }
        Self::of(&hasher)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}:{:032x}", u128::from_be_bytes(self.0))
    }
}

/// The [`digest`] of an array that arrives in pieces.
#[derive(Clone, Debug)]
pub struct Digester {
    dtype: DType,
    /// The elements that are yet to come.
    left: usize,
    /// Of the heading and of each whole block's hash.
    outer: Hasher,
    /// Of the block that is not whole yet.
    partial: Hasher,
}

impl Digester {
    /// For an array of this type and shape.
    pub fn new(dtype: DType, shape: &[usize]) -> Result<Self> {
        let (left, mut outer) = (Layout::contiguous(shape, dtype.size())?.len(), Hasher::new());
        write!(outer, "{VERSION} {dtype}")
            .and_then(|()| shape.iter().try_for_each(|len| write!(outer, " {len}")))
            .and_then(|()| writeln!(outer))
            .expect("a hasher takes any bytes");
        Ok(Self { dtype, left, outer, partial: Hasher::new() })
    }

    /// Takes the next piece.
    pub fn update(&mut self, cpu: Cpu, piece: &[u8]) -> Result<()> {
        self.left = self.left.checked_sub(piece_len(self.dtype, piece)?).ok_or_else(|| {
            Error::Shapes { problem: "the pieces have more elements than the shape".into() }
        })?;
        let lacking = (BLOCK_BYTES - self.partial.count() as usize) % BLOCK_BYTES;
        let (head, rest) = piece.split_at(lacking.min(piece.len()));
        let (blocks, tail) = rest.split_at(rest.len() / BLOCK_BYTES * BLOCK_BYTES);
        loops::hash(&mut self.partial, self.dtype, head);
        if self.partial.count() == BLOCK_BYTES as u64 {
            self.end_block();
        }
        for hash in loops::hash_blocks(cpu, self.dtype, blocks, BLOCK_BYTES) {
            self.outer.update(hash.as_bytes());
        }
        loops::hash(&mut self.partial, self.dtype, tail);
        Ok(())
    }

    /// The digest, once every element has come.
    pub fn finish(mut self) -> Result<Digest> {
        if self.left > 0 {
            let problem = format!("the pieces lack {} elements of the shape", self.left);
            return Err(Error::Shapes { problem });
        }
        if self.partial.count() > 0 {
            self.end_block();
        }
        Ok(Digest::of(&self.outer))
    }

    fn end_block(&mut self) {
        self.outer.update(self.partial.finalize().as_bytes());
        self.partial.reset();
    }
}

/// A hash of the type, the shape and the bits of `x`, whatever its strides and its device.
///
/// ```
/// use samebits::{View, digest};
///
/// let rows = View::from(&[1.0_f32, 2.0, 3.0, 4.0][..]).reshape(&[2, 2])?;
/// let columns = View::from(&[1.0_f32, 3.0, 2.0, 4.0][..]).strided(0, &[2, 2], &[1, 2])?;
/// assert_eq!(digest(rows)?, digest(columns)?);
/// assert_ne!(digest(&[0.0_f32][..])?, digest(&[-0.0_f32][..])?);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn digest<'a>(x: impl Into<Source<'a>>) -> Result<Digest> {
    let (x, cpu, mut buffer) = (x.into(), Cpu::current(), Vec::new());
    crate::repeats::check_view("x", x.view())?;
    let mut digester = Digester::new(x.view().dtype(), x.view().layout().shape())?;
    for positions in x.pieces(x.needs_copying()) {
        digester.update(cpu, x.read(cpu, positions, &mut buffer)?)?;
    }
    digester.finish()
}
