//! Choosing and launching the kernels of a reduction over some axes.

mod geometry;
mod loads;
mod redo;

use geometry::Geometry;
use redo::Redo;
use samebits_core::statistic::{Estimator, Formula, Terms};
use samebits_core::{Cast, Format, Overflow, Widener};
use samebits_kernels::launch::axes::{
    self as kernels, Along, Choosing, Doubts, Estimating, Family, Sink, WrappingInto,
};

use samebits_kernels::launch::workspace::WORKSPACE_BYTES;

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
            let is_f64 = plan.input == DType::F64;
            let families = match (precision, formula.terms) {
                (Precision::Rough, Terms::Values) if formula.skips_nan => kernels::ROUGH_NANSUM,
                (Precision::Rough, Terms::Values) => kernels::ROUGH_SUM,
                (Precision::Rough, Terms::Products) if plan.has_one_input() => {
                    kernels::ROUGH_SQUARES
                }
                (Precision::Rough, Terms::Products) => kernels::ROUGH_PRODUCTS,
                (Precision::Rough, Terms::Deviations) => kernels::ROUGH_MOMENTS,
                (_, Terms::Values) if is_f64 => kernels::F64_SUM,
                (_, Terms::Products) if is_f64 && plan.has_one_input() => kernels::F64_SQUARES,
                (_, Terms::Products) if is_f64 => kernels::F64_PRODUCTS,
                (_, Terms::Deviations) if is_f64 => kernels::F64_MOMENTS,
                (Precision::Fine, Terms::Values) => kernels::FINE_SUM,
                (Precision::Fine, Terms::Products) => kernels::FINE_PRODUCTS,
                (Precision::Fine, Terms::Deviations) => kernels::FINE_MOMENTS,
            };
            let redo =
                (sink != Sink::Guess).then(|| Redo::new(plan, &formula, sink == Sink::Record));
            call.run(families, redo, |depth| estimating(plan.input, &formula, sink, depth))
        }
    }
}

/// `depth` is the most additions between a term and its total.
pub fn estimating(input: DType, formula: &Formula, sink: Sink, depth: u64) -> Estimating {
    let narrow = input.format().filter(|format| format.bits() <= 8).unwrap_or(Format::F16);
    Estimating {
        estimator: Estimator::new(formula, depth),
        sink,
        cast: Cast::new(formula.input, Format::F64, Overflow::NonFinite),
        widener: Widener::new(narrow),
        is_bf16: input == DType::BF16,
        gives_bf16: formula.output == DType::BF16.encoding(),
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
        let family = &families[width(plan.input.size()).min(families.len() - 1)];
        let (kernel, Geometry { slices, fast, run, teams, blocks, depth, partial_bytes }) =
            geometry::choose(launcher, plan, family)?;

        let room = partial_bytes + redo.as_ref().map_or(0, Redo::scratch_bytes);
        let memory =
            (teams.splits > 1 || redo.is_some()).then(|| launcher.workspace(room)).transpose()?;
        let workspace = memory.as_ref().map_or(0, Scratch::address);
        let partials = workspace + WORKSPACE_BYTES as u64;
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
