//! Sums by plain additions in any grouping, which are exact unless the inexact flag rises.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};

use super::ahead::Ahead;
use crate::cpu::float_environment;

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
            Lines::Columns(width) => down_columns::<_, true>(simd, &starts[..width], items, sums),
        });
        sums[0]
    })
}

/// Adds rows of `items` to `totals` if the sums are exact and finite, and returns whether they are.
#[inline(never)]
pub fn add_rows(level: Level, totals: &mut [f64], items: &[f64]) -> bool {
    let starts = totals.to_vec();
    let mut are_all_finite = false;
    let is_done = is_exact(items, |items| {
        are_all_finite = dispatch!(level, simd => {
            down_columns::<_, false>(simd, &starts, items, totals);
            are_finite(totals)
        });
        totals[0]
    }) && are_all_finite;
    if !is_done {
        totals.copy_from_slice(&starts);
    }
    is_done
}

/// Whether `add`, which stores its sums of `items` and returns one, rounds nothing.
fn is_exact(items: &[f64], add: impl FnOnce(&[f64]) -> f64) -> bool {
    /// The call ends before the flag is read.
    #[inline(never)]
    fn isolated(items: &[f64], add: impl FnOnce(&[f64]) -> f64) -> f64 {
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
    let (lanes, mut done) = (S::f64s::LEN, 0);
    for (items, sums) in items.chunks_exact(len).zip(sums.chunks_exact_mut(len)) {
        let (mut items, mut sums) = (items.chunks_exact(lanes), sums.chunks_exact_mut(lanes));
        let mut total = S::f64s::splat(simd, start);
        for (items, sums) in items.by_ref().zip(sums.by_ref()) {
            let mut own = S::f64s::from_slice(simd, items);
            // Narrower vectors would ask for each cache line many times.
            if lanes == 8 || done % 8 == 0 {
                ahead[0].ask_for(done);
                ahead[1].ask_for(done);
            }
            done += lanes;
            if lanes > 4 {
                own += own.shift_elements_right::<4>(-0.0);
            }
            if lanes > 2 {
                own += own.shift_elements_right::<2>(-0.0);
            }
            own += own.shift_elements_right::<1>(-0.0);
            (total + own).store_slice(sums);
            total += S::f64s::splat(simd, own[lanes - 1]);
        }
        let mut total = total[0];
        for (item, sum) in items.remainder().iter().zip(sums.into_remainder()) {
            total += item;
            *sum = total;
        }
    }
}

/// Writes the sums after `EACH` row, or else after the last.
#[inline(always)]
fn down_columns<S: Simd, const EACH: bool>(
    simd: S,
    starts: &[f64],
    items: &[f64],
    sums: &mut [f64],
) {
    let (lanes, width) = (S::f64s::LEN, starts.len());
    if width < lanes {
        for (line, mut total) in starts.iter().copied().enumerate() {
            let mut at = line;
            while let Some(item) = items.get(at) {
                total += item;
                (sums[if EACH { at } else { line }], at) = (total, at + width);
            }
        }
        return;
    }
    for line in (0..width).step_by(lanes) {
        // The last vector may repeat some lines.
        let line = line.min(width - lanes);
        let (mut at, mut total) = (line, S::f64s::from_slice(simd, &starts[line..line + lanes]));
        while let Some(own) = items.get(at..at + lanes) {
            total += S::f64s::from_slice(simd, own);
            if EACH {
                total.store_slice(&mut sums[at..at + lanes]);
            }
            at += width;
        }
        if !EACH {
            total.store_slice(&mut sums[line..line + lanes]);
        }
    }
}

#[inline(always)]
pub fn are_finite(values: &[f64]) -> bool {
    values.iter().fold(0, |others, value| others | u64::from(!value.is_finite())) == 0
}
