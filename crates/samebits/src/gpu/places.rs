//! Launching the check of indices or offsets.

use samebits_kernels::launch::PACKET_BYTES;
use samebits_kernels::launch::segments::{CHECK, Check, Keys, Preparation};

use super::{Launcher, slices};
use crate::segments::Places;
use crate::{Error, Result};

/// The bytes of the smallest key that holds any of `count` slots.
pub fn key_size(count: u64) -> u32 {
    [1, 2, 4].into_iter().find(|size| count <= 1 << (8 * size)).unwrap_or(8)
}

/// Writes the `keys` and the `verdict` of `places`, and lets `work` queue the kernels that use those.
/// It waits for the check alone.
///
/// # Safety
///
/// The places must be in the launcher's memory, there must be room for a key for each, and the
/// addresses of the `preparation` must be valid.
pub unsafe fn check_before(
    launcher: &impl Launcher,
    places: &Places,
    (keys, verdict): (Keys, u64),
    preparation: Preparation,
    work: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let check = |report| {
        if places.elements.len() == 0 {
            // SAFETY: as the caller promises.
            return unsafe {
                launcher.clear(verdict, 4)?;
                launcher.clear(preparation.zeros, preparation.bytes as usize)
            };
        }
        let ((elements, fast), workspace) =
            (slices(&places.elements, [0, 1, 1])?, launcher.workspace(0)?);
        let parameter = Check {
            check: places.check,
            keys,
            step: places.step as u64,
            verdict,
            report,
            workspace: workspace.address(),
            preparation,
            elements,
            fast,
        };
        let loads = elements.count.max(preparation.bytes / PACKET_BYTES as u64);
        let blocks =
            loads.div_ceil(CHECK.block.tile()).min(launcher.resident_blocks(&CHECK)?.into());
        // SAFETY: as the caller promises.
        unsafe { launcher.launch(&CHECK, blocks as u32, &parameter) }
    };
    launcher.watch(check, work)?.map_or(Ok(()), |fault| Err(Error::of_fault(fault)))
}
