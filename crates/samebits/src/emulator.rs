//! A device that runs the GPU kernels on the host.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use samebits_core::Fault;
use samebits_kernels::emulator::{self, Memory};
use samebits_kernels::launch::Kernel;
use samebits_kernels::launch::workspace::WORKSPACE_BYTES;

use crate::device::{Arrays, Backend, Plan};
use crate::gpu::{self, Launcher, Scratch};
use crate::{Place, Result};

/// Runs the GPU kernels and their launch plans on host memory, slowly, to test them without a GPU.
///
/// A kernel that strays outside its arrays or deadlocks causes a panic.
#[derive(Debug)]
pub struct Emulator {
    seed: Cell<u64>,
    resident_blocks: u32,
}

impl Emulator {
    /// A GPU that claims to hold `resident_blocks` blocks, and interleaves them by `seed`.
    pub fn new(resident_blocks: u32, seed: u64) -> Self {
        Self { seed: Cell::new(seed), resident_blocks: resident_blocks.max(1) }
    }
}

impl Backend for Emulator {
    fn place(&self) -> Place {
        Place::Host
    }

    unsafe fn run(&self, plan: &Plan, arrays: &Arrays) -> Result<()> {
        let mut memory = Memory::default();
        for (views, writable) in [(arrays.inputs, false), (arrays.outputs, true)] {
            for addresses in views.iter().map(|(_, view)| view.addresses()) {
                // SAFETY: the views are borrowed for this call, and kernels touch only their elements.
                unsafe { memory.allow(addresses.start as u64..addresses.end as u64, writable) };
            }
        }
        let call = Call {
            emulator: self,
            memory: RefCell::new(memory),
            allocations: RefCell::default(),
            workspaces: RefCell::default(),
        };
        // SAFETY: as the caller promises.
        let result = unsafe { gpu::run(&call, plan) };
        for workspace in call.workspaces.take() {
            assert!(
                workspace[..WORKSPACE_BYTES / 16].iter().all(|word| word.get() == 0),
                "a kernel left its workspace dirty"
            );
        }
        result
    }
}

/// What new memory holds.
const JUNK: u128 = u128::MAX / 3;

/// The emulator during one call.
struct Call<'a> {
    emulator: &'a Emulator,
    memory: RefCell<Memory>,
    /// Kept to the end of the call.
    allocations: RefCell<Vec<Rc<[Cell<u128>]>>>,
    workspaces: RefCell<Vec<Rc<[Cell<u128>]>>>,
}

fn address(words: &[Cell<u128>]) -> u64 {
    words.as_ptr().expose_provenance() as u64
}

impl Call<'_> {
    fn allocate(&self, bytes: usize) -> Rc<[Cell<u128>]> {
        let words: Rc<[_]> = vec![Cell::new(0); bytes.div_ceil(16)].into();
        self.allocations.borrow_mut().push(words.clone());
        // SAFETY: the cells live as long as `self`, and so as long as `self.memory`.
        unsafe {
            self.memory.borrow_mut().allow(address(&words)..address(&words) + bytes as u64, true)
        };
        words
    }
}

impl Launcher for Call<'_> {
    fn multiprocessors(&self) -> u32 {
        1
    }

    fn resident_blocks<P>(&self, _: &Kernel<P>) -> Result<u32> {
        Ok(self.emulator.resident_blocks)
    }

    fn waiting_blocks(&self, _: u32) -> u32 {
        emulator::RESIDENT_BLOCKS as u32
    }

    unsafe fn launch<P: Copy + 'static>(
        &self,
        kernel: &Kernel<P>,
        blocks: u32,
        parameter: &P,
    ) -> Result<()> {
        let seed = self.emulator.seed.replace(self.emulator.seed.get().wrapping_add(1));
        emulator::launch(kernel, blocks, parameter, &self.memory.borrow(), seed);
        Ok(())
    }

    fn scratch(&self, bytes: usize) -> Result<Scratch> {
        let words = self.allocate(bytes);
        words.iter().for_each(|word| word.set(JUNK));
        Ok(Scratch::new(address(&words), ()))
    }

    fn workspace(&self, room: usize) -> Result<Scratch> {
        let words = self.allocate(WORKSPACE_BYTES + room);
        words[WORKSPACE_BYTES / 16..].iter().for_each(|word| word.set(JUNK));
        self.workspaces.borrow_mut().push(words.clone());
        Ok(Scratch::new(address(&words), ()))
    }

    unsafe fn clear(&self, address: u64, len: usize) -> Result<()> {
        // SAFETY: as the caller promises.
        unsafe {
            std::ptr::with_exposed_provenance_mut::<u8>(address as usize).write_bytes(0, len)
        };
        Ok(())
    }

    fn watch(
        &self,
        check: impl FnOnce(u64) -> Result<()>,
        after: impl FnOnce() -> Result<()>,
    ) -> Result<Option<Fault>> {
        let report = self.allocate(size_of::<Fault>());
        check(address(&report))?;
        after()?;
        Ok(Fault::from_words(bytemuck::cast([report[0].get(), report[1].get()])))
    }
}
