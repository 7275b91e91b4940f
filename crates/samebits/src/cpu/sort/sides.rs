//! Moving the lanes of a vector to its two ends.

use fearless_simd::prelude::*;

use super::quicksort::Key;

/// A vector that starts with the lanes that are below their `pivots`, one that ends with the
/// others, and the number of the first kind.
#[inline(always)]
pub fn part<S: Simd, K: Key>(
    vector: K::Vector<S>,
    pivots: K::Vector<S>,
) -> ([K::Vector<S>; 2], usize) {
    let (is_low, is_high) = (vector.simd_lt(pivots), vector.simd_ge(pivots));
    #[cfg(target_arch = "x86_64")]
    if let fearless_simd::Level::Avx2(proof) = vector.token().level() {
        let highs = is_high.to_bitmask();
        let lows = K::Vector::<S>::LEN - highs.count_ones() as usize;
        return ([avx2::part::<S, K>(proof, vector, highs); 2], lows);
    }
    let lows = is_low.to_bitmask().count_ones() as usize;
    ([vector.compress(is_low), vector.compress(is_high).reverse()], lows)
}

/// AVX2 compresses by a table in any case, and one order from a table can serve both ends.
#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use fearless_simd::Avx2;
    use fearless_simd::prelude::*;

    use super::Key;

    /// For each mask of lanes, the numbers of the 32-bit words outside those, and then of the others.
    const fn orders<const MASKS: usize>() -> [__m256i; MASKS] {
        let (mut orders, mut mask) = ([[0_u32; 8]; MASKS], 0);
        while mask < MASKS {
            let (mut turn, mut place) = (0, 0);
            while turn < 16 {
                let word = turn % 8;
                if (mask >> (word * MASKS.ilog2() / 8) & 1 == 0) == (turn < 8) {
                    orders[mask][place] = word;
                    place += 1;
                }
                turn += 1;
            }
            mask += 1;
        }
        // SAFETY: a vector is any eight words.
        unsafe { std::mem::transmute_copy(&orders) }
    }

    #[inline(always)]
    pub fn part<S: Simd, K: Key>(_: Avx2, mut vector: K::Vector<S>, highs: u64) -> K::Vector<S> {
        static OF_EIGHT: [__m256i; 256] = orders();
        static OF_FOUR: [__m256i; 16] = orders();
        let order = if size_of::<K>() == 4 { &OF_EIGHT[..] } else { &OF_FOUR }[highs as usize];
        let bytes: &mut [u8] = bytemuck::cast_slice_mut(vector.as_mut_slice());
        let words = bytemuck::pod_read_unaligned(bytes);
        // SAFETY: the first argument proves that the CPU has the instruction.
        let parted = unsafe { _mm256_permutevar8x32_epi32(words, order) };
        bytes.copy_from_slice(bytemuck::bytes_of(&parted));
        vector
    }
}
