//! Giving the ranks' GPUs workspaces that all can reach, and freeing those safely.

use std::hash::{BuildHasher, RandomState};
use std::sync::{LazyLock, Mutex, PoisonError};

use cudarc::driver::DriverError;
use samebits_core::collective::Geometry;

use super::watch::Lifelines;
use super::{Communicator, Options};
use crate::cuda::peers::{Address, Peers, Workspace};
use crate::{Error, Reduction, Result};

/// More channels would gain little on any link.
const MAX_CHANNELS: u32 = 128;
const PIECE_BYTES: u32 = 64 << 10;

/// A rank's GPU, once all have joined.
pub struct GpuLink {
    pub geometry: Geometry,
    pub peers: Peers,
    /// Whether no other rank is in this process, whose calls waiting here could hold up.
    pub is_alone: bool,
}

/// What tells this process from all others, in any namespace.
fn process() -> [u64; 2] {
    static RANDOM: LazyLock<u64> = LazyLock::new(|| RandomState::new().hash_one(0));
    [*RANDOM, std::process::id().into()]
}

/// Workspaces whose rank has gone. Other ranks' kernels may use one until those have gone too.
static RETIRED: Mutex<Vec<(Workspace, Lifelines)>> = Mutex::new(Vec::new());

/// Frees the workspaces that are out of use, and keeps `retiring` until it is.
pub fn retire(retiring: Option<(Workspace, Lifelines)>) {
    let mut retired = RETIRED.lock().unwrap_or_else(PoisonError::into_inner);
    retired.extend(retiring);
    retired.retain(|(_, lifelines)| !lifelines.have_all_ended());
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Introduction {
    process: [u64; 2],
    gpu: [u64; 2],
    resident_blocks: u64,
}

impl Communicator {
    /// Every rank's `own`.
    fn gather<T: bytemuck::Pod>(&mut self, own: T) -> Result<Vec<T>> {
        let mut all = vec![T::zeroed(); self.size()];
        all[self.rank()] = own;
        self.all_reduce_slice::<u8>(Reduction::Max, bytemuck::cast_slice_mut(&mut all))?;
        Ok(all)
    }

    /// Fails on all ranks if a step failed on any.
    fn agree<T: Default>(&mut self, step: Result<T, DriverError>) -> Result<T> {
        let failed = self.gather(step.as_ref().map_or_else(|error| error.0 as u32, |_| 0))?;
        match failed.iter().position(|&code| code != 0) {
            None => Ok(step.unwrap_or_default()),
            Some(rank) => Err(Error::PeerAccess { rank, code: failed[rank] }),
        }
    }

    /// The last exchange tells each rank that all workspaces are zeroed and reachable.
    pub(super) fn link_gpu(&mut self, mut peers: Peers, options: &Options) -> Result<()> {
        retire(None);
        let (gpu, resident_blocks) = (peers.identity()?, peers.prepare()?.into());
        let all = self.gather(Introduction { process: process(), gpu, resident_blocks })?;
        // All blocks on a GPU must run at once, and leave room for other work.
        let room = all.iter().map(|rank| {
            rank.resident_blocks
                / (2 * all.iter().filter(|other| other.gpu == rank.gpu).count() as u64)
        });
        let channels = room.fold(MAX_CHANNELS.into(), u64::min).max(1) as u32;
        let (channels, piece_bytes) = options.geometry.unwrap_or((channels, PIECE_BYTES));
        let geometry = Geometry { ranks: self.size() as u32, channels, piece_bytes };
        let is_here: Vec<_> = all.iter().map(|rank| rank.process == process()).collect();

        peers.allocate(geometry.workspace_bytes() as usize)?;
        let own = peers.address(is_here.contains(&false));
        let is_alone = is_here.iter().filter(|&&is_here| is_here).count() == 1;
        let own = self.agree(own)?;
        let addresses: Vec<Address> = self.gather(own)?;
        let reached = addresses
            .iter()
            .zip(is_here)
            .try_for_each(|(address, is_here)| peers.reach(address, is_here));
        self.gpu = Some(GpuLink { geometry, peers, is_alone });
        self.agree(reached)
    }
}
