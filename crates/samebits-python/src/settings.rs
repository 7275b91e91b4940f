//! The process's settings. None changes a result.

use pyo3::exceptions::{PyOverflowError, PyValueError};
use pyo3::prelude::*;
use samebits::Cpu;
use samebits::cpu::Simd;

use crate::errors::OrRaise;

/// The most threads that a CPU call uses.
#[pyfunction]
pub fn get_num_threads() -> usize {
    Cpu::current().threads()
}

/// Lets CPU calls use at most `count` threads.
#[pyfunction]
pub fn set_num_threads(count: &Bound<'_, PyAny>) -> PyResult<()> {
    let count = count.extract().map_err(|error: PyErr| {
        match error.is_instance_of::<PyOverflowError>(count.py()) {
            true => PyValueError::new_err(format!("the thread count cannot be {count}")),
            false => error,
        }
    })?;
    Cpu::current().with_threads(count).map(Cpu::make_current).or_raise()
}

/// The SIMD levels of this CPU, narrowest first.
#[pyfunction]
pub fn simd_levels() -> Vec<&'static str> {
    Simd::available().map(Simd::name).collect()
}

/// The SIMD level in use.
#[pyfunction]
pub fn get_simd() -> &'static str {
    Cpu::current().simd().name()
}

/// Makes CPU calls use `level`, one of `simd_levels()`.
#[pyfunction]
pub fn set_simd(level: &str) -> PyResult<()> {
    level.parse().and_then(|simd| Cpu::current().with_simd(simd)).map(Cpu::make_current).or_raise()
}

/// The number of NVIDIA GPUs, which is 0 without a working driver.
#[pyfunction]
pub fn gpu_count() -> usize {
    samebits::cuda::gpu_count()
}

/// Makes GPU calls use kernels built for no later generation than `target`, such as "sm_75".
#[pyfunction]
pub fn limit_ptx_target(target: &str) -> PyResult<()> {
    target.parse().map(samebits::cuda::limit_ptx_target).or_raise()
}

/// Makes the settings those that the environment variables ask for.
#[pyfunction(name = "_apply_environment")]
pub fn apply_environment() -> PyResult<()> {
    samebits_cli::apply_environment().map_err(|error| PyValueError::new_err(error.to_string()))
}
