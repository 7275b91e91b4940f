//! The operations, on any device.

use crate::reduce::ReducePlan;
use crate::{Error, Place, Reduction, Result, View, ViewMut};

/// Checked work, ready for a backend.
pub enum Plan {
    Reduce(ReducePlan),
}

/// The arrays of a call.
pub struct Arrays<'a> {
    pub inputs: &'a [&'a View<'a>],
    pub outputs: &'a [&'a View<'a>],
}

/// What runs plans. Other crates cannot name this, which seals [`Device`].
pub trait Backend {
    /// The memory that it works on.
    fn place(&self) -> Place;

    /// # Safety
    ///
    /// `plan` must touch only the elements of `arrays`, which must be in [`Backend::place`].
    unsafe fn run(&self, plan: &Plan, arrays: &Arrays) -> Result<()>;
}

/// Something that computes: a [`Cpu`](crate::Cpu) or a [`Gpu`](crate::cuda::Gpu). All give the same bits.
///
/// The output's type chooses the result's. A GPU call returns once its work is queued.
pub trait Device: Backend {
    /// Reduces all of `x` to the one element of `out`.
    fn reduce(&self, reduction: Reduction, x: &View, out: &mut ViewMut) -> Result<()> {
        let out = out.view();
        check_places(self.place(), &[("x", x), ("out", out)])?;
        let plan = Plan::Reduce(ReducePlan::new(reduction, x, out)?);
        // SAFETY: the plan was made from these views, whose places were checked.
        unsafe { self.run(&plan, &Arrays { inputs: &[x], outputs: &[out] }) }
    }
}

impl<T: Backend> Device for T {}

#[inline]
fn check_places(expected: Place, arguments: &[(&'static str, &View)]) -> Result<()> {
    match arguments.iter().find(|(_, view)| view.place() != expected) {
        Some(&(argument, view)) => {
            Err(Error::WrongPlace { argument, expected, actual: view.place() })
        }
        None => Ok(()),
    }
}
