//! The memory pool of a GPU, for callers that bring no allocator.

use std::sync::Mutex;

use cudarc::driver::{DriverError, result, sys};

use super::context::lock;

/// The driver's own pool gives all its free memory back at each synchronization, and mapping that
/// again takes longer than a sort. Its settings belong to the whole process, so this is another.
#[derive(Default)]
pub(super) struct Pool(Mutex<Option<Handle>>);

#[derive(Clone, Copy)]
struct Handle(sys::CUmemoryPool);

// SAFETY: the driver allows any thread to use a pool.
unsafe impl Send for Handle {}

/// The most memory that stays in the pool when none is in use.
const KEPT_BYTES: u64 = 256 << 20;

impl Pool {
    /// Makes the pool at its first use, as not every GPU can have one.
    ///
    /// # Safety
    ///
    /// `stream` must be a live stream of the current context, which is on GPU `ordinal`.
    pub unsafe fn allocate(
        &self,
        ordinal: usize,
        bytes: usize,
        stream: sys::CUstream,
    ) -> Result<u64, DriverError> {
        let Handle(pool) = match &mut *lock(&self.0) {
            Some(handle) => *handle,
            unmade => {
                let (handle, mut kept) = (*unmade.insert(create(ordinal)?), KEPT_BYTES);
                let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
                // SAFETY: that attribute is a `u64`.
                unsafe {
                    result::mem_pool::set_attribute(handle.0, threshold, (&raw mut kept).cast())
                }?;
                handle
            }
        };
        // SAFETY: as the caller promises, and the pool is never destroyed.
        unsafe { result::mem_pool::alloc_async(pool, bytes, stream) }
    }
}

fn create(ordinal: usize) -> Result<Handle, DriverError> {
    let device = [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, ordinal as i32];
    // SAFETY: zero is a valid value of each field. A location starts with its type and its number,
    // whose name depends on the CUDA version.
    unsafe {
        let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
        properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        (&raw mut properties.location).cast::<[i32; 2]>().write(device);
        result::mem_pool::create(&properties).map(Handle)
    }
}
