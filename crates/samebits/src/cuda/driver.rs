//! Finding the CUDA driver, and the thread state that calls to it need.

use std::mem::MaybeUninit;
use std::sync::LazyLock;

use cudarc::driver::{result, sys};

use crate::{Error, Result};

/// Runs a driver call that writes its answer through the pointer it is given.
///
/// # Safety
///
/// `call` must write a `T` there if it succeeds.
#[inline]
pub(super) unsafe fn answer<T>(call: impl FnOnce(*mut T) -> sys::CUresult) -> Result<T> {
    let mut value = MaybeUninit::uninit();
    call(value.as_mut_ptr()).result()?;
    // SAFETY: as the caller promises.
    Ok(unsafe { value.assume_init() })
}

fn start() -> Result<usize, String> {
    // cudarc panics where the library is missing.
    let mut names = ["cuda", "nvcuda"].into_iter().flat_map(cudarc::get_lib_name_candidates);
    // SAFETY: cudarc would load the same library.
    let _library = names
        .find_map(|name| unsafe { libloading::Library::new(name) }.ok())
        .ok_or("the NVIDIA driver is not installed")?;
    // SAFETY: the call writes the version.
    let version = unsafe { answer(|version| sys::cuDriverGetVersion(version)) }
        .map_err(|error| error.to_string())?;
    if version < 12_000 {
        return Err(format!(
            "the NVIDIA driver is for CUDA {}, and 12 or later is needed",
            version / 1000
        ));
    }
    let count = result::init().and_then(|()| result::device::get_count());
    count
        .map(|count| count as usize)
        .map_err(|error| format!("the NVIDIA driver did not start: {error}"))
}

static GPUS: LazyLock<Result<usize, String>> = LazyLock::new(start);

/// The number of GPUs, which is 0 without a working driver.
pub fn gpu_count() -> usize {
    *GPUS.as_ref().unwrap_or(&0)
}

/// Starts the driver, and checks that it has a GPU numbered `ordinal`.
pub(super) fn require_gpu(ordinal: usize) -> Result<()> {
    match &*GPUS {
        Ok(count) if ordinal < *count => Ok(()),
        Ok(count) => Err(Error::NoGpu {
            reason: format!("GPU {ordinal} was asked for, and the machine has {count}"),
        }),
        Err(reason) => Err(Error::NoGpu { reason: reason.clone() }),
    }
}

/// Keeps a context current. The caller's own comes back afterwards, and with it a framework's
/// current device.
pub(super) struct Entered {
    pushed: bool,
}

impl Entered {
    /// # Safety
    ///
    /// `context` must be alive.
    #[inline]
    pub unsafe fn new(context: sys::CUcontext) -> Result<Self> {
        let pushed = result::ctx::get_current()? != Some(context);
        if pushed {
            // SAFETY: as the caller promises.
            unsafe { sys::cuCtxPushCurrent_v2(context) }.result()?;
        }
        Ok(Self { pushed })
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        if self.pushed {
            // SAFETY: this pops what `new` pushed.
            let _ = unsafe { answer(|popped| sys::cuCtxPopCurrent_v2(popped)) };
        }
    }
}

/// Runs `work`, which uses no capturing stream, without breaking a graph capture that is under way.
pub(super) fn beside_capture<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let mut mode = sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
    // SAFETY: the call swaps `mode` with the thread's.
    let mut swap = || unsafe { sys::cuThreadExchangeStreamCaptureMode(&raw mut mode) }.result();
    swap()?;
    let result = work();
    swap()?;
    result
}
