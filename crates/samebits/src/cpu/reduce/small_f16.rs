//! The exact sum of `f16` below 128, in 32-bit lanes.
//!
//! Every `f16` is a multiple of 2^-24. A wrapping sum of those multiples gives the total modulo 256,
//! and a sum in `f32` comes near enough to give the rest.

use fearless_simd::prelude::*;

use crate::cpu::f16c;
use crate::cpu::memory::{AHEAD, CACHE_LINE, prefetch};

/// With up to this many terms, no `f32` sum reaches 2^17, so all errors together are below 33.
pub const MOST_TERMS: usize = 1 << 13;
const CHAINS: usize = 4;
/// The bytes that the widest vectors read at once.
pub const STEP: usize = 2 * CHAINS * 16;
const PER_UNIT: f32 = (1 << 24) as f32;
const CODE_OF_128: u16 = 0x5800;

/// The sum of the codes in `bytes`, unless one is too large. They must fill whole [`STEP`]s.
#[inline(always)]
pub fn sum<S: Simd>(simd: S, bytes: &[u8]) -> Option<f64> {
    let (mut wrapped, mut greatest) = (S::i32s::splat(simd, 0), S::u16s::splat(simd, 0));
    let mut near = [S::f32s::splat(simd, -0.0); CHAINS];
    let one = S::f32s::splat(simd, std::hint::black_box(1.0));
    for group in bytes.chunks_exact(2 * CHAINS * S::f32s::LEN) {
        group.chunks(CACHE_LINE).for_each(|line| prefetch(line.as_ptr().wrapping_add(AHEAD)));
        for raw in group.chunks_exact(S::u8s::LEN) {
            greatest = greatest.max(S::u8s::from_slice(simd, raw).bitcast::<S::u16s>() & 0x7FFF);
        }
        let mut values = [0.0; 16 * CHAINS];
        let values = &mut values[..CHAINS * S::f32s::LEN];
        f16c::widen(simd, group, values);
        for (near, values) in near.iter_mut().zip(values.chunks_exact(S::f32s::LEN)) {
            let values = S::f32s::from_slice(simd, values);
            wrapped += (values * PER_UNIT).to_int::<S::i32s>();
            // On AMD's CPUs, conversions crowd the adders.
            *near = values.mul_add(one, *near);
        }
    }
    if greatest.reduce_max() >= CODE_OF_128 {
        return None;
    }
    let near: f64 = near.iter().flat_map(|own| own.as_slice()).map(|&own| f64::from(own)).sum();
    let multiples = (near * f64::from(PER_UNIT)) as i64;
    let error = wrapped.reduce_sum().wrapping_sub(multiples as i32);
    // Without an error, `near` has the right sign of zero too.
    Some(if error == 0 { near } else { near + f64::from(error) / f64::from(PER_UNIT) })
}
