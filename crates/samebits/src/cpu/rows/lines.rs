//! Moving a row between memory and the working type.

use std::mem::MaybeUninit;

use fearless_simd::{Level, Simd, dispatch};
use samebits_core::rows::Float;
use samebits_core::{Format, Narrower, Overflow, Word};
use samebits_kernels::launch::rows::{Line, Storage};

use crate::cpu::f16c;
use crate::cpu::memory::{self, words};

/// The `f16` that pass through `f32` at once.
const RUN: usize = 512;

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

/// Fills `values` from `line`.
///
/// # Safety
///
/// `line` must have that many readable elements.
#[inline(never)]
pub unsafe fn read<F: Float>(level: Level, line: Line, values: &mut [F]) {
    // SAFETY: as the caller promises.
    dispatch!(level, simd => unsafe {
        match line.storage {
            Storage::F64 => read_words(line, values, |code| F::of(f64::from_bits(code))),
            Storage::F32 => read_words(line, values, |code| F::of(f32::from_bits(code).into())),
            Storage::BF16 => read_words(line, values, |code: u16| F::of(f32::from_bits(u32::from(code) << 16).into())),
            Storage::F16 => read_f16(simd, line, values),
        }
    });
}

/// # Safety
///
/// As for [`read`].
#[inline(always)]
unsafe fn read_f16<F: Float>(simd: impl Simd, line: Line, values: &mut [F]) {
    for (number, run) in values.chunks_mut(RUN).enumerate() {
        let (mut codes, mut floats) = ([0_u16; RUN], [0.0; RUN]);
        let (line, len) = (Line { address: address(line, number * RUN) as u64, ..line }, run.len());
        // SAFETY: as the caller promises.
        unsafe { read_words(line, &mut codes[..len], |code| code) };
        let whole = len.next_multiple_of(16);
        f16c::widen(simd, bytemuck::cast_slice(&codes[..whole]), &mut floats[..whole]);
        run.iter_mut().zip(&floats).for_each(|(place, &float)| *place = F::of(float.into()));
    }
}

/// Writes `values` to `line`. A 16-bit result is rounded to `f32` first.
///
/// # Safety
///
/// `line` must have that many writable elements.
#[inline(never)]
pub unsafe fn write<F: Float>(level: Level, line: Line, values: &[F]) {
    const BF16: Narrower = Narrower::new(Format::BF16, Overflow::NonFinite);
    // SAFETY: as the caller promises.
    dispatch!(level, simd => unsafe {
        match line.storage {
            Storage::F64 => write_words(line, values, |value| value.to_f64().code()),
            Storage::F32 => write_words(line, values, |value| (value.to_f64() as f32).code()),
            Storage::BF16 => write_words(line, values, #[inline(always)] |value| BF16.narrow(value.to_f64() as f32) as u16),
            Storage::F16 => write_f16(simd, line, values),
        }
    });
}

/// # Safety
///
/// As for [`write`].
#[inline(always)]
unsafe fn write_f16<F: Float>(simd: impl Simd, line: Line, values: &[F]) {
    let narrower = Narrower::new(Format::F16, Overflow::NonFinite);
    for (number, run) in values.chunks(RUN).enumerate() {
        let (mut floats, mut codes) = ([0.0_f32; RUN], [0_u16; RUN]);
        floats.iter_mut().zip(run).for_each(|(float, value)| *float = value.to_f64() as f32);
        let floats = &floats[..run.len().next_multiple_of(16)];
        // SAFETY: only whole codes are written through the bytes. The rest is as the caller promises.
        unsafe {
            let bytes =
                std::slice::from_raw_parts_mut(codes.as_mut_ptr().cast(), size_of_val(&codes));
            let done = f16c::narrow_vectors(simd, bytemuck::cast_slice(floats), bytes);
            for (code, &float) in codes.iter_mut().zip(floats).skip(done) {
                *code = narrower.narrow(float) as u16;
            }
            let line = Line { address: address(line, number * RUN) as u64, ..line };
            write_words(line, &codes[..run.len()], |code| code);
        }
    }
}
