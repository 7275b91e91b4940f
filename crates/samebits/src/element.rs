//! The Rust types that arrays can hold.

use half::{bf16, f16};

use crate::DType;

mod sealed {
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
    f16: F16, f16, f16;
    bf16: BF16, bf16, bf16;
}
