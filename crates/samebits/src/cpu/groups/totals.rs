//! Many totals side by side.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::{Level, Simd, dispatch};

use super::ahead::Ahead;
use super::folds::{Fold, LANES, State};
use super::items::{TILE, ZEROS};
use super::plain;
use crate::Result;
use crate::cpu::with_room;

/// Room for what a tile of items loses in the first and in the second words.
#[repr(align(64))]
pub struct Losses([[u64; TILE]; 2]);

impl Losses {
    pub const EMPTY: Self = Self([[0; TILE]; 2]);
}

/// One array for each word.
pub struct Totals<F> {
    pub first: Vec<u64>,
    /// A word that is zero in all totals may be empty, if those after it are.
    rest: [Vec<u64>; 3],
    fold: PhantomData<fn(F)>,
}

impl<F: Fold> Totals<F> {
    /// For a number that fits a cache.
    pub fn few(len: usize) -> Self {
        Self { first: vec![F::START; len], rest: Default::default(), fold: PhantomData }
    }

    /// No totals yet, and room for any number.
    pub fn with_room(len: usize) -> Result<Self> {
        let [a, b, c] = [(); 3].map(|()| with_room(if F::SPILLS { len } else { 0 }));
        Ok(Self { first: with_room(len)?, rest: [a?, b?, c?], fold: PhantomData })
    }

    /// Whether the first words are the exact results.
    #[inline(always)]
    pub fn are_plain(&self) -> bool {
        !F::SPILLS || self.rest[0].is_empty()
    }

    /// Starts again with `len` totals of no items.
    pub fn clear(&mut self, len: usize) {
        self.first.clear();
        self.first.resize(len, F::START);
        self.make_plain();
    }

    /// Starts again with a total for each of `items`.
    #[inline(always)]
    pub fn start_with(&mut self, items: &[u64]) {
        self.clear(0);
        self.extend(items);
    }

    /// Appends a total for each of `items`.
    #[inline(always)]
    pub fn extend(&mut self, items: &[u64]) {
        let start = self.first.len();
        self.first.extend_from_slice(items);
        if !self.are_plain() {
            self.spill(3);
        }
        if F::SPILLS && !plain::are_finite(cast_slice(items)) {
            for (at, &item) in items.iter().enumerate() {
                self.set(start + at, F::add([F::START, 0, 0, 0], item));
            }
        }
    }

    /// Clears the other words.
    pub fn make_plain(&mut self) {
        self.rest.iter_mut().for_each(Vec::clear);
    }

    /// Gives all totals `count` of the other words.
    #[inline(always)]
    fn spill(&mut self, count: usize) {
        #[inline(never)]
        fn fill(rest: &mut [Vec<u64>], len: usize) {
            rest.iter_mut().for_each(|words| words.resize(len, 0));
        }
        if self.rest[count - 1].len() != self.first.len() {
            fill(&mut self.rest[..count], self.first.len());
        }
    }

    /// The words of up to a [`TILE`] of totals.
    #[inline(always)]
    pub fn words(&self, range: Range<usize>) -> [&[u64]; 4] {
        let other =
            |word: usize| self.rest[word].get(range.clone()).unwrap_or(&ZEROS[..range.len()]);
        [&self.first[range.clone()], other(0), other(1), other(2)]
    }

    /// The words of some totals of a fold that spills, to be changed in any way.
    #[inline(always)]
    pub fn words_mut(&mut self, range: Range<usize>) -> [&mut [u64]; 4] {
        self.spill(3);
        let [b, c, d] = &mut self.rest;
        [
            &mut self.first[range.clone()],
            &mut b[range.clone()],
            &mut c[range.clone()],
            &mut d[range],
        ]
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> State {
        let other = |word: usize| *self.rest[word].get(at).filter(|_| F::SPILLS).unwrap_or(&0);
        [self.first[at], other(0), other(1), other(2)]
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, state: State) {
        self.first[at] = state[0];
        if F::SPILLS && (!self.are_plain() || state[1] | state[2] | state[3] != 0) {
            self.spill(3);
            [self.rest[0][at], self.rest[1][at], self.rest[2][at]] = [state[1], state[2], state[3]];
        }
    }

    /// Adds each of `items` to the total in its slot, one word at a time.
    pub fn add_each(
        &mut self,
        level: Level,
        ahead: [Ahead; 2],
        slots: &[usize],
        items: &[u64],
        room: &mut Losses,
    ) {
        let [lost, lost_again] = room.0.each_mut().map(|room| &mut room[..items.len()]);
        if !add_to_words::<F>(level, ahead, &mut self.first, slots, items, lost) {
            return;
        }
        self.spill(1);
        if !add_to_words::<F>(level, ahead, &mut self.rest[0], slots, lost, lost_again) {
            return;
        }
        let [_, _, slacks, specials] = self.words_mut(0..self.first.len());
        for ((&slot, &item), &lost) in slots.iter().zip(items).zip(&*lost_again) {
            slacks[slot] = (f64::from_bits(slacks[slot]) + f64::from_bits(lost).abs()).to_bits();
            if !f64::from_bits(item).is_finite() {
                specials[slot] = F::add([0, 0, 0, specials[slot]], item)[3];
            }
        }
    }

    /// Adds each of `items` to a total of its own, from `at` on.
    #[inline(always)]
    pub fn add_across(&mut self, at: usize, items: &[u64]) {
        let (range, mut spills) = (at..at + items.len(), 0_u64);
        let (are_plain, firsts) = (self.are_plain(), &mut self.first[range.clone()]);
        if F::SPILLS {
            // Where sums often round, a look at a few saves the whole pass.
            let is_hopeless = !are_plain
                && firsts
                    .iter()
                    .zip(items)
                    .take(4)
                    .any(|(&first, &item)| !F::add_to_first(first, item).1);
            spills = is_hopeless.into();
            if !is_hopeless {
                for (&first, &item) in firsts.iter().zip(items) {
                    spills |= u64::from(!F::add_to_first(first, item).1);
                }
            }
        }
        if spills == 0 {
            for (first, &item) in firsts.iter_mut().zip(items) {
                *first = F::add_to_first(*first, item).0;
            }
            return;
        }
        let [a, b, c, d] = self.words_mut(range);
        for (index, &item) in items.iter().enumerate() {
            [a[index], b[index], c[index], d[index]] =
                F::add([a[index], b[index], c[index], d[index]], item);
        }
    }

    /// Adds rows of `width` items to as many totals from `at` on.
    #[inline(always)]
    pub fn add_rows<S: Simd>(&mut self, simd: S, at: usize, width: usize, mut items: &[u64]) {
        if !F::SPILLS && width == 1 {
            let add = |first, &item| F::add_to_first(first, item).0;
            return self.first[at] = items.iter().fold(self.first[at], add);
        }
        if width <= LANES && items.len() >= LANES * if width == 1 { 2 } else { 8 } {
            items = self.add_in_lanes(simd, at, width, items);
        }
        if width >= 8 {
            for row in items.chunks_exact(width) {
                self.add_across(at, row);
            }
            return;
        }
        for line in 0..width {
            let (mut state, mut next) = (self.get(at + line), line);
            while let Some(&item) = items.get(next) {
                // Once a sum has rounded, the next is a branch that cannot be predicted.
                state = match F::add_to_first(state[0], item) {
                    _ if !self.are_plain() => F::add(state, item),
                    (first, true) => [first, state[1], state[2], state[3]],
                    _ => F::add(state, item),
                };
                next += width;
            }
            self.set(at + line, state);
        }
    }

    /// Adds most rows of a `width` up to [`LANES`], several at a time, and returns the others.
    #[inline(always)]
    pub fn add_in_lanes<'a, S: Simd>(
        &mut self,
        simd: S,
        at: usize,
        width: usize,
        items: &'a [u64],
    ) -> &'a [u64] {
        // The lanes beyond whole rows are added and then dropped.
        let mut used = LANES - LANES % width;
        let rows = (items.len() + used).saturating_sub(LANES) / used;
        let ([mut a, mut b, mut c, mut d], others) =
            (F::of_lanes(simd, items, rows, used), &items[rows * used..]);
        for half in [LANES / 2, LANES / 4, LANES / 8, 1] {
            if used == 2 * half && width <= half && width.is_power_of_two() {
                for (lane, other) in (0..half).zip(half..) {
                    [a[lane], b[lane], c[lane], d[lane]] = F::merge(
                        [a[lane], b[lane], c[lane], d[lane]],
                        [a[other], b[other], c[other], d[other]],
                    );
                }
                used = half;
            }
        }
        for (lane, at) in (0..used).zip((at..at + width).cycle()) {
            self.set(at, F::merge(self.get(at), [a[lane], b[lane], c[lane], d[lane]]));
        }
        others
    }

    pub fn merge(&mut self, other: &Self) {
        (0..self.first.len()).for_each(|at| self.set(at, F::merge(self.get(at), other.get(at))));
    }
}

/// Adds each of `items` to the word in its slot, writes what that `lost`, and returns whether anything was.
#[inline(never)]
fn add_to_words<F: Fold>(
    level: Level,
    ahead: [Ahead; 2],
    words: &mut [u64],
    slots: &[usize],
    items: &[u64],
    lost: &mut [u64],
) -> bool {
    if !F::SPILLS {
        update(ahead, words, slots, items, lost, |word, item| F::add_to_first(word, item).0);
        return false;
    }
    // As integers, the words would pass through other registers on their way.
    let (words, earlier) = (cast_slice_mut(words), cast_slice_mut(lost));
    update(ahead, words, slots, cast_slice(items), earlier, |word: f64, item| word + item);
    dispatch!(level, _ => find_losses::<F>(lost, items))
}

/// Adds each of `items` to the word in its slot, and writes what that was `earlier`.
#[inline(always)]
fn update<T: Copy>(
    ahead: [Ahead; 2],
    words: &mut [T],
    slots: &[usize],
    items: &[T],
    earlier: &mut [T],
    add: impl Fn(T, T) -> T,
) {
    const AT_ONCE: usize = 8;
    let mut add = |slot: usize, item: T| {
        let word = words[slot];
        words[slot] = add(word, item);
        word
    };
    let (some_slots, other_slots) = slots.as_chunks::<AT_ONCE>();
    let (some_items, other_items) = items.as_chunks::<AT_ONCE>();
    let (some_earlier, other_earlier) = earlier.as_chunks_mut::<AT_ONCE>();
    // Slots are read ahead of the stores, as a load may have to wait for each earlier store's address.
    for (number, ((&slots, items), earlier)) in
        some_slots.iter().zip(some_items).zip(some_earlier).enumerate()
    {
        ahead.iter().for_each(|array| array.ask_for(number * AT_ONCE));
        for at in 0..AT_ONCE {
            earlier[at] = add(slots[at], items[at]);
        }
    }
    for ((&slot, &item), earlier) in other_slots.iter().zip(other_items).zip(other_earlier) {
        *earlier = add(slot, item);
    }
}

/// Replaces each of `words` with what it loses by adding its item, and returns whether any does.
#[inline(always)]
fn find_losses<F: Fold>(words: &mut [u64], items: &[u64]) -> bool {
    let mut bits = 0;
    for (word, &item) in words.iter_mut().zip(items) {
        *word = F::add([*word, 0, 0, 0], item)[1];
        bits |= *word;
    }
    bits != 0
}
