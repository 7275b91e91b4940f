//! Memory for copies in the working type.

use std::ops::{Deref, DerefMut};

use super::vectors::LANES;
use crate::Result;
use crate::cpu::memory::CACHE_LINE;
use crate::cpu::with_room;

/// Values that start at a cache line, with a spare vector after them. Asking the allocator for
/// that alignment would slow a small call.
pub struct Values<F> {
    all: Vec<F>,
    skipped: usize,
}

impl<F: Copy> Values<F> {
    /// Not even the spare vector.
    pub const NONE: Self = Self { all: Vec::new(), skipped: 0 };

    pub fn new(len: usize, value: F) -> Result<Self> {
        let mut values = Self::reserved(len)?;
        values.fill_room(value);
        Ok(values)
    }

    /// Room for `len` values, which [`Values::fill_room`] must fill before use.
    pub fn reserved(len: usize) -> Result<Self> {
        let all = with_room::<F>(len + 2 * LANES)?;
        Ok(Self { skipped: all.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<F>(), all })
    }

    pub fn fill_room(&mut self, value: F) {
        self.all.resize(self.all.capacity(), value);
    }
}

impl<F> Deref for Values<F> {
    type Target = [F];

    fn deref(&self) -> &[F] {
        &self.all[self.skipped..]
    }
}

impl<F> DerefMut for Values<F> {
    fn deref_mut(&mut self) -> &mut [F] {
        &mut self.all[self.skipped..]
    }
}
