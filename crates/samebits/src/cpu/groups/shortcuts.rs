//! Ways to scan a tile of floats without a tally for each prefix.

use bytemuck::{cast_slice, cast_slice_mut};
use fearless_simd::dispatch;
use samebits_core::statistic::{Interval, Running};

use super::ahead::Ahead;
use super::folds::{self, Fold, Sum};
use super::items::{Codec, Results};
use super::plain::{self, Lines};
use super::totals::Totals;
use crate::cpu::memory::CACHE_LINE;

/// Room for three numbers for each item of a tile, and two for each line.
pub struct Scratch(Vec<f64>);

impl Scratch {
    const ALIGN: usize = CACHE_LINE / size_of::<f64>();

    pub fn new(items: usize, lines: usize) -> Self {
        Self(vec![0.0; 3 * items + 2 * lines + 6 * Self::ALIGN])
    }

    /// Slices that start on cache lines.
    fn parts<const N: usize>(&mut self, lens: [usize; N]) -> [&mut [f64]; N] {
        let skipped = self.0.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<f64>();
        let mut rest = &mut self.0[skipped..];
        lens.map(|len| {
            let part = rest.split_off_mut(..len.next_multiple_of(Self::ALIGN));
            &mut part.expect("the tile fits")[..len]
        })
    }
}

/// A tile, and the totals of its lines `before` it. Of several rows, none may have earlier terms.
pub struct Tile<'a, F> {
    pub codec: &'a Codec,
    pub lines: Lines,
    /// In the input and the output.
    pub ahead: [Ahead; 2],
    pub items: &'a [f64],
    pub before: &'a mut Totals<F>,
}

impl<F: Fold> Tile<'_, F> {
    /// Writes the `results`, and returns whether all are sure. If not, the totals are as they were.
    pub fn scan(&mut self, scratch: &mut Scratch, results: &mut Results) -> bool {
        let is_narrow = self.codec.input.size() < 8;
        is_narrow && (self.in_one_part(scratch, results) || self.within_bounds(scratch, results))
            || self.in_two_parts(scratch, results)
    }

    /// Whether `count` words hold all of each total.
    fn totals_fit(&self, count: usize) -> bool {
        let is_zero = |words: &&[u64]| words.iter().fold(0, |bits, word| bits | word) << 1 == 0;
        self.before.are_plain()
            || self.before.words(0..self.lines.starts())[count..].iter().all(is_zero)
    }

    /// For prefixes that `f64` holds.
    fn in_one_part(&mut self, scratch: &mut Scratch, results: &mut Results) -> bool {
        let Self { codec, lines, ahead, items, .. } = *self;
        let ([sums], starts) = (scratch.parts([items.len()]), cast_slice(&self.before.first));
        if !self.totals_fit(1) || !plain::prefixes(codec.level, lines, ahead, starts, items, sums) {
            return false;
        }
        results.round(None, sums);
        let totals = cast_slice(&sums[items.len() - lines.starts()..]);
        dispatch!(codec.level, _ => self.before.start_with(totals));
        true
    }

    /// For one row of results that are narrower than `f64`, after any total.
    fn within_bounds(&mut self, scratch: &mut Scratch, results: &mut Results) -> bool {
        let Self { codec, lines, ahead, items, .. } = *self;
        let ([lower, sums], before) = (scratch.parts([items.len(); 2]), self.before.get(0));
        if !matches!(lines, Lines::Rows(len) if len == items.len()) || codec.output.size() == 8 {
            return false;
        }
        let is_exact = plain::prefixes(codec.level, lines, ahead, &[-0.0], items, sums);
        let ([high, low, mut slack, special], total) =
            (folds::tally(before), sums[items.len() - 1]);
        if !is_exact {
            // A prefix has fewer additions than the row has items, and none exceeds their magnitude.
            slack +=
                items.len() as f64 * f64::EPSILON * dispatch!(codec.level, _ => magnitude(items));
            if special == 0.0 && !slack.is_finite() {
                return false;
            }
        }
        if special == 0.0 {
            dispatch!(codec.level, _ => bound_prefixes([high, low, slack], lower, sums));
            results.round(Some(lower), sums);
        } else {
            sums.iter_mut().for_each(|sum| *sum += special);
            results.round(None, sums);
        }
        let is_sure = results.doubts.is_empty();
        if is_sure && is_exact {
            self.before.set(0, Sum::add(before, total.to_bits()));
        } else if is_sure {
            let rest = dispatch!(codec.level, simd => self.before.add_in_lanes(simd, 0, 1, cast_slice(items)));
            self.before.set(0, rest.iter().copied().fold(self.before.get(0), Sum::add));
        }
        is_sure
    }

    /// For prefixes that two `f64` hold. Each term is cut at one bit, which is so high that the
    /// upper parts cannot round.
    fn in_two_parts(&mut self, scratch: &mut Scratch, results: &mut Results) -> bool {
        if !self.totals_fit(2) {
            return false;
        }
        let Self { codec: &Codec { level, .. }, lines, ahead, items, .. } = *self;
        let (len, count) = (items.len(), lines.starts());
        let [uppers, lowers, highs, high_starts, low_starts] =
            scratch.parts([len, len, len, count, count]);
        let [high, low, ..] = self.before.words(0..count).map(cast_slice::<u64, f64>);
        let is_cut = dispatch!(level, _ => {
            let shift = 4.0 * (magnitude(items) + magnitude(high) + magnitude(low));
            cut(shift, items, uppers, lowers);
            cut(shift, high, high_starts, low_starts);
            (2.0 * shift).is_finite() && add_exactly(low_starts, low)
        });
        if !is_cut || !plain::prefixes(level, lines, [ahead[0]; 2], high_starts, uppers, highs) {
            return false;
        }
        let lows = uppers;
        if !plain::prefixes(level, lines, [ahead[1]; 2], low_starts, lowers, lows) {
            return false;
        }
        let [high, low, ..] = self.before.words_mut(0..count).map(cast_slice_mut::<u64, f64>);
        dispatch!(level, _ => normalize([&highs[len - count..], &lows[len - count..]], high, low));
        results.round_pairs(highs, lows);
        true
    }
}

/// Turns `sums` into upper bounds on each plus a total, and writes the `lower` ones.
#[inline(always)]
fn bound_prefixes([high, low, slack]: [f64; 3], lower: &mut [f64], sums: &mut [f64]) {
    let drift = slack * (2.0 / f64::EPSILON);
    for (lower, upper) in lower.iter_mut().zip(sums) {
        let (first, sum) =
            (high + *upper, if low == 0.0 { high + *upper } else { high + *upper + low });
        Interval { lower: *lower, upper: *upper } =
            Interval::of_rounded_sum(sum, drift + first.abs() + sum.abs());
    }
}

/// The rounded sum of the magnitudes.
#[inline(always)]
fn magnitude(values: &[f64]) -> f64 {
    let ((rows, rest), mut lanes) = (values.as_chunks::<16>(), [0.0; 16]);
    for row in rows {
        for lane in 0..16 {
            lanes[lane] += row[lane].abs();
        }
    }
    lanes.iter().sum::<f64>() + rest.iter().map(|value| value.abs()).sum::<f64>()
}

/// Cuts `values` without loss near the last bit of a larger `shift`. Only -0 has -0 as its upper part.
#[inline(always)]
fn cut(shift: f64, values: &[f64], uppers: &mut [f64], lowers: &mut [f64]) {
    for ((&value, upper), lower) in values.iter().zip(uppers).zip(lowers) {
        let part = if value == 0.0 { value } else { (value + shift) - shift };
        (*upper, *lower) = (part, value - part);
    }
}

/// Adds each of `terms` to its sum, and returns whether nothing was rounded.
#[inline(always)]
fn add_exactly(sums: &mut [f64], terms: &[f64]) -> bool {
    let mut rounded = 0;
    for (sum, &term) in sums.iter_mut().zip(terms) {
        let (next, is_exact) = Running::add_to_first(*sum, term);
        (*sum, rounded) = (next, rounded | u64::from(!is_exact));
    }
    rounded == 0
}

/// Writes the sums of two parts with all that fits in `highs`, where the sign of a zero stays.
#[inline(always)]
fn normalize([uppers, lowers]: [&[f64]; 2], highs: &mut [f64], lows: &mut [f64]) {
    for (((&upper, &lower), high), low) in uppers.iter().zip(lowers).zip(highs).zip(lows) {
        let [sum, lost, ..] = folds::tally(Sum::add([upper.to_bits(), 0, 0, 0], lower.to_bits()));
        (*high, *low) = (if lower == 0.0 { upper } else { sum }, lost);
    }
}
