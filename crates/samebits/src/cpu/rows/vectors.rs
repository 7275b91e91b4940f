//! A row in vectors of the working type, as the recipes see it.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd::{Simd, SimdFloatElement};
use samebits_core::rows::{Compare, Digits, Findings, Float, Recipe, Row, Survey, Total, Unit};

use crate::Result;
use crate::cpu::with_room;

pub const LANES: usize = 16;

/// The CPU's arithmetic.
pub struct Host;

macro_rules! units {
    ($($float:ty),*) => {$(
        impl Unit<$float> for Host {
            #[inline(always)]
            fn fma(a: $float, b: $float, c: $float) -> $float {
                a.mul_add(b, c)
            }
            #[inline(always)]
            fn sqrt(a: $float) -> $float {
                a.sqrt()
            }
        }

        impl Compare<$float> for Host {
            #[inline(always)]
            fn magnitude(a: $float) -> $float {
                a.abs()
            }
            #[inline(always)]
            fn greater(a: $float, b: $float) -> $float {
                if a > b { a } else { b }
            }
            #[inline(always)]
            fn lesser(a: $float, b: $float) -> $float {
                if a < b { a } else { b }
            }
        }
    )*};
}

units!(f32, f64);

#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Vector<F>([F; LANES]);

/// Whole vectors, of which the first `len` lanes count.
pub struct Vectors<F> {
    vectors: Vec<Vector<F>>,
    len: usize,
    /// The result of a row that has only one.
    pub single: F,
}

impl<F: Float> Vectors<F> {
    pub fn new(len: usize, value: F) -> Result<Self> {
        let count = len.div_ceil(LANES);
        let mut vectors = with_room(count)?;
        vectors.resize(count, Vector([value; LANES]));
        Ok(Self { vectors, len, single: value })
    }

    #[inline(always)]
    fn lanes(&self) -> &[F] {
        // SAFETY: a vector is its lanes without padding.
        unsafe {
            std::slice::from_raw_parts(self.vectors.as_ptr().cast(), self.vectors.len() * LANES)
        }
    }

    #[inline(always)]
    fn lanes_mut(&mut self) -> &mut [F] {
        // SAFETY: as above.
        unsafe {
            std::slice::from_raw_parts_mut(
                self.vectors.as_mut_ptr().cast(),
                self.vectors.len() * LANES,
            )
        }
    }

    #[inline(always)]
    pub fn values(&mut self) -> &mut [F] {
        let len = self.len;
        &mut self.lanes_mut()[..len]
    }
}

/// A row, which its results replace. The weight and the bias are empty for a recipe without them.
pub struct VectorRow<'a, S, R, F> {
    pub simd: S,
    pub row: &'a mut Vectors<F>,
    /// Whole vectors that stand for those of `row` until the first total has filled that.
    pub source: Option<&'a [F]>,
    pub weight: &'a Vectors<F>,
    pub bias: &'a Vectors<F>,
    pub recipe: PhantomData<R>,
}

/// Comparisons in SIMD registers, which the compiler does not reliably find.
struct InLanes<S>(PhantomData<S>);

impl<S: Simd, V: SimdFloat<S>> Compare<V> for InLanes<S> {
    #[inline(always)]
    fn greater(a: V, b: V) -> V {
        a.max(b)
    }

    #[inline(always)]
    fn lesser(a: V, b: V) -> V {
        a.min(b)
    }

    #[inline(always)]
    fn magnitude(a: V) -> V {
        a.abs()
    }
}

/// What `Y` finds in the first `len` of `values`, which are whole vectors.
#[inline(always)]
fn survey<Y: Survey, S: Simd, V: SimdFloat<S, Element: Float>>(
    simd: S,
    values: &[V::Element],
    len: usize,
) -> Findings<V::Element> {
    let mut extremes = [V::splat(simd, Findings::none().extremes[0]); 2];
    let (mut nan, (whole, rest)) = (extremes[0].is_nan(), values.split_at(len - len % V::LEN));
    for vector in whole.chunks_exact(V::LEN) {
        let vector = V::from_slice(simd, vector);
        (extremes, nan) = (Y::add::<V, InLanes<S>>(extremes, vector), nan | vector.is_nan());
    }
    if whole.len() < len {
        let numbers = V::from_fn(
            simd,
            #[inline(always)]
            |lane| (lane as u8).into(),
        );
        let counts = numbers.simd_lt(V::splat(simd, ((len % V::LEN) as u8).into()));
        let vector = V::from_slice(simd, &rest[..V::LEN]);
        let [first, second] = Y::add::<V, InLanes<S>>(extremes, vector);
        extremes = [counts.select(first, extremes[0]), counts.select(second, extremes[1])];
        nan |= counts & vector.is_nan();
    }
    macro_rules! merge_lanes {
        ($($distance:literal),*) => {$(
            if $distance < V::LEN {
                let [first, second] = extremes;
                let others = [first.rotate_elements_left::<$distance>(), second.rotate_elements_left::<$distance>()];
                extremes = Y::merge::<V, InLanes<S>>(extremes, others);
            }
        )*};
    }
    merge_lanes!(8, 4, 2, 1);
    Findings {
        extremes: [extremes[0].as_slice()[0], extremes[1].as_slice()[0]],
        has_nan: nan.any_true(),
    }
}

/// The running digits of each lane.
struct Sums<F: Float> {
    high: [F::Bits; LANES],
    low: [F::Bits; LANES],
    inexact: [u32; LANES],
}

impl<F: Float> Sums<F> {
    const ZERO: Self = Self {
        high: [Digits::<F>::ZERO.high; LANES],
        low: [Digits::<F>::ZERO.low; LANES],
        inexact: [0; LANES],
    };

    #[inline(always)]
    fn lane(&self, lane: usize) -> Digits<F> {
        Digits { high: self.high[lane], low: self.low[lane], is_inexact: false }
    }

    #[inline(always)]
    fn add(
        &mut self,
        values: [F; LANES],
        Vector(target): &mut Vector<F>,
        filled: usize,
        term: &impl Fn(F) -> (F, Digits<F>),
    ) {
        for (lane, place) in target.iter_mut().enumerate() {
            let (kept, digits) = term(values[lane]);
            let sum = self.lane(lane).plus(digits.only_if((lane as u32) < filled as u32));
            (*place, self.high[lane], self.low[lane]) = (kept, sum.high, sum.low);
            self.inexact[lane] |= u32::from(sum.is_inexact);
        }
    }

    #[inline(always)]
    fn total(&self) -> Total {
        let (mut high, mut low, mut inexact) = (0_i64, 0_i64, 0);
        for lane in 0..LANES {
            let digits = self.lane(lane).signed();
            (high, low) = (high.wrapping_add(digits[0]), low.wrapping_add(digits[1]));
            inexact |= self.inexact[lane];
        }
        Total::of_digits::<F>([high, low], inexact != 0)
    }
}

impl<S: Simd, R: Recipe, F: Float + SimdFloatElement> Row<F> for VectorRow<'_, S, R, F>
where
    Host: Unit<F>,
{
    type Unit = Host;
    const KEEPS: bool = true;

    #[inline(always)]
    fn survey<Y: Survey>(&mut self) -> Option<Findings<F>> {
        Some(survey::<Y, S, F::Native<S>>(
            self.simd,
            self.source.unwrap_or(self.row.lanes()),
            self.row.len,
        ))
    }

    #[inline(always)]
    fn total(&mut self, term: impl Fn(F) -> (F, Digits<F>)) -> Option<Total> {
        let (whole, rest) = self.row.vectors.split_at_mut(self.row.len / LANES);
        let (mut total, mut sums) = (Total::default(), Sums::ZERO);
        let mut sources = self.source.take().unwrap_or_default().as_chunks().0.iter();
        for (number, run) in whole.chunks_mut(Digits::<F>::MAX_TERMS - 1).enumerate() {
            if number > 0 {
                total = total.plus(std::mem::replace(&mut sums, Sums::ZERO).total());
            }
            for vector in run {
                sums.add(*sources.next().unwrap_or(&vector.0), vector, LANES, &term);
            }
        }
        if let [last] = rest {
            sums.add(last.0, last, self.row.len % LANES, &term);
        }
        Some(total.plus(sums.total()))
    }

    #[inline(always)]
    fn any(&self, wanted: bool) -> bool {
        wanted
    }

    #[inline(always)]
    fn write(&mut self, result: impl Fn(F, F, F) -> F) {
        let values = self.row.lanes_mut();
        let weights = &self.weight.lanes()[..if R::HAS_WEIGHT { values.len() } else { 0 }];
        let biases = &self.bias.lanes()[..if R::ADDS_BIAS { values.len() } else { 0 }];
        for index in 0..values.len() {
            let weight = if R::HAS_WEIGHT { weights[index] } else { F::of(1.0) };
            let bias = if R::ADDS_BIAS { biases[index] } else { F::of(-0.0) };
            values[index] = result(values[index], weight, bias);
        }
    }

    #[inline(always)]
    fn write_one(&mut self, result: F) {
        self.row.single = result;
    }
}
