//! The element of the highest rank, or its lowest index. Ranks are kept at the top of a register.

use core::marker::PhantomData;

use samebits_core::{Word, better};

use super::{Companion, SliceFold, State};
use crate::device::memory::{Packet, store_element};
use crate::launch::PACKET_BYTES;
use crate::launch::axes::{Choosing, PACKETS_AT_ONCE};

/// The rank of `code`, at the top of 32 bits if it fits there. With `level`, NaNs that win are equal.
#[inline(always)]
fn rank<W: Word>(Choosing { ranking, .. }: &Choosing, code: W, level: bool) -> u64 {
    #[inline(always)]
    fn in_register<W: Word, R: Word>(
        ranking: &samebits_core::Ranking,
        code: W,
        level: bool,
    ) -> u64 {
        let rank = ranking.rank::<W, R>(R::truncate(code.extend()) << (R::BITS - W::BITS));
        if level { ranking.level::<W, R>(rank) } else { rank }.extend()
    }
    if W::BITS == 64 {
        in_register::<W, W>(ranking, code, level)
    } else {
        in_register::<W, u32>(ranking, code, level)
    }
}

#[inline(always)]
fn higher<W: Word>(a: u64, b: u64) -> u64 {
    if W::BITS == 64 { a.max(b) } else { (a as u32).max(b as u32).into() }
}

/// Calls `body` with the kind of ranking as a constant.
#[inline(always)]
fn specialize<W: Word>(operation: &Choosing, body: impl FnOnce(&Choosing) -> State) -> State {
    let assuming =
        |is_irregular| Choosing { ranking: operation.ranking.assuming(is_irregular), ..*operation };
    if W::BITS == 8 && operation.ranking.is_irregular() {
        body(&assuming(true))
    } else {
        body(&assuming(false))
    }
}

const fn packets<W: Word>() -> usize {
    if W::BITS == 8 { PACKETS_AT_ONCE / 2 } else { PACKETS_AT_ONCE }
}

pub struct Best<W>(PhantomData<W>);

impl<W: Word> SliceFold for Best<W> {
    type Word = W;
    type Operation = Choosing;
    const COMPANION: Companion = Companion::Nothing;
    const WORDS: usize = 1;
    const PACKETS: usize = packets::<W>();

    #[inline(always)]
    fn start() -> State {
        [0; 4]
    }

    #[inline(always)]
    fn add(operation: &Choosing, state: State, code: W, _: u64) -> State {
        Self::merge(state, [rank(operation, code, false), 0, 0, 0])
    }

    #[inline(always)]
    fn add_packet(
        operation: &Choosing,
        state: State,
        packet: Packet,
        _: Packet,
        _: [u64; 2],
    ) -> State {
        specialize::<W>(operation, |operation| {
            packet.lanes().fold(state, |state, code| Self::add(operation, state, code, 0))
        })
    }

    #[inline(always)]
    fn merge(a: State, b: State) -> State {
        [higher::<W>(a[0], b[0]), 0, 0, 0]
    }

    #[inline(always)]
    fn finish(operation: &Choosing, state: State, address: u64) -> bool {
        let rank = (state[0] >> 32_u32.saturating_sub(W::BITS)).max(operation.initial);
        store_element(address, W::BYTES, operation.ranking.code(W::truncate(rank)).extend());
        true
    }
}

pub struct BestIndex<W>(PhantomData<W>);

impl<W: Word> SliceFold for BestIndex<W> {
    type Word = W;
    type Operation = Choosing;
    const COMPANION: Companion = Companion::Index;
    const WORDS: usize = 2;
    const PACKETS: usize = packets::<W>();

    #[inline(always)]
    fn start() -> State {
        [0; 4]
    }

    #[inline(always)]
    fn add(operation: &Choosing, state: State, code: W, index: u64) -> State {
        Self::merge(state, [rank(operation, code, true), !index, 0, 0])
    }

    #[inline(always)]
    fn add_packet(
        operation: &Choosing,
        state: State,
        packet: Packet,
        _: Packet,
        [first, step]: [u64; 2],
    ) -> State {
        specialize::<W>(operation, |operation| {
            let last = (PACKET_BYTES / W::BYTES - 1) as u32;
            let ranks = packet
                .lanes::<W>()
                .map(
                    #[inline(always)]
                    |code| rank(operation, code, true),
                )
                .zip(0_u32..);
            let (rank, lane) = if W::BITS < 32 {
                // There is room below a rank for its lane, so one maximum finds both.
                let tagged = ranks.fold(
                    0,
                    #[inline(always)]
                    |best: u32, (rank, lane)| best.max(rank as u32 + (last - lane)),
                );
                ((tagged & !last).into(), !tagged & last)
            } else {
                ranks.fold(
                    (0, 0),
                    #[inline(always)]
                    |best, next| if next.0 > best.0 { next } else { best },
                )
            };
            Self::merge(state, [rank, !(first + u64::from(lane) * step), 0, 0])
        })
    }

    #[inline(always)]
    fn merge(a: State, b: State) -> State {
        let narrowed = |rank: u64| if W::BITS == 64 { rank } else { (rank as u32).into() };
        let [rank, index] = better([narrowed(a[0]), a[1]], [narrowed(b[0]), b[1]]);
        [rank, index, 0, 0]
    }

    #[inline(always)]
    fn finish(operation: &Choosing, state: State, address: u64) -> bool {
        store_element(address, operation.size, !state[1]);
        true
    }
}
