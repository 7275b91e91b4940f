//! Checking and planning the reductions of segments, and scatters. A scatter whose terms are
//! sorted by their slots is a sum of segments.

use samebits_core::{Encoding, PlaceCheck};

use crate::device::{self, Backend, Plan};
use crate::layout::{PerAxis, axis_index, tuple};
use crate::reduce::Task;
use crate::staging::Staged;
use crate::view::common_type;
use crate::walk::{Axis, Walk};
use crate::{DType, Error, Reduction, Result, View};

/// Offsets or indices, which are yet to be checked.
pub(crate) struct Places {
    pub check: PlaceCheck,
    /// In row-major order: the address of each, and the slot that an index counts from.
    pub elements: Walk<2>,
    /// The slots from one index to the next.
    pub step: usize,
}

/// Reduces groups of the terms of some *lines*, all alike. The arrays are aligned, and the inputs
/// are apart from the output. Even without results, the places are checked.
pub struct SegmentsPlan {
    pub(crate) task: Task,
    pub(crate) input: DType,
    pub(crate) output: DType,
    /// The result for no terms.
    pub(crate) empty: u64,
    /// With offsets, the groups are segments. With indices they are *slots*, and have an initial value.
    pub(crate) places: Places,
    /// The terms of a line.
    pub(crate) terms: Axis<1>,
    /// Its groups, in the initial values and the output.
    pub(crate) groups: Axis<2>,
    /// Where the lines start in the terms, the initial values and the output.
    pub(crate) lines: Walk<3>,
}

impl SegmentsPlan {
    pub(crate) fn has_indices(&self) -> bool {
        !self.places.check.are_offsets
    }
}

impl Places {
    /// `places` along an axis of `len`. `slots` gives the step in slots along each of their own axes.
    fn new(
        are_offsets: bool,
        places: &View,
        len: usize,
        step: usize,
        slots: impl Fn(usize) -> usize,
    ) -> Result<Self> {
        let (dtype, layout) = (places.dtype(), places.layout());
        // NumPy takes an empty list for floats.
        if !matches!(dtype, DType::I32 | DType::I64 | DType::U32 | DType::U64) && !layout.is_empty()
        {
            return Err(Error::PlacesType {
                argument: if are_offsets { "offsets" } else { "index" },
                dtype,
            });
        }
        let check = PlaceCheck {
            len: len as u64,
            size: dtype.size() as u32,
            is_signed: matches!(dtype.encoding(), Encoding::Signed(_)),
            are_offsets,
        };
        let axes = (0..layout.shape().len()).rev().map(|axis| Axis {
            size: layout.shape()[axis],
            strides: [layout.strides()[axis], slots(axis) as isize],
        });
        Ok(Self { check, elements: Walk::in_order([places.address(), 0], axes), step })
    }
}

fn shape_error(problem: String) -> Result<()> {
    Err(Error::Shapes { problem })
}

/// The lines along `axis` of the terms, the initial values and the output.
fn lines(arrays: [&View; 3], axis: usize) -> Walk<3> {
    let sizes = arrays.map(|array| array.dtype().size());
    if arrays[2].layout().is_empty() {
        let no_lines = Axis { size: 0, strides: [0; 3] };
        return Walk::new(arrays.map(View::address), sizes, [no_lines].into_iter());
    }
    Walk::of_lines(arrays, sizes, axis)
}

/// The shape of a reduction of the segments that `offsets` of that shape cut an array of `shape` into.
pub fn segments_shape(shape: &[usize], offsets: &[usize]) -> Result<impl AsRef<[usize]> + use<>> {
    let (axis, mut result) = (axis_index(0, shape.len())?, PerAxis::from_slice(shape));
    match *offsets {
        [entries @ 1..=usize::MAX] => result[axis] = entries - 1,
        _ => shape_error(format!(
            "offsets has shape {}, but must be a vector with one more entry than there are segments",
            tuple(offsets)
        ))?,
    }
    Ok(result)
}

/// # Safety
///
/// `out` must be that of a `ViewMut`.
pub(crate) unsafe fn reduce(
    backend: &(impl Backend + ?Sized),
    reduction: Reduction,
    [x, offsets, out]: [&View; 3],
) -> Result<()> {
    let operation = match reduction {
        Reduction::Sum => "segment_sum",
        Reduction::Min => "segment_min",
        Reduction::Max => "segment_max",
        other => return Err(Error::Option { operation: other.name(), option: "offsets" }),
    };
    let (input, output) = (x.dtype(), out.dtype());
    let (task, empty) = Task::of_groups(operation, reduction, input, output)?;
    out.check_shape(segments_shape(x.layout().shape(), offsets.layout().shape())?.as_ref())?;
    device::check_places(backend, [("x", x), ("offsets", offsets), ("out", out)].into_iter())?;

    // SAFETY: the plan is made from these views, and unless it fails it writes all of the output.
    unsafe {
        let (x, offsets) = (Staged::apart(backend, x, out)?, Staged::apart(backend, offsets, out)?);
        let target = if reduction == Reduction::Sum {
            Staged::rounded(backend, out, &[])
        } else {
            Staged::output(backend, out, &[])
        }?;
        target.prefill(backend)?;
        let (x, offsets, out) = (x.view(), offsets.view(), target.view());
        let plan = SegmentsPlan {
            task,
            input,
            output,
            empty,
            places: Places::new(true, offsets, x.layout().shape()[0], 1, |_| 0)?,
            terms: Axis::of([x], 0),
            groups: Axis::of([out; 2], 0),
            lines: lines([x, out, out], 0),
        };
        let inputs = [("x", x), ("offsets", offsets)];
        device::run(backend, &Plan::Segments(plan), &inputs, &[("out", out)])?;
        target.finish(backend)
    }
}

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
