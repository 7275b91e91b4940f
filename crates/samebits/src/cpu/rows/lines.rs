//! Moving lines of elements between memory and the working type.

use std::mem::MaybeUninit;

use fearless_simd::{Level, Simd, dispatch};
use samebits_core::rows::Float;
use samebits_core::{Format, Narrower, Overflow, Word};
use samebits_kernels::launch::rows::{Line, Storage};

use super::vectors::LANES;
use crate::cpu::f16c;
use crate::cpu::memory::{self, words};

/// The `f16` that pass through `f32` at once.
const RUN: usize = 256;

/// Evenly spaced lines of one length.
#[derive(Clone, Copy)]
pub struct Block {
    pub first: Line,
    pub len: usize,
    /// The bytes from one line to the next.
    pub step: i64,
    pub lines: usize,
}

impl Block {
    /// The same elements, in the lines that cross these.
    pub fn crossed(self) -> Self {
        let first = Line { stride: self.step, ..self.first };
        Self { first, len: self.lines, step: self.first.stride, lines: self.len }
    }

    /// The same elements in the same order, in one line if they can be.
    fn joined(self) -> Self {
        if self.len == 1 {
            Self { len: self.lines, lines: 1, ..self.crossed() }
        } else if self.first.stride.checked_mul(self.len as i64) == Some(self.step) {
            Self { len: self.len * self.lines, lines: 1, ..self }
        } else {
            self
        }
    }

    #[inline(always)]
    fn line(&self, number: usize) -> Line {
        let address = self.first.address.wrapping_add_signed(self.step * number as i64);
        Line { address, ..self.first }
    }
}

/// Whether the passes can work on the `len` elements of `line` where they are.
pub fn is_in_place<F: Float>(line: Line, len: usize) -> bool {
    Storage::of(F::FORMAT) == Some(line.storage)
        && line.stride == size_of::<F>() as i64
        && len > LANES
}

fn address(line: Line, index: usize) -> usize {
    (line.address as usize).wrapping_add_signed(line.stride as isize * index as isize)
}

/// # Safety
///
/// `line` must have as many readable words as `values` is long.
#[inline(always)]
unsafe fn read_words<W: Word, T>(line: Line, values: &mut [T], value: impl Fn(W) -> T) {
    // SAFETY: as the caller promises.
    unsafe {
        if line.stride == W::BYTES as i64 {
            let codes = words(memory::bytes(line.address as usize, values.len() * W::BYTES));
            for (place, code) in values.iter_mut().zip(codes) {
                *place = value(code);
            }
            return;
        }
        for (index, place) in values.iter_mut().enumerate() {
            *place = value(W::truncate(memory::load(address(line, index), W::BYTES)));
        }
    }
}

/// # Safety
///
/// `line` must have as many writable words as `values` is long.
#[inline(always)]
unsafe fn write_words<W: Word, T: Copy>(line: Line, values: &[T], code: impl Fn(T) -> W) {
    // SAFETY: as the caller promises, and lines are aligned.
    unsafe {
        if line.stride == W::BYTES as i64 {
            let start =
                std::ptr::with_exposed_provenance_mut::<MaybeUninit<W>>(line.address as usize);
            for (place, &value) in
                std::slice::from_raw_parts_mut(start, values.len()).iter_mut().zip(values)
            {
                place.write(code(value));
            }
            return;
        }
        for (index, &value) in values.iter().enumerate() {
            memory::store(address(line, index), W::BYTES, code(value).extend());
        }
    }
}

/// Fills the start of `values` with one line of `block` after the other.
///
/// # Safety
///
/// The block must be readable.
#[inline(never)]
pub unsafe fn read<F: Float>(level: Level, block: Block, values: &mut [F]) {
    let block = block.joined();
    let lines = values[..block.len * block.lines].chunks_exact_mut(block.len.max(1)).enumerate();
    // SAFETY: as the caller promises.
    dispatch!(level, simd => unsafe {
        let mut room = None;
        for (number, values) in lines {
            let line = block.line(number);
            match line.storage {
                Storage::F64 => read_words(line, values, |code| F::of(f64::from_bits(code))),
                Storage::F32 => read_words(line, values, |code| F::of(f32::from_bits(code).into())),
                Storage::BF16 => read_words(line, values, |code: u16| F::of(f32::from_bits(u32::from(code) << 16).into())),
                Storage::F16 => read_f16(simd, line, values, room.get_or_insert(Run::EMPTY)),
            }
        }
    });
}

/// Room for a run of `f16`.
#[repr(align(64))]
struct Run {
    codes: [u16; RUN],
    floats: [f32; RUN],
}

impl Run {
    const EMPTY: Self = Self { codes: [0; RUN], floats: [0.0; RUN] };
}

/// # Safety
///
/// As for [`read_words`].
#[inline(always)]
unsafe fn read_f16<F: Float>(simd: impl Simd, line: Line, values: &mut [F], room: &mut Run) {
    let Run { codes, floats } = room;
    for (number, run) in values.chunks_mut(RUN).enumerate() {
        let (line, len) = (Line { address: address(line, number * RUN) as u64, ..line }, run.len());
        let whole = len.next_multiple_of(16);
        // SAFETY: as the caller promises.
        let bytes = unsafe {
            if line.stride == 2 && len == whole {
                memory::bytes(line.address as usize, 2 * len)
            } else {
                read_words(line, &mut codes[..len], |code| code);
                bytemuck::cast_slice(&codes[..whole])
            }
        };
        f16c::widen(simd, bytes, &mut floats[..whole]);
        run.iter_mut().zip(&*floats).for_each(|(place, &float)| *place = F::of(float.into()));
    }
}

/// The inverse of [`read`]. A 16-bit result is rounded to `f32` first.
///
/// # Safety
///
/// The block must be writable.
#[inline(never)]
pub unsafe fn write<F: Float>(level: Level, block: Block, values: &[F]) {
    const BF16: Narrower = Narrower::new(Format::BF16, Overflow::NonFinite);
    let block = block.joined();
    let lines = values[..block.len * block.lines].chunks_exact(block.len.max(1)).enumerate();
    // SAFETY: as the caller promises.
    dispatch!(level, simd => unsafe {
        let mut room = None;
        for (number, values) in lines {
            let line = block.line(number);
            match line.storage {
                Storage::F64 => write_words(line, values, |value| value.to_f64().code()),
                Storage::F32 => write_words(line, values, |value| (value.to_f64() as f32).code()),
                Storage::BF16 => write_words(line, values, #[inline(always)] |value| BF16.narrow(value.to_f64() as f32) as u16),
                Storage::F16 => write_f16(simd, line, values, room.get_or_insert(Run::EMPTY)),
            }
        }
    });
}

/// # Safety
///
/// As for [`write_words`].
#[inline(always)]
unsafe fn write_f16<F: Float>(simd: impl Simd, line: Line, values: &[F], room: &mut Run) {
    let (narrower, Run { codes, floats }) = (Narrower::new(Format::F16, Overflow::NonFinite), room);
    for (number, run) in values.chunks(RUN).enumerate() {
        floats.iter_mut().zip(run).for_each(|(float, value)| *float = value.to_f64() as f32);
        let floats = &floats[..run.len().next_multiple_of(16)];
        // SAFETY: only whole codes are written through the bytes. The rest is as the caller promises.
        unsafe {
            let bytes = std::slice::from_raw_parts_mut(codes.as_mut_ptr().cast(), 2 * RUN);
            let done = f16c::narrow_vectors(simd, bytemuck::cast_slice(floats), bytes);
            for (code, &float) in codes.iter_mut().zip(floats).skip(done) {
                *code = narrower.narrow(float) as u16;
            }
            let line = Line { address: address(line, number * RUN) as u64, ..line };
            write_words(line, &codes[..run.len()], |code| code);
        }
    }
}
