//! Where kernels write a [`Fault`] for the host to read.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use cudarc::driver::{result, sys};
use samebits_core::Fault;

use super::context::lock;
use super::driver::beside_capture;
use crate::Result;

/// A fault in host memory that the GPU can write. It is never freed.
#[derive(Clone, Copy)]
pub(super) struct Report(&'static [AtomicU64; 4]);

impl Report {
    /// With unified addressing, mapped memory has one address on both sides.
    pub fn address(self) -> u64 {
        self.0.as_ptr() as u64
    }

    /// What has been written, after which it is empty.
    pub fn take(self) -> Option<Fault> {
        let [first, rest @ ..] = self.0;
        let first = first.swap(0, Ordering::Acquire);
        let [position, value, bound] = rest.each_ref().map(|word| word.load(Ordering::Relaxed));
        Fault::from_words([first, position, value, bound])
    }
}

/// The empty reports of a context that no call is using.
#[derive(Default)]
pub(super) struct Reports(Mutex<Vec<Report>>);

impl Reports {
    /// The context must be current.
    pub fn lend(&self) -> Result<Report> {
        const PER_PAGE: usize = 4096 / size_of::<Fault>();
        let mut spare = lock(&self.0);
        if spare.is_empty() {
            let (bytes, flags) = (PER_PAGE * size_of::<Fault>(), sys::CU_MEMHOSTALLOC_DEVICEMAP);
            // SAFETY: the words are page-aligned, cleared first and never freed.
            let page: &[[AtomicU64; 4]; PER_PAGE] = unsafe {
                let start = beside_capture(|| Ok(result::malloc_host(bytes, flags)?))?;
                start.cast::<u8>().write_bytes(0, bytes);
                &*start.cast()
            };
            spare.extend(page.iter().map(Report));
        }
        Ok(spare.pop().expect("a page was just added"))
    }

    /// Empties `report`, which no kernel may still write, and keeps it for another call.
    pub fn take_back(&self, report: Report) -> Option<Fault> {
        let fault = report.take();
        lock(&self.0).push(report);
        fault
    }
}
