//! Sums, products and deviations, from a tally.

use std::marker::PhantomData;

use fearless_simd::{Level, dispatch};
use samebits_core::Word;
use samebits_core::statistic::{
    CountingNan, Estimator, FineMoments, FineProducts, FineSum, FloatUnit, Formula, Interval,
    RoughMoments, Tally, TallyState, Terms,
};
use samebits_kernels::launch::axes::Sink;

use super::exact;
use super::fetch::{Piece, Reading, store_all};
use super::lanes::{Companion, Outputs, SliceFold, States, WIDTH, item};
use super::tiles::{self, Tiles};
use crate::DType;
use crate::cpu::{Cpu, records};
use crate::reduce::{AxesPlan, Precision};
use crate::walk::advance;

pub struct Fpu;

impl FloatUnit for Fpu {
    #[inline(always)]
    fn fma(a: f64, b: f64, c: f64) -> f64 {
        a.mul_add(b, c)
    }

    #[inline(always)]
    fn sqrt(a: f64) -> f64 {
        a.sqrt()
    }
}

/// A rough tally that keeps a sum, and the total magnitude of its partial sums.
struct Drifting<const PRODUCTS: bool>;

impl<const PRODUCTS: bool> Tally for Drifting<PRODUCTS> {
    const TERMS: Terms = if PRODUCTS { Terms::Products } else { Terms::Values };
    const WORDS: usize = 2;
    const START: TallyState = [-0.0, 0.0, 0.0, 0.0];

    #[inline(always)]
    fn add([sum, drift, ..]: TallyState, x: f64, y: f64) -> TallyState {
        let sum = sum + if PRODUCTS { x * y } else { x };
        [sum, drift + sum.abs(), 0.0, 0.0]
    }

    #[inline(always)]
    fn merge(a: TallyState, b: TallyState) -> TallyState {
        let sum = a[0] + b[0];
        [sum, a[1] + b[1] + sum.abs(), 0.0, 0.0]
    }

    #[inline(always)]
    fn result([sum, drift, ..]: TallyState, estimator: &Estimator, terms: f64) -> Interval {
        estimator.of_rough::<Fpu>(Self::TERMS, Interval::of_rounded_sum(sum, drift), terms)
    }

    #[inline(always)]
    fn unrounded([sum, _, nans, _]: TallyState) -> TallyState {
        [sum, 0.0, nans, 0.0]
    }
}

/// From this length on, a row's plain sum is quickest in integers, for a rough and a fine tally.
const LONG_ROWS: [usize; 2] = [1 << 14, 1 << 11];

/// # Safety
///
/// As for [`super::run`].
pub unsafe fn run(cpu: Cpu, plan: &AxesPlan, formula: &Formula, precision: Precision, sink: Sink) {
    let (input, run, is_fine) = (plan.input, plan.reduced.inner, precision == Precision::Fine);
    let has_long_rows =
        run.strides[0] == input.size() as isize && run.size >= LONG_ROWS[usize::from(is_fine)];
    if formula.terms == Terms::Values && !formula.skips_nan && has_long_rows {
        let tiles = Tiles::new(plan);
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
        ($tally:ty, $narrower:ty, $wider:ty) => {
            // SAFETY: as the caller promises, and the items are of that width.
            unsafe {
                if items.size() == size_of::<$narrower>() {
                    tiles::run(
                        cpu,
                        plan,
                        reading,
                        &Tallied::<$tally, $narrower> { estimator, sink, types: PhantomData },
                    )
                } else {
                    tiles::run(
                        cpu,
                        plan,
                        reading,
                        &Tallied::<$tally, $wider> { estimator, sink, types: PhantomData },
                    )
                }
            }
        };
    }
    match (precision, formula.terms) {
        (Precision::Rough, Terms::Values) if formula.skips_nan => {
            run!(CountingNan<Drifting<false>>, u16, u32)
        }
        (Precision::Rough, Terms::Values) => run!(Drifting<false>, u16, u32),
        (Precision::Rough, Terms::Products) => run!(Drifting<true>, u16, u32),
        (Precision::Rough, Terms::Deviations) => run!(RoughMoments<Fpu>, u16, u32),
        (Precision::Fine, Terms::Values) => run!(CountingNan<FineSum<Fpu>>, u32, u64),
        (Precision::Fine, Terms::Products) => run!(CountingNan<FineProducts<Fpu>>, u32, u64),
        (Precision::Fine, Terms::Deviations) => run!(FineMoments<Fpu>, u32, u64),
    }
}

/// Feeds the tally `T` the bits of `bf16`, `f32` or `f64`.
struct Tallied<'a, T, W> {
    estimator: &'a Estimator,
    sink: Sink,
    types: PhantomData<fn(T, W)>,
}

impl<T, W> Clone for Tallied<'_, T, W> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T, W> Copy for Tallied<'_, T, W> {}

#[inline(always)]
fn value<W: Word>(bits: W) -> f64 {
    match W::BITS {
        64 => f64::from_bits(bits.extend()),
        _ => f32::from_bits((bits.extend() as u32) << (32 - W::BITS.min(32))).into(),
    }
}

/// The lanes that a row is spread over.
const LANES: usize = 16;

impl<T: Tally, W: Word> SliceFold for Tallied<'_, T, W> {
    type Item = W;
    type Lane = f64;
    const COMPANION: Companion = match T::TERMS {
        Terms::Values => Companion::Nothing,
        Terms::Products => Companion::Factor,
        Terms::Deviations => Companion::Anchor,
    };
    const WORDS: usize = T::WORDS;
    const START: TallyState = T::START;
    const ROUNDS: bool = true;

    #[inline(always)]
    fn add(&self, state: TallyState, x: W, companion: u64) -> TallyState {
        T::add(state, value(x), value(W::truncate(companion)))
    }

    #[inline(always)]
    fn merge(a: TallyState, b: TallyState) -> TallyState {
        T::merge(a, b)
    }

    #[inline(always)]
    fn add_piece(
        &self,
        state: TallyState,
        Piece { items: [x, y], .. }: Piece,
        anchor: u64,
    ) -> TallyState {
        let (len, anchor) = (x.len() / W::BYTES, value(W::truncate(anchor)));
        assert!(y.len() == x.len());
        // SAFETY: every index that is passed is below `len`.
        let terms = |index: usize| unsafe {
            [
                value(item::<W>(x, index)),
                if T::TERMS == Terms::Products { value(item::<W>(y, index)) } else { anchor },
            ]
        };
        let mut lanes = T::START.map(|word| [word; LANES]);
        let get = |lanes: &[[f64; LANES]; 4], lane: usize| {
            std::array::from_fn(|word| if word < T::WORDS { lanes[word][lane] } else { 0.0 })
        };
        let set = |lanes: &mut [[f64; LANES]; 4], lane: usize, state: TallyState| {
            (0..T::WORDS).for_each(|word| lanes[word][lane] = state[word])
        };
        for first in (0..len / LANES).map(|group| group * LANES) {
            for lane in 0..LANES {
                let [x, y] = terms(first + lane);
                let added = T::add(get(&lanes, lane), x, y);
                set(&mut lanes, lane, added);
            }
        }
        let first = len / LANES * LANES;
        if first < len {
            // These terms change no sum.
            let idle = if T::TERMS == Terms::Deviations { [anchor; 2] } else { [-0.0, 0.0] };
            for lane in 0..LANES {
                let [x, y] = if first + lane < len { terms(first + lane) } else { idle };
                let added = T::add(get(&lanes, lane), x, y);
                set(&mut lanes, lane, added);
            }
        }
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                let merged = T::merge(get(&lanes, lane), get(&lanes, lane + half));
                set(&mut lanes, lane, merged);
            }
        }
        T::merge(state, get(&lanes, 0))
    }

    fn note_unrounded(&self, states: &mut States, width: usize) {
        let changes = T::unrounded([1.0; 4]);
        for (row, word) in states.rows_mut(width).into_iter().zip(changes).take(T::WORDS) {
            if word != 1.0 {
                row.fill(word);
            }
        }
    }

    unsafe fn finish(&self, level: Level, states: &States, outputs: Outputs) {
        // SAFETY: as the caller promises.
        unsafe { finish::<T>(level, self.estimator, self.sink, states, outputs) }
    }
}

/// # Safety
///
/// The outputs must be writable.
#[inline(never)]
unsafe fn finish<T: Tally>(
    level: Level,
    estimator: &Estimator,
    sink: Sink,
    states: &States,
    outputs: Outputs,
) {
    let (rows, formula) = (states.rows::<f64>(outputs.width), &estimator.formula);
    if sink == Sink::Record {
        return outputs.doubts.extend((0..outputs.width).filter(|&slice| {
            // SAFETY: as the caller promises.
            let mut record = unsafe {
                records::at(advance([outputs.address], [outputs.stride], slice)[0], formula.input)
            };
            !record.deposit(formula, rows.map(|row| row[slice]))
        }));
    }
    let mut ends = [[const { std::mem::MaybeUninit::uninit() }; WIDTH]; 2];
    let [lower, upper] = &mut ends;
    let (lower, upper) = (&mut lower[..outputs.width], &mut upper[..outputs.width]);
    dispatch!(level, _ => estimator.specialize(T::TERMS, #[inline(always)] |estimator| {
        for (slice, (lower, upper)) in lower.iter_mut().zip(upper.iter_mut()).enumerate() {
            let result = T::result(rows.map(|row| row[slice]), &estimator, estimator.terms());
            lower.write(result.lower);
            upper.write(result.upper);
        }
    }));
    // SAFETY: all were just written, and the rest is as the caller promises.
    unsafe {
        round(
            level,
            estimator,
            sink,
            [lower, upper].map(|end| &*(std::ptr::from_ref(end) as *const [f64])),
            outputs,
        )
    }
}

/// Writes the results between `ends`, and lists those that are in doubt.
///
/// # Safety
///
/// The outputs must be writable.
unsafe fn round(
    level: Level,
    estimator: &Estimator,
    sink: Sink,
    ends: [&[f64]; 2],
    outputs: Outputs,
) {
    #[inline(always)]
    fn codes<Out: Word>(
        estimator: &Estimator,
        [lower, upper]: [&[f64]; 2],
        codes: &mut [u64],
        sure: &mut [bool],
    ) -> bool {
        let mut all_sure = true;
        estimator.specialize_output::<Out>(
            #[inline(always)]
            |estimator| {
                for ((code, sure), (&lower, &upper)) in
                    codes.iter_mut().zip(sure).zip(lower.iter().zip(upper))
                {
                    let (rounded, is_sure) = estimator.code::<Out>(Interval { lower, upper });
                    (*code, *sure) = (rounded.extend(), is_sure);
                    all_sure &= is_sure;
                }
            },
        );
        all_sure
    }

    const AT_ONCE: usize = 128;
    let (Outputs { address, stride, size, width, doubts }, mut rounded, mut sure) =
        (outputs, [0; AT_ONCE], [false; AT_ONCE]);
    dispatch!(level, _ => for first in (0..width).step_by(AT_ONCE) {
        let len = AT_ONCE.min(width - first);
        let ends = ends.map(|end| &end[first..first + len]);
        let all_sure = match size {
            8 => codes::<u64>(estimator, ends, &mut rounded, &mut sure),
            4 => codes::<u32>(estimator, ends, &mut rounded, &mut sure),
            _ => codes::<u16>(estimator, ends, &mut rounded, &mut sure),
        };
        // SAFETY: as the caller promises.
        unsafe { store_all(advance([address], [stride], first)[0], stride, size, rounded[..len].iter().copied()) };
        if !all_sure && sink == Sink::Sure {
            doubts.extend((0..len).filter(|&slice| !sure[slice]).map(|slice| first + slice));
        }
    });
}
