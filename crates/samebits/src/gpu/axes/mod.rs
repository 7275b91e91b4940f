//! Choosing and launching the kernels of a reduction over some axes.

mod geometry;
mod redo;

use geometry::Geometry;
use redo::Redo;
use samebits_core::statistic::{Estimator, Terms};
use samebits_core::{Cast, Format, Overflow, Widener};
use samebits_kernels::launch::axes::{
    self as kernels, Along, Choosing, Doubts, Estimating, Family, Sink, WrappingInto,
};

use super::{Launcher, Scratch, width};
use crate::reduce::{AxesPlan, Precision, Task};
use crate::{DType, Result};

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &AxesPlan) -> Result<()> {
    let (call, size) = (Call { launcher, plan }, plan.output_size);
    match plan.task {
        Task::Best { ranking, initial } => {
            call.run(kernels::BEST, None, |_| Choosing { ranking, initial, size })
        }
        Task::BestIndex { ranking } => {
            call.run(kernels::BEST_INDEX, None, |_| Choosing { ranking, initial: 0, size })
        }
        Task::Wrapping { wrapping, terms } => {
            let families = if terms == Terms::Values {
                kernels::WRAPPING_SUM
            } else {
                kernels::WRAPPING_PRODUCTS
            };
            call.run(families, None, |_| WrappingInto { wrapping, size })
        }
        Task::Statistic { formula, precision, sink } => {
            let families = match (precision, formula.terms) {
                (Precision::Rough, Terms::Values) if formula.skips_nan => kernels::ROUGH_NANSUM,
                (Precision::Rough, Terms::Values) => kernels::ROUGH_SUM,
                (Precision::Rough, Terms::Products) if plan.has_one_input() => {
                    kernels::ROUGH_SQUARES
                }
                (Precision::Rough, Terms::Products) => kernels::ROUGH_PRODUCTS,
                (Precision::Rough, Terms::Deviations) => kernels::ROUGH_MOMENTS,
                (Precision::Fine, Terms::Values) => kernels::FINE_SUM,
                (Precision::Fine, Terms::Products) => kernels::FINE_PRODUCTS,
                (Precision::Fine, Terms::Deviations) => kernels::FINE_MOMENTS,
            };
            let redo =
                (sink != Sink::Guess).then(|| Redo::new(plan, &formula, sink == Sink::Record));
            call.run(families, redo, |depth| Estimating {
                estimator: Estimator::new(&formula, depth),
                sink,
                cast: Cast::new(formula.input, Format::F64, Overflow::NonFinite),
                widener: Widener::new(
                    plan.input.format().filter(|format| format.bits() <= 8).unwrap_or(Format::F16),
                ),
                is_bf16: plan.input == DType::BF16,
            })
        }
    }
}

/// Exists only inside [`run`], whose caller vouches for the plan.
struct Call<'a, L> {
    launcher: &'a L,
    plan: &'a AxesPlan,
}

impl<L: Launcher> Call<'_, L> {
    /// `operation` is given the most additions between a term and its total.
    fn run<O: Copy + 'static>(
        &self,
        families: &[Family<O>],
        redo: Option<Redo>,
        operation: impl FnOnce(u64) -> O,
    ) -> Result<()> {
        let Self { launcher, plan } = *self;
        let family = &families[width(plan.input.size())];
        let wide = family.wide.as_ref().filter(|_| geometry::suits_wide(plan));
        let kernel = wide.unwrap_or(&family.single);
        let Geometry { slices, fast, run, teams, blocks, depth, partial_bytes } =
            Geometry::new(plan, wide.is_some(), || launcher.resident_blocks(kernel))?;

        let scratch_bytes = partial_bytes + redo.as_ref().map_or(0, Redo::scratch_bytes);
        let scratch = (scratch_bytes > 0).then(|| launcher.scratch(scratch_bytes)).transpose()?;
        let workspace =
            (teams.splits > 1 || redo.is_some()).then(|| launcher.workspace()).transpose()?;
        let [partials, workspace] =
            [&scratch, &workspace].map(|memory| memory.as_ref().map_or(0, Scratch::address));
        let redo = redo
            .map(|redo| redo.launch(launcher, plan, workspace, partials + partial_bytes as u64))
            .transpose()?;
        let doubts = redo.as_ref().map_or_else(Doubts::default, |redo| redo.parameter.doubts);
        let parameter = Along {
            operation: operation(depth),
            run,
            teams,
            partials,
            workspace,
            doubts,
            slices,
            fast,
        };
        // SAFETY: the slices cover the plan's arrays exactly, and the rest was just provided.
        unsafe {
            launcher.launch(kernel, blocks, &parameter)?;
            redo.map_or(Ok(()), |redo| launcher.launch(&redo.kernel, redo.blocks, &redo.parameter))
        }
    }
}
