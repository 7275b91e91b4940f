//! The row functions. A thread copies each row to the working type, where the recipe replaces it.

mod lines;
mod vectors;

use std::marker::PhantomData;

use fearless_simd::{Level, SimdFloatElement, dispatch};
use samebits_core::rows::{Float, LayerNorm, LogSoftmax, Recipe, RmsNorm, Settings, Softmax, Unit};
use samebits_kernels::launch::rows::{Line, Storage};
pub use vectors::Host;
use vectors::{LANES, VectorRow, Vectors};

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
fn compute<R: Recipe, F: Float + SimdFloatElement>(
    level: Level,
    (row, source): (&mut Vectors<F>, Option<&[F]>),
    [weight, bias]: &[Vectors<F>; 2],
    settings: &Settings,
) where
    Host: Unit<F>,
{
    dispatch!(level, simd => R::run(&mut VectorRow { simd, row, source, weight, bias, recipe: PhantomData::<R> }, settings));
}

/// # Safety
///
/// As for [`run`].
unsafe fn run_in<F: Float + SimdFloatElement>(cpu: Cpu, plan: &RowsPlan) -> Result<()>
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
    let vector = |is_taken: bool, line: Line, absent: f64| -> Result<_> {
        let mut vectors = Vectors::new(if is_taken { plan.len } else { 0 }, F::of(absent))?;
        if line.address != 0 {
            // SAFETY: as the caller promises.
            unsafe { lines::read(level, line, vectors.values()) };
        }
        Ok(vectors)
    };
    let has_bias = plan.function == Function::LayerNorm;
    let affine =
        [vector(plan.function.is_norm(), lines.weight, 1.0)?, vector(has_bias, lines.bias, -0.0)?];

    // All threads' memory is taken first, so that an error leaves the outputs alone.
    let bytes = (plan.len + ELEMENTS_PER_ROW) * BYTES_PER_ELEMENT;
    let threads =
        pieces::threads_for(cpu, plan.rows.len().saturating_mul(bytes)).min(plan.rows.len());
    let zeros = |len| Vectors::new(len, F::of(0.0));
    let room = || Ok([zeros(plan.len)?, zeros(if lines.to_sum == 0 { 0 } else { plan.len })?]);
    let rooms = std::sync::Mutex::new((0..threads).map(|_| room()).collect::<Result<Vec<_>>>()?);

    let is_read_in_place = Storage::of(F::FORMAT) == Some(lines.input.storage)
        && lines.input.stride == size_of::<F>() as i64
        && lines.to_sum == 0
        && plan.len > 0
        && plan.len.is_multiple_of(LANES);
    let one_row = |[row, residual]: &mut [Vectors<F>; 2], [input, output]: [usize; 2]| {
        let beside =
            |bytes: i64| Line { address: (input as u64).wrapping_add_signed(bytes), ..lines.input };
        // SAFETY: as the caller promises, and no other thread has this row.
        unsafe {
            let source = is_read_in_place.then(|| {
                std::slice::from_raw_parts(std::ptr::with_exposed_provenance(input), plan.len)
            });
            if source.is_none() {
                lines::read(level, beside(0), row.values());
            }
            if lines.to_sum != 0 {
                lines::read(level, beside(lines.to_residual), residual.values());
                dispatch!(level, _ => for (value, &added) in row.values().iter_mut().zip(&*residual.values()) {
                    *value += added;
                });
                lines::write(level, beside(lines.to_sum), row.values());
                lines::read(level, beside(lines.to_sum), row.values());
            }
            compute(level, (row, source), &affine, &settings);
            let results = if settings.is_logsumexp { &[row.single][..] } else { row.values() };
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
