//! The subcommands.

mod diff;
mod stats;
mod verify;

use anyhow::Result;
use samebits::Cpu;

use crate::arguments::{Arguments, Command};
use crate::output::print;

/// Whether everything was the same.
pub fn run(&Arguments { ref command, json, cpu }: &Arguments) -> Result<bool> {
    let cpu = cpu.unwrap_or_else(Cpu::current);
    match command {
        Command::Stats { paths, selection } => {
            print(&stats::run(cpu, paths, selection)?, json).map(|()| true)
        }
        Command::Diff { a, b, ulps, selection } => {
            let report = diff::run(cpu, [a, b], selection, *ulps)?;
            print(&report, json).map(|()| report.is_same())
        }
        Command::Verify { device, filter } => {
            let verdict = verify::run(cpu, *device, filter)?;
            print(&verdict, json).map(|()| verdict.same)
        }
    }
}
