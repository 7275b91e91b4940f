//! Many totals side by side.

use std::marker::PhantomData;
use std::ops::Range;

use super::folds::{Fold, State};
use crate::Result;
use crate::cpu::zeros;

/// The totals that are added side by side along one long run.
const LANES: usize = 16;

/// One array for each word.
pub struct Totals<F> {
    pub first: Vec<u64>,
    rest: [Vec<u64>; 3],
    /// Whether the other words are all zero, so that the first are the exact results.
    pub are_plain: bool,
    fold: PhantomData<fn(F)>,
}

impl<F: Fold> Totals<F> {
    /// For a number that fits a cache.
    pub fn few(len: usize) -> Self {
        let rest = [(); 3].map(|()| vec![0; if F::SPILLS { len } else { 0 }]);
        Self { first: vec![F::START; len], rest, are_plain: true, fold: PhantomData }
    }

    /// For any number. The pages of the other words are touched only where those change.
    pub fn many(len: usize) -> Result<Self> {
        let ([a, b, c], mut first) =
            ([(); 3].map(|()| zeros(if F::SPILLS { len } else { 0 })), zeros(len)?);
        first.fill(F::START);
        Ok(Self { first, rest: [a?, b?, c?], are_plain: true, fold: PhantomData })
    }

    /// Starts the first `len` again. The others must be unused.
    pub fn clear(&mut self, len: usize) {
        self.first[..len].fill(F::START);
        self.make_plain();
    }

    /// Clears the other words.
    pub fn make_plain(&mut self) {
        if !std::mem::replace(&mut self.are_plain, true) {
            self.rest.iter_mut().for_each(|words| words.fill(0));
        }
    }

    /// The words of some totals of a fold that spills.
    #[inline(always)]
    pub fn words(&self, range: Range<usize>) -> [&[u64]; 4] {
        let [b, c, d] = &self.rest;
        [&self.first[range.clone()], &b[range.clone()], &c[range.clone()], &d[range]]
    }

    /// Likewise, to be changed in any way.
    #[inline(always)]
    pub fn words_mut(&mut self, range: Range<usize>) -> [&mut [u64]; 4] {
        self.are_plain = false;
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
        if !F::SPILLS || self.are_plain {
            return [self.first[at], 0, 0, 0];
        }
        [self.first[at], self.rest[0][at], self.rest[1][at], self.rest[2][at]]
    }

    #[inline(always)]
    pub fn set(&mut self, at: usize, state: State) {
        self.first[at] = state[0];
        if F::SPILLS && (!self.are_plain || state[1] | state[2] | state[3] != 0) {
            self.are_plain = false;
            [self.rest[0][at], self.rest[1][at], self.rest[2][at]] = [state[1], state[2], state[3]];
        }
    }

    /// Adds each of `items` to the total in its slot.
    pub fn add_each(&mut self, slots: &[usize], items: &[u64]) {
        let mut pairs = slots.iter().zip(items);
        loop {
            let firsts = &mut self.first[..];
            let spilling = pairs.find(|&(&slot, &item)| {
                let (first, is_all) = F::add_to_first(firsts[slot], item);
                if is_all {
                    firsts[slot] = first;
                }
                !is_all
            });
            let Some((&slot, &item)) = spilling else { return };
            self.set(slot, F::add(self.get(slot), item));
        }
    }

    /// Adds each of `items` to a total of its own, from `at` on.
    #[inline(always)]
    pub fn add_across(&mut self, at: usize, items: &[u64]) {
        let (range, mut spills) = (at..at + items.len(), 0_u64);
        let firsts = &mut self.first[range.clone()];
        if F::SPILLS {
            for (&first, &item) in firsts.iter().zip(items) {
                spills |= u64::from(!F::add_to_first(first, item).1);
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
    pub fn add_rows(&mut self, at: usize, width: usize, mut items: &[u64]) {
        if LANES.is_multiple_of(width) && items.len() >= 8 * LANES {
            let (mut lanes, rows) = (
                [[F::START; LANES], [0; LANES], [0; LANES], [0; LANES]],
                items.chunks_exact(LANES),
            );
            items = rows.remainder();
            let [a, b, c, d] = &mut lanes;
            for row in rows {
                for lane in 0..LANES {
                    [a[lane], b[lane], c[lane], d[lane]] =
                        F::add([a[lane], b[lane], c[lane], d[lane]], row[lane]);
                }
            }
            for lane in 0..LANES {
                let at = at + (lane & (width - 1));
                self.set(at, F::merge(self.get(at), [a[lane], b[lane], c[lane], d[lane]]));
            }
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
                state = match F::add_to_first(state[0], item) {
                    (first, true) => [first, state[1], state[2], state[3]],
                    _ => F::add(state, item),
                };
                next += width;
            }
            self.set(at + line, state);
        }
    }

    pub fn merge(&mut self, other: &Self) {
        (0..self.first.len()).for_each(|at| self.set(at, F::merge(self.get(at), other.get(at))));
    }
}
