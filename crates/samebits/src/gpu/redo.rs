//! Launching the kernels that compute again the prefixes and segment sums that are in doubt.

use samebits_core::statistic::{Formula, Span};
use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::axes::{FastAxes, Slices};
use samebits_kernels::launch::redo::{Flagged, HEADER_BYTES, REDO_PREFIXES, REDO_SEGMENTS, Redo};
use samebits_kernels::launch::segments::{Segments, Terms};

use super::Launcher;
use crate::Result;

/// The fewest terms in a chunk.
const CHUNK: u64 = 4096;
/// The most chunks in a line.
const MAX_CHUNKS: u64 = 4096;
const MAX_BLOCKS: u64 = 2048;

/// What is in doubt.
pub enum Results {
    /// Prefixes, which are this many bytes apart.
    Prefixes {
        stride: i64,
    },
    Segments(Segments),
}

/// The memory and the launch for the doubts of one call.
pub struct Redoing {
    kernel: &'static Kernel<Redo>,
    parameter: Redo,
    blocks: u64,
}

fn blocks(lines: u64, len: u64) -> u64 {
    (lines.saturating_mul(len) / CHUNK).clamp(1, MAX_BLOCKS)
}

impl Redoing {
    /// The zeros that it needs for so many `lines` of `len` terms.
    pub fn flag_bytes(lines: u64, len: u64) -> u64 {
        HEADER_BYTES + 32 * blocks(lines, len)
    }

    pub fn new(
        formula: &Formula,
        terms: Terms,
        results: Results,
        (lines, fast): (Slices, FastAxes),
    ) -> Self {
        let chunk = terms.len.div_ceil(MAX_CHUNKS).next_power_of_two().max(CHUNK);
        let chunks = terms.len.div_ceil(chunk);
        let (kernel, each, segments) = match results {
            Results::Prefixes { stride } => {
                (&REDO_PREFIXES, chunks, Segments { strides: [0, stride], ..Segments::default() })
            }
            Results::Segments(segments) => (&REDO_SEGMENTS, segments.count, segments),
        };
        let units = lines.count * each;
        let blocks = blocks(lines.count, terms.len);
        let unit_bits = units.div_ceil(32 * blocks).next_power_of_two().ilog2();
        let parameter = Redo {
            input: formula.input,
            output: formula.output,
            span: Span::of_values(formula.input),
            flagged: Flagged { address: 0, unit_bits, chunk_bits: chunk.ilog2(), chunks },
            units,
            totals: 0,
            spent_bytes: 0,
            terms,
            segments,
            lines,
            fast,
        };
        Self { kernel, parameter, blocks }
    }

    /// The bytes that it needs: of zeros, and of anything.
    pub fn bytes(&self) -> [u64; 2] {
        let Redo { span, flagged, lines, terms, .. } = &self.parameter;
        let chunks = if terms.len >= CHUNK { lines.count * flagged.chunks } else { 0 };
        [Self::flag_bytes(lines.count, terms.len), 8 * u64::from(Redo::words(*span)) * chunks]
    }

    /// Takes that memory, and returns how doubts are to be noted.
    pub fn place(&mut self, zeros: u64, anything: u64) -> Flagged {
        (self.parameter.flagged.address, self.parameter.totals) = (zeros, anything);
        self.parameter.flagged
    }

    /// Has the kernel of prefixes also clear so many `bytes` before its zeros.
    pub fn clear_before(&mut self, bytes: u64) {
        self.parameter.spent_bytes = bytes;
    }

    /// # Safety
    ///
    /// The arrays and the memory must be in the launcher's.
    pub unsafe fn launch(&self, launcher: &impl Launcher) -> Result<()> {
        let shared_bytes = 8 * self.kernel.block.threads * Redo::words(self.parameter.span);
        let kernel = self.kernel.with_shared_bytes(shared_bytes);
        // SAFETY: as the caller promises.
        unsafe { launcher.launch(&kernel, self.blocks as u32, &self.parameter) }
    }
}
