//! Waiting for queued work.

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;
use cudarc::driver::sys::CUevent_wait_flags::CU_EVENT_WAIT_DEFAULT;
use cudarc::driver::{result, sys};

use super::driver::{Entered, beside_capture};
use crate::Result;

/// A point in the work of a [`Queue`](super::Queue).
pub struct Event {
    context: sys::CUcontext,
    handle: sys::CUevent,
}

// SAFETY: the driver allows any thread to use an event, and several at once.
unsafe impl Send for Event {}
// SAFETY: as above.
unsafe impl Sync for Event {}

impl Event {
    /// # Safety
    ///
    /// `stream` must be a live stream of `context`, which must outlive the event.
    pub(super) unsafe fn record(context: sys::CUcontext, stream: sys::CUstream) -> Result<Self> {
        // SAFETY: as the caller promises.
        unsafe {
            let _entered = Entered::new(context)?;
            let event = Self { context, handle: result::event::create(CU_EVENT_DISABLE_TIMING)? };
            event.record_again(stream)?;
            Ok(event)
        }
    }

    /// Moves the point to the end of the work on `stream`.
    ///
    /// # Safety
    ///
    /// `stream` must be a live stream of the event's context, which must be current.
    pub(super) unsafe fn record_again(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: as the caller promises.
        Ok(unsafe { result::event::record(self.handle, stream) }?)
    }

    /// Blocks until the work before this point has run.
    pub fn wait(&self) -> Result<()> {
        // SAFETY: the event and its context are alive.
        unsafe {
            let _entered = Entered::new(self.context)?;
            beside_capture(|| Ok(result::event::synchronize(self.handle)?))
        }
    }

    /// Holds later work on `stream` back until the work before this point has run.
    ///
    /// # Safety
    ///
    /// `stream` must be alive.
    pub unsafe fn order_before(&self, stream: sys::CUstream) -> Result<()> {
        // SAFETY: the event, its context and the stream are alive.
        unsafe {
            let _entered = Entered::new(self.context)?;
            Ok(result::stream::wait_event(stream, self.handle, CU_EVENT_WAIT_DEFAULT)?)
        }
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: the event is alive, and the driver keeps it for the waits that are queued.
        let _ = unsafe { result::event::destroy(self.handle) };
    }
}
