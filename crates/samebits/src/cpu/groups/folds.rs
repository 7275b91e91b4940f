//! The kinds of totals.

use fearless_simd::prelude::*;
use samebits_core::statistic::{Adding, Running, Tally, TallyState};

use crate::cpu::axes::{Fpu, Vectors};

/// The totals that are added side by side along one long run.
pub const LANES: usize = 16;

/// A total. Its *first* word is mostly all that changes.
pub type State = [u64; 4];

/// A total of items, in any order and grouping.
pub trait Fold {
    /// The first word for no items. The others are zero.
    const START: u64;
    /// Whether the other words can change.
    const SPILLS: bool = false;

    /// The first word after `item`, and whether the others stay as they are.
    fn add_to_first(first: u64, item: u64) -> (u64, bool);

    #[inline(always)]
    fn add(state: State, item: u64) -> State {
        [Self::add_to_first(state[0], item).0, 0, 0, 0]
    }

    #[inline(always)]
    fn merge(a: State, b: State) -> State {
        Self::add(a, b[0])
    }

    /// The words of the totals of `rows` of [`LANES`] items that start `step` apart.
    #[inline(always)]
    fn of_lanes<S: Simd>(simd: S, items: &[u64], rows: usize, step: usize) -> [[u64; LANES]; 4] {
        let mut words = [[Self::START; LANES], [0; LANES], [0; LANES], [0; LANES]];
        for (number, firsts) in words[0].chunks_exact_mut(S::u64s::LEN).enumerate() {
            let mut totals = S::u64s::splat(simd, Self::START);
            for at in (0..rows).map(|row| row * step + number * S::u64s::LEN) {
                let own = &items[at..at + S::u64s::LEN];
                totals =
                    S::u64s::from_fn(simd, |lane| Self::add_to_first(totals[lane], own[lane]).0);
            }
            totals.store_slice(firsts);
        }
        words
    }
}

/// Integers, modulo 2^64.
pub struct Wrapped;

impl Fold for Wrapped {
    const START: u64 = 0;

    #[inline(always)]
    fn add_to_first(first: u64, item: u64) -> (u64, bool) {
        (first.wrapping_add(item), true)
    }
}

/// The highest rank.
pub struct Highest;

impl Fold for Highest {
    const START: u64 = 0;

    #[inline(always)]
    fn add_to_first(first: u64, item: u64) -> (u64, bool) {
        (first.max(item), true)
    }
}

/// The bits of `f64`, in a [`Running`] tally.
pub struct Sum;

#[inline(always)]
pub fn tally([a, b, c, d]: State) -> TallyState {
    [f64::from_bits(a), f64::from_bits(b), f64::from_bits(c), f64::from_bits(d)]
}

#[inline(always)]
pub fn words([a, b, c, d]: TallyState) -> State {
    [a.to_bits(), b.to_bits(), c.to_bits(), d.to_bits()]
}

impl Fold for Sum {
    const START: u64 = (-0.0_f64).to_bits();
    const SPILLS: bool = true;

    #[inline(always)]
    fn add_to_first(first: u64, item: u64) -> (u64, bool) {
        let (sum, is_exact) = Running::add_to_first(f64::from_bits(first), f64::from_bits(item));
        (sum.to_bits(), is_exact)
    }

    #[inline(always)]
    fn add(state: State, item: u64) -> State {
        words(<Running as Adding<Fpu>>::add(tally(state), f64::from_bits(item), 0.0))
    }

    #[inline(always)]
    fn merge(a: State, b: State) -> State {
        words(<Running as Adding<Fpu>>::merge(tally(a), tally(b)))
    }

    #[inline(always)]
    fn of_lanes<S: Simd>(simd: S, items: &[u64], rows: usize, step: usize) -> [[u64; LANES]; 4] {
        let (mut words, lanes) = ([[0.0; LANES]; 4], S::f64s::LEN);
        let items: &[f64] = bytemuck::cast_slice(items);
        for first in (0..LANES).step_by(lanes) {
            let mut state = [S::f64s::splat(simd, 0.0); 4];
            state[0] = S::f64s::splat(simd, Running::START[0]);
            for at in (0..rows).map(|row| row * step + first) {
                let own = S::f64s::from_slice(simd, &items[at..at + lanes]);
                state = <Running as Adding<Vectors<S>>>::add(state, own, own);
            }
            for (word, words) in state.into_iter().zip(&mut words) {
                word.store_slice(&mut words[first..first + lanes]);
            }
        }
        bytemuck::cast(words)
    }
}
