//! Sums of integers, or of their products, that wrap.

use std::marker::PhantomData;

use fearless_simd::{Level, Simd, dispatch};
use samebits_core::{Word, Wrapping};

use super::fetch::{Piece, store_all};
use super::lanes::{Companion, Outputs, SliceFold, States};
use crate::cpu::memory::words;

#[derive(Clone, Copy)]
pub struct Wrapped<W, const PRODUCTS: bool>(Wrapping, PhantomData<W>);

impl<W, const PRODUCTS: bool> Wrapped<W, PRODUCTS> {
    pub fn new(wrapping: Wrapping) -> Self {
        Self(wrapping, PhantomData)
    }
}

impl<W: Word, const PRODUCTS: bool> SliceFold for Wrapped<W, PRODUCTS> {
    type Item = W;
    type Lane = u64;
    const COMPANION: Companion = if PRODUCTS { Companion::Factor } else { Companion::Nothing };
    const WORDS: usize = 1;
    const START: [u64; 4] = [0; 4];

    #[inline(always)]
    fn add(&self, state: [u64; 4], code: W, factor: u64) -> [u64; 4] {
        let factor = if PRODUCTS { self.0.term(W::truncate(factor)) } else { 1 };
        Self::merge(state, [self.0.term(code).wrapping_mul(factor); 4])
    }

    #[inline(always)]
    fn merge(a: [u64; 4], b: [u64; 4]) -> [u64; 4] {
        [a[0].wrapping_add(b[0]), 0, 0, 0]
    }

    #[inline(always)]
    fn add_piece<S: Simd>(&self, _: S, states: &mut States, piece: &Piece, _: &[u8]) {
        let [totals, ..] = states.rows_mut::<u64>(piece.lines.end);
        for slice in piece.lines.clone() {
            let ([x, y], mut state) = (piece.items(slice), [totals[slice]; 4]);
            for (code, factor) in words::<W>(x).zip(words::<W>(y)) {
                state = self.add(state, code, factor.extend());
            }
            totals[slice] = state[0];
        }
    }

    unsafe fn finish(
        &self,
        level: Level,
        states: &mut States,
        _: bool,
        Outputs { address, stride, size, width, .. }: Outputs,
    ) {
        let ([totals, ..], wrapping) = (states.rows::<u64>(width), self.0);
        // SAFETY: as the caller promises.
        dispatch!(level, _ => unsafe { store_all(address, stride, size, totals.iter().map(|&total| wrapping.code(total))) });
    }
}
