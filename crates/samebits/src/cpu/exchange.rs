//! One thread as a member of the all-reduce protocol.

use std::cell::Cell;
use std::ops::Range;
use std::ptr::{copy_nonoverlapping, with_exposed_provenance, with_exposed_provenance_mut};
use std::sync::atomic::{AtomicU64, Ordering, fence};
use std::time::{Duration, Instant};

use samebits_core::collective::{Member, SLOT_BYTES};

use super::Cpu;
use crate::exchange::{BETWEEN_INTERRUPT_CHECKS, ExchangePlan};
use crate::{Layout, Place, Result, View, ViewMut};

const SLOT_WORDS: usize = SLOT_BYTES as usize / 8;
/// A wait yields its core for this long. Then it sleeps, each time for a part of what it has waited.
const YIELDING: Duration = Duration::from_millis(2);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// A failure goes to the plan's status.
///
/// # Safety
///
/// The plan's arrays, workspaces and status must be host memory.
pub unsafe fn run(cpu: Cpu, plan: &ExchangePlan) {
    let start = Instant::now();
    let (geometry, schedule) = (plan.exchange.geometry, plan.exchange.schedule);
    let kept = vec![0; if schedule.is_one_shot { geometry.ranks as usize * SLOT_WORDS } else { 0 }];
    // The other ranks need the other cores.
    let mut thread = Thread { cpu: cpu.alone(), plan, kept, start, next_check: Cell::default() };
    (0..schedule.channels).all(|channel| plan.exchange.run(&mut thread, channel));
}

/// Exists only inside [`run`], and the protocol gives it only addresses in the plan's memory.
struct Thread<'a> {
    cpu: Cpu,
    plan: &'a ExchangePlan,
    /// A slot for each rank.
    kept: Vec<u64>,
    start: Instant,
    next_check: Cell<Duration>,
}

impl Thread<'_> {
    fn word(&self, address: u64) -> &AtomicU64 {
        // SAFETY: it is an aligned word of a workspace or the status, which only atomics touch.
        unsafe { AtomicU64::from_ptr(with_exposed_provenance_mut(address as usize)) }
    }

    fn copy(&self, source: u64, target: u64, bytes: u64) {
        // SAFETY: one is in an array and the other in a piece, which no other rank writes this round.
        unsafe {
            copy_nonoverlapping::<u8>(
                with_exposed_provenance(source as usize),
                with_exposed_provenance_mut(target as usize),
                bytes as usize,
            );
        }
    }

    /// Reduces the rows of `bytes` at `first`, one `stride` after the other, to `target`.
    fn reduce_rows(&self, first: u64, stride: u64, bytes: u64, target: u64) -> Result<()> {
        let (collective, ranks) =
            (self.plan.collective, self.plan.exchange.geometry.ranks as usize);
        let (dtype, size) = (collective.dtype(), collective.dtype().size());
        let len = bytes as usize / size;
        let rows = Layout::new(&[ranks, len], &[stride as isize, size as isize])?;
        // SAFETY: the rows are kept words, or pieces that no rank writes this round. The target is
        // this rank's to write.
        let (stacked, mut out) = unsafe {
            let view = |address: u64, layout| {
                View::from_raw_parts(
                    with_exposed_provenance(address as usize),
                    dtype,
                    layout,
                    Place::Host,
                )
            };
            (view(first, rows), ViewMut::new(view(target, Layout::vector(len, size)))?)
        };
        collective.reduce(&self.cpu, &stacked, &mut out)
    }
}

impl Member for Thread<'_> {
    const THREADS: u32 = 1;
    const BATCH: usize = 1;
    const QUICK_POLLS: u32 = 256;

    fn thread(&self) -> u32 {
        0
    }

    fn workspace(&self, rank: u32) -> u64 {
        self.plan.workspaces[rank as usize]
    }

    fn peek(&self, wanted: bool, address: u64) -> u64 {
        if wanted { self.word(address).load(Ordering::Relaxed) } else { 0 }
    }

    fn post(&self, address: u64, word: u64) {
        self.word(address).store(word, Ordering::Relaxed);
    }

    fn fence(&self) {
        fence(Ordering::AcqRel);
    }

    fn all(&self, vote: bool) -> bool {
        vote
    }

    fn start_call(&self, counter: u64) -> u32 {
        self.fence();
        self.word(counter).fetch_add(1, Ordering::Relaxed) as u32
    }

    fn clock(&self) -> u64 {
        self.start.elapsed().as_nanos() as u64
    }

    fn rest(&self, nanoseconds: u64) -> bool {
        let waited = Duration::from_nanos(nanoseconds);
        if waited < YIELDING {
            std::thread::yield_now();
            return true;
        }
        std::thread::sleep((waited / 32).min(LONGEST_SLEEP));
        let now = self.start.elapsed();
        if now < self.next_check.get().max(BETWEEN_INTERRUPT_CHECKS) {
            return true;
        }
        self.next_check.set(now + BETWEEN_INTERRUPT_CHECKS);
        !(self.plan.is_interrupted)()
    }

    fn input(&self, part: &Range<u64>, index: u32) -> u64 {
        let start = part.start + 8 * u64::from(index);
        let source = with_exposed_provenance::<u8>(self.plan.input + start as usize);
        let mut bytes = [0; 8];
        // SAFETY: those bytes are in the input.
        unsafe {
            match part.end - start {
                8.. => copy_nonoverlapping(source, bytes.as_mut_ptr(), 8),
                left => copy_nonoverlapping(source, bytes.as_mut_ptr(), left as usize),
            }
        }
        u64::from_ne_bytes(bytes)
    }

    fn keep(&mut self, rank: u32, index: u32, word: u64) {
        self.kept[rank as usize * SLOT_WORDS + index as usize] = word;
    }

    fn reduce_kept(&mut self, part: &Range<u64>) -> bool {
        let (first, target) =
            (self.kept.as_ptr().expose_provenance(), self.plan.output as u64 + part.start);
        self.reduce_rows(first as u64, SLOT_BYTES.into(), part.end - part.start, target).is_ok()
    }

    fn export(&mut self, piece: &Range<u64>, address: u64) {
        self.copy(self.plan.input as u64 + piece.start, address, piece.end - piece.start);
    }

    fn reduce(&mut self, offset: u64, bytes: u32, address: u64) -> bool {
        let stride = self.plan.exchange.geometry.workspace_bytes();
        self.reduce_rows(self.workspace(0) + offset, stride, bytes.into(), address).is_ok()
    }

    fn import(&mut self, piece: &Range<u64>, offset: u64, shard_bytes: u32) {
        for (rank, start) in (0..).zip(piece.clone().step_by(shard_bytes as usize)) {
            let source = self.workspace(rank) + offset + (start - piece.start);
            let bytes = (piece.end - start).min(shard_bytes.into());
            self.copy(source, self.plan.output as u64 + start, bytes);
        }
    }
}
