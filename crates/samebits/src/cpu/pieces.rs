//! Spreading a range of positions over threads.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Cpu;
use super::pool::with_helpers;

/// Less traffic than this is over before another thread could join.
const BYTES_TO_SHARE: usize = 3 << 19;
const BYTES_PER_THREAD: usize = 1 << 18;
/// Threads take pieces until none are left, so a late or slow one delays little.
const SHORTEST_PIECE: usize = 1 << 16;
const LONGEST_PIECE: usize = 1 << 21;

/// The number of threads that `traffic` bytes are worth.
#[inline]
pub fn threads_for(cpu: Cpu, traffic: usize) -> usize {
    if traffic < BYTES_TO_SHARE { 1 } else { cpu.threads().min(traffic / BYTES_PER_THREAD) }
}

/// Folds pieces of `0..len` into one state for each thread, and merges those in any order. A
/// position stands for `bytes` of memory traffic.
#[inline]
pub fn fold<T: Send>(
    cpu: Cpu,
    len: usize,
    bytes: usize,
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, Range<usize>) + Sync,
    merge: impl Fn(&mut T, T),
) -> T {
    let mut own = start();
    let traffic = len.saturating_mul(bytes);
    let threads = threads_for(cpu, traffic);
    if threads == 1 {
        add(&mut own, 0..len);
        return own;
    }

    let piece = ((traffic / (16 * threads)).clamp(SHORTEST_PIECE, LONGEST_PIECE) / bytes)
        .next_power_of_two();
    let next = AtomicUsize::new(0);
    let take_pieces = |state: &mut T| {
        while let first = next.fetch_add(piece, Ordering::Relaxed)
            && first < len
        {
            add(state, first..len.min(first + piece));
        }
    };
    let others = Mutex::new(Vec::new());
    let help = || {
        let mut state = start();
        take_pieces(&mut state);
        others.lock().expect("no thread panics").push(state);
    };
    with_helpers(cpu.threads() - 1, threads - 1, &help, &mut || take_pieces(&mut own));
    for other in others.into_inner().expect("no thread panics") {
        merge(&mut own, other);
    }
    own
}

/// Calls `work` on pieces that together are `0..len`. `bytes` is as for [`fold`].
#[inline]
pub fn for_each(cpu: Cpu, len: usize, bytes: usize, work: impl Fn(Range<usize>) + Sync) {
    fold(cpu, len, bytes, || (), |(), piece| work(piece), |(), ()| ());
}
