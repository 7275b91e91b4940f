//! Sums, products and deviations, from a tally.

use core::marker::PhantomData;

use samebits_core::statistic::{
    self, Adding, CountingNan, Estimator, FloatUnit, Interval, Tally, TallyState, Terms,
};
use samebits_core::{Format, Word};

use super::{Companion, SliceFold, State};
use crate::device::memory::store_element;
use crate::device::{hardware, records};
use crate::launch::axes::{Estimating, PACKETS_AT_ONCE, Sink};

pub struct Fp64;

impl FloatUnit for Fp64 {
    #[inline(always)]
    fn fma(a: f64, b: f64, c: f64) -> f64 {
        hardware::fma_f64(a, b, c)
    }

    #[inline(always)]
    fn sqrt(a: f64) -> f64 {
        hardware::sqrt(a)
    }
}

/// A rough tally that sums twice, rounding down and rounding up.
pub struct Bracket<const PRODUCTS: bool>;

impl<const PRODUCTS: bool> Tally for Bracket<PRODUCTS> {
    const TERMS: Terms = if PRODUCTS { Terms::Products } else { Terms::Values };
    const WORDS: usize = 2;
    const START: TallyState = [-0.0, -0.0, 0.0, 0.0];

    #[inline(always)]
    fn result<U: FloatUnit>(
        [lower, upper, ..]: TallyState,
        estimator: &Estimator,
        terms: f64,
    ) -> Interval {
        estimator.of_rough::<U>(Self::TERMS, Interval { lower, upper }, terms)
    }
}

impl<const PRODUCTS: bool> Adding<Fp64> for Bracket<PRODUCTS> {
    #[inline(always)]
    fn add([lower, upper, ..]: TallyState, x: f64, y: f64) -> TallyState {
        let y = if PRODUCTS { y } else { 1.0 };
        [hardware::fma_down(x, y, lower), hardware::fma_up(x, y, upper), 0.0, 0.0]
    }

    #[inline(always)]
    fn merge(a: TallyState, b: TallyState) -> TallyState {
        [hardware::fma_down(a[0], 1.0, b[0]), hardware::fma_up(a[1], 1.0, b[1]), 0.0, 0.0]
    }
}

/// A way to read elements as `f64`.
pub trait Source {
    type Word: Word;
    /// Whether it feeds a fine tally.
    const FINE: bool = true;

    fn value(operation: &Estimating, code: Self::Word) -> f64;
}

/// Floats of 32 bits or fewer.
pub struct Short<W>(PhantomData<W>);

impl<W: Word> Source for Short<W> {
    type Word = W;
    const FINE: bool = false;

    #[inline(always)]
    fn value(operation: &Estimating, code: W) -> f64 {
        let bits = code.extend() as u32;
        f64::from(match W::BITS {
            8 => operation.widener.widen(bits),
            16 => core::hint::select_unpredictable(
                operation.is_bf16,
                f32::from_bits(bits << 16),
                hardware::widen_f16(bits as u16),
            ),
            _ => f32::from_bits(bits),
        })
    }
}

/// Any type of that width.
pub struct Any<W>(PhantomData<W>);

impl<W: Word> Source for Any<W> {
    type Word = W;

    #[inline(always)]
    fn value(operation: &Estimating, code: W) -> f64 {
        operation.cast.exactly(code)
    }
}

impl Source for f64 {
    type Word = u64;

    #[inline(always)]
    fn value(_: &Estimating, code: u64) -> f64 {
        f64::from_bits(code)
    }
}

/// Feeds the elements of `S` to the tally `T`. With `SQUARES`, each is its own factor.
pub struct Tallied<T, S, const SQUARES: bool = false>(PhantomData<(T, S)>);

pub type RoughSum<W> = Tallied<Bracket<false>, Short<W>>;
pub type RoughNanSum<W> = Tallied<CountingNan<Bracket<false>>, Short<W>>;
pub type RoughProducts<W> = Tallied<Bracket<true>, Short<W>>;
pub type RoughSquares<W> = Tallied<Bracket<true>, Short<W>, true>;
pub type RoughMoments<W> = Tallied<statistic::RoughMoments, Short<W>>;
pub type FineSum<W> = Tallied<CountingNan<statistic::FineSum>, Any<W>>;
pub type FineProducts<W> = Tallied<CountingNan<statistic::FineDrifting<true>>, Any<W>>;
pub type FineMoments<W> = Tallied<statistic::FineMoments, Any<W>>;
pub type RunningSum<W> = Tallied<statistic::Running, Any<W>>;
pub type F64RunningSum<S> = Tallied<statistic::Running, S>;
pub type F64Sum<S> = Tallied<CountingNan<statistic::FineSum>, S>;
pub type F64Products<S> = Tallied<CountingNan<statistic::FineDrifting<true>>, S>;
pub type F64Squares<S> = Tallied<CountingNan<statistic::FineDrifting<true>>, S, true>;
pub type F64Moments<S> = Tallied<statistic::FineMoments, S>;

impl<T: Tally + Adding<Fp64>, S: Source, const SQUARES: bool> SliceFold for Tallied<T, S, SQUARES> {
    type Word = S::Word;
    type Operation = Estimating;
    const COMPANION: Companion = match T::TERMS {
        Terms::Products if !SQUARES => Companion::Factor,
        Terms::Deviations => Companion::Anchor,
        _ => Companion::Nothing,
    };
    const WORDS: usize = T::WORDS;
    /// Narrow elements take long enough to hide the next load, and would make much code.
    const PACKETS: usize = match (S::Word::BITS, S::FINE) {
        (8, _) | (16, true) => 1,
        _ if matches!(Self::COMPANION, Companion::Factor) => PACKETS_AT_ONCE / 2,
        _ => PACKETS_AT_ONCE,
    };

    #[inline(always)]
    fn start() -> State {
        T::START.map(f64::to_bits)
    }

    #[inline(always)]
    fn add(operation: &Estimating, state: State, code: S::Word, companion: u64) -> State {
        let x = S::value(operation, code);
        let y = if Self::COMPANION == Companion::Nothing {
            x
        } else {
            S::value(operation, S::Word::truncate(companion))
        };
        T::add(state.map(f64::from_bits), x, y).map(f64::to_bits)
    }

    #[inline(always)]
    fn merge(a: State, b: State) -> State {
        T::merge(a.map(f64::from_bits), b.map(f64::from_bits)).map(f64::to_bits)
    }

    #[inline(always)]
    fn finish(operation: &Estimating, state: State, address: u64) -> bool {
        let (estimator, state) = (&operation.estimator, state.map(f64::from_bits));
        let formula = &estimator.formula;
        if S::FINE && T::TERMS == Terms::Values && operation.sink == Sink::Record {
            return records::at(address, formula.input).deposit(formula, state);
        }
        let (code, is_sure) = Self::code(operation, state);
        store_element(address, estimator.output_size(), code);
        is_sure
    }
}

impl<T: Tally, S: Source, const SQUARES: bool> Tallied<T, S, SQUARES> {
    /// The code of the result and true or, if that is in doubt, all ones and false.
    #[inline(always)]
    pub fn code(operation: &Estimating, state: TallyState) -> (u64, bool) {
        let estimator = &operation.estimator;
        let (result, size) =
            (T::result::<Fp64>(state, estimator, estimator.terms()), estimator.output_size());
        let is_guess = !S::FINE && operation.sink == Sink::Guess;
        let result = if is_guess { result.middle() } else { result };
        let (code, is_sure) = match size {
            8 if S::FINE => round::<u64>(estimator, result),
            4 => round::<u32>(estimator, result),
            2 if S::Word::BITS == 16 && !S::FINE => match operation.gives_bf16 {
                true => round::<u16>(&estimator.assuming(Format::BF16), result),
                false => round::<u16>(&estimator.assuming(Format::F16), result),
            },
            _ => round::<u16>(estimator, result),
        };
        (if is_sure { code } else { u64::MAX }, is_sure)
    }
}

/// The code of `result`, and whether that is sure. Most sums are exact, and have one end to round.
#[inline(always)]
pub fn round<Out: Word>(estimator: &Estimator, result: Interval) -> (u64, bool) {
    let code = estimator.code::<Out>(result.upper);
    (code.extend(), result.lower == result.upper || estimator.is_sure::<Out>(result))
}
