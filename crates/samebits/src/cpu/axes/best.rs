//! The element of the highest rank, or its lowest index.

use std::marker::PhantomData;

use bytemuck::Pod;
use fearless_simd::{Level, dispatch};
use samebits_core::{Ranking, Word, better};

use super::fetch::{Piece, store_all};
use super::lanes::{Companion, Outputs, SliceFold, States};
use crate::cpu::memory::words;

#[inline(always)]
fn highest<W: Word>(ranking: Ranking, bytes: &[u8]) -> W {
    let mut best = W::ZERO;
    for code in words::<W>(bytes) {
        best = best.max(ranking.rank::<W, W>(code));
    }
    best
}

#[derive(Clone, Copy)]
pub struct Best<W> {
    ranking: Ranking,
    initial: W,
}

impl<W: Word> Best<W> {
    pub fn new(ranking: Ranking, initial: u64) -> Self {
        Self { ranking, initial: W::truncate(initial) }
    }
}

impl<W: Word + Pod> SliceFold for Best<W> {
    type Item = W;
    type Lane = W;
    const COMPANION: Companion = Companion::Nothing;
    const WORDS: usize = 1;
    const START: [W; 4] = [W::ZERO; 4];

    #[inline(always)]
    fn add(&self, state: [W; 4], code: W, _: u64) -> [W; 4] {
        Self::merge(state, [self.ranking.rank::<W, W>(code); 4])
    }

    #[inline(always)]
    fn merge(a: [W; 4], b: [W; 4]) -> [W; 4] {
        [a[0].max(b[0]); 4]
    }

    #[inline(always)]
    fn add_piece(&self, state: [W; 4], piece: Piece, _: u64) -> [W; 4] {
        Self::merge(state, [highest(self.ranking, piece.items[0]); 4])
    }

    unsafe fn finish(
        &self,
        level: Level,
        states: &States,
        Outputs { address, stride, width, .. }: Outputs,
    ) {
        let ([ranks, ..], Self { ranking, initial }) = (states.rows::<W>(width), *self);
        let codes = ranks.iter().map(move |&rank| ranking.code(rank.max(initial)).extend());
        // SAFETY: as the caller promises.
        dispatch!(level, _ => unsafe { store_all(address, stride, W::BYTES, codes) });
    }
}

#[derive(Clone, Copy)]
pub struct BestIndex<W>(Ranking, PhantomData<W>);

impl<W: Word> BestIndex<W> {
    pub fn new(ranking: Ranking) -> Self {
        Self(ranking, PhantomData)
    }

    /// The highest rank in `bytes`, and the first block of `block` bytes that has it, or the last.
    #[inline(always)]
    fn best_block(
        self,
        bytes: &[u8],
        block: usize,
        takes_last: bool,
    ) -> (W, std::ops::Range<usize>) {
        let (mut best, mut start) = (W::ZERO, 0);
        for (index, bytes) in bytes.chunks(block).enumerate() {
            let rank = self.0.level::<W, W>(highest(self.0, bytes));
            if rank > best || (takes_last && rank == best) {
                (best, start) = (rank, index * block);
            }
        }
        (best, start..bytes.len().min(start + block))
    }
}

/// Only the block with the highest rank is searched for its place.
const BLOCK_BYTES: usize = 8 << 10;

impl<W: Word> SliceFold for BestIndex<W> {
    type Item = W;
    type Lane = u64;
    const COMPANION: Companion = Companion::Index;
    const WORDS: usize = 2;
    const START: [u64; 4] = [0; 4];

    #[inline(always)]
    fn add(&self, state: [u64; 4], code: W, index: u64) -> [u64; 4] {
        Self::merge(state, [self.0.level::<W, W>(self.0.rank::<W, W>(code)).extend(), !index, 0, 0])
    }

    #[inline(always)]
    fn merge(a: [u64; 4], b: [u64; 4]) -> [u64; 4] {
        let [rank, index] = better([a[0], a[1]], [b[0], b[1]]);
        [rank, index, 0, 0]
    }

    #[inline(always)]
    fn add_piece(
        &self,
        state: [u64; 4],
        Piece { items: [bytes, _], indices: [first, step] }: Piece,
        _: u64,
    ) -> [u64; 4] {
        let (ranking, runs_backward) = (self.0, step.cast_signed() < 0);
        let (rank, block) = self.best_block(bytes, BLOCK_BYTES, runs_backward);
        if rank.extend() < state[0] {
            return state;
        }
        // The least of these keys is that of the lowest index, whichever way indices run.
        let (mut least, turn) = (u16::MAX, if runs_backward { u16::MAX >> 1 } else { 0 });
        for (code, place) in words::<W>(&bytes[block.clone()]).zip(0_u16..u16::MAX) {
            least =
                least.min(if ranking.rank::<W, W>(code) >= rank { place ^ turn } else { u16::MAX });
        }
        let place = block.start / W::BYTES + usize::from(least ^ turn);
        Self::merge(
            state,
            [rank.extend(), !first.wrapping_add(step.wrapping_mul(place as u64)), 0, 0],
        )
    }

    unsafe fn finish(
        &self,
        level: Level,
        states: &States,
        Outputs { address, stride, size, width, .. }: Outputs,
    ) {
        let [_, indices, ..] = states.rows::<u64>(width);
        // SAFETY: as the caller promises.
        dispatch!(level, _ => unsafe { store_all(address, stride, size, indices.iter().map(|index| !index)) });
    }
}
