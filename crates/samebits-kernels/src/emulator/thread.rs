//! One thread of the emulated GPU.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use corosensei::stack::DefaultStack;
use corosensei::{Coroutine, Yielder};

use super::block::BlockState;

const STACK_BYTES: usize = 128 << 10;

/// Why a thread has stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// To let others run.
    Turn,
    /// For the rest of its warp.
    Warp,
    /// For the rest of its block.
    Block,
}

/// A thread as its own code sees it.
pub(crate) struct Context<'a> {
    pub index: u32,
    pub block: &'a BlockState,
    yielder: &'a Yielder<(), Wait>,
    exchanges: Cell<usize>,
    votes: Cell<usize>,
}

thread_local! {
    static CURRENT: Cell<*const Context<'static>> = const { Cell::new(std::ptr::null()) };
    /// Mapping a stack costs more than most threads' work.
    static SPARE_STACKS: RefCell<Vec<DefaultStack>> = const { RefCell::new(Vec::new()) };
}

/// The running thread. Kernel code must not keep the reference.
pub(crate) fn current<'a>() -> &'a Context<'a> {
    // SAFETY: the pointer is set only while its thread runs, and the context is on that one's stack.
    unsafe { CURRENT.get().as_ref() }.expect("kernel code runs only inside a launch")
}

impl Context<'_> {
    fn enter(&self) {
        CURRENT.set(std::ptr::from_ref(self).cast());
    }

    pub fn wait(&self, wait: Wait) {
        self.yielder.suspend(wait);
        self.enter();
    }

    /// Waits for the block, and returns whether all its threads voted true.
    pub fn vote(&self, vote: bool) -> bool {
        let turn = self.votes.replace(self.votes.get() + 1);
        let latest_no = &self.block.latest_no[turn % 2];
        if !vote {
            latest_no.set(Some(turn));
        }
        self.wait(Wait::Block);
        latest_no.get() != Some(turn)
    }

    /// Posts `value`, and returns what each lane of the warp posted.
    pub fn exchange(&self, value: u32) -> &[Cell<u32>; 32] {
        let turn = self.exchanges.replace(self.exchanges.get() + 1);
        let mailboxes = &self.block.mailboxes[self.index as usize / 32][turn % 2];
        mailboxes[self.index as usize % 32].set(value);
        self.wait(Wait::Warp);
        mailboxes
    }
}

/// A thread as the scheduler sees it: stopped, or ended.
pub(super) struct Thread(Option<(Coroutine<(), Wait, ()>, Wait)>);

impl Thread {
    pub fn new(index: u32, block: Rc<BlockState>, body: Rc<dyn Fn()>) -> Self {
        let stack = SPARE_STACKS.with_borrow_mut(Vec::pop);
        let stack =
            stack.unwrap_or_else(|| DefaultStack::new(STACK_BYTES).expect("memory for a stack"));
        let coroutine = Coroutine::with_stack(stack, move |yielder, ()| {
            let context = Context {
                index,
                block: &block,
                yielder,
                exchanges: Cell::new(0),
                votes: Cell::new(0),
            };
            context.enter();
            body();
        });
        Self(Some((coroutine, Wait::Turn)))
    }

    pub fn waits_for(&self) -> Option<Wait> {
        self.0.as_ref().map(|&(_, wait)| wait)
    }

    pub fn release(&mut self) {
        if let Some((_, wait)) = &mut self.0 {
            *wait = Wait::Turn;
        }
    }

    /// Runs up to the next wait, unless the thread is at a barrier or has ended.
    pub fn take_turn(&mut self) {
        let Some((coroutine, wait @ Wait::Turn)) = &mut self.0 else { return };
        let stopped = coroutine.resume(()).as_yield();
        CURRENT.set(std::ptr::null());
        if let Some(reason) = stopped {
            *wait = reason;
        } else if let Some((coroutine, _)) = self.0.take() {
            SPARE_STACKS.with_borrow_mut(|stacks| stacks.push(coroutine.into_stack()));
        }
    }
}
