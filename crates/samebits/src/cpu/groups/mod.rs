//! Prefixes, segments and scatters on the CPU: many results, each of its own number of terms.
//!
//! Elements become 64-bit *items* a buffer at a time, so each loop exists once for each kind of total.

mod ahead;
mod folds;
mod items;
mod places;
mod plain;
mod prefixes;
mod scatter;
mod segments;
mod shortcuts;
mod terms;
mod totals;

use folds::{Highest, Sum, Wrapped};

use super::Cpu;
use crate::Result;
use crate::reduce::Task;
use crate::scan::ScanPlan;
use crate::segments::SegmentsPlan;

/// # Safety
///
/// The plan's input must be readable, and its output writable.
pub unsafe fn scan(cpu: Cpu, plan: &ScanPlan) {
    // SAFETY: as the caller promises.
    unsafe {
        match plan.task {
            Task::Statistic { .. } => prefixes::run::<Sum>(cpu, plan),
            _ => prefixes::run::<Wrapped>(cpu, plan),
        }
    }
}

/// # Safety
///
/// As for [`scan`].
pub unsafe fn reduce(cpu: Cpu, plan: &SegmentsPlan) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        match plan.task {
            Task::Statistic { .. } => reduce_by::<Sum>(cpu, plan),
            Task::Wrapping { .. } => reduce_by::<Wrapped>(cpu, plan),
            _ => reduce_by::<Highest>(cpu, plan),
        }
    }
}

/// # Safety
///
/// As for [`scan`].
unsafe fn reduce_by<F: folds::Fold>(cpu: Cpu, plan: &SegmentsPlan) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        if scatter::suits(plan) {
            return scatter::run::<F>(cpu, plan);
        }
        segments::run::<F>(cpu, plan, &places::Grouping::new(cpu.simd().level(), plan)?);
    }
    Ok(())
}
