//! The sorts of slices. [`SortOptions`] describes their order.

use super::written;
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
    let mut moved = Vec::new();
    let sorted = written(keys.len(), |mut out_keys| {
        moved = written(values.len(), |mut out| {
            Cpu::current().sort_by_key(
                &keys.into(),
                &values.into(),
                order(descending),
                &mut out_keys,
                &mut out,
            )
        })?;
        Ok(())
    })?;
    Ok((sorted, moved))
}

/// The `k` largest values, or smallest, in order, and their indices.
///
/// ```
/// assert_eq!(samebits::topk(&[1, 7, 3, 7], 3, true)?, (vec![7, 7, 3], vec![1, 3, 2]));
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn topk<T: Element>(values: &[T], k: usize, largest: bool) -> Result<(Vec<T>, Vec<i64>)> {
    order(largest).top_shape(&[values.len()], k)?;
    let mut indices = Vec::new();
    let top = written(k, |mut top| {
        indices = written(k, |mut out| {
            Cpu::current().topk(&values.into(), k, order(largest), &mut top, &mut out)
        })?;
        Ok(())
    })?;
    Ok((top, indices))
}

fn order(descending: bool) -> SortOptions {
    SortOptions::default().descending(descending)
}
