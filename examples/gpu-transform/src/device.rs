//! What runs on the GPU.

use samebits_kernels::device::reduce::{self, F32Sum, Fold, Transform, Transformed};
use samebits_kernels::device::{Merge, grid};
use samebits_kernels::launch::Block;
use samebits_kernels::launch::reduce::{Dense, EXTREME_BLOCK, F32_BLOCK, Output, Reduce, Then};
use samebits_kernels::samebits_core::Finish;

use crate::Distance;

impl Transform for Distance {
    type Input = u32;
    type Output = u32;

    #[inline(always)]
    fn apply(&self, code: u32) -> u32 {
        (f32::from_bits(code) - self.from).abs().to_bits()
    }
}

/// A transform in front of a ready fold is all that an exact sum takes.
#[inline(always)]
pub fn total_distance(parameter: &Reduce<Dense, Then<Distance, Finish>>) {
    reduce::dense::<Transformed<Distance, F32Sum>, { F32_BLOCK.loads as usize }>(parameter);
}

/// A fold of one's own merges its threads through the warp, the block and the grid.
struct Count {
    limit: f32,
    above: u64,
}

impl Fold for Count {
    type Word = u32;
    type Operation = f32;
    const BLOCK: Block = EXTREME_BLOCK;

    #[inline(always)]
    fn new(&limit: &f32) -> Self {
        Self { limit, above: 0 }
    }

    #[inline(always)]
    fn add(&mut self, code: u32) {
        self.above += u64::from(f32::from_bits(code) > self.limit);
    }

    #[inline(always)]
    fn finish(self, _: &f32, output: &Output) {
        if let Some(all) =
            grid::reduce(self.above, Merge::Add, Self::BLOCK.threads, output.workspace)
        {
            output.store(8, all);
        }
    }
}

#[inline(always)]
pub fn count_above(parameter: &Reduce<Dense, f32>) {
    reduce::dense::<Count, { EXTREME_BLOCK.loads as usize }>(parameter);
}
