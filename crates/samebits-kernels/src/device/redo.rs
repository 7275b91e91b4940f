//! The prefixes and segment sums that are in doubt, from integers. A lane takes a short unit, and the
//! whole warp a long one.

use core::ops::Range;

use samebits_core::Flags;
use samebits_core::statistic::{Fixed, Limbs};

use super::exact_sum::ThreadSum;
use super::hardware::{self, WARP};
use super::memory::Packet;
use super::reduce::{counts_to_flags, flags_to_counts};
use super::{grid, warp};
use crate::launch::PACKET_BYTES;
use crate::launch::axes::FastAxes;
use crate::launch::redo::{Flagged, HEADER_BYTES, Redo};

/// Merging the lanes costs more than reading this many terms alone.
const SHORT: u64 = 64;

impl Flagged {
    /// Flags `unit`, which may need the totals of chunks.
    #[inline(always)]
    pub(super) fn note(&self, unit: u64, needs_totals: bool) {
        hardware::store(self.address + HEADER_BYTES + (unit >> self.unit_bits), 1_u8);
        if needs_totals {
            hardware::store(self.address, 1_u8);
        }
    }
}

/// A thread's exact sum of some terms of a line.
struct Sum<'a> {
    parameter: &'a Redo,
    line: u64,
    starts: [u64; 3],
    own: ThreadSum,
}

impl<'a> Sum<'a> {
    #[inline(always)]
    fn new(parameter: &'a Redo, fast: &FastAxes, line: u64) -> Self {
        let own = ThreadSum::new(parameter.span, warp::lane(), WARP);
        Self { parameter, line, starts: parameter.lines.slice(fast, line), own }
    }

    #[inline(always)]
    fn add(&mut self, code: u64) {
        self.own.add(self.parameter.input.decode(code));
    }

    #[inline(always)]
    fn load(&self, address: u64) -> u64 {
        Packet::load(address, self.parameter.input.size().min(8)).lane(0)
    }

    /// Adds every `step`th of `terms`, and calls `visit` after each.
    #[inline(always)]
    fn add_terms(&mut self, terms: Range<u64>, step: u32, visit: impl Fn(&Self, u64)) {
        const STEPS_AHEAD: u64 = 8;
        let (mut term, step) = (terms.start, u64::from(step));
        while term < terms.end {
            let looks_ahead = term + STEPS_AHEAD * step < terms.end;
            let (steps, wanted) = ([term, STEPS_AHEAD * step], 1 + u32::from(looks_ahead));
            let [address, ahead] =
                self.parameter.terms.read(self.starts[0], steps, wanted, |_, address| address);
            hardware::prefetch(if looks_ahead { ahead } else { address });
            self.add(self.load(address));
            visit(self, term);
            term += step;
        }
    }

    /// The address of the total of `chunk`.
    #[inline(always)]
    fn chunk(&self, chunk: u64) -> u64 {
        let &Redo { totals, span, flagged, .. } = self.parameter;
        totals + 8 * u64::from(Redo::words(span)) * (self.line * flagged.chunks + chunk)
    }

    /// Adds this lane's share of the totals of `chunks`.
    #[inline(always)]
    fn add_chunks(&mut self, chunks: Range<u64>) {
        let (mut chunk, limbs) =
            (chunks.start + u64::from(warp::lane()), self.own.total.limbs.count);
        while chunk < chunks.end {
            let word = |word: u32| hardware::load::<u64>(self.chunk(chunk) + 8 * u64::from(word));
            let mut total = Fixed { ..self.own.total };
            (0..limbs).for_each(|limb| total.add_to_limb(limb, word(limb).cast_signed()));
            self.own.flags |= Flags(word(limbs) as u32);
            chunk += u64::from(WARP);
        }
    }

    /// Gives each lane the sum up to its own or, `to_first`, the first lane all and the others nothing.
    #[inline(always)]
    fn merge_lanes(&mut self, to_first: bool) {
        let merged = |own: u64| {
            let up_to = warp::sum_up_to(own);
            let all = warp::from_lane(up_to, WARP - 1);
            if to_first { all * u64::from(warp::lane() == 0) } else { up_to }
        };
        for limb in 0..self.own.total.limbs.count {
            self.own
                .total
                .limbs
                .set(limb, merged(self.own.total.limbs.get(limb).cast_unsigned()).cast_signed());
        }
        self.own.flags = counts_to_flags(merged(flags_to_counts(self.own.flags)));
    }

    /// Rounds the sum, which has terms, to `address`.
    #[inline(always)]
    fn write(&self, address: u64) {
        self.own.write(self.parameter.output, address);
    }
}

/// Whether the result at `address` may be in doubt.
#[inline(always)]
fn is_marked(parameter: &Redo, address: u64) -> bool {
    hardware::load::<u8>(address + parameter.output.size() as u64 - 1) == u8::MAX
}

/// Has `work` take each flagged unit of this block for which `len` gives a number of terms. It is
/// told whether the whole warp works together.
#[inline(always)]
fn for_each_flagged(parameter: &Redo, len: impl Fn(u64) -> Option<u64>, work: impl Fn(u64, bool)) {
    let &Redo { flagged: Flagged { address, unit_bits, .. }, units, .. } = parameter;
    let flag = |lane: u32| u64::from(hardware::block_index() + lane * hardware::block_count());
    let own = flag(warp::lane());
    let own_flag = address + HEADER_BYTES + own;
    let is_set = own << unit_bits < units && hardware::load::<u8>(own_flag) != 0;
    if is_set {
        hardware::store(own_flag, 0_u8);
    }
    hardware::sync_warp();
    let mut flags = hardware::ballot(is_set);
    while flags != 0 {
        let mut first = flag(flags.trailing_zeros()) << unit_bits;
        let end = units.min(first + (1 << unit_bits));
        while first < end {
            let own = first + u64::from(warp::lane());
            let len = if own < end { len(own) } else { None };
            warp::share_tasks(
                len.map(|len| if len > SHORT { WARP.ilog2() } else { 0 }),
                [0; 2],
                #[inline(always)]
                |owner, bits| {
                    if let Some(owner) = owner {
                        work(first + u64::from(owner), bits > 0);
                    }
                },
            );
            first += u64::from(WARP);
        }
        flags &= flags - 1;
    }
}

/// The line of a unit of prefixes, its chunk, and the terms of that.
#[inline(always)]
fn chunk_of(parameter: &Redo, unit: u64) -> (u64, u64, Range<u64>) {
    let Flagged { chunks, chunk_bits, .. } = parameter.flagged;
    let chunk = unit % chunks;
    (unit / chunks, chunk, chunk << chunk_bits..parameter.terms.len.min((chunk + 1) << chunk_bits))
}

/// Writes the total of each chunk if they are needed, and returns whether they were. A block waits only
/// for chunks that others have taken, so not all blocks need to run at once.
#[inline(always)]
fn make_totals(parameter: &Redo, fast: &FastAxes) -> bool {
    let header = parameter.flagged.address;
    if hardware::load::<u8>(header) == 0 {
        return false;
    }
    let [taken, passed, done] = [4, 8, 16].map(|offset| header + offset);
    let units = parameter.lines.count * parameter.flagged.chunks;
    loop {
        let next = if warp::lane() == 0 { hardware::take_number(taken) } else { 0 };
        hardware::sync_warp();
        let unit = u64::from(hardware::shuffle(next, 0));
        if unit >= units {
            break;
        }
        let (line, chunk, terms) = chunk_of(parameter, unit);
        let mut sum = Sum::new(parameter, fast, line);
        sum.add_terms(terms.start + u64::from(warp::lane())..terms.end, WARP, |_, _| ());
        sum.merge_lanes(true);
        if warp::lane() == 0 {
            sum.own.total.carry();
            let (address, limbs) = (sum.chunk(chunk), sum.own.total.limbs);
            for limb in 0..limbs.count {
                hardware::store(address + 8 * u64::from(limb), limbs.get(limb).cast_unsigned());
            }
            hardware::store(address + 8 * u64::from(limbs.count), u64::from(sum.own.flags.0));
            hardware::take_ticket(done, u32::MAX);
        }
    }
    while hardware::peek(done)[0] != units {
        hardware::pause();
    }
    hardware::fence_system();
    if grid::warp_arrives_last(passed, hardware::block_count()) {
        const { assert!(HEADER_BYTES == WARP as u64) };
        hardware::store(header + u64::from(warp::lane()), 0_u8);
    }
    true
}

#[inline(always)]
pub fn prefixes(parameter: &Redo, fast: &FastAxes) {
    for packet in grid::share(parameter.spent_bytes / PACKET_BYTES as u64, WARP) {
        let before = (packet + 1) * PACKET_BYTES as u64;
        hardware::store_packet(parameter.flagged.address - before, [0; 4]);
    }
    let has_totals = make_totals(parameter, fast);
    for_each_flagged(
        parameter,
        // A unit that only shares a flag may lack the totals before it, and then has no doubts.
        |unit| {
            (has_totals || unit.is_multiple_of(parameter.flagged.chunks))
                .then_some(parameter.terms.len)
        },
        #[inline(always)]
        |unit, together| {
            let (line, chunk, mut terms) = chunk_of(parameter, unit);
            let mut sum = Sum::new(parameter, fast, line);
            if together {
                sum.add_chunks(0..chunk);
                sum.merge_lanes(true);
                // Each lane sums the run before its own.
                let run = (terms.end - terms.start).div_ceil(WARP.into());
                let start = |lane: u32| terms.end.min(terms.start + u64::from(lane) * run);
                let lane = warp::lane();
                sum.add_terms(start(lane.saturating_sub(1))..start(lane), 1, |_, _| ());
                sum.merge_lanes(false);
                terms = start(lane)..start(lane + 1);
            }
            sum.add_terms(
                terms,
                1,
                #[inline(always)]
                |sum, term| {
                    let [_, result] = parameter.segments.addresses(sum.starts, term);
                    if is_marked(parameter, result) {
                        sum.write(result);
                    }
                },
            );
        },
    );
}

#[inline(always)]
pub fn segments(parameter: &Redo, fast: &FastAxes) {
    let Redo { segments, lines, flagged: Flagged { chunk_bits, .. }, .. } = parameter;
    let has_totals = make_totals(parameter, fast);
    for_each_flagged(
        parameter,
        #[inline(always)]
        |unit| {
            let (segment, starts) = (unit / lines.count, lines.slice(fast, unit % lines.count));
            let (terms, [_, result]) =
                (segments.terms(segment), segments.addresses(starts, segment));
            let has_terms = segments.has_initial || terms.start < terms.end;
            (has_terms && is_marked(parameter, result)).then_some(terms.end - terms.start)
        },
        #[inline(always)]
        |unit, together| {
            let (segment, mut sum) =
                (unit / lines.count, Sum::new(parameter, fast, unit % lines.count));
            let (terms, [initial, result]) =
                (segments.terms(segment), segments.addresses(sum.starts, segment));
            let (member, members) = if together { (warp::lane(), WARP) } else { (0, 1) };
            let filled =
                (terms.start + ((1 << chunk_bits) - 1)) >> chunk_bits..terms.end >> chunk_bits;
            let mut gap = terms.end..terms.end;
            if filled.start < filled.end {
                // A sure result can look marked, and nothing asked for totals on its behalf.
                if !has_totals {
                    return;
                }
                gap = filled.start << chunk_bits..filled.end << chunk_bits;
                sum.add_chunks(filled);
            }
            sum.add_terms(terms.start + u64::from(member)..gap.start, members, |_, _| ());
            sum.add_terms(gap.end + u64::from(member)..terms.end, members, |_, _| ());
            if together {
                sum.merge_lanes(true);
            }
            if member == 0 {
                if segments.has_initial {
                    sum.add(sum.load(initial));
                }
                sum.write(result);
            }
        },
    );
}
