//! The operations on slices, run by [`Cpu::current`].

use crate::{Cpu, Device, Element, Reduction, Result};

fn reduce<T: Element, U: Element>(reduction: Reduction, values: &[T]) -> Result<U> {
    let mut result = [U::default()];
    Cpu::current().reduce(reduction, &values.into(), &mut (&mut result[..]).into())?;
    Ok(result[0])
}

/// The exact sum, rounded once. Integers sum in 64 bits, and wrap.
///
/// ```
/// use samebits::half::bf16;
///
/// assert_eq!(samebits::sum(&[1e308, 1e308, -1e308]), 1e308);
/// assert_eq!(samebits::sum(&[bf16::ONE; 1000]), bf16::from_f32(1000.0));
/// assert_eq!(samebits::sum(&[200_u8, 100]), 300_u64);
/// ```
pub fn sum<T: Element>(values: &[T]) -> T::Sum {
    sum_as(values).expect("the default type holds every sum")
}

/// The exact sum, rounded once to a float `U` or wrapped to an integer `U`.
///
/// Fails if `T` is a float and `U` is not.
///
/// ```
/// let total: f64 = samebits::sum_as(&[16_777_216_f32, 1.0])?;
/// assert_eq!(total, 16_777_217.0);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn sum_as<U: Element>(values: &[impl Element]) -> Result<U> {
    reduce(Reduction::Sum, values)
}

/// The exact mean, rounded once; NaN if there are no values. The mean of integers is an `f64`.
///
/// ```
/// assert_eq!(samebits::mean(&[16_777_216_f32, 2.0, 3.0]), 5_592_407.0);
/// ```
pub fn mean<T: Element>(values: &[T]) -> T::Mean {
    mean_as(values).expect("the default type holds every mean")
}

/// The exact mean, rounded once to `U`. Fails if `U` is not a float.
pub fn mean_as<U: Element>(values: &[impl Element]) -> Result<U> {
    reduce(Reduction::Mean, values)
}

/// The least value. NaN wins, and -0 is less than +0. Fails if there are no values.
///
/// ```
/// assert!(samebits::min(&[0.0_f32, -0.0])?.is_sign_negative());
/// assert!(samebits::min(&[1.0, f64::NAN])?.is_nan());
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn min<T: Element>(values: &[T]) -> Result<T> {
    reduce(Reduction::Min, values)
}

/// The greatest value. NaN wins, and +0 is greater than -0. Fails if there are no values.
pub fn max<T: Element>(values: &[T]) -> Result<T> {
    reduce(Reduction::Max, values)
}
