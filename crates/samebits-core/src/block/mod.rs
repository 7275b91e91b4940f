//! Block quantization: a run of elements along the last axis shares one scale.

mod dequantize;
mod lane;
mod quantize;
mod tensor_scale;

pub use dequantize::Dequantizer;
pub use lane::Lane;
pub use quantize::Quantizer;
pub use tensor_scale::TensorScale;

use crate::Format;

/// Backends work on *runs* of this many elements: one MX block, or two of NVFP4.
pub const RUN: usize = 32;

/// The codes of a run's scales. MX uses only the first.
pub type RunScales = [u8; 2];

/// A block format: those of the OCP Microscaling (MX) specification, and NVFP4.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BlockFormat {
    /// 32 `float8_e4m3fn` elements to an E8M0 scale.
    Mxfp8E4M3,
    /// 32 `float8_e5m2` elements to an E8M0 scale.
    Mxfp8E5M2,
    /// 32 `float6_e2m3fn` elements, one to a byte, to an E8M0 scale.
    Mxfp6E2M3,
    /// 32 `float6_e3m2fn` elements, one to a byte, to an E8M0 scale.
    Mxfp6E3M2,
    /// 32 `float4_e2m1fn` elements, two to a byte, to an E8M0 scale.
    Mxfp4,
    /// 16 `float4_e2m1fn` elements, two to a byte, to an E4M3 scale; and a scale for the tensor.
    Nvfp4,
}

/// How a block's scale follows from its largest magnitude.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScaleRounding {
    /// For MX, and its default: the largest magnitude gets the element format's top exponent.
    Floor,
    /// For NVFP4, and its default: the nearest scale to the one that makes the largest magnitude 6.
    Nearest,
    /// The least scale at which no element clips.
    Ceil,
}

impl ScaleRounding {
    /// Every rounding.
    pub const ALL: &[Self] = &[Self::Floor, Self::Nearest, Self::Ceil];

    /// The name, such as `"floor"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Floor => "floor",
            Self::Nearest => "nearest",
            Self::Ceil => "ceil",
        }
    }
}

impl BlockFormat {
    /// Every format.
    pub const ALL: &[Self] = &[
        Self::Mxfp8E4M3,
        Self::Mxfp8E5M2,
        Self::Mxfp6E2M3,
        Self::Mxfp6E3M2,
        Self::Mxfp4,
        Self::Nvfp4,
    ];
    /// The elements in an MX block.
    pub const MX_LEN: usize = 32;
    /// The elements in an NVFP4 block.
    pub const NVFP4_LEN: usize = 16;

    const fn row(self) -> (&'static str, Format) {
        match self {
            Self::Mxfp8E4M3 => ("mxfp8_e4m3", Format::E4M3FN),
            Self::Mxfp8E5M2 => ("mxfp8_e5m2", Format::E5M2),
            Self::Mxfp6E2M3 => ("mxfp6_e2m3", Format::E2M3FN),
            Self::Mxfp6E3M2 => ("mxfp6_e3m2", Format::E3M2FN),
            Self::Mxfp4 => ("mxfp4", Format::E2M1FN),
            Self::Nvfp4 => ("nvfp4", Format::E2M1FN),
        }
    }

    /// The name, such as `"mxfp8_e4m3"`.
    pub const fn name(self) -> &'static str {
        self.row().0
    }

    /// The format of the elements.
    pub const fn element(self) -> Format {
        self.row().1
    }

    /// The elements in a block. A row's last block may have fewer.
    pub const fn block_len(self) -> usize {
        if matches!(self, Self::Nvfp4) { Self::NVFP4_LEN } else { Self::MX_LEN }
    }

    /// Whether two elements share a byte, the even one in the low nibble.
    pub const fn is_packed(self) -> bool {
        self.element().bits() == 4
    }

    /// The bytes of data for a row of `len` elements.
    pub const fn data_len(self, len: usize) -> usize {
        if self.is_packed() { len.div_ceil(2) } else { len }
    }

    /// The scales for a row of `len` elements.
    pub const fn scales_len(self, len: usize) -> usize {
        len.div_ceil(self.block_len())
    }

    /// The rounding that is used unless [`ScaleRounding::Ceil`] is asked for.
    pub const fn default_rounding(self) -> ScaleRounding {
        if matches!(self, Self::Nvfp4) { ScaleRounding::Nearest } else { ScaleRounding::Floor }
    }
}
