//! The all-reduce protocol under loom, which tries the threads' interleavings and the values that
//! relaxed loads may give, and reports any unordered access to a piece.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicU64, Ordering, fence};
use samebits_core::collective::{Exchange, Geometry, Member, SLOT_BYTES, Schedule};

/// A shard has one line, which the model holds as one number.
const LINE: u64 = 128;
const STATUS: u64 = u64::MAX / 2;

/// What a test breaks, to show that the model would notice.
#[derive(Clone, Copy, PartialEq)]
enum Flaw {
    None,
    OneBuffer,
    NoFences,
}

#[derive(Clone, Copy)]
enum Call {
    /// Each rank sends one word.
    OneShot,
    /// Each sends all ones, which needs a twin.
    Escaped,
    /// In this many pieces.
    TwoShots(u64),
}

struct Memory {
    geometry: Geometry,
    flaw: Flaw,
    words: HashMap<u64, AtomicU64>,
    lines: HashMap<u64, UnsafeCell<u64>>,
}

impl Memory {
    fn new(ranks: u32, flaw: Flaw) -> Self {
        let geometry = Geometry { ranks, channels: 1, piece_bytes: ranks * LINE as u32 };
        let (mut words, mut lines) = (HashMap::new(), HashMap::new());
        for rank in 0..u64::from(ranks) {
            for round in 0..2 {
                let [buffer, piece] = [geometry.buffer(0, round), geometry.piece(0, round)]
                    .map(|offset| rank * geometry.workspace_bytes() + offset);
                for sender in (buffer..piece).step_by((piece - buffer) as usize / ranks as usize) {
                    let places = [0, LINE, LINE + u64::from(SLOT_BYTES)];
                    words.extend(places.map(|place| (sender + place, AtomicU64::new(0))));
                }
                lines.extend(
                    (0..ranks).map(|line| (piece + LINE * u64::from(line), UnsafeCell::new(0))),
                );
            }
        }
        Self { geometry, flaw, words, lines }
    }

    fn word(&self, address: u64) -> Option<&AtomicU64> {
        let [first, second] = [0, 1].map(|round| self.geometry.buffer(0, round));
        let is_folded =
            self.flaw == Flaw::OneBuffer && address % self.geometry.workspace_bytes() >= second;
        self.words.get(&(if is_folded { address - (second - first) } else { address }))
    }

    fn read(&self, address: u64) -> u64 {
        // SAFETY: loom runs one thread at a time, and panics if nothing orders two accesses.
        self.lines[&address].with(|line| unsafe { *line })
    }

    fn write(&self, address: u64, value: u64) {
        // SAFETY: as above.
        self.lines[&address].with_mut(|line| unsafe { *line = value });
    }
}

struct Rank {
    memory: Arc<Memory>,
    counter: Cell<u32>,
    /// A number for each word of a one-shot, or for each line.
    input: Vec<u64>,
    output: Vec<u64>,
    kept: HashMap<u32, u64>,
}

impl Member for Rank {
    const THREADS: u32 = 1;
    const BATCH: usize = 1;
    const QUICK_POLLS: u32 = 0;

    fn thread(&self) -> u32 {
        0
    }

    fn workspace(&self, rank: u32) -> u64 {
        u64::from(rank) * self.memory.geometry.workspace_bytes()
    }

    /// No rank fails or goes, so those words stay zero.
    fn peek(&self, wanted: bool, address: u64) -> u64 {
        let word = (wanted && address < STATUS).then(|| self.memory.word(address)).flatten();
        word.map_or(0, |word| word.load(Ordering::Relaxed))
    }

    fn post(&self, address: u64, word: u64) {
        assert!(address < STATUS, "a rank failed");
        match self.memory.word(address) {
            Some(place) => place.store(word, Ordering::Relaxed),
            None => self.counter.set(word as u32),
        }
    }

    fn fence(&self) {
        if self.memory.flaw != Flaw::NoFences {
            fence(Ordering::AcqRel);
        }
    }

    fn all(&self, vote: bool) -> bool {
        vote
    }

    fn start_call(&self, _: u64) -> u32 {
        self.fence();
        self.counter.replace(self.counter.get() + 1)
    }

    fn clock(&self) -> u64 {
        0
    }

    fn rest(&self, _: u64) -> bool {
        loom::thread::yield_now();
        true
    }

    fn input(&self, _: &Range<u64>, index: u32) -> u64 {
        self.input[index as usize]
    }

    fn keep(&mut self, rank: u32, _: u32, word: u64) {
        self.kept.insert(rank, word);
    }

    fn reduce_kept(&mut self, _: &Range<u64>) -> bool {
        self.output[0] = self.kept.drain().fold(0, |sum, (_, word)| word.wrapping_add(sum));
        true
    }

    fn export(&mut self, piece: &Range<u64>, address: u64) {
        for start in piece.clone().step_by(LINE as usize) {
            self.memory.write(address + start - piece.start, self.input[(start / LINE) as usize]);
        }
    }

    fn reduce(&mut self, offset: u64, _: u32, address: u64) -> bool {
        let terms = (0..self.memory.geometry.ranks)
            .map(|rank| self.memory.read(self.workspace(rank) + offset));
        self.memory.write(address, terms.sum());
        true
    }

    fn import(&mut self, piece: &Range<u64>, offset: u64, _: u32) {
        for (rank, start) in (0..).zip(piece.clone().step_by(LINE as usize)) {
            let source = self.workspace(rank) + offset + start - piece.start;
            self.output[(start / LINE) as usize] = self.memory.read(source);
        }
    }
}

fn make_calls(memory: Arc<Memory>, rank: u32, calls: &[Call]) {
    let geometry = memory.geometry;
    let mut member = Rank {
        memory,
        counter: Cell::new(0),
        input: Vec::new(),
        output: Vec::new(),
        kept: HashMap::new(),
    };
    for (number, &call) in (1_u64..).zip(calls) {
        let term = |rank: u32, index: u64| match call {
            Call::Escaped => u64::MAX,
            _ => (1000 * number + index) << (16 * rank),
        };
        let (len, bytes, is_one_shot) = match call {
            Call::TwoShots(pieces) => (
                pieces * u64::from(geometry.ranks),
                pieces * u64::from(geometry.piece_bytes),
                false,
            ),
            _ => (1, 8, true),
        };
        member.input = (0..len).map(|index| term(rank, index)).collect();
        member.output = vec![0; len as usize];
        let schedule = Schedule { bytes, part_bytes: bytes, channels: 1, is_one_shot };
        let exchange =
            Exchange { geometry, rank, schedule, header: number, status: STATUS, timeout: 1 };
        assert!(exchange.run(&mut member, 0));
        let sum =
            |index| (0..geometry.ranks).map(|rank| term(rank, index)).fold(0, u64::wrapping_add);
        assert_eq!(member.output, (0..len).map(sum).collect::<Vec<_>>());
    }
}

/// Of two ranks. Loom lets two that wait take turns forever, so it cannot run three.
fn check(preemptions: usize, flaw: Flaw, calls: &'static [Call]) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(preemptions);
    model.check(move || {
        #[expect(clippy::arc_with_non_send_sync, reason = "loom's threads are coroutines")]
        let memory = Arc::new(Memory::new(2, flaw));
        let shared = memory.clone();
        loom::thread::spawn(move || make_calls(shared, 1, calls));
        make_calls(memory, 0, calls);
    });
}

#[test]
fn one_shots_reuse_each_buffer() {
    check(3, Flaw::None, &[Call::OneShot; 4]);
}

#[test]
fn escaped_words_reuse_each_buffer() {
    check(2, Flaw::None, &[Call::Escaped, Call::OneShot, Call::Escaped]);
}

#[test]
fn pieces_reuse_each_buffer() {
    check(3, Flaw::None, &[Call::TwoShots(2)]);
}

#[test]
fn a_one_shot_swaps_the_buffers_of_pieces() {
    check(2, Flaw::None, &[Call::TwoShots(1), Call::OneShot, Call::TwoShots(1)]);
}

#[test]
#[should_panic]
fn one_buffer_would_not_do() {
    check(2, Flaw::OneBuffer, &[Call::OneShot; 2]);
}

#[test]
#[should_panic(expected = "Causality violation")]
fn pieces_need_the_fences() {
    check(2, Flaw::NoFences, &[Call::TwoShots(1)]);
}
