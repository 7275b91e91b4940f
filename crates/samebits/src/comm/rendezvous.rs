//! How the ranks of one machine find each other, and get their shared memory.
//!
//! Rank 0 listens on a Unix socket with an abstract name, and hands out a file without a name. So
//! nothing outlives the processes. Both sides refuse other users.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{MemfdFlags, Mode};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use samebits_core::collective::{Geometry, MAX_RANKS};

use crate::exchange::{BETWEEN_INTERRUPT_CHECKS, Ranks};

/// The most bytes in a name. A socket's has 107, with the user's number.
pub const MAX_NAME_BYTES: usize = 80;
const BETWEEN_ATTEMPTS: Duration = Duration::from_millis(2);
/// Room for the memory and a lifeline of each rank.
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(1 + MAX_RANKS));

/// What a rank has once all have met.
pub struct Meeting {
    /// All ranks' workspaces, as zeros.
    pub memory: OwnedFd,
    /// Closing this, or exiting, tells the others that the rank has gone.
    pub own_end: UnixStream,
    /// For each rank, a socket that becomes readable when it has gone.
    pub lifelines: Vec<OwnedFd>,
}

/// One rank's wish to meet the others. An error says what went wrong, as a clause.
pub struct Rendezvous<'a> {
    pub name: &'a str,
    pub rank: u32,
    pub geometry: Geometry,
    pub has_gpu: bool,
    pub timeout: Duration,
    pub is_interrupted: fn() -> bool,
}

/// Messages are lines of text, padded to this length. Rank 0 gets a rank's number and its terms. It
/// then sends [`WAITING`] and who is missing, [`FAILED`] and why, or the files.
const MESSAGE_BYTES: usize = 512;
const WAITING: &str = "waiting ";
const FAILED: &str = "failed ";

fn problem(text: impl Into<String>) -> io::Error {
    io::Error::other(text.into())
}

fn send(socket: &UnixStream, text: &str, files: &[BorrowedFd]) -> io::Result<()> {
    let (mut message, mut room) = ([b' '; MESSAGE_BYTES], [MaybeUninit::uninit(); CONTROL_BYTES]);
    message.iter_mut().zip(text.bytes()).for_each(|(place, byte)| *place = byte);
    let mut control = SendAncillaryBuffer::new(&mut room);
    if !files.is_empty() {
        control.push(SendAncillaryMessage::ScmRights(files));
    }
    rustix::net::sendmsg(socket, &[IoSlice::new(&message)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// A message from a readable socket, or `None` at its end.
fn receive(socket: &UnixStream) -> io::Result<Option<(String, Vec<OwnedFd>)>> {
    let (mut message, mut room) = ([0; MESSAGE_BYTES], [MaybeUninit::uninit(); CONTROL_BYTES]);
    let mut control = RecvAncillaryBuffer::new(&mut room);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    match rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut message)], &mut control, flags) {
        Ok(received) if received.bytes == MESSAGE_BYTES => {}
        Ok(_) | Err(rustix::io::Errno::CONNRESET) => return Ok(None),
        Err(error) => return Err(error.into()),
    }
    let files = control.drain().filter_map(|message| match message {
        RecvAncillaryMessage::ScmRights(files) => Some(files),
        _ => None,
    });
    Ok(Some((String::from_utf8_lossy(&message).trim_end().into(), files.flatten().collect())))
}

fn is_own_user(socket: &UnixStream) -> io::Result<bool> {
    Ok(rustix::net::sockopt::socket_peercred(socket)?.uid == rustix::process::geteuid())
}

impl Rendezvous<'_> {
    pub fn meet(&self) -> io::Result<Meeting> {
        let name = format!("samebits/{}/{}", rustix::process::geteuid().as_raw(), self.name);
        let (address, start) = (SocketAddr::from_abstract_name(name)?, Instant::now());
        if self.rank != 0 {
            return self.follow(&address, start);
        }
        let mut others: Vec<Option<UnixStream>> = (1..self.geometry.ranks).map(|_| None).collect();
        self.admit(&address, start, &mut others)
            .inspect_err(|error| tell(&others, FAILED, error))?;
        self.hand_out(others.into_iter().flatten().collect())
    }

    /// What all ranks must agree on.
    fn terms(&self) -> String {
        let Geometry { ranks, channels, piece_bytes } = self.geometry;
        let (version, gpu) = (env!("CARGO_PKG_VERSION"), if self.has_gpu { "a" } else { "no" });
        format!("size {ranks} and {gpu} GPU (samebits {version}, {channels} x {piece_bytes} bytes)")
    }

    /// Whether there is time left to wait.
    fn may_wait(&self, start: Instant) -> io::Result<bool> {
        if (self.is_interrupted)() {
            return Err(problem(format!("rank {} was interrupted", self.rank)));
        }
        Ok(start.elapsed() < self.timeout)
    }

    /// Waits until `socket` can be read, and returns whether that was in time.
    fn is_readable(&self, socket: impl AsFd, start: Instant) -> io::Result<bool> {
        loop {
            let pause = self.timeout.saturating_sub(start.elapsed()).min(BETWEEN_INTERRUPT_CHECKS);
            let pause = Timespec { tv_sec: 0, tv_nsec: pause.subsec_nanos().into() };
            match poll(&mut [PollFd::new(&socket, PollFlags::IN)], Some(&pause)) {
                Ok(1..) => return Ok(true),
                Ok(0) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
            if !self.may_wait(start)? {
                return Ok(false);
            }
        }
    }

    fn late(&self, ranks: impl std::fmt::Display) -> io::Error {
        problem(format!("rank {} waited {:?} for {ranks}", self.rank, self.timeout))
    }

    /// Fills `others` with the connections of the ranks from 1 on. The name is free again afterwards.
    fn admit(
        &self,
        address: &SocketAddr,
        start: Instant,
        others: &mut [Option<UnixStream>],
    ) -> io::Result<()> {
        let listener = UnixListener::bind_addr(address).map_err(|error| match error.kind() {
            ErrorKind::AddrInUse => problem("another rank 0 is waiting under that name"),
            _ => error,
        })?;
        loop {
            let missing: Vec<_> =
                (1..=others.len()).filter(|rank| others[rank - 1].is_none()).collect();
            if missing.is_empty() {
                return Ok(());
            }
            tell(others, WAITING, Ranks(&missing));
            if !self.is_readable(&listener, start)? {
                return Err(self.late(Ranks(&missing)));
            }
            let (socket, _) = listener.accept()?;
            if !is_own_user(&socket)? || !self.is_readable(&socket, start)? {
                continue;
            }
            let Some((hello, _)) = receive(&socket)? else { continue };
            let (rank, terms) = hello.split_once(' ').unwrap_or_default();
            let objection = match rank.parse().ok().filter(|rank| missing.contains(rank)) {
                _ if terms != self.terms() => {
                    format!("rank 0 has {}, but rank {rank} has {terms}", self.terms())
                }
                Some(rank) => {
                    others[rank - 1] = Some(socket);
                    continue;
                }
                None => format!("two claim to be rank {rank}"),
            };
            tell(&[Some(socket)], FAILED, &objection);
            return Err(problem(objection));
        }
    }

    /// Rank 0's end of each connection becomes that rank's lifeline.
    fn hand_out(&self, others: Vec<UnixStream>) -> io::Result<Meeting> {
        let memory = rustix::fs::memfd_create("samebits", MemfdFlags::CLOEXEC)?;
        rustix::fs::fchmod(&memory, Mode::RUSR | Mode::WUSR)?;
        rustix::fs::ftruncate(
            &memory,
            u64::from(self.geometry.ranks) * self.geometry.workspace_bytes(),
        )?;
        let (own_end, own_lifeline) = UnixStream::pair()?;
        let mut files = vec![memory.as_fd(), own_lifeline.as_fd()];
        files.extend(others.iter().map(AsFd::as_fd));
        // A rank that has given up meanwhile shows as gone in the first call.
        others.iter().for_each(|socket| drop(send(socket, "", &files)));
        let lifelines = [own_lifeline].into_iter().chain(others).map(Into::into).collect();
        Ok(Meeting { memory, own_end, lifelines })
    }

    fn follow(&self, address: &SocketAddr, start: Instant) -> io::Result<Meeting> {
        let socket = loop {
            match UnixStream::connect_addr(address) {
                Ok(socket) => break socket,
                Err(error) if error.kind() != ErrorKind::ConnectionRefused => return Err(error),
                Err(_) if self.may_wait(start)? => std::thread::sleep(BETWEEN_ATTEMPTS),
                Err(_) => return Err(self.late(Ranks(&[0]))),
            }
        };
        if !is_own_user(&socket)? {
            return Err(problem("another user listens under that name"));
        }
        send(&socket, &format!("{} {}", self.rank, self.terms()), &[])?;
        let mut missing = Ranks(&[0]).to_string();
        while self.is_readable(&socket, start)? {
            let (text, mut files) = receive(&socket)?.ok_or_else(|| problem("rank 0 has gone"))?;
            if let Some(ranks) = text.strip_prefix(WAITING) {
                missing = ranks.into();
            } else if let Some(cause) = text.strip_prefix(FAILED) {
                return Err(problem(cause));
            } else if files.len() == 1 + self.geometry.ranks as usize {
                return Ok(Meeting { memory: files.remove(0), own_end: socket, lifelines: files });
            } else {
                return Err(problem("the process may open no more files"));
            }
        }
        Err(self.late(missing))
    }
}

/// Sends a message to those that still listen.
fn tell(ranks: &[Option<UnixStream>], kind: &str, text: impl std::fmt::Display) {
    for socket in ranks.iter().flatten() {
        let _ = send(socket, &format!("{kind}{text}"), &[]);
    }
}
