//! Comparing two arrays.

use super::{Differences, Source, piece_len};
use crate::cpu::inspect as loops;
use crate::layout::PerAxis;
use crate::{Cpu, DType, Error, Layout, Result};

/// How two arrays compare. It prints as a few lines that explain that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diff {
    dtypes: [DType; 2],
    shapes: [PerAxis<usize>; 2],
    tolerance: Option<u64>,
    /// The elements of the first array, and how many of them have come.
    len: usize,
    done: usize,
    differences: Differences,
}

impl Diff {
    /// For arrays that arrive in pieces. `ulps` is as for [`diff`].
    pub fn new(dtypes: [DType; 2], shapes: [&[usize]; 2], ulps: Option<u64>) -> Result<Self> {
        Ok(Self {
            dtypes,
            shapes: shapes.map(PerAxis::from_slice),
            tolerance: ulps.filter(|_| dtypes[0].format().is_some()),
            len: Layout::contiguous(shapes[0], dtypes[0].size())?.len(),
            done: 0,
            differences: Differences::default(),
        })
    }

    /// Takes the next piece of each array, which must be [comparable](Self::is_comparable).
    pub fn update(&mut self, cpu: Cpu, [a, b]: [&[u8]; 2]) -> Result<()> {
        let len = piece_len(self.dtypes[0], a)?;
        if !self.is_comparable() || a.len() != b.len() || len > self.len - self.done {
            let problem = "the pieces do not fit the types and shapes of both arrays".into();
            return Err(Error::Shapes { problem });
        }
        let found = loops::differences(cpu, self.dtypes[0], self.tolerance, self.done, [a, b]);
        self.differences.merge(found);
        self.done += len;
        Ok(())
    }

    /// Whether the arrays have one type and shape. Only then are their elements compared.
    pub fn is_comparable(&self) -> bool {
        self.dtypes[0] == self.dtypes[1] && self.shapes[0] == self.shapes[1]
    }

    /// Whether they are comparable, and the tolerance excuses every difference so far.
    pub fn is_same(&self) -> bool {
        self.is_comparable() && self.differences.beyond_tolerance == 0
    }

    /// The arrays' types.
    pub fn dtypes(&self) -> [DType; 2] {
        self.dtypes
    }

    /// The arrays' shapes.
    pub fn shapes(&self) -> [&[usize]; 2] {
        [&self.shapes[0], &self.shapes[1]]
    }

    /// The number of elements in the first array.
    pub fn elements(&self) -> usize {
        self.len
    }

    /// The tolerance in ulps, if one applies.
    pub fn tolerance(&self) -> Option<u64> {
        self.tolerance
    }

    /// The elements that differ.
    pub fn differences(&self) -> &Differences {
        &self.differences
    }

    /// The index along each axis of a row-major `position`.
    pub fn index(&self, mut position: usize) -> Vec<usize> {
        let mut index = self.shapes[0].to_vec();
        for len in index.iter_mut().rev().filter(|len| **len > 0) {
            (*len, position) = (position % *len, position / *len);
        }
        index
    }
}

/// Compares the types, shapes and bits of `a` and `b`, whatever their strides and devices.
///
/// With `ulps`, floats that are at most so far apart count as the same, as do all NaNs. Their
/// differences are still reported. Integers must always be equal.
///
/// ```
/// let (a, b) = ([0.0_f32, 1.0, 2.0], [-0.0_f32, 1.0, 2.0_f32.next_up()]);
/// let exact = samebits::diff(&a[..], &b[..], None)?;
/// assert!(!exact.is_same());
/// assert_eq!((exact.differences().zero_signs, exact.differences().values()), (1, 1));
/// assert!(samebits::diff(&a[..], &b[..], Some(1))?.is_same());
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn diff<'a>(
    a: impl Into<Source<'a>>,
    b: impl Into<Source<'a>>,
    ulps: Option<u64>,
) -> Result<Diff> {
    let (a, b, cpu) = (a.into(), b.into(), Cpu::current());
    let views = [a.view(), b.view()];
    let mut diff =
        Diff::new(views.map(|view| view.dtype()), views.map(|view| view.layout().shape()), ulps)?;
    if !diff.is_comparable() {
        return Ok(diff);
    }
    crate::repeats::check_view("a", views[0])?;
    crate::repeats::check_view("b", views[1])?;
    let copied = a.needs_copying() || b.needs_copying();
    // SAFETY: both views are of host memory, and have one type and shape.
    let are_plainly_equal = || unsafe { loops::have_equal_runs(cpu, views) };
    if copied && a.is_in_host_memory() && b.is_in_host_memory() && are_plainly_equal() {
        return Ok(Diff { done: diff.len, ..diff });
    }
    let (mut own, mut other) = (Vec::new(), Vec::new());
    for positions in a.pieces(copied) {
        let pieces =
            [a.read(cpu, positions.clone(), &mut own)?, b.read(cpu, positions, &mut other)?];
        diff.update(cpu, pieces)?;
    }
    Ok(diff)
}
