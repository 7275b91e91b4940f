//! The `samebits` command, as a library so that the Python package can run it and share its report.

mod arguments;
mod commands;
mod environment;
mod files;
mod filter;
mod output;
mod report;
mod workers;

use std::ffi::OsString;

use clap::Parser;
pub use environment::apply_environment;
pub use output::escaped;
pub use report::{Outcome, Report, pair_names};

/// The exit statuses, which are those of `cmp`.
const SAME: u8 = 0;
const DIFFERENT: u8 = 1;
const TROUBLE: u8 = 2;

/// Runs a command line, whose first word is the program's name, and returns its exit status.
pub fn run(words: impl IntoIterator<Item = OsString>) -> u8 {
    if let Err(error) = apply_environment() {
        return trouble(error);
    }
    let arguments = match arguments::Arguments::try_parse_from(words) {
        Ok(arguments) => arguments,
        Err(usage) => {
            let _ = usage.print();
            return if usage.use_stderr() { TROUBLE } else { SAME };
        }
    };
    match commands::run(&arguments) {
        Ok(true) => SAME,
        Ok(false) => DIFFERENT,
        Err(error) => trouble(error),
    }
}

fn trouble(error: anyhow::Error) -> u8 {
    output::tell(&format!("{error:#}"));
    TROUBLE
}
