//! Checking and planning a cumulative sum.

use crate::device::{self, Backend, Plan};
use crate::elementwise::MapPlan;
use crate::reduce::Task;
use crate::staging::Staged;
use crate::walk::{Axis, Walk};
use crate::{DType, Reduction, Result, View};

/// The axis and the kind of a cumulative sum. The default is inclusive, forward along the last axis.
///
/// ```
/// use samebits::{Cpu, Device, ScanOptions};
///
/// let (mut later, options) = ([0_i64; 3], ScanOptions::default().exclusive(true).reverse(true));
/// Cpu::current().cumsum(&[1, 2, 4][..].into(), options, &mut (&mut later[..]).into())?;
/// assert_eq!(later, [6, 4, 0]);
/// # Ok::<(), samebits::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScanOptions {
    axis: isize,
    exclusive: bool,
    reverse: bool,
}

impl Default for ScanOptions {
    fn default() -> Self {
        Self::along(-1)
    }
}

impl ScanOptions {
    /// Inclusive and forward along `axis`, which counts from the end if it is negative.
    pub const fn along(axis: isize) -> Self {
        Self { axis, exclusive: false, reverse: false }
    }

    /// Whether each sum leaves out its own element, so that the first is +0.
    pub const fn exclusive(self, exclusive: bool) -> Self {
        Self { exclusive, ..self }
    }

    /// Whether the sums start at the end of the axis.
    pub const fn reverse(self, reverse: bool) -> Self {
        Self { reverse, ..self }
    }
}

/// Every prefix of one or more *lines* of one or more elements. The arrays are aligned and apart.
pub struct ScanPlan {
    pub(crate) task: Task,
    pub(crate) input: DType,
    pub(crate) output: DType,
    /// A line, in the input and the output.
    pub(crate) along: Axis<2>,
    /// Where the lines start in both.
    pub(crate) lines: Walk<2>,
}

impl ScanPlan {
    /// Whether the elements of neighbouring lines lie closer than those of one.
    pub(crate) fn has_columns(&self) -> bool {
        self.lines.len() > 1 && self.lines.inner.strides[0] < self.along.strides[0].abs()
    }
}

/// # Safety
///
/// `out` must be that of a `ViewMut`.
pub(crate) unsafe fn cumsum(
    backend: &(impl Backend + ?Sized),
    x: &View,
    options: ScanOptions,
    out: &View,
) -> Result<()> {
    out.check_shape(x.layout().shape())?;
    let (x, out) = (&x.with_an_axis(), &out.with_an_axis());
    let (shape, input, output) = (x.layout().shape(), x.dtype(), out.dtype());
    let axis = crate::layout::axis_index(options.axis, shape.len())?;
    let (task, empty) = Task::of_groups("cumsum", Reduction::Sum, input, output)?;
    device::check_places(backend, [("x", x), ("out", out)].into_iter())?;
    if x.layout().is_empty() {
        return Ok(());
    }

    // SAFETY: the plans are made from these views, and together they write all of the output.
    unsafe {
        let source = Staged::input(backend, x)?;
        let target = Staged::rounded(backend, out, &[source.view()])?;
        let [mut x, mut out] = [source.view(), target.view()]
            .map(|view| if options.reverse { view.flipped(axis) } else { view.clone() });
        let first = out.narrowed(axis, 0..1);
        if options.exclusive {
            (x, out) = (x.narrowed(axis, 0..shape[axis] - 1), out.narrowed(axis, 1..shape[axis]));
        }
        if !x.layout().is_empty() {
            let lines = Walk::of_lines([&x, &out], [input.size(), output.size()], axis);
            let along = Axis::of([&x, &out], axis);
            let plan = Plan::Scan(ScanPlan { task, input, output, along, lines });
            device::run(backend, &plan, &[("x", &x)], &[("out", &out)])?;
        }
        if options.exclusive {
            device::run(
                backend,
                &Plan::Map(MapPlan::fill(&first, empty)?),
                &[],
                &[("out", &first)],
            )?;
        }
        target.finish(backend)
    }
}
