//! Launching the kernels that quantize and dequantize.

use samebits_core::BlockFormat;
use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::blocks::{self as kernels, Blocks, Rows};

use super::{Launcher, strands, width};
use crate::Result;
use crate::quantize::{BlocksPlan, Direction};

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &BlocksPlan) -> Result<()> {
    let width = width(plan.size);
    // SAFETY: as the caller promises.
    unsafe {
        match (plan.direction, plan.format) {
            _ if plan.walk.len() == 0 => Ok(()),
            (Direction::Quantize(quantizer), BlockFormat::Nvfp4) => {
                launch(launcher, plan, &kernels::QUANTIZE_NVFP4[width], quantizer)
            }
            (Direction::Quantize(quantizer), _) => {
                launch(launcher, plan, &kernels::QUANTIZE_MX[width], quantizer)
            }
            (Direction::Dequantize(dequantizer), BlockFormat::Nvfp4) => {
                launch(launcher, plan, &kernels::DEQUANTIZE_NVFP4[width], dequantizer)
            }
            (Direction::Dequantize(dequantizer), _) => {
                launch(launcher, plan, &kernels::DEQUANTIZE_MX[width], dequantizer)
            }
        }
    }
}

/// A thread's set-up costs about as much as a run, so it takes up to this many.
const RUNS_PER_THREAD: u64 = 8;

/// # Safety
///
/// As for [`run`].
unsafe fn launch<O: Copy + 'static>(
    launcher: &impl Launcher,
    plan: &BlocksPlan,
    kernel: &Kernel<Blocks<O>>,
    operation: O,
) -> Result<()> {
    let [values, data, scales, first_column] = plan.walk.start.map(|address| address as u64);
    let parameter = Blocks {
        operation,
        values: Rows { address: values, step: plan.steps[0] as i64 },
        data: Rows { address: data, step: plan.steps[1] as i64 },
        scales: Rows { address: scales, step: plan.steps[2] as i64 },
        tensor_scale: plan.tensor_scale.unwrap_or(0) as u64,
        row_len: (plan.row_len as u64 - first_column) as i64,
        strands: strands(plan.walk.inner, &plan.walk.outer, 1)?,
    };
    let most = parameter.strands.count().div_ceil(kernel.block.threads.into());
    let grid = (most / RUNS_PER_THREAD)
        .max(launcher.resident_blocks(kernel)?.into())
        .min(most)
        .min(super::MAX_GRID);
    // SAFETY: the strands cover the plan's runs exactly.
    unsafe { launcher.launch(kernel, grid as u32, &parameter) }
}
