//! The project's tasks: `cargo xtask --help`.

mod kernels;
mod ptx;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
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
        Task::Kernels { check: true } => kernels::check(),
        Task::Kernels { check: false } => kernels::write(),
    }
}
