//! The SIMD loop that sums one block with a [`Ladder`].

use fearless_simd::prelude::*;
use samebits_core::Word;

use super::ladder::{Ladder, MAX_RUNGS, Span};
use super::source::Source;
use crate::cpu::memory::{AHEAD, CACHE_LINE, prefetch};

/// Bounds on the exponent fields of a block.
pub struct Fields {
    pub highest: i32,
    /// At most the field of any element but zero. Beyond every field if all are zero.
    lowest: i32,
}

impl Fields {
    /// The span of the values, unless all are zero.
    #[inline(always)]
    pub fn span<T: Source>(&self) -> Option<Span> {
        let exponent = |field: i32| field.max(1) - T::FORMAT.bias;
        let span = Span {
            top: exponent(self.highest) + 1,
            unit: exponent(self.lowest) - T::FORMAT.mantissa_bits as i32,
        };
        (self.lowest <= self.highest).then_some(span)
    }
}

/// Vectors of `f64` that are in flight at once.
const GROUP: usize = 8;
/// The bytes of a group of the widest vectors.
const MAX_STEP: usize = GROUP * 64;

/// Sums a block with the first `height` rungs of `ladder`, at most `CAPACITY`. Puts each rung's
/// multiple in `multiples`, and returns the sum of the rests. A caller that ignores the fields does
/// not pay for them.
#[inline(always)]
pub fn climb<S: Simd, T: Source, const CAPACITY: usize>(
    simd: S,
    block: &[u8],
    ladder: Ladder,
    height: usize,
    multiples: &mut [i64; MAX_RUNGS],
) -> (f64, Fields) {
    let step = GROUP * S::f64s::LEN * T::Code::BYTES;
    let (body, tail) = block.split_at(block.len() / step * step);
    let mut padded;
    let mut last: &[u8] = &[];
    if !tail.is_empty() {
        // -0 is the one value that changes no sum.
        let negative_zeros = u64::MAX / (!T::Code::ZERO).extend() * T::FORMAT.sign_mask();
        padded = [negative_zeros; MAX_STEP / 8];
        let padded = &mut bytemuck::cast_slice_mut(&mut padded)[..step];
        padded[..tail.len()].copy_from_slice(tail);
        last = padded;
    }

    let anchors: [f64; CAPACITY] = std::array::from_fn(|rung| ladder.anchor(rung));
    let mut rungs = [S::u64s::splat(simd, 0); CAPACITY];
    let mut rests = [S::f64s::splat(simd, -0.0); GROUP / 2];
    // One is taken off each magnitude for `least`, so that zero wraps to the top.
    let (mut greatest, mut least) = (S::u8s::splat(simd, 0), S::u8s::splat(simd, u8::MAX));
    let one = S::f64s::splat(simd, std::hint::black_box(1.0));
    for part in [body, last] {
        for group in part.chunks_exact(step) {
            group.chunks(CACHE_LINE).for_each(|line| prefetch(line.as_ptr().wrapping_add(AHEAD)));
            let mut values = [rests[0]; GROUP];
            let widened = values.chunks_exact_mut(8 / T::Code::BYTES);
            for (raw, values) in group.chunks_exact(S::u8s::LEN).zip(widened) {
                let raw = S::u8s::from_slice(simd, raw);
                (greatest, least) = T::watch::<S>(raw, greatest, least);
                T::widen::<S>(raw, values);
            }
            for (rung, &anchor) in rungs.iter_mut().zip(&anchors).take(height) {
                for value in &mut values {
                    let rounded = *value + anchor;
                    *rung += rounded.to_bits();
                    *value -= rounded - anchor;
                }
            }
            for (index, rest) in rests.iter_mut().enumerate() {
                // On AMD's CPUs the multipliers are idle here, while conversions crowd the adders.
                *rest = (values[2 * index] + values[2 * index + 1]).mul_add(one, *rest);
            }
        }
    }

    let count = ((body.len() + last.len()) / T::Code::BYTES) as u64;
    for ((multiple, rung), anchor) in multiples.iter_mut().zip(rungs).zip(anchors).take(height) {
        *multiple =
            rung.reduce_sum().wrapping_sub(anchor.to_bits().wrapping_mul(count)).cast_signed();
    }
    let [highest, lowest] =
        T::extremes::<S>(greatest, least).map(|code| (code >> T::FORMAT.mantissa_bits) as i32);
    (((rests[0] + rests[1]) + (rests[2] + rests[3])).reduce_sum(), Fields { highest, lowest })
}
