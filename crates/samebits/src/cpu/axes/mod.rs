//! Reductions over some axes on the CPU.
//!
//! Neighbouring slices make a *tile*, whose states lie side by side. Where slices are columns or
//! are short, each SIMD lane takes one slice. Long rows are spread over the lanes one at a time.

mod best;
mod bins;
mod exact;
mod fetch;
mod finish;
mod lanes;
mod rows;
mod statistic;
mod tallies;
mod tiles;
mod wrapping;

pub(super) use best::highest;
pub(super) use fetch::{Reading, store_all};
pub(super) use finish::{add_parts, round};
pub(super) use lanes::Outputs;
use samebits_core::statistic::Terms;
pub(super) use tallies::{Fpu, Vectors};

use super::Cpu;
use super::memory::with_word;
use crate::reduce::{AxesPlan, Task};

/// # Safety
///
/// The plan's inputs must be readable, and its output writable and apart from them.
pub unsafe fn run(cpu: Cpu, plan: &AxesPlan) {
    let (size, raw) = (plan.input.size(), fetch::Reading::raw(cpu, plan.input));
    // SAFETY: as the caller promises.
    unsafe {
        match plan.task {
            Task::Best { ranking, initial } if ranking.is_irregular() => {
                tiles::run(cpu, plan, raw, &best::Best::<u8, true>::new(ranking, initial))
            }
            Task::Best { ranking, initial } => {
                with_word!(size, W => tiles::run(cpu, plan, raw, &best::Best::<W>::new(ranking, initial)))
            }
            Task::BestIndex { ranking } if ranking.is_irregular() => {
                tiles::run(cpu, plan, raw, &best::BestIndex::<u8, true>::new(ranking))
            }
            Task::BestIndex { ranking } => {
                with_word!(size, W => tiles::run(cpu, plan, raw, &best::BestIndex::<W>::new(ranking)))
            }
            Task::Wrapping { wrapping, terms: Terms::Values } => {
                with_word!(size, W => tiles::run(cpu, plan, raw, &wrapping::Wrapped::<W, false>::new(wrapping)))
            }
            Task::Wrapping { wrapping, .. } => {
                with_word!(size, W => tiles::run(cpu, plan, raw, &wrapping::Wrapped::<W, true>::new(wrapping)))
            }
            Task::Statistic { ref formula, precision, sink } => {
                statistic::run(cpu, plan, formula, precision, sink)
            }
        }
    }
}
