//! The Python environment of the tests and benchmarks.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::root;

/// A virtual environment with the dependency `groups` of `pyproject.toml`. It is `target/venv`
/// unless `SAMEBITS_VENV` names another. Returns its interpreter.
pub fn environment(shell: &Shell, groups: &[&str]) -> Result<PathBuf> {
    let venv =
        std::env::var_os("SAMEBITS_VENV").map_or_else(|| root().join("target/venv"), PathBuf::from);
    let python = venv.join("bin/python");
    if !python.exists() {
        cmd!(shell, "python3 -m venv {venv}")
            .run()
            .context("Python 3.11 or later is needed, with its venv module")?;
    }
    let groups = groups.iter().flat_map(|group| ["--group", group]);
    cmd!(shell, "{python} -m pip install --quiet pip>=25.1").run()?;
    cmd!(shell, "{python} -m pip install --quiet --no-compile {groups...}").run()?;
    Ok(python)
}

/// An [`environment`] that also has a new release build of the wheel.
pub fn prepare(shell: &Shell, groups: &[&str]) -> Result<PathBuf> {
    let python = environment(shell, groups)?;
    install_wheel(shell, &python, &["--release"])?;
    Ok(python)
}

/// Builds the wheel with maturin's `options`, in `target/wheels`, and installs it for `python`.
pub fn install_wheel(shell: &Shell, python: &Path, options: &[&str]) -> Result<()> {
    let wheels = root().join("target/wheels");
    shell.remove_path(&wheels)?;
    cmd!(
        shell,
        "{python} -m maturin build --quiet {options...} --interpreter {python} --out {wheels}"
    )
    .run()?;
    let wheel = shell.read_dir(wheels)?;
    cmd!(shell, "{python} -m pip install --quiet --no-deps --force-reinstall {wheel...}").run()?;
    Ok(())
}
