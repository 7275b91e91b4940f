//! Building what the benchmark harness loads, and running it.

use std::path::Path;

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::test::has_gpu;
use crate::{python, root};

/// The package that has the CUB of the speed targets, CCCL 3.6.
const CCCL: &str = "cuda-cccl==1.2.1";

pub fn run(shell: &Shell, arguments: &[String]) -> Result<()> {
    let python = python::prepare(shell, &["test", "bench"])?;
    if arguments == ["all_reduce"] {
        return Ok(cmd!(shell, "{python} bench/all_reduce.py").run()?);
    }
    let libraries = shell.create_dir(root().join("target/bench"))?;
    cmd!(shell, "cargo build --release --package samebits-bench --target-dir target").run()?;
    shell.copy_file("target/release/libsamebits_bench.so", &libraries)?;
    if has_gpu(shell) {
        build_cub_peer(shell, &python, &libraries)?;
    }
    Ok(cmd!(shell, "{python} bench/run.py {arguments...}").run()?)
}

fn build_cub_peer(shell: &Shell, python: &Path, libraries: &Path) -> Result<()> {
    let cccl = libraries.join("cccl");
    if !cccl.exists() {
        cmd!(shell, "{python} -m pip install --quiet --no-deps --target {cccl} {CCCL}").run()?;
    }
    // The second is compiled as for Turing, and runs on any later GPU through its PTX.
    for (name, architecture) in [("cub_peer", "native"), ("cub_warp_peer", "compute_75")] {
        cmd!(shell, "nvcc -std=c++20 -O3 -arch={architecture} -shared -Xcompiler -fPIC -I{cccl}/cuda/cccl/headers/include")
            .args([&format!("bench/{name}.cu"), "-o"])
            .arg(libraries.join(format!("lib{name}.so")))
            .run()
            .context("timing CUB needs nvcc")?;
    }
    Ok(())
}
