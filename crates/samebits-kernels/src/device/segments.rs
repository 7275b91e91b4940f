//! Reducing segments. Lanes take neighbouring lines, and *teams* of such lanes take a short segment
//! each. More of them share a longer one.

use core::ops::Range;

use super::axes::{SliceFold, State, merge_lanes, state_from};
use super::hardware::{self, WARP};
use super::memory::{Packet, load_or_zero, store_element};
use super::places::count_less;
use super::warp;
use crate::launch::axes::FastAxes;
use crate::launch::scan::NODE_BYTES;
use crate::launch::segments::{BLOCK, Segmented, Segments, Sharing, Terms};

/// Merging teams costs more than reading this many terms in each lane.
const SHORT: u32 = 32;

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

/// One thread's `LINES` neighbouring lines. If there are several, their elements make one load.
struct Lines<'a, F: SliceFold, const LINES: usize, const LOADS: usize> {
    parameter: &'a Segmented<F::Operation>,
    first: u64,
    /// The address of the first one's terms.
    start: u64,
}

impl<F: SliceFold, const LINES: usize, const LOADS: usize> Lines<'_, F, LINES, LOADS> {
    /// The address of the first line's `node` in `level`, which counts from 1.
    #[inline(always)]
    fn node(&self, level: u32, node: u64) -> u64 {
        let Segmented { terms, sharing, nodes, lines, .. } = self.parameter;
        let below: u64 = (1..level).map(|lower| terms.len >> sharing.fans.span_bits(lower)).sum();
        nodes + NODE_BYTES * ((below + node) * lines.count + self.first)
    }

    /// The totals of `count` terms from `first` on, 2^`step_bits` apart.
    #[inline(always)]
    fn of_terms(&self, mut first: u64, count: i32, step_bits: u32) -> [State; LINES] {
        let Segmented { operation, terms, .. } = self.parameter;
        let (mut states, mut left) = ([F::start(); LINES], count);
        while left > 0 {
            let load = |wanted, address| {
                Packet::load_or_zero(wanted, address, LINES * size_of::<F::Word>())
            };
            let packets: [Packet; LOADS] =
                terms.read(self.start, [first, 1 << step_bits], left as u32, load);
            // This is never so. It keeps the assembler from moving each load down to its use.
            if hardware::opaque(left as u32) == 0 {
                break;
            }
            for (load, &packet) in packets.iter().enumerate() {
                if (load as i32) < left {
                    states = core::array::from_fn(
                        #[inline(always)]
                        |line| F::add(operation, states[line], packet.lane(line), 0),
                    );
                }
            }
            (first, left) = (first + ((LOADS as u64) << step_bits), left - LOADS as i32);
        }
        states
    }

    /// Likewise of the nodes of `level`.
    #[inline(always)]
    fn of_nodes(&self, level: u32, first: u64, count: i32, step_bits: u32) -> [State; LINES] {
        let bytes = (NODE_BYTES * self.parameter.lines.count) << step_bits;
        let (mut states, mut address) = ([F::start(); LINES], self.node(level, first));
        for _ in 0..count {
            states = core::array::from_fn(
                #[inline(always)]
                |line| {
                    let packets: [Packet; 2] = core::array::from_fn(|half| {
                        let own = address + NODE_BYTES * line as u64 + 16 * half as u64;
                        if 2 * half < F::WORDS {
                            Packet::load(own, 8 * (F::WORDS - 2 * half).min(2))
                        } else {
                            Packet([0; 4])
                        }
                    });
                    let word = |word: u32| packets[word as usize / 2].lane(word as usize % 2);
                    F::merge(states[line], state_from::<F>(word))
                },
            );
            address += bytes;
        }
        states
    }

    /// Adds to the `states` of each team its `part`: at most a few nodes' worth of terms or of lower
    /// nodes. `read` is like [`Lines::of_terms`]. The whole warp calls this.
    #[inline(always)]
    fn add(
        &self,
        states: &mut [State; LINES],
        part: Range<u64>,
        read: impl Fn(u64, i32, u32) -> [State; LINES],
    ) {
        let Sharing { line_bits, group_bits, .. } = self.parameter.sharing;
        let (len, team) = ((part.end - part.start) as u32, warp::lane() >> line_bits);
        let bits = match len {
            ..=SHORT => line_bits,
            _ if len <= (2 * SHORT) << (group_bits - line_bits) => group_bits,
            _ => WARP.ilog2(),
        };
        warp::share_tasks(
            (len > 0 && warp::lane() == team << line_bits).then_some(bits),
            [line_bits, group_bits],
            #[inline(always)]
            |owner, bits| {
                let (source, team_bits) = (owner.unwrap_or(0), bits - line_bits);
                let (start, len) =
                    (warp::from_lane(part.start, source), hardware::shuffle(len, source));
                let member = team & ((1 << team_bits) - 1);
                let count = (len + (1 << team_bits) - 1 - member) >> team_bits;
                let reads = owner.is_some() && self.first < self.parameter.lines.count;
                let totals = read(
                    start + u64::from(member),
                    if reads { count as i32 } else { 0 },
                    team_bits,
                );
                let totals = merge_lanes::<F, LINES>(totals, (line_bits, bits));
                if owner == Some(team << line_bits) {
                    *states = core::array::from_fn(
                        #[inline(always)]
                        |line| F::merge(states[line], totals[line]),
                    );
                }
            },
        );
    }

    /// The totals of each team's `terms`, which are of one segment. It reads the highest nodes that
    /// they fill, and in each lower level what is before and after those. The whole warp calls this.
    #[inline(always)]
    fn totals(&self, terms: Range<u64>) -> [State; LINES] {
        let Sharing { fans, levels, .. } = self.parameter.sharing;
        let (mut states, mut left, mut step) = ([F::start(); LINES], terms, 0);
        while hardware::ballot(left.start < left.end) != 0 {
            let (level, is_after) = (hardware::opaque(step) / 2, step % 2 == 1);
            let fan_bits = if level == 0 { fans.term_bits } else { fans.node_bits };
            let filled = (left.start + ((1 << fan_bits) - 1)) >> fan_bits..left.end >> fan_bits;
            let part = if level == levels || filled.start >= filled.end {
                core::mem::replace(&mut left, 0..0)
            } else if is_after {
                filled.end << fan_bits..core::mem::replace(&mut left, filled).end
            } else {
                left.start..filled.start << fan_bits
            };
            if level == 0 {
                self.add(
                    &mut states,
                    part,
                    #[inline(always)]
                    |first, count, bits| self.of_terms(first, count, bits),
                );
            } else {
                self.add(
                    &mut states,
                    part,
                    #[inline(always)]
                    |first, count, bits| self.of_nodes(level, first, count, bits),
                );
            }
            step += 1;
        }
        states
    }

    /// Writes the results of `segment`, which has `len` terms.
    #[inline(always)]
    fn finish(&self, fast: &FastAxes, mut states: [State; LINES], segment: u64, len: u64) {
        let Segmented {
            operation, segments, flagged, lines, line_strides, output_size, empty, ..
        } = self.parameter;
        let [initial, mut result] = segments.addresses(lines.slice(fast, self.first), segment);
        if segments.has_initial {
            let codes: [F::Word; LINES] = core::array::from_fn(|line| {
                hardware::load(initial.wrapping_add_signed(line as i64 * line_strides[0]))
            });
            states = core::array::from_fn(|line| F::add(operation, states[line], codes[line], 0));
        }
        // A count that is not constant keeps the loop rolled.
        let count = if LINES == 1 { 1 } else { hardware::opaque(LINES as u32) };
        for line in (0..count).map(|line| self.first + u64::from(line)) {
            if len == 0 && !segments.has_initial {
                store_element(result, *output_size as usize, *empty);
            } else if !F::finish(operation, states[0], result) {
                flagged.note(segment * lines.count + line, len >> flagged.chunk_bits > 0);
            }
            states = core::array::from_fn(|next| states[(next + 1) % LINES]);
            result = result.wrapping_add_signed(line_strides[1]);
        }
    }
}

#[inline(always)]
pub fn reduce<F: SliceFold, const LINES: usize, const LOADS: usize>(
    parameter: &Segmented<F::Operation>,
    fast: &FastAxes,
) {
    match (LINES * F::WORDS, size_of::<F::Word>()) {
        (..=2, ..=4) => hardware::limit_registers::<48>(),
        _ => hardware::limit_registers::<96>(),
    }
    let Segmented { terms: all, segments, lines, verdict, .. } = parameter;
    let Sharing { line_bits, across, each, fans, levels, makes_nodes, .. } = parameter.sharing;
    let (verdict, warps) = (hardware::load::<u32>(*verdict), BLOCK.threads / WARP);
    let warp = u64::from(hardware::block_index()) * u64::from(warps) + u64::from(warp::index());
    let (batch, tile) = if across == 1 { (warp, 0) } else { (warp / across, warp % across) };
    let (team, in_team) = (warp::lane() >> line_bits, warp::lane() & ((1 << line_bits) - 1));
    let first = (tile << line_bits | u64::from(in_team)) * LINES as u64;
    let own_lines =
        Lines::<F, LINES, LOADS> { parameter, first, start: lines.slice(fast, first)[0] };

    let (own, node_bits) = (batch * u64::from(each) + u64::from(team), fans.span_bits(levels + 1));
    let mut exists = team < each && first < lines.count;
    let terms = if makes_nodes {
        let terms = own << node_bits..(own + 1) << node_bits;
        exists = exists && terms.end <= all.len && segments.has_whole(&terms);
        terms
    } else {
        exists &= own < segments.count;
        if exists { segments.terms(own) } else { 0..0 }
    };
    if verdict != 0 {
        return;
    }
    hardware::sync_warp();
    let (len, states) =
        (terms.end - terms.start, own_lines.totals(if exists { terms } else { 0..0 }));
    if exists && makes_nodes {
        let address = own_lines.node(levels + 1, own);
        for (line, state) in states.iter().enumerate() {
            let address = address + NODE_BYTES * line as u64;
            (0..F::WORDS).for_each(|word| hardware::store(address + 8 * word as u64, state[word]));
        }
    } else if exists {
        own_lines.finish(fast, states, own, len);
    }
}
