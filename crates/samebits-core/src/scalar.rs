//! Minimum, maximum and clamp of single values of any element type, and tests on their bits.
//!
//! -0 is less than +0, and a NaN result is the one NaN. All of it works in constants and kernels.
//!
//! ```
//! use samebits_core::scalar;
//!
//! const RELU_OF_MINUS_ZERO: f32 = scalar::maximum(-0.0, 0.0);
//! assert_eq!(RELU_OF_MINUS_ZERO.to_bits(), 0);
//! assert_eq!(scalar::fclamp(f64::NAN, 0.0, 6.0), 6.0);
//! ```
//!
//! The types must agree:
//!
//! ```compile_fail,E0308
//! samebits_core::scalar::clamp(1.0_f32, 0.0_f64, 6.0_f32);
//! ```

use crate::order::negative_flip;
use crate::{Element, Rule, from_code, to_code};

/// `x`'s code without unused bits.
#[inline(always)]
const fn clean<T: Element>(x: T) -> u64 {
    to_code(x) & T::DTYPE.encoding().used_bits()
}

/// [`Order::key`](crate::Order::key), which is generic over words and so cannot be `const`.
#[inline(always)]
const fn key<T: Element>(x: T) -> u64 {
    let encoding = T::DTYPE.encoding();
    clean(x)
        ^ if clean(x) & encoding.sign_mask() == 0 {
            encoding.sign_mask()
        } else {
            negative_flip(encoding)
        }
}

#[inline(always)]
const fn choose<T: Element>(rule: Rule, a: T, b: T) -> T {
    let is_nan_result = if rule.nan_wins { is_nan(a) || is_nan(b) } else { is_nan(a) && is_nan(b) };
    let take_a = is_nan(b) || (!is_nan(a) && (key(a) > key(b)) == rule.greatest);
    from_code(match T::DTYPE.format() {
        Some(format) if is_nan_result => format.nan_or_max(),
        _ => clean(if take_a { a } else { b }),
    })
}

/// Whether `x` is any NaN.
#[inline(always)]
pub const fn is_nan<T: Element>(x: T) -> bool {
    matches!(T::DTYPE.format(), Some(format) if format.is_nan(to_code(x)))
}

/// Whether `x` is -0.
#[inline(always)]
pub const fn is_negative_zero<T: Element>(x: T) -> bool {
    matches!(T::DTYPE.format(), Some(format) if matches!(format.negative_zero(), Some(code) if code == clean(x)))
}

/// The lesser value, or NaN if either is NaN.
#[inline(always)]
pub const fn minimum<T: Element>(a: T, b: T) -> T {
    choose(Rule::MINIMUM, a, b)
}

/// The greater value, or NaN if either is NaN.
#[inline(always)]
pub const fn maximum<T: Element>(a: T, b: T) -> T {
    choose(Rule::MAXIMUM, a, b)
}

/// The lesser value, ignoring a NaN.
#[inline(always)]
pub const fn fmin<T: Element>(a: T, b: T) -> T {
    choose(Rule::FMIN, a, b)
}

/// The greater value, ignoring a NaN.
#[inline(always)]
pub const fn fmax<T: Element>(a: T, b: T) -> T {
    choose(Rule::FMAX, a, b)
}

/// `minimum(maximum(x, min), max)`: NaN wins, and so does `max` if it is below `min`.
#[inline(always)]
pub const fn clamp<T: Element>(x: T, min: T, max: T) -> T {
    minimum(maximum(x, min), max)
}

/// `fmax(fmin(x, max), min)`: a NaN bound is ignored, and a NaN `x` becomes `max`.
#[inline(always)]
pub const fn fclamp<T: Element>(x: T, min: T, max: T) -> T {
    fmax(fmin(x, max), min)
}
