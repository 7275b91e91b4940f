//! What the host needs to launch each kernel. Addresses are those of device memory.

pub mod axes;
pub mod blocks;
pub mod exchange;
pub mod map;
pub mod records;
pub mod redo;
pub mod reduce;
pub mod rows;
pub mod scan;
pub mod scatter;
pub mod segments;
pub mod sort;
mod strands;
pub mod sweep;

pub mod workspace;

pub use strands::{MAX_AXES, Strand, Strands};

/// The bytes in the widest load or store of a thread. Its address must be a multiple of this.
pub const PACKET_BYTES: usize = 16;

/// How a kernel's blocks are built. No result depends on it.
#[derive(Clone, Copy, Debug)]
pub struct Block {
    /// Threads in a block, a multiple of 32.
    pub threads: u32,
    /// Loads that a thread issues before it uses the first.
    pub loads: u32,
    /// Bytes of shared memory.
    pub shared_bytes: u32,
}

impl Block {
    /// The loads that a block issues at once.
    pub const fn tile(self) -> u64 {
        self.threads as u64 * self.loads as u64
    }
}

/// A kernel whose one parameter is a `P`.
pub struct Kernel<P> {
    /// The name of the PTX entry point.
    pub name: &'static str,
    /// The shape that it must be launched with.
    pub block: Block,
    /// What the emulator runs, with that feature.
    #[doc(hidden)]
    pub body: Option<fn(&P)>,
}

impl<P> Kernel<P> {
    /// The same kernel, for one whose need of shared memory depends on its parameter.
    pub const fn with_shared_bytes(&self, shared_bytes: u32) -> Self {
        Self { block: Block { shared_bytes, ..self.block }, ..*self }
    }

    /// The same kernel, for one whose parameter gives the threads in a block.
    pub const fn with_threads(&self, threads: u32) -> Self {
        Self { block: Block { threads, ..self.block }, ..*self }
    }
}

/// Declares a [`Kernel`] and, when compiling for the GPU, its entry point. That needs the features
/// `abi_ptx` and `asm_experimental_arch`. The body is not named on a host without the emulator.
///
/// Indexing a parameter at run time would copy it to every thread's stack. So a body can take one
/// `table` field apart, which is read where it lies. A large parameter without one is all read so.
#[macro_export]
macro_rules! declare_kernel {
    ($name:expr, $($rest:tt)*) => {
        $crate::declare_kernel_if!(all(), $name, $($rest)*)
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! declare_kernel_if {
    ($has_entry:meta, $name:expr, $parameter:ty, $block:expr, $body:expr $(, $table:ident)?) => {{
        #[cfg(all(target_arch = "nvptx64", $has_entry))]
        #[unsafe(export_name = $name)]
        extern "ptx-kernel" fn entry(parameter: $parameter) {
            let address: *const $parameter;
            // SAFETY: LLVM names the first parameter so, and it lives as long as the kernel.
            let in_place = unsafe {
                core::arch::asm!(
                    concat!("cvta.param.u64 {}, ", $name, "_param_0;"),
                    out(reg64) address,
                    options(pure, nomem, nostack),
                );
                &*address
            };
            let is_copied = size_of::<$parameter>() < 512 $(|| size_of_val(&in_place.$table) > 0)?;
            $body(if is_copied { &parameter } else { in_place } $(, &in_place.$table)?)
        }
        $crate::launch::Kernel::<$parameter> {
            name: $name,
            block: $block,
            body: $crate::emulated!(|parameter| $body(parameter $(, &parameter.$table)?)),
        }
    }};
}

#[cfg(feature = "emulator")]
#[doc(hidden)]
#[macro_export]
macro_rules! emulated {
    ($body:expr) => {
        Some($body)
    };
}

#[cfg(not(feature = "emulator"))]
#[doc(hidden)]
#[macro_export]
macro_rules! emulated {
    ($body:expr) => {
        None
    };
}

/// Declares one of this crate's kernels.
macro_rules! kernel {
    ($($arguments:tt)*) => {
        $crate::declare_kernel_if!(feature = "entries", $($arguments)*)
    };
}
use kernel;
