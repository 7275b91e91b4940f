//! The traits of `bytemuck` and `num-traits`, and conversions with `half`, each behind its feature.

#[cfg(feature = "bytemuck")]
mod with_bytemuck {
    use crate::minifloat::Minifloat;
    use crate::minifloat::formats::SmallFormat;

    // SAFETY: the type is a `u8` or `u16`, and its methods take any bits.
    unsafe impl<F: SmallFormat> bytemuck::Zeroable for Minifloat<F> {}
    // SAFETY: as above.
    unsafe impl<F: SmallFormat> bytemuck::Pod for Minifloat<F> {}
}

#[cfg(feature = "half")]
mod with_half {
    use crate::minifloat::{BF16, F16};

    macro_rules! same_bits {
        ($($from:ty => $to:ty),*) => {$(
            impl From<$from> for $to {
                #[inline(always)]
                fn from(value: $from) -> Self {
                    Self::from_bits(value.to_bits())
                }
            }
        )*};
    }

    same_bits!(half::f16 => F16, F16 => half::f16, half::bf16 => BF16, BF16 => half::bf16);
}

#[cfg(feature = "num-traits")]
mod with_num_traits {
    use num_traits::{AsPrimitive, Bounded, FromPrimitive, NumCast, One, ToPrimitive, Zero};

    use crate::minifloat::Minifloat;
    use crate::minifloat::formats::{HasZero, SmallFormat};
    use crate::{Real, Value};

    impl<F: HasZero> Zero for Minifloat<F> {
        fn zero() -> Self {
            Self::ZERO
        }

        fn is_zero(&self) -> bool {
            self.value().is_zero()
        }
    }

    impl<F: SmallFormat> One for Minifloat<F> {
        fn one() -> Self {
            Self::ONE
        }
    }

    impl<F: SmallFormat> Bounded for Minifloat<F> {
        fn min_value() -> Self {
            Self::MIN
        }

        fn max_value() -> Self {
            Self::MAX
        }
    }

    impl<F: SmallFormat> ToPrimitive for Minifloat<F> {
        fn to_i64(&self) -> Option<i64> {
            Self::to_f64(*self).to_i64()
        }

        fn to_u64(&self) -> Option<u64> {
            Self::to_f64(*self).to_u64()
        }

        fn to_i128(&self) -> Option<i128> {
            Self::to_f64(*self).to_i128()
        }

        fn to_u128(&self) -> Option<u128> {
            Self::to_f64(*self).to_u128()
        }

        fn to_f32(&self) -> Option<f32> {
            Some(Self::to_f32(*self))
        }

        fn to_f64(&self) -> Option<f64> {
            Some(Self::to_f64(*self))
        }
    }

    impl<F: SmallFormat> FromPrimitive for Minifloat<F> {
        fn from_i64(value: i64) -> Option<Self> {
            Self::checked_from(value)
        }

        fn from_u64(value: u64) -> Option<Self> {
            Self::checked_from(value)
        }

        fn from_i128(value: i128) -> Option<Self> {
            Some(Self::round(Value::Finite(Real::from_wide(
                value < 0,
                value.unsigned_abs(),
                0,
                false,
            ))))
        }

        fn from_u128(value: u128) -> Option<Self> {
            Some(Self::round(Value::Finite(Real::from_wide(false, value, 0, false))))
        }

        fn from_f32(value: f32) -> Option<Self> {
            Self::checked_from(value)
        }

        fn from_f64(value: f64) -> Option<Self> {
            Self::checked_from(value)
        }
    }

    impl<F: SmallFormat> NumCast for Minifloat<F> {
        fn from<T: ToPrimitive>(value: T) -> Option<Self> {
            // Beyond 2^53 an integer may not fit an `f64`, and every float is an integer.
            let float = value.to_f64()?;
            match (value.to_i128(), value.to_u128()) {
                _ if float.abs() < (1_u64 << 53) as f64 => Self::checked_from(float),
                (Some(integer), _) => Self::from_i128(integer),
                (_, Some(integer)) => Self::from_u128(integer),
                _ => Self::checked_from(float),
            }
        }
    }

    impl<F: SmallFormat> AsPrimitive<f32> for Minifloat<F> {
        fn as_(self) -> f32 {
            self.to_f32()
        }
    }

    impl<F: SmallFormat> AsPrimitive<f64> for Minifloat<F> {
        fn as_(self) -> f64 {
            self.to_f64()
        }
    }
}
