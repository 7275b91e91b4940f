//! Looking for -0, NaN or the largest finite magnitude.

use core::marker::PhantomData;

use samebits_core::{Search, Word};

use super::Fold;
use crate::device::{Merge, grid, hardware};
use crate::launch::Block;
use crate::launch::reduce::{EXTREME_BLOCK, Output};

/// Ranks `W` codes in a `Register`.
pub struct SearchFold<W, Register> {
    search: Search,
    best: Register,
    word: PhantomData<W>,
}

impl<W: Word, Register: Word> Fold for SearchFold<W, Register> {
    type Word = W;
    type Operation = Search;
    const BLOCK: Block = EXTREME_BLOCK;

    #[inline(always)]
    fn new(search: &Search) -> Self {
        Self { search: *search, best: Register::ZERO, word: PhantomData }
    }

    #[inline(always)]
    fn add(&mut self, code: W) {
        self.best = self.best.max(self.search.rank(Register::truncate(code.extend())));
    }

    #[inline(always)]
    fn finish(self, search: &Search, output: &Output) {
        let Some(rank) =
            grid::reduce(self.best.extend(), Merge::Max, Self::BLOCK.threads, output.workspace)
        else {
            return;
        };
        let (code, size) = search.answer(rank);
        output.store(size, code);
        if rank != 0 && output.nan_report != 0 {
            hardware::store(output.nan_report, 1_u32);
        }
    }
}
