//! The threads that help with large calls.

use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, RwLock, TryLockError, TryLockResult};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use super::float_environment;

/// Calls mostly come in a row, and waking the helpers can take this long.
const LINGER: Duration = Duration::from_micros(100);

struct Pool {
    process: u32,
    workers: ThreadPool,
    /// The calls that are under way.
    invitations: RwLock<Vec<Arc<Invitation>>>,
    /// How many there have been.
    posted: AtomicUsize,
    /// The helpers that they want between them.
    wanted: AtomicUsize,
    /// The workers that are in [`Pool::serve`], or on their way.
    awake: AtomicUsize,
    /// Kept within reach, so that leak checkers do not report it.
    _outgrown: Option<&'static Pool>,
}

/// A pool with at least `workers` threads, unless the system refuses to start them.
///
/// A forked child inherits the pool without its threads, and any lock as it was, so this takes no
/// lock and checks the process. An outgrown pool may be in use, so it is never freed; doubling
/// bounds the waste.
fn pool(workers: usize) -> Option<&'static Pool> {
    static POOL: AtomicPtr<Pool> = AtomicPtr::new(std::ptr::null_mut());
    let process = std::process::id();
    loop {
        let current = POOL.load(Ordering::Acquire);
        // SAFETY: the pointer is null or a leaked box.
        let last = unsafe { current.as_ref() };
        let size = match last.filter(|pool| pool.process == process) {
            Some(pool) if pool.workers.current_num_threads() >= workers => return Some(pool),
            Some(pool) => workers.max(2 * pool.workers.current_num_threads()),
            None => workers,
        };
        let workers = ThreadPoolBuilder::new()
            .num_threads(size)
            .thread_name(|index| format!("samebits-{index}"))
            .build()
            .ok()?;
        let (invitations, posted, wanted, awake) = Default::default();
        let pool = Pool { process, workers, invitations, posted, wanted, awake, _outgrown: last };
        let new = Box::into_raw(Box::new(pool));
        if POOL.compare_exchange(current, new, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: the box was never shared.
            drop(unsafe { Box::from_raw(new) });
        }
    }
}

impl Pool {
    /// Wakes up to two workers, if too few are awake. Each wakes others first, since a wake-up costs
    /// its sender microseconds.
    fn wake(&'static self) {
        let wanted = self.wanted.load(Ordering::SeqCst).min(self.workers.current_num_threads());
        let one_more = |awake| (awake < wanted).then_some(awake + 1);
        for _ in 0..2 {
            if self.awake.fetch_update(Ordering::SeqCst, Ordering::SeqCst, one_more).is_ok() {
                self.workers.spawn(|| self.serve());
            }
        }
    }

    /// Helps with calls until none has come for a while.
    fn serve(&'static self) {
        loop {
            let seen = self.posted.load(Ordering::SeqCst);
            self.wake();
            while let Some(invitation) = self.accept() {
                // SAFETY: this helper is counted, so the closure's owner is still waiting.
                float_environment::with_default(unsafe { &*invitation.help });
                invitation.close();
                invitation.state.fetch_sub(2, Ordering::Release);
            }
            let (start, is_idle) = (Instant::now(), || self.posted.load(Ordering::SeqCst) == seen);
            while is_idle() && start.elapsed() < LINGER {
                std::hint::spin_loop();
            }
            if is_idle() {
                self.awake.fetch_sub(1, Ordering::SeqCst);
                // A call may have just counted on this worker.
                if !is_idle() {
                    self.wake();
                }
                return;
            }
        }
    }

    fn accept(&self) -> Option<Arc<Invitation>> {
        let invitations = without_sleeping(|| self.invitations.try_read());
        invitations.iter().find(|invitation| invitation.enter()).cloned()
    }

    fn change_invitations(&self, change: impl FnOnce(&mut Vec<Arc<Invitation>>)) {
        change(&mut without_sleeping(|| self.invitations.try_write()));
    }
}

/// Takes a lock that is held for far less time than sleeping on it would take.
fn without_sleeping<Guard>(try_lock: impl Fn() -> TryLockResult<Guard>) -> Guard {
    loop {
        match try_lock() {
            Ok(guard) => return guard,
            Err(TryLockError::Poisoned(error)) => return error.into_inner(),
            Err(TryLockError::WouldBlock) => std::thread::yield_now(),
        }
    }
}

/// Lends a closure to pool threads for a while. Helpers that wake too late find it closed, so the
/// caller never waits for a thread to wake.
struct Invitation {
    help: *const (dyn Fn() + Sync),
    helpers: usize,
    /// Twice the number of helpers at work, plus [`CLOSED`].
    state: AtomicUsize,
}

const CLOSED: usize = 1;

// SAFETY: `help` is `Sync`, and is never called once `Posted::drop` has returned.
unsafe impl Send for Invitation {}
// SAFETY: as above.
unsafe impl Sync for Invitation {}

impl Invitation {
    /// Counts one more helper, if it is open to one.
    fn enter(&self) -> bool {
        let enter = |state| (state & CLOSED == 0 && state < 2 * self.helpers).then_some(state + 2);
        self.state.fetch_update(Ordering::Acquire, Ordering::Relaxed, enter).is_ok()
    }

    fn close(&self) {
        self.state.fetch_or(CLOSED, Ordering::Relaxed);
    }
}

struct Posted(&'static Pool, Arc<Invitation>);

impl Posted {
    fn new(pool: &'static Pool, invitation: Arc<Invitation>) -> Self {
        pool.change_invitations(|all| all.push(invitation.clone()));
        pool.wanted.fetch_add(invitation.helpers, Ordering::SeqCst);
        pool.posted.fetch_add(1, Ordering::SeqCst);
        Self(pool, invitation)
    }
}

impl Drop for Posted {
    /// Helpers that are at work have one piece left at most.
    fn drop(&mut self) {
        let Self(pool, invitation) = &*self;
        invitation.close();
        pool.wanted.fetch_sub(invitation.helpers, Ordering::SeqCst);
        pool.change_invitations(|all| all.retain(|other| !Arc::ptr_eq(other, invitation)));
        while invitation.state.load(Ordering::Acquire) != CLOSED {
            std::thread::yield_now();
        }
    }
}

/// Runs `lead` here, and `help` on up to `helpers` other threads that start before any of those ends.
pub fn with_helpers(
    pool_size: usize,
    helpers: usize,
    help: &(dyn Fn() + Sync),
    lead: &mut dyn FnMut(),
) {
    let Some(pool) = pool(pool_size) else { return lead() };
    // SAFETY: only the lifetime changes, and `Posted` ends every use within the real one.
    let help =
        unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(help) };
    let _posted = Posted::new(pool, Arc::new(Invitation { help, helpers, state: 0.into() }));
    pool.wake();
    lead();
}
