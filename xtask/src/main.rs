//! The project's tasks: `cargo xtask --help`.

mod bench;
#[cfg(test)]
mod codegen;
mod diff;
mod kernels;
mod ptx;
mod python;
mod sanitize;
mod sass;
mod test;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Runs all tests, Rust and Python, and those that need a GPU if there is one.
    Test,
    /// Runs the Rust suite under AddressSanitizer and, if there is a GPU, compute-sanitizer.
    Sanitize {
        /// Runs only the tests whose names have one of these.
        filters: Vec<String>,
    },
    /// Times samebits beside its peers. `-- --help` lists the harness's options.
    Bench {
        #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
        arguments: Vec<String>,
    },
    /// Compiles the GPU kernels to the PTX that the library embeds.
    Kernels {
        /// Writes nothing, and fails unless the embedded PTX is what the sources compile to.
        #[arg(long)]
        check: bool,
        /// Writes nothing, and lists the kernels whose PTX or SASS differs from that of a revision.
        #[arg(long, value_name = "REV", conflicts_with = "check")]
        diff: Option<String>,
    },
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace")
}

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(root());
    match Task::parse() {
        Task::Test => test::run(&shell),
        Task::Sanitize { filters } => sanitize::run(&shell, &filters),
        Task::Bench { arguments } => bench::run(&shell, &arguments),
        Task::Kernels { diff: Some(revision), .. } => diff::run(&shell, &revision),
        Task::Kernels { check: true, .. } => kernels::check(),
        Task::Kernels { .. } => kernels::write(),
    }
}
