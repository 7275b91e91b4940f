//! The environment variables that set up the command and the Python package.

use anyhow::{Context, Result, anyhow};
use samebits::Cpu;
use samebits::cuda::limit_ptx_target;

/// The current settings, with the thread count that `text` gives.
pub fn cpu_with_threads(text: &str) -> Result<Cpu> {
    let count = text.parse().ok().context("the thread count must be a positive integer")?;
    Ok(Cpu::current().with_threads(count)?)
}

/// Makes the process's settings those that its variables ask for.
pub fn apply_environment() -> Result<()> {
    apply("SAMEBITS_NUM_THREADS", |text| cpu_with_threads(text).map(Cpu::make_current))?;
    apply("SAMEBITS_SIMD", |text| {
        Cpu::current().with_simd(text.parse()?)?.make_current();
        Ok(())
    })?;
    apply("SAMEBITS_PTX_TARGET", |text| Ok(text.parse().map(limit_ptx_target)?))
}

/// An empty variable counts as unset.
fn apply(name: &str, set: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    match std::env::var_os(name).unwrap_or_default().to_string_lossy().trim() {
        "" => Ok(()),
        text => set(text).map_err(|error| anyhow!("{name} is '{}': {error}", text.escape_debug())),
    }
}
