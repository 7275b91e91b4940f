//! The tallies as the CPU runs them: in one lane, and in a SIMD vector.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use samebits_core::statistic::{
    Adding, CountingNan, Estimator, FineDrifting, FineMoments, FineSum, FloatUnit, Interval, Lanes,
    RoughMoments, Tally, TallyState, Terms,
};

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

pub struct Vectors<S>(PhantomData<S>);

impl<S: Simd> Lanes for Vectors<S> {
    type Of = S::f64s;

    #[inline(always)]
    fn splat(like: S::f64s, value: f64) -> S::f64s {
        S::f64s::splat(like.token(), value)
    }

    #[inline(always)]
    fn abs(a: S::f64s) -> S::f64s {
        a.abs()
    }

    #[inline(always)]
    fn fused(a: S::f64s, b: S::f64s, c: S::f64s) -> S::f64s {
        a.mul_add_precise(b, c)
    }

    #[inline(always)]
    fn lesser(a: S::f64s, b: S::f64s) -> S::f64s {
        a.min(b)
    }

    #[inline(always)]
    fn if_nan(probe: S::f64s, a: S::f64s, b: S::f64s) -> S::f64s {
        probe.is_nan().select(a, b)
    }
}

/// A rough tally that keeps a sum, and the total magnitude of its partial sums.
pub struct Drifting<const PRODUCTS: bool>;

impl<const PRODUCTS: bool> Tally for Drifting<PRODUCTS> {
    const TERMS: Terms = if PRODUCTS { Terms::Products } else { Terms::Values };
    const WORDS: usize = 2;
    const START: TallyState = [-0.0, 0.0, 0.0, 0.0];

    #[inline(always)]
    fn result<U: FloatUnit>(
        [sum, drift, ..]: TallyState,
        estimator: &Estimator,
        terms: f64,
    ) -> Interval {
        estimator.of_rough::<U>(Self::TERMS, Interval::of_rounded_sum(sum, drift), terms)
    }
}

impl<L: Lanes, const PRODUCTS: bool> Adding<L> for Drifting<PRODUCTS> {
    #[inline(always)]
    fn add([sum, drift, spare, _]: TallyState<L::Of>, x: L::Of, y: L::Of) -> TallyState<L::Of> {
        let sum = if PRODUCTS { L::fused(x, y, sum) } else { sum + x };
        [sum, drift + L::abs(sum), spare, spare]
    }

    #[inline(always)]
    fn merge(a: TallyState<L::Of>, b: TallyState<L::Of>) -> TallyState<L::Of> {
        let sum = a[0] + b[0];
        [sum, a[1] + b[1] + L::abs(sum), a[2], a[3]]
    }
}

/// A rough tally for so few terms, of so narrow a type, that their sum cannot round.
pub struct Plain;

impl Tally for Plain {
    const TERMS: Terms = Terms::Values;
    const WORDS: usize = 1;
    const START: TallyState = [-0.0, 0.0, 0.0, 0.0];

    #[inline(always)]
    fn result<U: FloatUnit>([sum, ..]: TallyState, estimator: &Estimator, terms: f64) -> Interval {
        Drifting::<false>::result::<U>([sum, 0.0, 0.0, 0.0], estimator, terms)
    }
}

impl<L: Lanes> Adding<L> for Plain {
    #[inline(always)]
    fn add([sum, spare, ..]: TallyState<L::Of>, x: L::Of, _: L::Of) -> TallyState<L::Of> {
        [sum + x, spare, spare, spare]
    }

    #[inline(always)]
    fn merge(a: TallyState<L::Of>, b: TallyState<L::Of>) -> TallyState<L::Of> {
        <Self as Adding<L>>::add(a, b[0], b[0])
    }
}

/// Where a state has the exact sum of its terms.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Exact {
    /// In the first word, if no addition was rounded.
    Unrounded,
    /// In the first two, if those are finite and the third is zero.
    InTwoParts,
}

/// A tally that runs in any lanes.
pub trait CpuTally: Tally {
    type In<L: Lanes>: Adding<L>;
    /// The word of the state that can be cleared if no addition was rounded.
    const DRIFT: Option<usize>;
    /// How many vectors of states keep the adders busy.
    const CHAINS: usize;
    /// How the state shows a sum that is exact, if it can.
    const EXACT: Option<Exact>;
}

macro_rules! tallies {
    ($($tally:ty: $drift:expr, $chains:literal, $exact:expr;)*) => {$(
        impl CpuTally for $tally {
            type In<L: Lanes> = Self;
            const DRIFT: Option<usize> = $drift;
            const CHAINS: usize = $chains;
            const EXACT: Option<Exact> = $exact;
        }
    )*};
}

tallies! {
    Plain: None, 4, Some(Exact::Unrounded);
    Drifting<false>: Some(1), 4, Some(Exact::Unrounded);
    Drifting<true>: Some(1), 4, Some(Exact::Unrounded);
    CountingNan<Drifting<false>>: Some(1), 2, None;
    RoughMoments: None, 4, None;
    FineSum: None, 2, Some(Exact::InTwoParts);
    CountingNan<FineSum>: None, 2, None;
    FineDrifting<false>: None, 2, None;
    FineDrifting<true>: None, 2, None;
    FineMoments: None, 1, None;
}
