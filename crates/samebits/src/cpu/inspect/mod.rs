//! The loops of [`crate::inspect`].

mod census;
mod differences;
mod gather;
mod hash;

pub use census::census;
pub use differences::{differences, have_equal_runs};
pub use gather::gather;
pub use hash::{hash, hash_blocks};
use samebits_core::Word;

/// Calls `$function::<W, L>`, where `W` holds an element of `$size` bytes. The loop computes and
/// counts in `L`: the narrowest lanes that can count a block.
macro_rules! with_lanes {
    ($size:expr, $function:ident $arguments:tt) => {
        match $size {
            1 => $function::<u8, u16> $arguments,
            2 => $function::<u16, u16> $arguments,
            4 => $function::<u32, u32> $arguments,
            _ => $function::<u64, u64> $arguments,
        }
    };
}
use with_lanes;

#[inline(always)]
fn count<L: Word>(counter: &mut L, is_counted: bool) {
    *counter = counter.wrapping_add(L::truncate(is_counted.into()));
}
