//! The instructions that convert `f16`, which the compiler does not find by itself.

use std::mem::MaybeUninit;

use fearless_simd::Simd;
use samebits_core::{Format, Widener};

use super::memory::{CACHE_LINE, prefetch, words};

/// Fills `values` from as many `f16` codes. A NaN stays some NaN.
#[inline(always)]
pub fn widen<S: Simd>(simd: S, codes: &[u8], values: &mut [f32]) {
    // SAFETY: only whole, valid values are written through this.
    let bytes =
        unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(values)) };
    widen_to_bytes(simd, codes, bytes);
}

#[inline(always)]
fn widen_to_bytes<S: Simd>(simd: S, codes: &[u8], out: &mut [MaybeUninit<u8>]) {
    let done = instructions::widen(simd.level(), codes, out, |bits: u32| bits);
    let widener = Widener::new(Format::F16);
    let rest = out[4 * done..].as_chunks_mut::<4>().0;
    for (bytes, code) in rest.iter_mut().zip(words::<u16>(&codes[2 * done..])) {
        // SAFETY: they are the bytes of one value.
        unsafe { bytes.as_mut_ptr().cast::<f32>().write_unaligned(widener.widen(code.into())) };
    }
}

/// Like [`widen`], into the bytes of as many `f32`. It asks for the memory `ahead` of the codes.
#[inline(always)]
pub fn widen_ahead<S: Simd>(simd: S, codes: &[u8], out: &mut [MaybeUninit<u8>], ahead: isize) {
    let (Some(last), Some(last_out)) =
        (codes.last_chunk::<CACHE_LINE>(), out.last_chunk_mut::<{ 2 * CACHE_LINE }>())
    else {
        return widen_to_bytes(simd, codes, out);
    };
    let (lines, rest) = codes.as_chunks::<CACHE_LINE>();
    if !rest.is_empty() {
        widen_to_bytes(simd, last, last_out);
    }
    for (line, out) in lines.iter().zip(out.as_chunks_mut::<{ 2 * CACHE_LINE }>().0) {
        prefetch(line.as_ptr().wrapping_offset(ahead));
        widen_to_bytes(simd, line, out);
    }
}

/// Casts whole vectors of `f16` to `f32`, if the CPU can, and returns how many elements that was.
#[inline(always)]
pub fn widen_vectors<S: Simd>(simd: S, codes: &[u8], out: &mut [MaybeUninit<u8>]) -> usize {
    instructions::widen(simd.level(), codes, out, |bits: u32| {
        if Format::F32.is_nan(bits.into()) { u32::MAX >> 1 } else { bits }
    })
}

/// Like [`widen_vectors`], from `f32` to `f16`.
#[inline(always)]
pub fn narrow_vectors<S: Simd>(simd: S, values: &[u8], out: &mut [MaybeUninit<u8>]) -> usize {
    instructions::narrow(simd.level(), values, out, |code: u16| {
        if Format::F16.is_nan(code.into()) { u16::MAX >> 1 } else { code }
    })
}

#[cfg(target_arch = "x86_64")]
mod instructions {
    use std::arch::x86_64::*;
    use std::mem::MaybeUninit;

    use bytemuck::{Pod, cast};
    use fearless_simd::Level;

    #[inline(always)]
    pub fn widen(
        level: Level,
        input: &[u8],
        out: &mut [MaybeUninit<u8>],
        finish: impl Fn(u32) -> u32,
    ) -> usize {
        // SAFETY: each level proves that the CPU has the instruction.
        unsafe {
            match level {
                Level::Avx512(_) => convert::<_, _, 16>(
                    input,
                    out,
                    finish,
                    #[inline(always)]
                    |codes| cast(_mm512_cvtph_ps(codes)),
                ),
                Level::Avx2(_) => convert::<_, _, 8>(
                    input,
                    out,
                    finish,
                    #[inline(always)]
                    |codes| cast(_mm256_cvtph_ps(codes)),
                ),
                _ => 0,
            }
        }
    }

    #[inline(always)]
    pub fn narrow(
        level: Level,
        input: &[u8],
        out: &mut [MaybeUninit<u8>],
        finish: impl Fn(u16) -> u16,
    ) -> usize {
        const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
        // SAFETY: as above.
        unsafe {
            match level {
                Level::Avx512(_) => convert::<_, _, 16>(
                    input,
                    out,
                    finish,
                    #[inline(always)]
                    |values| cast(_mm512_cvtps_ph::<NEAREST>(values)),
                ),
                Level::Avx2(_) => convert::<_, _, 8>(
                    input,
                    out,
                    finish,
                    #[inline(always)]
                    |values| cast(_mm256_cvtps_ph::<NEAREST>(values)),
                ),
                _ => 0,
            }
        }
    }

    #[inline(always)]
    fn convert<Vector: Pod, W: Pod, const LANES: usize>(
        input: &[u8],
        out: &mut [MaybeUninit<u8>],
        finish: impl Fn(W) -> W,
        step: impl Fn(Vector) -> [W; LANES],
    ) -> usize {
        let vectors = out
            .chunks_exact_mut(size_of::<[W; LANES]>())
            .zip(input.chunks_exact(size_of::<Vector>()));
        let count = vectors.len();
        for (to, from) in vectors {
            let mut results = step(bytemuck::pod_read_unaligned(from));
            results.iter_mut().for_each(|result| *result = finish(*result));
            // SAFETY: the chunk has the size of the results.
            unsafe { to.as_mut_ptr().cast::<[W; LANES]>().write_unaligned(results) };
        }
        count * LANES
    }
}

#[cfg(not(target_arch = "x86_64"))]
mod instructions {
    pub use {convert_none as narrow, convert_none as widen};

    #[inline(always)]
    pub fn convert_none<W>(
        _: fearless_simd::Level,
        _: &[u8],
        _: &mut [super::MaybeUninit<u8>],
        _: impl Fn(W) -> W,
    ) -> usize {
        0
    }
}
