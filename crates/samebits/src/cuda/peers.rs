//! GPU memory that other ranks use: by its address in one process, and by CUDA IPC between them.

use std::ptr::NonNull;
use std::sync::atomic::AtomicU64;

use cudarc::driver::{DriverError, result, sys};
use samebits_core::collective::Status;

use super::driver::{Entered, answer, beside_capture};
use super::{Event, Queue};
use crate::gpu::{self, Launcher};
use crate::{Error, Result};

/// Runs `work` in the context of `queue`, without breaking another thread's capture.
fn inside<T>(queue: &Queue, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let _entered: Entered = queue.enter()?;
    beside_capture(work)
}

/// A rank's [`Status`], in host memory that has the same address on its GPU.
pub struct MappedStatus(Queue<'static>, NonNull<[AtomicU64; Status::WORDS]>);

// SAFETY: the words are atomics, and any thread may free them.
unsafe impl Send for MappedStatus {}
// SAFETY: as above.
unsafe impl Sync for MappedStatus {}

impl AsRef<[AtomicU64]> for MappedStatus {
    fn as_ref(&self) -> &[AtomicU64] {
        // SAFETY: the words were cleared, and live until `self` is dropped.
        unsafe { self.1.as_ref() }
    }
}

impl Drop for MappedStatus {
    fn drop(&mut self) {
        // SAFETY: the driver gave out the memory, and [`Peers::leave`] has waited for the kernels.
        let _ = inside(&self.0, || Ok(unsafe { result::free_host(self.1.as_ptr().cast()) }?));
    }
}

/// A rank's own workspace.
pub struct Workspace(Queue<'static>, u64);

impl Drop for Workspace {
    fn drop(&mut self) {
        // SAFETY: the driver gave out the memory, and it is kept while any rank may use it.
        let _ = inside(&self.0, || Ok(unsafe { result::free_sync(self.1) }?));
    }
}

/// What other ranks need to reach a workspace.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Address {
    context: u64,
    pointer: u64,
    ipc_handle: [u64; 8],
}

/// A rank's GPU, its workspace and those of the others.
pub struct Peers {
    /// The default stream of the primary context.
    queue: Queue<'static>,
    ordinal: usize,
    own: Option<Workspace>,
    /// The address of each rank's, and whether it is from another process.
    reached: Vec<(u64, bool)>,
    /// The stream of the latest call outside a graph, and the end of that call.
    latest: Option<(usize, Event)>,
}

impl Peers {
    pub fn new(ordinal: usize) -> Result<Self> {
        // SAFETY: every context has the default stream.
        let queue = unsafe { Queue::from_raw(ordinal, std::ptr::null_mut()) }?;
        Ok(Self { queue, ordinal, own: None, reached: Vec::new(), latest: None })
    }

    pub fn status(&self) -> Result<MappedStatus> {
        let bytes = 8 * Status::WORDS;
        // SAFETY: the driver gives that many page-aligned bytes, or fails.
        inside(&self.queue, || unsafe {
            let start = result::malloc_host(bytes, sys::CU_MEMHOSTALLOC_DEVICEMAP)?;
            start.write_bytes(0, bytes);
            Ok(MappedStatus(self.queue, NonNull::new_unchecked(start.cast())))
        })
    }

    /// What tells the GPU from others, in any process.
    pub fn identity(&self) -> Result<[u64; 2]> {
        let uuid = result::device::get_uuid(result::device::get(self.ordinal as i32)?)?;
        Ok(bytemuck::cast(uuid.bytes))
    }

    /// See [`gpu::exchange::prepare`].
    pub fn prepare(&self) -> Result<u32> {
        inside(&self.queue, || gpu::exchange::prepare(&self.queue))
    }

    /// Makes the workspace, and waits until it is zeros. A pool's memory has no IPC handle.
    pub fn allocate(&mut self, bytes: usize) -> Result<()> {
        let queue = self.queue;
        // SAFETY: the new memory has that many bytes.
        inside(&queue, || unsafe {
            let address =
                result::malloc_sync(bytes).map_err(|error| queue.allocation_error(error, bytes))?;
            self.own = Some(Workspace(queue, address));
            Launcher::clear(&queue, address, bytes)?;
            queue.record()?.wait()
        })
    }

    fn in_driver<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T, DriverError> {
        inside(&self.queue, work).map_err(|error| match error {
            Error::Cuda(error) => error,
            _ => DriverError(sys::CUresult::CUDA_ERROR_UNKNOWN),
        })
    }

    /// That of the workspace, which can be used by other processes if it is `exported`.
    pub fn address(&self, exported: bool) -> Result<Address, DriverError> {
        let pointer = self.own.as_ref().map_or(0, |own| own.1);
        let mut address =
            Address { context: self.queue.handles().0 as u64, pointer, ipc_handle: [0; 8] };
        if exported {
            // SAFETY: the call writes the handle.
            let handle = self.in_driver(|| unsafe {
                answer(|handle| sys::cuIpcGetMemHandle(handle, pointer))
            })?;
            address.ipc_handle = bytemuck::cast(handle.reserved);
        }
        Ok(address)
    }

    /// Makes the next rank's workspace reachable. That rank may be `in_this_process`.
    pub fn reach(&mut self, address: &Address, in_this_process: bool) -> Result<(), DriverError> {
        let context = address.context as sys::CUcontext;
        let pointer = self.in_driver(|| {
            if !in_this_process {
                let handle = sys::CUipcMemHandle { reserved: bytemuck::cast(address.ipc_handle) };
                let flags = sys::CUipcMem_flags::CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS as u32;
                // SAFETY: the call writes the address, and the other rank keeps its memory for this one.
                return unsafe {
                    answer(|pointer| sys::cuIpcOpenMemHandle_v2(pointer, handle, flags))
                };
            }
            if context != self.queue.handles().0 {
                // SAFETY: it is a primary context of this process, which is never released.
                match unsafe { sys::cuCtxEnablePeerAccess(context, 0) } {
                    sys::CUresult::CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED => {}
                    outcome => outcome.result()?,
                }
            }
            Ok(address.pointer)
        })?;
        self.reached.push((pointer, !in_this_process));
        Ok(())
    }

    /// The address of each rank's workspace.
    pub fn workspaces(&self) -> impl Iterator<Item = u64> {
        self.reached.iter().map(|&(address, _)| address)
    }

    /// Whether `queue` is a stream of this context.
    pub fn serves(&self, queue: &Queue) -> bool {
        queue.handles().0 == self.queue.handles().0
    }

    /// Puts what `launch` queues after the latest call, on any stream. Returns false, and orders
    /// nothing, while a graph is captured. This must [serve](Self::serves) `queue`.
    pub fn in_order(&mut self, queue: &Queue, launch: impl FnOnce() -> Result<()>) -> Result<bool> {
        let (_entered, stream) = (queue.enter()?, queue.handles().1);
        if queue.is_capturing()? {
            return launch().map(|()| false);
        }
        // SAFETY: the stream is alive, and of the event's context.
        unsafe {
            if let Some((latest, event)) = &self.latest
                && *latest != stream as usize
            {
                event.order_before(stream)?;
            }
            launch()?;
            match &mut self.latest {
                Some((latest, event)) => {
                    *latest = stream as usize;
                    event.record_again(stream)?;
                }
                None => self.latest = Some((stream as usize, queue.record()?)),
            }
        }
        Ok(true)
    }

    /// Waits for the calls that were not captured.
    pub fn wait(&self) -> Result<()> {
        self.latest.as_ref().map_or(Ok(()), |(_, event)| event.wait())
    }

    /// Waits for all kernels, a graph's too, and lets go of the other ranks' workspaces.
    pub fn leave(self) -> Option<Workspace> {
        let _ = inside(&self.queue, || {
            result::ctx::synchronize()?;
            for &(address, _) in self.reached.iter().filter(|(_, is_imported)| *is_imported) {
                // SAFETY: each was opened once, and no kernel is left to use it.
                unsafe { sys::cuIpcCloseMemHandle(address) }.result()?;
            }
            Ok(())
        });
        self.own
    }
}
