//! Spreading a range of positions over threads.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::{Cpu, float_environment};

/// A thread is woken only for this much traffic, which takes longer than waking it.
const BYTES_PER_THREAD: usize = 1 << 20;
/// Threads take pieces until none are left, so a late or slow one delays little.
const BYTES_PER_PIECE: usize = 1 << 18;

struct Pool {
    process: u32,
    workers: ThreadPool,
}

/// A pool with at least `workers` threads, unless the system refuses to start them.
///
/// A forked child inherits the pool without its threads, and any lock as it was, so this takes no
/// lock and checks the process. An outgrown pool may be in use, so it is never freed; doubling
/// bounds the waste.
fn pool(workers: usize) -> Option<&'static ThreadPool> {
    static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    loop {
        let current = POOL.load(Ordering::Acquire);
        // SAFETY: the pointer is null or a leaked box.
        let usable = unsafe { current.as_ref() }
            .filter(|pool| pool.process == process)
            .map(|pool| &pool.workers);
        let size = match usable {
            Some(pool) if pool.current_num_threads() >= workers => return Some(pool),
            Some(pool) => workers.max(2 * pool.current_num_threads()),
            None => workers,
        };
        let workers = ThreadPoolBuilder::new()
            .num_threads(size)
            .thread_name(|index| format!("samebits-{index}"))
            .build()
            .ok()?;
        let new = Box::into_raw(Box::new(Pool { process, workers }));
        if POOL.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: the box was never shared.
            drop(unsafe { Box::from_raw(new) });
        }
    }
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
    let threads = cpu.threads().min(len.saturating_mul(bytes) / BYTES_PER_THREAD);
    if threads <= 1 {
        add(&mut own, 0..len);
        return own;
    }

    let piece = (BYTES_PER_PIECE / bytes).max(len / (64 * threads)).next_power_of_two();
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

/// Runs `lead` here and `help` on up to `helpers` other threads, and waits for all.
fn with_helpers(
    pool_size: usize,
    helpers: usize,
    help: &(dyn Fn() + Sync),
    lead: &mut dyn FnMut(),
) {
    let Some(pool) = pool(pool_size) else { return lead() };
    pool.in_place_scope(|scope| {
        for _ in 0..helpers {
            scope.spawn(|_| float_environment::with_default(help));
        }
        lead();
    });
}
