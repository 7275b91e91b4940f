//! Sharing out the results that an estimate may leave in doubt.

use samebits_core::statistic::{Formula, Record, Terms};
use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::axes::{Doubts, EXACT, EXACT_SUM, Exact};
use samebits_kernels::launch::reduce::Unit;
use samebits_kernels::launch::workspace::MAX_RANGES;

use super::{geometry, loads};
use crate::gpu::Launcher;
use crate::reduce::AxesPlan;
use crate::{DType, Result};

/// Each block costs time even if nothing is in doubt, so one is given at least this many elements.
const BLOCK_ELEMENTS: u64 = 4096;
/// Splitting a slice takes scratch memory, which is worth asking for beyond this many elements.
const LONG_SLICE: u64 = 1 << 16;
/// A thread has this many elements of a slice before it gets help.
const THREAD_ELEMENTS: u64 = 16;
const MAX_SHARED_BYTES: u32 = 48 << 10;

pub struct Redo {
    formula: Formula,
    to_records: bool,
    results: u64,
    splits: u64,
}

pub struct Launch {
    pub kernel: Kernel<Exact>,
    pub blocks: u32,
    pub parameter: Exact,
}

impl Redo {
    pub fn new(plan: &AxesPlan, formula: &Formula, to_records: bool) -> Self {
        let results = plan.kept.len() as u64;
        let splits = if formula.count <= LONG_SLICE {
            1
        } else {
            (MAX_RANGES / results).clamp(1, formula.count / BLOCK_ELEMENTS)
        };
        Self { formula: *formula, to_records, results, splits }
    }

    fn merged_words(&self) -> u32 {
        if self.splits > 1 { Exact::words(self.formula.spans()) } else { 0 }
    }

    pub fn scratch_bytes(&self) -> usize {
        8 * self.merged_words() as usize * self.results as usize
    }

    /// The kernel is loaded here, so that its launch cannot fail for that after doubts are noted.
    pub fn launch(
        self,
        launcher: &impl Launcher,
        plan: &AxesPlan,
        workspace: u64,
        scratch: u64,
    ) -> Result<Launch> {
        let Self { formula, to_records, results, splits } = self;
        let (spans, threads) = (formula.spans(), EXACT.block.threads);
        let workers = if Exact::shared_bytes(spans, threads) <= MAX_SHARED_BYTES {
            threads
        } else {
            threads / 2
        };
        let range =
            results.div_ceil(MAX_RANGES).max(BLOCK_ELEMENTS / formula.count).next_power_of_two();
        let range_bits = range.ilog2();
        let part_bits =
            range_bits.saturating_sub(u32::BITS.ilog2()).max(range_bits.min(Exact::SCAN.ilog2()));
        // Neighbouring threads should read neighbouring elements.
        let smallest_team = if plan.has_columns() { 1 } else { formula.count / THREAD_ELEMENTS };
        let teams = workers / smallest_team.clamp(1, workers.into()).next_power_of_two() as u32;
        let (slices, fast) = geometry::slices(plan, plan.kept.inner, plan.reduced.axes())?;
        let parameter = Exact {
            formula,
            spans,
            to_records,
            mark_offset: if to_records {
                Record::pending_byte(formula.input)
            } else {
                plan.output_size - 1
            } as u32,
            workers,
            teams,
            splits: splits as u32,
            workspace,
            doubts: Doubts { range_bits, part_bits, limbs: scratch, words: self.merged_words() },
            stride: plan.reduced.inner.strides[0] as i64,
            slices,
            fast,
        };
        let is_simple = formula.terms == Terms::Values
            && !formula.has_initial
            && formula.repeats == 1
            && workers == threads
            && plan.reduced.outer.is_empty()
            && loads::unit(plan) != Unit::Unaligned;
        let kernel = match plan.input {
            DType::F32 if is_simple => &EXACT_SUM[0],
            DType::F64 if is_simple => &EXACT_SUM[1],
            _ => &EXACT,
        };
        let kernel = kernel.with_shared_bytes(Exact::shared_bytes(spans, workers));
        launcher.resident_blocks(&kernel)?;
        Ok(Launch { kernel, blocks: (results.div_ceil(range) * splits) as u32, parameter })
    }
}
