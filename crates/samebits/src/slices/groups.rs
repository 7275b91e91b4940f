//! The cumulative sums, segments and scatters of slices. Offsets and indices are 32- or 64-bit integers.

use super::written;
use crate::{Cpu, Device, Element, Reduction, Result, ScanOptions};

/// The exact sum of every prefix, each rounded once. Integers sum in 64 bits, and wrap.
///
/// ```
/// let sums = samebits::cumsum(&[16_777_216_f32, 1.0, 1.0])?;
/// assert_eq!(sums, [16_777_216.0, 16_777_216.0, 16_777_218.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn cumsum<T: Element>(values: &[T]) -> Result<Vec<T::Sum>> {
    written(values.len(), |mut out| {
        Cpu::current().cumsum(&values.into(), ScanOptions::default(), &mut out)
    })
}

fn reduce<U: Element>(
    reduction: Reduction,
    values: &[impl Element],
    offsets: &[impl Element],
) -> Result<Vec<U>> {
    written(offsets.len().saturating_sub(1), |mut out| {
        Cpu::current().reduce_segments(reduction, &values.into(), &offsets.into(), &mut out)
    })
}

/// The exact sum of the values from each offset up to the next; see [`Device::reduce_segments`].
///
/// ```
/// assert_eq!(samebits::segment_sum(&[1.0, 2.0, 4.0], &[0, 2, 2, 3])?, [3.0, 0.0, 4.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn segment_sum<T: Element>(values: &[T], offsets: &[impl Element]) -> Result<Vec<T::Sum>> {
    reduce(Reduction::Sum, values, offsets)
}

/// Likewise their least, or the type's greatest value if there are none.
pub fn segment_min<T: Element>(values: &[T], offsets: &[impl Element]) -> Result<Vec<T>> {
    reduce(Reduction::Min, values, offsets)
}

/// Likewise their greatest, or the type's least value if there are none.
pub fn segment_max<T: Element>(values: &[T], offsets: &[impl Element]) -> Result<Vec<T>> {
    reduce(Reduction::Max, values, offsets)
}

/// `x` with each of `source` added at its `index`. Each result is an exact sum, rounded once.
///
/// ```
/// let sums = samebits::index_add(&[1.0, 0.0], &[0, 1, 0], &[1e30, 5.0, -1e30])?;
/// assert_eq!(sums, [1.0, 5.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn index_add<T: Element>(x: &[T], index: &[impl Element], source: &[T]) -> Result<Vec<T>> {
    written(x.len(), |mut out| {
        Cpu::current().index_add(&x.into(), &index.into(), &source.into(), 0, &mut out)
    })
}
