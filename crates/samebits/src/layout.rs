//! Where an array's elements lie, relative to the first.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Error, Result};

/// One value for each axis.
pub(crate) type PerAxis<T> = SmallVec<[T; 4]>;

/// The number of `axis` among `dimensions`, where a negative one counts from the end.
#[inline]
pub(crate) fn axis_index(axis: isize, dimensions: usize) -> Result<usize> {
    let index = if axis < 0 { dimensions.wrapping_add_signed(axis) } else { axis as usize };
    if index < dimensions { Ok(index) } else { Err(Error::Axis { axis, dimensions }) }
}

/// A shape or strides as every message prints them, which is as Python does.
pub(crate) fn tuple(items: &[impl ToString]) -> String {
    let items: Vec<_> = items.iter().map(ToString::to_string).collect();
    format!("({}{})", items.join(", "), if items.len() == 1 { "," } else { "" })
}

/// A shape with a stride in bytes for each axis. Its element count and its span fit in an `isize`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Layout {
    shape: PerAxis<usize>,
    strides: PerAxis<isize>,
    len: usize,
}

impl Layout {
    /// A layout with any strides: negative, zero or overlapping.
    pub fn new(shape: &[usize], strides: &[isize]) -> Result<Self> {
        let mut layout = Self {
            shape: PerAxis::from_slice(shape),
            strides: PerAxis::from_slice(strides),
            len: 0,
        };
        if shape.len() != strides.len() {
            return Err(layout.error("does not have one stride for each axis"));
        }
        if !shape.contains(&0) {
            layout.len =
                layout.checked_len().ok_or_else(|| layout.error("is too large to address"))?;
        }
        Ok(layout)
    }

    /// Row-major order without gaps, for elements of `size` bytes.
    pub fn contiguous(shape: &[usize], size: usize) -> Result<Self> {
        let mut strides = PerAxis::from_elem(0, shape.len());
        let mut step = size;
        for (stride, &len) in strides.iter_mut().zip(shape).rev() {
            *stride = step.try_into().unwrap_or(isize::MAX);
            step = step.saturating_mul(len.max(1));
        }
        Self::new(shape, &strides)
    }

    /// The same shape without gaps, for elements of `size` bytes, with the axes in the same order in
    /// memory. An elementwise result in this layout is the quickest to compute.
    pub fn compact(&self, size: usize) -> Result<Self> {
        if self.axes().any(|(len, stride)| len > 1 && stride == 0)
            || self
                .strides
                .is_sorted_by(|outer, inner| outer.unsigned_abs() >= inner.unsigned_abs())
        {
            return Self::contiguous(&self.shape, size);
        }
        let mut order: PerAxis<usize> = (0..self.shape.len()).collect();
        order.sort_by_key(|&axis| std::cmp::Reverse(self.strides[axis].unsigned_abs()));
        let sorted = Self::contiguous(
            &order.iter().map(|&axis| self.shape[axis]).collect::<PerAxis<_>>(),
            size,
        )?;
        let mut strides = self.strides.clone();
        order.iter().zip(sorted.strides).for_each(|(&axis, stride)| strides[axis] = stride);
        Self::new(&self.shape, &strides)
    }

    /// The layout of a slice, which cannot be too large.
    #[inline]
    pub(crate) fn vector(len: usize, size: usize) -> Self {
        Self {
            shape: PerAxis::from_slice(&[len]),
            strides: PerAxis::from_slice(&[size as isize]),
            len,
        }
    }

    /// The same but for one axis, which reaches no further than before.
    pub(crate) fn with_axis(&self, axis: usize, len: usize, stride: isize) -> Self {
        let mut changed = self.clone();
        (changed.shape[axis], changed.strides[axis]) = (len, stride);
        changed.len = self.len.checked_div(self.shape[axis]).unwrap_or(0) * len;
        changed
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The bytes from one element to the next along each axis.
    pub fn strides(&self) -> &[isize] {
        &self.strides
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> + '_ {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// The stride of the axis that is `from_end` before the last, once this is broadcast.
    #[inline]
    pub(crate) fn broadcast_stride(&self, from_end: usize) -> isize {
        self.axes().nth_back(from_end).filter(|&(len, _)| len != 1).map_or(0, |(_, stride)| stride)
    }

    fn checked_len(&self) -> Option<usize> {
        // The span starts with room for the widest element.
        let (mut len, mut span) = (1_isize, 8_isize);
        for (size, stride) in self.axes() {
            let size = isize::try_from(size).ok()?;
            len = len.checked_mul(size)?;
            span = span.checked_add(stride.checked_mul(size - 1)?.checked_abs()?)?;
        }
        Some(len as usize)
    }

    /// The offsets from the lowest byte to past the highest, for elements of `size` bytes.
    pub(crate) fn span(&self, size: usize) -> Range<isize> {
        if self.is_empty() {
            return 0..0;
        }
        let reaches = self.axes().map(|(len, stride)| (len as isize - 1) * stride);
        reaches.fold(0..size as isize, |span, reach| {
            span.start + reach.min(0)..span.end + reach.max(0)
        })
    }

    /// Whether this is row-major order without gaps.
    pub(crate) fn is_contiguous(&self, size: usize) -> bool {
        let mut axes = self.axes().rev().filter(|&(len, _)| len > 1);
        self.is_empty()
            || axes
                .try_fold(size, |step, (len, stride)| (stride == step as isize).then(|| step * len))
                .is_some()
    }

    /// Whether each axis steps past everything that the faster ones reach, so that no two elements
    /// share a byte.
    pub(crate) fn is_nested(&self, size: usize) -> bool {
        if self.len <= 1 {
            return true;
        }
        let mut axes: PerAxis<_> = self
            .axes()
            .filter(|&(len, _)| len > 1)
            .map(|(len, stride)| (stride.unsigned_abs(), len))
            .collect();
        axes.sort_unstable();
        axes.into_iter()
            .try_fold(size, |reach, (step, len)| (step >= reach).then(|| reach + step * (len - 1)))
            .is_some()
    }

    pub(crate) fn error(&self, problem: &'static str) -> Error {
        Error::Layout { shape: self.shape.to_vec(), strides: self.strides.to_vec(), problem }
    }
}
