//! Checking and planning a scatter, which is a sum of segments once its terms are sorted by slot.

use super::{Places, SegmentsPlan, lines, shape_error};
use crate::device::{self, Backend, Plan};
use crate::layout::{PerAxis, axis_index, tuple};
use crate::reduce::Task;
use crate::staging::Staged;
use crate::view::common_type;
use crate::walk::Axis;
use crate::{Reduction, Result, View};

/// What `index_add` and `scatter_add` check alike. Returns the number of the axis, and the task.
fn check_scatter(
    backend: &(impl Backend + ?Sized),
    operation: &'static str,
    [x, index, source, out]: [&View; 4],
    axis: isize,
) -> Result<(usize, Task)> {
    let axis = axis_index(axis, x.layout().shape().len())?;
    let dtype = common_type([("x", x), ("source", source)])?;
    out.check_type(operation, dtype)?;
    out.check_shape(x.layout().shape())?;
    let arrays = [("x", x), ("index", index), ("source", source), ("out", out)];
    device::check_places(backend, arrays.into_iter())?;
    Ok((axis, Task::of_groups(operation, Reduction::Sum.within(dtype), dtype, dtype)?.0))
}

/// Runs a scatter of the lines along `axis`.
///
/// # Safety
///
/// `places` must be made from `index`, and the arrays must be aligned and apart from the output.
unsafe fn run_scatter(
    backend: &(impl Backend + ?Sized),
    (axis, task): (usize, Task),
    places: Places,
    [x, index, source, out]: [&View; 4],
) -> Result<()> {
    let plan = SegmentsPlan {
        task,
        input: x.dtype(),
        output: x.dtype(),
        empty: 0,
        places,
        terms: Axis { size: index.layout().len(), ..Axis::of([source], axis) },
        groups: Axis::of([x, out], axis),
        lines: lines([source, x, out], axis),
    };
    let inputs = [("x", x), ("index", index), ("source", source)];
    // SAFETY: as the caller promises.
    unsafe { device::run(backend, &Plan::Segments(plan), &inputs, &[("out", out)]) }
}

/// # Safety
///
/// `out` must be that of a `ViewMut`.
pub(crate) unsafe fn index_add(
    backend: &(impl Backend + ?Sized),
    arrays: [&View; 4],
    axis: isize,
) -> Result<()> {
    let arrays = arrays.map(View::with_an_axis);
    let arrays @ [x, index, source, out] = arrays.each_ref();
    let (axis, task) = check_scatter(backend, "index_add", arrays, axis)?;
    let mut expected = PerAxis::from_slice(x.layout().shape());
    let slots = std::mem::replace(&mut expected[axis], index.layout().len());
    if index.layout().shape().len() > 1 {
        return shape_error(format!(
            "index has shape {}, but must be a vector",
            tuple(index.layout().shape())
        ));
    }
    if source.layout().shape() != &expected[..] {
        return shape_error(format!(
            "source has shape {}, but needs {}: that of x, with the length of index along axis {axis}",
            tuple(source.layout().shape()),
            tuple(&expected)
        ));
    }

    // SAFETY: the plan is made from these views, and unless it fails it writes all of the output.
    unsafe {
        let [x, index, source] = [x, index, source].map(|input| Staged::apart(backend, input, out));
        let (x, index, source, target) = (x?, index?, source?, Staged::output(backend, out, &[])?);
        target.prefill(backend)?;
        let places = Places::new(false, index.view(), slots, 1, |_| 0)?;
        run_scatter(
            backend,
            (axis, task),
            places,
            [&x, &index, &source, &target].map(Staged::view),
        )?;
        target.finish(backend)
    }
}

/// # Safety
///
/// `out` must be that of a `ViewMut`.
pub(crate) unsafe fn scatter_add(
    backend: &(impl Backend + ?Sized),
    arrays: [&View; 4],
    axis: isize,
) -> Result<()> {
    let arrays = arrays.map(View::with_an_axis);
    let arrays @ [x, index, source, out] = arrays.each_ref();
    let (axis, task) = check_scatter(backend, "scatter_add", arrays, axis)?;
    if index.layout().is_empty() {
        // Nothing is added, whatever the other shapes are.
        let (none, nothing) = (index.clone().reshape(&[0])?, x.narrowed(axis, 0..0));
        let arrays = [x, &none, &nothing, out];
        // SAFETY: as the caller promises.
        return unsafe { index_add(backend, arrays, axis as isize) };
    }
    let (shape, wanted) = (x.layout().shape(), index.layout().shape());
    for (name, own, free) in [("x", shape, Some(axis)), ("source", source.layout().shape(), None)] {
        let fits = |axis: usize| wanted[axis] <= own[axis] || free == Some(axis);
        if own.len() != wanted.len() || !(0..own.len()).all(fits) {
            let except = free.map_or_else(String::new, |axis| format!(" but axis {axis}"));
            return shape_error(format!(
                "index has shape {} and {name} has shape {}: index must have as many axes, and be no longer along any{except}",
                tuple(wanted),
                tuple(own)
            ));
        }
    }
    let used =
        (0..wanted.len()).fold(source.clone(), |view, axis| view.narrowed(axis, 0..wanted[axis]));

    // Each element is a slot of one line.
    // SAFETY: the plan is made from these views, and unless it fails it writes all of the output.
    unsafe {
        let [x, source] =
            [x, &used].map(|input| Staged::apart(backend, input, out)?.in_row_major(backend));
        let (x, source, index) = (x?, source?, Staged::apart(backend, index, out)?);
        let target = Staged::output(backend, out, &[])?.in_row_major(backend)?;
        target.prefill(backend)?;
        let steps = crate::Layout::contiguous(shape, 1)?;
        let step = |axis: usize| steps.strides()[axis] as usize;
        let slots = |other: usize| if other == axis { 0 } else { step(other) };
        let places = Places::new(false, index.view(), shape[axis], step(axis), slots)?;
        let [x, source, out] = [&x, &source, &target]
            .map(|array| array.view().clone().reshape(&[array.view().layout().len()]));
        run_scatter(backend, (0, task), places, [&x?, index.view(), &source?, &out?])?;
        target.finish(backend)
    }
}
