//! The order of a sort: by value, with -0 below +0, and all NaNs equal and above +infinity.

use crate::{Encoding, Ranking, Rule, Word};

/// Maps each element to a *rank*, which keeps all that a sort must keep of it, and each rank to a
/// *key*. A sort puts keys in ascending order, and equal ones in the order of their indices.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct SortKey {
    ranking: Ranking,
    /// All ones in a descending sort.
    flip: u64,
}

impl SortKey {
    /// For elements of `encoding`.
    pub fn new(encoding: Encoding, descending: bool) -> Self {
        Self {
            ranking: Ranking::new(encoding, Rule::MAXIMUM),
            flip: if descending { u64::MAX } else { 0 },
        }
    }

    /// Whether the greatest comes first.
    #[inline(always)]
    pub fn is_descending(&self) -> bool {
        self.flip != 0
    }

    /// The rank of `code`.
    #[inline(always)]
    pub fn rank<W: Word>(&self, code: W) -> W {
        self.ranking.rank::<W, W>(code)
    }

    /// The key of `rank`.
    #[inline(always)]
    pub fn key<W: Word>(&self, rank: W) -> W {
        self.place(self.ranking.level::<W, W>(rank))
    }

    /// The 8 bits of the key of `rank` that start at bit `shift`.
    #[inline(always)]
    pub fn byte<W: Word>(&self, rank: W, shift: u32) -> u32 {
        let level = self.ranking.level::<W, W>(rank).extend();
        self.place(if W::BITS == 64 { (level >> shift) as u32 } else { level as u32 >> shift })
            & 0xFF
    }

    /// Like [`SortKey::key`], but different NaNs stay apart, and it is its own inverse.
    #[inline(always)]
    pub fn place<W: Word>(&self, rank: W) -> W {
        rank ^ W::truncate(self.flip)
    }

    /// The key of `code`.
    #[inline(always)]
    pub fn of<W: Word>(&self, code: W) -> W {
        self.key(self.rank(code))
    }

    /// Whether `rank` is that of a NaN.
    #[inline(always)]
    pub fn is_nan<W: Word>(&self, rank: W) -> bool {
        !self.ranking.is_number(rank)
    }

    /// The code of `rank`, without unused bits. A NaN has its own.
    #[inline(always)]
    pub fn code<W: Word>(&self, rank: W) -> W {
        if W::BITS == 8 && self.ranking.is_irregular() {
            self.ranking.code(rank)
        } else {
            self.ranking.unranked(rank)
        }
    }
}
