//! One thread's share of the elements of a slice.

use samebits_core::Word;

use super::{Companion, SliceFold, State};
use crate::device::memory::{Packet, load_unaligned};
use crate::launch::PACKET_BYTES;
use crate::launch::axes::{Along, ELEMENTS_AT_ONCE, FastAxes, PACKETS_AT_ONCE};
use crate::launch::reduce::Unit;

/// Evenly spaced loads from both inputs, which several threads take in turn.
#[derive(Clone, Copy)]
struct Cursor {
    addresses: [u64; 2],
    steps: [i64; 2],
    /// How many are left, for all threads.
    left: i64,
    threads: u32,
}

impl Cursor {
    /// For `thread` of `threads`, on `len` loads that are `strides` apart.
    #[inline(always)]
    fn new(start: [u64; 2], strides: [i64; 2], len: u64, [thread, threads]: [u32; 2]) -> Self {
        let cursor = Self { addresses: start, steps: strides, left: len.cast_signed(), threads: 1 };
        Self {
            steps: strides.map(|stride| stride.wrapping_mul(threads.into())),
            threads,
            ..cursor.skip(thread)
        }
    }

    #[inline(always)]
    fn skip(self, loads: u32) -> Self {
        let addresses = [0, 1].map(|input| {
            self.addresses[input].wrapping_add_signed(self.steps[input].wrapping_mul(loads.into()))
        });
        Self { addresses, left: self.left - i64::from(loads * self.threads), ..self }
    }

    /// Loads `bytes` bytes from the input, or both, `count` times before it passes any to `add`. That
    /// gets the second input's address too.
    #[inline(always)]
    fn batches<const MOST: usize>(
        mut self,
        count: usize,
        bytes: usize,
        both: bool,
        mut add: impl FnMut([Packet; 2], u64),
    ) {
        while self.left > 0 {
            let left = self.left.min(i32::MAX.into()) as u32;
            // Were the first load known to be wanted, its use would be moved ahead of the others.
            let wanted = |load: usize| {
                if load == 0 { self.threads != 0 } else { load as u32 * self.threads < left }
            };
            let loaded: [[Packet; 2]; MOST] = core::array::from_fn(
                #[inline(always)]
                |load| {
                    [0, 1].map(
                        #[inline(always)]
                        |input| match load < count && (input == 0 || both) {
                            true => Packet::load_if(
                                wanted(load),
                                self.skip(load as u32).addresses[input],
                                bytes,
                            ),
                            false => Packet([0; 4]),
                        },
                    )
                },
            );
            for (load, &packets) in loaded.iter().enumerate() {
                if load < count && wanted(load) {
                    add(packets, self.skip(load as u32).addresses[1]);
                }
            }
            self = self.skip(count as u32);
        }
    }
}

/// The states of `LANES` slices after the elements of thread `share[0]` in the runs of `share[1]`.
#[inline(always)]
pub fn slice<F: SliceFold, const LANES: usize>(
    parameter: &Along<F::Operation>,
    fast: &FastAxes,
    slice: [u64; 3],
    share: [u32; 2],
) -> [State; LANES] {
    let Along { operation, run, teams, slices, .. } = parameter;
    let (size, both, threads) =
        (F::Word::BYTES, F::COMPANION == Companion::Factor, [share[0], teams.along]);
    let is_unaligned = LANES == 1 && size > 1 && run.unit == Unit::Unaligned;
    let anchors = match F::COMPANION {
        Companion::Anchor if is_unaligned => Packet::of(load_unaligned::<F::Word>(slice[0])),
        Companion::Anchor => Packet::load_if(true, slice[0], LANES * size),
        _ => Packet([0; 4]),
    };
    let add_elements = core::convert::identity(
        #[inline(always)]
        |states: [State; LANES], [elements, factors]: [Packet; 2], index: u64| {
            let companions = if both { factors } else { anchors };
            core::array::from_fn(
                #[inline(always)]
                |lane| {
                    let companion = if F::COMPANION == Companion::Index {
                        index
                    } else {
                        companions.lane::<F::Word>(lane).extend()
                    };
                    F::add(operation, states[lane], elements.lane(lane), companion)
                },
            )
        },
    );

    let (mut states, mut position) = ([F::start(); LANES], u64::from(share[1]));
    while position < slices.positions {
        let [first, second, _] = slices.position(fast, slice, position);
        position += u64::from(teams.across);
        let whole = Cursor::new([first, second], run.strides, run.len, [0, 1]);
        let (mut singles, mut tail) = (whole, Cursor { left: 0, ..whole });
        if LANES == 1 && run.unit == Unit::Packet {
            let per_packet = (PACKET_BYTES / size) as u64;
            let head = (first.wrapping_neg() as u32 % PACKET_BYTES as u32 / size as u32)
                .min(run.len.min(16) as u32);
            let (body, packets) = (whole.skip(head), (run.len - u64::from(head)) / per_packet);
            let strides = [
                PACKET_BYTES as i64,
                if both {
                    PACKET_BYTES as i64
                } else {
                    run.strides[1].wrapping_mul(per_packet as i64)
                },
            ];
            Cursor::new(body.addresses, strides, packets, threads).batches::<PACKETS_AT_ONCE>(
                F::PACKETS,
                PACKET_BYTES,
                both,
                #[inline(always)]
                |[elements, factors], index| {
                    let indices = [index, run.strides[1].cast_unsigned()];
                    states[0] = F::add_packet(
                        operation,
                        states[0],
                        elements,
                        if both { factors } else { anchors },
                        indices,
                    );
                },
            );
            singles.left = head.into();
            tail = Cursor {
                addresses: [0, 1].map(|input| {
                    body.addresses[input]
                        .wrapping_add_signed(strides[input].wrapping_mul(packets as i64))
                }),
                left: body.left - (packets * per_packet) as i64,
                ..whole
            };
        }
        while singles.left + tail.left > 0 {
            let mut own = Cursor::new(singles.addresses, run.strides, singles.left as u64, threads);
            if is_unaligned {
                while own.left > 0 {
                    let load =
                        |input: usize| Packet::of(load_unaligned::<F::Word>(own.addresses[input]));
                    states = add_elements(
                        states,
                        [load(0), if both { load(1) } else { anchors }],
                        own.addresses[1],
                    );
                    own = own.skip(1);
                }
            }
            let count = if LANES == 1 {
                ELEMENTS_AT_ONCE
            } else {
                F::PACKETS.max(ELEMENTS_AT_ONCE * 2 / size.max(2))
            };
            own.batches::<ELEMENTS_AT_ONCE>(
                count,
                LANES * size,
                both,
                #[inline(always)]
                |packets, index| states = add_elements(states, packets, index),
            );
            (singles, tail.left) = (tail, 0);
        }
    }
    states
}
