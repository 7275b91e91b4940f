//! The row functions. A thread copies each row to the working type, where the recipe replaces it.

mod lines;
mod vectors;

use fearless_simd::{Level, dispatch};
use samebits_core::rows::{Float, LayerNorm, LogSoftmax, Recipe, RmsNorm, Settings, Softmax, Unit};
use samebits_kernels::launch::rows::Line;
pub use vectors::Host;
use vectors::{VectorRow, Vectors};

use super::{Cpu, pieces};
use crate::Result;
use crate::rows::{Function, RowsPlan};

/// An element takes as long as moving this many bytes, and a row as long as this many more elements.
const BYTES_PER_ELEMENT: usize = 16;
const ELEMENTS_PER_ROW: usize = 128;

/// # Safety
///
/// The plan's arrays must be host memory.
pub unsafe fn run(cpu: Cpu, plan: &RowsPlan) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe { if plan.is_wide { run_in::<f64>(cpu, plan) } else { run_in::<f32>(cpu, plan) } }
}

#[inline(never)]
fn compute<R: Recipe, F: Float>(level: Level, row: &mut VectorRow<F>, settings: &Settings)
where
    Host: Unit<F>,
{
    dispatch!(level, _ => R::run(row, settings));
}

/// # Safety
///
/// As for [`run`].
unsafe fn run_in<F: Float>(cpu: Cpu, plan: &RowsPlan) -> Result<()>
where
    Host: Unit<F>,
{
    let (level, settings, lines) = (cpu.simd.level(), plan.settings(), plan.lines);
    let compute = match plan.function {
        Function::Softmax => compute::<Softmax, F>,
        Function::LogSoftmax | Function::LogSumExp => compute::<LogSoftmax, F>,
        Function::RmsNorm => compute::<RmsNorm<false>, F>,
        Function::RoundedRmsNorm => compute::<RmsNorm<true>, F>,
        Function::LayerNorm => compute::<LayerNorm, F>,
    };
    let vector = |line: Line| -> Result<_> {
        let mut vectors = Vectors::new(plan.len)?;
        // SAFETY: as the caller promises.
        unsafe { lines::read(level, line, vectors.values()) };
        Ok(vectors)
    };
    let [weight, bias] = [lines.weight, lines.bias]
        .map(|line| (line.address != 0).then(|| vector(line)).transpose());
    let (weight, bias) = (weight?, bias?);

    // All threads' memory is taken first, so that an error leaves the outputs alone.
    let bytes = (plan.len + ELEMENTS_PER_ROW) * BYTES_PER_ELEMENT;
    let threads =
        pieces::threads_for(cpu, plan.rows.len().saturating_mul(bytes)).min(plan.rows.len());
    let room = || {
        Ok([
            Vectors::<F>::new(plan.len)?,
            Vectors::new(if lines.to_sum == 0 { 0 } else { plan.len })?,
        ])
    };
    let rooms = std::sync::Mutex::new((0..threads).map(|_| room()).collect::<Result<Vec<_>>>()?);

    let one_row = |[row, residual]: &mut [Vectors<F>; 2], [input, output]: [usize; 2]| {
        let beside =
            |bytes: i64| Line { address: (input as u64).wrapping_add_signed(bytes), ..lines.input };
        // SAFETY: as the caller promises, and no other thread has this row.
        unsafe {
            lines::read(level, beside(0), row.values());
            if lines.to_sum != 0 {
                lines::read(level, beside(lines.to_residual), residual.values());
                dispatch!(level, _ => for (value, &added) in row.values().iter_mut().zip(&*residual.values()) {
                    *value = *value + added;
                });
                lines::write(level, beside(lines.to_sum), row.values());
                lines::read(level, beside(lines.to_sum), row.values());
            }
            compute(
                level,
                &mut VectorRow { row, weight: weight.as_ref(), bias: bias.as_ref() },
                &settings,
            );
            let results = if settings.is_logsumexp { row.first() } else { row.values() };
            lines::write(level, Line { address: output as u64, ..lines.output }, results);
        }
    };
    pieces::fold(
        Cpu { threads, ..cpu },
        plan.rows.len(),
        bytes,
        || rooms.lock().expect("no thread panics").pop().expect("there is room for each thread"),
        |room, rows| {
            plan.rows.for_each_run(rows, |first, count| {
                (0..count).for_each(|row| {
                    one_row(room, crate::walk::advance(first, plan.rows.inner.strides, row))
                });
            });
        },
        |_, _| (),
    );
    Ok(())
}
