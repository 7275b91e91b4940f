//! The workspaces that streams keep, which spares their calls an allocation and a clearing.

use std::sync::Mutex;

use cudarc::driver::{result, sys};
use foldhash::HashMap;
use samebits_kernels::launch::workspace::WORKSPACE_BYTES;

use super::Scratch;
use super::context::lock;
use super::driver::{answer, beside_capture};
use crate::Result;

/// This many streams keep a workspace, and this many keep room after it too, so the memory is bounded.
const KEPT: usize = 256;
const KEPT_WITH_ROOM: usize = 16;
const BYTES_WITH_ROOM: usize = 2 << 20;

/// Work on one stream runs in turn, so its kernels can share a workspace. But a call may pass notes
/// through it from one kernel to the next, so the threads that queue the work take turns too.
#[derive(Clone, Copy)]
struct Kept {
    address: u64,
    turn: &'static Mutex<()>,
}

/// By the ID of the stream, without room and with it.
#[derive(Default)]
pub(super) struct Workspaces([Mutex<HashMap<u64, Kept>>; 2]);

impl Workspaces {
    /// A workspace of `stream` with `room` bytes after it, if it has or can get one.
    ///
    /// # Safety
    ///
    /// `stream` must be a live stream of the current context that is not capturing.
    pub unsafe fn lend(&self, stream: sys::CUstream, room: usize) -> Result<Option<Scratch>> {
        let (most, bytes) =
            if room == 0 { (KEPT, WORKSPACE_BYTES) } else { (KEPT_WITH_ROOM, BYTES_WITH_ROOM) };
        // SAFETY: the stream is alive, and the call writes its ID, which is never reused.
        let id = unsafe { answer(|id| sys::cuStreamGetId(stream, id)) }?;
        let mut by_stream = lock(&self.0[usize::from(room != 0)]);
        let kept = match by_stream.get(&id) {
            _ if WORKSPACE_BYTES + room > bytes => return Ok(None),
            Some(&kept) => kept,
            None if by_stream.len() == most => return Ok(None),
            None => {
                // A framework may hold all memory, and then it has some to lend.
                // SAFETY: the workspace is cleared before it is used.
                let Ok(address) = beside_capture(|| Ok(unsafe { result::malloc_sync(bytes) }?))
                else {
                    return Ok(None);
                };
                // SAFETY: the memory is new.
                unsafe { result::memset_d8_async(address, 0, WORKSPACE_BYTES, stream) }?;
                *by_stream.entry(id).or_insert(Kept { address, turn: Box::leak(Box::default()) })
            }
        };
        drop(by_stream);
        Ok(Some(Scratch::new(kept.address, lock(kept.turn))))
    }
}
