//! Reading and checking offsets and indices, and sorting terms by their slots.

use std::ops::Range;
use std::ptr::with_exposed_provenance;

use fearless_simd::{Level, dispatch};
use samebits_core::Fault;

use super::ahead::Ahead;
use super::items::TILE;
use crate::cpu::memory::{self, Buffer, words};
use crate::cpu::{with_room, zeros};
use crate::segments::{Places, SegmentsPlan};
use crate::walk::advance;
use crate::{Error, Result};

impl Places {
    /// Writes to `slots` the offsets or the slots from position `first` on. Offsets are not compared.
    ///
    /// # Safety
    ///
    /// The places must be readable.
    pub(super) unsafe fn read(
        &self,
        level: Level,
        first: usize,
        slots: &mut [usize],
    ) -> Result<(), Fault> {
        let (check, strides, mut done) = (self.check, self.elements.inner.strides, 0);
        let (size, mut found) = (check.size as usize, None);
        self.elements.for_each_run(first..first + slots.len(), |[address, slot], len| {
            let own = &mut slots[done..done + len];
            let last = (check.len + u64::from(check.are_offsets)).wrapping_sub(1) as usize;
            // SAFETY: as the caller promises.
            let are_allowed = unsafe {
                match (size, strides[0]) {
                    (8, 8) => dispatch!(level, _ => copy_up_to(last, words::<u64>(memory::bytes(address, 8 * len)), own)),
                    (4, 4) => dispatch!(level, _ => {
                        let values = words::<u32>(memory::bytes(address, 4 * len)).map(move |code| check.value(code.into()));
                        copy_up_to(last, values, own)
                    }),
                    (_, stride) => {
                        let code = |step| memory::load(advance([address], [stride], step)[0], size);
                        copy_up_to(last, (0..len).map(|step| check.value(code(step))), own)
                    }
                }
            };
            if found.is_none() && !are_allowed {
                let mut positions = own.iter().zip(first + done..);
                found = positions
                    .find_map(|(&value, position)| check.fault(position as u64, value as u64, 0));
            }
            if (slot, strides[1], self.step) != (0, 0, 1) {
                for (step, value) in own.iter_mut().enumerate() {
                    *value = value
                        .wrapping_mul(self.step)
                        .wrapping_add(slot + step * strides[1] as usize);
                }
            }
            done += len;
        });
        found.map_or(Ok(()), Err)
    }

    /// Where the places from position `first` on lie, if along one axis. Each serves `width` items.
    pub(super) fn ahead(&self, first: usize, width: usize) -> Ahead {
        let stride =
            if self.elements.outer.is_empty() { self.elements.inner.strides[0] } else { 0 };
        let [address] = advance([self.elements.start[0]], [stride], first);
        Ahead { address, step: stride / width as isize }
    }

    /// Passes `visit` the slots at `positions`, at `most` a [`TILE`] at a time, and the position of the first.
    ///
    /// # Safety
    ///
    /// As for [`Places::read`].
    #[inline]
    pub(super) unsafe fn for_each(
        &self,
        level: Level,
        positions: Range<usize>,
        most: usize,
        mut visit: impl FnMut(usize, &[usize]),
    ) -> Result<(), Fault> {
        let mut slots = [0; TILE];
        for first in positions.clone().step_by(most) {
            let slots = &mut slots[..most.min(positions.end - first)];
            // SAFETY: as the caller promises.
            unsafe { self.read(level, first, slots) }?;
            visit(first, slots);
        }
        Ok(())
    }
}

/// Copies `values` to `slots`, and returns whether all are from 0 to `last`, which may be -1.
#[inline(always)]
fn copy_up_to(last: usize, values: impl Iterator<Item = u64>, slots: &mut [usize]) -> bool {
    let mut bits = 0;
    for (slot, value) in slots.iter_mut().zip(values) {
        *slot = value as usize;
        // Both are below 2^63 only if the value is allowed.
        bits |= *slot | last.wrapping_sub(*slot);
    }
    bits <= usize::MAX / 2
}

/// The checked terms of each group.
pub struct Grouping {
    /// The number of each group's first term, and the end of the last.
    pub offsets: Vec<usize>,
    /// The index of each term's element, unless that is its own number.
    order: Option<Vec<usize>>,
}

impl Grouping {
    /// # Safety
    ///
    /// The plan's places must be readable.
    pub unsafe fn new(level: Level, plan: &SegmentsPlan) -> Result<Self> {
        let (places, len) = (&plan.places, plan.places.elements.len());
        let each = |visit: &mut dyn FnMut(usize, &[usize])| {
            // SAFETY: as the caller promises.
            unsafe { places.for_each(level, 0..len, TILE, visit) }.map_err(Error::of_fault)
        };
        if !plan.has_indices() {
            let mut offsets = zeros(len)?;
            // SAFETY: as the caller promises.
            if unsafe { places.read(level, 0, &mut offsets) }.is_err() || !offsets.is_sorted() {
                let previous = |position: usize| {
                    position.checked_sub(1).map_or(0, |before| offsets[before] as u64)
                };
                let fault = (0..len)
                    .find_map(|at| places.check.fault(at as u64, offsets[at] as u64, previous(at)));
                fault.map_or(Ok(()), |fault| Err(Error::of_fault(fault)))?;
            }
            return Ok(Self { offsets, order: None });
        }
        if plan.lines.len() == 0 {
            return each(&mut |_, _| ()).map(|()| Self { offsets: Vec::new(), order: None });
        }

        // The slots are kept, as another thread of a Python program may change the indices meanwhile.
        let (mut offsets, mut slots) = (zeros::<usize>(plan.groups.size + 2)?, with_room(len)?);
        each(&mut |_, some| slots.extend_from_slice(some))?;
        slots.iter().for_each(|&slot: &usize| offsets[slot + 2] += 1);
        (2..offsets.len()).for_each(|slot| offsets[slot] += offsets[slot - 1]);
        let mut order = zeros(len)?;
        for (index, slot) in slots.into_iter().enumerate() {
            order[offsets[slot + 1]] = index;
            offsets[slot + 1] += 1;
        }
        offsets.pop();
        Ok(Self { offsets, order: Some(order) })
    }

    pub fn terms(&self, groups: Range<usize>) -> Range<usize> {
        self.offsets[groups.start]..self.offsets[groups.end]
    }

    /// The elements of some `terms` of `width` lines, term after term. The first line is at `start`.
    ///
    /// # Safety
    ///
    /// The lines must be the plan's, and readable for `'a`.
    pub unsafe fn elements<'a>(
        &self,
        plan: &SegmentsPlan,
        (start, width): (usize, usize),
        terms: Range<usize>,
        buffer: &'a mut Buffer,
    ) -> &'a [u8] {
        /// The bytes that are asked for ahead of their use.
        const AHEAD: usize = 2048;
        let (size, [along], across) =
            (plan.input.size(), plan.terms.strides, plan.lines.inner.strides[0]);
        let address = |index: usize| advance([start], [along], index)[0];
        let Some(order) = &self.order else {
            let tile =
                super::items::tile(address(terms.start), (width, across), (terms.len(), along));
            // SAFETY: as the caller promises.
            return unsafe { super::items::elements(&tile, size, buffer) };
        };
        let (row, is_adjacent) = (width * size, across == size as isize || width == 1);
        let ahead = AHEAD / row.max(memory::CACHE_LINE) + 1;
        let ask_for_later = |term: usize| {
            if let Some(&later) = order.get(term + ahead).filter(|_| is_adjacent) {
                let later = with_exposed_provenance::<u8>(address(later));
                (0..row)
                    .step_by(memory::CACHE_LINE)
                    .for_each(|byte| memory::prefetch(later.wrapping_add(byte)));
            }
        };
        if terms.len() == 1 && is_adjacent {
            ask_for_later(terms.start);
            // SAFETY: as the caller promises.
            return unsafe { memory::bytes(address(order[terms.start]), row) };
        }
        let copy = |room: &mut [std::mem::MaybeUninit<u8>]| {
            memory::with_word!(size, W => {
                for (term, target) in terms.clone().zip(room.chunks_exact_mut(row)) {
                    ask_for_later(term);
                    let (source, target) = (with_exposed_provenance::<W>(address(order[term])), target.as_mut_ptr().cast::<W>());
                    // SAFETY: as the caller promises, and the target has room for the row.
                    unsafe {
                        if is_adjacent && width >= 8 {
                            target.copy_from_nonoverlapping(source, width);
                        } else {
                            memory::copy_strided(source, across, target, size as isize, width);
                        }
                    }
                }
            })
        };
        // SAFETY: the rows fill the room.
        unsafe { buffer.computed(terms.len() * row, copy) }
    }
}
