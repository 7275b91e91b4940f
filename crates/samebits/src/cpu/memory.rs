//! Reading and writing elements that may be strided or unaligned.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use samebits_core::Word;

use crate::walk::Walk;

/// Evaluates `$body` with `$word` naming the [`Word`] of `$size` bytes.
macro_rules! with_word {
    ($size:expr, $word:ident => $body:expr) => {
        match $size {
            1 => {
                type $word = u8;
                $body
            }
            2 => {
                type $word = u16;
                $body
            }
            4 => {
                type $word = u32;
                $body
            }
            _ => {
                type $word = u64;
                $body
            }
        }
    };
}
pub(super) use with_word;

/// The words that `bytes` holds.
#[inline(always)]
pub fn words<W: Word>(bytes: &[u8]) -> impl ExactSizeIterator<Item = W> + Clone {
    // SAFETY: each word is inside `bytes`, and any bits are a valid word.
    (0..bytes.len() / W::BYTES)
        .map(|index| unsafe { bytes.as_ptr().cast::<W>().add(index).read_unaligned() })
}

/// Writes an element of `size` bytes.
///
/// # Safety
///
/// The element at `address` must be writable.
pub unsafe fn store(address: usize, size: usize, code: u64) {
    // SAFETY: as the caller promises.
    with_word!(size, W => unsafe { with_exposed_provenance_mut::<W>(address).write_unaligned(W::truncate(code)) });
}

/// Runs shorter than this are gathered, since starting a SIMD loop costs more than copying them.
const SHORT_RUN_BYTES: usize = 2048;
const GATHER_BYTES: usize = 16 << 10;

#[repr(align(64))]
struct GatherBuffer([MaybeUninit<u8>; GATHER_BYTES]);

/// Passes the elements at `positions` to `visit`, as the bytes of adjacent elements of `size` bytes.
///
/// # Safety
///
/// The elements of `walk` must be readable.
#[inline]
pub unsafe fn for_each_slice(
    walk: &Walk<1>,
    size: usize,
    positions: Range<usize>,
    visit: &mut dyn FnMut(&[u8]),
) {
    let adjacent = walk.inner.strides == [size as isize];
    if adjacent && (walk.outer.is_empty() || walk.inner.size * size >= SHORT_RUN_BYTES) {
        // SAFETY: a run of adjacent elements is readable.
        walk.for_each_run(positions, |[address], len| {
            visit(unsafe {
                std::slice::from_raw_parts(with_exposed_provenance(address), len * size)
            })
        });
    } else {
        // SAFETY: as the caller promises.
        with_word!(size, W => unsafe { gather::<W>(walk, positions, visit) });
    }
}

/// # Safety
///
/// As for [`for_each_slice`].
#[inline(never)]
unsafe fn gather<W: Word>(walk: &Walk<1>, positions: Range<usize>, visit: &mut dyn FnMut(&[u8])) {
    let mut buffer = GatherBuffer([MaybeUninit::uninit(); GATHER_BYTES]);
    let (slots, capacity) = (buffer.0.as_mut_ptr().cast::<W>(), GATHER_BYTES / W::BYTES);
    let [stride] = walk.inner.strides;
    for first in positions.clone().step_by(capacity) {
        let mut filled = 0;
        walk.for_each_run(first..positions.end.min(first + capacity), |[address], len| {
            // SAFETY: the run's elements are readable, and the runs add up to `capacity` at most.
            unsafe {
                copy_strided(with_exposed_provenance(address), stride, slots.add(filled), len)
            };
            filled += len;
        });
        // SAFETY: that many slots were just written.
        visit(unsafe { std::slice::from_raw_parts(slots.cast(), filled * W::BYTES) });
    }
}

/// # Safety
///
/// `len` words from `source` on, `stride` bytes apart, must be readable, and `len` at `slots` writable.
#[inline(always)]
unsafe fn copy_strided<W: Word>(source: *const W, stride: isize, slots: *mut W, len: usize) {
    for index in 0..len {
        // SAFETY: as the caller promises.
        unsafe {
            slots.add(index).write(source.byte_offset(stride * index as isize).read_unaligned())
        };
    }
}
