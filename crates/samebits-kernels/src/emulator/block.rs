//! One block of the emulated GPU: its shared memory, and the scheduling of its warps.

use std::cell::Cell;
use std::rc::Rc;

use rand::RngExt;
use samebits_core::Word;

use super::Memory;
use super::thread::{Thread, Wait};
use crate::launch::Block;

/// What the threads of a block share.
pub(crate) struct BlockState {
    pub index: u32,
    pub count: u32,
    pub memory: Memory,
    pub is_ampere: bool,
    shape: Block,
    shared: Box<[Cell<u64>]>,
    /// Two sets of mailboxes for each warp, used in turn, so that an exchange needs one wait.
    pub(super) mailboxes: Box<[[[Cell<u32>; 32]; 2]]>,
    /// The latest even and odd votes of the block in which a thread said no.
    pub(super) latest_no: [Cell<Option<usize>>; 2],
}

impl BlockState {
    pub(super) fn new(
        index: u32,
        count: u32,
        shape: Block,
        memory: Memory,
        is_ampere: bool,
    ) -> Self {
        // Real shared memory starts with leftovers.
        let shared =
            vec![Cell::new(0x5EED_0BAD_5EED_0BAD); shape.shared_bytes.div_ceil(8) as usize].into();
        let mailboxes = vec![Default::default(); shape.threads as usize / 32].into();
        Self {
            index,
            count,
            memory,
            is_ampere,
            shape,
            shared,
            mailboxes,
            latest_no: Default::default(),
        }
    }

    pub fn shared<W: Word>(&self, address: u32) -> &Cell<W> {
        let fits = address as usize + W::BYTES <= self.shape.shared_bytes as usize;
        assert!(
            fits && (address as usize).is_multiple_of(W::BYTES),
            "bad shared address {address}"
        );
        // SAFETY: the address is aligned and inside the cells, and any bits are a valid word.
        unsafe { &*self.shared.as_ptr().byte_add(address as usize).cast() }
    }
}

pub(super) struct RunningBlock {
    threads: Vec<Thread>,
}

impl RunningBlock {
    pub fn new(state: BlockState, body: Rc<dyn Fn()>) -> Self {
        let state = Rc::new(state);
        Self {
            threads: (0..state.shape.threads)
                .map(|index| Thread::new(index, state.clone(), body.clone()))
                .collect(),
        }
    }

    /// Runs the lanes of one warp up to their next wait. Returns false once all threads have ended.
    pub fn step(&mut self, random: &mut impl RngExt) -> bool {
        let warps = self.threads.len() / 32;
        let first_warp = random.random_range(..warps);
        for warp in (first_warp..warps).chain(0..first_warp) {
            let lanes = &mut self.threads[32 * warp..][..32];
            release(lanes, Wait::Warp);
            if lanes.iter().any(|lane| lane.waits_for() == Some(Wait::Turn)) {
                let scramble = random.random_range(..32_usize);
                (0..32).for_each(|lane| lanes[lane ^ scramble].take_turn());
                return true;
            }
        }
        let released = release(&mut self.threads, Wait::Block);
        assert!(
            released || self.threads.iter().all(|thread| thread.waits_for().is_none()),
            "the block is deadlocked"
        );
        released
    }
}

/// Lets `threads` go on if all have reached `barrier`.
fn release(threads: &mut [Thread], barrier: Wait) -> bool {
    let all_arrived = threads.iter().all(|thread| thread.waits_for() == Some(barrier));
    if all_arrived {
        threads.iter_mut().for_each(Thread::release);
    }
    all_arrived
}
