//! Spreading tensors or cases over threads, with a progress bar.

use std::sync::Once;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use samebits::Cpu;

/// Each worker has buffers, so their number is bounded. Any further cores help inside a piece.
const MAX_WORKERS: usize = 6;
/// Work that ends sooner shows no bar.
const PATIENCE: Duration = Duration::from_millis(300);

pub struct Progress {
    bar: ProgressBar,
    start: Instant,
    shown: Once,
}

impl Progress {
    pub fn of_bytes(total: u64) -> Self {
        Self::new(total, "{wide_bar} {bytes} of {total_bytes}, {eta} left")
    }

    pub fn of_cases(total: usize) -> Self {
        Self::new(total as u64, "{wide_bar} {pos} of {len} cases")
    }

    fn new(total: u64, template: &str) -> Self {
        let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("a valid template"))
            .with_finish(ProgressFinish::AndClear);
        Self { bar, start: Instant::now(), shown: Once::new() }
    }

    /// For work that turns out to need doing again.
    pub fn lengthen(&self, amount: usize) {
        self.bar.inc_length(amount as u64);
    }

    pub fn advance(&self, amount: usize) {
        if self.start.elapsed() > PATIENCE {
            // This draws only on a terminal.
            self.shown.call_once(|| self.bar.set_draw_target(ProgressDrawTarget::stderr()));
        }
        self.bar.inc(amount as u64);
    }
}

/// One thread's means.
pub struct Worker<'a> {
    /// For the pieces of two tensors.
    pub buffers: [Vec<u8>; 2],
    pub share: Share<'a>,
}

#[derive(Clone, Copy)]
pub struct Share<'a> {
    cpu: Cpu,
    busy_workers: &'a AtomicUsize,
}

impl Share<'_> {
    /// The worker's part of the threads, which grows as the others finish.
    pub fn cpu(self) -> Cpu {
        let threads = self.cpu.threads().div_ceil(self.busy_workers.load(Ordering::Relaxed));
        self.cpu.with_threads(threads).expect("from one to as many as before")
    }
}

/// The result of `work` on each item, in order, or the first error.
pub fn map<T: Sync, R: Send>(
    cpu: Cpu,
    items: &[T],
    work: impl Fn(&mut Worker, &T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (next, busy_workers) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let take_items = || {
        busy_workers.fetch_add(1, Ordering::Relaxed);
        let share = Share { cpu, busy_workers: &busy_workers };
        let (mut worker, mut results) = (Worker { buffers: Default::default(), share }, Vec::new());
        while let number = next.fetch_add(1, Ordering::Relaxed)
            && let Some(item) = items.get(number)
        {
            let result =
                work(&mut worker, item).inspect_err(|_| next.store(items.len(), Ordering::Relaxed));
            results.push((number, result));
        }
        busy_workers.fetch_sub(1, Ordering::Relaxed);
        results
    };
    let mut results = thread::scope(|scope| {
        let workers = cpu.threads().min(MAX_WORKERS).min(items.len());
        let start = |_| thread::Builder::new().spawn_scoped(scope, take_items).ok();
        let others: Vec<_> = (1..workers).map_while(start).collect();
        let mut results = take_items();
        results
            .extend(others.into_iter().flat_map(|other| other.join().expect("no worker panics")));
        results
    });
    results.sort_unstable_by_key(|&(number, _)| number);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The results of two tasks, which run `at_once` or in turn.
pub fn both<R: Send>(at_once: bool, a: impl FnOnce() -> R, b: impl FnOnce() -> R + Send) -> [R; 2] {
    let (mut b, mut second) = (Some(b), None);
    let first = thread::scope(|scope| {
        if at_once {
            // Without a thread, the task is left for this one.
            let _ = thread::Builder::new().spawn_scoped(scope, || second = b.take().map(|b| b()));
        }
        a()
    });
    [first, b.map(|b| b()).or(second).expect("one of the threads has run it")]
}
