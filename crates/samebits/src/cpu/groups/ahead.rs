//! Asking for the next tile's memory from a loop that only computes.

use std::ptr::without_provenance;

use crate::cpu::memory;
use crate::walk::{Walk, advance};

/// Where the next tile probably lies in one array.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub address: usize,
    /// The bytes for each item.
    pub step: isize,
}

impl Ahead {
    /// What follows a `tile` of adjacent elements. Of any other, only its own start.
    pub fn after(tile: &Walk<1>, size: usize) -> Self {
        let step = if tile.adjacent(size, 0..tile.len()).is_some() { size as isize } else { 0 };
        Self { address: advance(tile.start, [step], tile.len())[0], step }
    }

    #[inline(always)]
    pub fn ask_for(self, item: usize) {
        let offset = self.step.wrapping_mul(item as isize);
        memory::prefetch(without_provenance(self.address.wrapping_add_signed(offset)));
    }
}
