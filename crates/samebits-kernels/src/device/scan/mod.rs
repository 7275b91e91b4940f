//! The skeleton of a scan. A tile goes through shared memory, so that its loads and stores follow
//! the layout while each thread sums a run.

mod folds;
mod nodes;
mod tile;

pub use folds::{F64Prefixes, FinePrefixes, RoughPrefixes, WrappingPrefixes};
use samebits_core::Word;
use tile::Tile;

use super::axes::{SliceFold, State, state_from};
use super::hardware::{self, WARP};
use super::memory::Shared;
use super::warp;
use crate::launch::axes::FastAxes;
use crate::launch::scan::{STATES, Scan, THREADS};

/// A thread's elements in shared memory, in slots of type `S`.
#[derive(Clone, Copy)]
pub struct Run<S> {
    slots: Shared<S>,
    len: u32,
}

/// A sum whose every prefix is a result.
pub trait Prefixes {
    type Fold: SliceFold;

    /// The total of the run, and whether it is *plain*: one word holds each of its prefixes.
    fn total<S: Word>(operation: &Operation<Self>, run: Run<S>) -> (State, bool);

    /// Replaces each element by its result, given the total `before` the run. Returns whether all are sure.
    fn write<S: Word>(
        operation: &Operation<Self>,
        run: Run<S>,
        before: State,
        is_plain: bool,
    ) -> bool;

    /// `state` in words of which none is zero.
    fn pack(state: State) -> State;

    fn unpack(words: State) -> State;
}

type Operation<P> = <<P as Prefixes>::Fold as SliceFold>::Operation;

/// The total of the lanes before this one in its team of 2^`bits`, and that of the whole team.
#[inline(always)]
fn scan_lanes<F: SliceFold>(mut state: State, bits: u32) -> (State, State) {
    let (lane, last) = (warp::lane(), (1 << bits) - 1);
    let of_lane = |state: State, lane: u32| {
        state_from::<F>(
            #[inline(always)]
            |word| warp::from_lane(state[word as usize], lane % WARP),
        )
    };
    for bit in 0..bits {
        hardware::sync_warp();
        let earlier = of_lane(state, lane.wrapping_sub(1 << bit));
        if lane & last >= 1 << bit {
            state = F::merge(earlier, state);
        }
    }
    hardware::sync_warp();
    let (before, total) = (of_lane(state, lane.wrapping_sub(1)), of_lane(state, lane | last));
    (if lane & last == 0 { F::start() } else { before }, total)
}

/// The total of all that comes before this thread's run, whose own is `own`. One warp of each team
/// passes that team's total to `look_back`, and gets that of the earlier tiles.
#[inline(always)]
fn total_before<F: SliceFold>(
    own: State,
    team_bits: u32,
    look_back: impl Fn(State) -> State,
) -> State {
    let warp_bits = team_bits.saturating_sub(WARP.ilog2());
    let (in_warp, mut total) = scan_lanes::<F>(own, team_bits - warp_bits);
    let (lane, has_warps, thread) = (warp::lane(), warp_bits > 0, hardware::thread_index());
    let words = |thread: u32| Shared::<u64>::at(8).skip(thread);
    let get = |thread: u32| state_from::<F>(|word| words(thread).get(word * STATES));
    let set = |wanted: bool, thread: u32, state: State| {
        (0..F::WORDS)
            .for_each(|word| words(thread).set_if(wanted, word as u32 * STATES, state[word]));
    };
    // Each thread's state waits in shared memory, as looking back takes all registers. Those of the warps follow.
    let of_warp = |warp: u32| THREADS + warp;
    set(true, thread, in_warp);
    if has_warps {
        set(lane == 0, of_warp(warp::index()), total);
        hardware::sync_block();
    }
    let mut earlier = F::start();
    if warp::index() & ((1 << warp_bits) - 1) == 0 {
        let (other, has_other) =
            (of_warp(warp::index() + lane), has_warps && lane < 1 << warp_bits);
        if has_warps {
            let own = get(of_warp(warp::index() + (lane & ((1 << warp_bits) - 1))));
            (earlier, total) = scan_lanes::<F>(own, warp_bits);
            hardware::sync_warp();
            set(has_other, other, earlier);
        }
        earlier = look_back(total);
        if has_other {
            set(true, other, F::merge(earlier, get(other)));
        }
    }
    if has_warps {
        hardware::sync_block();
        earlier = get(of_warp(warp::index()));
    }
    F::merge(earlier, get(thread))
}

#[inline(always)]
pub fn scan<P: Prefixes, S: Word, const LOADS: usize>(
    parameter: &Scan<Operation<P>>,
    fast: &FastAxes,
) {
    hardware::limit_registers::<64>();
    let Scan { operation, tiling, flagged, .. } = parameter;
    let tile = Tile::<_, S>::take(parameter, fast);
    tile.load::<<P::Fold as SliceFold>::Word, LOADS>();
    hardware::sync_block();
    let (run, line, position) = tile.own_run();
    let (total, is_plain) = P::total(operation, run);
    let before = total_before::<P::Fold>(
        total,
        tiling.team_bits,
        #[inline(always)]
        |total| nodes::look_back::<P>(parameter, line, tile.number, total),
    );
    if !P::write(operation, run, before, is_plain)
        && let Some(line) = line
    {
        let chunk = position >> flagged.chunk_bits;
        flagged.note(line * flagged.chunks + chunk, chunk > 0);
    }
    hardware::sync_block();
    match parameter.output_size {
        1 => tile.store::<u8>(),
        2 => tile.store::<u16>(),
        8 if S::BITS == 64 => tile.store::<u64>(),
        _ => tile.store::<u32>(),
    }
}
