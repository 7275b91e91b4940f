//! Passing strided and broadcast arrays through buffers.

use std::mem::MaybeUninit;
use std::ops::Range;

use smallvec::SmallVec;

use crate::cpu::memory::{self, Buffer};
use crate::elementwise::MapPlan;
use crate::walk::Walk;

/// Rows this long are worked on one at a time, in place where their elements are adjacent.
const LONG_ROW: usize = 128;

/// Whether all positions of one array are adjacent elements of `size` bytes, in order.
pub fn is_flat(walk: &Walk<4>, array: usize, size: usize) -> bool {
    walk.axes()
        .try_fold(size, |step, axis| {
            (axis.strides[array] == step as isize).then(|| step * axis.size)
        })
        .is_some()
}

type Compute<'a> = dyn Fn([&[u8]; 3], &mut [MaybeUninit<u8>]) + 'a;

/// Cuts a plan into chunks that fit in a [`Buffer`].
pub struct Chunks<'a> {
    plan: &'a MapPlan,
    /// Those of the inputs that are used.
    constants: &'a [Option<u64>],
    walks: [Walk<1>; 4],
    /// Whether an input is one row again and again, so that it is the same in all chunks.
    repeats_row: [bool; 3],
    longest: usize,
    ends_with_rows: bool,
}

impl<'a> Chunks<'a> {
    pub fn new(plan: &'a MapPlan, constants: &'a [Option<u64>]) -> Self {
        let (walk, size, row) = (&plan.walk, plan.input.size(), plan.walk.inner.size);
        let room = Buffer::BYTES / size.max(plan.output.size());
        let is_row = |input: usize| {
            constants.get(input) == Some(&None)
                && (row <= room && !walk.outer.is_empty())
                && walk.outer.iter().all(|axis| axis.strides[1 + input] == 0)
        };
        let has_gaps = |input: usize| {
            constants[input].is_none() && !is_row(input) && !is_flat(walk, 1 + input, size)
        };
        let ends_with_rows = row >= LONG_ROW
            && !walk.outer.is_empty()
            && (!is_flat(walk, 0, plan.output.size()) || (0..constants.len()).any(has_gaps));
        let repeats_row = std::array::from_fn(|input| !ends_with_rows && is_row(input));
        let longest = if repeats_row.contains(&true) { room / row * row } else { room };
        let walks = std::array::from_fn(|array| walk.of(array));
        Self { plan, constants, walks, repeats_row, longest, ends_with_rows }
    }

    /// # Safety
    ///
    /// The inputs must be readable, and overlap the output only element for element. That must be
    /// writable at `positions`, which no other thread may have.
    #[inline(never)]
    pub unsafe fn compute(&self, positions: Range<usize>, compute: &Compute) {
        let Self { plan, constants, ref walks, longest, .. } = *self;
        let (size, out_size) = (plan.input.size(), plan.output.size());
        let (mut buffers, mut out_buffer) = ([const { Buffer::EMPTY }; 3], Buffer::EMPTY);
        let first = positions.start..positions.end.min(positions.start + longest);
        let mut sources = SmallVec::<[_; 3]>::new();
        for (input, (buffer, constant)) in buffers.iter_mut().zip(constants).enumerate() {
            sources.push(match *constant {
                Some(code) => Source::Fixed(buffer.fill(size, code, first.len())),
                None if self.repeats_row[input] => {
                    // SAFETY: as the caller promises, and a chunk fits.
                    Source::Fixed(unsafe { buffer.gather(&walks[1 + input], size, first.clone()) })
                }
                None => Source::Array(&walks[1 + input], buffer),
            });
        }
        let mut start = positions.start;
        while start < positions.end {
            let row_end = match self.ends_with_rows {
                true => (start + 1).next_multiple_of(plan.walk.inner.size),
                false => usize::MAX,
            };
            let chunk = start..positions.end.min(row_end).min(start + longest);
            start = chunk.end;
            let mut inputs: [&[u8]; 3] = [&[]; 3];
            // SAFETY: as above.
            unsafe {
                for (input, source) in inputs.iter_mut().zip(&mut sources) {
                    *input = match source {
                        Source::Fixed(bytes) => &bytes[..chunk.len() * size],
                        Source::Array(own, buffer) => match own.adjacent(size, chunk.clone()) {
                            Some(address) if own.start != walks[0].start => {
                                memory::bytes(address, chunk.len() * size)
                            }
                            _ => buffer.gather(own, size, chunk.clone()),
                        },
                    };
                }
                match walks[0].adjacent(out_size, chunk.clone()) {
                    Some(address) => {
                        compute(inputs, memory::bytes_mut(address, chunk.len() * out_size))
                    }
                    None => {
                        out_buffer.scatter(&walks[0], out_size, chunk, |out| compute(inputs, out))
                    }
                }
            }
        }
    }
}

/// Where the chunks of an input come from.
enum Source<'a> {
    /// Each is the start of these bytes.
    Fixed(&'a [u8]),
    Array(&'a Walk<1>, &'a mut Buffer),
}
