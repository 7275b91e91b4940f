//! The element of the highest rank, or its lowest index.

use std::marker::PhantomData;

use bytemuck::Pod;
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use samebits_core::{Ranking, Word, better};

use super::fetch::{Piece, store_all};
use super::lanes::{Companion, Outputs, SliceFold, States};
use crate::cpu::memory::{CACHE_LINE, prefetch, words};

/// Loops of one length have no slow end, so rows are read in chunks of this many bytes. The last
/// overlaps the one before.
const CHUNK: usize = 128;

#[inline(always)]
pub fn highest<W: Word>(ranking: Ranking, bytes: &[u8]) -> W {
    #[inline(always)]
    fn of_all<W: Word>(ranking: Ranking, bytes: &[u8]) -> W {
        let mut best = W::ZERO;
        for code in words::<W>(bytes) {
            best = best.max(ranking.rank::<W, W>(code));
        }
        best
    }
    let (chunks, rest) = bytes.as_chunks::<CHUNK>();
    match bytes.last_chunk::<CHUNK>() {
        Some(last) if !rest.is_empty() => {
            of_all::<W>(ranking, chunks.as_flattened()).max(of_all(ranking, last))
        }
        _ => of_all(ranking, bytes),
    }
}

/// One bit for each element of a vector of `bytes` that is `code`.
#[inline(always)]
fn matches<S: Simd, W: Word>(simd: S, bytes: &[u8], code: W) -> u64 {
    let (raw, code) = (S::u8s::from_slice(simd, bytes), code.extend());
    match W::BITS {
        8 => raw.simd_eq(code as u8).to_bitmask(),
        16 => raw.bitcast::<S::u16s>().simd_eq(code as u16).to_bitmask(),
        32 => raw.bitcast::<S::u32s>().simd_eq(code as u32).to_bitmask(),
        _ => raw.bitcast::<S::u64s>().simd_eq(code).to_bitmask(),
    }
}

/// The place of the first element with `rank` or more, or of the last. There must be one.
#[inline(always)]
fn find<S: Simd, W: Word>(
    simd: S,
    ranking: Ranking,
    bytes: &[u8],
    rank: W,
    takes_last: bool,
) -> usize {
    let (len, lanes) = (bytes.len() / W::BYTES, S::u8s::LEN / W::BYTES);
    if let Some(code) = ranking.only_code(rank).filter(|_| !takes_last && len >= lanes) {
        // Going through all of it backward has no branch to guess wrong.
        let mut start = len - lanes;
        for (number, vector) in bytes.chunks_exact(S::u8s::LEN).enumerate().rev() {
            start = std::hint::select_unpredictable(
                matches(simd, vector, code) != 0,
                number * lanes,
                start,
            );
        }
        let found = matches(simd, &bytes[start * W::BYTES..][..S::u8s::LEN], code);
        return start + found.trailing_zeros() as usize;
    }
    let mut places =
        words::<W>(bytes).enumerate().filter(|&(_, code)| ranking.rank::<W, W>(code) >= rank);
    if takes_last { places.last() } else { places.next() }.map_or(0, |(place, _)| place)
}

/// `IRREGULAR` is that of the ranking.
#[derive(Clone, Copy)]
pub struct Best<W, const IRREGULAR: bool = false> {
    ranking: Ranking,
    initial: W,
}

impl<W: Word, const IRREGULAR: bool> Best<W, IRREGULAR> {
    pub fn new(ranking: Ranking, initial: u64) -> Self {
        Self { ranking, initial: W::truncate(initial) }
    }
}

impl<W: Word + Pod, const IRREGULAR: bool> SliceFold for Best<W, IRREGULAR> {
    type Item = W;
    type Lane = W;
    const COMPANION: Companion = Companion::Nothing;
    const WORDS: usize = 1;
    const START: [W; 4] = [W::ZERO; 4];

    #[inline(always)]
    fn add(&self, state: [W; 4], code: W, _: u64) -> [W; 4] {
        Self::merge(state, [self.ranking.assuming(IRREGULAR).rank::<W, W>(code); 4])
    }

    #[inline(always)]
    fn merge(a: [W; 4], b: [W; 4]) -> [W; 4] {
        [a[0].max(b[0]); 4]
    }

    #[inline(always)]
    fn add_piece<S: Simd>(&self, _: S, states: &mut States, piece: &Piece, _: &[u8]) {
        let ([ranks, ..], ranking) =
            (states.rows_mut::<W>(piece.lines.end), self.ranking.assuming(IRREGULAR));
        for slice in piece.lines.clone() {
            ranks[slice] = ranks[slice].max(highest(ranking, piece.items(slice)[0]));
        }
    }

    unsafe fn finish(
        &self,
        level: Level,
        states: &mut States,
        _: bool,
        Outputs { address, stride, width, .. }: Outputs,
    ) {
        let [ranks, ..] = states.rows::<W>(width);
        dispatch!(level, _ => {
            let Self { ranking, initial } = *self;
            let codes = ranks.iter().map(#[inline(always)] move |&rank| ranking.code(rank.max(initial)).extend());
            // SAFETY: as the caller promises.
            unsafe { store_all(address, stride, W::BYTES, codes) }
        });
    }
}

#[derive(Clone, Copy)]
pub struct BestIndex<W, const IRREGULAR: bool = false>(Ranking, PhantomData<W>);

impl<W: Word, const IRREGULAR: bool> BestIndex<W, IRREGULAR> {
    pub fn new(ranking: Ranking) -> Self {
        Self(ranking, PhantomData)
    }
}

/// Only the block with the highest rank is searched for its place.
const BLOCK_BYTES: usize = 2 << 10;
/// The bytes and the most slices that are ranked before any is searched, so that no search waits
/// for its rank.
const BATCH_BYTES: usize = 8 << 10;
const BATCH: usize = 16;

#[inline(always)]
fn block_at(bytes: &[u8], start: usize) -> &[u8] {
    &bytes[start..bytes.len().min(start + BLOCK_BYTES)]
}

impl<W: Word, const IRREGULAR: bool> SliceFold for BestIndex<W, IRREGULAR> {
    type Item = W;
    type Lane = u64;
    const COMPANION: Companion = Companion::Index;
    const WORDS: usize = 2;
    const START: [u64; 4] = [0; 4];

    #[inline(always)]
    fn add(&self, state: [u64; 4], code: W, index: u64) -> [u64; 4] {
        let ranking = self.0.assuming(IRREGULAR);
        Self::merge(
            state,
            [ranking.level::<W, W>(ranking.rank::<W, W>(code)).extend(), !index, 0, 0],
        )
    }

    #[inline(always)]
    fn merge(a: [u64; 4], b: [u64; 4]) -> [u64; 4] {
        let [rank, index] = better([a[0], a[1]], [b[0], b[1]]);
        [rank, index, 0, 0]
    }

    #[inline(always)]
    fn add_piece<S: Simd>(&self, simd: S, states: &mut States, piece: &Piece, _: &[u8]) {
        let ([ranks, indices, ..], [first, step]) =
            (states.rows_mut::<u64>(piece.lines.end), piece.indices);
        let (ranking, runs_backward) = (self.0.assuming(IRREGULAR), step.cast_signed() < 0);
        let is_long = piece.bytes.saturating_mul(piece.lines.len()) >= 64 * BLOCK_BYTES;
        let together = (BATCH_BYTES / piece.bytes.max(1)).clamp(1, BATCH);
        let mut leaders = [(W::ZERO, 0, &[][..]); BATCH];
        for batch in piece.lines.clone().step_by(together) {
            let count = together.min(piece.lines.end - batch);
            for (bytes, leader) in piece.firsts(batch, count).zip(&mut leaders) {
                let block = block_at(bytes, 0);
                *leader = (ranking.level::<W, W>(highest(ranking, block)), 0, block);
                let mut next = BLOCK_BYTES;
                while next < bytes.len() {
                    let ahead = bytes.as_ptr().wrapping_add(next + 2 * BLOCK_BYTES);
                    (0..BLOCK_BYTES / CACHE_LINE)
                        .filter(|_| is_long)
                        .for_each(|line| prefetch(ahead.wrapping_add(line * CACHE_LINE)));
                    let block = block_at(bytes, next);
                    let rank = ranking.level::<W, W>(highest(ranking, block));
                    if rank > leader.0 || (runs_backward && rank == leader.0) {
                        *leader = (rank, next / W::BYTES, block);
                    }
                    next += BLOCK_BYTES;
                }
            }
            let states = ranks[batch..batch + count].iter_mut().zip(&mut indices[batch..]);
            for ((rank, flipped_index), &(best, start, block)) in states.zip(&leaders) {
                if best.extend() >= *rank {
                    let place = start + find(simd, ranking, block, best, runs_backward);
                    let index = first.wrapping_add(step.wrapping_mul(place as u64));
                    [*rank, *flipped_index] =
                        better([*rank, *flipped_index], [best.extend(), !index]);
                }
            }
        }
    }

    unsafe fn finish(
        &self,
        level: Level,
        states: &mut States,
        _: bool,
        Outputs { address, stride, size, width, .. }: Outputs,
    ) {
        let [_, indices, ..] = states.rows::<u64>(width);
        // SAFETY: as the caller promises.
        dispatch!(level, _ => unsafe { store_all(address, stride, size, indices.iter().map(|index| !index)) });
    }
}
