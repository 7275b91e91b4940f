//! One thread's exact sum, in shared memory.

use samebits_core::statistic::{Fixed, Limbs, Span, UNREPRESENTABLE};
use samebits_core::{Encoding, Finish, Flags, Value};

use super::memory::{Column, Packet, Shared};

pub struct ThreadSum {
    pub total: Fixed<Column>,
    pub flags: Flags,
}

impl ThreadSum {
    /// That of no terms, for one of so many `threads`, whose sums start the shared memory.
    #[inline(always)]
    pub fn new(span: Span, thread: u32, threads: u32) -> Self {
        let mut limbs =
            Column { first: Shared::at(0).skip(thread), stride: threads, count: span.limbs };
        (0..limbs.count).for_each(|limb| limbs.set(limb, 0));
        Self { total: Fixed { limbs, lowest: span.lowest }, flags: Flags::default() }
    }

    #[inline(always)]
    pub fn add(&mut self, term: Value) {
        self.flags |= Flags::of(term);
        if let Value::Finite(real) = term {
            self.total.add(real);
        }
    }

    /// Rounds the sum, which has terms, to `address`.
    #[inline(always)]
    pub fn write(&self, output: Encoding, address: u64) {
        let used = self.total.used();
        let exponent = self.total.digit(used.start.min(self.total.limbs.count - 1)).exponent;
        let code = Finish { output, multiplier: 1, divisor: 1 }.code(
            used.map(|limb| self.total.limbs.get(limb)),
            exponent,
            self.flags,
        );
        Packet::of(code.unwrap_or(UNREPRESENTABLE)).store(address, output.size().min(8));
    }
}
