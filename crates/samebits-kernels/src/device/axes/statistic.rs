//! Sums, products and deviations, from a tally.

use core::marker::PhantomData;

use samebits_core::Word;
use samebits_core::statistic::{
    self, Adding, CountingNan, Estimator, FloatUnit, Interval, Tally, TallyState, Terms,
};

use super::{Companion, SliceFold, State, doubts};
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

/// Feeds `W` elements to the tally `T`. With `SQUARES`, each is its own factor.
pub struct Tallied<T, W, const FINE: bool, const SQUARES: bool = false>(PhantomData<(T, W)>);

pub type RoughSum<W> = Tallied<Bracket<false>, W, false>;
pub type RoughNanSum<W> = Tallied<CountingNan<Bracket<false>>, W, false>;
pub type RoughProducts<W> = Tallied<Bracket<true>, W, false>;
pub type RoughSquares<W> = Tallied<Bracket<true>, W, false, true>;
pub type RoughMoments<W> = Tallied<statistic::RoughMoments, W, false>;
pub type FineSum<W> = Tallied<CountingNan<statistic::FineSum>, W, true>;
pub type FineProducts<W> = Tallied<CountingNan<statistic::FineDrifting<true>>, W, true>;
pub type FineMoments<W> = Tallied<statistic::FineMoments, W, true>;

impl<T, W: Word, const FINE: bool, const SQUARES: bool> Tallied<T, W, FINE, SQUARES> {
    #[inline(always)]
    fn value(operation: &Estimating, code: W) -> f64 {
        let bits = code.extend() as u32;
        match W::BITS {
            _ if FINE => operation.cast.exactly(code),
            8 => operation.widener.widen(bits).into(),
            16 => {
                let (brain, half) = (f32::from_bits(bits << 16), hardware::widen_f16(bits as u16));
                core::hint::select_unpredictable(operation.is_bf16, brain, half).into()
            }
            _ => f32::from_bits(bits).into(),
        }
    }
}

impl<T: Tally + Adding<Fp64>, W: Word, const FINE: bool, const SQUARES: bool> SliceFold
    for Tallied<T, W, FINE, SQUARES>
{
    type Word = W;
    type Operation = Estimating;
    const COMPANION: Companion = match T::TERMS {
        Terms::Products if !SQUARES => Companion::Factor,
        Terms::Deviations => Companion::Anchor,
        _ => Companion::Nothing,
    };
    const WORDS: usize = T::WORDS;
    /// Narrow elements take long enough to hide the next load, and would make much code.
    const PACKETS: usize = match (W::BITS, FINE) {
        (8, _) | (16, true) => 1,
        _ if matches!(Self::COMPANION, Companion::Factor) => PACKETS_AT_ONCE / 2,
        _ => PACKETS_AT_ONCE,
    };

    #[inline(always)]
    fn start() -> State {
        T::START.map(f64::to_bits)
    }

    #[inline(always)]
    fn add(operation: &Estimating, state: State, code: W, companion: u64) -> State {
        let x = Self::value(operation, code);
        let y = if Self::COMPANION == Companion::Nothing {
            x
        } else {
            Self::value(operation, W::truncate(companion))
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
        if FINE && T::TERMS == Terms::Values && operation.sink == Sink::Record {
            return records::at(address, formula.input).deposit(formula, state);
        }
        let (result, size) =
            (T::result::<Fp64>(state, estimator, estimator.terms()), estimator.output_size());
        let widened = |(code, is_sure): (u32, bool)| (u64::from(code), is_sure);
        let (code, is_sure) = match size {
            8 if FINE => estimator.code::<u64>(result),
            4 => widened(estimator.code::<u32>(result)),
            _ => {
                let (code, is_sure) = estimator.code::<u16>(result);
                (code.into(), is_sure)
            }
        };
        let is_sure = is_sure || operation.sink == Sink::Guess;
        store_element(address, size, if is_sure { code } else { doubts::mark(size) });
        is_sure
    }
}
