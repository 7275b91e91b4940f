//! Exact sums of floats of 16 bits or fewer.
//!
//! A packet of these nearly always has an exact `f32` sum, which then goes into the limbs as one
//! term. Summing it twice, rounding up and rounding down, proves that.

use samebits_core::{Finish, Format, Word};

use super::Fold;
use super::float_sum::{F32Limbs, F32Sum};
use crate::device::hardware;
use crate::device::memory::{Packet, Shared};
use crate::launch::Block;
use crate::launch::reduce::{F32_BLOCK, NARROW_BLOCK, NarrowSum, Output, TABLE_COPIES};

/// A way to read codes as `f32`.
pub trait Widen {
    type Word: Word;
    type Operation;
    /// The default format of a sum.
    const SUM: Format;

    fn new(operation: &Self::Operation) -> Self;
    fn widen(&self, code: Self::Word) -> f32;
    fn finish(operation: &Self::Operation) -> &Finish;
}

pub type F16 = Half<false>;
pub type Bf16 = Half<true>;

pub struct Half<const BRAIN: bool>;

impl<const BRAIN: bool> Widen for Half<BRAIN> {
    type Word = u16;
    type Operation = Finish;
    const SUM: Format = if BRAIN { Format::BF16 } else { Format::F16 };

    #[inline(always)]
    fn new(_: &Finish) -> Self {
        Self
    }

    #[inline(always)]
    fn widen(&self, code: u16) -> f32 {
        if BRAIN { f32::from_bits(u32::from(code) << 16) } else { hardware::widen_f16(code) }
    }

    #[inline(always)]
    fn finish(finish: &Finish) -> &Finish {
        finish
    }
}

/// The values of all 256 codes, in several copies so that few lanes meet in a bank.
pub struct Table(Shared<u32>);

impl Widen for Table {
    type Word = u8;
    type Operation = NarrowSum;
    const SUM: Format = Format::F32;

    #[inline(always)]
    fn new(operation: &NarrowSum) -> Self {
        const { assert!(NARROW_BLOCK.threads == 256) };
        let (values, code) = (Shared::at(F32Limbs::END), hardware::thread_index());
        let value = operation.widener.widen(code).to_bits();
        for copy in 0..TABLE_COPIES {
            values.set(code * TABLE_COPIES + (code + copy) % TABLE_COPIES, value);
        }
        hardware::sync_block();
        Self(values.skip(code % TABLE_COPIES))
    }

    #[inline(always)]
    fn widen(&self, code: u8) -> f32 {
        f32::from_bits(self.0.get(u32::from(code) * TABLE_COPIES))
    }

    #[inline(always)]
    fn finish(operation: &NarrowSum) -> &Finish {
        &operation.finish
    }
}

pub struct SmallSum<W> {
    widen: W,
    sum: F32Sum,
}

impl<W: Widen> Fold for SmallSum<W> {
    type Word = W::Word;
    type Operation = W::Operation;
    const BLOCK: Block = F32_BLOCK;

    #[inline(always)]
    fn new(operation: &W::Operation) -> Self {
        Self { widen: W::new(operation), sum: F32Sum::new(W::finish(operation)) }
    }

    #[inline(always)]
    fn reserve(&mut self, count: u32) {
        self.sum.reserve(count);
    }

    #[inline(always)]
    fn add(&mut self, code: W::Word) {
        self.sum.add(self.widen.widen(code).to_bits());
    }

    #[inline(always)]
    fn add_packets<const COUNT: usize>(&mut self, packets: [Packet; COUNT]) {
        for packet in packets {
            let values =
                packet.lanes().map(|code| self.widen.widen(code)).map(|value| (value, value));
            match values.reduce(|sums, terms| {
                (hardware::add_up(sums.0, terms.0), hardware::add_down(sums.1, terms.1))
            }) {
                // The upper sum has the right sign of zero.
                Some((upper, lower)) if upper == lower => self.sum.add(upper.to_bits()),
                _ => packet.lanes().for_each(|code| self.add(code)),
            }
        }
    }

    #[inline(always)]
    fn finish(self, operation: &W::Operation, output: &Output) {
        self.sum.finish_usually_as(W::SUM, W::finish(operation), output);
    }
}
