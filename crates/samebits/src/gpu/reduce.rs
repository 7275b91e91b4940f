//! Choosing and launching the kernel of a whole-array reduction.

use samebits_core::{Encoding, Format, Widener};
use samebits_kernels::launch::reduce::{
    self as kernels, Dense, Family, IntegerSum, NarrowSum, Output, Reduce, Strided, Unit,
};
use samebits_kernels::launch::{Kernel, PACKET_BYTES};

use super::{Launcher, strands};
use crate::Result;
use crate::reduce::{Fold, WholePlan};
use crate::walk::{Axis, Walk};

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &WholePlan) -> Result<()> {
    // SAFETY: as the caller promises.
    let call =
        |nan_report| unsafe { run_into(launcher, plan, plan.output_address as u64, nan_report) };
    let rounds_without_nan = matches!(plan.fold, Fold::Sum(_))
        && plan.output.format().is_some_and(|format| format.nan().is_none());
    if rounds_without_nan { launcher.check_for_nan(plan.output, call) } else { call(0) }
}

/// # Safety
///
/// As for [`run`], with `address` for the output; `nan_report` is as in [`Output`].
pub unsafe fn run_into(
    launcher: &impl Launcher,
    plan: &WholePlan,
    address: u64,
    nan_report: u64,
) -> Result<()> {
    Call { launcher, plan, address, nan_report }.run()
}

/// Exists only inside [`run_into`], whose caller vouches for the plan.
struct Call<'a, L> {
    launcher: &'a L,
    plan: &'a WholePlan,
    address: u64,
    nan_report: u64,
}

impl<L: Launcher> Call<'_, L> {
    fn run(&self) -> Result<()> {
        let encoding = self.plan.input.encoding();
        let width = super::width(encoding.size());
        match self.plan.fold {
            Fold::Extreme(extreme) => self.choose_source(
                [
                    &kernels::EXTREME_8,
                    &kernels::EXTREME_16,
                    &kernels::EXTREME_32,
                    &kernels::EXTREME_64,
                ][width],
                extreme,
            ),
            Fold::Search(search) => self.choose_source(
                [&kernels::SEARCH_8, &kernels::SEARCH_16, &kernels::SEARCH_32, &kernels::SEARCH_64]
                    [width],
                search,
            ),
            Fold::Sum(finish) => match encoding {
                Encoding::Float(Format::F64) => self.choose_source(&kernels::SUM_F64, finish),
                Encoding::Float(Format::F32) => self.choose_source(&kernels::SUM_F32, finish),
                Encoding::Float(Format::F16) => self.choose_source(&kernels::SUM_F16, finish),
                Encoding::Float(Format::BF16) => self.choose_source(&kernels::SUM_BF16, finish),
                Encoding::Float(format) => self.choose_source(
                    &kernels::SUM_NARROW,
                    NarrowSum { finish, widener: Widener::new(format) },
                ),
                Encoding::Bool => {
                    self.choose_source(&kernels::SUM_BOOL, IntegerSum { finish, sign: 0 })
                }
                Encoding::Signed(_) | Encoding::Unsigned(_) => {
                    let family = [
                        &kernels::SUM_INT8,
                        &kernels::SUM_INT16,
                        &kernels::SUM_INT32,
                        &kernels::SUM_INT64,
                    ][width];
                    self.choose_source(family, IntegerSum { finish, sign: encoding.sign_mask() })
                }
            },
        }
    }

    fn choose_source<O: Copy + 'static>(&self, family: &Family<O>, operation: O) -> Result<()> {
        let (walk, size) = (&self.plan.walk, self.plan.input.size());
        if let Some(source) = dense(walk, size) {
            self.launch(
                &family.dense,
                operation,
                source,
                source.packets.div_ceil(family.dense.block.tile()),
            )
        } else {
            let source = strided(walk, size)?;
            self.launch(
                &family.strided,
                operation,
                source,
                source.strands.count().div_ceil(family.strided.block.threads.into()),
            )
        }
    }

    fn launch<S: Copy + 'static, O: Copy + 'static>(
        &self,
        kernel: &Kernel<Reduce<S, O>>,
        operation: O,
        source: S,
        tiles: u64,
    ) -> Result<()> {
        let blocks = match tiles {
            0 | 1 => 1,
            _ => {
                let limit = self.launcher.resident_blocks(kernel)?.min(kernels::MAX_BLOCKS);
                tiles.min(EAGER_BLOCKS).max(tiles / 2).min(limit.into()) as u32
            }
        };
        let workspace = (blocks > 1).then(|| self.launcher.workspace(0)).transpose()?;
        let output = Output {
            address: self.address,
            workspace: workspace.as_ref().map_or(0, super::Scratch::address),
            nan_report: self.nan_report,
        };
        // SAFETY: the source covers the plan's input exactly, and the rest was just provided.
        unsafe { self.launcher.launch(kernel, blocks, &Reduce { output, operation, source }) }
    }
}

/// Every block costs a merge. Up to this many take one tile each, so that small inputs reach most
/// multiprocessors; further ones must have two.
const EAGER_BLOCKS: u64 = 128;

fn dense(walk: &Walk<1>, size: usize) -> Option<Dense> {
    let [start] = walk.start;
    let is_dense = walk.len() == 0 || (walk.is_flat(size) && start.is_multiple_of(size));
    is_dense.then(|| Dense::new(start as u64, walk.inner.size as u64, size))
}

fn strided(walk: &Walk<1>, size: usize) -> Result<Strided> {
    let ([start], mut inner) = (walk.start, walk.inner);
    let row_starts = walk.outer.iter().fold(start, |bits, axis| bits | axis.strides[0] as usize);
    let unit = if inner.strides == [size as isize]
        && (row_starts | (inner.size * size)).is_multiple_of(PACKET_BYTES)
    {
        inner = Axis { size: inner.size * size / PACKET_BYTES, strides: [PACKET_BYTES as isize] };
        Unit::Packet
    } else if (row_starts | inner.strides[0] as usize).is_multiple_of(size) {
        Unit::Element
    } else {
        Unit::Unaligned
    };
    Ok(Strided {
        address: start as u64,
        unit,
        strands: strands(inner, &walk.outer, unit.strand_members())?,
    })
}
