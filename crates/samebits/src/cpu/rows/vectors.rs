//! A row in vectors of the working type, as the recipes see it.

use samebits_core::rows::{Digits, Findings, Float, Row, Survey, Total, Unit};

use crate::Result;
use crate::cpu::with_room;

const LANES: usize = 16;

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
}

impl<F: Float> Vectors<F> {
    pub fn new(len: usize) -> Result<Self> {
        let count = len.div_ceil(LANES).max(1);
        let mut vectors = with_room(count)?;
        vectors.resize(count, Vector([F::of(0.0); LANES]));
        Ok(Self { vectors, len })
    }

    pub fn values(&mut self) -> &mut [F] {
        // SAFETY: a vector is its lanes without padding, and there are at least that many.
        unsafe { std::slice::from_raw_parts_mut(self.vectors.as_mut_ptr().cast(), self.len) }
    }

    /// The lone result of a row.
    pub fn first(&self) -> &[F] {
        &self.vectors[0].0[..1]
    }
}

/// A row, which its results replace.
pub struct VectorRow<'a, F> {
    pub row: &'a mut Vectors<F>,
    pub weight: Option<&'a Vectors<F>>,
    pub bias: Option<&'a Vectors<F>>,
}

/// The running extremes of each lane.
struct Extremes<F> {
    first: [F; LANES],
    second: [F; LANES],
    nan: [u32; LANES],
}

impl<F: Float> Extremes<F>
where
    Host: Unit<F>,
{
    #[inline(always)]
    fn add<S: Survey>(&mut self, Vector(values): &Vector<F>, filled: usize) {
        for lane in 0..LANES {
            let (before, counts) =
                ([self.first[lane], self.second[lane]], (lane as u32) < filled as u32);
            let [first, second] = S::add::<F, Host>(before, values[lane]);
            self.first[lane] = if counts { first } else { before[0] };
            self.second[lane] = if counts { second } else { before[1] };
            self.nan[lane] |= u32::from(counts & values[lane].is_nan());
        }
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
        Vector(values): &mut Vector<F>,
        filled: usize,
        term: &impl Fn(F) -> (F, Digits<F>),
    ) {
        for lane in 0..LANES {
            let (kept, digits) = term(values[lane]);
            let sum = self.lane(lane).plus(digits.only_if((lane as u32) < filled as u32));
            (values[lane], self.high[lane], self.low[lane]) = (kept, sum.high, sum.low);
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

impl<F: Float> Row<F> for VectorRow<'_, F>
where
    Host: Unit<F>,
{
    type Unit = Host;
    const KEEPS: bool = true;

    #[inline(always)]
    fn survey<S: Survey>(&mut self) -> Option<Findings<F>> {
        let [first, second] = Findings::<F>::none().extremes;
        let mut lanes =
            Extremes { first: [first; LANES], second: [second; LANES], nan: [0; LANES] };
        let (whole, rest) = self.row.vectors.split_at(self.row.len / LANES);
        for vector in whole {
            lanes.add::<S>(vector, LANES);
        }
        if let [last] = rest {
            lanes.add::<S>(last, self.row.len % LANES);
        }
        for step in 1..LANES.ilog2() + 1 {
            let half = LANES >> step;
            for lane in 0..half {
                let [own, other] = [
                    [lanes.first[lane], lanes.second[lane]],
                    [lanes.first[lane + half], lanes.second[lane + half]],
                ];
                [lanes.first[lane], lanes.second[lane]] = S::merge::<F, Host>(own, other);
            }
        }
        Some(Findings {
            extremes: [lanes.first[0], lanes.second[0]],
            has_nan: lanes.nan != [0; LANES],
        })
    }

    #[inline(always)]
    fn total(&mut self, term: impl Fn(F) -> (F, Digits<F>)) -> Option<Total> {
        let (whole, rest) = self.row.vectors.split_at_mut(self.row.len / LANES);
        let (mut total, mut sums) = (Total::default(), Sums::ZERO);
        for (number, run) in whole.chunks_mut(Digits::<F>::MAX_TERMS - 1).enumerate() {
            if number > 0 {
                total = total.plus(std::mem::replace(&mut sums, Sums::ZERO).total());
            }
            for vector in run {
                sums.add(vector, LANES, &term);
            }
        }
        if let [last] = rest {
            sums.add(last, self.row.len % LANES, &term);
        }
        Some(total.plus(sums.total()))
    }

    #[inline(always)]
    fn any(&self, wanted: bool) -> bool {
        wanted
    }

    #[inline(always)]
    fn write<const AFFINE: bool>(&mut self, result: impl Fn(F, F, F) -> F) {
        let (ones, zeros) = (Vector([F::of(1.0); LANES]), Vector([F::of(-0.0); LANES]));
        for (index, Vector(values)) in self.row.vectors.iter_mut().enumerate() {
            let Vector(weights) =
                *self.weight.filter(|_| AFFINE).map_or(&ones, |weight| &weight.vectors[index]);
            let Vector(biases) =
                *self.bias.filter(|_| AFFINE).map_or(&zeros, |bias| &bias.vectors[index]);
            for lane in 0..LANES {
                values[lane] = result(values[lane], weights[lane], biases[lane]);
            }
        }
    }

    #[inline(always)]
    fn write_one(&mut self, result: F) {
        self.row.vectors[0].0[0] = result;
    }
}
