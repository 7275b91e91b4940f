//! The skeleton of a reduction over some axes: teams read slices into a [`SliceFold`]'s states.

mod best;
mod doubts;
mod exact;
mod read;
mod statistic;
mod wrapping;

use crate::launch::axes::Companion;
pub use best::{Best, BestIndex};
pub use exact::exact;
use samebits_core::Word;
pub use statistic::{
    Any, Bracket, F64Moments, F64Products, F64RunningSum, F64Squares, F64Sum, FineMoments,
    FineProducts, FineSum, Fp64, RoughMoments, RoughNanSum, RoughProducts, RoughSquares, RoughSum,
    RunningSum, Short, Source, Tallied, round,
};
pub use wrapping::{WrappingProducts, WrappingSum};

use super::hardware::{self, WARP};
use super::memory::{Packet, Shared};
use super::warp;
use crate::launch::PACKET_BYTES;
use crate::launch::axes::{Along, FastAxes, STATE_WORDS, THREADS, Teams};
use crate::launch::workspace::TICKETS;

/// What a thread knows of a slice.
pub type State = [u64; STATE_WORDS];

/// A reduction of the elements of a slice, in any order and grouping.
pub trait SliceFold {
    type Word: Word;
    type Operation;
    const COMPANION: Companion;
    /// How many words of the state are in use.
    const WORDS: usize;
    /// How many packets are loaded at once.
    const PACKETS: usize;

    fn start() -> State;

    fn add(operation: &Self::Operation, state: State, code: Self::Word, companion: u64) -> State;

    /// `companions` holds factors or, in its first lane, the anchor. `indices` are the first and the
    /// step to the next, which is positive.
    #[inline(always)]
    fn add_packet(
        operation: &Self::Operation,
        state: State,
        packet: Packet,
        companions: Packet,
        _indices: [u64; 2],
    ) -> State {
        (0..PACKET_BYTES / Self::Word::BYTES).fold(
            state,
            #[inline(always)]
            |state, lane| {
                let companion =
                    companions.lane::<Self::Word>(if Self::COMPANION == Companion::Factor {
                        lane
                    } else {
                        0
                    });
                Self::add(operation, state, packet.lane(lane), companion.extend())
            },
        )
    }

    fn merge(a: State, b: State) -> State;

    /// Writes the result, and returns whether it is sure.
    fn finish(operation: &Self::Operation, state: State, address: u64) -> bool;
}

/// A thread's place among the teams of its block.
#[derive(Clone, Copy)]
struct Seat {
    team: u32,
    member: u32,
    /// The bits of a lane number that tell members apart.
    lane_bits: (u32, u32),
    /// The threads from one warp's part of a team to the next, and the number of such parts.
    part_step: u32,
    parts: u32,
}

impl Seat {
    #[inline(always)]
    fn new(teams: &Teams) -> Self {
        let (thread, size_bits) = (hardware::thread_index(), teams.size_bits);
        let low_bits = if teams.adjacent { size_bits } else { THREADS.ilog2() - size_bits };
        let (low, high) = (thread & ((1 << low_bits) - 1), thread >> low_bits);
        let (in_warp, beyond) = (low_bits.min(WARP.ilog2()), low_bits.max(WARP.ilog2()));
        if teams.adjacent {
            Self {
                team: high,
                member: low,
                lane_bits: (0, in_warp),
                part_step: WARP,
                parts: (1 << beyond) / WARP,
            }
        } else {
            Self {
                team: low,
                member: high,
                lane_bits: (in_warp, WARP.ilog2()),
                part_step: 1 << beyond,
                parts: THREADS >> beyond,
            }
        }
    }
}

#[inline(always)]
pub fn state_from<F: SliceFold>(word: impl Fn(u32) -> u64) -> State {
    core::array::from_fn(|index| if index < F::WORDS { word(index as u32) } else { 0 })
}

/// Merges the states of the lanes whose numbers differ only in the `bits` from the first to the second.
#[inline(always)]
pub fn merge_lanes<F: SliceFold, const LANES: usize>(
    mut states: [State; LANES],
    bits: (u32, u32),
) -> [State; LANES] {
    hardware::sync_warp();
    for bit in bits.0..bits.1 {
        states = states.map(
            #[inline(always)]
            |own| {
                F::merge(
                    own,
                    state_from::<F>(
                        #[inline(always)]
                        |word| warp::exchange(own[word as usize], bit),
                    ),
                )
            },
        );
    }
    states
}

/// The numbers of a team's slices. A count that is not constant keeps a loop over them rolled.
#[inline(always)]
fn lanes<const LANES: usize>(teams: &Teams) -> core::ops::Range<u32> {
    0..if LANES == 1 { 1 } else { teams.lanes }
}

/// Writes the result of `lane` of `slice`, which is number `index`, or notes that it is in doubt.
#[inline(always)]
fn finish<F: SliceFold, const LANES: usize>(
    parameter: &Along<F::Operation>,
    state: State,
    slice: [u64; 3],
    index: u64,
    lane: u32,
) {
    let address = slice[2].wrapping_add_signed(i64::from(lane) * parameter.teams.output_stride);
    if !F::finish(&parameter.operation, state, address) {
        doubts::note(
            &parameter.doubts,
            parameter.workspace,
            index * LANES as u64 + u64::from(lane),
        );
    }
}

/// Merges the states of each team, and has its first member `visit` those of each lane.
#[inline(always)]
fn merge_teams<F: SliceFold, const LANES: usize>(
    states: [State; LANES],
    seat: Seat,
    teams: &Teams,
    visit: impl Fn(u32, State),
) {
    let states = merge_lanes::<F, LANES>(states, seat.lane_bits);
    let (own, is_shared) =
        (Shared::<u64>::at(8).skip(hardware::thread_index()), LANES > 1 || seat.parts > 1);
    let place = |lane: u32, word: u32| (lane * F::WORDS as u32 + word) * THREADS;
    if is_shared {
        hardware::sync_block();
        for (lane, state) in states.iter().enumerate() {
            (0..F::WORDS).for_each(|word| own.set(place(lane as u32, word as u32), state[word]));
        }
        hardware::sync_block();
    }
    if seat.member != 0 {
        return;
    }
    for lane in lanes::<LANES>(teams) {
        let part =
            |part: u32| state_from::<F>(|word| own.get(place(lane, word) + part * seat.part_step));
        let first = if LANES == 1 { states[0] } else { part(0) };
        visit(
            lane,
            (1..seat.parts).fold(
                first,
                #[inline(always)]
                |state, other| F::merge(state, part(other)),
            ),
        );
    }
}

/// Whether this is the last of `blocks` blocks to get here with `ticket`. That one sees what all wrote.
#[inline(always)]
fn arrives_last(ticket: u64, blocks: u32) -> bool {
    let taken = Shared::<u32>::at(0);
    hardware::sync_block();
    if hardware::thread_index() == 0 {
        taken.set(0, hardware::take_ticket(ticket, blocks - 1));
    }
    hardware::sync_block();
    taken.get(0) == blocks - 1
}

/// Like [`reduce`], for the launches of a [light](crate::launch::axes::Kernels::light) kernel.
#[inline(always)]
pub fn reduce_lightly<F: SliceFold, const LANES: usize>(
    parameter: &Along<F::Operation>,
    fast: &FastAxes,
) {
    let Along { teams, slices, .. } = parameter;
    let thread = u64::from(hardware::block_index()) * u64::from(THREADS)
        + u64::from(hardware::thread_index());
    let (index, member) = (thread >> teams.size_bits, thread as u32 & (teams.along - 1));
    let (slice, exists) = (slices.slice(fast, index), index < slices.count);
    let states =
        if exists { read::run::<F, LANES>(parameter, slice, member) } else { [F::start(); LANES] };
    let mut states =
        if LANES == 1 { merge_lanes::<F, LANES>(states, (0, teams.size_bits)) } else { states };
    if exists && member == 0 {
        for lane in lanes::<LANES>(teams) {
            finish::<F, LANES>(parameter, states[0], slice, index, lane);
            states = core::array::from_fn(|next| states[(next + 1) % LANES]);
        }
    }
}

/// Reduces `LANES` slices in each team.
#[inline(always)]
pub fn reduce<F: SliceFold, const LANES: usize>(parameter: &Along<F::Operation>, fast: &FastAxes) {
    let Along { teams, slices, .. } = parameter;
    let (seat, splits, block) = (Seat::new(teams), teams.splits, hardware::block_index());
    let (split, first_tile) =
        if splits == 1 { (0, block) } else { (block % splits, block / splits) };
    let (member, team_count) =
        ((split << teams.size_bits) + seat.member, THREADS >> teams.size_bits);
    let share = match teams.across {
        1 => [member, 0],
        across if teams.across_first => [member / across, member % across],
        _ => [member % teams.along, member / teams.along],
    };

    let mut tile_start = u64::from(first_tile) * u64::from(team_count);
    while tile_start < slices.count {
        let index = tile_start + u64::from(seat.team);
        let (slice, exists) = (slices.slice(fast, index), index < slices.count);
        let mut states = [F::start(); LANES];
        if exists && share[0] < teams.along && share[1] < teams.across {
            states = read::slice::<F, LANES>(parameter, fast, slice, share);
        }

        // A split slice comes round twice: to publish the block's part, and in the last block, to finish.
        let mut publishes = splits > 1;
        let partial = |split: u32, lane: u32, word: u32| {
            let slot =
                ((first_tile * splits + split) * team_count + seat.team) * LANES as u32 + lane;
            parameter.partials + 8 * (u64::from(slot) * STATE_WORDS as u64 + u64::from(word))
        };
        loop {
            merge_teams::<F, LANES>(
                states,
                seat,
                teams,
                #[inline(always)]
                |lane, state| {
                    if publishes {
                        (0..F::WORDS).for_each(|word| {
                            hardware::store(partial(split, lane, word as u32), state[word])
                        });
                    } else if exists {
                        finish::<F, LANES>(parameter, state, slice, index, lane);
                    }
                },
            );
            if !publishes
                || !arrives_last(parameter.workspace + TICKETS + 4 * u64::from(first_tile), splits)
            {
                break;
            }
            (publishes, states) = (false, [F::start(); LANES]);
            let mut other = seat.member;
            while other < splits {
                let parts: [State; LANES] = core::array::from_fn(|lane| {
                    state_from::<F>(|word| hardware::load(partial(other, lane as u32, word)))
                });
                states = core::array::from_fn(
                    #[inline(always)]
                    |lane| F::merge(states[lane], parts[lane]),
                );
                other += 1 << teams.size_bits;
            }
        }
        if splits > 1 {
            return;
        }
        tile_start += u64::from(hardware::block_count()) * u64::from(team_count);
    }
}
