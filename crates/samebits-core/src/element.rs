//! The Rust types that arrays can hold.

use core::mem::transmute_copy;

use crate::DType;

pub(crate) mod sealed {
    pub trait Sealed {}
}

/// A Rust type that stands for a [`DType`]: it has that size and no padding.
pub trait Element: Copy + Default + Send + Sync + 'static + sealed::Sealed {
    /// The same type at run time.
    const DTYPE: DType;
    /// The default type of a sum.
    type Sum: Element;
    /// The default type of a mean.
    type Mean: Element;
}

macro_rules! elements {
    ($($type:ty: $dtype:ident, $sum:ty, $mean:ty;)*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
            type Sum = $sum;
            type Mean = $mean;
        }
    )*};
}

elements! {
    bool: Bool, i64, f64;
    i8: I8, i64, f64;
    i16: I16, i64, f64;
    i32: I32, i64, f64;
    i64: I64, i64, f64;
    u8: U8, u64, f64;
    u16: U16, u64, f64;
    u32: U32, u64, f64;
    u64: U64, u64, f64;
    f64: F64, f64, f64;
    f32: F32, f32, f32;
}

#[cfg(feature = "half")]
elements! {
    half::f16: F16, half::f16, half::f16;
    half::bf16: BF16, half::bf16, half::bf16;
}

/// The bits of `element`.
#[inline(always)]
pub const fn to_code<T: Element>(element: T) -> u64 {
    // SAFETY: the sizes agree, and an element has no padding.
    unsafe {
        match size_of::<T>() {
            1 => transmute_copy::<T, u8>(&element) as u64,
            2 => transmute_copy::<T, u16>(&element) as u64,
            4 => transmute_copy::<T, u32>(&element) as u64,
            _ => transmute_copy::<T, u64>(&element),
        }
    }
}

/// The element with the low bits of `code`.
#[inline(always)]
pub const fn from_code<T: Element>(code: u64) -> T {
    // SAFETY: the sizes agree, and any bits are a valid element but for `bool`, which gets 0 or 1.
    unsafe {
        match size_of::<T>() {
            1 if matches!(T::DTYPE, DType::Bool) => transmute_copy(&(code as u8 != 0)),
            1 => transmute_copy(&(code as u8)),
            2 => transmute_copy(&(code as u16)),
            4 => transmute_copy(&(code as u32)),
            _ => transmute_copy(&code),
        }
    }
}
