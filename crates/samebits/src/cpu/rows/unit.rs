//! The working types, and the arithmetic that the recipes leave to each backend.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use fearless_simd::{SimdFloatElement, SimdIntElement};
use samebits_core::rows::{Compare, Float, Unit};

/// A working type, with its SIMD vectors.
pub trait Working: Float<Bits: SimdIntElement> + SimdFloatElement {
    /// A vector of its codes.
    type Words<S: Simd>: SimdInt<S, Element = <Self as Float>::Bits>;
}

impl Working for f32 {
    type Words<S: Simd> = S::u32s;
}

impl Working for f64 {
    type Words<S: Simd> = S::u64s;
}

/// The CPU's arithmetic.
pub struct Host;

macro_rules! units {
    ($($float:ty),*) => {$(
        impl Unit<$float> for Host {
            #[inline(always)]
            fn fma(a: $float, b: $float, c: $float) -> $float {
                a.mul_add(b, c)
            }
            #[inline(always)]
            fn sqrt(a: $float) -> $float {
                a.sqrt()
            }
        }

        impl Compare<$float> for Host {
            #[inline(always)]
            fn magnitude(a: $float) -> $float {
                a.abs()
            }
            #[inline(always)]
            fn greater(a: $float, b: $float) -> $float {
                if a > b { a } else { b }
            }
            #[inline(always)]
            fn lesser(a: $float, b: $float) -> $float {
                if a < b { a } else { b }
            }
        }
    )*};
}

units!(f32, f64);

/// Comparisons in SIMD registers, which the compiler does not reliably find.
pub struct InLanes<S>(PhantomData<S>);

impl<S: Simd, V: SimdFloat<S>> Compare<V> for InLanes<S> {
    #[inline(always)]
    fn greater(a: V, b: V) -> V {
        a.max(b)
    }

    #[inline(always)]
    fn lesser(a: V, b: V) -> V {
        a.min(b)
    }

    #[inline(always)]
    fn magnitude(a: V) -> V {
        a.abs()
    }
}
