//! Launching one rank's side of an all-reduce.

use samebits_core::statistic::{Estimator, Formula, Terms};
use samebits_core::{Cast, Format, Order, Overflow, Rule};
use samebits_kernels::launch::exchange::{ALL_REDUCE, AllReduce, Combining};
use samebits_kernels::launch::map::ERASE;

use super::{Launcher, width};
use crate::exchange::ExchangePlan;
use crate::{Reduction, Result};

/// Loads every kernel that an all-reduce may need, since loading one can wait for those that run.
/// Returns how many blocks of an exchange run at once.
pub fn prepare(launcher: &impl Launcher) -> Result<u32> {
    for copy in &ERASE {
        launcher.resident_blocks(&copy.dense)?;
        launcher.resident_blocks(&copy.strided)?;
    }
    ALL_REDUCE
        .iter()
        .flatten()
        .try_fold(u32::MAX, |least, kernel| Ok(least.min(launcher.resident_blocks(kernel)?)))
}

/// # Safety
///
/// The plan's arrays, workspaces and status must be in the launcher's reach.
pub unsafe fn run(launcher: &impl Launcher, plan: &ExchangePlan) -> Result<()> {
    let (dtype, reduction) = (plan.collective.dtype(), plan.collective.reduction());
    let (encoding, ranks) = (dtype.encoding(), plan.exchange.geometry.ranks.into());
    let formula = Formula {
        averages: reduction == Reduction::Mean,
        ..Formula::new(Terms::Values, encoding, encoding, ranks)
    };
    let parameter = AllReduce {
        exchange: plan.exchange,
        input: plan.input as u64,
        output: plan.output as u64,
        combining: match reduction {
            Reduction::Min => Combining::Choose(Rule::MINIMUM),
            Reduction::Max => Combining::Choose(Rule::MAXIMUM),
            _ if dtype.format().is_none() => Combining::Wrap,
            _ => Combining::Round,
        },
        order: Order::new(encoding),
        cast: Cast::new(encoding, Format::F64, Overflow::NonFinite),
        estimator: Estimator::new(&formula, ranks),
        workspaces: plan.workspaces,
    };
    let kernel = &ALL_REDUCE[width(dtype.size())][usize::from(plan.exchange.schedule.is_one_shot)];
    // SAFETY: as the caller promises.
    unsafe { launcher.launch(kernel, plan.exchange.schedule.channels, &parameter) }
}
