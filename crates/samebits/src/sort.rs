//! Checking and planning a sort.

use samebits_core::SortKey;
use samebits_kernels::launch::sort::Payload;

use crate::device::{self, Backend, Plan};
use crate::layout::PerAxis;
use crate::reduce::check_indices;
use crate::staging::Staged;
use crate::walk::{Axis, Walk};
use crate::{DType, Error, Result, View};

/// The axis and the direction of a sort. The default is ascending along the last axis.
///
/// Every sort is stable: equal keys keep their order, in either direction. -0 is less than +0, and
/// all NaNs are equal and greater than +infinity. They keep their bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SortOptions {
    axis: isize,
    descending: bool,
}

impl Default for SortOptions {
    fn default() -> Self {
        Self::along(-1)
    }
}

impl SortOptions {
    /// Ascending along `axis`, which counts from the end if it is negative.
    pub const fn along(axis: isize) -> Self {
        Self { axis, descending: false }
    }

    /// Whether the greatest comes first.
    pub const fn descending(self, descending: bool) -> Self {
        Self { descending, ..self }
    }

    /// The shape of the first `k` of each row, for an input of `shape`.
    pub fn top_shape(&self, shape: &[usize], k: usize) -> Result<impl AsRef<[usize]> + use<>> {
        let (axis, mut shape) = (self.axis(shape)?, PerAxis::from_slice(shape));
        if k > shape[axis] {
            return Err(Error::TooFewElements { k, len: shape[axis] });
        }
        shape[axis] = k;
        Ok(shape)
    }

    pub(crate) fn axis(&self, shape: &[usize]) -> Result<usize> {
        crate::layout::axis_index(self.axis, shape.len())
    }
}

/// One or more rows, of which the first one or more elements are wanted in order. The arrays are
/// aligned and apart.
pub struct SortPlan {
    pub(crate) key: SortKey,
    pub(crate) dtype: DType,
    /// The low bytes of a key that may differ.
    pub(crate) digits: usize,
    /// For a GPU's radix sort of one whole row: what takes the place of its 32-bit indices.
    pub(crate) payload: Option<Payload>,
    pub(crate) len: usize,
    pub(crate) kept: usize,
    /// The start of each row in the input, the values and the indices.
    pub(crate) rows: Walk<3>,
    /// The strides along a row in the three.
    pub(crate) strides: [isize; 3],
    /// The bytes of an element in each, or 0 for an output that is not wanted.
    pub(crate) sizes: [usize; 3],
}

/// Copies the elements that indices name. The arrays are aligned and apart.
pub struct GatherPlan {
    pub(crate) dtype: DType,
    /// For each element: its target, the start of its row in the source, and its `int64` index.
    pub(crate) elements: Walk<3>,
    /// The stride along a row of the source.
    pub(crate) stride: isize,
}

/// Writes the first `k` of each sorted row of `x`, or all, to `values`, and their places to `indices`.
///
/// # Safety
///
/// The outputs must be those of `ViewMut`s.
pub(crate) unsafe fn sort(
    backend: &(impl Backend + ?Sized),
    operation: &'static str,
    x: &View,
    options: SortOptions,
    k: Option<usize>,
    [values, indices]: [Option<&View>; 2],
) -> Result<()> {
    let (shape, axis) = (x.layout().shape(), options.axis(x.layout().shape())?);
    let (len, kept) = (shape[axis], k.unwrap_or(shape[axis]));
    let out_shape = options.top_shape(shape, kept)?;
    values.map_or(Ok(()), |out| out.check_type(operation, x.dtype()))?;
    indices.map_or(Ok(()), |out| check_indices(operation, x.dtype(), out.dtype(), len))?;
    let outputs = [("out", values), ("indices", indices)]
        .into_iter()
        .filter_map(|(name, out)| Some((name, out?)));
    outputs.clone().try_for_each(|(_, out)| out.check_shape(out_shape.as_ref()))?;
    device::check_places(backend, outputs.chain([("x", x)]))?;
    if out_shape.as_ref().contains(&0) {
        return Ok(());
    }

    // SAFETY: the plan is made from these views, and it writes all of both outputs.
    unsafe {
        let input = Staged::input(backend, x)?;
        let [values, indices] = [values, indices]
            .map(|out| out.map(|out| Staged::output(backend, out, &[input.view()])).transpose());
        let (values, indices) = (values?, indices?);
        let arrays = [
            Some(input.view()),
            values.as_ref().map(Staged::view),
            indices.as_ref().map(Staged::view),
        ];
        let sizes = arrays.map(|array| array.map_or(0, |array| array.dtype().size()));
        let (key, dtype) = (SortKey::new(x.dtype().encoding(), options.descending), x.dtype());
        let digits = dtype.size();
        let plan = Plan::Sort(SortPlan {
            key,
            dtype,
            digits,
            payload: None,
            len,
            kept,
            rows: Walk::of_lines(arrays, sizes, axis),
            strides: Axis::of(arrays, axis).strides,
            sizes,
        });
        let outputs: PerAxis<_> = arrays[1..].iter().flatten().map(|&out| ("out", out)).collect();
        device::run(backend, &plan, &[("x", input.view())], &outputs)?;
        [&values, &indices].into_iter().flatten().try_for_each(|out| out.finish(backend))
    }
}

/// Sorts `keys`, and moves `values` as they move.
///
/// # Safety
///
/// As for [`sort`].
pub(crate) unsafe fn sort_by_key(
    backend: &(impl Backend + ?Sized),
    [keys, values]: [&View; 2],
    options: SortOptions,
    [out_keys, out_values]: [&View; 2],
) -> Result<()> {
    let (shape, axis) = (keys.layout().shape(), options.axis(keys.layout().shape())?);
    if values.layout().shape() != shape {
        return Err(Error::KeysAndValues {
            keys: shape.to_vec(),
            values: values.layout().shape().to_vec(),
        });
    }
    out_values.check_type("sort_by_key", values.dtype())?;
    out_values.check_shape(shape)?;
    device::check_places(backend, [("values", values), ("out", out_values)].into_iter())?;

    // SAFETY: the plan is made from these views, once the sort has written every index.
    unsafe {
        let source = if values.may_overlap(out_keys) {
            Staged::copy(backend, values)
        } else {
            Staged::input(backend, values)
        }?;
        let (target, indices) = (
            Staged::output(backend, out_values, &[source.view()])?,
            Staged::temporary(backend, DType::I64, shape)?,
        );
        sort(backend, "sort_by_key", keys, options, None, [Some(out_keys), Some(indices.view())])?;
        if keys.layout().is_empty() {
            return Ok(());
        }
        let arrays = [target.view(), source.view(), indices.view()];
        let axes = (0..shape.len()).map(|number| {
            let Axis { size, strides: [target, source, indices] } = Axis::of(arrays, number);
            Axis { size, strides: [target, if number == axis { 0 } else { source }, indices] }
        });
        let (elements, stride) = (
            Walk::new(arrays.map(View::address), [0; 3], axes),
            source.view().layout().strides()[axis],
        );
        let plan = Plan::Gather(GatherPlan { dtype: values.dtype(), elements, stride });
        device::run(
            backend,
            &plan,
            &[("values", arrays[1]), ("indices", arrays[2])],
            &[("out", arrays[0])],
        )?;
        target.finish(backend)
    }
}
