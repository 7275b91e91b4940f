//! The CPU backend and its settings, none of which changes a result.

mod axes;
mod blocks;
mod exchange;
mod f16c;
mod float_environment;
mod groups;
pub(crate) mod inspect;
mod map;
mod memory;
mod pages;
mod pieces;
mod pool;
mod records;
mod reduce;
mod rows;
mod simd;
mod sort;
mod transform;
mod unroll;

use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering};

pub(crate) use float_environment::with_default as in_default_mode;
pub(crate) use pages::zeros;
pub use pages::{prefer_huge_pages, with_room};
pub(crate) use rows::Host;
pub use simd::Simd;

use crate::device::{Arrays, Backend, Plan};
use crate::{Error, Place, Result};

const MAX_THREADS: usize = 1024;

/// The settings of [`Cpu::current`], or 0 for the default. An atomic, unlike a lock, survives `fork`.
static THREADS: AtomicUsize = AtomicUsize::new(0);
static SIMD: AtomicUsize = AtomicUsize::new(0);

/// The CPU, with a thread limit and a SIMD level.
///
/// ```
/// use samebits::Cpu;
///
/// Cpu::current().with_threads(1)?.make_current();
/// assert_eq!(Cpu::current().threads(), 1);
/// # Ok::<(), samebits::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cpu {
    threads: usize,
    simd: Simd,
}

impl Default for Cpu {
    /// Every core that the process may use, and the widest SIMD.
    fn default() -> Self {
        static DEFAULT: LazyLock<Cpu> = LazyLock::new(|| Cpu {
            threads: std::thread::available_parallelism()
                .map_or(1, |cores| cores.get().min(MAX_THREADS)),
            simd: Simd::available().last().unwrap_or(Simd::Baseline),
        });
        *DEFAULT
    }
}

impl Cpu {
    /// The settings that the functions on slices use.
    #[inline]
    pub fn current() -> Self {
        match THREADS.load(Ordering::Acquire) {
            0 => Self::default(),
            threads => Self { threads, simd: Simd::ALL[SIMD.load(Ordering::Relaxed)] },
        }
    }

    /// Makes these the [current](Self::current) settings of the whole process.
    pub fn make_current(self) {
        SIMD.store(self.simd as usize, Ordering::Relaxed);
        THREADS.store(self.threads, Ordering::Release);
    }

    /// Uses at most `threads` threads, from 1 to 1024. Small calls use only the caller's.
    pub fn with_threads(self, threads: usize) -> Result<Self> {
        if !(1..=MAX_THREADS).contains(&threads) {
            let allowed = format!("from 1 to {MAX_THREADS}");
            return Err(Error::Setting {
                setting: "the thread count",
                value: threads.to_string(),
                allowed,
            });
        }
        Ok(Self { threads, ..self })
    }

    /// Uses the instructions of `simd`, which must be [available](Simd::available).
    pub fn with_simd(self, simd: Simd) -> Result<Self> {
        Ok(Self { simd: simd.name().parse()?, ..self })
    }

    /// The same settings for one thread.
    fn alone(self) -> Self {
        Self { threads: 1, ..self }
    }

    /// The most threads that a call uses.
    pub fn threads(self) -> usize {
        self.threads
    }

    /// The instructions in use.
    pub fn simd(self) -> Simd {
        self.simd
    }
}

impl Backend for Cpu {
    fn place(&self) -> Place {
        Place::Host
    }

    unsafe fn run(&self, plan: &Plan, _: &Arrays) -> Result<()> {
        // SAFETY: the caller vouches for the plan's addresses.
        float_environment::with_default(|| unsafe {
            match plan {
                Plan::Whole(plan) => reduce::result(*self, plan)
                    .map(|code| memory::store(plan.output_address, plan.output.size(), code)),
                Plan::Axes(plan) => {
                    axes::run(*self, plan);
                    Ok(())
                }
                Plan::Records(plan) => {
                    records::run(*self, plan);
                    Ok(())
                }
                Plan::Scan(plan) => {
                    groups::scan(*self, plan);
                    Ok(())
                }
                Plan::Segments(plan) => groups::reduce(*self, plan),
                Plan::Sort(plan) => sort::run(*self, plan),
                Plan::Gather(plan) => {
                    sort::gather(*self, plan);
                    Ok(())
                }
                Plan::Exchange(plan) => {
                    exchange::run(*self, plan);
                    Ok(())
                }
                Plan::Rows(plan) => rows::run(*self, plan),
                Plan::Map(plan) => map::run(*self, plan),
                Plan::Blocks(plan) => {
                    blocks::run(*self, plan);
                    Ok(())
                }
            }
        })
    }
}
