//! The passes over one row, in vectors of the working type.

use std::mem::MaybeUninit;

use fearless_simd::prelude::*;
use samebits_core::Word;
use samebits_core::rows::{Digits, Findings, Float, Survey, Total};

use super::unit::{InLanes, Working};
use crate::cpu::memory::{AHEAD, CACHE_LINE, prefetch};

pub const LANES: usize = 16;
/// The vectors whose images are computed before their terms.
const IMAGES: usize = 32;

/// How a row is cut into vectors: a *body* of whole ones, and a *tail*. That ends with the row, and
/// so may overlap the body. In a row that is shorter than a vector, it reaches beyond.
#[derive(Clone, Copy)]
pub struct Cut<F> {
    /// The number of vectors in the body.
    pub body: usize,
    /// The element at which the tail starts.
    pub tail: usize,
    /// 1 for each lane of the tail that is in the row and not in the body, and else 0.
    counts: [F; LANES],
}

impl<F: Float> Cut<F> {
    pub fn new(len: usize) -> Self {
        let (body, tail) = (len.saturating_sub(1) / LANES, len.saturating_sub(LANES));
        let counts = |lane| F::of(u8::from((body * LANES..len).contains(&(tail + lane))).into());
        Self { body, tail, counts: std::array::from_fn(counts) }
    }
}

/// The vector at `start`.
///
/// # Safety
///
/// It must be readable.
#[inline(always)]
pub unsafe fn load<F>(start: *const F) -> [F; LANES] {
    // SAFETY: as the caller promises.
    unsafe { start.cast::<[F; LANES]>().read() }
}

/// # Safety
///
/// A vector at `start` must be writable.
#[inline(always)]
pub unsafe fn store<F>(start: *mut F, vector: [F; LANES]) {
    // SAFETY: as the caller promises.
    unsafe { start.cast::<[F; LANES]>().write(vector) }
}

/// Asks for a later vector than that at `start`.
#[inline(always)]
pub fn prefetch_ahead<F>(start: *const F) {
    for line in 0..size_of::<[F; LANES]>() / CACHE_LINE {
        prefetch(start.cast::<u8>().wrapping_add(AHEAD + line * CACHE_LINE));
    }
}

/// What `Y` finds in a row.
#[inline(always)]
pub fn survey<Y: Survey, S: Simd, V: SimdFloat<S, Element: Float>>(
    simd: S,
    cut: &Cut<V::Element>,
    body: &[V::Element],
    tail: &[V::Element; LANES],
) -> Findings<V::Element> {
    let mut extremes = [V::splat(simd, Findings::none().extremes[0]); 2];
    let (mut nan, zero) = (extremes[0].is_nan(), V::splat(simd, Float::of(0.0)));
    for part in 0..LANES / V::LEN {
        let vector = V::from_slice(simd, &tail[part * V::LEN..][..V::LEN]);
        let counts = V::from_slice(simd, &cut.counts[part * V::LEN..][..V::LEN]).simd_gt(zero);
        let [first, second] = Y::add::<V, InLanes<S>>(extremes, vector);
        extremes = [counts.select(first, extremes[0]), counts.select(second, extremes[1])];
        nan |= counts & vector.is_nan();
    }
    for vector in body.chunks_exact(V::LEN) {
        let vector = V::from_slice(simd, vector);
        (extremes, nan) = (Y::add::<V, InLanes<S>>(extremes, vector), nan | vector.is_nan());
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
        extremes: [extremes[0].as_slice()[0], extremes[Y::EXTREMES - 1].as_slice()[0]],
        has_nan: nan.any_true(),
    }
}

/// The running digits of each lane, and whether any was inexact.
struct Sums<S: Simd, F: Working>([F::Words<S>; 3]);

impl<S: Simd, F: Working> Sums<S, F> {
    /// The most vectors that one can take.
    const CAPACITY: usize = Digits::<F>::MAX_TERMS * F::Words::<S>::LEN / LANES;

    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = F::Words::<S>::splat(simd, Word::ZERO);
        Self([zero, zero, zero])
    }

    /// Adds the terms of the `values` that count, and returns what replaces them all.
    #[inline(always)]
    fn add(
        &mut self,
        [mut values, images]: [[F; LANES]; 2],
        counts: Option<&[F; LANES]>,
        term: &impl Fn(F, F) -> (F, Digits<F>),
    ) -> [F; LANES] {
        // Sums that the compiler had to widen by itself would go through memory at each step.
        let mut words = [[Word::ZERO; LANES]; 3];
        for lane in 0..LANES {
            let (kept, mut digits) = term(values[lane], images[lane]);
            if let Some(counts) = counts {
                digits = digits.only_if(counts[lane] > F::of(0.0));
            }
            (values[lane], words[0][lane], words[1][lane]) = (kept, digits.high, digits.low);
            words[2][lane] = Word::truncate(u64::from(digits.is_inexact).wrapping_neg());
        }
        let (simd, len) = (self.0[0].token(), F::Words::<S>::LEN);
        for part in 0..LANES / len {
            self.0[0] += F::Words::<S>::from_slice(simd, &words[0][part * len..][..len]);
            self.0[1] += F::Words::<S>::from_slice(simd, &words[1][part * len..][..len]);
            self.0[2] |= F::Words::<S>::from_slice(simd, &words[2][part * len..][..len]);
        }
        values
    }

    /// The sum of all lanes, which have taken at most `vectors` vectors.
    #[inline(always)]
    fn total(&self, vectors: usize) -> Total {
        let [high, low, inexact] = self.0;
        let is_inexact = inexact.simd_gt(F::Words::<S>::splat(high.token(), Word::ZERO)).any_true();
        if vectors * LANES <= Digits::<F>::MAX_TERMS {
            return Digits::<F> { high: high.reduce_sum(), low: low.reduce_sum(), is_inexact }
                .total();
        }
        let mut sums = [0_i64; 2];
        for (&high, &low) in high.as_slice().iter().zip(low.as_slice()) {
            let digits = Digits::<F> { high, low, is_inexact }.signed();
            sums = [sums[0].wrapping_add(digits[0]), sums[1].wrapping_add(digits[1])];
        }
        Total::of_digits::<F>(sums, is_inexact)
    }
}

/// The sum of the terms of a row. What replaces the elements goes to `kept` and to `tail`.
///
/// Images get a loop of their own. A CPU looks too little ahead to overlap longer chains of steps.
///
/// # Safety
///
/// A body must be readable at `body`, and writable at `kept`, which is the same or apart.
#[inline(always)]
pub unsafe fn total<S: Simd, F: Working>(
    simd: S,
    cut: &Cut<F>,
    (body, kept): (*const F, *mut F),
    tail: &mut [F; LANES],
    image: Option<impl Fn(F) -> F>,
    term: impl Fn(F, F) -> (F, Digits<F>),
) -> Total {
    let (mut total, mut sums, mut done) = (Total::default(), Sums::<S, F>::new(simd), 0);
    let mut images = [MaybeUninit::<[F; LANES]>::uninit(); IMAGES];
    let image_of = std::convert::identity(
        #[inline(always)]
        |mut values: [F; LANES]| {
            if let Some(image) = &image {
                for value in &mut values {
                    *value = image(*value);
                }
            }
            values
        },
    );
    *tail = sums.add([*tail, image_of(*tail)], Some(&cut.counts), &term);
    loop {
        let end = cut.body.min(done + (Sums::<S, F>::CAPACITY - 1));
        while done < end {
            let some = done..if image.is_some() { end.min(done + IMAGES) } else { end };
            // SAFETY: as the caller promises. The first loop writes the images that the second reads,
            // and the instruction is empty.
            unsafe {
                if image.is_some() {
                    for (vector, images) in some.clone().zip(&mut images) {
                        std::arch::asm!("", options(nomem, nostack, preserves_flags));
                        prefetch_ahead(body.wrapping_add(vector * LANES));
                        images.write(image_of(load(body.add(vector * LANES))));
                    }
                }
                for vector in some.clone() {
                    let (start, values) = (vector * LANES, load(body.add(vector * LANES)));
                    prefetch_ahead(body.wrapping_add(start));
                    prefetch_ahead(kept.wrapping_add(start));
                    let own = if image.is_some() {
                        images[(vector - done) % IMAGES].assume_init()
                    } else {
                        values
                    };
                    store(kept.add(start), sums.add([values, own], None, &term));
                }
            }
            done = some.end;
        }
        total = total.plus(sums.total(cut.body + 1));
        if end == cut.body {
            return total;
        }
        sums = Sums::new(simd);
    }
}
