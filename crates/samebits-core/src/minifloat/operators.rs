//! Arithmetic and comparison.

use core::cmp::Ordering;
use core::ops;

use super::Minifloat;
use super::formats::SmallFormat;
use crate::Value;

macro_rules! operators {
    ($($trait:ident $method:ident $assign_trait:ident $assign:ident $exact:expr;)*) => {$(
        impl<F: SmallFormat> ops::$trait for Minifloat<F> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::round($exact(self.value(), other.value()))
            }
        }

        impl<F: SmallFormat> ops::$assign_trait for Minifloat<F> {
            #[inline(always)]
            fn $assign(&mut self, other: Self) {
                *self = ops::$trait::$method(*self, other);
            }
        }
    )*};
}

#[inline(always)]
fn minus(left: Value, right: Value) -> Value {
    left.plus(right.negated())
}

operators! {
    Add add AddAssign add_assign Value::plus;
    Sub sub SubAssign sub_assign minus;
    Mul mul MulAssign mul_assign Value::times;
    Div div DivAssign div_assign Value::over;
}

impl<F: SmallFormat> ops::Neg for Minifloat<F> {
    type Output = Self;

    /// In an unsigned format this is NaN for all but zero.
    #[inline(always)]
    fn neg(self) -> Self {
        Self::round(self.value().negated())
    }
}

impl<F: SmallFormat> PartialEq for Minifloat<F> {
    #[inline(always)]
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl<F: SmallFormat> PartialOrd for Minifloat<F> {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        let (left, right) = (self.value(), other.value());
        if left.is_zero() && right.is_zero() { Some(Ordering::Equal) } else { left.compare(right) }
    }
}
