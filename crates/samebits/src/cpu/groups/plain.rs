//! Sums by plain additions in any grouping, which are exact unless the inexact flag rises.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f64x4};

use super::ahead::Ahead;
use crate::cpu::float_environment;

/// The additions of rows that are shorter overlap well enough without narrow vectors.
const SHORT_ROW: usize = 32;

/// How the items of a tile make lines.
#[derive(Clone, Copy)]
pub enum Lines {
    /// One after the other, each of this length. They share one start.
    Rows(usize),
    /// This many side by side, each with a start of its own.
    Columns(usize),
}

impl Lines {
    pub fn starts(self) -> usize {
        match self {
            Self::Rows(_) => 1,
            Self::Columns(width) => width,
        }
    }
}

/// Writes each prefix of `items` plus its line's start, and returns whether nothing was rounded.
pub fn prefixes(
    level: Level,
    lines: Lines,
    ahead: [Ahead; 2],
    starts: &[f64],
    items: &[f64],
    sums: &mut [f64],
) -> bool {
    is_exact(items, |items| {
        dispatch!(level, simd => match lines {
            Lines::Rows(len) => along_rows(simd, ahead, starts[0], len, items, sums),
            Lines::Columns(width) => down_columns(simd, &starts[..width], items, sums),
        });
        sums[0]
    })
}

/// Adds rows of `items` to as many `totals`.
#[inline(always)]
pub fn add_rows<S: Simd>(simd: S, totals: &mut [f64], mut items: &[f64]) {
    /// Narrow rows are put together into ones of about this length.
    const WIDE: usize = 32;
    let (lanes, width) = (S::f64s::LEN, totals.len());
    if width >= lanes {
        return add_wide_rows(simd, totals, items);
    }
    if let [total] = totals {
        return *total += sum(simd, items);
    }
    let mut add_narrow_rows = |items: &[f64]| {
        for (line, total) in totals.iter_mut().enumerate() {
            *total += items.iter().skip(line).step_by(width).sum::<f64>();
        }
    };
    if items.len() >= 2 * WIDE {
        let wide = &mut [-0.0; WIDE][..WIDE - WIDE % width];
        add_wide_rows(
            simd,
            wide,
            items.split_off(..items.len() - items.len() % wide.len()).unwrap_or_default(),
        );
        add_narrow_rows(wide);
    }
    add_narrow_rows(items);
}

/// The rows must have a vector's length or more.
#[inline(always)]
fn add_wide_rows<S: Simd>(simd: S, totals: &mut [f64], items: &[f64]) {
    let (lanes, width) = (S::f64s::LEN, totals.len());
    // The last vector may repeat some lines, so it is read first.
    let (last, start) = (width - lanes, S::f64s::from_slice(simd, &totals[width - lanes..]));
    if items.len() == width {
        for (total, item) in totals.chunks_exact_mut(lanes).zip(items.chunks_exact(lanes)) {
            (S::f64s::from_slice(simd, total) + S::f64s::from_slice(simd, item)).store_slice(total);
        }
    } else {
        for line in (0..last).step_by(lanes) {
            let own = &mut totals[line..line + lanes];
            down::<S>(S::f64s::from_slice(simd, own), line, width, items, |_, _| ())
                .store_slice(own);
        }
    }
    down::<S>(start, last, width, items, |_, _| ()).store_slice(&mut totals[last..]);
}

/// Adds to `total` the vector at `at` in each row, and shows `visit` each sum and its place.
#[inline(always)]
fn down<S: Simd>(
    mut total: S::f64s,
    mut at: usize,
    width: usize,
    items: &[f64],
    mut visit: impl FnMut(S::f64s, usize),
) -> S::f64s {
    while let Some(own) = items.get(at..at + S::f64s::LEN) {
        total += S::f64s::from_slice(total.token(), own);
        visit(total, at);
        at += width;
    }
    total
}

#[inline(always)]
fn sum<S: Simd>(simd: S, items: &[f64]) -> f64 {
    let (lanes, mut sums) = (S::f64s::LEN, [S::f64s::splat(simd, -0.0); 4]);
    let mut rows = items.chunks_exact(4 * lanes);
    for row in rows.by_ref() {
        for (sum, own) in sums.iter_mut().zip(row.chunks_exact(lanes)) {
            *sum += S::f64s::from_slice(simd, own);
        }
    }
    let all =
        down::<S>((sums[0] + sums[1]) + (sums[2] + sums[3]), 0, lanes, rows.remainder(), |_, _| ());
    all.reduce_sum() + items[items.len() - items.len() % lanes..].iter().sum::<f64>()
}

/// Whether `add`, which stores its sums of what `items` has or leads to and returns one, rounds nothing.
pub fn is_exact<T>(items: &[T], add: impl FnOnce(&[T]) -> f64) -> bool {
    /// The call ends before the flag is read.
    #[inline(never)]
    fn isolated<T>(items: &[T], add: impl FnOnce(&[T]) -> f64) -> f64 {
        add(items)
    }
    let sum = isolated(float_environment::forget_rounding(items), add);
    !float_environment::has_rounded(sum) && float_environment::reports_rounding()
}

#[inline(always)]
fn along_rows<S: Simd>(
    simd: S,
    ahead: [Ahead; 2],
    start: f64,
    len: usize,
    items: &[f64],
    sums: &mut [f64],
) {
    let (lanes, rows) = (S::f64s::LEN, items.chunks_exact(len).zip(sums.chunks_exact_mut(len)));
    if lanes < 8 && len < SHORT_ROW {
        return rows.for_each(|(items, sums)| one_by_one(start, items, sums));
    }
    for (row, (items, sums)) in rows.enumerate() {
        let ask_for = |at| ahead.iter().for_each(|array| array.ask_for(row * len + at));
        let done = if lanes == 8 {
            by_shifts(simd, start, items, sums, ask_for)
        } else {
            by_windows(simd, start, items, sums, ask_for)
        };
        let total = sums[..done].last().map_or(start, |&total| total);
        one_by_one(total, &items[done..], &mut sums[done..]);
    }
}

#[inline(always)]
fn one_by_one(mut total: f64, items: &[f64], sums: &mut [f64]) {
    for (item, sum) in items.iter().zip(sums) {
        total += item;
        *sum = total;
    }
}

/// Writes the prefixes in whole vectors of eight lanes, and returns how many those are.
#[inline(always)]
fn by_shifts<S: Simd>(
    simd: S,
    start: f64,
    items: &[f64],
    sums: &mut [f64],
    ask_for: impl Fn(usize),
) -> usize {
    let (lanes, mut total, mut done) = (S::f64s::LEN, S::f64s::splat(simd, start), 0);
    for (items, sums) in items.chunks_exact(lanes).zip(sums.chunks_exact_mut(lanes)) {
        let mut own = S::f64s::from_slice(simd, items);
        ask_for(done);
        done += lanes;
        own += own.shift_elements_right::<4>(-0.0);
        own += own.shift_elements_right::<2>(-0.0);
        own += own.shift_elements_right::<1>(-0.0);
        (total + own).store_slice(sums);
        total += S::f64s::splat(simd, own[lanes - 1]);
    }
    done
}

/// Likewise for narrower vectors, which shift slowly. A prefix is the one four places earlier plus
/// the four items since. There must be four or more.
#[inline(always)]
fn by_windows<S: Simd>(
    simd: S,
    start: f64,
    items: &[f64],
    sums: &mut [f64],
    ask_for: impl Fn(usize),
) -> usize {
    one_by_one(start, &items[..4], sums);
    let (mut totals, mut done) = (f64x4::from_slice(simd, &sums[..4]), 4);
    ask_for(0);
    for (window, sums) in items[1..].windows(7).step_by(4).zip(sums[4..].chunks_exact_mut(4)) {
        let from = |first: usize| f64x4::from_slice(simd, &window[first..first + 4]);
        totals += (from(0) + from(1)) + (from(2) + from(3));
        totals.store_slice(sums);
        ask_for(done);
        done += 4;
    }
    done
}

#[inline(always)]
fn down_columns<S: Simd>(simd: S, starts: &[f64], items: &[f64], sums: &mut [f64]) {
    let (lanes, width) = (S::f64s::LEN, starts.len());
    if width < lanes {
        for (line, mut total) in starts.iter().copied().enumerate() {
            let mut at = line;
            while let Some(item) = items.get(at) {
                total += item;
                (sums[at], at) = (total, at + width);
            }
        }
        return;
    }
    for line in (0..width).step_by(lanes) {
        // The last vector may repeat some lines.
        let line = line.min(width - lanes);
        let start = S::f64s::from_slice(simd, &starts[line..line + lanes]);
        down::<S>(
            start,
            line,
            width,
            items,
            #[inline(always)]
            |sum, at| sum.store_slice(&mut sums[at..at + lanes]),
        );
    }
}

#[inline(always)]
pub fn are_finite(values: &[f64]) -> bool {
    values.iter().fold(0, |others, value| others | u64::from(!value.is_finite())) == 0
}
