//! Summing a whole tile again without rounding, where many of its results are in doubt.
//!
//! The range of `f64` is cut into *bins* of so few bits that a slice's plain sum in each is exact.
//! Adding a large constant and taking it off again splits the top bin's part from a value. Each SIMD
//! lane takes a slice, and only the bins that some value reaches cost anything.

use bytemuck::zeroed_box;
use fearless_simd::{Level, dispatch};
use samebits_core::statistic::{Adding, CountingNan, Estimator, FineSum, Terms};
use samebits_kernels::launch::axes::Sink;

use super::fetch::{BUFFERED, Reading};
use super::finish;
use super::lanes::{Outputs, States, with_states};
use super::tallies::Fpu;
use crate::DType;
use crate::cpu::memory::{self, Buffer, CACHE_LINE, words};
use crate::cpu::{Cpu, pieces};
use crate::reduce::{AxesPlan, Task};
use crate::walk::{Axis, Walk};

/// Longer slices would leave too few bits to a bin.
const LONGEST_SLICE: usize = 1 << 26;
/// Rows this long are summed more quickly one at a time, in limbs.
const LONG_ROW: usize = 192;
/// The limbs take about this many times as long for a slice.
const GAIN: usize = 8;
/// 2^960. The constants of larger values would overflow.
const LIMIT: f64 = f64::from_bits((1023 + 960) << 52);

/// Whether a tile of `width` slices with so many `doubts` can be summed in bins, and gains by it.
pub fn are_worthwhile(plan: &AxesPlan, width: usize, doubts: usize) -> bool {
    let Task::Statistic { ref formula, sink: Sink::Sure, .. } = plan.task else { return false };
    formula.terms == Terms::Values
        && doubts * GAIN >= width
        && doubts > 1
        && plan.reduced.len() <= LONGEST_SLICE
        && (plan.has_columns() || plan.reduced.inner.size < LONG_ROW)
}

/// Writes the results of the tile that starts at `start`, and lists those that are still in doubt.
///
/// # Safety
///
/// As for [`super::run`], and no other thread may have these outputs.
pub unsafe fn run(cpu: Cpu, plan: &AxesPlan, start: usize, stride: isize, outputs: Outputs) {
    let Task::Statistic { ref formula, sink, .. } = plan.task else { return };
    let (reading, width, len) = (
        Reading { items: DType::F64, ..Reading::raw(cpu, plan.input) },
        outputs.width,
        plan.reduced.len(),
    );
    let tile = Walk {
        start: [start],
        inner: Axis { size: width, strides: [stride] },
        outer: plan.reduced.of(0).axes().collect(),
    };
    // A narrow tile fills the lanes with several positions at once.
    let (together, size) = ((BUFFERED / width).min(len / 8).max(1), plan.input.size());
    let ahead = plan.reduced.inner.strides[0].wrapping_mul(together as isize);
    let add = |bins: &mut Bins, positions: std::ops::Range<usize>| {
        let [mut raw, mut wide] = [Buffer::EMPTY; 2];
        for first in positions.clone().step_by(together) {
            let elements = first * width..positions.end.min(first + together) * width;
            // SAFETY: as the caller promises.
            let bytes = unsafe {
                match tile.adjacent(size, elements.clone()) {
                    Some(address) => {
                        let own = memory::bytes(address, elements.len() * size);
                        own.chunks(CACHE_LINE).for_each(|line| {
                            memory::prefetch(line.as_ptr().wrapping_offset(ahead))
                        });
                        own
                    }
                    None => raw.gather(&tile, size, elements),
                }
            };
            bins.add(reading.level, reading.widen(bytes, &mut wide));
        }
    };
    let bins =
        pieces::fold(cpu, len, width * size, || Bins::new(together * width, len), add, Bins::merge);
    with_states(|[states, _]| {
        bins.tally(reading.level, states, width);
        // Only moments depend on the depth.
        let estimator = Estimator::new(formula, 0);
        // SAFETY: as the caller promises.
        unsafe {
            finish::run::<CountingNan<FineSum>>(reading.level, &estimator, sink, states, outputs)
        }
    });
}

/// A number in each lane. Loads that straddle cache lines would take twice as long.
#[derive(Clone, Copy, bytemuck::Zeroable)]
#[repr(align(64))]
struct Lanes([f64; BUFFERED]);

/// Exact sums, one in each lane.
struct Bins {
    lanes: usize,
    /// The bits of a bin. Bin `n` holds multiples of 2^(`n` × `bits` - 1074).
    bits: u32,
    /// The bins that are in use, highest first, with their numbers.
    sums: Vec<(u32, Box<Lanes>)>,
    /// What a sum of zero is: -0 if all terms are, NaN if one is beyond [`LIMIT`], or +0.
    zeros: Box<Lanes>,
    /// Whether any of those is -0.
    has_negative_zeros: bool,
    nans: Box<Lanes>,
    /// What is yet to be added of each lane's term.
    rests: Box<Lanes>,
}

impl Bins {
    fn new(lanes: usize, terms: usize) -> Self {
        let mut zeros = zeroed_box::<Lanes>();
        zeros.0[..lanes].fill(-0.0);
        Self {
            lanes,
            bits: f64::MANTISSA_DIGITS - terms.next_power_of_two().ilog2().max(3),
            sums: Vec::new(),
            zeros,
            has_negative_zeros: true,
            nans: zeroed_box(),
            rests: zeroed_box(),
        }
    }

    /// The place of bin `number` in `sums`.
    fn open(&mut self, number: u32) -> usize {
        let place = self.sums.partition_point(|&(other, _)| other > number);
        if self.sums.get(place).is_none_or(|&(other, _)| other != number) {
            self.sums.insert(place, (number, zeroed_box()));
        }
        place
    }

    /// Adds each of the `f64` in `terms` to its lane.
    fn add(&mut self, level: Level, terms: &[u8]) {
        let lanes = terms.len() / size_of::<f64>();
        let mut largest = dispatch!(level, _ => copy(terms, &mut self.rests.0[..lanes]));
        if self.has_negative_zeros || largest >= LIMIT.to_bits() {
            dispatch!(level, _ => {
                largest = classify(&mut self.rests.0[..lanes], &mut self.zeros.0, &mut self.nans.0);
                let zeros = self.zeros.0[..self.lanes].iter();
                self.has_negative_zeros = zeros.fold(false, |any, &zero| any | is_negative_zero(zero));
            });
        }
        while largest != 0 {
            // The magnitude is below 2^`length` of the least `f64`.
            let length =
                if largest >> 52 == 0 { largest.ilog2() + 1 } else { (largest >> 52) as u32 + 52 };
            let number = (length - 1) / self.bits;
            // 1.5 × 2^52 of the bin's units, so that a sum with it is rounded to those.
            let anchor = f64::from_bits(u64::from(number * self.bits + 1) << 52 | 1 << 51);
            let place = self.open(number);
            largest = dispatch!(level, _ => split(&mut self.rests.0[..lanes], &mut self.sums[place].1.0, anchor));
        }
    }

    fn merge(&mut self, other: Self) {
        add_lanes(&mut self.zeros.0, &other.zeros.0);
        add_lanes(&mut self.nans.0, &other.nans.0);
        for (number, sums) in other.sums {
            let place = self.open(number);
            add_lanes(&mut self.sums[place].1.0, &sums.0);
        }
    }

    /// Makes the states of a fine tally, for lanes that are `width` apart together. It takes the
    /// highest bin first, so that all that cancels does so before anything is lost.
    fn tally(mut self, level: Level, states: &mut States, width: usize) {
        let rows = self.sums.iter_mut().map(|(_, sums)| sums);
        for row in rows.chain([&mut self.zeros, &mut self.nans]) {
            let (first, others) = row.0[..self.lanes].split_at_mut(width);
            others.chunks(width).for_each(|other| add_lanes(first, other));
        }
        let [high, low, slack, nans] = states.rows_mut::<f64>(width);
        high.copy_from_slice(&self.zeros.0[..width]);
        low.fill(0.0);
        slack.fill(0.0);
        nans.copy_from_slice(&self.nans.0[..width]);
        dispatch!(level, _ => for (_, sums) in &self.sums {
            take_in(high, low, slack, &sums.0);
        });
    }
}

fn add_lanes(sums: &mut [f64], others: &[f64]) {
    sums.iter_mut().zip(others).for_each(|(sum, other)| *sum += other);
}

#[inline(always)]
fn is_negative_zero(value: f64) -> bool {
    value.to_bits() == 1 << 63
}

/// The greater of the bits `largest` and those of the magnitude of `value`.
#[inline(always)]
fn larger(largest: u64, value: f64) -> u64 {
    // Few instruction sets compare unsigned words of this width.
    largest.cast_signed().max(value.abs().to_bits().cast_signed()).cast_unsigned()
}

/// Copies `terms` to `rests`, and returns the bits of the largest magnitude.
#[inline(always)]
fn copy(terms: &[u8], rests: &mut [f64]) -> u64 {
    let mut largest = 0;
    for (bits, rest) in words::<u64>(terms).zip(rests) {
        *rest = f64::from_bits(bits);
        largest = larger(largest, *rest);
    }
    largest
}

/// Moves what bins cannot hold from `rests` to `zeros` and `nans`, and returns the bits of the
/// largest magnitude that is left.
#[inline(always)]
fn classify(rests: &mut [f64], zeros: &mut [f64], nans: &mut [f64]) -> u64 {
    let mut largest = 0;
    for ((rest, zero), nans) in rests.iter_mut().zip(zeros).zip(nans) {
        let term = *rest;
        *rest = if term.abs() < LIMIT { term } else { -0.0 };
        let own_zero = if is_negative_zero(*rest) { -0.0 } else { 0.0 };
        *zero += if term.abs() >= LIMIT { f64::NAN } else { own_zero };
        *nans += if term.is_nan() { 1.0 } else { 0.0 };
        largest = larger(largest, *rest);
    }
    largest
}

/// Moves the part of each rest that `anchor` keeps to `sums`, and returns the bits of the largest
/// magnitude that is left.
#[inline(always)]
fn split(rests: &mut [f64], sums: &mut [f64], anchor: f64) -> u64 {
    let mut largest = 0;
    for (rest, sum) in rests.iter_mut().zip(sums) {
        let part = (*rest + anchor) - anchor;
        *sum += part;
        *rest -= part;
        largest = larger(largest, *rest);
    }
    largest
}

#[inline(always)]
fn take_in(high: &mut [f64], low: &mut [f64], slack: &mut [f64], sums: &[f64]) {
    for (((high, low), slack), &sum) in high.iter_mut().zip(low).zip(slack).zip(sums) {
        // An empty bin must not change the sign of a zero.
        let term = if sum == 0.0 { -0.0 } else { sum };
        [*high, *low, *slack, _] =
            <FineSum as Adding<Fpu>>::add([*high, *low, *slack, 0.0], term, 0.0);
    }
}
