//! One rank's side of one channel.
//!
//! A word travels inverted, so that zeroed memory is empty. The two words that would then be 0 and 1
//! both travel as [`ESCAPE`], and a *twin* word tells which it was. So any bits arrive unchanged.

use core::ops::Range;

use super::geometry::{LINE, SENDER_BYTES};
use super::{Cause, Geometry, Report, SLOT_BYTES, Schedule, Status};

const ESCAPE: u64 = 1;
/// What a twin adds to its word, to be neither empty nor an escape.
const TWIN_BIAS: u64 = 2;
/// The most words that a member loads at once.
const MAX_BATCH: usize = 8;

/// The threads that work for one rank on one channel: one of a CPU, or a block of a GPU.
///
/// Every thread makes each call that moves or reduces data. Offsets into the message count bytes.
pub trait Member {
    /// The number of threads.
    const THREADS: u32;
    /// How many ranks' words a thread loads before it looks at the first, up to 8.
    const BATCH: usize;
    /// How often it polls before it starts to look at the clock and to rest.
    const QUICK_POLLS: u32;

    /// The number of this thread.
    fn thread(&self) -> u32;
    /// The address of a rank's workspace.
    fn workspace(&self, rank: u32) -> u64;
    /// Reads a word that any rank may be writing, or gives zero unless it is `wanted`.
    fn peek(&self, wanted: bool, address: u64) -> u64;
    /// Writes a word that any rank may be reading.
    fn post(&self, address: u64, word: u64);
    /// Acquires and releases, among all ranks.
    fn fence(&self);
    /// Waits for the other threads, and returns whether all voted true.
    fn all(&self, vote: bool) -> bool;
    /// Adds 1 to a counter for all threads, and returns what it was. Between the member's last call
    /// and this lies a fence.
    fn start_call(&self, counter: u64) -> u32;
    /// The time in nanoseconds.
    fn clock(&self) -> u64;
    /// Rests in a wait that has lasted `nanoseconds`. Returns whether to go on.
    fn rest(&self, nanoseconds: u64) -> bool;

    /// Word number `index` of the input's `part`, which has at most [`SLOT_BYTES`].
    fn input(&self, part: &Range<u64>, index: u32) -> u64;
    /// Keeps that word of `rank` for [`Member::reduce_kept`], in place of any before.
    fn keep(&mut self, rank: u32, index: u32, word: u64);
    /// Writes the output's `part`, each thread from the words that it kept. Returns whether it could.
    fn reduce_kept(&mut self, part: &Range<u64>) -> bool;

    /// Copies the input's `piece` to `address`.
    fn export(&mut self, piece: &Range<u64>, address: u64);
    /// Reduces the `bytes` at `offset` in every workspace to `address`. Returns whether it could.
    fn reduce(&mut self, offset: u64, bytes: u32, address: u64) -> bool;
    /// Copies the output's `piece` from `offset` on: `shard_bytes` from each workspace in turn.
    fn import(&mut self, piece: &Range<u64>, offset: u64, shard_bytes: u32);
}

/// One rank's call.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Exchange {
    /// The workspaces' shape.
    pub geometry: Geometry,
    /// The rank.
    pub rank: u32,
    /// How the message is cut up.
    pub schedule: Schedule,
    /// What the call is. Ranks must agree on it, and it must not be one of the two greatest words.
    pub header: u64,
    /// The address of the rank's [`Status`].
    pub status: u64,
    /// The longest wait, in milliseconds up to [`Report::MAX_TIMEOUT`].
    pub timeout: u64,
}

impl Exchange {
    /// Does the work of `channel`, and returns to all threads whether it succeeded. If not, the status
    /// has the report, and no later call does anything.
    #[inline(always)]
    pub fn run<M: Member>(&self, member: &mut M, channel: u32) -> bool {
        let workspace = member.workspace(self.rank);
        let counter = workspace + self.geometry.counter(channel);
        let (earlier, count) = (member.peek(true, workspace), member.start_call(counter));
        let mut side = Side { exchange: self, member, channel, workspace, round: count / 2 };
        let start = match (earlier, count % 2) {
            (0, 0) => Ok(()),
            (0, _) => Err(side.report(Cause::Overlap, 0)),
            _ => Err(Report(earlier)),
        };
        let part = self.schedule.part(channel);
        let is_done = side.settle(start)
            && if self.schedule.is_one_shot { side.one_shot(&part) } else { side.two_shots(part) };
        if is_done && side.member.thread() == 0 {
            side.member.post(counter, side.round.wrapping_mul(2).into());
        }
        is_done
    }

    #[inline(always)]
    fn status(&self, word: usize) -> u64 {
        self.status + 8 * word as u64
    }
}

struct Side<'a, M> {
    exchange: &'a Exchange,
    member: &'a mut M,
    channel: u32,
    /// The rank's own.
    workspace: u64,
    round: u32,
}

/// How far a wait has come.
#[derive(Default)]
struct Wait {
    polls: u32,
    start: u64,
    /// The ranks that had gone, and whether the time was up, before the latest poll.
    gone: u32,
    is_late: bool,
}

impl<M: Member> Side<'_, M> {
    #[inline(always)]
    fn one_shot(&mut self, part: &Range<u64>) -> bool {
        let words = ((part.end - part.start) as u32).div_ceil(8);
        let place = |index: u32| LINE + 8 * index;
        let mut index = self.member.thread();
        while index < words {
            let word = self.member.input(part, index);
            for rank in 0..self.exchange.geometry.ranks {
                self.send(rank, place(index), word);
            }
            index += M::THREADS;
        }
        if !self.meet(false) {
            return false;
        }
        let (mut index, mut outcome) = (self.member.thread(), Ok(()));
        while index < words && outcome.is_ok() {
            outcome = self.receive(
                place(index),
                #[inline(always)]
                |member, rank, word| member.keep(rank, index, word),
            );
            index += M::THREADS;
        }
        if outcome.is_ok() && !self.member.reduce_kept(part) {
            outcome = Err(self.report(Cause::Interrupted, 0));
        }
        self.round += 1;
        self.settle(outcome)
    }

    #[inline(always)]
    fn two_shots(&mut self, mut part: Range<u64>) -> bool {
        let (geometry, rank) = (self.exchange.geometry, self.exchange.rank);
        let inputs = geometry.piece(self.channel, self.round);
        let results = geometry.piece(self.channel, self.round + 1);
        let mut is_second_shot = false;
        while part.start < part.end {
            let bytes = (part.end - part.start).min(geometry.piece_bytes.into()) as u32;
            let piece = part.start..part.start + u64::from(bytes);
            let shard_bytes = bytes.div_ceil(geometry.ranks).next_multiple_of(LINE);
            let mut outcome = Ok(());
            if is_second_shot {
                let start = bytes.min(rank * shard_bytes);
                let (bytes, start) = (shard_bytes.min(bytes - start), u64::from(start));
                if !self.member.reduce(inputs + start, bytes, self.workspace + results + start) {
                    outcome = Err(self.report(Cause::Interrupted, 0));
                }
            } else {
                self.member.export(&piece, self.workspace + inputs);
            }
            if !self.settle(outcome) || !self.meet(true) {
                return false;
            }
            if is_second_shot {
                self.member.import(&piece, results, shard_bytes);
                part.start = piece.end;
            }
            (self.round, is_second_shot) = (self.round + 1, !is_second_shot);
        }
        true
    }

    /// Exchanges and compares headers. If it `passes_pieces`, they vouch for what was written before.
    #[inline(always)]
    fn meet(&mut self, passes_pieces: bool) -> bool {
        let (header, thread) = (self.exchange.header, self.member.thread());
        let mut rank = thread;
        while rank < self.exchange.geometry.ranks {
            if passes_pieces {
                self.member.fence();
            }
            self.send(rank, 0, header);
            rank += M::THREADS;
        }
        let (mut outcome, mut other) = (Ok(()), (u32::MAX, header));
        if thread == 0 {
            outcome = self.receive(
                0,
                #[inline(always)]
                |_, rank, word| {
                    if word != header && rank < other.0 {
                        other = (rank, word);
                    }
                },
            );
            if outcome.is_ok() && other.1 != header {
                self.member.post(self.exchange.status(Status::HEADERS[0]), header);
                self.member.post(self.exchange.status(Status::HEADERS[1]), other.1);
                outcome = Err(self.report(Cause::Disagreement, 1 << other.0));
            }
            if passes_pieces {
                self.member.fence();
            }
        }
        self.settle(outcome)
    }

    /// The offset of `place` in what `sender` has in this round's buffer.
    #[inline(always)]
    fn offset(&self, sender: u32, place: u32) -> u64 {
        self.exchange.geometry.buffer(self.channel, self.round)
            + u64::from(sender * SENDER_BYTES + place)
    }

    #[inline(always)]
    fn send(&self, rank: u32, place: u32, word: u64) {
        let address = self.member.workspace(rank) + self.offset(self.exchange.rank, place);
        if !word <= ESCAPE {
            self.member.post(address + u64::from(SLOT_BYTES), !word + TWIN_BIAS);
        }
        self.member.post(address, (!word).max(ESCAPE));
    }

    /// Waits for every rank's word at `place`, clears it and lets `take` have it. After an escape,
    /// `take` is called again with the right word.
    #[inline(always)]
    fn receive(
        &mut self,
        place: u32,
        mut take: impl FnMut(&mut M, u32, u64),
    ) -> Result<(), Report> {
        let ranks = self.exchange.geometry.ranks;
        let start = self.workspace + self.offset(0, place);
        let (mut missing, mut escaped, mut wait) = ((1_u32 << ranks) - 1, 0_u32, Wait::default());
        let (mut row, mut bias) = (start, 0);
        loop {
            let mut first = 0;
            while first < ranks {
                let (batch, wanted) = (row + u64::from(first * SENDER_BYTES), missing >> first);
                let address = |index: usize| batch + index as u64 * u64::from(SENDER_BYTES);
                let mut words = [0; MAX_BATCH];
                for (index, word) in words.iter_mut().enumerate().take(M::BATCH) {
                    *word = self.member.peek(wanted >> index & 1 != 0, address(index));
                }
                let (mut arrivals, mut escapes) = (0, 0);
                for (index, &word) in words.iter().enumerate().take(M::BATCH) {
                    if word != 0 {
                        self.member.post(address(index), 0);
                        take(self.member, first + index as u32, !(word - bias));
                        arrivals |= 1 << index;
                    }
                    escapes |= u32::from(word == ESCAPE) << index;
                }
                (missing, escaped) = (missing ^ arrivals << first, escaped | escapes << first);
                first += M::BATCH as u32;
            }
            if missing == 0 && escaped != 0 {
                (missing, escaped) = (escaped, 0);
                (row, bias) = (start + u64::from(SLOT_BYTES), TWIN_BIAS);
                continue;
            }
            if missing == 0 {
                return Ok(());
            }
            self.be_patient(&mut wait, missing)?;
        }
    }

    /// Comes between two polls for the `missing` ranks. One poll always follows a reason to give up,
    /// as a rank may have sent its word just before.
    #[inline(always)]
    fn be_patient(&self, wait: &mut Wait, missing: u32) -> Result<(), Report> {
        if wait.polls < M::QUICK_POLLS {
            wait.polls += 1;
            if wait.polls == M::QUICK_POLLS {
                wait.start = self.member.clock();
            }
            return Ok(());
        }
        let waited = self.member.clock().saturating_sub(wait.start);
        let of_another = self.member.peek(true, self.workspace);
        if of_another != 0 {
            Err(Report(of_another))
        } else if wait.gone & missing != 0 {
            Err(self.report(Cause::Gone, wait.gone & missing))
        } else if wait.is_late {
            Err(self.report(Cause::Stalled, missing))
        } else if !self.member.rest(waited) {
            Err(self.report(Cause::Interrupted, 0))
        } else {
            wait.gone = self.member.peek(true, self.exchange.status(Status::GONE)) as u32;
            wait.is_late = waited > self.exchange.timeout * 1_000_000;
            if wait.gone != 0 {
                self.member.fence();
            }
            Ok(())
        }
    }

    #[inline(always)]
    fn report(&self, cause: Cause, culprits: u32) -> Report {
        Report::new(cause, self.exchange.rank, culprits, self.exchange.timeout)
    }

    /// Waits for the other threads, and returns whether all succeeded. A failure goes to the host and
    /// to all ranks, but for a disagreement, which each rank finds in its own headers.
    #[inline(always)]
    fn settle(&self, outcome: Result<(), Report>) -> bool {
        if let Err(report) = outcome {
            let (member, to_host) = (&*self.member, self.exchange.status(Status::REPORT));
            member.fence();
            if member.peek(true, to_host) == 0 {
                member.post(to_host, report.0);
            }
            let own = self.exchange.rank;
            let is_news = report.reporter() == own && report.cause() != Cause::Disagreement;
            for rank in if is_news { 0..self.exchange.geometry.ranks } else { own..own + 1 } {
                member.post(member.workspace(rank), report.0);
            }
        }
        self.member.all(outcome.is_ok())
    }
}
