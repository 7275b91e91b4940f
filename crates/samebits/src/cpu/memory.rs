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

pub const CACHE_LINE: usize = 64;
/// How far ahead a loop over adjacent elements asks for memory.
pub const AHEAD: usize = 2048;

/// Asks for the memory at `address`, which the hardware alone does too late for a busy loop.
#[inline(always)]
pub fn prefetch(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch may name any address.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    let _ = address;
}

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
#[inline(always)]
pub unsafe fn store(address: usize, size: usize, code: u64) {
    // SAFETY: as the caller promises.
    with_word!(size, W => unsafe { with_exposed_provenance_mut::<W>(address).write_unaligned(W::truncate(code)) });
}

/// Reads an element of `size` bytes.
///
/// # Safety
///
/// The element at `address` must be readable.
#[inline(always)]
pub unsafe fn load(address: usize, size: usize) -> u64 {
    // SAFETY: as the caller promises.
    with_word!(size, W => unsafe { with_exposed_provenance::<W>(address).read_unaligned() }.extend())
}

/// # Safety
///
/// The `len` bytes at `address` must be readable for `'a`.
#[inline(always)]
pub unsafe fn bytes<'a>(address: usize, len: usize) -> &'a [u8] {
    // SAFETY: as the caller promises.
    unsafe { std::slice::from_raw_parts(with_exposed_provenance(address), len) }
}

/// # Safety
///
/// The `len` bytes at `address` must be writable, and otherwise unused, for `'a`.
#[inline(always)]
pub unsafe fn bytes_mut<'a>(address: usize, len: usize) -> &'a mut [MaybeUninit<u8>] {
    // SAFETY: as the caller promises.
    unsafe { std::slice::from_raw_parts_mut(with_exposed_provenance_mut(address), len) }
}

/// Copies `len` words, with the given bytes between them on each side.
///
/// # Safety
///
/// The source's words must be readable, and the target's writable and apart from them.
#[inline(always)]
pub unsafe fn copy_strided<W: Word>(
    source: *const W,
    source_step: isize,
    target: *mut W,
    target_step: isize,
    len: usize,
) {
    for index in 0..len as isize {
        // SAFETY: as the caller promises.
        unsafe {
            target
                .byte_offset(target_step * index)
                .write_unaligned(source.byte_offset(source_step * index).read_unaligned())
        };
    }
}

/// Room on the stack in which strided elements are adjacent.
#[repr(align(64))]
pub struct Buffer(MaybeUninit<[u8; Buffer::BYTES]>);

impl Buffer {
    pub const BYTES: usize = 8 << 10;
    pub const EMPTY: Self = Self(MaybeUninit::uninit());

    /// The start of the room, which must be enough for `len` elements of `size` bytes.
    fn slots<W>(&mut self, len: usize) -> *mut W {
        assert!(len <= Self::BYTES / size_of::<W>());
        self.0.as_mut_ptr().cast()
    }

    /// The `len` bytes that `compute` writes.
    ///
    /// # Safety
    ///
    /// It must write them all.
    #[inline]
    pub unsafe fn computed(
        &mut self,
        len: usize,
        compute: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) -> &[u8] {
        let slots = self.slots::<MaybeUninit<u8>>(len);
        // SAFETY: there are enough slots, and as the caller promises, all are written.
        unsafe {
            compute(std::slice::from_raw_parts_mut(slots, len));
            std::slice::from_raw_parts(slots.cast(), len)
        }
    }

    /// The `words` that are `wanted`.
    pub fn filtered<W: Word>(
        &mut self,
        words: impl ExactSizeIterator<Item = W>,
        wanted: impl Fn(W) -> bool,
    ) -> &[u8] {
        let (room, mut len) = (words.len(), 0);
        let slots = self.slots::<W>(room);
        // SAFETY: there is a slot for each word, and the first `len` are written.
        unsafe {
            for word in words.take(room) {
                slots.add(len).write(word);
                len += usize::from(wanted(word));
            }
            std::slice::from_raw_parts(slots.cast(), len * W::BYTES)
        }
    }

    /// `times` copies of `bytes`.
    pub fn repeat(&mut self, bytes: &[u8], times: usize) -> &[u8] {
        // SAFETY: each copy is inside the slots, and together they fill them.
        unsafe {
            self.computed(bytes.len() * times, |slots| {
                for copy in 0..times {
                    slots
                        .as_mut_ptr()
                        .add(copy * bytes.len())
                        .copy_from_nonoverlapping(bytes.as_ptr().cast(), bytes.len());
                }
            })
        }
    }

    /// `len` copies of `value`.
    #[inline]
    pub fn filled<T: bytemuck::Pod>(&mut self, len: usize, value: T) -> &mut [T] {
        let slots = self.slots::<MaybeUninit<T>>(len);
        // SAFETY: the slots are aligned, there are enough, and all are written before they are read.
        unsafe {
            std::slice::from_raw_parts_mut(slots, len).fill(MaybeUninit::new(value));
            std::slice::from_raw_parts_mut(slots.cast(), len)
        }
    }

    /// `len` copies of `code`.
    pub fn fill(&mut self, size: usize, code: u64, len: usize) -> &[u8] {
        with_word!(size, W => bytemuck::cast_slice(self.filled(len, W::truncate(code))))
    }

    /// A copy of the elements at `positions`.
    ///
    /// # Safety
    ///
    /// Those elements must be readable.
    #[inline(never)]
    pub unsafe fn gather(&mut self, walk: &Walk<1>, size: usize, positions: Range<usize>) -> &[u8] {
        // SAFETY: as the caller promises; the runs add up to the number of slots.
        with_word!(size, W => unsafe {
            let (slots, [stride], mut filled) = (self.slots::<W>(positions.len()), walk.inner.strides, 0);
            walk.for_each_run(positions, |[address], len| {
                let (source, target, size) = (with_exposed_provenance(address), slots.add(filled), W::BYTES as isize);
                // Each constant step gets a SIMD loop.
                match stride {
                    0 => copy_strided(source, 0, target, size, len),
                    _ if stride == size => copy_strided(source, size, target, size, len),
                    _ if stride == -size => copy_strided(source, -size, target, size, len),
                    _ => copy_strided(source, stride, target, size, len),
                }
                filled += len;
            });
            std::slice::from_raw_parts(slots.cast(), filled * size)
        })
    }

    /// Lets `compute` fill the bytes of the elements at `positions`, and puts those in their places.
    ///
    /// # Safety
    ///
    /// Those elements must be writable, and `compute` must write every byte.
    pub unsafe fn scatter(
        &mut self,
        walk: &Walk<1>,
        size: usize,
        positions: Range<usize>,
        compute: impl FnOnce(&mut [MaybeUninit<u8>]),
    ) {
        // SAFETY: as the caller promises; the runs add up to the number of slots.
        with_word!(size, W => unsafe {
            let (slots, [stride], mut done) = (self.slots::<W>(positions.len()), walk.inner.strides, 0);
            compute(std::slice::from_raw_parts_mut(slots.cast(), positions.len() * size));
            walk.for_each_run(positions, |[address], len| {
                copy_strided(slots.add(done), W::BYTES as isize, with_exposed_provenance_mut(address), stride, len);
                done += len;
            });
        });
    }
}

/// Runs shorter than this are gathered, since starting a SIMD loop costs more than copying them.
const SHORT_RUN_BYTES: usize = 2048;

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
        return walk.for_each_run(positions, |[address], len| {
            // SAFETY: a run of adjacent elements is readable.
            visit(unsafe { bytes(address, len * size) })
        });
    }
    let (mut buffer, capacity) = (Buffer::EMPTY, Buffer::BYTES / size);
    for first in positions.clone().step_by(capacity) {
        // SAFETY: as the caller promises.
        visit(unsafe { buffer.gather(walk, size, first..positions.end.min(first + capacity)) });
    }
}
