//! The formats as types, for code that is generic over [`Minifloat`].

use super::Minifloat;
use crate::element::sealed::Sealed;
use crate::{DType, Element};

/// A float format of 16 bits or fewer.
pub trait SmallFormat: Copy + Send + Sync + 'static + Sealed {
    /// The same type at run time.
    const DTYPE: DType;
    /// `u8` or `u16`.
    type Bits: Element;
    /// The default type of a sum.
    type Sum: Element;
}

/// A format that has zero: all but E8M0.
pub trait HasZero: SmallFormat {}
/// A format that has NaN: all but FP6 and FP4.
pub trait HasNan: SmallFormat {}
/// A format that has infinities.
pub trait HasInfinity: SmallFormat {}

macro_rules! formats {
    ($($alias:ident $format:ident $bits:ident $sum:ty: $($property:ident)*;)*) => {
        $(
            #[doc = concat!("The format of [`DType::", stringify!($alias), "`].")]
            #[derive(Clone, Copy, Debug)]
            pub enum $format {}

            impl Sealed for $format {}
            impl SmallFormat for $format {
                const DTYPE: DType = DType::$alias;
                type Bits = $bits;
                type Sum = $sum;
            }
            $(impl $property for $format {})*
        )*

        pub(super) mod aliases {$(
            #[doc = concat!("A value of [`DType::", stringify!($alias), "`](crate::DType::", stringify!($alias), ").")]
            pub type $alias = super::Minifloat<super::$format>;
        )*}
    };
}

formats! {
    F16 Half u16 Minifloat<Self>: HasZero HasNan HasInfinity;
    BF16 Brain u16 Minifloat<Self>: HasZero HasNan HasInfinity;
    F8E4M3Fn E4M3Fn u8 f32: HasZero HasNan;
    F8E5M2 E5M2 u8 f32: HasZero HasNan HasInfinity;
    F8E4M3Fnuz E4M3Fnuz u8 f32: HasZero HasNan;
    F8E5M2Fnuz E5M2Fnuz u8 f32: HasZero HasNan;
    F8E4M3B11Fnuz E4M3B11Fnuz u8 f32: HasZero HasNan;
    F8E4M3 E4M3 u8 f32: HasZero HasNan HasInfinity;
    F8E3M4 E3M4 u8 f32: HasZero HasNan HasInfinity;
    F8E8M0Fnu E8M0Fnu u8 f32: HasNan;
    F8E5M3Fnu E5M3Fnu u8 f32: HasZero HasNan;
    F6E2M3Fn E2M3Fn u8 f32: HasZero;
    F6E3M2Fn E3M2Fn u8 f32: HasZero;
    F4E2M1Fn E2M1Fn u8 f32: HasZero;
}
