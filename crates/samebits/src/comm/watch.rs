//! Noticing that ranks have gone, and telling the CPU or the GPU that waits for them.

use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::JoinHandle;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::SendFlags;
use samebits_core::collective::Status;

/// Memory for a rank's [`Status`].
pub type StatusWords = Arc<dyn AsRef<[AtomicU64]> + Send + Sync>;

/// For each rank, a socket that becomes readable when it has gone, and ends when its GPU has too.
#[derive(Clone)]
pub struct Lifelines(Arc<[OwnedFd]>);

impl Lifelines {
    /// One bit for each rank with an `event`, once that is more than the `known` or `timeout` is up.
    fn gone(&self, event: PollFlags, known: u64, timeout: Option<&Timespec>) -> io::Result<u64> {
        let ranks = (0..self.0.len()).filter(|rank| known >> rank & 1 == 0);
        let mut watched: Vec<_> =
            ranks.clone().map(|rank| PollFd::new(&self.0[rank], event)).collect();
        rustix::io::retry_on_intr(|| poll(&mut watched, timeout))?;
        let ended = ranks.zip(watched).filter(|(_, lifeline)| !lifeline.revents().is_empty());
        Ok(ended.fold(known, |gone, (rank, _)| gone | 1 << rank))
    }

    pub fn have_all_ended(&self) -> bool {
        let gone = self.gone(PollFlags::RDHUP, 0, Some(&Timespec::default()));
        gone.is_ok_and(|gone| gone.count_ones() as usize == self.0.len())
    }
}

/// A thread that sleeps until a rank goes. Dropping it tells the others that this one has.
pub struct Watch {
    own_end: UnixStream,
    pub lifelines: Lifelines,
    thread: Option<JoinHandle<()>>,
}

impl Watch {
    pub fn start(
        rank: u32,
        own_end: UnixStream,
        lifelines: Vec<OwnedFd>,
        status: StatusWords,
    ) -> io::Result<Self> {
        let lifelines = Lifelines(lifelines.into());
        let watched = lifelines.clone();
        let thread =
            std::thread::Builder::new().name("samebits-watch".into()).spawn(move || {
                let mut known = 0;
                while known >> rank & 1 == 0
                    && let Ok(gone) = watched.gone(PollFlags::IN, known, None)
                {
                    known = gone;
                    (*status).as_ref()[Status::GONE].store(gone, Ordering::Release);
                }
            })?;
        Ok(Self { own_end, lifelines, thread: Some(thread) })
    }

    /// Tells the others that this rank sends no more, while it may still use their memory.
    pub fn say_goodbye(&self) {
        let _ = rustix::net::send(&self.own_end, &[0], SendFlags::NOSIGNAL);
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        // Unlike closing it, this works while forked children have the socket.
        if self.own_end.shutdown(Shutdown::Both).is_ok() {
            self.thread.take().map(JoinHandle::join);
        }
    }
}
