//! Temporary arrays that stand in for ones that a plan cannot use where they are.

use crate::device::{self, Backend, Plan};
use crate::elementwise::MapPlan;
use crate::gpu::Scratch;
use crate::{DType, Elementwise, Layout, Overflow, Place, Result, View};

/// An array, or a row-major one in its stead.
pub(crate) struct Staged<'a> {
    view: View<'a>,
    /// The output that this is, or is for.
    target: Option<&'a View<'a>>,
    /// Whether it may get a NaN that the output's type lacks.
    may_lack_nan: bool,
    memory: Option<Scratch>,
}

/// Whether a result of `dtype` that is rounded may be a NaN that it cannot hold.
pub(crate) fn lacks_nan(dtype: DType) -> bool {
    dtype.format().is_some_and(|format| format.nan().is_none())
}

fn is_aligned(view: &View) -> bool {
    let strides = view.layout().axes().filter(|&(len, _)| len > 1);
    strides
        .fold(view.address(), |bits, (_, stride)| bits | stride as usize)
        .is_multiple_of(view.dtype().size())
}

impl<'a> Staged<'a> {
    fn direct(view: &View<'a>) -> Self {
        Self { view: view.clone(), target: None, may_lack_nan: false, memory: None }
    }

    /// A new array.
    ///
    /// # Safety
    ///
    /// Each element must be written before it is read, and no copy of the view may outlive this.
    pub unsafe fn temporary(
        backend: &(impl Backend + ?Sized),
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self> {
        let layout = Layout::contiguous(shape, dtype.size())?;
        let memory = backend.staging(layout.len() * dtype.size())?;
        // SAFETY: the memory is that large, and the rest is as the caller promises.
        let view = unsafe {
            View::from_raw_parts(
                std::ptr::with_exposed_provenance(memory.address() as usize),
                dtype,
                layout,
                backend.place(),
            )
        };
        Ok(Self { view, target: None, may_lack_nan: false, memory: Some(memory) })
    }

    /// A copy of `input`.
    ///
    /// # Safety
    ///
    /// No copy of the view may outlive this.
    pub unsafe fn copy(backend: &(impl Backend + ?Sized), input: &View) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe { Self::widened(backend, input, input.dtype()) }
    }

    /// A copy of `input` as `dtype`: its own, or a float type that holds its values.
    ///
    /// # Safety
    ///
    /// As for [`Staged::copy`].
    pub unsafe fn widened(
        backend: &(impl Backend + ?Sized),
        input: &View,
        dtype: DType,
    ) -> Result<Self> {
        // SAFETY: the plan is made from these views, and writes all of the new one.
        unsafe {
            let copy = Self::temporary(backend, dtype, input.layout().shape())?;
            copy_between(backend, input, &copy.view, false)?;
            Ok(copy)
        }
    }

    /// `input`, or a copy if it is not aligned.
    ///
    /// # Safety
    ///
    /// As for [`Staged::copy`].
    pub unsafe fn input(backend: &(impl Backend + ?Sized), input: &View<'a>) -> Result<Self> {
        if is_aligned(input) {
            Ok(Self::direct(input))
        } else {
            // SAFETY: as the caller promises.
            unsafe { Self::copy(backend, input) }
        }
    }

    /// Like [`Staged::input`], and a copy too if it may overlap `out`.
    ///
    /// # Safety
    ///
    /// As for [`Staged::copy`].
    pub unsafe fn apart(
        backend: &(impl Backend + ?Sized),
        input: &View<'a>,
        out: &View,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe {
            if input.may_overlap(out) {
                Self::copy(backend, input)
            } else {
                Self::input(backend, input)
            }
        }
    }

    /// `out`, or a new array if it is not aligned or may overlap one of `inputs`.
    ///
    /// # Safety
    ///
    /// As for [`Staged::temporary`], and `out` must be that of a `ViewMut`.
    pub unsafe fn output(
        backend: &(impl Backend + ?Sized),
        out: &'a View<'a>,
        inputs: &[&View],
    ) -> Result<Self> {
        if is_aligned(out) && !inputs.iter().any(|input| input.may_overlap(out)) {
            return Ok(Self { target: Some(out), ..Self::direct(out) });
        }
        // SAFETY: as the caller promises.
        unsafe { Self::stand_in(backend, out, out.dtype()) }
    }

    /// Like [`Staged::output`], for results that are rounded. If one is a NaN that `out` cannot hold,
    /// [`Staged::finish`] fails and leaves that unwritten.
    ///
    /// # Safety
    ///
    /// As for [`Staged::output`].
    pub unsafe fn rounded(
        backend: &(impl Backend + ?Sized),
        out: &'a View<'a>,
        inputs: &[&View],
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe {
            if lacks_nan(out.dtype()) {
                Ok(Self { may_lack_nan: true, ..Self::stand_in(backend, out, out.dtype())? })
            } else {
                Self::output(backend, out, inputs)
            }
        }
    }

    /// A new array of `dtype`, which [`Staged::finish`] copies or casts to `out`.
    ///
    /// # Safety
    ///
    /// As for [`Staged::output`].
    pub unsafe fn stand_in(
        backend: &(impl Backend + ?Sized),
        out: &'a View<'a>,
        dtype: DType,
    ) -> Result<Self> {
        // SAFETY: as the caller promises.
        Ok(Self {
            target: Some(out),
            ..unsafe { Self::temporary(backend, dtype, out.layout().shape()) }?
        })
    }

    /// The same input or output, without gaps and in row-major order.
    ///
    /// # Safety
    ///
    /// As for the call that made this.
    pub unsafe fn in_row_major(self, backend: &(impl Backend + ?Sized)) -> Result<Self> {
        if self.view.layout().is_contiguous(self.view.dtype().size()) {
            return Ok(self);
        }
        // SAFETY: as the caller promises.
        unsafe {
            // A stand-in is in row-major order, so this is the output itself.
            match self.target {
                Some(out) => Self::stand_in(backend, out, out.dtype()),
                None => Self::copy(backend, &self.view),
            }
        }
    }

    pub fn view(&self) -> &View<'a> {
        &self.view
    }

    /// The output that this is a new array for.
    fn replaced(&self) -> Option<&View<'a>> {
        self.target.filter(|_| self.memory.is_some())
    }

    /// Starts a GPU's stand-in as a copy of its output. In a graph, a plan that meets a fault cannot
    /// keep [`Staged::finish`] from running.
    pub fn prefill(&self, backend: &(impl Backend + ?Sized)) -> Result<()> {
        let Some(out) = self.replaced().filter(|out| out.place() != Place::Host) else {
            return Ok(());
        };
        // SAFETY: `output`'s caller vouched for both.
        unsafe { copy_between(backend, out, &self.view, false) }
    }

    /// Copies an output's stand-in, which has been written, to it.
    pub fn finish(&self, backend: &(impl Backend + ?Sized)) -> Result<()> {
        let Some(out) = self.replaced() else { return Ok(()) };
        // SAFETY: `output`'s caller vouched for both.
        unsafe { copy_between(backend, &self.view, out, self.may_lack_nan) }
    }
}

/// # Safety
///
/// `target` must be writable, and apart from `source`.
unsafe fn copy_between(
    backend: &(impl Backend + ?Sized),
    source: &View,
    target: &View,
    checks: bool,
) -> Result<()> {
    let plan = Plan::Map(if source.dtype() == target.dtype() {
        MapPlan::between(source, target, checks)?
    } else {
        MapPlan::new(&Elementwise::Cast(Overflow::NonFinite), &source.clone().into(), target)?
    });
    // SAFETY: the plan is made from these views.
    unsafe { device::run(backend, &plan, &[("x", source)], &[("out", target)]) }
}
