//! Reductions of `ndarray` arrays, with the `ndarray` feature.
//!
//! Its views also convert to [`View`] and [`ViewMut`], for every method of [`Device`].
//!
//! ```
//! use ndarray::{ArrayD, array};
//! use samebits::{ReduceOptions, Reduction};
//!
//! let x = array![[1e30_f32, 2.0], [1.0, 3.0], [-1e30, 4.0]];
//! let sums: ArrayD<f32> = samebits::ndarray::reduce(Reduction::Sum, &x.t(), &ReduceOptions::along(&[1]))?;
//! assert_eq!(sums, array![1.0, 9.0].into_dyn());
//! # Ok::<(), samebits::Error>(())
//! ```

use ::ndarray::{ArrayD, ArrayRef, ArrayView, ArrayViewMut, Dimension};

use crate::layout::PerAxis;
use crate::slices::shaped;
use crate::{
    Cpu, Device, Element, Error, Layout, Place, ReduceOptions, Reduction, Result, View, ViewMut,
    broadcast_shapes,
};

/// # Safety
///
/// The elements must stay readable and unchanged for `'a`.
unsafe fn view<'a, T: Element>(first: *const T, shape: &[usize], strides: &[isize]) -> View<'a> {
    // The stride of an axis that is never stepped along may be anything.
    let bytes = shape.iter().zip(strides).map(|(&len, &stride)| {
        if len > 1 { stride.wrapping_mul(size_of::<T>() as isize) } else { 0 }
    });
    let layout = Layout::new(shape, &bytes.collect::<PerAxis<_>>())
        .expect("ndarray keeps an array addressable");
    // SAFETY: as the caller promises.
    unsafe { View::from_raw_parts(first.cast(), T::DTYPE, layout, Place::Host) }
}

impl<'a, T: Element, D: Dimension> From<ArrayView<'a, T, D>> for View<'a> {
    fn from(array: ArrayView<'a, T, D>) -> Self {
        // SAFETY: the array borrows its elements for `'a`.
        unsafe { view(array.as_ptr(), array.shape(), array.strides()) }
    }
}

impl<'a, T: Element, D: Dimension> TryFrom<ArrayViewMut<'a, T, D>> for ViewMut<'a> {
    type Error = Error;

    fn try_from(mut array: ArrayViewMut<'a, T, D>) -> Result<Self> {
        // SAFETY: the array borrows its elements exclusively for `'a`, and calls write only valid values.
        unsafe { Self::new(view(array.as_mut_ptr(), array.shape(), array.strides())) }
    }
}

fn new_array<U: Element>(
    shape: &[usize],
    write: impl FnOnce(&mut ViewMut) -> Result<()>,
) -> Result<ArrayD<U>> {
    let too_large = |_| Error::Layout {
        shape: shape.to_vec(),
        strides: Vec::new(),
        problem: "is too large to address",
    };
    ArrayD::from_shape_vec(shape, shaped(shape, write)?).map_err(too_large)
}

/// See [`Device::reduce_with`]. The result has type `U`.
pub fn reduce<U: Element>(
    reduction: Reduction,
    x: &ArrayRef<impl Element, impl Dimension>,
    options: &ReduceOptions,
) -> Result<ArrayD<U>> {
    new_array(options.output_shape(x.shape())?.as_ref(), |out| {
        Cpu::current().reduce_with(reduction, &x.view().into(), options, out)
    })
}

/// See [`Device::vecdot`]. The result has type `U`.
pub fn vecdot<U: Element, T: Element>(
    a: &ArrayRef<T, impl Dimension>,
    b: &ArrayRef<T, impl Dimension>,
    options: &ReduceOptions,
) -> Result<ArrayD<U>> {
    let shape =
        options.output_shape(broadcast_shapes([a.shape(), b.shape()].into_iter())?.as_ref())?;
    new_array(shape.as_ref(), |out| {
        Cpu::current().vecdot(&a.view().into(), &b.view().into(), options, out)
    })
}
