//! Putting an array's elements in row-major order.

use std::mem::MaybeUninit;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use samebits_core::Word;

use crate::cpu::memory::{CACHE_LINE, copy_strided, prefetch, with_word};
use crate::cpu::{Cpu, map, pieces};
use crate::elementwise::MapPlan;
use crate::walk::{Axis, Walk, advance};
use crate::{Result, View, ViewMut};

/// A tile's elements along the output's fastest axis, and along the input's.
const COLUMNS: usize = 32;
const ROWS: usize = 64;
/// A tile of fewer elements costs more to find than to copy.
const SMALLEST_TILE: usize = 64;

/// Fills `out` with all elements of `x`, which must be in host memory.
pub fn gather(cpu: Cpu, x: &View, out: &mut [u8]) -> Result<()> {
    crate::device::check_places(&cpu, [("the array", x)].into_iter())?;
    let (size, out) = (x.dtype().size(), ViewMut::from_bytes(out, x.dtype())?);
    let out = out.reshape(x.layout().shape())?;
    let axes = out.view().layout().axes().zip(x.layout().strides());
    let axes = axes.map(|((size, to), &from)| Axis { size, strides: [to, from] });
    let mut walk = Walk::new([out.view().address(), x.address()], [size; 2], axes);

    // Following the output alone would fetch a cache line of a transposed input for each element.
    let (columns, step) = (walk.inner, |axis: &Axis<2>| axis.strides[1].unsigned_abs());
    let nearer = (0..walk.outer.len())
        .filter(|&axis| (1..step(&columns)).contains(&step(&walk.outer[axis])));
    let nearest = nearer.min_by_key(|&axis| step(&walk.outer[axis]));
    let tile_len = |axis: usize| walk.outer[axis].size.min(ROWS) * columns.size.min(COLUMNS);
    let Some(axis) = nearest.filter(|&axis| tile_len(axis) >= SMALLEST_TILE) else {
        // SAFETY: the plan is made from these views of host memory.
        return unsafe { map::run(cpu, &MapPlan::between(x, out.view(), false)?) };
    };

    let rows = walk.outer.remove(axis);
    let planes = Walk::in_order(walk.start, walk.outer.iter().copied());
    let (down, across) = (rows.size.div_ceil(ROWS), columns.size.div_ceil(COLUMNS));
    pieces::for_each(cpu, planes.len() * across * down, 2 * ROWS * COLUMNS * size, |tiles| {
        for tile in tiles {
            let (row, column) = (tile % down * ROWS, tile / down % across * COLUMNS);
            let (plane, _) = planes.strip(1, tile / down / across);
            let corner = advance(advance(plane, rows.strides, row), columns.strides, column);
            let rows = Axis { size: ROWS.min(rows.size - row), ..rows };
            let columns = Axis { size: COLUMNS.min(columns.size - column), ..columns };
            // SAFETY: the tile is inside both views, and only this thread has it.
            with_word!(size, W => unsafe { transpose::<W>(corner, rows, columns) });
        }
    });
    Ok(())
}

/// Copies a tile by way of the stack, where its lines cannot evict each other.
///
/// # Safety
///
/// The elements must be writable in the first array, where a row's are adjacent, and readable in the
/// second. There must be at most [`ROWS`] rows and [`COLUMNS`] columns.
#[inline(never)]
unsafe fn transpose<W: Word>(corner: [usize; 2], rows: Axis<2>, columns: Axis<2>) {
    let mut room = [[MaybeUninit::<W>::uninit(); ROWS]; COLUMNS];
    let (tile, size) = (room.as_mut_ptr().cast::<W>(), W::BYTES as isize);
    // SAFETY: as the caller promises; the second loop reads only the slots that the first wrote.
    unsafe {
        for column in 0..columns.size {
            let [_, from] = advance(corner, columns.strides, column);
            let (from, to) = (with_exposed_provenance::<W>(from), tile.add(column * ROWS));
            // The hardware does not foresee the jump to the next tile's columns.
            let ahead = from
                .cast::<u8>()
                .wrapping_offset(columns.strides[1].wrapping_mul(COLUMNS as isize));
            (0..rows.size * W::BYTES)
                .step_by(CACHE_LINE)
                .for_each(|byte| prefetch(ahead.wrapping_add(byte)));
            // Constant steps and lengths get SIMD or unrolled loops.
            match (rows.strides[1] == size, rows.size) {
                (true, ROWS) => copy_strided(from, size, to, size, ROWS),
                _ => copy_strided(from, rows.strides[1], to, size, rows.size),
            }
        }
        for row in 0..rows.size {
            let [to, _] = advance(corner, rows.strides, row);
            let (from, to, step) =
                (tile.add(row), with_exposed_provenance_mut(to), ROWS as isize * size);
            match columns.size {
                COLUMNS => copy_strided(from, step, to, size, COLUMNS),
                len => copy_strided(from, step, to, size, len),
            }
        }
    }
}
