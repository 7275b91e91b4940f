//! All-reduce between the threads, processes and GPUs of one machine.
//!
//! Every rank gets the bits of one reduction over the stacked arrays, whatever the length and the
//! order of the ranks. A rank that dies, stalls or disagrees causes an error on the others.
//!
//! ```
//! use samebits::Reduction;
//! use samebits::comm::{Communicator, Options};
//!
//! let ranks = Communicator::group(&[Options::default(); 3])?;
//! std::thread::scope(|scope| {
//!     for (mut rank, term) in ranks.into_iter().zip([1e30_f32, 1.0, -1e30]) {
//!         scope.spawn(move || {
//!             let mut values = [term, -0.0];
//!             rank.all_reduce_slice(Reduction::Sum, &mut values).unwrap();
//!             assert_eq!(values.map(f32::to_bits), [1.0_f32, -0.0].map(f32::to_bits));
//!         });
//!     }
//! });
//! # Ok::<(), samebits::Error>(())
//! ```

mod all_reduce;
mod gpu;
mod options;
mod rendezvous;
mod watch;

use std::hash::{BuildHasher, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use gpu::GpuLink;
use memmap2::MmapRaw;
pub use options::Options;
use rendezvous::{MAX_NAME_BYTES, Rendezvous};
pub use samebits_core::collective::MAX_RANKS;
use samebits_core::collective::{Geometry, Report, Status};
use watch::{StatusWords, Watch};

use crate::cuda::peers::Peers;
use crate::{Error, Failure, Result};

/// A CPU's piece stays in its cache from one step to the next.
const HOST_PIECE_BYTES: u32 = 256 << 10;

/// One rank of a group that reduces arrays together. All ranks make the same calls in the same order.
///
/// After a [`Failure`] it takes no more calls. Dropping it tells the other ranks, and on a GPU first
/// waits for all work there. The replays of graphs that hold its calls must have ended by then.
pub struct Communicator {
    rank: u32,
    options: Options,
    /// Of the workspaces in `memory`.
    geometry: Geometry,
    memory: MmapRaw,
    status: StatusWords,
    gpu: Option<GpuLink>,
    /// `None` only while this is dropped.
    watch: Option<Watch>,
    process: u32,
    /// One that the protocol does not know of.
    own_failure: Option<Failure>,
}

fn check_setting(
    setting: &'static str,
    value: impl ToString,
    is_allowed: bool,
    allowed: String,
) -> Result<()> {
    if is_allowed {
        Ok(())
    } else {
        Err(Error::Setting { setting, value: value.to_string(), allowed })
    }
}

/// Checks that a communicator can have `size` ranks.
pub fn check_size(size: usize) -> Result<()> {
    check_setting("size", size, (1..=MAX_RANKS).contains(&size), format!("from 1 to {MAX_RANKS}"))
}

impl Communicator {
    /// Waits until all `size` ranks of this user have joined under `name`, which is then free again.
    pub fn join(name: &str, rank: usize, size: usize, options: &Options) -> Result<Self> {
        check_size(size)?;
        check_setting("rank", rank, rank < size, format!("from 0 to {}", size - 1))?;
        let fits = name.len() <= MAX_NAME_BYTES;
        check_setting("name", name, fits, format!("at most {MAX_NAME_BYTES} bytes long"))?;
        let peers = options.gpu.map(Peers::new).transpose()?;
        let status: StatusWords = match &peers {
            Some(peers) => Arc::new(peers.status()?),
            None => Arc::new(<[AtomicU64; Status::WORDS]>::default()),
        };

        let (channels, piece_bytes) = options.geometry.unwrap_or((1, HOST_PIECE_BYTES));
        let (rank, geometry) =
            (rank as u32, Geometry { ranks: size as u32, channels, piece_bytes });
        let &Options { timeout, is_interrupted, .. } = options;
        let has_gpu = peers.is_some();
        let meeting = Rendezvous { name, rank, geometry, has_gpu, timeout, is_interrupted }.meet();
        let (memory, watch) = meeting
            .and_then(|meeting| {
                let watch = Watch::start(rank, meeting.own_end, meeting.lifelines, status.clone())?;
                Ok((MmapRaw::map_raw(&meeting.memory)?, Some(watch)))
            })
            .map_err(|error| Error::Join { name: name.into(), problem: error.to_string() })?;

        let (options, process) = (*options, std::process::id());
        let mut communicator = Self {
            rank,
            options,
            geometry,
            memory,
            status,
            gpu: None,
            watch,
            process,
            own_failure: None,
        };
        peers.map_or(Ok(()), |peers| communicator.link_gpu(peers, &options))?;
        Ok(communicator)
    }

    /// All ranks of a group in this process, one for each of `options`: for threads, streams or GPUs.
    pub fn group(options: &[Options]) -> Result<Vec<Self>> {
        check_size(options.len())?;
        // A rank that failed here would leave the others waiting.
        options
            .iter()
            .filter_map(|options| options.gpu)
            .try_for_each(|gpu| Peers::new(gpu).map(drop))?;
        let name = &format!("group-{:x}", RandomState::new().hash_one(std::process::id()));
        // So would one that gets no thread.
        let (size, have_all_started) = (options.len(), OnceLock::new());
        let join = |rank| {
            bool::then(*have_all_started.wait(), || Self::join(name, rank, size, &options[rank]))
        };
        std::thread::scope(|scope| {
            let joining: std::io::Result<Vec<_>> = (0..size)
                .map(|rank| std::thread::Builder::new().spawn_scoped(scope, move || join(rank)))
                .collect();
            have_all_started.get_or_init(|| joining.is_ok());
            let joining = joining.map_err(|error| Error::Join {
                name: name.into(),
                problem: format!("a thread could not start: {error}"),
            })?;
            let joined = joining.into_iter().map(|rank| rank.join());
            joined
                .filter_map(|rank| rank.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
                .collect()
        })
    }

    /// The number of this rank.
    pub fn rank(&self) -> usize {
        self.rank as usize
    }

    /// The number of ranks.
    pub fn size(&self) -> usize {
        self.geometry.ranks as usize
    }

    /// Waits for the calls that are queued on the GPU, and fails if any call has. Wait for a graph's
    /// replays first.
    pub fn wait(&self) -> Result<()> {
        self.check_process()?;
        self.gpu.as_ref().map_or(Ok(()), |gpu| gpu.peers.wait())?;
        self.failure().map_or(Ok(()), |failure| Err(Error::Collective(failure)))
    }

    fn check_process(&self) -> Result<()> {
        if self.process == std::process::id() { Ok(()) } else { Err(Error::Forked) }
    }

    fn status(&self) -> &[AtomicU64] {
        (*self.status).as_ref()
    }

    fn failure(&self) -> Option<Failure> {
        let read = |word: usize| self.status()[word].load(Ordering::Acquire);
        match read(Status::REPORT) {
            0 => self.own_failure.clone(),
            report => Some(Failure::of_report(Report(report), Status::HEADERS.map(read))),
        }
    }
}

impl Drop for Communicator {
    fn drop(&mut self) {
        let (gpu, watch) = (self.gpu.take(), self.watch.take());
        if self.check_process().is_err() {
            // A forked child has neither the thread nor the GPU, and its parent has not gone.
            return std::mem::forget((gpu, watch, self.status.clone()));
        }
        if let Some(gpu) = gpu {
            // Leaving waits for all kernels here, among them other ranks' that wait for this one.
            let _ = gpu.peers.wait();
            watch.iter().for_each(Watch::say_goodbye);
            let workspace = gpu.peers.leave();
            gpu::retire(workspace.zip(watch.map(|watch| watch.lifelines.clone())));
        }
    }
}

impl std::fmt::Debug for Communicator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Communicator(rank {} of {})", self.rank, self.size())
    }
}
