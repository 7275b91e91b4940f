//! New memory for results.

use crate::{Error, Place, Result};

/// An empty vector with room for `len` elements, which are about to be written.
pub fn with_room<T>(len: usize) -> Result<Vec<T>> {
    let (mut vector, bytes) = (Vec::<T>::new(), len.saturating_mul(size_of::<T>()));
    vector.try_reserve_exact(len).map_err(|_| Error::OutOfMemory { bytes, place: Place::Host })?;
    prefer_huge_pages(vector.as_ptr().cast(), bytes);
    Ok(vector)
}

/// A vector of `len` zeros, whose pages are not touched until it is.
pub(crate) fn zeros<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>> {
    let bytes = len.saturating_mul(size_of::<T>());
    let vector = bytemuck::try_zeroed_vec::<T>(len)
        .map_err(|()| Error::OutOfMemory { bytes, place: Place::Host })?;
    prefer_huge_pages(vector.as_ptr().cast(), bytes);
    Ok(vector)
}

/// Asks for huge pages under the `bytes` bytes at `start`, which are about to be written for the
/// first time. Faulting small pages in can take several times as long as the work. No contents change.
#[inline]
pub fn prefer_huge_pages(start: *const u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    #[cfg(target_os = "linux")]
    if bytes >= 2 * HUGE_PAGE {
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
        let (first, len) = (
            start.wrapping_add(skipped).cast_mut().cast(),
            (bytes - skipped) / HUGE_PAGE * HUGE_PAGE,
        );
        // SAFETY: this advice is harmless for any range, and a refusal only costs time.
        unsafe { libc::madvise(first, len, libc::MADV_HUGEPAGE) };
    }
    let _ = (start, bytes, HUGE_PAGE);
}
