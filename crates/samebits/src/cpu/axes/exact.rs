//! Statistics from integers, for long rows and for results that an estimate left in doubt.
//!
//! A product of two `f64` is the sum of two others, unless it is very large or small, so products
//! go through the SIMD sum too.

use std::sync::Mutex;

use fearless_simd::dispatch;
use samebits_core::statistic::{Fixed, Formula, Terms, Totals};
use samebits_core::{ExactSum, Flags, Order, Word};
use samebits_kernels::launch::axes::Sink;

use super::fetch::{BUFFERED, Cutter, Reading};
use crate::DType;
use crate::cpu::memory::{self, Buffer, with_word, words};
use crate::cpu::reduce::RunningSum;
use crate::cpu::{Cpu, map, pieces, records};
use crate::reduce::{AxesPlan, Task};

/// Slices that may share cache lines are read in turns, this many at a time.
const GROUP: usize = 16;
/// The positions of a turn. The lines of more would not stay in the cache if they are a power of two apart.
const TURN: usize = 128;
/// Fewer elements than this are added one at a time.
const FEW: usize = 32;

/// Computes the results of the slices that start at `slices`.
///
/// # Safety
///
/// As for [`super::run`], and no other thread may have these outputs.
pub unsafe fn run(cpu: Cpu, plan: &AxesPlan, mut slices: impl Iterator<Item = [usize; 3]>) {
    let Task::Statistic { ref formula, sink, .. } = plan.task else { return };
    let (reading, has_columns) = (Reading::raw(cpu, plan.input), plan.has_columns());
    let longest =
        if formula.terms == Terms::Values && !formula.skips_nan { usize::MAX } else { BUFFERED };
    let cutter =
        Cutter::new(reading, &plan.reduced, formula.terms == Terms::Products, false, longest);
    // Sums are used again, for their memory and for what they have learnt of the data's range.
    let spare = Mutex::new(Vec::new());
    loop {
        let group: smallvec::SmallVec<[_; GROUP]> =
            slices.by_ref().take(if has_columns { GROUP } else { 1 }).collect();
        if group.is_empty() {
            return;
        }
        let add = |sums: &mut Vec<Sums>, positions: std::ops::Range<usize>| {
            let step = if group.len() > 1 { TURN } else { usize::MAX };
            for first in positions.clone().step_by(step) {
                for (sums, &[x, y, _]) in sums.iter_mut().zip(&group) {
                    let part = first..positions.end.min(first.saturating_add(step));
                    // SAFETY: as the caller promises.
                    unsafe {
                        cutter.for_each([x, y], [0; 2], 1, part, &mut |piece| {
                            sums.add(reading, formula, piece.items(0))
                        })
                    };
                }
            }
        };
        let start = || {
            let mut sums = std::mem::take(&mut *spare.lock().expect("no thread panics"));
            sums.iter_mut().for_each(Sums::clear);
            sums.resize_with(group.len(), || Sums::new(formula));
            sums
        };
        let merge = |sums: &mut Vec<Sums>, others: Vec<Sums>| {
            sums.iter_mut().zip(others).for_each(|(sums, other)| sums.merge(formula, other));
        };
        let mut sums = pieces::fold(
            cpu,
            plan.reduced.len(),
            group.len() * plan.input.size(),
            start,
            add,
            merge,
        );
        for (sums, &[.., out]) in sums.iter_mut().zip(&group) {
            // SAFETY: as the caller promises.
            unsafe {
                match sink {
                    Sink::Record => {
                        records::at(out, formula.input).add(formula, sums.settle(formula))
                    }
                    _ => memory::store(out, plan.output_size, sums.settle(formula).code(formula)),
                }
            }
        }
        *spare.lock().expect("no thread panics") = sums;
    }
}

/// The terms of one slice so far.
struct Sums {
    /// The limbs of the values, and then those of the products.
    limbs: Vec<i64>,
    flags: Flags,
    skipped: u64,
    /// What was summed many at a time: values, rounded products, and what those lack.
    bulk: [Option<Box<RunningSum>>; 3],
}

impl Sums {
    fn new(formula: &Formula) -> Self {
        let limbs = vec![0; formula.limbs()];
        Self { limbs, flags: Flags::default(), skipped: 0, bulk: Default::default() }
    }

    fn clear(&mut self) {
        self.limbs.fill(0);
        (self.flags, self.skipped) = (Flags::default(), 0);
        self.bulk.iter_mut().flatten().for_each(|sum| sum.exact = ExactSum::default());
    }

    fn totals(&mut self, formula: &Formula) -> Totals<&mut [i64]> {
        Totals {
            flags: self.flags,
            skipped: self.skipped,
            ..Totals::in_limbs(formula, &mut self.limbs)
        }
    }

    /// The totals of all terms. Nothing more can be added.
    fn settle(&mut self, formula: &Formula) -> Totals<&mut [i64]> {
        let (flags, skipped) = (self.flags, self.skipped);
        let mut totals = Totals { flags, skipped, ..Totals::in_limbs(formula, &mut self.limbs) };
        for (kind, sum) in
            self.bulk.iter_mut().enumerate().filter_map(|(kind, sum)| Some((kind, sum.as_mut()?)))
        {
            if kind == usize::from(formula.terms == Terms::Products) {
                totals.flags |= sum.exact.flags;
            }
            let total: &mut Fixed<_> =
                if kind == 0 { &mut totals.values } else { &mut totals.products };
            total.add_times(&mut sum.exact.total(), 1);
        }
        totals
    }

    fn merge(&mut self, formula: &Formula, mut other: Self) {
        let Totals { flags, skipped, .. } = other.settle(formula);
        self.limbs.iter_mut().zip(other.limbs).for_each(|(limb, added)| *limb += added);
        self.flags |= flags;
        self.skipped += skipped;
    }

    fn add(&mut self, reading: Reading, formula: &Formula, [x, y]: [&[u8]; 2]) {
        let (size, level) = (reading.input.size(), reading.level);
        if self.flags.has(Flags::NAN) {
            return;
        }
        if x.len() < FEW * size
            || (formula.terms != Terms::Values && !self.add_products(reading, x, y))
        {
            return self.add_singly(formula, x, y);
        }
        let (mut buffer, mut numbers) = (Buffer::EMPTY, x);
        if formula.skips_nan {
            let order = Order::<u64>::new(formula.input);
            numbers = with_word!(size, W => buffer.filtered(words::<W>(x), |code| !order.is_nan(code.extend())));
            self.skipped += ((x.len() - numbers.len()) / size) as u64;
        }
        if formula.terms != Terms::Products && !numbers.is_empty() {
            self.bulk[0].get_or_insert_default().add(level, formula.input, numbers);
        }
    }

    fn add_singly(&mut self, formula: &Formula, x: &[u8], y: &[u8]) {
        let (mut totals, input) = (self.totals(formula), formula.input);
        with_word!(input.size(), W => for (x, y) in words::<W>(x).zip(words::<W>(y)) {
            totals.add(formula, input.decode(x.extend()), input.decode(y.extend()));
        });
        if x.len() >= FEW * input.size() || formula.count > 1 << 24 {
            totals.values.carry();
            totals.products.carry();
        }
        (self.flags, self.skipped) = (totals.flags, totals.skipped);
    }

    /// Adds the products and returns true, unless a factor is too large or too small for that.
    fn add_products(&mut self, reading: Reading, x: &[u8], y: &[u8]) -> bool {
        const LEAST: f64 = f64::from_bits((1023 - 450) << 52);
        let (wide, level) = (Reading { items: DType::F64, ..reading }, reading.level);
        let [mut first, mut second, mut products] = [Buffer::EMPTY; 3];
        let factors = [wide.widen(x, &mut first), wide.widen(y, &mut second)];
        let are_tame = dispatch!(level, _ => factors.iter().all(|factors| {
            let sizes = words::<u64>(factors).map(|bits| f64::from_bits(bits).abs());
            sizes.fold(true, |tame, size| tame & (size < 1.0 / LEAST) & ((size > LEAST) | (size == 0.0)))
        }));
        if !are_tame {
            return false;
        }
        let are_exact = reading.input.size() <= 2 || reading.input == DType::F32;
        for kind in 1..=if are_exact { 1 } else { 2 } {
            let part = |&is_rest: &bool, bits: [u64; 2]| {
                let [x, y] = bits.map(f64::from_bits);
                if is_rest { x.mul_add(y, -(x * y)) } else { x * y }.to_bits()
            };
            // SAFETY: the loop fills its output.
            let parts = unsafe {
                products.computed(
                    factors[0].len(),
                    |out| dispatch!(level, _ => map::each(factors, out, kind == 2, part)),
                )
            };
            self.bulk[kind].get_or_insert_default().add(level, DType::F64.encoding(), parts);
        }
        true
    }
}
