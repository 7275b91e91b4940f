//! Minimum, maximum and clamp, by the hardware's own instructions where it has them.

use core::marker::PhantomData;

use samebits_core::{Encoding, Format, Order, Rule, Word};

use super::{Group, Operation, lanewise};
use crate::device::hardware;
use crate::device::memory::{Packet, Shared};
use crate::launch::map::{INPUTS, Input, Picking, TABLE_BLOCK};

/// A way to choose between registers that hold one or two `Code`s.
pub trait Choose {
    type Code: Word;
    type Register: Word;

    fn choose(
        order: &Order<u32>,
        rule: Rule,
        a: Self::Register,
        b: Self::Register,
    ) -> Self::Register;
}

pub struct Picker<C>(Picking, PhantomData<C>);

impl<C: Choose> Operation for Picker<C> {
    type In = C::Code;
    type Out = C::Code;
    type Parameter = Picking;
    const ARITY: usize = 3;

    #[inline(always)]
    fn new(picking: &Picking, _: &[Input; INPUTS]) -> Self {
        Self(*picking, PhantomData)
    }

    #[inline(always)]
    fn apply<const COUNT: usize>(&self, groups: &[Group; COUNT], lanes: usize) -> [Packet; COUNT] {
        let registers = (lanes * C::Code::BYTES).div_ceil(C::Register::BYTES);
        self.0.pick.specialize(
            #[inline(always)]
            |pick| {
                lanewise(
                    groups,
                    registers,
                    #[inline(always)]
                    |inputs| {
                        pick.apply(
                            inputs,
                            #[inline(always)]
                            |rule, a, b| C::choose(&self.0.order, rule, a, b),
                        )
                    },
                )
            },
        )
    }
}

pub type F64 = Picker<ChooseF64>;
pub type F32 = Picker<ChooseF32>;
pub type F16 = Picker<ChooseHalves<false>>;
pub type Bf16 = Picker<ChooseHalves<true>>;
pub type Byte = Picker<ChooseByte>;
pub type Signed<W> = Picker<ChooseInteger<W, true>>;
pub type Unsigned<W> = Picker<ChooseInteger<W, false>>;

/// The hardware's `f64` minimum keeps a NaN's payload and is slow on most GPUs, so this uses keys.
pub struct ChooseF64;

impl Choose for ChooseF64 {
    type Code = u64;
    type Register = u64;

    #[inline(always)]
    fn choose(_: &Order<u32>, rule: Rule, a: u64, b: u64) -> u64 {
        Order::new(Encoding::Float(Format::F64)).choose(rule, a, b)
    }
}

pub struct ChooseF32;

impl Choose for ChooseF32 {
    type Code = u32;
    type Register = u32;

    #[inline(always)]
    fn choose(_: &Order<u32>, rule: Rule, a: u32, b: u32) -> u32 {
        if hardware::is_ampere() {
            return hardware::choose_f32(rule, a, b);
        }
        let chosen = hardware::choose_f32(Rule { nan_wins: false, ..rule }, a, b);
        let any_nan = f32::from_bits(a).is_nan() | f32::from_bits(b).is_nan();
        if rule.nan_wins & any_nan { u32::MAX >> 1 } else { chosen }
    }
}

pub struct ChooseHalves<const BRAIN: bool>;

impl<const BRAIN: bool> Choose for ChooseHalves<BRAIN> {
    type Code = u16;
    type Register = u32;

    #[inline(always)]
    fn choose(order: &Order<u32>, rule: Rule, a: u32, b: u32) -> u32 {
        if hardware::is_ampere() {
            return if BRAIN {
                hardware::choose_bf16x2(rule, a, b)
            } else {
                hardware::choose_f16x2(rule, a, b)
            };
        }
        let widen =
            |code: u32| if BRAIN { code << 16 } else { hardware::widen_f16(code as u16).to_bits() };
        let narrow = |bits: u32| {
            if BRAIN { bits >> 16 } else { hardware::narrow_f16(f32::from_bits(bits)).into() }
        };
        let half = |shift: u32| {
            narrow(ChooseF32::choose(order, rule, widen(a >> shift), widen(b >> shift))) << shift
        };
        half(0) | half(16)
    }
}

pub struct ChooseByte;

impl Choose for ChooseByte {
    type Code = u8;
    type Register = u8;

    #[inline(always)]
    fn choose(order: &Order<u32>, rule: Rule, a: u8, b: u8) -> u8 {
        order.choose(rule, a.into(), b.into()) as u8
    }
}

pub struct ChooseInteger<W, const SIGNED: bool>(PhantomData<W>);

impl<W: Word, const SIGNED: bool> Choose for ChooseInteger<W, SIGNED> {
    type Code = W;
    type Register = W;

    #[inline(always)]
    fn choose(_: &Order<u32>, rule: Rule, a: W, b: W) -> W {
        match (SIGNED, rule.greatest) {
            (true, true) => W::from_signed(a.signed().max(b.signed())),
            (true, false) => W::from_signed(a.signed().min(b.signed())),
            (false, true) => a.max(b),
            (false, false) => a.min(b),
        }
    }
}

/// With constant bounds a byte has only 256 results, and looking one up is quicker than its keys.
pub struct Table(Shared<u32>);

impl Operation for Table {
    type In = u8;
    type Out = u8;
    type Parameter = Picking;

    #[inline(always)]
    fn new(&Picking { pick, order }: &Picking, [_, a, b]: &[Input; INPUTS]) -> Self {
        const { assert!(TABLE_BLOCK.threads == 256) };
        let (results, code) = (Shared::at(0), hardware::thread_index());
        results.set(
            code,
            pick.apply([code, a.constant as u32, b.constant as u32], |rule, a, b| {
                order.choose(rule, a, b)
            }),
        );
        hardware::sync_block();
        Self(results)
    }

    #[inline(always)]
    fn apply<const COUNT: usize>(&self, groups: &[Group; COUNT], lanes: usize) -> [Packet; COUNT] {
        lanewise(groups, lanes, |[x, ..]: [u8; INPUTS]| self.0.get(x.into()) as u8)
    }
}
