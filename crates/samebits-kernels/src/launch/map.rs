//! Kernels that compute each output element from the input elements at its index.

use samebits_core::{Cast, Order, Pick, Search};

use super::{Block, Kernel, Strands, kernel};
#[cfg(any(target_arch = "nvptx64", feature = "emulator"))]
use crate::device::map as body;

/// The most inputs of an operation.
pub const INPUTS: usize = 3;

/// An array or a constant.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Input {
    /// The array's address, or null.
    pub address: u64,
    /// The constant's code, repeated to fill the word.
    pub constant: u64,
}

/// Arrays of adjacent elements, which threads take in *groups*: as many as make a packet of the
/// wider type. Each array is aligned to its part of a group.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dense {
    /// The number of elements.
    pub len: u64,
}

/// Arrays in any layout, with one or more elements.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Strided {
    /// Whether every element is aligned.
    pub aligned: bool,
    /// The output's offsets and then the inputs', [`Strided::members`] to a strand.
    pub strands: Strands<{ 1 + INPUTS }>,
}

impl Strided {
    /// How many elements a thread loads at once.
    pub const fn members(aligned: bool) -> usize {
        if aligned { 8 } else { 1 }
    }
}

/// The parameter of an elementwise kernel. An input may be the output itself.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Map<Indexing, Operation> {
    /// The output's address.
    pub output: u64,
    /// The inputs that the operation takes.
    pub inputs: [Input; INPUTS],
    /// Null, or the address of a byte that stops the kernel unless it is zero.
    pub veto: u64,
    /// What to compute.
    pub operation: Operation,
    /// Where the elements are.
    pub indexing: Indexing,
}

/// One operation between two element widths, for each kind of layout.
pub struct Family<Operation> {
    /// For [`Dense`] arrays. A block takes one tile of groups; the last also takes what is left.
    pub dense: Kernel<Map<Dense, Operation>>,
    /// For [`Strided`] arrays.
    pub strided: Kernel<Map<Strided, Operation>>,
}

/// A minimum, maximum or clamp.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Picking {
    /// Which.
    pub pick: Pick,
    /// The elements' order, if they are bytes.
    pub order: Order<u32>,
}

/// The block for elements of the `Types` in a tuple, whose alignment is the widest one's size. A
/// thread takes about 16 elements.
const fn block_for<Types>() -> Block {
    let widest = align_of::<Types>() as u32;
    Block { threads: 128, loads: if widest < 4 { widest } else { 4 }, shared_bytes: 0 }
}

/// One thread fills each entry of the table.
pub(crate) const TABLE_BLOCK: Block = Block { threads: 256, loads: 4, shared_bytes: 256 * 4 };

macro_rules! family {
    ($name:expr, $operation:ty, $block:expr, $map:ty) => {
        Family {
            dense: kernel!($name, Map<Dense, $operation>, $block, body::dense::<$map, { $block.threads }, { $block.loads as usize }>),
            strided: kernel!(concat!($name, "_strided"), Map<Strided, $operation>, $block, body::strided::<$map, { $block.threads }>),
        }
    };
}

/// An array of families for inputs of 1, 2, 4 and 8 bytes.
macro_rules! by_width {
    ($name:expr, $operation:ty, $map:ident $(, $output:ty)?) => {[
        family!(concat!($name, "8"), $operation, block_for::<(u8, $($output)?)>(), body::$map<u8 $(, $output)?>),
        family!(concat!($name, "16"), $operation, block_for::<(u16, $($output)?)>(), body::$map<u16 $(, $output)?>),
        family!(concat!($name, "32"), $operation, block_for::<(u32, $($output)?)>(), body::$map<u32 $(, $output)?>),
        family!(concat!($name, "64"), $operation, block_for::<(u64, $($output)?)>(), body::$map<u64 $(, $output)?>),
    ]};
}

/// Picks among `f64`.
pub const PICK_F64: Family<Picking> = family!("pick_f64", Picking, block_for::<u64>(), body::F64);
/// Picks among `f32`.
pub const PICK_F32: Family<Picking> = family!("pick_f32", Picking, block_for::<u32>(), body::F32);
/// Picks among `f16`.
pub const PICK_F16: Family<Picking> = family!("pick_f16", Picking, block_for::<u16>(), body::F16);
/// Picks among `bf16`.
pub const PICK_BF16: Family<Picking> =
    family!("pick_bf16", Picking, block_for::<u16>(), body::Bf16);
/// Picks among bytes of any type.
pub const PICK_BYTE: Family<Picking> = family!("pick_byte", Picking, block_for::<u8>(), body::Byte);
/// Picks among bytes of any type, where only the first input is an array.
pub const PICK_TABLE: Family<Picking> = family!("pick_table", Picking, TABLE_BLOCK, body::Table);
/// Picks among signed integers of 1, 2, 4 and 8 bytes.
pub const PICK_SIGNED: [Family<Picking>; 4] = by_width!("pick_int", Picking, Signed);
/// Picks among unsigned integers of 1, 2, 4 and 8 bytes.
pub const PICK_UNSIGNED: [Family<Picking>; 4] = by_width!("pick_uint", Picking, Unsigned);
/// Writes whether the search finds each element of 1, 2, 4 or 8 bytes.
pub const MARK: [Family<Search>; 4] = by_width!("mark_", Search, Mark);
/// Copies elements of 1, 2, 4 or 8 bytes, with zero for those that the search finds.
pub const ERASE: [Family<Search>; 4] = by_width!("erase_", Search, Erase);
/// Casts, by the output's width and then the input's.
pub const CAST: [[Family<Cast>; 4]; 4] = [
    by_width!("cast_to_8_from_", Cast, Convert, u8),
    by_width!("cast_to_16_from_", Cast, Convert, u16),
    by_width!("cast_to_32_from_", Cast, Convert, u32),
    by_width!("cast_to_64_from_", Cast, Convert, u64),
];
