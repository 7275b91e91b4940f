//! Spreading a range of positions over threads.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::Cpu;
use super::pool::with_helpers;

/// Less traffic than this is over before another thread could join.
const BYTES_TO_SHARE: usize = 3 << 19;
const BYTES_PER_THREAD: usize = 1 << 17;
/// Threads take pieces until none are left, so a late or slow one delays little.
const SHORTEST_PIECE: usize = 1 << 15;
const LONGEST_PIECE: usize = 1 << 21;

/// Adding a narrower element exactly takes as long as reading this many bytes.
pub const BYTES_PER_ADDITION: usize = 4;

/// The number of threads that `traffic` bytes are worth.
#[inline]
pub fn threads_for(cpu: Cpu, traffic: usize) -> usize {
    if traffic < BYTES_TO_SHARE { 1 } else { cpu.threads().min(traffic / BYTES_PER_THREAD) }
}

/// The pieces of `0..len` that are left, in shares. A thread starts with the same share in each call,
/// which its cache may still hold.
struct Pieces {
    len: usize,
    piece: usize,
    shares: Vec<Share>,
}

/// The numbers of some pieces, in a cache line of their own.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Pieces {
    fn new(len: usize, bytes: usize, threads: usize, shares: usize) -> Self {
        let piece_bytes = len.saturating_mul(bytes) / (16 * threads);
        let piece = (piece_bytes.clamp(SHORTEST_PIECE, LONGEST_PIECE) / bytes).next_power_of_two();
        let start = |share: usize| share * len.div_ceil(piece) / shares;
        let share = |share| Share { next: start(share).into(), end: start(share + 1) };
        Self { len, piece, shares: (0..shares).map(share).collect() }
    }

    /// Passes `work` pieces until none are left.
    fn take(&self, work: &mut dyn FnMut(Range<usize>)) {
        let own = rayon_core::current_thread_index().map_or(0, |worker| worker + 1);
        let (before, others) = self.shares.split_at(own % self.shares.len());
        for Share { next, end } in others.iter().chain(before) {
            while next.load(Ordering::Relaxed) < *end
                && let number = next.fetch_add(1, Ordering::Relaxed)
                && number < *end
            {
                work(number * self.piece..self.len.min((number + 1) * self.piece));
            }
        }
    }
}

/// Folds pieces of `0..len` into one state for each thread, which gets its own in ascending order, and
/// merges the states in any order. A position stands for `bytes` of memory traffic.
#[inline]
pub fn fold<T: Send>(
    cpu: Cpu,
    len: usize,
    bytes: usize,
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, Range<usize>) + Sync,
    merge: impl Fn(&mut T, T),
) -> T {
    fold_shares(cpu, (len, bytes), 1, start, add, merge)
}

/// Like [`fold`], but a thread's pieces come in any order.
#[inline]
pub fn fold_unordered<T: Send>(
    cpu: Cpu,
    len: usize,
    bytes: usize,
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, Range<usize>) + Sync,
    merge: impl Fn(&mut T, T),
) -> T {
    fold_shares(cpu, (len, bytes), cpu.threads(), start, add, merge)
}

#[inline]
fn fold_shares<T: Send>(
    cpu: Cpu,
    (len, bytes): (usize, usize),
    most_shares: usize,
    start: impl Fn() -> T + Sync,
    add: impl Fn(&mut T, Range<usize>) + Sync,
    merge: impl Fn(&mut T, T),
) -> T {
    let mut own = start();
    let threads = threads_for(cpu, len.saturating_mul(bytes));
    if threads == 1 {
        add(&mut own, 0..len);
        return own;
    }

    let pieces = Pieces::new(len, bytes, threads, threads.min(most_shares));
    let take_pieces = |state: &mut T| pieces.take(&mut |piece| add(state, piece));
    // With one lock for all, the helpers would end together and sleep on it.
    let (others, ended) =
        (Vec::from_iter((1..threads).map(|_| Mutex::new(None))), AtomicUsize::new(0));
    let help = || {
        let mut state = start();
        take_pieces(&mut state);
        *others[ended.fetch_add(1, Ordering::Relaxed)].lock().expect("no thread panics") =
            Some(state);
    };
    with_helpers(cpu.threads() - 1, threads - 1, &help, &mut || take_pieces(&mut own));
    for other in
        others.into_iter().filter_map(|other| other.into_inner().expect("no thread panics"))
    {
        merge(&mut own, other);
    }
    own
}

/// Calls `work` on pieces that together are `0..len`. `bytes` is as for [`fold`].
#[inline]
pub fn for_each(cpu: Cpu, len: usize, bytes: usize, work: impl Fn(Range<usize>) + Sync) {
    fold_unordered(cpu, len, bytes, || (), |(), piece| work(piece), |(), ()| ());
}
