//! Sums of integers, or of their products, that wrap.

use core::marker::PhantomData;

use samebits_core::Word;

use super::{Companion, SliceFold, State};
use crate::device::memory::store_element;
use crate::launch::axes::{PACKETS_AT_ONCE, WrappingInto};

pub struct Wrapped<W, const PRODUCTS: bool>(PhantomData<W>);

pub type WrappingSum<W> = Wrapped<W, false>;
pub type WrappingProducts<W> = Wrapped<W, true>;

impl<W: Word, const PRODUCTS: bool> SliceFold for Wrapped<W, PRODUCTS> {
    type Word = W;
    type Operation = WrappingInto;
    const COMPANION: Companion = if PRODUCTS { Companion::Factor } else { Companion::Nothing };
    const WORDS: usize = 1;
    const PACKETS: usize =
        if PRODUCTS || W::BITS == 8 { PACKETS_AT_ONCE / 2 } else { PACKETS_AT_ONCE };

    #[inline(always)]
    fn start() -> State {
        [0; 4]
    }

    #[inline(always)]
    fn add(
        WrappingInto { wrapping, .. }: &WrappingInto,
        state: State,
        code: W,
        factor: u64,
    ) -> State {
        let factor = if PRODUCTS { wrapping.term(W::truncate(factor)) } else { 1 };
        Self::merge(state, [wrapping.term(code).wrapping_mul(factor), 0, 0, 0])
    }

    #[inline(always)]
    fn merge(a: State, b: State) -> State {
        [a[0].wrapping_add(b[0]), 0, 0, 0]
    }

    #[inline(always)]
    fn finish(operation: &WrappingInto, state: State, address: u64) -> bool {
        store_element(address, operation.size, operation.wrapping.code(state[0]));
        true
    }
}
