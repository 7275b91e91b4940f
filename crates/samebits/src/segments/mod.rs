//! Checking and planning the reductions of segments.

mod scatter;

use samebits_core::{Encoding, PlaceCheck};
pub(crate) use scatter::{index_add, scatter_add};

use crate::device::{self, Backend, Plan};
use crate::layout::{PerAxis, axis_index, tuple};
use crate::reduce::Task;
use crate::staging::Staged;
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
