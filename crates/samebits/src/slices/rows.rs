//! The row functions of slices, which hold rows of `len` one after the other.

use super::shaped;
use crate::{Cpu, Device, Element, NormOptions, Result, View, ViewMut};

/// The results of `write` for a matrix of rows of `len`. Each row has `results`.
fn of_rows<T: Element>(
    values: &[T],
    [len, results]: [usize; 2],
    write: impl FnOnce(&View, &mut ViewMut) -> Result<()>,
) -> Result<Vec<T::Mean>> {
    let rows = values.len().checked_div(len).unwrap_or(0);
    let x = View::from(values).reshape(&[rows, len])?;
    shaped(&[rows, results], |out| write(&x, out))
}

/// The softmax of each row; see [`Device::softmax`].
///
/// ```
/// assert_eq!(samebits::softmax(&[1e30_f32, f32::NEG_INFINITY, 1e30], 3)?, [0.5, 0.0, 0.5]);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn softmax<T: Element>(values: &[T], len: usize) -> Result<Vec<T::Mean>> {
    of_rows(values, [len; 2], |x, out| Cpu::current().softmax(x, -1, out))
}

/// Its logarithm.
pub fn log_softmax<T: Element>(values: &[T], len: usize) -> Result<Vec<T::Mean>> {
    of_rows(values, [len; 2], |x, out| Cpu::current().log_softmax(x, -1, out))
}

/// The logarithm of each row's sum of e^x.
pub fn logsumexp<T: Element>(values: &[T], len: usize) -> Result<Vec<T::Mean>> {
    of_rows(values, [len, 1], |x, out| Cpu::current().logsumexp(x, -1, out))
}

/// See [`Device::rms_norm`].
pub fn rms_norm<T: Element>(
    values: &[T],
    len: usize,
    options: &NormOptions,
) -> Result<Vec<T::Mean>> {
    of_rows(values, [len; 2], |x, out| Cpu::current().rms_norm(x, options, out))
}

/// See [`Device::layer_norm`].
pub fn layer_norm<T: Element>(
    values: &[T],
    len: usize,
    options: &NormOptions,
) -> Result<Vec<T::Mean>> {
    of_rows(values, [len; 2], |x, out| Cpu::current().layer_norm(x, options, out))
}
