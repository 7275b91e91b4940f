//! The results that an estimate left in doubt, from integers. A block is one warp, and takes one
//! range of results.

use core::ops::Range;

use samebits_core::statistic::{Fixed, Formula, Limbs, Span, Terms, Totals};
use samebits_core::{Encoding, Format};

use super::doubts;
use crate::device::hardware::{self, Merge, WARP};
use crate::device::memory::{Column, Packet, Shared, load_element, load_or_zero, store_element};
use crate::device::reduce::{counts_to_flags, flags_to_counts};
use crate::device::{grid, records, warp};
use crate::launch::axes::{Exact, FastAxes};
use crate::launch::workspace::TICKETS;

/// A launch of a kernel for plain sums of floats of `BITS` bits, or for anything if that is 0.
struct Redo<'a, const BITS: u32> {
    parameter: &'a Exact,
    fast: &'a FastAxes,
    formula: Formula,
    spans: [Span; 2],
}

impl<'a, const BITS: u32> Redo<'a, BITS> {
    #[inline(always)]
    fn new(parameter: &'a Exact, fast: &'a FastAxes) -> Self {
        let &Exact { formula, spans, .. } = parameter;
        if BITS == 0 {
            return Self { parameter, fast, formula, spans };
        }
        let input = Encoding::Float(if BITS == 32 { Format::F32 } else { Format::F64 });
        let Formula { output, count, skips_nan, averages, .. } = formula;
        let formula =
            Formula { skips_nan, averages, ..Formula::new(Terms::Values, input, output, count) };
        Self { parameter, fast, formula, spans: formula.spans() }
    }

    #[inline(always)]
    fn column(&self, worker: u32) -> Column {
        let first = Shared::at(Exact::QUEUE_BYTES).skip(worker);
        let stride = if BITS == 0 { self.parameter.workers } else { WARP };
        Column { first, stride, count: Exact::words(self.spans) }
    }

    /// What the words of `own` stand for.
    #[inline(always)]
    fn totals(&self, own: Column) -> Totals<Column> {
        let [values, products] = self.spans;
        let after_values = own.first.skip(values.limbs * own.stride);
        Totals {
            values: Fixed { limbs: Column { count: values.limbs, ..own }, lowest: values.lowest },
            products: Fixed {
                limbs: Column { first: after_values, count: products.limbs, ..own },
                lowest: products.lowest,
            },
            skipped: own.get(own.count - 2).cast_unsigned(),
            flags: counts_to_flags(own.get(own.count - 1).cast_unsigned()),
        }
    }

    /// One bit for every 32nd result of `indices`, from the first on, that says whether it is marked.
    #[inline(always)]
    fn scan(&self, indices: Range<u64>) -> u32 {
        let Exact { slices, mark_offset, .. } = self.parameter;
        let bytes: [u8; (Exact::SCAN / WARP) as usize] = core::array::from_fn(|step| {
            let index = indices.start + step as u64 * u64::from(WARP);
            let address = slices.slice(self.fast, index)[2] + u64::from(*mark_offset);
            load_or_zero(index < indices.end, address)
        });
        bytes.iter().rfold(0, |marks, &byte| marks << 1 | u32::from(byte == u8::MAX))
    }

    /// Adds the elements at `position` and at a few more that are `step` apart, short of `end`.
    /// Returns the next position.
    #[inline(always)]
    fn add(
        &self,
        totals: &mut Totals<Column>,
        slice: [u64; 3],
        [position, step, end]: [u64; 3],
    ) -> u64 {
        const LOADS: u64 = 8;
        let (formula, size) = (&self.formula, self.formula.input.size());
        let at =
            |ahead: u64| self.parameter.slices.position(self.fast, slice, position + ahead * step);
        if BITS == 0 {
            let both = formula.terms == Terms::Products;
            if position + LOADS * step < end {
                let [x, y, _] = at(LOADS);
                hardware::prefetch(x);
                hardware::prefetch(if both { y } else { x });
            }
            let [x, y, _] = at(0);
            let (x, y) = (load_element(x, size), if both { load_element(y, size) } else { 0 });
            let y = if both { formula.input.decode(y) } else { formula.initial };
            totals.add(formula, formula.input.decode(x), y);
            return position + step;
        }
        let (mut address, bytes) = (at(0)[0], self.parameter.stride.wrapping_mul(step as i64));
        let exists = |load: usize| position + load as u64 * step < end;
        let codes: [u64; LOADS as usize] = core::array::from_fn(|load| {
            let code = Packet::load_if(exists(load), address, size);
            address = hardware::offset(address, bytes);
            if BITS == 32 { code.lane::<u32>(0).into() } else { code.lane(0) }
        });
        for (load, &code) in codes.iter().enumerate() {
            if exists(load) {
                totals.add(formula, formula.input.decode(code), formula.initial);
            }
        }
        position + LOADS * step
    }

    /// Sums into `own` the elements of a slice at `position` and at every `step`th after it.
    #[inline(always)]
    fn read(&self, mut own: Column, slice: [u64; 3], mut position: u64, step: u64) {
        const STEPS_BETWEEN_CARRIES: u64 = 1 << 26;
        (0..own.count).for_each(|word| own.set(word, 0));
        let (mut totals, positions) = (self.totals(own), self.parameter.slices.positions);
        while position < positions {
            let end = positions.min(position + STEPS_BETWEEN_CARRIES * step);
            while position < end {
                position = self.add(&mut totals, slice, [position, step, end]);
            }
            // The limbs of a short slice have room for all its terms.
            if positions > STEPS_BETWEEN_CARRIES {
                totals.values.carry();
                totals.products.carry();
            }
        }
        own.set(own.count - 2, totals.skipped.cast_signed());
        own.set(own.count - 1, flags_to_counts(totals.flags).cast_signed());
    }

    /// Sums each word of a `team` into the copy of its `leader`.
    #[inline(always)]
    fn merge_team(&self, team: u32, leader: u32, member: u32) {
        let (mut merged, mut word) = (self.column(leader), member);
        while word < merged.count {
            // Each member starts at its own bank.
            let copies = (0..team).map(|other| self.column(leader + (other ^ member)).get(word));
            merged.set(word, copies.fold(0, i64::wrapping_add));
            word += team;
        }
    }

    /// Sums the first copy of each word over the blocks of result `index`, and returns whether this is
    /// the block that gets the sums.
    #[inline(always)]
    fn merge_blocks(&self, index: u64) -> bool {
        let &Exact { ref doubts, workspace, splits, .. } = self.parameter;
        let (mut merged, lane) = (self.column(0), warp::lane());
        let own_words = (0..merged.count.div_ceil(WARP)).map(|round| round * WARP + lane);
        let (count, address) = (merged.count, |word| doubts::limb_address(doubts, index, word));
        for word in own_words.clone().filter(|&word| word < count) {
            let mut total = merged.get(word).cast_unsigned();
            if word == count - 1 {
                // One count for each block keeps them from overflowing.
                total = flags_to_counts(counts_to_flags(total));
            }
            hardware::atomic_merge(address(word), Merge::Add, total);
        }
        if !grid::warp_arrives_last(workspace + TICKETS + 4 * index, splits) {
            return false;
        }
        for word in own_words.filter(|&word| word < count) {
            merged.set(word, hardware::atomic_take(address(word)).cast_signed());
        }
        hardware::sync_warp();
        true
    }

    /// Computes the `count` results in `queue`, with as large a team for each as there can be. Returns
    /// false if another block finishes the range.
    #[inline(always)]
    fn compute(&self, queue: Shared<u64>, count: u32) -> bool {
        let &Exact { workers, splits, ref slices, to_records, .. } = self.parameter;
        let team_bits = workers.ilog2() - count.next_power_of_two().ilog2();
        let (team, lane, formula) = (1 << team_bits, warp::lane(), &self.formula);
        let (own_team, member, own) = (lane >> team_bits, lane & (team - 1), self.column(lane));
        let (works, index) = (own_team < count, queue.get(own_team.min(count - 1)));
        let slice = slices.slice(self.fast, index);
        if works {
            let first = hardware::block_index() % splits * team + member;
            self.read(own, slice, first.into(), u64::from(team * splits));
        }
        hardware::sync_warp();
        if works && team > 1 {
            self.merge_team(team, lane - member, member);
        }
        hardware::sync_warp();
        if splits > 1 && !self.merge_blocks(index) {
            return false;
        }
        if works && member == 0 {
            if to_records {
                records::at(slice[2], formula.input).add(formula, self.totals(own));
            } else {
                store_element(slice[2], formula.output.size(), self.totals(own).code(formula));
            }
        }
        hardware::sync_warp();
        true
    }
}

#[inline(always)]
pub fn exact<const BITS: u32>(parameter: &Exact, fast: &FastAxes) {
    let &Exact { teams, splits, workspace, ref doubts, ref slices, .. } = parameter;
    let range = u64::from(hardware::block_index() / splits);
    let mask_address = doubts::mask_address(workspace, range);
    let mask: u32 = hardware::load(mask_address);
    if mask == 0 {
        return;
    }

    let (redo, lane, queue) = (Redo::<BITS>::new(parameter, fast), warp::lane(), Shared::at(0));
    let (mut next, mut queued, mut marks) = (range << doubts.range_bits, 0, 0_u32);
    let end = slices.count.min((range + 1) << doubts.range_bits);
    loop {
        // Doubts are gathered until each team can have one.
        while queued < teams {
            hardware::sync_warp();
            let votes = hardware::ballot(marks != 0);
            if marks != 0 {
                let index =
                    next - u64::from(Exact::SCAN) + u64::from(marks.trailing_zeros() * WARP + lane);
                queue.set(queued + (votes & ((1 << lane) - 1)).count_ones(), index);
                marks &= marks - 1;
            }
            queued += votes.count_ones();
            if votes == 0 {
                while next < end && mask & doubts::bit(doubts, next) == 0 {
                    next += 1 << doubts.part_bits;
                }
                if next >= end {
                    break;
                }
                (marks, next) =
                    (redo.scan(next + u64::from(lane)..end), next + u64::from(Exact::SCAN));
            }
        }
        let taken = queued.min(teams);
        if taken == 0 {
            break;
        }
        queued -= taken;
        hardware::sync_warp();
        if !redo.compute(queue.skip(queued), taken) {
            return;
        }
    }
    if lane == 0 {
        hardware::store(mask_address, 0_u32);
    }
}
