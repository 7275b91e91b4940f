//! The threads that help with large calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::float_environment;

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

/// Lends a closure to pool threads for a while. Helpers that wake too late find it closed, so the
/// caller never waits for a thread to wake.
struct Invitation {
    pool: &'static ThreadPool,
    help: *const (dyn Fn() + Sync),
    /// Twice the number of helpers at work, plus [`CLOSED`].
    state: AtomicUsize,
}

const CLOSED: usize = 1;

// SAFETY: `help` is `Sync`, and is never called once `Closing::drop` has returned.
unsafe impl Send for Invitation {}
// SAFETY: as above.
unsafe impl Sync for Invitation {}

impl Invitation {
    /// Wakes `helpers` threads. Each wakes others first, since a wake-up costs its sender microseconds.
    fn send(self: &Arc<Self>, helpers: usize) {
        if helpers == 0 {
            return;
        }
        let invitation = self.clone();
        self.pool.spawn(move || {
            let enter = |state| (state & CLOSED == 0).then_some(state + 2);
            if invitation.state.fetch_update(Ordering::Acquire, Ordering::Relaxed, enter).is_ok() {
                invitation.send(helpers / 2);
                invitation.send((helpers - 1) / 2);
                // SAFETY: this helper is counted, so the closure's owner is still waiting.
                float_environment::with_default(unsafe { &*invitation.help });
                invitation.state.fetch_sub(2, Ordering::Release);
            }
        });
    }
}

struct Closing<'a>(&'a Invitation);

impl Drop for Closing<'_> {
    /// Helpers that are at work have one piece left at most.
    fn drop(&mut self) {
        self.0.state.fetch_or(CLOSED, Ordering::Relaxed);
        while self.0.state.load(Ordering::Acquire) != CLOSED {
            std::thread::yield_now();
        }
    }
}

/// Runs `lead` here, and `help` on up to `helpers` other threads that start before it ends.
pub fn with_helpers(
    pool_size: usize,
    helpers: usize,
    help: &(dyn Fn() + Sync),
    lead: &mut dyn FnMut(),
) {
    let Some(pool) = pool(pool_size) else { return lead() };
    // SAFETY: only the lifetime changes, and `Closing` ends every use within the real one.
    let help =
        unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(help) };
    let invitation = Arc::new(Invitation { pool, help, state: AtomicUsize::new(0) });
    let _closing = Closing(&invitation);
    invitation.send(helpers.div_ceil(2));
    invitation.send(helpers / 2);
    lead();
}
