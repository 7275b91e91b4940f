//! The row functions. Neighbouring rows make a *tile*, which a thread takes through the recipe.

mod lanes;
mod lines;
mod parts;
mod stages;
mod tiles;
mod transpose;
mod unit;
mod values;
mod vectors;

use std::sync::Mutex;

use fearless_simd::Level;
use lines::Block;
use samebits_core::rows::{LayerNorm, LogSoftmax, RmsNorm, Softmax, Unit};
use samebits_kernels::launch::rows::Line;
use smallvec::SmallVec;
use stages::Shared;
use tiles::{Methods, Tiles};
pub use unit::Host;
use unit::Working;
use values::Values;
use vectors::Cut;

use super::{Cpu, pieces};
use crate::Result;
use crate::rows::{Function, RowsPlan};

/// An element takes as long as moving this many bytes, and a row as long as this many more elements.
const BYTES_PER_ELEMENT: usize = 16;
const ELEMENTS_PER_ROW: usize = 32;

/// # Safety
///
/// The plan's arrays must be host memory.
pub unsafe fn run(cpu: Cpu, plan: &RowsPlan) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe { if plan.is_wide { run_in::<f64>(cpu, plan) } else { run_in::<f32>(cpu, plan) } }
}

/// # Safety
///
/// As for [`run`].
unsafe fn run_in<F: Working>(cpu: Cpu, plan: &RowsPlan) -> Result<()>
where
    Host: Unit<F>,
{
    let (level, len) = (cpu.simd.level(), plan.len);
    let methods = match plan.function {
        Function::Softmax => Methods::of::<Softmax>(),
        Function::LogSoftmax | Function::LogSumExp => Methods::of::<LogSoftmax>(),
        Function::RmsNorm => Methods::of::<RmsNorm<false>>(),
        // The models that round so have long rows.
        Function::RoundedRmsNorm => Methods::for_long_rows::<RmsNorm<true>>(),
        Function::LayerNorm => Methods::of::<LayerNorm>(),
    };
    let (mut weight, mut bias) = (Values::NONE, Values::NONE);
    // SAFETY: as the caller promises.
    let vector = |is_taken: bool, line, absent, copy| unsafe {
        if is_taken { affine(level, line, len, F::of(absent), copy) } else { Ok(&[][..]) }
    };
    let weight = vector(plan.function.is_norm(), plan.lines.weight, 1.0, &mut weight)?;
    let bias = vector(plan.function == Function::LayerNorm, plan.lines.bias, -0.0, &mut bias)?;
    let shared = Shared { settings: plan.settings(), cut: Cut::new(len), weight, bias };
    if parts::are_worthwhile::<F>(cpu, plan) {
        // SAFETY: as the caller promises.
        return unsafe { parts::run(cpu, plan, &shared, &methods) };
    }

    let bytes = (len + ELEMENTS_PER_ROW) * BYTES_PER_ELEMENT;
    let threads = pieces::threads_for(cpu, plan.rows.len().saturating_mul(bytes));
    let tiles = Tiles::new(level, plan, shared, methods, threads);
    let (count, width) = (plan.rows.strips(tiles.width), tiles.width);
    // All threads' memory is taken first, so that an error leaves the outputs alone.
    let (threads, mut rooms) = (threads.min(count), SmallVec::<[_; 1]>::new());
    for _ in 0..threads {
        rooms.push(tiles.room()?);
    }
    let rooms = Mutex::new(rooms);
    pieces::fold(
        Cpu { threads, ..cpu },
        count,
        bytes.saturating_mul(width),
        || rooms.lock().expect("no thread panics").pop().expect("there is room for each thread"),
        |room, numbers| {
            for (starts, rows) in numbers.map(|number| plan.rows.strip(width, number)) {
                // SAFETY: as the caller promises, and no other thread has these rows.
                unsafe { tiles.compute(room, starts, rows) };
            }
        },
        |_, _| (),
    );
    Ok(())
}

/// The `len` values of a weight or a bias, in `copy` if they need one.
///
/// # Safety
///
/// Unless `first` is absent, it must have that many readable elements for as long as `copy` is lent.
unsafe fn affine<F: Working>(
    level: Level,
    first: Line,
    len: usize,
    absent: F,
    copy: &mut Values<F>,
) -> Result<&[F]> {
    // SAFETY: as the caller promises, and lines are aligned.
    unsafe {
        if first.address != 0 && lines::is_in_place::<F>(first, len) {
            let start = std::ptr::with_exposed_provenance(first.address as usize);
            return Ok(std::slice::from_raw_parts(start, len));
        }
        *copy = Values::new(len, absent)?;
        if first.address != 0 {
            lines::read(level, Block { first, len, step: 0, lines: 1 }, copy);
        }
    }
    Ok(copy)
}
