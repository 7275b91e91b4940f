//! Kernels that quantize and dequantize. A thread takes a whole [run](samebits_core::RUN) of elements.

use samebits_core::{Dequantizer, Quantizer};

use super::{Block, Kernel, Strands, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::blocks as body;

/// An array whose rows are cut into blocks.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Rows {
    /// The address that offsets count from.
    pub address: u64,
    /// The bytes from one element of a row to the next.
    pub step: i64,
}

/// The parameter of these kernels.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Blocks<Operation> {
    /// What to compute.
    pub operation: Operation,
    /// The unquantized elements.
    pub values: Rows,
    /// The bytes of element codes.
    pub data: Rows,
    /// The blocks' scales.
    pub scales: Rows,
    /// The address of NVFP4's tensor scale, which need not be aligned.
    pub tensor_scale: u64,
    /// The number of elements in a row, less the column that offsets count from.
    pub row_len: i64,
    /// For each run, one to a strand: its offset in the values, the data and the scales, and its
    /// first column. Where all runs are full, that may be 0 throughout.
    pub strands: Strands<4>,
}

/// Dequantizing keeps the value of each element code in shared memory.
pub(crate) const BLOCK: Block = Block { threads: 128, loads: 1, shared_bytes: 256 * 4 };

macro_rules! by_width {
    ($name:literal, $operation:ty, $body:ident, $len:literal) => {
        [
            kernel!(concat!($name, "8"), Blocks<$operation>, BLOCK, body::$body::<u8, $len>),
            kernel!(concat!($name, "16"), Blocks<$operation>, BLOCK, body::$body::<u16, $len>),
            kernel!(concat!($name, "32"), Blocks<$operation>, BLOCK, body::$body::<u32, $len>),
            kernel!(concat!($name, "64"), Blocks<$operation>, BLOCK, body::$body::<u64, $len>),
        ]
    };
}

/// Quantizes values of 1, 2, 4 or 8 bytes to an MX format.
pub const QUANTIZE_MX: [Kernel<Blocks<Quantizer>>; 4] =
    by_width!("quantize_mx_", Quantizer, quantize, 32);
/// Likewise to NVFP4.
pub const QUANTIZE_NVFP4: [Kernel<Blocks<Quantizer>>; 4] =
    by_width!("quantize_nvfp4_", Quantizer, quantize, 16);
/// Dequantizes an MX format to values of 1, 2, 4 or 8 bytes.
pub const DEQUANTIZE_MX: [Kernel<Blocks<Dequantizer>>; 4] =
    by_width!("dequantize_mx_", Dequantizer, dequantize, 32);
/// Likewise NVFP4.
pub const DEQUANTIZE_NVFP4: [Kernel<Blocks<Dequantizer>>; 4] =
    by_width!("dequantize_nvfp4_", Dequantizer, dequantize, 16);
