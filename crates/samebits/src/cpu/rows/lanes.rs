//! Running a recipe on many short rows, one in each SIMD lane.
//!
//! With its passes unrolled, a recipe is straight code, and the compiler widens a loop over rows.

use std::cell::Cell;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use samebits_core::rows::{Digits, Findings, Float, Recipe, Row, Settings, Survey, Total, Unit};

use super::stages::Shared;
use super::unit::Host;
use crate::cpu::unroll::unrolled;

/// The most elements in a row, and the number of rows.
pub const LONGEST: usize = 16;
pub const WIDTH: usize = 64;

/// Each position of all rows.
type Columns<F> = [[F; WIDTH]; LONGEST];

struct Lane<'a, F> {
    columns: &'a mut Columns<F>,
    lane: usize,
    len: usize,
    weight: &'a [F; LONGEST],
    bias: &'a [F; LONGEST],
    /// Whether the row was refused a further pass, so that its results are wrong.
    is_unfinished: Cell<bool>,
}

impl<F: Float> Row<F> for Lane<'_, F>
where
    Host: Unit<F>,
{
    type Unit = Host;
    const KEEPS: bool = true;

    #[inline(always)]
    fn survey<Y: Survey>(&mut self) -> Option<Findings<F>> {
        let Findings { mut extremes, mut has_nan } = Findings::none();
        unrolled!(position < LONGEST => {
            let x = self.columns[position][self.lane];
            let added = Y::add::<F, Host>(extremes, x);
            extremes = if position < self.len { added } else { extremes };
            has_nan |= x.is_nan();
        });
        Some(Findings { extremes, has_nan })
    }

    #[inline(always)]
    fn total(&mut self, term: impl Fn(F) -> (F, Digits<F>)) -> Option<Total> {
        let mut sum = Digits::ZERO;
        unrolled!(position < LONGEST => {
            let place = &mut self.columns[position][self.lane];
            let (kept, digits) = term(*place);
            (*place, sum) = (kept, sum.plus(digits.only_if(position < self.len)));
        });
        if F::DIGIT_BITS >= 32 {
            return Some(sum.total());
        }
        // Lanes have 64 bits, and wider numbers are worked on one at a time.
        let [high, low] = sum.signed();
        Some(Total { units: ((high << F::DIGIT_BITS) + low).into(), is_inexact: sum.is_inexact })
    }

    #[inline(always)]
    fn any(&self, wanted: bool) -> bool {
        self.is_unfinished.set(self.is_unfinished.get() | wanted);
        false
    }

    #[inline(always)]
    fn write(&mut self, result: impl Fn(F, F, F) -> F) {
        unrolled!(position < LONGEST => {
            let place = &mut self.columns[position][self.lane];
            *place = result(*place, self.weight[position], self.bias[position]);
        });
    }

    #[inline(always)]
    fn write_one(&mut self, result: F) {
        self.columns[0][self.lane] = result;
    }
}

/// Narrow vectors gain little, and these loops take long to compile.
const fn is_wide<S: Simd>() -> bool {
    S::f32s::LEN >= 8
}

/// Whether [`run`] can succeed.
pub fn are_used(level: Level) -> bool {
    fn of<S: Simd>(_: S) -> bool {
        is_wide::<S>()
    }
    dispatch!(level, simd => of(simd))
}

#[inline(always)]
fn run_with<S: Simd, R: Recipe, F: Float>(
    _: S,
    columns: &mut Columns<F>,
    settings: Settings,
    [weight, bias]: [[F; LONGEST]; 2],
) -> bool
where
    Host: Unit<F>,
{
    // One flag for all would make the compiler repeat the loop's long body.
    let mut unfinished = [1_u32; WIDTH];
    if const { is_wide::<S>() } {
        for (lane, unfinished) in unfinished.iter_mut().enumerate() {
            let mut row = Lane {
                columns,
                lane,
                len: settings.len as usize,
                weight: &weight,
                bias: &bias,
                is_unfinished: false.into(),
            };
            R::run(&mut row, &settings);
            *unfinished = row.is_unfinished.get().into();
        }
    }
    unfinished == [0; WIDTH]
}

/// Replaces [`WIDTH`] rows with their results, unless it returns false. `values` has the first
/// element of each row, then the second, and so on, and room for [`LONGEST`].
#[inline(never)]
pub fn run<R: Recipe, F: Float>(level: Level, shared: &Shared<F>, values: &mut [F]) -> bool
where
    Host: Unit<F>,
{
    let columns: &mut Columns<F> = values.as_chunks_mut().0.first_chunk_mut().expect("it has room");
    columns[shared.settings.len as usize..].fill([F::of(0.0); WIDTH]);
    let first = |vector: &[F]| *vector.first_chunk().unwrap_or(&[F::of(1.0); LONGEST]);
    dispatch!(level, simd => {
        // The compiler learns that the length is small.
        let settings = Settings { len: shared.settings.len.min(LONGEST as u64), ..shared.settings };
        run_with::<_, R, F>(simd, columns, settings, [first(shared.weight), first(shared.bias)])
    })
}
