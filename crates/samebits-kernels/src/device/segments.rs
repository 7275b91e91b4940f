//! Reducing segments. Lanes take neighbouring lines, and *teams* of such lanes take a short segment
//! each, or a long one together.

use core::ops::Range;

use super::axes::{SliceFold, State, merge_lanes, state_from};
use super::hardware::{self, WARP};
use super::memory::{load_or_zero, store_element};
use super::places::count_less;
use super::warp;
use crate::launch::axes::FastAxes;
use crate::launch::scan::NODE_BYTES;
use crate::launch::segments::{BLOCK, Segmented, Segments, Sharing, Terms};

const LOADS: usize = BLOCK.loads as usize;
/// Merging the teams costs more than reading this many terms alone.
const SHORT: u64 = 32;

impl Terms {
    /// What `read` makes of the addresses of `COUNT` terms of the line at `start`, from `first` on and
    /// `step` apart. It is told whether each is among the first `wanted`, as no other means anything.
    #[inline(always)]
    pub(super) fn read<T, const COUNT: usize>(
        &self,
        start: u64,
        [first, step]: [u64; 2],
        wanted: u32,
        read: impl Fn(bool, u64) -> T,
    ) -> [T; COUNT] {
        #[inline(always)]
        fn evenly<T, const COUNT: usize>(
            mut next: u64,
            bytes: u64,
            wanted: u32,
            read: impl Fn(bool, u64) -> T,
        ) -> [T; COUNT] {
            core::array::from_fn(|load| {
                let after = hardware::offset(next, bytes.cast_signed());
                read((load as u32) < wanted, core::mem::replace(&mut next, after))
            })
        }
        let stride = self.stride.cast_unsigned();
        let at = |index: u64| start.wrapping_add(index.wrapping_mul(stride));
        if self.order == 0 {
            return evenly(at(first), stride.wrapping_mul(step), wanted, read);
        }
        let indexed = |load: usize, index: u64| read((load as u32) < wanted, at(index));
        if self.index_size == 4 {
            let indices: [u32; COUNT] =
                evenly(self.order + 4 * first, 4 * step, wanted, load_or_zero);
            return core::array::from_fn(|load| indexed(load, indices[load].into()));
        }
        // These are rare, so each waits for its index, which takes fewer registers.
        let mut next = self.order + 8 * first;
        core::array::from_fn(|load| {
            let after = hardware::offset(next, 8 * step.cast_signed());
            let address = core::mem::replace(&mut next, after);
            indexed(load, if (load as u32) < wanted { hardware::load(address) } else { 0 })
        })
    }
}

impl Segments {
    #[inline(always)]
    fn offset(&self, number: u64) -> u64 {
        hardware::load(self.offsets + 8 * number)
    }

    /// The terms of segment `number`.
    #[inline(always)]
    pub(super) fn terms(&self, number: u64) -> Range<u64> {
        self.offset(number)..self.offset(number + 1)
    }

    /// The addresses of its initial value and its result, in the line at `starts`.
    #[inline(always)]
    pub(super) fn addresses(&self, starts: [u64; 3], number: u64) -> [u64; 2] {
        [0, 1].map(|array| {
            starts[1 + array].wrapping_add(number.wrapping_mul(self.strides[array].cast_unsigned()))
        })
    }

    /// Whether one segment has all these `terms`.
    #[inline(always)]
    fn has_whole(&self, terms: &Range<u64>) -> bool {
        let started = count_less(self.count, terms.start + 1, |number| self.offset(number));
        started > 0 && self.offset(started) >= terms.end
    }
}

/// One thread's line.
struct Line<'a, F: SliceFold> {
    parameter: &'a Segmented<F::Operation>,
    number: u64,
    starts: [u64; 3],
}

impl<F: SliceFold> Line<'_, F> {
    /// The address of `node` in `level`, which counts from 1.
    #[inline(always)]
    fn node(&self, level: u32, node: u64) -> u64 {
        let Segmented { terms, sharing, nodes, lines, .. } = self.parameter;
        let below: u64 = (1..level).map(|lower| terms.len >> (lower * sharing.fan_bits)).sum();
        nodes + NODE_BYTES * ((below + node) * lines.count + self.number)
    }

    /// Adds every `step`th of `terms`, where that is a power of two.
    #[inline(always)]
    fn add_terms(&self, mut state: State, terms: Range<u64>, step: u32) -> State {
        let Segmented { operation, terms: all, .. } = self.parameter;
        let mut first = terms.start;
        while first < terms.end {
            let left =
                (((terms.end - first - 1) >> step.trailing_zeros()) + 1).min(LOADS as u64) as u32;
            let codes: [F::Word; LOADS] =
                all.read(self.starts[0], [first, step.into()], left, load_or_zero);
            // This is never so. It keeps the assembler from moving each load down to its use.
            if hardware::opaque(left) == 0 {
                break;
            }
            for (load, &code) in codes.iter().enumerate() {
                if (load as u32) < left {
                    state = F::add(operation, state, code, 0);
                }
            }
            first += LOADS as u64 * u64::from(step);
        }
        state
    }

    /// Likewise for the `nodes` of `level`.
    #[inline(always)]
    fn add_nodes(&self, mut state: State, level: u32, nodes: Range<u64>, step: u32) -> State {
        let bytes = NODE_BYTES * self.parameter.lines.count * u64::from(step);
        let (mut node, mut address) = (nodes.start, self.node(level, nodes.start));
        while node < nodes.end {
            state = F::merge(
                state,
                state_from::<F>(|word| hardware::load(address + 8 * u64::from(word))),
            );
            (node, address) = (node + u64::from(step), address + bytes);
        }
        state
    }

    /// The total of the share of `team`, among `teams`, of some terms of one segment. It reads the
    /// highest nodes that they fill.
    #[inline(always)]
    fn total(&self, terms: Range<u64>, team: u32, teams: u32) -> State {
        let Sharing { fan_bits, levels, .. } = self.parameter.sharing;
        let (mut state, mut level, mut left, mut head_is_done) = (F::start(), 0, terms, false);
        while left.start < left.end {
            let filled = (left.start + ((1 << fan_bits) - 1)) >> fan_bits..left.end >> fan_bits;
            let climbs = level < levels && filled.start < filled.end;
            let (start, end) = match (climbs, head_is_done) {
                (false, _) => (left.start, left.end),
                (true, false) => (left.start, filled.start << fan_bits),
                (true, true) => (filled.end << fan_bits, left.end),
            };
            let own = start + u64::from(team)..end;
            state = match level {
                0 => self.add_terms(state, own, teams),
                _ => self.add_nodes(state, level, own, teams),
            };
            if !climbs {
                break;
            }
            if head_is_done {
                (level, left) = (level + 1, filled);
            }
            head_is_done = !head_is_done;
        }
        state
    }

    #[inline(always)]
    fn finish(&self, mut state: State, segment: u64, terms: Range<u64>) {
        let Segmented { operation, segments, flagged, lines, output_size, empty, .. } =
            self.parameter;
        let [initial, result] = segments.addresses(self.starts, segment);
        if segments.has_initial {
            state = F::add(operation, state, hardware::load(initial), 0);
        } else if terms.start == terms.end {
            return store_element(result, *output_size as usize, *empty);
        }
        if !F::finish(operation, state, result) {
            let has_chunks = (terms.end - terms.start) >> flagged.chunk_bits > 0;
            flagged.note(segment * lines.count + self.number, has_chunks);
        }
    }
}

#[inline(always)]
pub fn reduce<F: SliceFold>(parameter: &Segmented<F::Operation>, fast: &FastAxes) {
    hardware::limit_registers::<64>();
    let Segmented { terms: all, segments, lines, verdict, .. } = parameter;
    let Sharing { line_bits, each, fan_bits, levels, makes_nodes } = parameter.sharing;
    if hardware::load::<u32>(*verdict) != 0 {
        return;
    }
    let warp = u64::from(hardware::block_index()) * u64::from(BLOCK.threads / WARP)
        + u64::from(warp::index());
    let across = ((lines.count - 1) >> line_bits) + 1;
    let (batch, tile) = if across == 1 { (warp, 0) } else { (warp / across, warp % across) };
    let (team, in_team) = (warp::lane() >> line_bits, warp::lane() & ((1 << line_bits) - 1));
    let number = tile << line_bits | u64::from(in_team);
    let line = Line::<F> { parameter, number, starts: lines.slice(fast, number) };

    let (own, node_bits) = (batch * u64::from(each) + u64::from(team), (levels + 1) * fan_bits);
    let mut exists = team < each && number < lines.count;
    let terms = if makes_nodes {
        let terms = own << node_bits..(own + 1) << node_bits;
        exists = exists && terms.end <= all.len && segments.has_whole(&terms);
        terms
    } else {
        exists &= own < segments.count;
        if exists { segments.terms(own) } else { 0..0 }
    };
    let is_long = exists && terms.end - terms.start > SHORT && 1 << line_bits < WARP;
    let mut state = F::start();
    warp::alone_then_together(
        is_long && in_team == 0,
        #[inline(always)]
        |owner, together| {
            let [start, end] = [terms.start, terms.end].map(|end| warp::from_lane(end, owner));
            let reads = if together { number < lines.count } else { exists && !is_long };
            let (member, members) = if together { (team, WARP >> line_bits) } else { (0, 1) };
            let mut total = line.total(start..if reads { end } else { start }, member, members);
            if together {
                [total] = merge_lanes::<F, 1>([total], (line_bits, WARP.ilog2()));
            }
            if owner >> line_bits == team {
                state = total;
            }
        },
    );
    if exists && makes_nodes {
        let address = line.node(levels + 1, own);
        (0..F::WORDS).for_each(|word| hardware::store(address + 8 * word as u64, state[word]));
    } else if exists {
        line.finish(state, own, terms);
    }
}
