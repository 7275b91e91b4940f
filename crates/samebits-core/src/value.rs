//! Numbers apart from any format.

/// The number ±`significand` × 2^`exponent`.
///
/// It can also stand for a number with more digits, *rounded to odd*: keep its leading bits and set the
/// last if anything was cut. Rounding that to two or more bits fewer equals rounding the original.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Real {
    /// The sign, which zero has too.
    pub negative: bool,
    /// The digits.
    pub significand: u64,
    /// The weight of the last digit.
    pub exponent: i32,
}

impl Real {
    /// The same number with an odd significand, or zero with an exponent of zero.
    #[inline(always)]
    pub const fn reduced(self) -> Self {
        if self.significand == 0 {
            return Self { exponent: 0, ..self };
        }
        let zeros = self.significand.trailing_zeros();
        Self {
            significand: self.significand >> zeros,
            exponent: self.exponent + zeros as i32,
            ..self
        }
    }

    /// `significand` × 2^`exponent`, rounded to odd. `inexact` says that less than one unit was cut
    /// already, in which case `significand` must have 55 bits or more.
    #[inline(always)]
    pub const fn from_wide(
        negative: bool,
        significand: u128,
        exponent: i32,
        inexact: bool,
    ) -> Self {
        let excess = 64 - ((significand >> 64) as u64).leading_zeros();
        let kept = significand >> excess;
        let inexact = inexact || kept << excess != significand;
        Self {
            negative,
            significand: kept as u64 | inexact as u64,
            exponent: exponent + excess as i32,
        }
    }
}

/// What a code stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum Value {
    /// A number.
    Finite(Real),
    /// An infinity.
    Infinite {
        /// The sign.
        negative: bool,
    },
    /// Any NaN.
    Nan,
}

impl Value {
    /// A signed zero.
    #[inline(always)]
    pub const fn zero(negative: bool) -> Self {
        Self::integer(negative, 0)
    }

    /// ±`magnitude`.
    #[inline(always)]
    pub const fn integer(negative: bool, magnitude: u64) -> Self {
        Self::Finite(Real { negative, significand: magnitude, exponent: 0 })
    }
}
