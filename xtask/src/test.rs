//! All tests, Rust and Python.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{python, sass};

pub fn has_gpu(shell: &Shell) -> bool {
    cmd!(shell, "nvidia-smi --list-gpus")
        .quiet()
        .ignore_stderr()
        .read()
        .is_ok_and(|gpus| gpus.contains("GPU 0"))
}

pub fn run(shell: &Shell) -> Result<()> {
    let gpu_tests = has_gpu(shell).then_some("--include-ignored");
    let python = std::thread::scope(|scope| {
        // The download takes minutes, and little of a core.
        let own = shell.clone();
        let installing = scope.spawn(move || python::environment(&own, &["test", "sass"]));
        cmd!(shell, "cargo test --workspace --features samebits-python/wheel -- {gpu_tests...}")
            .run()?;
        installing.join().expect("an installation does not panic")
    })?;
    sass::check_spills(shell)?;
    // With the profile and the features of the Rust tests, this links their build of samebits.
    python::install_wheel(
        shell,
        &python,
        &["--features=wheel,samebits/emulator,samebits/ndarray"],
    )?;
    // Tests of large arrays and of ranks need a GPU to themselves.
    let workers = if gpu_tests.is_none() { "2" } else { "0" };
    cmd!(shell, "{python} -m pytest --quiet --numprocesses {workers} --dist worksteal").run()?;
    if gpu_tests.is_none() {
        println!("No GPU was found, so the tests that need one were skipped.");
    }
    Ok(())
}
