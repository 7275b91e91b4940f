//! The instructions that convert `f16`, which the compiler does not find by itself.

use fearless_simd::Simd;
use samebits_core::{Format, Widener};

use super::memory::words;

/// Fills `values` from as many `f16` codes. A NaN stays some NaN.
#[inline(always)]
pub fn widen<S: Simd>(simd: S, codes: &[u8], values: &mut [f32]) {
    #[cfg(target_arch = "x86_64")]
    let done = x86::widen(simd.level(), codes, values);
    #[cfg(not(target_arch = "x86_64"))]
    let (done, _) = (0, simd);
    let widener = Widener::new(Format::F16);
    for (value, code) in values[done..].iter_mut().zip(words::<u16>(&codes[2 * done..])) {
        *value = widener.widen(code.into());
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use bytemuck::cast;
    use fearless_simd::Level;

    /// Converts whole vectors, and returns how many elements that was.
    #[inline(always)]
    pub fn widen(level: Level, codes: &[u8], values: &mut [f32]) -> usize {
        // SAFETY: each level proves that the CPU has the instruction.
        unsafe {
            match level {
                Level::Avx512(_) => convert(
                    codes,
                    values,
                    #[inline(always)]
                    |codes: [u8; 32]| cast::<_, [f32; 16]>(_mm512_cvtph_ps(cast(codes))),
                ),
                Level::Avx2(_) => convert(
                    codes,
                    values,
                    #[inline(always)]
                    |codes: [u8; 16]| cast::<_, [f32; 8]>(_mm256_cvtph_ps(cast(codes))),
                ),
                _ => 0,
            }
        }
    }

    #[inline(always)]
    fn convert<T: Copy, U, const IN: usize, const OUT: usize>(
        input: &[T],
        output: &mut [U],
        step: impl Fn([T; IN]) -> [U; OUT],
    ) -> usize {
        for (to, &from) in output.as_chunks_mut().0.iter_mut().zip(input.as_chunks().0) {
            *to = step(from);
        }
        output.len() / OUT * OUT
    }
}
