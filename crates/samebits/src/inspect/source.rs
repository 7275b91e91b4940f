//! Reading any array in row-major order, a piece at a time.

use std::ops::Range;

use crate::cpu::inspect as loops;
use crate::device::{self, Backend};
use crate::staging::Staged;
use crate::{Cpu, Device, Element, Error, Place, Result, View};

/// The size of a piece that is copied, which bounds the memory of a call.
const COPIED_BYTES: usize = 1 << 23;
/// The size of one that is read where it is.
const DIRECT_BYTES: usize = 1 << 30;

/// An array that the host can read: a [`View`] or a slice of its own memory, or a view
/// [on a device](Source::on).
#[derive(Clone)]
pub struct Source<'a> {
    view: View<'a>,
    device: Option<&'a dyn Device>,
}

impl<'a> From<View<'a>> for Source<'a> {
    fn from(view: View<'a>) -> Self {
        Self { view, device: None }
    }
}

impl<'a, T: Element> From<&'a [T]> for Source<'a> {
    fn from(slice: &'a [T]) -> Self {
        View::from(slice).into()
    }
}

impl<'a> Source<'a> {
    /// An array that `device` copies to the host, once the work that is queued on it has run.
    pub fn on(device: &'a dyn Device, view: View<'a>) -> Self {
        Self { view, device: Some(device) }
    }

    pub(super) fn view(&self) -> &View<'a> {
        &self.view
    }

    pub(super) fn is_in_host_memory(&self) -> bool {
        self.device.is_none() && self.view.place() == Place::Host
    }

    fn is_contiguous(&self) -> bool {
        self.view.layout().is_contiguous(self.view.dtype().size())
    }

    pub(super) fn needs_copying(&self) -> bool {
        !(self.is_in_host_memory() && self.is_contiguous())
    }

    /// The positions of each piece, for this array and any of its type and shape.
    pub(super) fn pieces(&self, copied: bool) -> impl Iterator<Item = Range<usize>> + use<> {
        let step = if copied { COPIED_BYTES } else { DIRECT_BYTES } / self.view.dtype().size();
        let len = self.view.layout().len();
        (0..len).step_by(step).map(move |start| start..len.min(start + step))
    }

    /// The bytes of the elements at row-major `positions`: the array's own where they are adjacent in
    /// host memory, and else a copy at the start of `buffer`, which grows to hold it.
    pub fn read<'b>(
        &'b self,
        cpu: Cpu,
        positions: Range<usize>,
        buffer: &'b mut Vec<u8>,
    ) -> Result<&'b [u8]> {
        let (view, size) = (&self.view, self.view.dtype().size());
        device::check_places(self.device.unwrap_or(&cpu), [("the array", view)].into_iter())?;
        if positions.end > view.layout().len() {
            let problem = format!("{positions:?} is not among {} elements", view.layout().len());
            return Err(Error::Shapes { problem });
        }
        if positions.is_empty() {
            return Ok(&[]);
        }
        let bytes = positions.len().saturating_mul(size);
        let first = || view.address() + positions.start * size;
        if !self.needs_copying() {
            let first = std::ptr::with_exposed_provenance(first());
            // SAFETY: these are adjacent elements of a view of host memory.
            return Ok(unsafe { std::slice::from_raw_parts(first, bytes) });
        }
        if buffer.len() < bytes {
            *buffer = crate::cpu::zeros(bytes)?;
        }
        if let Some(device) = self.device.filter(|_| self.is_contiguous()) {
            // SAFETY: these are adjacent elements of a view in the device's place.
            unsafe { device.download(first(), &mut buffer[..bytes]) }?;
            return Ok(&buffer[..bytes]);
        }
        let mut filled = 0;
        for block in blocks(view, positions) {
            let out = &mut buffer[filled..][..block.layout().len() * size];
            filled += out.len();
            match self.device {
                None => loops::gather(cpu, &block, out)?,
                // SAFETY: the copy is contiguous, as large as `out`, and outlives its view.
                Some(device) => unsafe {
                    let copy = Staged::copy(device, &block)?;
                    Backend::download(device, copy.view().address(), out)?;
                },
            }
        }
        Ok(&buffer[..bytes])
    }
}

/// The few rectangular parts of `view`, which must have an axis, that together are its `positions`.
fn blocks<'a>(view: &View<'a>, mut positions: Range<usize>) -> impl Iterator<Item = View<'a>> {
    let shape = view.layout().shape();
    std::iter::from_fn(move || {
        if positions.is_empty() {
            return None;
        }
        // The block takes all of each axis after `axis`; those hold `step` elements.
        let (mut axis, mut step) = (shape.len() - 1, 1);
        while let whole = step * shape[axis]
            && axis > 0
            && positions.start.is_multiple_of(whole)
            && whole <= positions.len()
        {
            (axis, step) = (axis - 1, whole);
        }
        let (mut rest, first) =
            (positions.start / step / shape[axis], positions.start / step % shape[axis]);
        let count = (shape[axis] - first).min(positions.len() / step);
        let mut block = view.narrowed(axis, first..first + count);
        for (outer, &len) in shape[..axis].iter().enumerate().rev() {
            block = block.narrowed(outer, rest % len..rest % len + 1);
            rest /= len;
        }
        positions.start += count * step;
        Some(block)
    })
}
