//! Casts, and the operations on -0.

use core::marker::PhantomData;

use samebits_core::{Cast, Search, Word};

use super::{Group, Operation, lanewise};
use crate::device::hardware;
use crate::device::memory::Packet;
use crate::launch::map::{INPUTS, Input};

pub struct Convert<In, Out>(Cast, PhantomData<(In, Out)>);

impl<In: Word, Out: Word> Operation for Convert<In, Out> {
    type In = In;
    type Out = Out;
    type Parameter = Cast;

    #[inline(always)]
    fn new(cast: &Cast, _: &[Input; INPUTS]) -> Self {
        Self(*cast, PhantomData)
    }

    #[inline(always)]
    fn apply<const COUNT: usize>(&self, groups: &[Group; COUNT], lanes: usize) -> [Packet; COUNT] {
        self.0.specialize::<In, Out, _>(
            #[inline(always)]
            |cast| {
                lanewise(
                    groups,
                    lanes,
                    #[inline(always)]
                    |[x, ..]: [In; INPUTS]| match cast.takes_f16::<In>() {
                        true => cast
                            .of_float::<u32, Out>(hardware::widen_f16(x.extend() as u16).to_bits()),
                        false => cast.apply(x),
                    },
                )
            },
        )
    }
}

pub type Mark<W> = Searching<W, u8, true>;
pub type Erase<W> = Searching<W, W, false>;

pub struct Searching<In, Out, const MARK: bool>(Search, PhantomData<(In, Out)>);

impl<In: Word, Out: Word, const MARK: bool> Operation for Searching<In, Out, MARK> {
    type In = In;
    type Out = Out;
    type Parameter = Search;

    #[inline(always)]
    fn new(search: &Search, _: &[Input; INPUTS]) -> Self {
        Self(*search, PhantomData)
    }

    #[inline(always)]
    fn apply<const COUNT: usize>(&self, groups: &[Group; COUNT], lanes: usize) -> [Packet; COUNT] {
        lanewise(groups, lanes, |[x, ..]: [In; INPUTS]| {
            Out::truncate(if MARK { self.0.finds(x).into() } else { self.0.erase(x).extend() })
        })
    }
}
