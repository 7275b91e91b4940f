//! Bringing elements side by side, in the type that a loop reads.

use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::{Level, dispatch};
use samebits_core::{Cast, Format, Overflow};

use crate::DType;
use crate::cpu::memory::{self, Buffer, CACHE_LINE, with_word};
use crate::cpu::{Cpu, f16c, map};
use crate::layout::PerAxis;
use crate::walk::{Axis, Walk, advance};

/// The most elements that pass through a [`Buffer`] at once.
pub const BUFFERED: usize = Buffer::BYTES / 8;
/// Likewise adjacent `f16`, which become `f32` in one step.
const WIDENED: usize = Buffer::BYTES / 4;
/// Shorter runs are put together, since starting a SIMD loop costs more than copying them.
pub const SHORT_RUN: usize = 32;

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

    /// Whether [`Reading::widen_lines`] serves elements that are `stride` apart.
    fn has_f16_lines(&self, stride: isize) -> bool {
        (self.input, self.items, stride) == (DType::F16, DType::F32, 2)
    }

    /// The items for `count` lines of `len` elements, which start `stride` bytes apart. They must
    /// fit in the buffer.
    ///
    /// # Safety
    ///
    /// The lines must be readable.
    #[inline(never)]
    unsafe fn widen_lines<'a>(
        &self,
        (address, stride): (usize, isize),
        [count, len]: [usize; 2],
        buffer: &'a mut Buffer,
    ) -> &'a [u8] {
        let ahead =
            if count > 1 { stride.wrapping_mul(2 * count as isize) } else { 4 * len as isize };
        let [count, len] = if stride == 2 * len as isize { [1, count * len] } else { [count, len] };
        // SAFETY: as the caller promises, and each line fills its part of the output.
        unsafe {
            buffer.computed(4 * count * len, |out| dispatch!(self.level, simd => {
                for line in 0..count {
                    let codes = memory::bytes(advance([address], [stride], line)[0], 2 * len);
                    f16c::widen_ahead(simd, codes, &mut out[4 * line * len..][..4 * len], ahead);
                }
            }))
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
                raw.gather(&line(address, stride, len), size, 0..len)
            }
        };
        self.widen(bytes, wide)
    }
}

/// Some evenly spaced *lines* of adjacent items. Each is part of a slice or, where lanes take
/// slices, one position of them all.
#[derive(Clone)]
pub struct Piece<'a> {
    /// Where those of the first line start. Without a second input, the first takes its place.
    starts: [usize; 2],
    strides: [isize; 2],
    /// The bytes of a line.
    pub bytes: usize,
    /// The numbers of the lines.
    pub lines: Range<usize>,
    /// In a search for an index, that of the first item and the step to the next.
    pub indices: [u64; 2],
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> Piece<'a> {
    /// The items of one of its lines, in both inputs.
    #[inline(always)]
    pub fn items(&self, line: usize) -> [&'a [u8]; 2] {
        self.several::<1>(line, 1)[0]
    }

    /// Those of `count` lines from `first` on, followed by empty ones.
    #[inline(always)]
    pub fn several<const MOST: usize>(&self, first: usize, count: usize) -> [[&'a [u8]; 2]; MOST] {
        assert!(self.lines.start <= first && first + count <= self.lines.end);
        let (mut lines, [mut x, mut y]) =
            ([[&[][..]; 2]; MOST], advance(self.starts, self.strides, first - self.lines.start));
        for line in &mut lines[..count] {
            // SAFETY: `Cutter::for_each` made the piece from memory that is readable for `'a`.
            *line = unsafe { [memory::bytes(x, self.bytes), memory::bytes(y, self.bytes)] };
            (x, y) =
                (x.wrapping_add_signed(self.strides[0]), y.wrapping_add_signed(self.strides[1]));
        }
        lines
    }

    /// The items of `count` lines from `first` on, in the first input.
    #[inline(always)]
    pub fn firsts(&self, first: usize, count: usize) -> impl Iterator<Item = &'a [u8]> {
        assert!(self.lines.start <= first && first + count <= self.lines.end);
        let (start, stride, bytes, skipped) =
            (self.starts[0], self.strides[0], self.bytes, first - self.lines.start);
        // SAFETY: as in `several`.
        (skipped..skipped + count).map(
            #[inline(always)]
            move |line| unsafe {
                memory::bytes(start.wrapping_add_signed(stride * line as isize), bytes)
            },
        )
    }

    /// The bytes from one line to the next in the first input.
    #[inline(always)]
    pub fn stride(&self) -> isize {
        self.strides[0]
    }
}

/// Cuts slices into pieces. Given a tile's axis in place of the reduced ones, it cuts positions.
#[derive(Clone, Copy)]
pub struct Cutter<'a> {
    pub reading: Reading,
    pub reduced: &'a Walk<2>,
    /// Whether there is a second input to read.
    pub both: bool,
    /// Whether no piece may span two runs.
    pub by_runs: bool,
    has_f16_lines: bool,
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
        let has_f16_lines = by_runs && strides.iter().all(|&stride| reading.has_f16_lines(stride));
        let room = if has_f16_lines {
            WIDENED
        } else if copies {
            BUFFERED
        } else {
            usize::MAX
        };
        Self { reading, reduced, both, by_runs, has_f16_lines, longest: longest.min(room) }
    }

    /// Passes `positions` of `count` slices to `visit`. They begin at `start`, `strides` apart.
    ///
    /// # Safety
    ///
    /// The slices must be readable.
    #[inline]
    pub unsafe fn for_each(
        &self,
        start: [usize; 2],
        strides: [isize; 2],
        count: usize,
        positions: Range<usize>,
        visit: &mut dyn FnMut(&Piece),
    ) {
        let Self { reading, reduced, both, by_runs, has_f16_lines, longest } = *self;
        let (mut buffers, size, item) =
            ([const { [Buffer::EMPTY; 2] }; 2], reading.input.size(), reading.items.size());
        let inputs = [0, usize::from(both)];
        let piece = |starts: [usize; 2], strides: [isize; 2], len: usize, lines, indices| Piece {
            starts: inputs.map(|input| starts[input]),
            strides: inputs.map(|input| strides[input]),
            bytes: len * item,
            lines,
            indices,
            borrow: PhantomData,
        };
        if has_f16_lines {
            return reduced.for_each_run(positions, |offsets, run| {
                for done in (0..run).step_by(longest) {
                    let len = longest.min(run - done);
                    for first in (0..count).step_by(WIDENED / len) {
                        let (lines, mut starts) = (first..count.min(first + WIDENED / len), [0; 2]);
                        for input in 0..=usize::from(both) {
                            let address = advance(start, strides, first)[input]
                                .wrapping_add(offsets[input])
                                .wrapping_add(done * size);
                            // SAFETY: as the caller promises.
                            let items = unsafe {
                                reading.widen_lines(
                                    (address, strides[input]),
                                    [lines.len(), len],
                                    &mut buffers[input][0],
                                )
                            };
                            starts[input] = items.as_ptr().expose_provenance();
                        }
                        visit(&piece(starts, [(len * item) as isize; 2], len, lines, [0; 2]));
                    }
                }
            });
        }
        // Copies are made of as many slices at once as fit.
        let mut copy = |visit: &mut dyn FnMut(&Piece),
                        start: [usize; 2],
                        axes: &dyn Fn(usize) -> Walk<1>,
                        chunk: Range<usize>,
                        indices| {
            let (len, whole) = (chunk.len(), axes(0).len());
            let together = if len == whole { BUFFERED / len } else { 1 };
            for first in (0..count).step_by(together) {
                let (slices, mut starts) = (first..count.min(first + together), [0; 2]);
                for (input, [raw, wide]) in
                    buffers.iter_mut().enumerate().take(1 + usize::from(both))
                {
                    let mut walk =
                        Walk { start: [advance(start, strides, first)[input]], ..axes(input) };
                    walk.outer.push(Axis { size: slices.len(), strides: [strides[input]] });
                    let all = chunk.start..chunk.end + (slices.len() - 1) * whole;
                    // SAFETY: as the caller promises.
                    let bytes = unsafe {
                        match walk.adjacent(size, all.clone()) {
                            Some(address) => {
                                let own = memory::bytes(address, all.len() * size);
                                own.chunks(CACHE_LINE).for_each(|line| {
                                    memory::prefetch(line.as_ptr().wrapping_add(2 * own.len()))
                                });
                                own
                            }
                            None => raw.gather(&walk, size, all),
                        }
                    };
                    starts[input] = reading.widen(bytes, wide).as_ptr().expose_provenance();
                }
                visit(&piece(starts, [(len * item) as isize; 2], len, slices, indices));
            }
        };
        if !by_runs {
            for first in positions.clone().step_by(longest) {
                copy(
                    visit,
                    start,
                    &|input| reduced.of(input),
                    first..positions.end.min(first + longest),
                    [0; 2],
                );
            }
            return;
        }
        let steps = reduced.inner.strides;
        reduced.for_each_run(positions, |offsets, run| {
            let mut done = 0;
            while done < run {
                let start = advance(
                    [0, 1].map(|input| start[input].wrapping_add(offsets[input])),
                    steps,
                    done,
                );
                let (len, indices) = (longest.min(run - done), [start[1] as u64, steps[1] as u64]);
                if inputs.iter().any(|&input| reading.copies(steps[input])) {
                    copy(visit, start, &|input| line(0, steps[input], len), 0..len, indices);
                } else {
                    visit(&piece(start, strides, len, 0..count, indices));
                }
                done += len;
            }
        });
    }
}

fn line(address: usize, stride: isize, len: usize) -> Walk<1> {
    Walk { start: [address], inner: Axis { size: len, strides: [stride] }, outer: PerAxis::new() }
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
        let (first, size) = (std::ptr::with_exposed_provenance_mut::<W>(address), size_of::<W>() as isize);
        // A constant stride makes a SIMD loop.
        if stride == size {
            for (index, code) in codes.enumerate() {
                // SAFETY: as the caller promises.
                unsafe { first.add(index).write_unaligned(code as W) };
            }
        } else {
            for (index, code) in codes.enumerate() {
                // SAFETY: as the caller promises.
                unsafe { first.byte_offset(index as isize * stride).write_unaligned(code as W) };
            }
        }
    });
}
