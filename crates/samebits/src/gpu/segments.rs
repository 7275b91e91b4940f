//! Launching the kernels that reduce segments. A scatter's terms are sorted by their slots first.

use samebits_core::SortKey;
use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::axes::{Choosing, WIDE, WrappingInto};
use samebits_kernels::launch::redo::Flagged;
use samebits_kernels::launch::scan::NODE_BYTES;
use samebits_kernels::launch::segments::{
    BEST_SEGMENTS, Boundaries, F64_SEGMENTS, FIND_OFFSETS, FINE_SEGMENTS, Fans, Keys, Preparation,
    ROUGH_SEGMENTS, Segmented, Segments, Sharing, Terms, WIDE_SEGMENTS, WRAPPING_SEGMENTS,
};
use samebits_kernels::launch::sort::{NETWORK_TILE, Payload};

use super::redo::{Redoing, Results};
use super::{Launcher, MAX_GRID, Scratch, WARP, axes, grid, places, slices, sort, width};
use crate::reduce::{Precision, Task};
use crate::segments::SegmentsPlan;
use crate::sort::SortPlan;
use crate::walk::Walk;
use crate::{DType, Result};

/// The warps on a multiprocessor that keep it busy to the end.
const BUSY_WARPS: u64 = 64;
/// A level of this many nodes saves less time than its launch takes.
const FEW_NODES: u64 = 3;

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &SegmentsPlan) -> Result<()> {
    let call = Call::new(launcher, plan)?;
    let (checked, flags) =
        ((call.keys(0), call.verdict), Preparation::zeros(call.flags, call.flag_bytes));
    // SAFETY: as the caller promises, and each step writes what the next reads.
    unsafe {
        places::check_before(launcher, &plan.places, checked, flags, || {
            if plan.lines.len() == 0 {
                return Ok(());
            }
            if plan.has_indices() {
                call.sort()?;
            }
            call.reduce()
        })
    }
}

struct Call<'a, L> {
    launcher: &'a L,
    plan: &'a SegmentsPlan,
    /// Gets whether a place is bad.
    verdict: u64,
    /// Where doubts are flagged, which the check clears.
    flags: u64,
    flag_bytes: u64,
    /// The slot of each term, as they come and in order.
    keys: [u64; 2],
    key_type: DType,
    /// Whether the sort moves the elements themselves, and not their indices. Fetching those one by
    /// one afterwards would take as long as the sort.
    moves_elements: bool,
    /// The address of what it moves.
    moved: u64,
    /// The plan's lines, with the terms where they are after it.
    lines: Walk<3>,
    terms: Terms,
    segments: Segments,
    _memory: Scratch,
}

impl<'a, L: Launcher> Call<'a, L> {
    fn new(launcher: &'a L, plan: &'a SegmentsPlan) -> Result<Self> {
        let (len, count, has_indices) =
            (plan.terms.size as u64, plan.groups.size as u64, plan.has_indices());
        let key_size = if has_indices { places::key_size(count) } else { 8 };
        let key_type = [DType::U8, DType::U16, DType::U32, DType::U64][width(key_size as usize)];
        let index_size = if len <= 1 << 31 { 4 } else { 8 };
        let (sorted, key_size) = (if has_indices { len } else { 0 }, u64::from(key_size));
        let offsets = if has_indices && plan.lines.len() == 0 { 0 } else { count + 1 };
        let flag_bytes = Redoing::flag_bytes(plan.lines.len() as u64, len);
        let parts = [
            (1, 4),
            (offsets, 8),
            (sorted, key_size),
            (sorted, key_size),
            (sorted, index_size),
            (flag_bytes, 1),
        ]
        .map(|(len, size)| len.saturating_mul(size).min(1 << 60).next_multiple_of(256));
        let memory = launcher.scratch(parts.iter().sum::<u64>() as usize)?;
        let address = |part: usize| memory.address() + parts[..part].iter().sum::<u64>();
        let moves_elements = has_indices
            && plan.lines.len() == 1
            && plan.input.size() <= 4
            && (NETWORK_TILE + 1..=1 << 31).contains(&len);
        let (mut lines, index_size) = (plan.lines.clone(), index_size as u32);
        let terms = if moves_elements {
            lines.start[0] = address(4) as usize;
            Terms { len, stride: 4, order: 0, index_size }
        } else {
            let order = if has_indices { address(4) } else { 0 };
            Terms { len, stride: plan.terms.strides[0] as i64, order, index_size }
        };
        let strides = plan.groups.strides.map(|stride| stride as i64);
        Ok(Self {
            launcher,
            plan,
            verdict: address(0),
            flags: address(5),
            flag_bytes,
            keys: [address(if has_indices { 2 } else { 1 }), address(3)],
            key_type,
            moves_elements,
            moved: address(4),
            lines,
            terms,
            segments: Segments { count, offsets: address(1), has_initial: has_indices, strides },
            _memory: memory,
        })
    }

    fn keys(&self, which: usize) -> Keys {
        Keys { address: self.keys[which], size: self.key_type.size() as u32 }
    }

    /// Writes the order of the terms, and the offsets of the slots in that.
    ///
    /// # Safety
    ///
    /// The keys must be written.
    unsafe fn sort(&self) -> Result<()> {
        let Self { launcher, key_type, terms, segments, keys, .. } = *self;
        let (len, sizes) =
            (terms.len as usize, [key_type.size(), key_type.size(), terms.index_size as usize]);
        let starts = [keys[0], keys[1], self.moved].map(|address| address as usize);
        let plan = SortPlan {
            key: SortKey::new(key_type.encoding(), false),
            dtype: key_type,
            digits: ((segments.count - 1) | 1).ilog2() as usize / 8 + 1,
            payload: self.moves_elements.then(|| Payload {
                address: self.plan.lines.start[0] as u64,
                stride: self.plan.terms.strides[0] as i64,
                size: self.plan.input.size() as u32,
            }),
            len,
            kept: len,
            rows: Walk::in_order(starts, std::iter::empty()),
            strides: sizes.map(|size| size as isize),
            sizes,
        };
        let blocks = (segments.count + 1).div_ceil(FIND_OFFSETS.block.tile()).min(MAX_GRID);
        // SAFETY: the memory has room for all of these.
        unsafe {
            if len > 0 {
                sort::run(launcher, &plan)?;
            }
            launcher.launch(
                &FIND_OFFSETS,
                blocks as u32,
                &Boundaries { keys: self.keys(1), len: terms.len, segments },
            )
        }
    }

    /// Whether the terms of each [`WIDE`] neighbouring lines make one aligned load.
    fn suits_wide(&self) -> bool {
        let (lines, size) = (&self.lines, self.plan.input.size());
        let strides = lines.outer.iter().map(|axis| axis.strides[0] as usize);
        let bits =
            strides.fold(lines.start[0] | self.terms.stride as usize, |bits, stride| bits | stride);
        lines.inner.size.is_multiple_of(WIDE)
            && lines.inner.strides[0] == size as isize
            && bits.is_multiple_of(WIDE * size)
    }

    /// # Safety
    ///
    /// As for [`run`], and the verdict, the offsets and the order must be written.
    unsafe fn reduce(&self) -> Result<()> {
        let (plan, size) = (self.plan, self.plan.output.size());
        let width = width(plan.input.size());
        // SAFETY: as the caller promises.
        unsafe {
            match plan.task {
                Task::Statistic { formula, precision, sink } => {
                    let (kernel, lines_each) = match precision {
                        Precision::Rough if self.suits_wide() => (&WIDE_SEGMENTS[width], WIDE),
                        Precision::Rough => (&ROUGH_SEGMENTS[width], 1),
                        Precision::Fine if plan.input == DType::F64 => (&F64_SEGMENTS[0], 1),
                        Precision::Fine => (&FINE_SEGMENTS[width], 1),
                    };
                    let lines = slices(&self.lines, [0, 1, 2])?;
                    let redo =
                        Redoing::new(&formula, self.terms, Results::Segments(self.segments), lines);
                    self.launch(
                        kernel,
                        lines_each,
                        axes::estimating(plan.input, &formula, sink, 0),
                        Some(redo),
                    )
                }
                Task::Wrapping { wrapping, .. } => {
                    self.launch(&WRAPPING_SEGMENTS[width], 1, WrappingInto { wrapping, size }, None)
                }
                Task::Best { ranking, initial } => {
                    self.launch(&BEST_SEGMENTS[width], 1, Choosing { ranking, initial, size }, None)
                }
                Task::BestIndex { .. } => unreachable!("no plan asks for the index in a segment"),
            }
        }
    }

    /// # Safety
    ///
    /// As for [`Call::reduce`].
    unsafe fn launch<O: Copy + 'static>(
        &self,
        kernel: &Kernel<Segmented<O>>,
        lines_each: usize,
        operation: O,
        mut redo: Option<Redoing>,
    ) -> Result<()> {
        let Self { launcher, plan, terms, segments, verdict, .. } = *self;
        let (lines, fast) = slices(&self.lines, [0, 1, 2])?;
        let lanes = lines.count / lines_each as u64;
        let line_bits = lanes.min(WARP).next_power_of_two().ilog2();
        // A thread reads 32 terms of a node where a warp has one line, and 128 where it has 32. It
        // reads fewer nodes, since it waits for each.
        let fans = Fans { term_bits: 10 - 3 * line_bits / 5, node_bits: 8 - 3 * line_bits / 5 };
        let nodes = |level: u32| terms.len.unbounded_shr(fans.span_bits(level));
        let levels = (1..).take_while(|&level| nodes(level) > FEW_NODES).count() as u32;
        let node_bytes = NODE_BYTES * lines.count * (1..=levels).map(nodes).sum::<u64>();
        let total_bytes = redo.as_ref().map_or(0, |redo| redo.bytes()[1]);
        let memory = launcher.room((total_bytes + node_bytes) as usize)?;
        let (flags, totals) = (self.flags, memory.address() + node_bytes);
        let flagged = redo.as_mut().map_or_else(Flagged::default, |redo| redo.place(flags, totals));
        let (across, busy) =
            (lanes.div_ceil(1 << line_bits), BUSY_WARPS * u64::from(launcher.multiprocessors()));
        // SAFETY: as the caller promises, and the rest was just provided.
        unsafe {
            for ready in 0..=levels {
                let makes_nodes = ready < levels;
                let count = if makes_nodes { nodes(ready + 1) } else { segments.count };
                let each = (count * across / busy).clamp(1, WARP >> line_bits);
                // Eight lanes read a sector of `f32`. Such groups would idle if only some had segments.
                let group_bits =
                    if each << line_bits == WARP { line_bits.max(3) } else { WARP.ilog2() };
                let parameter = Segmented {
                    operation,
                    output_size: plan.output.size() as u32,
                    empty: plan.empty,
                    terms,
                    segments,
                    sharing: Sharing {
                        line_bits,
                        group_bits,
                        across,
                        each: each as u32,
                        fans,
                        levels: ready,
                        makes_nodes,
                    },
                    nodes: memory.address(),
                    verdict,
                    flagged,
                    line_strides: [1, 2].map(|array| plan.lines.inner.strides[array] as i64),
                    lines,
                    fast,
                };
                let threads = WARP * count.div_ceil(each) * across;
                launcher.launch(
                    kernel,
                    grid(threads.div_ceil(kernel.block.threads.into())),
                    &parameter,
                )?;
            }
            redo.map_or(Ok(()), |redo| redo.launch(launcher))
        }
    }
}
