//! A team's row, as the recipes of the row functions see it.

mod parts;
mod team;
mod tile;

use core::marker::PhantomData;
use core::ops::Range;

use samebits_core::Word;
use samebits_core::rows::{Compare, Digits, Findings, Float, Recipe, Row, Survey, Total, Unit};
use team::{State, Team};
use tile::Slots;

use super::hardware::{self, WARP};
use crate::launch::axes::FastAxes;
use crate::launch::rows::{GROUP, Line, ROW_AXES, Rows};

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
        }

        impl Compare<$float> for Gpu {
            #[inline(always)]
            fn magnitude(a: $float) -> $float {
                a.abs()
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
    let (thread, mut block) = (hardware::thread_index(), hardware::block_index());
    let (mut row, mut part) = (block, 0);
    if R::HAS_FIXED_PASSES && rows.parts > 1 {
        block = if HELD { parts::take_turn(rows) } else { block };
        (row, part) = (block / rows.parts, block % rows.parts);
    }
    let (row, member) = if rows.team <= WARP {
        let thread = u64::from(block) * u64::from(rows.threads) + u64::from(thread);
        (thread >> rows.team.trailing_zeros(), thread as u32 & (rows.team - 1))
    } else {
        (row.into(), thread)
    };
    // A team without a row still takes part in its warp's shuffles.
    let is_real = row < rows.starts.count;
    let [input, output, _] = rows.starts.slice(fast, if is_real { row } else { 0 });
    let (input, len) =
        (Line { address: input, ..rows.lines.input }, if is_real { rows.settings.len } else { 0 });
    // The elements before the first aligned group and after the last make one more slot.
    let (mut body, mut edge) = (0..len, 0..0);
    if HELD && !R::HAS_WEIGHT {
        let misplaced = (input.address >> input.storage.size_bits()) as u32;
        let head = len.min((misplaced.wrapping_neg() % GROUP as u32).into());
        body = head..len - (len - head) % GROUP as u64;
        let own = u64::from(member) + if u64::from(member) < head { 0 } else { body.end - head };
        edge = own..own + u64::from(own < len && part == 0);
    }
    let start = body.end.min(body.start + u64::from(part) * rows.part_len);
    let mut row = TeamRow::<R, F, HELD, SLOTS> {
        rows,
        input,
        output: Line { address: output, ..rows.lines.output },
        elements: start..body.end.min(start + rows.part_len),
        is_real,
        block,
        part,
        team: Team { size: rows.team, member, is_odd_turn: false },
        passes: 0,
        held: [F::of(0.0); SLOTS],
        edge: (Slots::new::<1>(edge, (0, 1), false), [F::of(0.0)]),
        recipe: PhantomData,
    };
    if HELD {
        if !R::HAS_WEIGHT {
            row.edge.1 = tile::load(row.edge.0, input);
        }
        row.held = row.load(row.slots(start), true);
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
    block: u32,
    part: u32,
    team: Team,
    /// The surveys and totals so far.
    passes: u32,
    held: [F; SLOTS],
    edge: (Slots, [F; 1]),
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
    fn for_each_tile(&mut self, is_last: bool, mut visit: impl FnMut(Slots, &mut [F])) {
        if HELD {
            visit(self.slots(self.elements.start), &mut self.held);
            if !R::HAS_WEIGHT {
                visit(self.edge.0, &mut self.edge.1);
            }
            return;
        }
        let mut start = self.elements.start;
        while start < self.elements.end {
            let slots = self.slots(start);
            visit(slots, &mut self.load(slots, is_last));
            start += u64::from(SLOTS as u32 * self.team.size);
        }
    }

    /// Calls `visit` with each value whose slot may be filled, and whether it is.
    #[inline(always)]
    fn for_each_slot(slots: Slots, values: &mut [F], mut visit: impl FnMut(&mut F, bool)) {
        for group in 0..values.len().div_ceil(GROUP) {
            if !HELD || slots.is_filled(group * GROUP) {
                for slot in group * GROUP..values.len().min((group + 1) * GROUP) {
                    visit(&mut values[slot], HELD || slots.is_filled(slot));
                }
            }
        }
    }

    /// The merged states that `own` gives for the whole row. Blocks that share a held row wait for
    /// each other's. For a streamed one, a launch posts them and gives `None`, and the later ones read them.
    #[inline(always)]
    fn pass(
        &mut self,
        (nothing, words): (u128, usize),
        own: impl FnOnce(&mut Self) -> State,
        merge: impl Fn(u128, u128) -> u128,
    ) -> Option<State> {
        let (rows, pass, member) = (self.rows, self.passes, self.team.member);
        let address = parts::address(rows, self.block - self.part + member, pass);
        let of_parts =
            || if member < rows.parts { parts::wait(address, words) } else { (nothing, false) };
        self.passes += 1;
        let has_passed = !HELD && R::HAS_FIXED_PASSES && pass < rows.pass;
        let mut state = if has_passed { of_parts() } else { own(self) };
        let mut is_whole = has_passed || !R::HAS_FIXED_PASSES || rows.parts == 1;
        loop {
            state = self.team.merge(state, (nothing, words), &merge);
            if is_whole {
                return Some(state);
            }
            if member == 0 {
                parts::post(parts::address(rows, self.block, pass), state, words);
            }
            if !HELD {
                return None;
            }
            (state, is_whole) = (of_parts(), true);
        }
    }

    #[inline(always)]
    fn write_slots<const COUNT: usize>(
        (rows, output): (&Rows, Line),
        slots: Slots,
        values: &[F],
        result: impl Fn(F, F, F) -> F,
    ) {
        let (mut weights, mut biases) = ([F::of(1.0); COUNT], [F::of(-0.0); COUNT]);
        if R::HAS_WEIGHT && rows.lines.weight.address != 0 {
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
                let ([mut first, mut second], mut has_nan) = (Findings::none().extremes, false);
                row.for_each_tile(
                    false,
                    #[inline(always)]
                    |slots, values| {
                        Self::for_each_slot(
                            slots,
                            values,
                            #[inline(always)]
                            |&mut value, is_filled| {
                                let added = S::add::<F, Gpu>([first, second], value);
                                first = if is_filled { added[0] } else { first };
                                second = if is_filled { added[1] } else { second };
                                has_nan |= is_filled & value.is_nan();
                            },
                        );
                    },
                );
                (pack([first, second]), has_nan)
            },
            #[inline(always)]
            |a, b| pack(S::merge::<F, Gpu>(unpack(a), unpack(b))),
        )?;
        Some(Findings { extremes: unpack(extremes), has_nan })
    }

    #[inline(always)]
    fn total(&mut self, term: impl Fn(F) -> (F, Digits<F>)) -> Option<Total> {
        // A row of `f32` is too short to need more than 64 bits.
        let is_short = F::Bits::BITS == 32;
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
                            values,
                            #[inline(always)]
                            |value, is_filled| {
                                let digits;
                                (*value, digits) = term(*value);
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
    fn write(&mut self, result: impl Fn(F, F, F) -> F) {
        let target = (self.rows, self.output);
        self.for_each_tile(
            true,
            #[inline(always)]
            |slots, values| {
                if values.len() == 1 {
                    return Self::write_slots::<1>(target, slots, values, &result);
                }
                if !HELD {
                    return Self::write_slots::<SLOTS>(target, slots, values, &result);
                }
                for turn in 0..SLOTS / WRITTEN_AT_ONCE {
                    let first = turn * WRITTEN_AT_ONCE;
                    if slots.is_filled(first) {
                        let (slots, values) = (slots.skip(first), &values[first..]);
                        Self::write_slots::<WRITTEN_AT_ONCE>(target, slots, values, &result);
                    }
                }
            },
        );
    }

    #[inline(always)]
    fn write_one(&mut self, result: F) {
        let slots = Slots::new::<1>(
            0..(self.is_real && self.part == 0).into(),
            (self.team.member, self.team.size),
            false,
        );
        tile::store(slots, self.output, [result]);
    }
}
