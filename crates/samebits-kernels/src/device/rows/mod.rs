//! A team's row, as the recipes of the row functions see it.

mod team;
mod tile;

use core::marker::PhantomData;
use core::ops::Range;

use samebits_core::Word;
use samebits_core::rows::{Digits, Findings, Float, Recipe, Row, Survey, Total, Unit};
use team::{State, Team};
use tile::Slots;

use super::hardware::{self, WARP};
use crate::launch::axes::FastAxes;
use crate::launch::rows::{GROUP, Line, PARTIAL_BYTES, ROW_AXES, Rows};

/// The GPU's arithmetic.
pub struct Gpu;

macro_rules! units {
    ($($float:ty: $fma:ident $sqrt:ident;)*) => {$(
        impl Unit<$float> for Gpu {
            #[inline(always)]
            fn fma(a: $float, b: $float, c: $float) -> $float {
                hardware::$fma(a, b, c)
            }
            #[inline(always)]
            fn sqrt(a: $float) -> $float {
                hardware::$sqrt(a)
            }
            #[inline(always)]
            fn greater(a: $float, b: $float) -> $float {
                a.max(b)
            }
            #[inline(always)]
            fn lesser(a: $float, b: $float) -> $float {
                a.min(b)
            }
        }
    )*};
}

units! { f32: fma sqrt_f32; f64: fma_f64 sqrt; }

/// The results that a thread computes before it stores them, so that few weights are in registers.
const WRITTEN_AT_ONCE: usize = 8;

#[inline(always)]
pub fn run<R: Recipe, F: Float, const HELD: bool, const SLOTS: usize, const REGISTERS: u32>(
    rows: &Rows,
    fast: &FastAxes<{ ROW_AXES - 1 }>,
) where
    Gpu: Unit<F>,
{
    hardware::limit_registers::<REGISTERS>();
    let (thread, block, parts) = (
        hardware::thread_index(),
        hardware::block_index(),
        if HELD { 1 } else { rows.parts.max(1) },
    );
    let (row, member) = if rows.team <= WARP {
        let thread = u64::from(block) * u64::from(rows.threads) + u64::from(thread);
        (thread >> rows.team.trailing_zeros(), thread as u32 & (rows.team - 1))
    } else {
        ((block / parts).into(), thread)
    };
    // A team without a row still takes part in its warp's shuffles.
    let is_real = row < rows.starts.count;
    let [input, output, _] = rows.starts.slice(fast, if is_real { row } else { 0 });
    let start = u64::from(block % parts) * rows.part_len;
    let mut row = TeamRow::<R, F, HELD, SLOTS> {
        rows,
        input: Line { address: input, ..rows.lines.input },
        output: Line { address: output, ..rows.lines.output },
        elements: start..if is_real { rows.settings.len.min(start + rows.part_len) } else { start },
        is_real,
        team: Team { size: rows.team, member, is_odd_turn: false },
        passes: 0,
        held: [F::of(0.0); SLOTS],
        recipe: PhantomData,
    };
    if HELD {
        row.held = row.load(row.slots(0), true);
    }
    R::run(&mut row, &rows.settings);
}

struct TeamRow<'a, R, F, const HELD: bool, const SLOTS: usize> {
    rows: &'a Rows,
    input: Line,
    output: Line,
    /// The team's part of the row.
    elements: Range<u64>,
    is_real: bool,
    team: Team,
    /// The surveys and totals so far.
    passes: u32,
    held: [F; SLOTS],
    recipe: PhantomData<R>,
}

impl<R: Recipe, F: Float, const HELD: bool, const SLOTS: usize> TeamRow<'_, R, F, HELD, SLOTS> {
    #[inline(always)]
    fn slots(&self, start: u64) -> Slots {
        let place = (self.team.member, self.team.size);
        Slots::new::<SLOTS>(start..self.elements.end, place, HELD || self.rows.is_packed)
    }

    /// The last load of a tile also writes its sum with the residual.
    #[inline(always)]
    fn load(&self, slots: Slots, is_last: bool) -> [F; SLOTS] {
        let (lines, mut values) = (&self.rows.lines, tile::load::<F, SLOTS>(slots, self.input));
        if R::ADDS_RESIDUAL && lines.to_sum != 0 {
            let beside = |bytes| Line {
                address: self.input.address.wrapping_add_signed(bytes),
                ..self.input
            };
            let residuals = tile::load::<F, SLOTS>(slots, beside(lines.to_residual));
            for slot in 0..SLOTS {
                values[slot] = values[slot] + residuals[slot];
            }
            if is_last {
                tile::store(slots, beside(lines.to_sum), values);
            }
            values = tile::rounded(values, self.input.storage);
        }
        values
    }

    /// Lets `visit` work on the thread's slots in each tile.
    #[inline(always)]
    fn for_each_tile(&mut self, is_last: bool, mut visit: impl FnMut(Slots, &mut [F; SLOTS])) {
        if HELD {
            return visit(self.slots(0), &mut self.held);
        }
        let mut start = self.elements.start;
        while start < self.elements.end {
            let slots = self.slots(start);
            visit(slots, &mut self.load(slots, is_last));
            start += u64::from(SLOTS as u32 * self.team.size);
        }
    }

    /// Calls `visit` with each slot that may be filled, and whether it is.
    #[inline(always)]
    fn for_each_slot(slots: Slots, mut visit: impl FnMut(usize, bool)) {
        for group in 0..SLOTS / GROUP {
            if !HELD || slots.is_filled(group * GROUP) {
                for slot in group * GROUP..(group + 1) * GROUP {
                    visit(slot, HELD || slots.is_filled(slot));
                }
            }
        }
    }

    /// The merged states that `own` gives for the whole row. Where blocks share that, one launch
    /// stores each block's and gives `None`, and the later ones read them all.
    #[inline(always)]
    fn pass(
        &mut self,
        (nothing, words): (u128, usize),
        own: impl FnOnce(&mut Self) -> State,
        merge: impl Fn(u128, u128) -> u128,
    ) -> Option<State> {
        let (Rows { parts, pass, partials, .. }, number) = (*self.rows, self.passes);
        let (is_shared, block) = (!HELD && parts > 1, hardware::block_index());
        let partial =
            |block: u32| partials + (2 * u64::from(block) + u64::from(number)) * PARTIAL_BYTES;
        self.passes += 1;
        let state = if !is_shared || number == pass {
            own(self)
        } else if self.team.member < parts {
            let address = partial(block / parts * parts + self.team.member);
            let word = |index: u64| hardware::load::<u64>(address + 8 * index);
            (u128::from(word(0)) | u128::from(word(1)) << 64, word(2) != 0)
        } else {
            (nothing, false)
        };
        let (merged, flag) = self.team.merge(state, words, merge);
        if !is_shared || number != pass {
            return Some((merged, flag));
        }
        if self.team.member == 0 {
            hardware::store(partial(block), merged as u64);
            hardware::store(partial(block) + 8, (merged >> 64) as u64);
            hardware::store(partial(block) + 16, u64::from(flag));
        }
        None
    }

    #[inline(always)]
    fn write_slots<const AFFINE: bool, const COUNT: usize>(
        (rows, output): (&Rows, Line),
        slots: Slots,
        values: &[F],
        result: impl Fn(F, F, F) -> F,
    ) {
        let (mut weights, mut biases) = ([F::of(1.0); COUNT], [F::of(-0.0); COUNT]);
        if AFFINE && rows.lines.weight.address != 0 {
            weights = tile::load(slots, rows.lines.weight);
        }
        if R::ADDS_BIAS && rows.lines.bias.address != 0 {
            biases = tile::load(slots, rows.lines.bias);
        }
        let mut results = weights;
        for slot in 0..COUNT {
            results[slot] = result(values[slot], weights[slot], biases[slot]);
        }
        tile::store(slots, output, results);
    }
}

#[inline(always)]
fn pack<F: Float>([first, second]: [F; 2]) -> u128 {
    u128::from(first.to_bits().extend()) | u128::from(second.to_bits().extend()) << F::Bits::BITS
}

#[inline(always)]
fn unpack<F: Float>(both: u128) -> [F; 2] {
    let float = |bits: u128| F::from_bits(Word::truncate(bits as u64));
    [float(both), float(both >> F::Bits::BITS)]
}

impl<R: Recipe, F: Float, const HELD: bool, const SLOTS: usize> Row<F>
    for TeamRow<'_, R, F, HELD, SLOTS>
where
    Gpu: Unit<F>,
{
    type Unit = Gpu;
    const KEEPS: bool = HELD;

    #[inline(always)]
    fn survey<S: Survey>(&mut self) -> Option<Findings<F>> {
        let (extremes, has_nan) = self.pass(
            (pack(Findings::<F>::none().extremes), S::EXTREMES * F::Bits::BYTES / 4),
            #[inline(always)]
            |row| {
                let mut found = Findings::none();
                row.for_each_tile(
                    false,
                    #[inline(always)]
                    |slots, values| {
                        Self::for_each_slot(
                            slots,
                            #[inline(always)]
                            |slot, is_filled| {
                                let added = S::add::<F, Gpu>(found.extremes, values[slot]);
                                for (extreme, added) in found.extremes.iter_mut().zip(&added) {
                                    *extreme = if is_filled { *added } else { *extreme };
                                }
                                found.has_nan |= is_filled & values[slot].is_nan();
                            },
                        );
                    },
                );
                (pack(found.extremes), found.has_nan)
            },
            #[inline(always)]
            |a, b| pack(S::merge::<F, Gpu>(unpack(a), unpack(b))),
        )?;
        Some(Findings { extremes: unpack(extremes), has_nan })
    }

    #[inline(always)]
    fn total(&mut self, term: impl Fn(F) -> (F, Digits<F>)) -> Option<Total> {
        // A held row of `f32` is too short to need more than 64 bits.
        let is_short = HELD && F::Bits::BITS == 32;
        let (units, is_inexact) = self.pass(
            (0, if is_short { 2 } else { 4 }),
            #[inline(always)]
            |row| {
                let mut total = Total::default();
                row.for_each_tile(
                    false,
                    #[inline(always)]
                    |slots, values| {
                        let mut sum = Digits::ZERO;
                        Self::for_each_slot(
                            slots,
                            #[inline(always)]
                            |slot, is_filled| {
                                let digits;
                                (values[slot], digits) = term(values[slot]);
                                sum = sum.plus(digits.only_if(is_filled));
                            },
                        );
                        total = total.plus(sum.total());
                    },
                );
                (total.units.cast_unsigned(), total.is_inexact)
            },
            u128::wrapping_add,
        )?;
        Some(Total {
            units: if is_short { (units as i64).into() } else { units.cast_signed() },
            is_inexact,
        })
    }

    #[inline(always)]
    fn any(&self, wanted: bool) -> bool {
        hardware::sync_warp();
        hardware::ballot(wanted) != 0
    }

    #[inline(always)]
    fn write<const AFFINE: bool>(&mut self, result: impl Fn(F, F, F) -> F) {
        let target = (self.rows, self.output);
        self.for_each_tile(
            true,
            #[inline(always)]
            |slots, values| {
                if SLOTS < WRITTEN_AT_ONCE {
                    return Self::write_slots::<AFFINE, SLOTS>(target, slots, values, &result);
                }
                for turn in 0..SLOTS / WRITTEN_AT_ONCE {
                    let first = turn * WRITTEN_AT_ONCE;
                    if slots.is_filled(first) {
                        let (slots, values) = (slots.skip(first), &values[first..]);
                        Self::write_slots::<AFFINE, WRITTEN_AT_ONCE>(
                            target, slots, values, &result,
                        );
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn write_one(&mut self, result: F) {
        let leads = self.is_real && self.elements.start == 0;
        let slots = Slots::new::<2>(0..leads.into(), (self.team.member, self.team.size), false);
        tile::store(slots, self.output, [result; 2]);
    }
}
