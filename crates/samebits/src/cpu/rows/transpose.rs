//! Turning columns into rows, and back.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::unit::Working;
use super::vectors::LANES;
use crate::cpu::unroll::unrolled;

/// Fills `to` with the columns of `from`, which has `lines` lines of `len`. Both must have a spare
/// vector after those values.
#[inline(never)]
pub fn transpose<F: Working>(level: Level, from: &[F], to: &mut [F], [lines, len]: [usize; 2]) {
    assert!(from.len().min(to.len()) >= lines * len + LANES);
    // SAFETY: the lengths were just checked.
    dispatch!(level, simd => unsafe { by_squares::<_, F::Native<_>>(simd, from, to, [lines, len]) });
}

/// The last square along each side steps back to end with it. One that is larger than the side
/// reads what does not matter, and writes it where the next line will overwrite it.
///
/// # Safety
///
/// The slices must be as [`transpose`] asks.
#[inline(always)]
unsafe fn by_squares<S: Simd, V: SimdFloat<S>>(
    simd: S,
    from: &[V::Element],
    to: &mut [V::Element],
    [lines, len]: [usize; 2],
) {
    let side = V::LEN;
    for line in (0..lines).step_by(side).map(|line| line.min(lines.saturating_sub(side))) {
        for column in (0..len).step_by(side).map(|column| column.min(len.saturating_sub(side))) {
            let mut square = [V::splat(simd, Default::default()); LANES];
            unrolled!(row < side => {
                let start = (line + row).min(lines - 1) * len + column;
                // SAFETY: it starts among the values, and a vector follows those.
                square[row] = V::from_slice(simd, unsafe { from.get_unchecked(start..start + side) });
            });
            unrolled!(_round < side.ilog2() as usize => {
                let before = square;
                unrolled!(pair < side / 2 => (square[2 * pair], square[2 * pair + 1]) = before[pair].interleave(before[pair + side / 2]); 0 1 2 3 4 5 6 7);
            }; 0 1 2 3);
            unrolled!(row < side.min(len) => {
                let start = (column + row) * lines + line;
                // SAFETY: as above.
                square[row].store_slice(unsafe { to.get_unchecked_mut(start..start + side) });
            });
        }
    }
}
