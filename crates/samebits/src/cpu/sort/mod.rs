//! Sorting on the CPU.

mod counting;
mod indices;
mod network;
mod quicksort;
mod row;
mod select;
mod sides;
mod tiny;
mod values;

use bytemuck::Pod;
use row::Row;
use samebits_core::{Order, Word};

use super::memory::{self, with_word};
use super::{Cpu, pieces};
use crate::Result;
use crate::sort::{GatherPlan, SortPlan};
use crate::walk::advance;

/// Memory that a thread uses for one row after another.
#[derive(Default)]
struct Room(Vec<u64>);

impl Room {
    /// `len` words that hold anything.
    fn words<K: Pod>(&mut self, len: usize) -> Result<&mut [K]> {
        let needed = len.div_ceil(size_of::<u64>() / size_of::<K>());
        if self.0.len() < needed {
            self.0 = super::zeros(needed)?;
        }
        Ok(&mut bytemuck::cast_slice_mut(&mut self.0)[..len])
    }
}

/// # Safety
///
/// The plan's input must be readable, and its outputs writable.
pub unsafe fn run(cpu: Cpu, plan: &SortPlan) -> Result<()> {
    let selects = select::is_worthwhile(plan.len, plan.kept);
    let cost =
        plan.len.saturating_mul(if selects { plan.sizes[0] } else { 32 }).saturating_add(256);
    let sort_rows = |cpu, (room, result): &mut (Room, Result<()>), rows| {
        plan.rows.for_each_run(rows, |first, count| {
            for starts in (0..count).map(|row| advance(first, plan.rows.inner.strides, row)) {
                if result.is_ok() {
                    // SAFETY: as the caller promises, and only this thread has the row.
                    *result = with_word!(plan.sizes[0], W => sort_row(cpu, &mut unsafe { Row::<W>::new(plan, starts) }, selects, room));
                }
            }
        });
    };
    let start = || (Room::default(), Ok(()));
    // Few long rows each get all threads.
    if plan.rows.len() < cpu.threads() && pieces::threads_for(cpu, cost) > 1 {
        let mut state = start();
        sort_rows(cpu, &mut state, 0..plan.rows.len());
        return state.1;
    }
    let keep_error = |own: &mut (Room, Result<()>), (_, other): (Room, Result<()>)| {
        own.1 = other.and(std::mem::replace(&mut own.1, Ok(())))
    };
    pieces::fold(
        cpu,
        plan.rows.len(),
        cost,
        start,
        |state, rows| sort_rows(cpu.alone(), state, rows),
        keep_error,
    )
    .1
}

fn sort_row<W: Word + Pod>(
    cpu: Cpu,
    row: &mut Row<W>,
    selects: bool,
    room: &mut Room,
) -> Result<()> {
    match row.plan.sizes {
        _ if selects => select::run(cpu, row)?,
        _ if row.plan.len <= tiny::LEN => tiny::run(cpu.simd().level(), row),
        [_, _, 0] if const { W::BITS <= 16 } && counting::is_worthwhile::<W>(row.plan.len) => {
            counting::run(cpu, row)
        }
        [_, _, 0] => values::run(cpu, row, room)?,
        _ if const { W::BITS <= 16 } && counting::suits_indices::<W>(cpu, row.plan.len) => {
            counting::run_with_indices(cpu, row)
        }
        _ => indices::run(cpu, row, room)?,
    }
    Ok(())
}

/// # Safety
///
/// As for [`run`], and each index must be inside its row.
pub unsafe fn gather(cpu: Cpu, plan: &GatherPlan) {
    let (walk, order) = (&plan.elements, Order::<u64>::new(plan.dtype.encoding()));
    pieces::for_each(cpu, walk.len(), memory::CACHE_LINE, |positions| {
        with_word!(plan.dtype.size(), W => walk.for_each_run(positions, |first, len| {
            for [target, row, index] in (0..len).map(|step| advance(first, walk.inner.strides, step)) {
                // SAFETY: as the caller promises.
                unsafe {
                    let [source] = advance([row], [plan.stride], memory::load(index, 8) as usize);
                    memory::store(target, W::BYTES, order.clean(memory::load(source, W::BYTES)));
                }
            }
        }));
    });
}
