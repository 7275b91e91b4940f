//! Holding memory that came by DLPack for as long as our work needs it.

use std::mem::ManuallyDrop;
use std::sync::LazyLock;
use std::sync::mpsc::{SendError, Sender, channel};

use dlpark::AllocationDeleter;
use pyo3::prelude::*;
use samebits::Place;
use samebits::cuda::Event;

use crate::call::queue;

/// The producer does not know of our stream, and may reuse GPU memory as soon as it has it back.
/// So once this is dropped, a thread holds the memory until the work queued so far has run.
pub struct Lease {
    deleter: Option<AllocationDeleter>,
    place: Place,
}

impl Lease {
    pub fn new(deleter: AllocationDeleter, place: Place) -> Self {
        Self { deleter: Some(deleter), place }
    }
}

static HOLDER: LazyLock<Sender<(Event, AllocationDeleter)>> = LazyLock::new(|| {
    let (sender, leases) = channel::<(Event, AllocationDeleter)>();
    // Without the thread, sending fails.
    let _ = std::thread::Builder::new().spawn(move || {
        for (event, deleter) in leases {
            let _ = event.wait();
            // While Python exits, the producer may be gone; then the memory is never given back.
            let held = ManuallyDrop::new((event, deleter));
            Python::try_attach(move |_| drop(ManuallyDrop::into_inner(held)));
        }
    });
    sender
});

impl Drop for Lease {
    fn drop(&mut self) {
        // A driver that cannot record an event has run no work either.
        if let Place::Cuda { ordinal, stream } = self.place
            && let Ok(Ok(event)) = queue(ordinal, stream).map(|queue| queue.record())
            && let Some(deleter) = self.deleter.take()
            && let Err(SendError((event, _deleter))) = HOLDER.send((event, deleter))
        {
            let _ = event.wait();
        }
    }
}
