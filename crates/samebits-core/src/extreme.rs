//! The minimum or maximum of many elements: NaN wins, and -0 is below +0.

use crate::{Encoding, Order, Word};

/// Maps elements to *ranks*, so that the wanted element has the highest and no rank is below 0.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Extreme {
    order: Order<u64>,
    reversal: u64,
}

impl Extreme {
    /// Ranks the smallest element highest.
    pub fn min(encoding: Encoding) -> Self {
        Self { order: Order::new(encoding), reversal: encoding.used_bits() }
    }

    /// Ranks the largest element highest.
    pub fn max(encoding: Encoding) -> Self {
        Self { order: Order::new(encoding), reversal: 0 }
    }

    /// The number of bits that a code uses.
    #[inline(always)]
    pub fn bits(&self) -> u32 {
        self.order.bits()
    }

    /// The highest rank among the elements that `bounds` has seen, or 0 if there are none.
    #[inline(always)]
    pub fn rank<W: Word>(&self, bounds: &Bounds<W>) -> u64 {
        if bounds.unsigned_min > bounds.unsigned_max {
            return 0;
        }
        let rank = |word: W| {
            let code = self.order.clean((word >> (W::BITS - self.bits())).extend());
            if self.order.is_nan(code) { u64::MAX } else { self.order.key(code) ^ self.reversal }
        };
        let unsigned = rank(bounds.unsigned_min).max(rank(bounds.unsigned_max));
        let signed =
            rank(W::from_signed(bounds.signed_min)).max(rank(W::from_signed(bounds.signed_max)));
        unsigned.max(signed)
    }

    /// The result that `rank` stands for.
    #[inline(always)]
    pub fn code(&self, rank: u64) -> u64 {
        match self.order.nan() {
            Some(nan) if rank == u64::MAX => nan,
            _ => self.order.code(rank ^ self.reversal),
        }
    }
}

/// The least and greatest of some codes, read as unsigned and as signed integers.
///
/// Within each sign, codes are in the order of their values or its reverse, with NaNs at an end. So
/// in every type these four include a NaN if there is one, and else the minimum and the maximum.
#[derive(Clone, Copy, Debug)]
pub struct Bounds<W: Word> {
    unsigned_min: W,
    unsigned_max: W,
    signed_min: W::Signed,
    signed_max: W::Signed,
}

impl<W: Word> Default for Bounds<W> {
    #[inline(always)]
    fn default() -> Self {
        let signed_max = !W::ZERO >> 1;
        Self {
            unsigned_min: !W::ZERO,
            unsigned_max: W::ZERO,
            signed_min: signed_max.signed(),
            signed_max: (!signed_max).signed(),
        }
    }
}

impl<W: Word> Bounds<W> {
    /// Takes in a code that fills the top bits of `word`. Lower bits may hold anything.
    #[inline(always)]
    pub fn add(&mut self, word: W) {
        self.unsigned_min = self.unsigned_min.min(word);
        self.unsigned_max = self.unsigned_max.max(word);
        self.signed_min = self.signed_min.min(word.signed());
        self.signed_max = self.signed_max.max(word.signed());
    }
}
