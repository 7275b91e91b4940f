//! Tallying slices whose elements are adjacent, with the lanes of a vector along each.

use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::prelude::*;
use samebits_core::Word;
use samebits_core::statistic::{Adding, TallyState, Terms};

use super::fetch::Piece;
use super::lanes::{States, item};
use super::tallies::{CpuTally, Fpu, Vectors};
use crate::cpu::memory::{AHEAD, CACHE_LINE, prefetch};

/// The number that the bits of a `bf16`, `f32` or `f64` stand for.
#[inline(always)]
pub fn value<W: Word>(bits: W) -> f64 {
    match W::BITS {
        64 => f64::from_bits(bits.extend()),
        _ => f32::from_bits((bits.extend() as u32) << (32 - W::BITS.min(32))).into(),
    }
}

const MOST_LANES: usize = 8;
/// Longer rows are read one at a time, in the order of their memory.
const SHORT_ROW_BYTES: usize = 1024;

type Wide<S> = TallyState<<S as Simd>::f64s>;

#[inline(always)]
fn merge<S: Simd, T: CpuTally>(a: Wide<S>, b: Wide<S>) -> Wide<S> {
    <T::In<Vectors<S>>>::merge(a, b)
}

/// A loop of up to [`MOST_LANES`] steps whose indices are constants, so that arrays stay in registers.
#[inline(always)]
fn unrolled(count: usize, mut step: impl FnMut(usize)) {
    macro_rules! steps {
        ($($index:literal)*) => {$(if $index < count { step($index) })*};
    }
    steps!(0 1 2 3 4 5 6 7);
}

/// Reads vectors of terms for the tally `T`. With `SQUARES`, each element is its own factor.
struct Reader<S, T, W, const SQUARES: bool>(S, PhantomData<(T, W)>);

impl<S: Simd, T: CpuTally, W: Word, const SQUARES: bool> Reader<S, T, W, SQUARES> {
    const HAS_FACTORS: bool = matches!(T::TERMS, Terms::Products) && !SQUARES;

    #[inline(always)]
    fn start(&self) -> Wide<S> {
        let (simd, [a, b, c, d]) = (self.0, T::START);
        [
            S::f64s::splat(simd, a),
            S::f64s::splat(simd, b),
            S::f64s::splat(simd, c),
            S::f64s::splat(simd, d),
        ]
    }

    /// # Safety
    ///
    /// Each `index(lane)` must be inside `items`.
    #[inline(always)]
    unsafe fn values(&self, items: &[u8], index: &impl Fn(usize) -> usize) -> S::f64s {
        // SAFETY: as the caller promises.
        S::f64s::from_fn(
            self.0,
            #[inline(always)]
            |lane| value(unsafe { item::<W>(items, index(lane)) }),
        )
    }

    /// The elements at `index(lane)`, and their companions.
    ///
    /// # Safety
    ///
    /// Those indices must be inside both inputs.
    #[inline(always)]
    unsafe fn terms(
        &self,
        [x, y]: [&[u8]; 2],
        anchor: f64,
        index: impl Fn(usize) -> usize,
    ) -> [S::f64s; 2] {
        // SAFETY: as the caller promises.
        let (own, factors) = unsafe { (self.values(x, &index), self.values(y, &index)) };
        [
            own,
            if Self::HAS_FACTORS {
                factors
            } else if SQUARES {
                own
            } else {
                S::f64s::splat(self.0, anchor)
            },
        ]
    }

    /// Adds a vector of items from number `first` on.
    ///
    /// # Safety
    ///
    /// Both inputs must have those.
    #[inline(always)]
    unsafe fn add(&self, state: Wide<S>, items: [&[u8]; 2], anchor: f64, first: usize) -> Wide<S> {
        // SAFETY: as the caller promises.
        let [x, y] = unsafe {
            self.terms(
                items,
                anchor,
                #[inline(always)]
                |lane| first + lane,
            )
        };
        <T::In<Vectors<S>>>::add(state, x, y)
    }

    /// Adds the last `count` items of `len`, which are one or more and fewer than a vector.
    ///
    /// # Safety
    ///
    /// Both inputs must have `len` items.
    #[inline(always)]
    unsafe fn add_last(
        &self,
        state: Wide<S>,
        items: [&[u8]; 2],
        anchor: f64,
        count: usize,
        len: usize,
    ) -> Wide<S> {
        let (lanes, splat) = (S::f64s::LEN, |value| S::f64s::splat(self.0, value));
        // SAFETY: the indices are below `len`.
        let [x, y] = unsafe {
            match len.checked_sub(lanes) {
                Some(first) => self.terms(
                    items,
                    anchor,
                    #[inline(always)]
                    |lane| first + lane,
                ),
                None => self.terms(
                    items,
                    anchor,
                    #[inline(always)]
                    |lane| (len + lane).saturating_sub(lanes),
                ),
            }
        };
        // The other lanes get terms that change no sum.
        let idle = if T::TERMS == Terms::Deviations { [anchor; 2] } else { [-0.0, 0.0] };
        let is_new = S::f64s::from_fn(
            self.0,
            #[inline(always)]
            |lane| lane as f64,
        )
        .simd_ge(splat(f64::from((lanes - count) as u32)));
        <T::In<Vectors<S>>>::add(
            state,
            is_new.select(x, splat(idle[0])),
            is_new.select(y, splat(idle[1])),
        )
    }

    #[inline(always)]
    fn prefetch([x, y]: [&[u8]; 2], offset: usize) {
        prefetch(x.as_ptr().wrapping_add(offset));
        if Self::HAS_FACTORS {
            prefetch(y.as_ptr().wrapping_add(offset));
        }
    }

    /// The state of one slice, in the first lane.
    #[inline(always)]
    fn one(&self, items: [&[u8]; 2], anchor: f64) -> Wide<S> {
        let (lanes, len) = (S::f64s::LEN, items[0].len().min(items[1].len()) / W::BYTES);
        let (mut chains, mut done) = ([self.start(); 4], 0);
        while done + T::CHAINS * lanes <= len {
            for line in (0..T::CHAINS * lanes * W::BYTES).step_by(CACHE_LINE) {
                Self::prefetch(items, done * W::BYTES + line + AHEAD);
            }
            for chain in &mut chains[..T::CHAINS] {
                // SAFETY: the loop's condition covers this vector.
                (*chain, done) = (unsafe { self.add(*chain, items, anchor, done) }, done + lanes);
            }
        }
        let mut state = chains[0];
        for &chain in &chains[1..T::CHAINS] {
            state = merge::<S, T>(state, chain);
        }
        while done + lanes <= len {
            // SAFETY: as above.
            (state, done) = (unsafe { self.add(state, items, anchor, done) }, done + lanes);
        }
        if done < len {
            // SAFETY: both inputs have `len` items.
            state = unsafe { self.add_last(state, items, anchor, len - done, len) };
        }
        for _ in 0..lanes.ilog2() {
            state = halve::<S, T>(state, state);
        }
        state
    }

    /// The states of a vector of slices from `first` on, each in its lane. Their sums take turns,
    /// and are brought together with few shuffles.
    #[inline(always)]
    fn several(&self, piece: &Piece, first: usize, anchor: impl Fn(usize) -> f64) -> Wide<S> {
        let (lanes, len, slices) = (
            S::f64s::LEN,
            piece.bytes / W::BYTES,
            piece.several::<MOST_LANES>(first, S::f64s::LEN),
        );
        let start = self.start();
        let (mut states, mut done) = ([start, start, start, start, start, start, start, start], 0);
        assert!(len >= lanes);
        while done + lanes <= len {
            unrolled(
                lanes,
                #[inline(always)]
                |slice| {
                    Self::prefetch(slices[slice], done * W::BYTES + AHEAD.max(lanes * piece.bytes));
                    // SAFETY: the loop's condition covers this vector.
                    states[slice] = unsafe {
                        self.add(states[slice], slices[slice], anchor(first + slice), done)
                    };
                },
            );
            done += lanes;
        }
        if done < len {
            unrolled(
                lanes,
                #[inline(always)]
                |slice| {
                    // SAFETY: each slice has `len` items.
                    states[slice] = unsafe {
                        self.add_last(
                            states[slice],
                            slices[slice],
                            anchor(first + slice),
                            len - done,
                            len,
                        )
                    };
                },
            );
        }
        unrolled(
            lanes.ilog2() as usize,
            #[inline(always)]
            |step| {
                unrolled(
                    lanes >> (step + 1),
                    #[inline(always)]
                    |pair| {
                        states[pair] = halve::<S, T>(
                            states[2 * pair % MOST_LANES],
                            states[(2 * pair + 1) % MOST_LANES],
                        );
                    },
                );
            },
        );
        states[0]
    }
}

/// The merged states of each pair of lanes: those of `a`, and then those of `b`.
#[inline(always)]
fn halve<S: Simd, T: CpuTally>(a: Wide<S>, b: Wide<S>) -> Wide<S> {
    let (mut even, mut odd) = (a, b);
    for word in 0..T::WORDS {
        (even[word], odd[word]) = a[word].deinterleave(b[word]);
    }
    merge::<S, T>(even, odd)
}

/// Adds each slice of `piece` to its state. `anchors` has the item of each one's first element.
#[inline(always)]
pub fn add<S: Simd, T: CpuTally, W: Word, const SQUARES: bool>(
    simd: S,
    states: &mut States,
    piece: &Piece,
    anchors: &[u8],
) {
    let (reader, lanes, Range { start: mut first, end }) =
        (Reader::<S, T, W, SQUARES>(simd, PhantomData), S::f64s::LEN, piece.lines.clone());
    assert!(T::TERMS != Terms::Deviations || anchors.len() >= end * W::BYTES);
    let anchor = |slice| {
        if T::TERMS == Terms::Deviations {
            // SAFETY: the length was just checked.
            value(unsafe { item::<W>(anchors, slice) })
        } else {
            0.0
        }
    };
    let rows = states.rows_mut::<f64>(end);
    while (lanes * W::BYTES..=SHORT_ROW_BYTES).contains(&piece.bytes) && first + lanes <= end {
        let mut before = reader.start();
        for word in 0..T::WORDS {
            before[word] = S::f64s::from_slice(simd, &rows[word][first..first + lanes]);
        }
        let merged = merge::<S, T>(before, reader.several(piece, first, anchor));
        for word in 0..T::WORDS {
            merged[word].store_slice(&mut rows[word][first..first + lanes]);
        }
        first += lanes;
    }
    #[expect(clippy::needless_range_loop, reason = "`slice` indexes each row, not `rows`")]
    for slice in first..end {
        let [a, b, c, d] = reader.one(piece.items(slice), anchor(slice));
        let before = [rows[0][slice], rows[1][slice], rows[2][slice], rows[3][slice]];
        let merged = <T::In<Fpu>>::merge(
            before,
            [a.as_slice()[0], b.as_slice()[0], c.as_slice()[0], d.as_slice()[0]],
        );
        (0..T::WORDS).for_each(|word| rows[word][slice] = merged[word]);
    }
}
