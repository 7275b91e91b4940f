//! The emulated GPU's global memory: ranges of host memory that a kernel may touch.

use std::ops::Range;
use std::sync::atomic::AtomicU64;

/// The host memory that a kernel may read and write.
#[derive(Clone, Default)]
pub struct Memory {
    readable: Vec<Range<u64>>,
    writable: Vec<Range<u64>>,
}

impl Memory {
    /// Lets kernels read `addresses`, and write them if `writable`.
    ///
    /// # Safety
    ///
    /// The range must have exposed provenance and allow those accesses in every launch given this.
    pub unsafe fn allow(&mut self, addresses: Range<u64>, writable: bool) {
        if writable {
            self.writable.push(addresses.clone());
        }
        self.readable.push(addresses);
    }

    /// Reads a `T` for which every bit pattern is valid.
    pub(crate) fn read<T: Copy>(&self, address: u64) -> T {
        // SAFETY: the pointer is aligned and in a range that `allow`'s caller vouched for.
        unsafe { checked::<T>(&self.readable, address).read() }
    }

    /// A word that threads of the host may use at once.
    pub(crate) fn atomic(&self, address: u64) -> &AtomicU64 {
        // SAFETY: as in `read`, and those threads use only atomics there.
        unsafe { AtomicU64::from_ptr(checked(&self.writable, address)) }
    }

    pub(crate) fn write<T: Copy>(&self, address: u64, value: T) {
        // SAFETY: as in `read`.
        unsafe { checked::<T>(&self.writable, address).write(value) }
    }
}

fn checked<T>(ranges: &[Range<u64>], address: u64) -> *mut T {
    let size = size_of::<T>() as u64;
    assert!(address.is_multiple_of(size), "misaligned access of {size} bytes at {address:#x}");
    let inside = |range: &Range<u64>| range.contains(&address) && size <= range.end - address;
    assert!(
        ranges.iter().any(inside),
        "access of {size} bytes at {address:#x} is outside {ranges:#x?}"
    );
    std::ptr::with_exposed_provenance_mut(address as usize)
}
