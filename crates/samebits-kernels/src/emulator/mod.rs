//! A host twin of the GPU, which runs each thread of a kernel as a coroutine.
//!
//! A seed decides the order of blocks, warps and lanes, so missing barriers and wrong atomics show,
//! and whether the GPU has sm_80's instructions.
//! A stray or misaligned access, or a barrier that some threads never reach, panics.

mod block;
mod memory;
pub(crate) mod thread;

pub use memory::Memory;
use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use crate::launch::Kernel;
use block::{BlockState, RunningBlock};

/// The number of blocks that run at once.
pub const RESIDENT_BLOCKS: usize = 3;

/// Runs `blocks` blocks of `kernel` to their end.
pub fn launch<P: Copy + 'static>(
    kernel: &Kernel<P>,
    blocks: u32,
    parameter: &P,
    memory: &Memory,
    seed: u64,
) {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let is_ampere = random.random();
    let (body, parameter) = (kernel.body.expect("the emulator feature is on"), *parameter);
    let body = std::rc::Rc::new(move || body(&parameter));
    let mut waiting: Vec<u32> = (0..blocks).collect();
    waiting.shuffle(&mut random);
    let mut running = Vec::new();
    loop {
        while running.len() < RESIDENT_BLOCKS {
            let Some(index) = waiting.pop() else { break };
            running.push(RunningBlock::new(
                BlockState::new(index, blocks, kernel.block, memory.clone(), is_ampere),
                body.clone(),
            ));
        }
        if running.is_empty() {
            return;
        }
        let chosen = random.random_range(..running.len());
        if !running[chosen].step(&mut random) {
            running.swap_remove(chosen);
        }
    }
}
