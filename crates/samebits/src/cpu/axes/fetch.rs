//! Bringing elements side by side, in the type that a loop reads.

use std::ops::Range;

use fearless_simd::{Level, dispatch};
use samebits_core::{Cast, Format, Overflow};

use crate::DType;
use crate::cpu::memory::{self, Buffer, with_word};
use crate::cpu::{Cpu, map};
use crate::layout::PerAxis;
use crate::walk::{Axis, Walk, advance};

/// The most elements that pass through a [`Buffer`] at once.
pub const BUFFERED: usize = Buffer::BYTES / 8;
/// Shorter runs are put together, since starting a SIMD loop costs more than copying them.
pub const SHORT_RUN: usize = 64;

/// Reads elements as `items`: their own type, `f32` or `f64`.
#[derive(Clone, Copy)]
pub struct Reading {
    pub level: Level,
    pub input: DType,
    pub items: DType,
}

impl Reading {
    pub fn raw(cpu: Cpu, input: DType) -> Self {
        Self { level: cpu.simd().level(), input, items: input }
    }

    /// Whether elements that are `stride` apart need a buffer.
    pub fn copies(&self, stride: isize) -> bool {
        self.items != self.input || stride != self.input.size() as isize
    }

    /// The items for the elements in `bytes`. An integer that `f64` cannot hold becomes NaN.
    #[inline]
    pub fn widen<'a>(&self, bytes: &'a [u8], buffer: &'a mut Buffer) -> &'a [u8] {
        let Self { level, input, items } = *self;
        if items == input {
            return bytes;
        }
        let cast =
            Cast::new(input.encoding(), items.format().unwrap_or(Format::F64), Overflow::NonFinite);
        // SAFETY: both loops fill their output.
        unsafe {
            buffer.computed(bytes.len() / input.size() * items.size(), |out| match input {
                DType::I64 | DType::U64 => dispatch!(level, _ => cast.specialize_input::<u64, _>(#[inline(always)] |cast| {
                    map::each([bytes], out, cast, #[inline(always)] |cast, [code]: [u64; 1]| cast.exactly(code).to_bits())
                })),
                _ => map::cast(level, &cast, [input, items], bytes, out),
            })
        }
    }

    /// The items for `len` elements that are `stride` apart. If it [copies](Self::copies), there
    /// must be at most [`BUFFERED`].
    ///
    /// # Safety
    ///
    /// The elements must be readable for `'a`.
    #[inline]
    pub unsafe fn run<'a>(
        &self,
        address: usize,
        stride: isize,
        len: usize,
        [raw, wide]: &'a mut [Buffer; 2],
    ) -> &'a [u8] {
        let size = self.input.size();
        // SAFETY: as the caller promises.
        let bytes = unsafe {
            if stride == size as isize {
                memory::bytes(address, len * size)
            } else {
                let walk = Walk {
                    start: [address],
                    inner: Axis { size: len, strides: [stride] },
                    outer: PerAxis::new(),
                };
                raw.gather(&walk, size, 0..len)
            }
        };
        self.widen(bytes, wide)
    }
}

/// Some elements of one slice.
#[derive(Clone, Copy)]
pub struct Piece<'a> {
    /// Their items, and those of the second input or again their own.
    pub items: [&'a [u8]; 2],
    /// In a search for an index, the first one and the step to the next.
    pub indices: [u64; 2],
}

/// Cuts the slices of one plan into pieces.
pub struct Cutter<'a> {
    pub reading: Reading,
    pub reduced: &'a Walk<2>,
    /// Whether there is a second input to read.
    pub both: bool,
    /// Whether no piece may span two runs.
    pub by_runs: bool,
    /// The most elements in a piece.
    pub longest: usize,
}

impl<'a> Cutter<'a> {
    pub fn new(
        reading: Reading,
        reduced: &'a Walk<2>,
        both: bool,
        needs_indices: bool,
        longest: usize,
    ) -> Self {
        let by_runs = needs_indices || reduced.outer.is_empty() || reduced.inner.size >= SHORT_RUN;
        let strides = &reduced.inner.strides[..1 + usize::from(both)];
        let copies = !by_runs || strides.iter().any(|&stride| reading.copies(stride));
        Self {
            reading,
            reduced,
            both,
            by_runs,
            longest: if copies { longest.min(BUFFERED) } else { longest },
        }
    }

    /// Passes `positions` of the slice that starts at `start` to `visit`.
    ///
    /// # Safety
    ///
    /// The slice must be readable.
    #[inline]
    pub unsafe fn for_each(
        &self,
        start: [usize; 2],
        positions: Range<usize>,
        mut visit: impl FnMut(Piece),
    ) {
        let Self { reading, reduced, both, by_runs, longest } = *self;
        let [mut own, mut other] = [const { [Buffer::EMPTY; 2] }; 2];
        if by_runs {
            let strides = reduced.inner.strides;
            return reduced.for_each_run(positions, |offsets, len| {
                let mut done = 0;
                while done < len {
                    let [x, y] = advance(
                        [0, 1].map(|input| start[input].wrapping_add(offsets[input])),
                        strides,
                        done,
                    );
                    let len = longest.min(len - done);
                    // SAFETY: as the caller promises.
                    let first = unsafe { reading.run(x, strides[0], len, &mut own) };
                    // SAFETY: as the caller promises.
                    let second = if both {
                        unsafe { reading.run(y, strides[1], len, &mut other) }
                    } else {
                        first
                    };
                    visit(Piece { items: [first, second], indices: [y as u64, strides[1] as u64] });
                    done += len;
                }
            });
        }
        let walks = [0, 1].map(|input| Walk { start: [start[input]], ..reduced.of(input) });
        for first in positions.clone().step_by(longest) {
            let chunk = first..positions.end.min(first + longest);
            let ([raw, wide], size) = (&mut own, reading.input.size());
            // SAFETY: as the caller promises.
            let first = reading.widen(unsafe { raw.gather(&walks[0], size, chunk.clone()) }, wide);
            let [raw, wide] = &mut other;
            // SAFETY: as the caller promises.
            let second = if both {
                reading.widen(unsafe { raw.gather(&walks[1], size, chunk) }, wide)
            } else {
                first
            };
            visit(Piece { items: [first, second], indices: [0; 2] });
        }
    }
}

/// Writes the low `size` bytes of each of `codes`, `stride` bytes apart.
///
/// # Safety
///
/// Those elements must be writable.
#[inline(always)]
pub unsafe fn store_all(
    address: usize,
    stride: isize,
    size: usize,
    codes: impl Iterator<Item = u64>,
) {
    with_word!(size, W => {
        let size = size_of::<W>();
        // SAFETY: as the caller promises. A constant stride makes a SIMD loop.
        let store = |stride: isize, (index, code): (usize, u64)| unsafe { memory::store(advance([address], [stride], index)[0], size, code) };
        if stride == size as isize {
            codes.enumerate().for_each(|item| store(size as isize, item));
        } else {
            codes.enumerate().for_each(|item| store(stride, item));
        }
    });
}
