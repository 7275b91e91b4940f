//! One thread's share of the elements of a slice.

use samebits_core::Word;

use super::{Companion, SliceFold, State};
use crate::device::hardware;
use crate::device::memory::{Packet, load_unaligned};
use crate::launch::PACKET_BYTES;
use crate::launch::axes::{Along, FastAxes, PACKETS_AT_ONCE, Run, elements_at_once};
use crate::launch::reduce::Unit;

/// One thread's evenly spaced loads from both inputs.
#[derive(Clone, Copy)]
struct Cursor {
    addresses: [u64; 2],
    steps: [i64; 2],
    left: u64,
}

impl Cursor {
    /// For `thread` of `threads`, which take turns at `len` loads that are `strides` apart.
    #[inline(always)]
    fn new(start: [u64; 2], strides: [i64; 2], len: u64, [thread, threads]: [u32; 2]) -> Self {
        let beyond = len + u64::from(threads - 1 - thread);
        Self {
            addresses: [0, 1].map(|input| {
                start[input].wrapping_add_signed(strides[input].wrapping_mul(thread.into()))
            }),
            steps: strides.map(|stride| stride.wrapping_mul(threads.into())),
            left: if threads & (threads - 1) == 0 {
                beyond >> threads.trailing_zeros()
            } else {
                beyond / u64::from(threads)
            },
        }
    }

    /// The address of the next load from `input`, which is then passed.
    #[inline(always)]
    fn next(&mut self, input: usize) -> u64 {
        let address = self.addresses[input];
        self.addresses[input] = hardware::offset(address, self.steps[input]);
        address
    }

    /// Loads `bytes` bytes from the input, or both, up to `count` times, and then passes each to
    /// `add`. If not both, that gets what is in the second's place. Only the first `wanted` exist.
    #[inline(always)]
    fn batch<const MOST: usize>(
        &mut self,
        count: usize,
        wanted: usize,
        (bytes, both): (usize, bool),
        meanwhile: impl FnOnce(Self),
        add: &mut impl FnMut([Packet; 2], u64),
    ) {
        let loaded: [[Packet; 2]; MOST] = core::array::from_fn(|load| {
            [0, 1].map(|input| match load < count && (input == 0 || both) {
                true => Packet::load_if(load < wanted, self.next(input), bytes),
                false => Packet([0; 4]),
            })
        });
        meanwhile(*self);
        // This is never so. Without a branch here, the assembler saves registers by moving each load
        // down to its use, and then they wait one after the other.
        if hardware::opaque((self.left >> 63) as u32) != 0 {
            return;
        }
        for (load, &packets) in loaded.iter().enumerate() {
            if load < count && load < wanted {
                add(packets, if both { 0 } else { self.next(1) });
            }
        }
    }

    /// Passes all loads to `add`, in batches of `count` and then of `few`. With `looks_ahead`, the
    /// next batch is on its way meanwhile.
    #[inline(always)]
    fn for_each<const MOST: usize>(
        mut self,
        [count, few]: [usize; 2],
        loads: (usize, bool),
        looks_ahead: bool,
        mut add: impl FnMut([Packet; 2], u64),
    ) {
        let inputs = 1 + usize::from(loads.1);
        while count > few && self.left >= count as u64 {
            self.left -= count as u64;
            let prefetch = |mut ahead: Self| {
                if looks_ahead && ahead.left >= count as u64 {
                    (0..count * inputs)
                        .for_each(|load| hardware::prefetch(ahead.next(load % inputs)));
                }
            };
            self.batch::<MOST>(count, count, loads, prefetch, &mut add);
        }
        while self.left > 0 {
            let wanted = self.left.min(few as u64) as u32;
            self.left -= u64::from(wanted);
            self.batch::<MOST>(few, wanted as usize, loads, |_| {}, &mut add);
        }
    }
}

/// Adds what cursors load to the states of `LANES` slices.
struct Reader<'a, F: SliceFold, const LANES: usize> {
    operation: &'a F::Operation,
    run: &'a Run,
    anchors: Packet,
    /// This thread's number among those that share a run, and their count.
    threads: [u32; 2],
    states: [State; LANES],
}

impl<'a, F: SliceFold, const LANES: usize> Reader<'a, F, LANES> {
    const SIZE: usize = F::Word::BYTES;
    const BOTH: bool = matches!(F::COMPANION, Companion::Factor);

    #[inline(always)]
    fn new(
        parameter: &'a Along<F::Operation>,
        first: u64,
        is_unaligned: bool,
        threads: [u32; 2],
    ) -> Self {
        let anchors = match F::COMPANION {
            Companion::Anchor if is_unaligned => Packet::of(load_unaligned::<F::Word>(first)),
            Companion::Anchor => Packet::load_if(true, first, LANES * Self::SIZE),
            _ => Packet([0; 4]),
        };
        Self {
            operation: &parameter.operation,
            run: &parameter.run,
            anchors,
            threads,
            states: [F::start(); LANES],
        }
    }

    #[inline(always)]
    fn add(&mut self, [elements, factors]: [Packet; 2], index: u64) {
        let companions = if Self::BOTH { factors } else { self.anchors };
        self.states = core::array::from_fn(
            #[inline(always)]
            |lane| {
                let companion = if F::COMPANION == Companion::Index {
                    index
                } else {
                    companions.lane::<F::Word>(lane).extend()
                };
                F::add(self.operation, self.states[lane], elements.lane(lane), companion)
            },
        );
    }

    #[inline(always)]
    fn elements(&mut self, start: [u64; 2], len: u64, is_light: bool) {
        // Where registers are short, a batch is that of loads twice as wide.
        let is_lean = is_light || F::PACKETS < PACKETS_AT_ONCE || F::COMPANION == Companion::Index;
        let count = elements_at_once(LANES * Self::SIZE * if is_lean { 2 } else { 1 });
        Cursor::new(start, self.run.strides, len, self.threads)
            .for_each::<{ elements_at_once(1) }>(
                [count, if LANES == 1 { 4 } else { 2 }],
                (LANES * Self::SIZE, Self::BOTH),
                false,
                #[inline(always)]
                |packets, index| self.add(packets, index),
            );
    }

    #[inline(always)]
    fn unaligned_elements(&mut self, start: [u64; 2], len: u64) {
        let mut own = Cursor::new(start, self.run.strides, len, self.threads);
        for _ in 0..own.left {
            let (first, second) = (own.next(0), own.next(1));
            let load = |address| Packet::of(load_unaligned::<F::Word>(address));
            self.add([load(first), if Self::BOTH { load(second) } else { self.anchors }], second);
        }
    }

    #[inline(always)]
    fn packets(&mut self, start: [u64; 2], packets: u64, looks_ahead: bool) {
        let step = self.run.strides[1];
        let strides = [
            PACKET_BYTES as i64,
            if Self::BOTH {
                PACKET_BYTES as i64
            } else {
                step.wrapping_mul((PACKET_BYTES / Self::SIZE) as i64)
            },
        ];
        Cursor::new(start, strides, packets, self.threads).for_each::<PACKETS_AT_ONCE>(
            [F::PACKETS, F::PACKETS.min(2)],
            (PACKET_BYTES, Self::BOTH),
            looks_ahead,
            #[inline(always)]
            |[elements, factors], index| {
                let companions = if Self::BOTH { factors } else { self.anchors };
                self.states[0] = F::add_packet(
                    self.operation,
                    self.states[0],
                    elements,
                    companions,
                    [index, step.cast_unsigned()],
                );
            },
        );
    }
}

/// The states of `LANES` slices of one aligned run, after the share of `member`.
#[inline(always)]
pub fn run<F: SliceFold, const LANES: usize>(
    parameter: &Along<F::Operation>,
    [first, second, _]: [u64; 3],
    member: u32,
) -> [State; LANES] {
    let threads = if LANES == 1 { [member, parameter.teams.along] } else { [0, 1] };
    let (mut reader, len) =
        (Reader::<F, LANES>::new(parameter, first, false, threads), parameter.run.len);
    match parameter.run.unit {
        Unit::Packet if LANES == 1 => {
            reader.packets([first, second], len / (PACKET_BYTES / F::Word::BYTES) as u64, false)
        }
        _ => reader.elements([first, second], len, true),
    }
    reader.states
}

/// The states of `LANES` slices after the elements of thread `share[0]` in the runs of `share[1]`.
#[inline(always)]
pub fn slice<F: SliceFold, const LANES: usize>(
    parameter: &Along<F::Operation>,
    fast: &FastAxes,
    slice: [u64; 3],
    share: [u32; 2],
) -> [State; LANES] {
    let (Along { run, teams, slices, .. }, size) = (parameter, F::Word::BYTES);
    let is_unaligned = LANES == 1 && size > 1 && run.unit == Unit::Unaligned;
    let mut reader =
        Reader::<F, LANES>::new(parameter, slice[0], is_unaligned, [share[0], teams.along]);
    let mut position = u64::from(share[1]);
    while position < slices.positions {
        let [first, second, _] = slices.position(fast, slice, position);
        position += u64::from(teams.across);
        let after = |elements: u64| {
            [(first, 0), (second, 1)].map(|(start, input)| {
                start.wrapping_add_signed(run.strides[input].wrapping_mul(elements as i64))
            })
        };
        let (mut singles, mut tail) = ((0, run.len), 0);
        if LANES == 1 && run.unit == Unit::Packet {
            let (per_packet, head) = (
                (PACKET_BYTES / size) as u64,
                (first.wrapping_neg() % PACKET_BYTES as u64 / size as u64).min(run.len),
            );
            reader.packets(after(head), (run.len - head) / per_packet, true);
            (singles, tail) = ((0, head), (run.len - head) % per_packet);
        }
        // One copy of the code serves the head and the tail.
        while singles.1 + tail > 0 {
            if is_unaligned {
                reader.unaligned_elements(after(singles.0), singles.1);
            } else {
                reader.elements(after(singles.0), singles.1, false);
            }
            (singles, tail) = ((run.len - tail, tail), 0);
        }
    }
    reader.states
}
