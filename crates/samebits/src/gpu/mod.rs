//! Turning plans into kernel launches, for a real GPU and its emulator alike.

mod axes;
mod blocks;
pub(crate) mod exchange;
#[cfg(test)]
mod exhaustive;
mod map;
mod places;
mod records;
mod redo;
mod reduce;
mod rows;
mod scan;
mod scatter;
mod segments;
mod sort;

use std::any::Any;

use samebits_core::Fault;
use samebits_kernels::launch::axes::{FastAxes, Slices};
use samebits_kernels::launch::workspace::WORKSPACE_BYTES;
use samebits_kernels::launch::{Kernel, MAX_AXES, Strands};

use crate::device::Plan;
use crate::walk::{Axis, Walk};
use crate::{DType, Error, Result};

/// GPU memory for the work of one call. Dropping it frees it in stream order.
pub struct Scratch {
    address: u64,
    _owner: Box<dyn Any>,
}

impl Scratch {
    /// The memory at `address`, which `owner` frees when it is dropped.
    pub fn new(address: u64, owner: impl Any) -> Self {
        Self { address, _owner: Box::new(owner) }
    }

    /// Where the memory starts.
    pub fn address(&self) -> u64 {
        self.address
    }
}

/// A stream of a GPU.
pub(crate) trait Launcher {
    /// How many multiprocessors the GPU has.
    fn multiprocessors(&self) -> u32;

    /// How many blocks of `kernel` run at once.
    fn resident_blocks<P>(&self, kernel: &Kernel<P>) -> Result<u32>;

    /// How many blocks may wait for each other, if `per_multiprocessor` of them fit each. It is so small a
    /// share of the GPU that they all get to run, even beside other kernels' blocks that wait likewise.
    fn waiting_blocks(&self, per_multiprocessor: u32) -> u32 {
        self.multiprocessors() * per_multiprocessor / 16
    }

    /// # Safety
    ///
    /// The addresses in `parameter` must be valid for what the kernel does with them.
    unsafe fn launch<P: Copy + 'static>(
        &self,
        kernel: &Kernel<P>,
        blocks: u32,
        parameter: &P,
    ) -> Result<()>;

    /// Memory that holds anything.
    fn scratch(&self, bytes: usize) -> Result<Scratch>;

    /// A reduction's workspace, zeroed, and then `room` bytes that hold anything. Kernels must leave
    /// the workspace zeroed. No other call's kernels use it until it is dropped.
    fn workspace(&self, room: usize) -> Result<Scratch>;

    /// Like [`Launcher::scratch`], but quicker to get, for memory that one call's kernels pass on.
    /// The call must not ask for a workspace with room, or for more of this, until it is dropped.
    fn room(&self, bytes: usize) -> Result<Scratch> {
        let workspace = self.workspace(bytes.max(1))?;
        Ok(Scratch::new(workspace.address() + WORKSPACE_BYTES as u64, workspace))
    }

    /// # Safety
    ///
    /// The `len` bytes at `address` must be writable.
    unsafe fn clear(&self, address: u64, len: usize) -> Result<()>;

    /// Gives `check` the address of a [`Fault`] that is all zeros, and returns what its kernels write
    /// there. It does not wait for those of `after`. While a graph is captured it returns nothing, and a
    /// later call fails for what a replay wrote.
    fn watch(
        &self,
        check: impl FnOnce(u64) -> Result<()>,
        after: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Fault>>;

    /// Likewise for kernels that report a NaN, which `dtype` cannot hold.
    fn check_for_nan(&self, dtype: DType, launch: impl FnOnce(u64) -> Result<()>) -> Result<()> {
        self.watch(launch, || Ok(()))?.map_or(Ok(()), |_| Err(Error::NanNotRepresentable { dtype }))
    }
}

/// # Safety
///
/// The plan's arrays must be in the launcher's memory.
pub(crate) unsafe fn run(launcher: &impl Launcher, plan: &Plan) -> Result<()> {
    // SAFETY: as the caller promises.
    unsafe {
        match plan {
            Plan::Whole(plan) => reduce::run(launcher, plan),
            Plan::Axes(plan) => axes::run(launcher, plan),
            Plan::Records(plan) => records::run(launcher, plan),
            Plan::Scan(plan) => scan::run(launcher, plan),
            Plan::Segments(plan) => match scatter::bins(plan) {
                Some(bins) => scatter::run(launcher, plan, bins),
                None => segments::run(launcher, plan),
            },
            Plan::Sort(plan) => sort::run(launcher, plan),
            Plan::Gather(plan) => sort::gather(launcher, plan),
            Plan::Exchange(plan) => exchange::run(launcher, plan),
            Plan::Rows(plan) => rows::run(launcher, plan),
            Plan::Map(plan) => map::run(launcher, plan),
            Plan::Blocks(plan) => blocks::run(launcher, plan),
        }
    }
}

/// The most blocks that CUDA launches at once.
const MAX_GRID: u64 = i32::MAX as u64;
const WARP: u64 = 32;

/// The place of `size` among 1, 2, 4 and 8 bytes.
fn width(size: usize) -> usize {
    size.ilog2() as usize
}

/// `blocks` as a launch takes it. More would need terabytes, and the driver refuses this.
fn grid(blocks: u64) -> u32 {
    blocks.try_into().unwrap_or(u32::MAX)
}

/// The places of `walk`, with its arrays in the order that `arrays` gives.
fn slices<const N: usize>(walk: &Walk<N>, arrays: [usize; 3]) -> Result<(Slices, FastAxes)> {
    let axes =
        walk.axes().map(|axis| (axis.size as u64, arrays.map(|array| axis.strides[array] as i64)));
    let slices =
        Slices::new(arrays.map(|array| walk.start[array] as u64), axes, std::iter::empty());
    slices.ok_or(Error::TooManyAxes { axes: 1 + walk.outer.len(), limit: MAX_AXES })
}

/// The axes as a kernel takes them.
fn strands<const N: usize>(
    inner: Axis<N>,
    outer: &[Axis<N>],
    members: usize,
) -> Result<Strands<N>> {
    let axes = [&inner]
        .into_iter()
        .chain(outer)
        .map(|axis| (axis.size as u64, axis.strides.map(|stride| stride as i64)));
    Strands::new(axes, members).ok_or(Error::TooManyAxes { axes: 1 + outer.len(), limit: MAX_AXES })
}
