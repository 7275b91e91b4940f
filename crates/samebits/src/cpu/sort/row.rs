//! Reading and writing one row of a sort.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::{with_exposed_provenance, with_exposed_provenance_mut};

use fearless_simd::dispatch;
use samebits_core::{SortKey, Word};

use crate::cpu::{Cpu, memory, pieces};
use crate::sort::SortPlan;
use crate::walk::advance;

/// A row of `W` elements, and its outputs.
pub struct Row<'a, W> {
    pub plan: &'a SortPlan,
    starts: [usize; 3],
    word: PhantomData<W>,
}

/// Calls `work(start, part)` on parts of `items`, on several threads if there are many.
#[inline]
pub fn in_parts<T: Send>(cpu: Cpu, items: &mut [T], work: impl Fn(usize, &mut [T]) + Sync) {
    let first = items.as_mut_ptr().expose_provenance();
    pieces::for_each(cpu, items.len(), 16, |part| {
        // SAFETY: the parts are inside `items`, and apart.
        work(part.start, unsafe {
            std::slice::from_raw_parts_mut(
                with_exposed_provenance_mut::<T>(first).add(part.start),
                part.len(),
            )
        });
    });
}

/// Calls `body` with `stride`, as a constant if it is `size`, so that that loop can use SIMD.
#[inline(always)]
fn with_stride<R>(stride: isize, size: usize, body: impl FnOnce(isize) -> R) -> R {
    if stride == size as isize { body(size as isize) } else { body(stride) }
}

impl<'a, W: Word> Row<'a, W> {
    /// # Safety
    ///
    /// `starts` must be those of a row of `plan`, whose outputs nothing else uses while this lives.
    pub unsafe fn new(plan: &'a SortPlan, starts: [usize; 3]) -> Self {
        Self { plan, starts, word: PhantomData }
    }

    /// Element number `index`.
    #[inline(always)]
    pub fn code(&self, index: usize) -> W {
        assert!(index < self.plan.len);
        // SAFETY: the row has that element.
        unsafe {
            with_exposed_provenance::<W>(
                advance([self.starts[0]], [self.plan.strides[0]], index)[0],
            )
            .read()
        }
    }

    /// Element number `index` as a result holds it, without unused bits.
    #[inline(always)]
    pub fn value(&self, index: usize) -> W {
        self.plan.key.code(self.plan.key.rank(self.code(index)))
    }

    /// The first `LEN` elements. The last stands for any that the row lacks.
    #[inline(always)]
    pub fn codes<const LEN: usize>(&self) -> [W; LEN] {
        let mut codes = [W::ZERO; LEN];
        for (index, code) in codes.iter_mut().enumerate() {
            *code = self.code(index.min(self.plan.len - 1));
        }
        codes
    }

    /// Passes the number and the code of each of `elements` to `visit`, with `state`.
    #[inline(always)]
    pub fn fold<T>(
        &self,
        elements: Range<usize>,
        mut state: T,
        visit: impl Fn(T, usize, W) -> T,
    ) -> T {
        assert!(elements.end <= self.plan.len);
        let first = with_exposed_provenance::<W>(self.starts[0]);
        with_stride(
            self.plan.strides[0],
            W::BYTES,
            #[inline(always)]
            |stride| {
                for index in elements {
                    // SAFETY: the row has that element.
                    state = visit(state, index, unsafe {
                        first.byte_offset(index as isize * stride).read()
                    });
                }
                state
            },
        )
    }

    /// The least key in each column, if `elements` are laid out in lines of `COLUMNS`.
    #[inline(always)]
    pub fn least_keys<const COLUMNS: usize>(&self, elements: Range<usize>) -> [W; COLUMNS] {
        assert!(elements.end <= self.plan.len);
        let (key, first) = (self.plan.key, with_exposed_provenance::<W>(self.starts[0]));
        let (mut least, mut line) = ([!W::ZERO; COLUMNS], elements.start);
        with_stride(
            self.plan.strides[0],
            W::BYTES,
            #[inline(always)]
            |stride| {
                for _ in 0..elements.len() / COLUMNS {
                    for (column, least) in least.iter_mut().enumerate() {
                        // SAFETY: the row has that element.
                        let code =
                            unsafe { first.byte_offset((line + column) as isize * stride).read() };
                        *least = key.of(code).min(*least);
                    }
                    line += COLUMNS;
                }
            },
        );
        for (index, least) in (line..elements.end).zip(&mut least) {
            *least = key.of(self.code(index)).min(*least);
        }
        least
    }

    /// Fills `items` with what `make` makes of the key and the index of each element.
    #[inline]
    pub fn read<T: Send>(
        &self,
        cpu: Cpu,
        items: &mut [T],
        make: impl Fn(W, usize) -> T + Sync + Copy,
    ) {
        in_parts(cpu, items, |start, part| self.read_part(cpu, start, part, make));
    }

    /// Likewise for the elements from `start` on, on this thread.
    #[inline]
    pub fn read_part<T>(
        &self,
        cpu: Cpu,
        start: usize,
        items: &mut [T],
        make: impl Fn(W, usize) -> T + Copy,
    ) {
        dispatch!(cpu.simd().level(), _ => {
            let (key, make, start, slots) = (self.plan.key, make, start, items.as_mut_ptr());
            // SAFETY: there is a slot for each element.
            self.fold(start..start + items.len(), (), #[inline(always)] move |(), index, code| unsafe { slots.add(index - start).write(make(key.of(code), index)) });
        })
    }

    /// Writes `make(key, item)` for each of `items` to output number `output`.
    #[inline]
    fn write<T: Copy + Sync, Out>(
        &mut self,
        cpu: Cpu,
        output: usize,
        items: &[T],
        make: impl Fn(&SortKey, T) -> Out + Sync + Copy,
    ) {
        assert!(items.len() <= self.plan.kept && size_of::<Out>() == self.plan.sizes[output]);
        let (start, stride) = (self.starts[output], self.plan.strides[output]);
        pieces::for_each(cpu, items.len(), 16, |part| {
            dispatch!(cpu.simd().level(), _ => {
                let (key, make, target) = (self.plan.key, make, with_exposed_provenance_mut::<Out>(advance([start], [stride], part.start)[0]));
                with_stride(stride, size_of::<Out>(), #[inline(always)] |stride| {
                    for (place, &item) in items[part].iter().enumerate() {
                        // SAFETY: the output has that element, and only this thread writes it.
                        unsafe { target.byte_offset(place as isize * stride).write(make(&key, item)) };
                    }
                });
            })
        });
    }

    /// Writes the values whose keys `items` have.
    #[inline]
    pub fn write_values<T: Copy + Sync>(
        &mut self,
        cpu: Cpu,
        items: &[T],
        key_of: impl Fn(T) -> W + Sync + Copy,
    ) {
        self.write(
            cpu,
            1,
            items,
            #[inline(always)]
            move |key, item| key.code(key.place(key_of(item))),
        );
    }

    /// Writes the values whose indices `items` have.
    pub fn write_named<T: Copy + Sync>(
        &mut self,
        cpu: Cpu,
        items: &[T],
        index_of: impl Fn(T) -> u64 + Sync + Copy,
    ) {
        let source = &Self { ..*self };
        self.write(cpu, 1, items, move |_, item| source.value(index_of(item) as usize));
    }

    /// Writes the indices of `items`, where those are wanted.
    #[inline]
    pub fn write_indices<T: Copy + Sync>(
        &mut self,
        cpu: Cpu,
        items: &[T],
        index_of: impl Fn(T) -> u64 + Sync + Copy,
    ) {
        match self.plan.sizes[2] {
            0 => {}
            4 => self.write(
                cpu,
                2,
                items,
                #[inline(always)]
                move |_, item| index_of(item) as u32,
            ),
            _ => self.write(
                cpu,
                2,
                items,
                #[inline(always)]
                move |_, item| index_of(item),
            ),
        }
    }

    /// What writes a value and its index at a place of the outputs, if that is kept.
    #[inline(always)]
    pub fn writer(&mut self) -> impl FnMut(usize, W, usize) {
        let (&SortPlan { kept, sizes, strides, .. }, starts) = (self.plan, self.starts);
        #[inline(always)]
        move |place, value, index| {
            let [_, of_value, of_index] = advance(starts, strides, place);
            // SAFETY: each output that is wanted has that element.
            unsafe {
                if place < kept && sizes[1] != 0 {
                    memory::store(of_value, W::BYTES, value.extend());
                }
                match sizes[2] {
                    4 if place < kept => memory::store(of_index, 4, index as u64),
                    8 if place < kept => memory::store(of_index, 8, index as u64),
                    _ => {}
                }
            }
        }
    }

    /// Writes the values at `places` as `code`.
    #[inline(always)]
    pub fn fill(&mut self, places: Range<usize>, code: W) {
        assert!(places.end <= self.plan.kept && self.plan.sizes[1] != 0);
        let first = with_exposed_provenance_mut::<W>(self.starts[1]);
        with_stride(
            self.plan.strides[1],
            W::BYTES,
            #[inline(always)]
            |stride| {
                // SAFETY: the output has those elements.
                places.for_each(|place| unsafe {
                    first.byte_offset(place as isize * stride).write(code)
                });
            },
        );
    }

    /// The values, if they are adjacent and as many as the elements, and `K` is as wide. They may
    /// hold anything, and must be written before they are read.
    pub fn values_in_place<K>(&self) -> Option<*mut K> {
        let fits = size_of::<K>() == W::BYTES
            && self.plan.strides[1] == W::BYTES as isize
            && self.plan.kept == self.plan.len;
        fits.then(|| with_exposed_provenance_mut(self.starts[1]))
    }

    /// Gives the row's `count` NaNs among the values their own bits, which keys do not keep.
    pub fn restore_nans(&mut self, count: usize) {
        let SortPlan { key, len, kept, .. } = *self.plan;
        let first = if key.is_descending() { 0 } else { len - count };
        let mut index = 0;
        for place in first..kept.min(first + count) {
            while !key.is_nan(key.rank(self.code(index))) {
                index += 1;
            }
            self.fill(place..place + 1, self.value(index));
            index += 1;
        }
    }

    /// How many of the whole sorted row's `items` are NaN.
    #[inline]
    pub fn count_nans<T: Copy>(&self, items: &[T], key_of: impl Fn(T) -> W) -> usize {
        let key = &self.plan.key;
        let is_nan = |&&item: &&T| key.is_nan(key.place(key_of(item)));
        if key.is_descending() {
            items.iter().take_while(is_nan).count()
        } else {
            items.iter().rev().take_while(is_nan).count()
        }
    }
}
