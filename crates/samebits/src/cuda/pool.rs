//! The memory pool of a GPU, for callers that bring no allocator.

use cudarc::driver::{result, sys};

use crate::Result;

/// The driver's own pool gives all its free memory back at each synchronization, and mapping that
/// again takes longer than a sort. Its settings belong to the whole process, so this is another.
pub(super) struct Pool(sys::CUmemoryPool);

// SAFETY: the driver allows any thread to use a pool, and several at once.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

/// The most memory that stays in the pool when none is in use.
const KEPT_BYTES: u64 = 256 << 20;

impl Pool {
    pub fn new(ordinal: usize) -> Result<Self> {
        let mut kept = KEPT_BYTES;
        let device = [sys::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE as i32, ordinal as i32];
        // SAFETY: zero is a valid value of each field. A location starts with its type and number,
        // whose name depends on the CUDA version. The attribute is a `u64`.
        unsafe {
            let mut properties: sys::CUmemPoolProps = std::mem::zeroed();
            properties.allocType = sys::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
            (&raw mut properties.location).cast::<[i32; 2]>().write(device);
            let pool = result::mem_pool::create(&properties)?;
            let threshold = sys::CUmemPool_attribute::CU_MEMPOOL_ATTR_RELEASE_THRESHOLD;
            result::mem_pool::set_attribute(pool, threshold, (&raw mut kept).cast())?;
            Ok(Self(pool))
        }
    }

    /// # Safety
    ///
    /// `stream` must be a live stream of the current context.
    pub unsafe fn allocate(
        &self,
        bytes: usize,
        stream: sys::CUstream,
    ) -> std::result::Result<u64, result::DriverError> {
        // SAFETY: as the caller promises, and the pool is never destroyed.
        unsafe { result::mem_pool::alloc_async(self.0, bytes, stream) }
    }
}
