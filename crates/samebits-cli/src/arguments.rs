//! The command line's grammar and help.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use samebits::Cpu;

use crate::environment::cpu_with_threads;
use crate::files::VoidType;
use crate::filter::Filter;

const FILES: &str = "\
Files:
  .npy, .npz and .safetensors files; a sharded checkpoint's index file; or a folder, which stands
  for its index or else for all such files in it, and for its subfolders. Nothing is ever unpickled.";

/// Explains why tensors differ, and checks that this machine computes the bits that it should
#[derive(Parser)]
#[command(name = "samebits", bin_name = "samebits", version)]
#[command(after_help = "Exit status: 0 for the same, 1 for different, 2 for trouble.")]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON object
    #[arg(long, global = true, display_order = 10)]
    pub json: bool,
    /// Use at most this many threads [default: SAMEBITS_NUM_THREADS, or one for each core]
    #[arg(long = "threads", global = true, display_order = 10, value_name = "N")]
    #[arg(value_parser = cpu_with_threads)]
    pub cpu: Option<Cpu>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print each tensor's exact sum and mean, extremes, special values and digest
    #[command(after_help = format!("{FILES}

The sum and the mean are exact, and rounded once to float64. The minimum and the maximum leave NaN
out. The digest covers the type, the shape and the bits, and not the memory order, the byte order or
the kind of file.

Example:
  samebits stats model.safetensors --include '*.bias'"))]
    Stats {
        /// The files or folders
        #[arg(required = true, value_name = "FILE")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        selection: Selection,
    },
    /// Compare the tensors of two files bit for bit, and explain each difference
    #[command(after_help = format!("{FILES}

Exit status: 0 for the same, 1 for different, 2 for trouble.

Examples:
  samebits diff run1/ run2/ --exclude 'optimizer.*'
  samebits diff cpu.npy gpu.npy --dtype bfloat16 --ulps 1"))]
    Diff {
        /// A file or a folder
        a: PathBuf,
        /// Another, of any kind
        b: PathBuf,
        /// Accept floats that are at most N ulps apart, zeros of either sign, and any two NaNs
        #[arg(long, value_name = "N")]
        ulps: Option<u64>,
        #[command(flatten)]
        selection: Selection,
    },
    /// Run every operation on each backend here, and compare with this release's golden digests
    #[command(after_help = "\
A case is named for its operation and type, such as sum.float32.

Exit status: 0 if every digest matches, 1 if any does not, 2 for trouble.

Example:
  samebits verify --device gpu --include '*.bfloat16'")]
    Verify {
        /// Check only this kind of device, and fail if there is none [default: all that there are]
        #[arg(long)]
        device: Option<DeviceKind>,
        #[command(flatten)]
        filter: Filter,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DeviceKind {
    Cpu,
    Gpu,
}

/// Which tensors of a file are read, and how.
#[derive(Args, Clone)]
pub struct Selection {
    #[command(flatten)]
    pub filter: Filter,
    /// Read NumPy's void types, which ml_dtypes writes, as this type, such as bfloat16. Repeat it
    /// for other sizes or names
    #[arg(long = "dtype", value_name = "[PATTERN=]TYPE")]
    pub void_types: Vec<VoidType>,
}
