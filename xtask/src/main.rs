//! The project's tasks: `cargo xtask --help`.

mod bench;
mod kernels;
mod ptx;
mod python;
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
        Task::Bench { arguments } => bench::run(&shell, &arguments),
        Task::Kernels { check: true } => kernels::check(),
        Task::Kernels { check: false } => kernels::write(),
    }
}
