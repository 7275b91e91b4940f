//! Sums, products and deviations, from a tally.

use std::marker::PhantomData;

use fearless_simd::{Level, Simd};
use samebits_core::Word;
use samebits_core::statistic::{
    Adding, CountingNan, Estimator, FineDrifting, FineMoments, FineSum, Formula, RoughMoments,
    TallyState, Terms,
};
use samebits_kernels::launch::axes::Sink;

use super::fetch::{Piece, Reading};
use super::lanes::{Companion, Outputs, SliceFold, States, WIDTH};
use super::rows::{self, value};
use super::tallies::{CpuTally, Drifting, Exact, Fpu, Plain};
use super::tiles::{self, Tiles};
use super::{exact, finish};
use crate::DType;
use crate::cpu::Cpu;
use crate::reduce::{AxesPlan, Precision};
use crate::walk::advance;

/// Sums of this many elements seldom tie.
const FEW_TIES: u64 = 96;
/// From this length on, a row's plain sum is quickest in integers, where a rough tally reads the
/// elements in place, and elsewhere.
const LONG_ROWS: [usize; 2] = [1 << 14, 1 << 11];

/// # Safety
///
/// As for [`super::run`].
pub unsafe fn run(cpu: Cpu, plan: &AxesPlan, formula: &Formula, precision: Precision, sink: Sink) {
    let (input, run, is_fine) = (plan.input, plan.reduced.inner, precision == Precision::Fine);
    let has_long_rows = run.strides[0] == input.size() as isize
        && run.size
            >= LONG_ROWS[usize::from(is_fine || !matches!(input, DType::F32 | DType::BF16))];
    if formula.terms == Terms::Values && !formula.skips_nan && has_long_rows {
        let tiles = Tiles::new(plan, Reading::raw(cpu, input), false, WIDTH);
        return tiles.for_each(cpu, plan, |cpu, start, width| {
            // SAFETY: as the caller promises, and only this call has the tile.
            unsafe {
                exact::run(
                    cpu,
                    plan,
                    (0..width).map(|slice| advance(start, tiles.kept.inner.strides, slice)),
                )
            }
        });
    }

    let items = match input {
        DType::BF16 if !is_fine => input,
        _ if input.format().is_some() && input.size() <= 4 => DType::F32,
        _ => DType::F64,
    };
    let (reading, estimator) = (
        Reading { items, ..Reading::raw(cpu, input) },
        &Estimator::new(formula, tiles::depth(plan)),
    );
    macro_rules! run {
        ($tally:ty, $narrower:ty, $wider:ty $(, $squares:literal)?) => {
            // SAFETY: as the caller promises, and the items are of that width.
            unsafe {
                if items.size() == size_of::<$narrower>() {
                    tiles::run(
                        cpu,
                        plan,
                        reading,
                        &Tallied::<$tally, $narrower $(, $squares)?> { estimator, sink, types: PhantomData },
                    )
                } else {
                    tiles::run(
                        cpu,
                        plan,
                        reading,
                        &Tallied::<$tally, $wider $(, $squares)?> { estimator, sink, types: PhantomData },
                    )
                }
            }
        };
    }
    match (precision, formula.terms) {
        (Precision::Rough, Terms::Values) if formula.skips_nan => {
            run!(CountingNan<Drifting<false>>, u16, u32)
        }
        (Precision::Rough, Terms::Values) if cannot_round(input, plan.reduced.len()) => {
            run!(Plain, u32, u32)
        }
        (Precision::Rough, Terms::Values) => run!(Drifting<false>, u16, u32),
        (Precision::Rough, Terms::Products) if plan.has_one_input() => {
            run!(Drifting<true>, u16, u32, true)
        }
        (Precision::Rough, Terms::Products) => run!(Drifting<true>, u16, u32),
        (Precision::Rough, Terms::Deviations) => run!(RoughMoments, u16, u32),
        (Precision::Fine, Terms::Values) if formula.skips_nan => {
            run!(CountingNan<FineSum>, u32, u64)
        }
        (Precision::Fine, Terms::Values) if sink == Sink::Record || formula.count < FEW_TIES => {
            run!(FineSum, u32, u64)
        }
        (Precision::Fine, Terms::Values) => run!(FineDrifting<false>, u32, u64),
        (Precision::Fine, Terms::Products) => run!(FineDrifting<true>, u32, u64),
        (Precision::Fine, Terms::Deviations) => run!(FineMoments, u32, u64),
    }
}

/// Whether `f64` holds every sum of `count` elements.
fn cannot_round(input: DType, count: usize) -> bool {
    input.format().is_some_and(|format| {
        let bits = format.max_exponent() + 1 - format.min_exponent() + format.mantissa_bits as i32;
        count <= 1 << (f64::MANTISSA_DIGITS as i32 - bits).max(0)
            && bits < f64::MANTISSA_DIGITS as i32
    })
}

/// Feeds the tally `T` the bits of `bf16`, `f32` or `f64`. With `SQUARES`, each is its own factor.
struct Tallied<'a, T, W, const SQUARES: bool = false> {
    estimator: &'a Estimator,
    sink: Sink,
    types: PhantomData<fn(T, W)>,
}

impl<T, W, const SQUARES: bool> Clone for Tallied<'_, T, W, SQUARES> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, W, const SQUARES: bool> Copy for Tallied<'_, T, W, SQUARES> {}

impl<T: CpuTally, W: Word, const SQUARES: bool> SliceFold for Tallied<'_, T, W, SQUARES> {
    type Item = W;
    type Lane = f64;
    const COMPANION: Companion = match T::TERMS {
        Terms::Products if !SQUARES => Companion::Factor,
        Terms::Deviations => Companion::Anchor,
        _ => Companion::Nothing,
    };
    const WORDS: usize = T::WORDS;
    const START: TallyState = T::START;
    const ROUNDS: bool = true;

    #[inline(always)]
    fn add(&self, state: TallyState, x: W, companion: u64) -> TallyState {
        <T::In<Fpu>>::add(state, value(x), value(if SQUARES { x } else { W::truncate(companion) }))
    }

    #[inline(always)]
    fn first(&self, x: W, companion: u64) -> TallyState {
        match T::EXACT {
            // The compiler cannot know that nothing is lost.
            Some(Exact::InTwoParts) => [value(x), 0.0, 0.0, 0.0],
            _ => self.add(T::START, x, companion),
        }
    }

    #[inline(always)]
    fn merge(a: TallyState, b: TallyState) -> TallyState {
        <T::In<Fpu>>::merge(a, b)
    }

    #[inline(always)]
    fn add_piece<S: Simd>(&self, simd: S, states: &mut States, piece: &Piece, anchors: &[u8]) {
        rows::add::<S, T, W, SQUARES>(simd, states, piece, anchors);
    }

    fn note_unrounded(&self, states: &mut States, width: usize) {
        if let Some(drift) = T::DRIFT {
            states.rows_mut(width)[drift].fill(0.0);
        }
    }

    unsafe fn finish(
        &self,
        level: Level,
        states: &mut States,
        is_unrounded: bool,
        outputs: Outputs,
    ) {
        let (estimator, formula) = (self.estimator, &self.estimator.formula);
        let is_plain_sum = self.sink != Sink::Record
            && formula.repeats == 1
            && !(formula.averages || formula.takes_root || formula.has_initial);
        // SAFETY: as the caller promises.
        unsafe {
            match T::EXACT.filter(|_| is_plain_sum) {
                Some(Exact::Unrounded) if is_unrounded => {
                    let [sums, ..] = states.rows(outputs.width);
                    return finish::round(level, estimator, None, sums, outputs);
                }
                Some(Exact::InTwoParts)
                    if finish::add_parts(level, states.rows(outputs.width), &outputs) =>
                {
                    return;
                }
                _ => {}
            }
            if is_unrounded {
                self.note_unrounded(states, outputs.width);
            }
            finish::run::<T>(level, estimator, self.sink, states, outputs)
        }
    }
}
