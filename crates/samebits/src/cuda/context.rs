//! What samebits keeps in a CUDA context for the life of the process.

use std::ffi::CString;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cudarc::driver::sys::CUdevice_attribute::*;
use cudarc::driver::{result, sys};
use foldhash::HashMap;
use samebits_core::Fault;
use samebits_kernels::launch::{Block, Kernel};

use super::PtxTarget;
use super::driver::{answer, beside_capture, require_gpu};
use super::pool::Pool;
use super::reports::{Report, Reports};
use super::workspaces::Workspaces;
use crate::{Error, Result};

/// A loaded kernel.
#[derive(Clone, Copy)]
pub(super) struct Function {
    pub handle: sys::CUfunction,
    pub resident_blocks: u32,
}

// SAFETY: the driver allows any thread to use a function handle.
unsafe impl Send for Function {}

/// Its methods need the context to be current.
pub(super) struct Context {
    capability: u32,
    pub multiprocessors: u32,
    functions: Mutex<HashMap<(PtxTarget, &'static str), Function>>,
    pub pool: Pool,
    pub workspaces: Workspaces,
    pub reports: Reports,
    replay_report: OnceLock<Report>,
}

/// The maps stay whole if a thread panics, since each change is one insertion.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The context that the CUDA runtime, and so every framework, uses on GPU `ordinal`.
pub(super) fn primary(ordinal: usize) -> Result<sys::CUcontext> {
    static RETAINED: Mutex<Vec<(usize, usize)>> = Mutex::new(Vec::new());
    require_gpu(ordinal)?;
    let mut retained = lock(&RETAINED);
    if let Some(&(_, handle)) = retained.iter().find(|entry| entry.0 == ordinal) {
        return Ok(handle as sys::CUcontext);
    }
    // SAFETY: the driver just gave out the device.
    let handle = unsafe { result::primary_ctx::retain(result::device::get(ordinal as i32)?) }?;
    retained.push((ordinal, handle as usize));
    Ok(handle)
}

impl Context {
    /// The state of `handle`, a context on GPU `ordinal`. Handles are reused, so it goes by ID.
    ///
    /// # Safety
    ///
    /// `handle` must be alive.
    pub unsafe fn of(handle: sys::CUcontext, ordinal: usize) -> Result<&'static Self> {
        static CONTEXTS: Mutex<Vec<(u64, &'static Context)>> = Mutex::new(Vec::new());
        // SAFETY: the context is alive, and the call writes its ID.
        let id = unsafe { answer(|id| sys::cuCtxGetId(handle, id)) }?;
        let mut contexts = lock(&CONTEXTS);
        if let Some(&(_, context)) = contexts.iter().rfind(|entry| entry.0 == id) {
            return Ok(context);
        }
        let device = result::device::get(ordinal as i32)?;
        // SAFETY: the driver just gave out the device.
        let attribute =
            |name| unsafe { result::device::get_attribute(device, name) }.map(|value| value as u32);
        let context = Self {
            capability: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            functions: Mutex::default(),
            pool: Pool::default(),
            workspaces: Workspaces::default(),
            reports: Reports::default(),
            replay_report: OnceLock::new(),
        };
        context.target()?;
        let context = Box::leak(Box::new(context));
        contexts.push((id, context));
        Ok(context)
    }

    fn target(&self) -> Result<PtxTarget> {
        PtxTarget::best_for(self.capability).ok_or_else(|| Error::NoGpu {
            reason: format!(
                "the GPU has compute capability {}.{}, and 7.5 or later is needed",
                self.capability / 10,
                self.capability % 10
            ),
        })
    }

    /// Has the driver compile `kernel` the first time that it is asked for.
    pub fn function<P>(&self, kernel: &Kernel<P>) -> Result<Function> {
        let key = (self.target()?, kernel.name);
        let mut functions = lock(&self.functions);
        if let Some(&function) = functions.get(&key) {
            return Ok(function);
        }
        let function = beside_capture(|| self.load(key.0, kernel.name, kernel.block))?;
        functions.insert(key, function);
        Ok(function)
    }

    fn load(&self, target: PtxTarget, name: &str, block: Block) -> Result<Function> {
        let entry = CString::new(name).expect("a kernel's name has no NUL");
        // SAFETY: the module is PTX that ends in NUL, and it is never unloaded.
        unsafe {
            let handle = result::module::get_function(
                result::module::load_data(target.module(name).as_ptr().cast())?,
                entry,
            )?;
            let blocks = result::occupancy::max_active_block_per_multiprocessor(
                handle,
                block.threads as i32,
                block.shared_bytes as usize,
            )?;
            Ok(Function { handle, resident_blocks: blocks.max(1) as u32 * self.multiprocessors })
        }
    }

    /// The address of a [`Fault`] in host memory that kernels in a graph can write.
    pub fn replay_report(&self) -> Result<u64> {
        if self.replay_report.get().is_none() {
            let _ = self.replay_report.set(self.reports.lend()?);
        }
        Ok(self.replay_report.wait().address())
    }

    /// Fails, once, if a replayed graph has written a fault.
    pub fn check_replays(&self) -> Result<()> {
        match self.replay_report.get().and_then(|report| report.take()) {
            None => Ok(()),
            Some(Fault { kind: Fault::NAN, .. }) => Err(Error::NanInReplay),
            Some(fault) => Err(Error::InReplay(Box::new(Error::of_fault(fault)))),
        }
    }
}
