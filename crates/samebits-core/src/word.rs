//! The unsigned integers that hold codes.

use core::fmt::Debug;
use core::ops::{BitAnd, BitOr, BitXor, Not, Shl, Shr};

/// An unsigned integer of 8, 16, 32 or 64 bits.
pub trait Word:
    Copy
    + Ord
    + Debug
    + Send
    + Sync
    + 'static
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Not<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    /// The signed integer of the same width.
    type Signed: Copy + Ord + Debug + Send;
    /// The width in bits.
    const BITS: u32;
    /// The width in bytes.
    const BYTES: usize = Self::BITS as usize / 8;
    /// No bit set.
    const ZERO: Self;

    /// The low bits of `value`.
    fn truncate(value: u64) -> Self;
    /// The same number in 64 bits.
    fn extend(self) -> u64;
    /// The same bits, read as two's complement.
    fn signed(self) -> Self::Signed;
    /// The inverse of [`Word::signed`].
    fn from_signed(value: Self::Signed) -> Self;

    /// The number of clear bits above the highest set one.
    fn leading_zeros(self) -> u32;

    /// Addition modulo the width.
    #[inline(always)]
    fn wrapping_add(self, other: Self) -> Self {
        Self::truncate(self.extend().wrapping_add(other.extend()))
    }

    /// Subtraction modulo the width.
    #[inline(always)]
    fn wrapping_sub(self, other: Self) -> Self {
        Self::truncate(self.extend().wrapping_sub(other.extend()))
    }
}

macro_rules! words {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        impl Word for $unsigned {
            type Signed = $signed;
            const BITS: u32 = <$unsigned>::BITS;
            const ZERO: Self = 0;

            #[inline(always)]
            fn truncate(value: u64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn extend(self) -> u64 {
                self.into()
            }
            #[inline(always)]
            fn signed(self) -> $signed {
                self.cast_signed()
            }
            #[inline(always)]
            fn leading_zeros(self) -> u32 {
                self.leading_zeros()
            }
            #[inline(always)]
            fn from_signed(value: $signed) -> Self {
                value.cast_unsigned()
            }
        }
    )*};
}

words! { u8, i8; u16, i16; u32, i32; u64, i64; }

/// The lowest `count` bits set, for a `count` of 1 to 64.
#[inline(always)]
pub(crate) const fn low_bits(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}
