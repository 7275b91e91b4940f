//! Which elements a block scans, and where they lie in shared memory.

use core::marker::PhantomData;

use samebits_core::Word;

use super::Run;
use crate::device::hardware;
use crate::device::memory::{Shared, load_or_zero};
use crate::launch::axes::FastAxes;
use crate::launch::scan::{Scan, THREADS, TILE_START, Tiling};

const THREAD_BITS: u32 = THREADS.ilog2();

/// A tile in slots of type `S`.
pub struct Tile<'a, Operation, S> {
    parameter: &'a Scan<Operation>,
    /// The place of the tile along its lines.
    pub number: u32,
    /// The number of its first line among all.
    first_line: u64,
    /// The addresses of its first element in the input and the output.
    starts: [u64; 2],
    lines: u32,
    len: u32,
    slot: PhantomData<S>,
}

/// The evenly spaced elements that one thread loads and stores.
struct Share<S> {
    address: u64,
    bytes: i64,
    count: u32,
    slots: Shared<S>,
    slot_step: u32,
}

impl<S: Word> Share<S> {
    /// The address and the slot of the next element, which is then passed.
    #[inline(always)]
    fn next(&mut self) -> (u64, Shared<S>) {
        let found = (self.address, self.slots);
        self.address = hardware::offset(self.address, self.bytes);
        self.slots = self.slots.skip(self.slot_step);
        found
    }
}

impl<'a, Operation, S: Word> Tile<'a, Operation, S> {
    /// A tile waits for those before it, so they are dealt out in the order in which blocks start.
    #[inline(always)]
    pub fn take(parameter: &'a Scan<Operation>, fast: &FastAxes) -> Self {
        let Scan { tiling, along, across, sheets, nodes, .. } = parameter;
        let mut ticket = hardware::block_index();
        if tiling.along > 1 {
            if hardware::thread_index() == 0 {
                Shared::at(0).set(0, hardware::take_number(*nodes));
            }
            hardware::sync_block();
            ticket = Shared::at(0).get(0);
        }
        let (number, side) = (ticket / tiling.all_across, ticket % tiling.all_across);
        let (line_bits, len_bits) =
            (THREAD_BITS - tiling.team_bits, tiling.team_bits + tiling.run_bits);
        let (sheet, line) =
            (u64::from(side / tiling.across), u64::from(side % tiling.across) << line_bits);
        let (position, [input, _, output]) =
            (u64::from(number) << len_bits, sheets.slice(fast, sheet));
        let offset = |array: usize| {
            position
                .wrapping_mul(along.strides[array].cast_unsigned())
                .wrapping_add(line.wrapping_mul(across.strides[array].cast_unsigned()))
        };
        Self {
            parameter,
            number,
            first_line: sheet * across.len + line,
            starts: [input.wrapping_add(offset(0)), output.wrapping_add(offset(1))],
            lines: (across.len - line).min(1 << line_bits) as u32,
            len: (along.len - position).min(1 << len_bits) as u32,
            slot: PhantomData,
        }
    }

    /// The slots of a line. Each run has a gap after it, and so has a line of several.
    #[inline(always)]
    fn line_slots(&self) -> u32 {
        let Tiling { team_bits, run_bits, .. } = self.parameter.tiling;
        (((1 << run_bits) + 1) << team_bits) + u32::from(team_bits > 0)
    }

    /// This thread's run, the number of its line if that exists, and its place in that.
    #[inline(always)]
    pub fn own_run(&self) -> (Run<S>, Option<u64>, u64) {
        let (Tiling { team_bits, run_bits, .. }, thread) =
            (self.parameter.tiling, hardware::thread_index());
        let (line, member) = (thread >> team_bits, thread & ((1 << team_bits) - 1));
        let (position, exists) = (member << run_bits, line < self.lines);
        let run = Run {
            slots: Shared::at(TILE_START).skip(line * self.line_slots() + position + member),
            len: if exists { self.len.saturating_sub(position).min(1 << run_bits) } else { 0 },
        };
        let first = u64::from(self.number) << (team_bits + run_bits);
        (run, exists.then_some(self.first_line + u64::from(line)), first + u64::from(position))
    }

    /// This thread's share of the input or the output. Neighbouring threads get neighbours in memory.
    #[inline(always)]
    fn share(&self, array: usize) -> Share<S> {
        let Scan { tiling, along, across, .. } = self.parameter;
        let (&Tiling { team_bits, run_bits, has_columns, .. }, thread) =
            (tiling, hardware::thread_index());
        let split = |bits: u32| (thread >> bits, thread & ((1 << bits) - 1));
        let steps_across = !has_columns && team_bits + run_bits < THREAD_BITS;
        let (line, position) = match has_columns {
            true => {
                (split(THREAD_BITS - team_bits).1, split(THREAD_BITS - team_bits).0 << run_bits)
            }
            false => split(team_bits + if steps_across { run_bits } else { 0 }),
        };
        let rest = self.len.wrapping_sub(position);
        let (step_bits, left, slot_step) = if steps_across {
            let bits = THREAD_BITS - team_bits - run_bits;
            (bits, self.lines.wrapping_sub(line), self.line_slots() << bits)
        } else if has_columns {
            (0, rest.min(1 << run_bits), 1)
        } else {
            (team_bits, rest, (1 << team_bits) + (1 << (team_bits - run_bits)))
        };
        let exists = line < self.lines && position < self.len;
        let (along, across) = (along.strides[array], across.strides[array]);
        let offset =
            along.wrapping_mul(position.into()).wrapping_add(across.wrapping_mul(line.into()));
        Share {
            address: self.starts[array].wrapping_add_signed(offset),
            bytes: if steps_across { across } else { along } << step_bits,
            count: if exists { ((left - 1) >> step_bits) + 1 } else { 0 },
            slots: Shared::at(TILE_START)
                .skip(line * self.line_slots() + position + (position >> run_bits)),
            slot_step,
        }
    }

    #[inline(always)]
    pub fn load<W: Word, const LOADS: usize>(&self) {
        let (mut from, mut to) = (self.share(0), self.share(0));
        let count = from.count;
        let codes: [W; LOADS] =
            core::array::from_fn(|load| load_or_zero((load as u32) < count, from.next().0));
        // This is never so. It keeps the assembler from moving each load down to its use.
        if hardware::opaque(count) > LOADS as u32 {
            return;
        }
        for (load, code) in codes.iter().enumerate() {
            to.next().1.set_if((load as u32) < count, 0, S::truncate(code.extend()));
        }
    }

    #[inline(always)]
    pub fn store<W: Word>(&self) {
        const BATCH: usize = 4;
        let mut share = self.share(1);
        for _ in 0..share.count / BATCH as u32 {
            let found: [_; BATCH] = core::array::from_fn(|_| share.next());
            let codes = found.map(|(_, slot)| W::truncate(slot.get(0).extend()));
            (0..BATCH).for_each(|step| hardware::store(found[step].0, codes[step]));
        }
        while !share.count.is_multiple_of(BATCH as u32) {
            let (address, slot) = share.next();
            hardware::store(address, W::truncate(slot.get(0).extend()));
            share.count -= 1;
        }
    }
}
