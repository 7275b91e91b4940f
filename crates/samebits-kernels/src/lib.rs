//! The GPU kernels of samebits.
//!
//! `cargo xtask kernels` compiles this crate to the PTX that the `samebits` crate embeds. An
//! ordinary build holds only [`launch`]: each kernel's name, shape and parameters. The `emulator`
//! feature adds a host twin of the GPU that runs the same kernel code.
//!
//! Built for the GPU or with that feature, it also has the module `device`, whose warp, block and
//! grid reductions other kernels can use. For the GPU it supplies the panic handler.

#![cfg_attr(not(feature = "emulator"), no_std)]
#![cfg_attr(target_arch = "nvptx64", feature(abi_ptx, asm_experimental_arch))]

#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
pub mod device;
#[cfg(feature = "emulator")]
pub mod emulator;
pub mod launch;

pub use samebits_core;
