//! Temporary arrays that stand in for ones that a plan cannot use where they are.

use crate::device::{self, Backend, Plan};
use crate::elementwise::MapPlan;
use crate::gpu::Scratch;
use crate::{DType, Layout, Result, View};

/// An array, or a row-major one in its stead.
pub(crate) struct Staged<'a> {
    view: View<'a>,
    /// The output that the temporary array is for.
    target: Option<&'a View<'a>>,
    _memory: Option<Scratch>,
}

fn is_aligned(view: &View) -> bool {
    let strides = view.layout().axes().filter(|&(len, _)| len > 1);
    strides
        .fold(view.address(), |bits, (_, stride)| bits | stride as usize)
        .is_multiple_of(view.dtype().size())
}

impl<'a> Staged<'a> {
    fn direct(view: &View<'a>) -> Self {
        Self { view: view.clone(), target: None, _memory: None }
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
        Ok(Self { view, target: None, _memory: Some(memory) })
    }

    /// A copy of `input`.
    ///
    /// # Safety
    ///
    /// No copy of the view may outlive this.
    pub unsafe fn copy(backend: &(impl Backend + ?Sized), input: &View) -> Result<Self> {
        // SAFETY: the plan is made from these views, and writes all of the new one.
        unsafe {
            let copy = Self::temporary(backend, input.dtype(), input.layout().shape())?;
            device::run(
                backend,
                &Plan::Map(MapPlan::between(input, &copy.view, false)?),
                &[("x", input)],
                &[("x", &copy.view)],
            )?;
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
            return Ok(Self::direct(out));
        }
        // SAFETY: as the caller promises.
        Ok(Self {
            target: Some(out),
            ..unsafe { Self::temporary(backend, out.dtype(), out.layout().shape()) }?
        })
    }

    pub fn view(&self) -> &View<'a> {
        &self.view
    }

    /// Copies an output's stand-in, which has been written, to it.
    pub fn finish(&self, backend: &(impl Backend + ?Sized)) -> Result<()> {
        let Some(out) = self.target else { return Ok(()) };
        // SAFETY: the plan is made from these views, and `output`'s caller vouched for them.
        unsafe {
            device::run(
                backend,
                &Plan::Map(MapPlan::between(&self.view, out, false)?),
                &[("out", &self.view)],
                &[("out", out)],
            )
        }
    }
}
