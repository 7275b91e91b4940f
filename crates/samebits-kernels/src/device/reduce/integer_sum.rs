//! Exact sums of integers.

use core::marker::PhantomData;

use samebits_core::{Encoding, Flags, Word};

use super::Fold;
use super::limbs::Limbs;
use crate::device::memory::Packet;
use crate::launch::reduce::{INTEGER_BLOCK, INTEGER_LIMBS, IntegerSum, Output};
use crate::launch::{Block, PACKET_BYTES};

/// The exact sum of integers, or with `BOOL`, the count of bytes other than zero.
///
/// Flipping the sign bit adds its weight and leaves an unsigned number, so one kernel serves both
/// kinds of integer. The excess is taken off at the end.
pub struct IntegerFold<W, const BOOL: bool = false> {
    sign: u64,
    total: u128,
    count: u64,
    word: PhantomData<W>,
}

impl<W: Word, const BOOL: bool> IntegerFold<W, BOOL> {
    #[inline(always)]
    fn term(&self, code: W) -> u64 {
        if BOOL { (code != W::ZERO).into() } else { (code ^ W::truncate(self.sign)).extend() }
    }
}

impl<W: Word, const BOOL: bool> Fold for IntegerFold<W, BOOL> {
    type Word = W;
    type Operation = IntegerSum;
    const BLOCK: Block = INTEGER_BLOCK;

    #[inline(always)]
    fn new(operation: &IntegerSum) -> Self {
        Self { sign: operation.sign, total: 0, count: 0, word: PhantomData }
    }

    #[inline(always)]
    fn add(&mut self, code: W) {
        self.total += u128::from(self.term(code));
        self.count += 1;
    }

    #[inline(always)]
    fn add_packets<const COUNT: usize>(&mut self, packets: [Packet; COUNT]) {
        for packet in packets {
            let terms = packet.lanes().map(|code| self.term(code));
            // The narrowest sum that cannot overflow is the fastest.
            self.total += match W::BITS {
                64 => terms.map(u128::from).sum::<u128>(),
                32 => terms.sum::<u64>().into(),
                _ => terms.map(|term| term as u32).sum::<u32>().into(),
            };
        }
        self.count += (COUNT * PACKET_BYTES / W::BYTES) as u64;
    }

    #[inline(always)]
    fn finish(self, operation: &IntegerSum, output: &Output) {
        let total = self.total.cast_signed() - i128::from(self.count) * i128::from(self.sign);
        let mut limbs = Limbs::<INTEGER_LIMBS, { INTEGER_BLOCK.threads }>::new();
        limbs.add(0, [(total as u32).into(), ((total >> 32) as u32).into(), (total >> 64) as i64]);
        limbs.finish::<1>(
            Flags::ZERO_IS_POSITIVE,
            0,
            Encoding::Signed(8),
            &operation.finish,
            output,
        );
    }
}
