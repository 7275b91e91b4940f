//! The mean of a row as a pair, accurate enough for the distance of any float from it.
//!
//! One sum on a grid is mostly exact. If it is not, finer grids sum what the terms have left, until
//! both parts of the mean are known. A row that cancels takes more of these passes.

use super::grid::Grid;
use super::{Float, Pair, Row, Total};
use crate::Word;

/// Each grid's unit is this many bits below the last.
const STEP: i32 = 32;
/// A part of the mean is known when it has this many more bits than a significand.
const GUARD_BITS: i32 = 6;

/// The mean of `len` elements times `factor`, given their `total` on `grid`.
#[inline(always)]
pub fn refine<F: Float, R: Row<F>>(
    row: &mut R,
    factor: F,
    (mut grid, mut total): (Grid<F>, Total),
    (len, inverse_len): (u64, Pair<F>),
) -> Option<Pair<F>> {
    let enough = u128::from(len) << (F::PRECISION + GUARD_BITS);
    let (mut unit, mut mean) = (grid.unit, Pair::of(0.0));
    let mut is_second_part = false;
    loop {
        loop {
            let lacks_bits = total.is_inexact && total.units.unsigned_abs() < enough;
            if !row.any(lacks_bits) {
                break;
            }
            let finer = Grid::with_unit(grid.unit - STEP);
            let more = row.total(
                #[inline(always)]
                |x| (x, finer.of::<true>(grid.remainder(x * factor))),
            )?;
            let units = (total.units << (grid.unit - finer.unit)).wrapping_add(more.units);
            // After a branch here, the compiler would compute the remainders before it knows that they are needed.
            (grid, unit, total) = core::hint::select_unpredictable(
                lacks_bits,
                (finer, finer.unit, Total { units, ..more }),
                (grid, unit, total),
            );
        }
        // An exact total gets its bits as zeros.
        let zeros = (total.units.unsigned_abs() | 1).leading_zeros() + 1;
        let shift = if total.is_inexact { 0 } else { zeros.saturating_sub(enough.leading_zeros()) };
        (total.units, unit) = (total.units << shift, unit - shift as i32);

        let (sum, exponent) = Pair::of_integer(total.units);
        let part = sum.times::<R::Unit>(inverse_len).high;
        (mean.high, mean.low) = (mean.low, part.scaled(exponent + unit));
        if is_second_part {
            return Some(mean);
        }
        let real = F::FORMAT.decode_finite(part.to_bits().extend());
        let taken = (u128::from(real.significand) * u128::from(len))
            .unbounded_shl((real.exponent + exponent) as u32);
        total.units -= if real.negative { -taken.cast_signed() } else { taken.cast_signed() };
        is_second_part = true;
    }
}
