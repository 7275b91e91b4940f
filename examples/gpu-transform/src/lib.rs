//! Two GPU kernels with terms of their own, made from the reductions of `samebits-kernels`.
//!
//! `cargo xtask kernels` compiles this to `kernels.ptx`, and `tests/launch.rs` runs it.

#![no_std]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, asm_experimental_arch))]

#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
mod device;

use samebits_kernels::declare_kernel;
use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::reduce::{Dense, EXTREME_BLOCK, F32_BLOCK, Reduce, Then};
use samebits_kernels::samebits_core::Finish;

/// The `f32` distance of an element from a target.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Distance {
    /// The target.
    pub from: f32,
}

/// The exact sum or mean of the distances of `f32` elements.
pub const TOTAL_DISTANCE: Kernel<Reduce<Dense, Then<Distance, Finish>>> = declare_kernel!(
    "total_distance",
    Reduce<Dense, Then<Distance, Finish>>,
    F32_BLOCK,
    device::total_distance
);

/// How many `f32` elements are above a limit, as a `u64`.
pub const COUNT_ABOVE: Kernel<Reduce<Dense, f32>> =
    declare_kernel!("count_above", Reduce<Dense, f32>, EXTREME_BLOCK, device::count_above);
