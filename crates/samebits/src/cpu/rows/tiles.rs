//! Bringing a tile into the working type and the order that its method needs, and back.

use std::mem::MaybeUninit;

use fearless_simd::{Level, dispatch};
use samebits_core::rows::{Findings, Recipe, Unit};
use samebits_kernels::launch::rows::Line;

use super::lanes;
use super::lines::{self, Block};
use super::stages::{self, BATCH, REST, Rows, SURVEY, Shared, Work};
use super::transpose::transpose;
use super::unit::{Host, Working};
use super::values::Values;
use super::vectors::LANES;
use crate::Result;
use crate::rows::{Function, RowsPlan};

/// The bytes of a tile of rows, which stays in the first cache.
const TILE_BYTES: usize = 8 << 10;
/// Likewise for columns and the second cache. They need a wide tile, to use whole cache lines.
const COLUMN_TILE_BYTES: usize = 256 << 10;
/// Fewer columns than this are not worth transposing.
const FEW_COLUMNS: usize = 8;

/// A thread's copy of a tile, and room for another.
pub struct Room<F> {
    tile: Values<F>,
    spare: Values<F>,
}

impl<F: Working> Room<F> {
    fn swap(&mut self) {
        std::mem::swap(&mut self.tile, &mut self.spare);
    }

    /// Turns the tile, which has the lines of `block`, into those that cross them.
    fn transpose(&mut self, level: Level, block: Block) {
        transpose(level, &self.tile, &mut self.spare, [block.lines, block.len]);
        self.swap();
    }
}

type InStages<F> = unsafe fn(Level, &Shared<F>, [Rows<F>; 2], usize, Work<F>);
type InLanes<F> = fn(Level, &Shared<F>, &mut [F]) -> bool;

/// The ways to run a recipe.
pub struct Methods<F> {
    pub staged: InStages<F>,
    pub merge: fn(Findings<F>, Findings<F>) -> Findings<F>,
    pub lanes: Option<InLanes<F>>,
}

impl<F: Working> Methods<F>
where
    Host: Unit<F>,
{
    pub fn of<R: Recipe>() -> Self {
        Self { lanes: Some(lanes::run::<R, F>), ..Self::for_long_rows::<R>() }
    }

    pub fn for_long_rows<R: Recipe>() -> Self {
        let merge = Findings::merge::<R::Survey, Host>;
        Self { staged: stages::run::<R, F>, merge, lanes: None }
    }
}

/// How the tiles of the input or the output are reached.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Access {
    /// Its rows are vectors of the working type.
    InPlace,
    ByRows,
    /// Its rows lie side by side.
    ByColumns,
}

pub struct Tiles<'a, F> {
    level: Level,
    plan: &'a RowsPlan,
    shared: Shared<'a, F>,
    methods: Methods<F>,
    /// The most rows in a tile.
    pub width: usize,
    input: Access,
    output: Access,
}

impl<'a, F: Working> Tiles<'a, F> {
    pub fn new(
        level: Level,
        plan: &'a RowsPlan,
        shared: Shared<'a, F>,
        mut methods: Methods<F>,
        threads: usize,
    ) -> Self {
        let (len, along, bytes) = (plan.len, plan.rows.inner, plan.len.max(1) * size_of::<F>());
        let columns = (COLUMN_TILE_BYTES / bytes).min(along.size).min(lanes::WIDTH);
        let access = |line: Line, step: isize, is_plain: bool| {
            let has_columns = len > 1 && (step.unsigned_abs() as u64) < line.stride.unsigned_abs();
            if is_plain && lines::is_in_place::<F>(line, len) {
                Access::InPlace
            } else if has_columns && columns >= FEW_COLUMNS {
                Access::ByColumns
            } else {
                Access::ByRows
            }
        };
        let input = access(plan.lines.input, along.strides[0], plan.lines.to_sum == 0);
        let output = match plan.function {
            Function::LogSumExp => Access::ByRows,
            _ => access(plan.lines.output, along.strides[1], true),
        };

        methods.lanes = methods.lanes.filter(|_| {
            (1..=lanes::LONGEST).contains(&len)
                && along.size >= lanes::WIDTH
                && lanes::are_used(level)
        });
        let share = plan.rows.len().div_ceil(threads);
        let width = if methods.lanes.is_some() {
            lanes::WIDTH
        } else if [input, output].contains(&Access::ByColumns) {
            let width = columns.min(share.max(LANES));
            if width < along.size && width > LANES { width / LANES * LANES } else { width }
        } else {
            (TILE_BYTES / bytes).clamp(1, along.size)
        };
        Self { level, plan, shared, methods, width, input, output }
    }

    pub fn room(&self) -> Result<Room<F>> {
        let (len, accesses) = (self.plan.len, [self.input, self.output]);
        let size =
            self.width * if self.methods.lanes.is_some() { lanes::LONGEST } else { len.max(1) };
        let needs_spare =
            len <= LANES || self.plan.lines.to_sum != 0 || accesses.contains(&Access::ByColumns);
        let values =
            |is_needed| if is_needed { Values::new(size, F::of(0.0)) } else { Ok(Values::NONE) };
        Ok(Room { tile: values(accesses != [Access::InPlace; 2])?, spare: values(needs_spare)? })
    }

    /// Computes `count` rows, of which the first starts at `input` and `output`.
    ///
    /// # Safety
    ///
    /// They must be a tile of the plan, whose outputs no other thread uses.
    pub unsafe fn compute(&self, room: &mut Room<F>, [input, output]: [usize; 2], count: usize) {
        let Self { level, plan, ref shared, ref methods, .. } = *self;
        let (len, steps) = (plan.len, plan.rows.inner.strides);
        let block = |line, address: usize, len, step: isize| Block {
            first: Line { address: address as u64, ..line },
            len,
            step: step as i64,
            lines: count,
        };
        let results = if plan.function == Function::LogSumExp { 1 } else { len };
        let from = block(plan.lines.input, input, len, steps[0]);
        let to = block(plan.lines.output, output, results, steps[1]);
        let in_place =
            |address, step| Rows { first: std::ptr::with_exposed_provenance_mut(address), step };
        let copied = |values: &mut Values<F>| Rows {
            first: values.as_mut_ptr(),
            step: (len * size_of::<F>()) as isize,
        };
        // SAFETY: as the caller promises. Only long rows are used in place, and short ones go from
        // one copy to another.
        unsafe {
            if let Some(in_lanes) = methods.lanes.filter(|_| count == lanes::WIDTH) {
                self.read(room, from, Access::ByColumns);
                if in_lanes(level, shared, &mut room.tile) {
                    return self.write(room, to, Access::ByColumns);
                }
            }
            if self.input != Access::InPlace {
                self.read(room, from, Access::ByRows);
            }
            let rows = if len <= LANES {
                room.swap();
                [copied(&mut room.spare), copied(&mut room.tile)]
            } else {
                let copy = copied(&mut room.tile);
                [
                    if self.input == Access::InPlace { in_place(input, steps[0]) } else { copy },
                    if self.output == Access::InPlace { in_place(output, steps[1]) } else { copy },
                ]
            };
            let notes = &mut [const { MaybeUninit::uninit() }; BATCH];
            (methods.staged)(level, shared, rows, count, (SURVEY..REST + 1, notes));
            if self.output != Access::InPlace {
                self.write(room, to, Access::ByRows);
            }
        }
    }

    /// Fills the tile, in `order`, from `rows` and their residuals. It writes the sums of those.
    ///
    /// # Safety
    ///
    /// As for [`Tiles::compute`].
    unsafe fn read(&self, room: &mut Room<F>, rows: Block, order: Access) {
        let (level, lines) = (self.level, &self.plan.lines);
        let block = if self.input == Access::ByColumns { rows.crossed() } else { rows };
        let beside = |bytes| Block {
            first: Line { address: block.first.address.wrapping_add_signed(bytes), ..block.first },
            ..block
        };
        // SAFETY: as the caller promises, and the residual and the sum are laid out like the input.
        unsafe {
            lines::read(level, block, &mut room.tile);
            if lines.to_sum != 0 {
                lines::read(level, beside(lines.to_residual), &mut room.spare);
                let values = room.tile[..block.len * block.lines].iter_mut();
                dispatch!(level, _ => values.zip(&*room.spare).for_each(|(value, &added)| *value += added));
                lines::write(level, beside(lines.to_sum), &room.tile);
                lines::read(level, beside(lines.to_sum), &mut room.tile);
            }
        }
        if order != self.input {
            room.transpose(level, block);
        }
    }

    /// Writes the tile, which is in `order`, to `rows`.
    ///
    /// # Safety
    ///
    /// As for [`Tiles::compute`].
    unsafe fn write(&self, room: &mut Room<F>, rows: Block, order: Access) {
        let block = if self.output == Access::ByColumns { rows.crossed() } else { rows };
        if order != self.output && rows.len > 1 {
            room.transpose(self.level, block.crossed());
        }
        // SAFETY: as the caller promises.
        unsafe { lines::write(self.level, block, &room.tile) }
    }
}
