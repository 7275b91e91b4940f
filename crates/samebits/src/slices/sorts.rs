//! The sorts of slices. [`SortOptions`] describes their order.

use super::{both_written, written};
use crate::{Cpu, Device, Element, Result, SortOptions};

/// The values in order.
///
/// ```
/// let sorted = samebits::sort(&[f32::NAN, 0.0, -0.0, -1.0], false)?;
/// assert_eq!(format!("{sorted:?}"), "[-1.0, -0.0, 0.0, NaN]");
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn sort<T: Element>(values: &[T], descending: bool) -> Result<Vec<T>> {
    written(values.len(), |mut out| {
        Cpu::current().sort(&values.into(), order(descending), &mut out)
    })
}

/// The indices that put the values in order.
pub fn argsort(values: &[impl Element], descending: bool) -> Result<Vec<i64>> {
    written(values.len(), |mut out| {
        Cpu::current().argsort(&values.into(), order(descending), &mut out)
    })
}

/// The keys in order, and the values in the order of their keys.
pub fn sort_by_key<K: Element, V: Element>(
    keys: &[K],
    values: &[V],
    descending: bool,
) -> Result<(Vec<K>, Vec<V>)> {
    both_written([keys.len(), values.len()], |[mut sorted, mut moved]| {
        let (keys, values) = (keys.into(), values.into());
        Cpu::current().sort_by_key(&keys, &values, order(descending), &mut sorted, &mut moved)
    })
}

/// The `k` largest values, or smallest, in order, and their indices.
///
/// ```
/// assert_eq!(samebits::topk(&[1, 7, 3, 7], 3, true)?, (vec![7, 7, 3], vec![1, 3, 2]));
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn topk<T: Element>(values: &[T], k: usize, largest: bool) -> Result<(Vec<T>, Vec<i64>)> {
    order(largest).top_shape(&[values.len()], k)?;
    both_written([k; 2], |[mut top, mut indices]| {
        Cpu::current().topk(&values.into(), k, order(largest), &mut top, &mut indices)
    })
}

fn order(descending: bool) -> SortOptions {
    SortOptions::default().descending(descending)
}
