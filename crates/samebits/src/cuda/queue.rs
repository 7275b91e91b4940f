//! Running plans on a CUDA stream that someone else owns.

use cudarc::driver::{result, sys};
use samebits_core::Fault;
use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::workspace::WORKSPACE_BYTES;

use super::context::{self, Context};
use super::driver::{Entered, beside_capture};
use super::{Event, Scratch};
use crate::device::{Arrays, Backend, Plan};
use crate::gpu::{self, Launcher};
use crate::{Error, Place, Result};

/// A framework's source of GPU memory.
///
/// # Safety
///
/// The memory must be aligned to 16 bytes, and no other work may use it until the work queued on
/// the stream before it is dropped has run. While the stream is `capturing` a graph, that holds
/// for every replay.
pub unsafe trait Allocator: Sync {
    /// Memory for `bytes` bytes, or `None` to leave this request to samebits' own pool.
    fn allocate(&self, bytes: usize, capturing: bool) -> Result<Option<Scratch>>;
}

/// A [`Device`](crate::Device) made from raw handles, for bindings to frameworks. Rust programs
/// use [`Gpu`](super::Gpu).
#[derive(Clone, Copy)]
pub struct Queue<'a> {
    handle: sys::CUcontext,
    context: &'static Context,
    ordinal: usize,
    stream: sys::CUstream,
    allocator: Option<&'a dyn Allocator>,
}

// SAFETY: the driver allows any thread to use a context and its streams, and several at once.
unsafe impl Send for Queue<'_> {}
// SAFETY: as above.
unsafe impl Sync for Queue<'_> {}

impl<'a> Queue<'a> {
    /// A stream of the primary context of GPU `ordinal`. Null is the default stream.
    ///
    /// # Safety
    ///
    /// `stream` must be such a stream, and stay alive while this or any memory from it does.
    pub unsafe fn from_raw(ordinal: usize, stream: sys::CUstream) -> Result<Self> {
        // SAFETY: the primary context is never released.
        unsafe { Self::in_context(context::primary(ordinal)?, ordinal, stream) }
    }

    /// # Safety
    ///
    /// As for [`Queue::from_raw`], and `handle` must outlive the stream.
    pub(super) unsafe fn in_context(
        handle: sys::CUcontext,
        ordinal: usize,
        stream: sys::CUstream,
    ) -> Result<Self> {
        Ok(Self {
            handle,
            // SAFETY: as the caller promises.
            context: unsafe { Context::of(handle, ordinal) }?,
            ordinal,
            stream,
            allocator: None,
        })
    }

    /// Takes scratch memory from `allocator` instead of samebits' own pool.
    pub fn with_allocator<'b>(self, allocator: &'b dyn Allocator) -> Queue<'b> {
        Queue {
            handle: self.handle,
            context: self.context,
            ordinal: self.ordinal,
            stream: self.stream,
            allocator: Some(allocator),
        }
    }

    /// The place of arrays that this can work on.
    pub fn place(&self) -> Place {
        Place::Cuda { ordinal: self.ordinal, stream: self.stream as usize }
    }

    /// Memory from samebits' own pool, for use in this stream's order.
    pub fn allocate(&self, bytes: usize) -> Result<Allocation> {
        let _entered = self.enter()?;
        let address = beside_capture(|| {
            // SAFETY: the stream is alive.
            unsafe { self.context.pool.allocate(self.ordinal, bytes.max(1), self.stream) }
                .map_err(|error| self.allocation_error(error, bytes))
        })?;
        let queue = Queue {
            handle: self.handle,
            context: self.context,
            ordinal: self.ordinal,
            stream: self.stream,
            allocator: None,
        };
        Ok(Allocation { queue, address })
    }

    /// Copies `bytes` to `address` in this stream's order, and waits for that.
    ///
    /// # Safety
    ///
    /// That many bytes at `address` must be writable on this stream.
    pub unsafe fn upload(&self, bytes: &[u8], address: u64) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: as the caller promises, and the copy ends before `bytes` does.
        unsafe {
            result::memcpy_htod_async(address, bytes, self.stream)?;
            Ok(result::stream::synchronize(self.stream)?)
        }
    }

    /// Fills `bytes` from `address`, once the work that is queued so far has run.
    ///
    /// # Safety
    ///
    /// That many bytes at `address` must be readable on this stream.
    pub unsafe fn download(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: as the caller promises, and the copy ends before `bytes` does.
        unsafe {
            result::memcpy_dtoh_async(bytes, address, self.stream)?;
            Ok(result::stream::synchronize(self.stream)?)
        }
    }

    /// Clears `len` bytes at `address`, in this stream's order.
    ///
    /// # Safety
    ///
    /// As for [`Queue::upload`].
    pub unsafe fn clear(&self, address: u64, len: usize) -> Result<()> {
        let _entered = self.enter()?;
        // SAFETY: as the caller promises.
        Ok(unsafe { result::memset_d8_async(address, 0, len, self.stream) }?)
    }

    /// Marks the work that is queued so far.
    pub fn record(&self) -> Result<Event> {
        // SAFETY: the context and the stream are alive.
        unsafe { Event::record(self.handle, self.stream) }
    }

    pub(super) fn allocation_error(&self, error: result::DriverError, bytes: usize) -> Error {
        match error.0 {
            sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY => {
                Error::OutOfMemory { bytes, place: self.place() }
            }
            _ => error.into(),
        }
    }

    pub(super) fn handles(&self) -> (sys::CUcontext, sys::CUstream) {
        (self.handle, self.stream)
    }

    pub(super) fn enter(&self) -> Result<Entered> {
        // SAFETY: the context outlives `self`.
        unsafe { Entered::new(self.handle) }
    }

    pub(super) fn is_capturing(&self) -> Result<bool> {
        // SAFETY: the stream is alive.
        Ok(unsafe { result::stream::is_capturing(self.stream) }?
            != sys::CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }
}

/// Memory from [`Queue::allocate`]. Dropping it frees it in stream order.
pub struct Allocation {
    queue: Queue<'static>,
    address: u64,
}

impl Allocation {
    /// Where the memory starts.
    pub fn address(&self) -> u64 {
        self.address
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if let Ok(_entered) = self.queue.enter() {
            let _ = beside_capture(|| {
                // SAFETY: the memory came from the pool, and its uses are queued already.
                Ok(unsafe { result::free_async(self.address, self.queue.stream) }?)
            });
        }
    }
}

impl Backend for Queue<'_> {
    fn place(&self) -> Place {
        Queue::place(self)
    }

    unsafe fn run(&self, plan: &Plan, _: &Arrays) -> Result<()> {
        self.context.check_replays()?;
        let _entered = self.enter()?;
        // SAFETY: as the caller promises.
        unsafe { gpu::run(self, plan) }
    }

    fn queue(&self) -> Option<&Queue<'_>> {
        Some(self)
    }

    fn staging(&self, bytes: usize) -> Result<Scratch> {
        let _entered = self.enter()?;
        self.scratch(bytes.max(1))
    }

    unsafe fn download(&self, address: usize, bytes: &mut [u8]) -> Result<()> {
        let _entered = self.enter()?;
        if self.is_capturing()? {
            return Err(Error::Capturing);
        }
        // SAFETY: as the caller promises.
        unsafe { Queue::download(self, address as u64, bytes) }
    }
}

impl Launcher for Queue<'_> {
    fn multiprocessors(&self) -> u32 {
        self.context.multiprocessors
    }

    fn resident_blocks<P>(&self, kernel: &Kernel<P>) -> Result<u32> {
        Ok(self.context.function(kernel)?.resident_blocks)
    }

    unsafe fn launch<P: Copy + 'static>(
        &self,
        kernel: &Kernel<P>,
        blocks: u32,
        parameter: &P,
    ) -> Result<()> {
        let function = self.context.function(kernel)?.handle;
        let (threads, shared_bytes) = (kernel.block.threads, kernel.block.shared_bytes);
        let mut parameters = [std::ptr::from_ref(parameter).cast_mut().cast()];
        // SAFETY: the kernel takes one `P`, which the driver copies; the caller vouches for its contents.
        Ok(unsafe {
            result::launch_kernel(
                function,
                (blocks, 1, 1),
                (threads, 1, 1),
                shared_bytes,
                self.stream,
                &mut parameters,
            )
        }?)
    }

    fn scratch(&self, bytes: usize) -> Result<Scratch> {
        if let Some(allocator) = self.allocator
            && let Some(scratch) = allocator.allocate(bytes, self.is_capturing()?)?
        {
            return Ok(scratch);
        }
        self.allocate(bytes).map(|memory| Scratch::new(memory.address, memory))
    }

    fn workspace(&self, room: usize) -> Result<Scratch> {
        // Graphs can be replayed at once and on any stream, so each brings its own.
        let capturing = self.is_capturing()?;
        if !capturing
        // SAFETY: the stream is alive and not capturing.
            && let Some(kept) = unsafe { self.context.workspaces.lend(self.stream, room) }?
        {
            return Ok(kept);
        }
        let scratch = self.scratch(WORKSPACE_BYTES + room)?;
        // SAFETY: the memory is ours in stream order.
        unsafe { self.clear(scratch.address(), WORKSPACE_BYTES) }?;
        Ok(scratch)
    }

    unsafe fn clear(&self, address: u64, len: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe { Queue::clear(self, address, len) }
    }

    fn watch(
        &self,
        check: impl FnOnce(u64) -> Result<()>,
        after: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Fault>> {
        if self.is_capturing()? {
            check(self.context.replay_report()?)?;
            return after().map(|()| None);
        }
        let report = self.context.reports.lend()?;
        let (checking, checked) = (check(report.address()), self.record()?);
        let queued = checking.and_then(|()| after());
        checked.wait()?;
        let fault = self.context.reports.take_back(report);
        queued.map(|()| fault)
    }
}
