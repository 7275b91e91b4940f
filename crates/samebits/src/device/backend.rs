//! What runs plans, and handing one to it.

use crate::accumulator::RecordsPlan;
use crate::cuda::Queue;
use crate::elementwise::MapPlan;
use crate::exchange::ExchangePlan;
use crate::gpu::Scratch;
use crate::quantize::BlocksPlan;
use crate::reduce::{self, AxesPlan, WholePlan};
use crate::rows::RowsPlan;
use crate::scan::ScanPlan;
use crate::segments::SegmentsPlan;
use crate::sort::{GatherPlan, SortPlan};
use crate::staging::{self, Staged};
use crate::{Error, Place, Result, View};

/// Checked work, ready for a backend.
pub enum Plan {
    Whole(WholePlan),
    Axes(AxesPlan),
    Records(RecordsPlan),
    Scan(ScanPlan),
    Segments(SegmentsPlan),
    Sort(SortPlan),
    Gather(GatherPlan),
    Map(MapPlan),
    Blocks(BlocksPlan),
    Rows(RowsPlan),
    Exchange(ExchangePlan),
}

/// An array and the name of its argument.
pub(crate) type Named<'a> = (&'static str, &'a View<'a>);

/// The arrays of a call.
pub struct Arrays<'a> {
    pub inputs: &'a [Named<'a>],
    pub outputs: &'a [Named<'a>],
}

/// What runs plans. Other crates cannot name this, which seals [`Device`](crate::Device).
pub trait Backend {
    /// The memory that it works on.
    fn place(&self) -> Place;

    /// # Safety
    ///
    /// `plan` must touch only the elements of `arrays`, which must be in [`Backend::place`].
    unsafe fn run(&self, plan: &Plan, arrays: &Arrays) -> Result<()>;

    /// Its stream, if it is a GPU.
    fn queue(&self) -> Option<&Queue<'_>> {
        None
    }

    /// Memory in [`Backend::place`], for the plans that run before it is dropped.
    fn staging(&self, bytes: usize) -> Result<Scratch> {
        let mut room = crate::cpu::with_room::<u64>(bytes.div_ceil(8))?;
        Ok(Scratch::new(room.as_mut_ptr().expose_provenance() as u64, room))
    }

    /// Fills `bytes` from `address`, once the plans that came before have run.
    ///
    /// # Safety
    ///
    /// That many bytes at `address` must be readable in [`Backend::place`].
    unsafe fn download(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        let source = std::ptr::with_exposed_provenance(address);
        // SAFETY: as the caller promises, and `bytes` is borrowed exclusively.
        unsafe { bytes.as_mut_ptr().copy_from_nonoverlapping(source, bytes.len()) };
        Ok(())
    }
}

/// Runs what `plan` makes for `out`, or for a temporary array if `out` overlaps an input or may be
/// refused a NaN.
///
/// # Safety
///
/// As for [`run`]. The plan must write all of the view that it is given, and may read it back.
#[inline]
pub(crate) unsafe fn run_rounding(
    backend: &(impl Backend + ?Sized),
    inputs: &[Named],
    out: &View,
    plan: impl Fn(&View) -> Result<Plan>,
) -> Result<()> {
    let (dtype, direct) = (out.dtype(), plan(out)?);
    let rounds =
        !matches!(&direct, Plan::Axes(plan) if matches!(plan.task, reduce::Task::Best { .. }));
    let lacks_nan = rounds && staging::lacks_nan(dtype);
    // SAFETY: as the caller promises.
    unsafe {
        if !lacks_nan && !inputs.iter().any(|(_, input)| input.may_overlap(out)) {
            return run(backend, &direct, inputs, &[("out", out)]);
        }
        let staged = if lacks_nan {
            Staged::rounded(backend, out, &[])
        } else {
            Staged::stand_in(backend, out, dtype)
        }?;
        run(backend, &plan(staged.view())?, inputs, &[("out", staged.view())])?;
        staged.finish(backend)
    }
}

/// # Safety
///
/// `plan` must touch only the elements of `inputs` and `outputs`.
#[inline]
pub(crate) unsafe fn run(
    backend: &(impl Backend + ?Sized),
    plan: &Plan,
    inputs: &[Named],
    outputs: &[Named],
) -> Result<()> {
    check_places(backend, inputs.iter().chain(outputs).copied())?;
    crate::repeats::check_plan(plan, inputs)?;
    // SAFETY: as the caller promises, and the places were just checked.
    unsafe { backend.run(plan, &Arrays { inputs, outputs }) }
}

#[inline]
pub(crate) fn check_places<'a>(
    backend: &(impl Backend + ?Sized),
    mut arrays: impl Iterator<Item = Named<'a>>,
) -> Result<()> {
    let expected = backend.place();
    let misplaced = arrays.find(|(_, view)| view.place() != expected);
    misplaced.map_or(Ok(()), |(argument, view)| {
        Err(Error::WrongPlace { argument, expected, actual: view.place() })
    })
}
