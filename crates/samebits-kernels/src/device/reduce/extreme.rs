//! The minimum or maximum of any type.

use core::marker::PhantomData;

use samebits_core::{Bounds, Extreme, Word};

use super::Fold;
use crate::device::memory::Packet;
use crate::device::{Merge, grid};
use crate::launch::Block;
use crate::launch::reduce::{EXTREME_BLOCK, Output};

/// The minimum or maximum. It keeps the bounds of `W` codes at the top of a `Register`.
pub struct ExtremeFold<W, Register: Word> {
    bounds: Bounds<Register>,
    /// The high bits of a byte that FP6 and FP4 do not use.
    unused_bits: u32,
    word: PhantomData<W>,
}

impl<W: Word, Register: Word> ExtremeFold<W, Register> {
    /// Takes in the code that starts `offset` bits up in `word`.
    #[inline(always)]
    fn add_at(&mut self, word: Register, offset: u32) {
        self.bounds.add(word << (Register::BITS - W::BITS - offset + self.unused_bits));
    }
}

impl<W: Word, Register: Word> Fold for ExtremeFold<W, Register> {
    type Word = W;
    type Operation = Extreme;
    const BLOCK: Block = EXTREME_BLOCK;

    #[inline(always)]
    fn new(extreme: &Extreme) -> Self {
        let unused_bits = if W::BITS == 8 { 8 - extreme.bits() } else { 0 };
        Self { bounds: Bounds::default(), unused_bits, word: PhantomData }
    }

    #[inline(always)]
    fn add(&mut self, code: W) {
        self.add_at(Register::truncate(code.extend()), 0);
    }

    #[inline(always)]
    fn add_packets<const COUNT: usize>(&mut self, packets: [Packet; COUNT]) {
        for packet in packets {
            for word in packet.lanes() {
                for lane in 0..Register::BITS / W::BITS {
                    self.add_at(word, lane * W::BITS);
                }
            }
        }
    }

    #[inline(always)]
    fn finish(self, extreme: &Extreme, output: &Output) {
        if let Some(rank) = grid::reduce(
            extreme.rank(&self.bounds),
            Merge::Max,
            Self::BLOCK.threads,
            output.workspace,
        ) {
            output.store(W::BYTES, extreme.code(rank));
        }
    }
}
