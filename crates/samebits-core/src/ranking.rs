//! Ranks for single elements, from which extremes and their places are found.

use crate::order::negative_flip;
use crate::{Encoding, Order, Rule, Specials, Word};

/// Maps each element to an unsigned *rank* of its own width, so that a [`Rule`] chooses the highest.
///
/// The numbers take a range without gaps at one end of the ranks, and NaNs the rest.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Ranking {
    order: Order<u64>,
    /// The sign bit, and the other bits that are flipped if it is set.
    sign: u64,
    magnitude_flip: u64,
    /// 1 where negative numbers close the gap that the NaN in place of -0 leaves.
    negative_step: u64,
    reversal: u64,
    offset: u64,
    /// The lowest rank of a number, and how far the highest is above it.
    lowest: u64,
    range: u64,
    nan: u64,
    /// No rank is higher, so that NaNs that win are equal.
    ceiling: u64,
    is_irregular: bool,
}

impl Ranking {
    /// The ranking of `encoding` under `rule`.
    pub fn new(encoding: Encoding, rule: Rule) -> Self {
        let (order, sign) = (Order::new(encoding), encoding.sign_mask());
        let has_gap = matches!(encoding, Encoding::Float(format) if format.specials == Specials::NegativeZeroIsNan);
        let reversal = if rule.greatest { 0 } else { encoding.used_bits() };
        let ends = encoding
            .range()
            .map(|code| (order.key(code) + u64::from(has_gap && code & sign != 0)) ^ reversal);
        let (worst, range) = (ends[0].min(ends[1]), ends[0].abs_diff(ends[1]));
        let top = u64::MAX >> (64 - 8 * encoding.size());
        let nan_wins = rule.nan_wins && order.nan().is_some();
        let lowest = if nan_wins { 0 } else { top - range };
        Self {
            order,
            sign,
            magnitude_flip: negative_flip(encoding) ^ sign,
            negative_step: has_gap.into(),
            reversal,
            offset: lowest.wrapping_sub(worst) & top,
            lowest,
            range,
            nan: if nan_wins { range + 1 } else { 0 },
            ceiling: if nan_wins { range + 1 } else { top },
            is_irregular: has_gap || encoding == Encoding::Bool || encoding.used_bits() != top,
        }
    }

    /// Whether the type is a byte with unused bits or codes, or with NaN in place of -0. Its ranks
    /// take twice the work.
    #[inline(always)]
    pub fn is_irregular(&self) -> bool {
        self.is_irregular
    }

    /// The same ranking, with the answer of [`Ranking::is_irregular`] as a constant.
    #[inline(always)]
    pub fn assuming(self, is_irregular: bool) -> Self {
        Self { is_irregular, ..self }
    }

    /// The rank of a `W` code. Both are in the top bits of an `R`, whose other bits are clear.
    /// Different NaNs may have different ranks.
    #[inline(always)]
    pub fn rank<W: Word, R: Word>(&self, code: R) -> R {
        let at_top = |bits: u64| R::truncate(bits) << (R::BITS - W::BITS);
        let (flip, offset) = (at_top(self.sign ^ self.reversal), at_top(self.offset));
        if W::BITS > 8 || !self.is_irregular {
            // NaNs are at both ends of the keys, so the offset brings them together.
            let is_negative = code.signed() < R::ZERO.signed();
            let magnitude_flip = if is_negative { at_top(self.magnitude_flip) } else { R::ZERO };
            return (code ^ magnitude_flip ^ flip).wrapping_add(offset);
        }
        let order = self.order.map(at_top);
        let step =
            if code & at_top(self.sign) == R::ZERO { R::ZERO } else { at_top(self.negative_step) };
        let key = order.key(order.clean(code)).wrapping_add(step);
        if order.is_nan(code) {
            at_top(self.nan)
        } else {
            (key ^ at_top(self.reversal)).wrapping_add(offset)
        }
    }

    /// A [rank](Self::rank), changed so that all NaNs that win are equal.
    #[inline(always)]
    pub fn level<W: Word, R: Word>(&self, rank: R) -> R {
        rank.min(R::truncate(self.ceiling) << (R::BITS - W::BITS))
    }

    #[inline(always)]
    pub(crate) fn is_number<W: Word>(&self, rank: W) -> bool {
        rank.wrapping_sub(W::truncate(self.lowest)) <= W::truncate(self.range)
    }

    /// The code of `rank`, where no other can have it.
    #[inline(always)]
    pub fn only_code<W: Word>(&self, rank: W) -> Option<W> {
        (!self.is_irregular && self.is_number(rank)).then_some(self.code(rank))
    }

    /// The result that a rank stands for.
    #[inline(always)]
    pub fn code<W: Word>(&self, rank: W) -> W {
        if self.is_number(rank) {
            self.unranked(rank)
        } else {
            W::truncate(self.order.nan().unwrap_or(0))
        }
    }

    /// The code that has `rank`, unless that is the NaN of an irregular type.
    #[inline(always)]
    pub(crate) fn unranked<W: Word>(&self, rank: W) -> W {
        let (order, narrow) = (self.order.map(W::truncate), W::truncate);
        let key = rank.wrapping_sub(narrow(self.offset)) ^ narrow(self.reversal);
        let is_negative = W::BITS == 8 && key & narrow(self.sign) == W::ZERO;
        order.code(key.wrapping_sub(if is_negative { narrow(self.negative_step) } else { W::ZERO }))
    }
}

/// The best of some elements so far: its rank, and its index with all bits flipped. So the greater
/// of two pairs is the better, and zeros are for no element.
pub type Leader = [u64; 2];

/// The leader with the higher rank or, of equals, the lower index.
#[inline(always)]
pub fn better(a: Leader, b: Leader) -> Leader {
    let b_wins = (b[0] > a[0]) | ((b[0] == a[0]) & (b[1] > a[1]));
    [if b_wins { b[0] } else { a[0] }, if b_wins { b[1] } else { a[1] }]
}
