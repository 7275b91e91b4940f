//! Choosing and launching the kernels of an elementwise operation.

use samebits_core::{Encoding, Format, Order};
use samebits_kernels::launch::map::{self as kernels, Dense, Family, Input, Map, Picking, Strided};
use samebits_kernels::launch::{Kernel, PACKET_BYTES};

use super::{Launcher, MAX_GRID, reduce, strands, width};
use crate::Result;
use crate::elementwise::{MapOperation, MapPlan};

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub unsafe fn run(launcher: &impl Launcher, plan: &MapPlan) -> Result<()> {
    let compute = |veto| {
        if !plan.overlaps {
            return Call { launcher, plan, veto }.run();
        }
        let scratch = launcher.scratch(plan.staging_bytes())?;
        plan.stages(scratch.address() as usize)
            .iter()
            .try_for_each(|plan| Call { launcher, plan, veto }.run())
    };
    let Some(check) = &plan.nan_check else { return compute(0) };
    // The finding stays on the GPU, so that a graph's replay leaves the output alone too.
    let found = launcher.scratch(1)?;
    launcher.check_for_nan(plan.output, |report| {
        // SAFETY: as the caller promises, and the two addresses were just provided.
        unsafe { reduce::run_into(launcher, check, found.address(), report) }?;
        compute(found.address())
    })
}

/// Exists only inside [`run`], whose caller vouches for the plan.
struct Call<'a, L> {
    launcher: &'a L,
    plan: &'a MapPlan,
    veto: u64,
}

impl<L: Launcher> Call<'_, L> {
    fn run(&self) -> Result<()> {
        let &MapPlan { input, output, operation, constants, .. } = self.plan;
        match operation {
            _ if self.plan.walk.len() == 0 => Ok(()),
            MapOperation::Mark(search) => {
                self.choose_indexing(&kernels::MARK[width(input.size())], search)
            }
            MapOperation::Erase(search) => {
                self.choose_indexing(&kernels::ERASE[width(input.size())], search)
            }
            MapOperation::Cast(cast) => self
                .choose_indexing(&kernels::CAST[width(output.size())][width(input.size())], cast),
            MapOperation::Pick(pick) => {
                let family = match input.encoding() {
                    Encoding::Float(Format::F64) => &kernels::PICK_F64,
                    Encoding::Float(Format::F32) => &kernels::PICK_F32,
                    Encoding::Float(Format::F16) => &kernels::PICK_F16,
                    Encoding::Float(Format::BF16) => &kernels::PICK_BF16,
                    _ if input.size() == 1 && matches!(constants, [None, Some(_), Some(_)]) => {
                        &kernels::PICK_TABLE
                    }
                    Encoding::Signed(_) => &kernels::PICK_SIGNED[width(input.size())],
                    Encoding::Unsigned(_) => &kernels::PICK_UNSIGNED[width(input.size())],
                    Encoding::Float(_) | Encoding::Bool => &kernels::PICK_BYTE,
                };
                self.choose_indexing(family, Picking { pick, order: Order::new(input.encoding()) })
            }
        }
    }

    fn choose_indexing<O: Copy + 'static>(&self, family: &Family<O>, operation: O) -> Result<()> {
        let (walk, size, out_size) =
            (&self.plan.walk, self.plan.input.size(), self.plan.output.size());
        let inputs = (0..3).filter(|&input| self.plan.constants[input].is_none());
        let mut arrays = inputs.map(|input| (1 + input, size)).chain([(0, out_size)]);
        let lanes = PACKET_BYTES / size.max(out_size);
        let is_dense = |(array, size): (usize, usize)| {
            walk.inner.strides[array] == size as isize
                && walk.start[array].is_multiple_of(lanes * size)
        };
        if walk.outer.is_empty() && arrays.clone().all(is_dense) {
            let tiles = ((walk.len() / lanes) as u64).div_ceil(family.dense.block.tile());
            return self.launch(
                &family.dense,
                tiles.max(1),
                operation,
                Dense { len: walk.len() as u64 },
            );
        }
        let aligned = arrays.all(|(array, size)| {
            walk.axes()
                .fold(walk.start[array], |bits, axis| bits | axis.strides[array] as usize)
                .is_multiple_of(size)
        });
        let strands = strands(walk.inner, &walk.outer, Strided::members(aligned))?;
        let blocks = strands.count().div_ceil(family.strided.block.threads.into()).min(MAX_GRID);
        self.launch(&family.strided, blocks, operation, Strided { aligned, strands })
    }

    fn launch<I: Copy + 'static, O: Copy + 'static>(
        &self,
        kernel: &Kernel<Map<I, O>>,
        blocks: u64,
        operation: O,
        indexing: I,
    ) -> Result<()> {
        let (walk, repeat) =
            (&self.plan.walk, u64::MAX / (u64::MAX >> (64 - 8 * self.plan.input.size())));
        let inputs = std::array::from_fn(|input| match self.plan.constants[input] {
            Some(code) => Input { address: 0, constant: code * repeat },
            None => Input { address: walk.start[1 + input] as u64, constant: 0 },
        });
        let parameter =
            Map { output: walk.start[0] as u64, inputs, veto: self.veto, operation, indexing };
        // SAFETY: the indexing covers the plan's arrays exactly. A dense grid too large for its
        // `u32` would need terabytes, and the driver refuses this one.
        unsafe { self.launcher.launch(kernel, blocks.try_into().unwrap_or(u32::MAX), &parameter) }
    }
}
