//! The reductions of slices.

use super::shaped;
use crate::{Cpu, Device, Element, ReduceOptions, Reduction, Result, View, ViewMut};

/// The one element that `write` computes.
fn single<U: Element>(write: impl FnOnce(&mut ViewMut) -> Result<()>) -> Result<U> {
    let mut result = [U::default()];
    write(&mut ViewMut::from(&mut result[..]).reshape(&[])?)?;
    Ok(result[0])
}

fn reduce<T: Element, U: Element>(reduction: Reduction, values: &[T]) -> Result<U> {
    single(|out| {
        Cpu::current().reduce_with(reduction, &values.into(), &ReduceOptions::default(), out)
    })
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

/// Like [`sum`], without the NaNs.
pub fn nansum<T: Element>(values: &[T]) -> T::Sum {
    reduce(Reduction::NanSum, values).expect("the default type holds every sum")
}

/// Like [`mean`], without the NaNs.
pub fn nanmean<T: Element>(values: &[T]) -> T::Mean {
    reduce(Reduction::NanMean, values).expect("the default type holds every mean")
}

/// Like [`min`], but NaN only if all values are.
pub fn nanmin<T: Element>(values: &[T]) -> Result<T> {
    reduce(Reduction::NanMin, values)
}

/// Like [`max`], but NaN only if all values are.
pub fn nanmax<T: Element>(values: &[T]) -> Result<T> {
    reduce(Reduction::NanMax, values)
}

/// The lowest index of the [`min`]. Fails if there are no values.
pub fn argmin(values: &[impl Element]) -> Result<usize> {
    reduce(Reduction::ArgMin, values).map(|index: i64| index as usize)
}

/// The lowest index of the [`max`]. Fails if there are no values.
///
/// ```
/// assert_eq!(samebits::argmax(&[-0.0_f32, 0.0, 0.0])?, 1);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn argmax(values: &[impl Element]) -> Result<usize> {
    reduce(Reduction::ArgMax, values).map(|index: i64| index as usize)
}

/// The exact sum of the squares, rounded once or wrapped as [`sum`] is.
pub fn sum_of_squares<T: Element>(values: &[T]) -> T::Sum {
    reduce(Reduction::SumOfSquares, values).expect("the default type holds every sum")
}

/// The exact Euclidean norm, rounded once.
///
/// ```
/// let unit = 2f64.powi(1000);
/// assert_eq!(samebits::norm(&[3.0 * unit, 4.0 * unit]), 5.0 * unit);
/// ```
pub fn norm<T: Element>(values: &[T]) -> T::Mean {
    reduce(Reduction::Norm, values).expect("the default type holds every norm")
}

/// The exact variance, rounded once; see [`ReduceOptions::correction`].
///
/// ```
/// assert_eq!(samebits::var(&[1e15_f64, 1e15 + 1.0, 1e15 + 2.0], 1.0)?, 1.0);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn var<T: Element>(values: &[T], correction: f64) -> Result<T::Mean> {
    let options = ReduceOptions::default().correction(correction);
    single(|out| Cpu::current().reduce_with(Reduction::Var, &values.into(), &options, out))
}

/// The exact square root of the variance, rounded once.
pub fn std<T: Element>(values: &[T], correction: f64) -> Result<T::Mean> {
    let options = ReduceOptions::default().correction(correction);
    single(|out| Cpu::current().reduce_with(Reduction::Std, &values.into(), &options, out))
}

/// The exact dot product, rounded once or wrapped as [`sum`] is. The lengths must broadcast.
///
/// ```
/// assert_eq!(samebits::vecdot(&[1e30_f32, 1.0, 1e30], &[1e30, 2.0, -1e30])?, 2.0);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn vecdot<T: Element>(a: &[T], b: &[T]) -> Result<T::Sum> {
    single(|out| Cpu::current().vecdot(&a.into(), &b.into(), &ReduceOptions::default(), out))
}

/// The results of `reduction` over some axes of `x`, in row-major order.
///
/// ```
/// use samebits::{ReduceOptions, Reduction, View};
///
/// let matrix = View::from(&[1_u8, 2, 3, 4, 5, 6][..]).reshape(&[2, 3])?;
/// let means: Vec<f32> = samebits::reduce_view(Reduction::Mean, &matrix, &ReduceOptions::along(&[0]))?;
/// assert_eq!(means, [2.5, 3.5, 4.5]);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn reduce_view<U: Element>(
    reduction: Reduction,
    x: &View,
    options: &ReduceOptions,
) -> Result<Vec<U>> {
    shaped(options.output_shape(x.layout().shape())?.as_ref(), |out| {
        Cpu::current().reduce_with(reduction, x, options, out)
    })
}
