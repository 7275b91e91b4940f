//! Folding axes into the fewest and fastest loops, and stepping through those.

use std::ops::Range;

use crate::View;
use crate::layout::PerAxis;

/// One loop over `N` arrays at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis<const N: usize> {
    pub size: usize,
    /// Each array's step, in bytes.
    pub strides: [isize; N],
}

impl<const N: usize> Axis<N> {
    /// Axis `number` of `arrays`, with the length that it has in the first. Any other may be absent.
    #[inline]
    pub fn of<'a>(arrays: [impl Into<Option<&'a View<'a>>>; N], number: usize) -> Self {
        let layouts = arrays.map(|array| array.into().map(View::layout));
        Self {
            size: layouts[0].map_or(0, |layout| layout.shape()[number]),
            strides: layouts.map(|layout| layout.map_or(0, |layout| layout.strides()[number])),
        }
    }
}

/// Visits each index of `N` arrays of one shape once, in the first array's memory order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Walk<const N: usize> {
    /// Each array's address at position 0.
    pub start: [usize; N],
    /// The fastest axis.
    pub inner: Axis<N>,
    /// The other axes, fastest first.
    pub outer: PerAxis<Axis<N>>,
}

/// Moving no others would still cost a small call a `memmove`.
#[inline]
fn take_first<T: Copy>(axes: &mut PerAxis<T>) -> Option<T> {
    if axes.len() > 1 { Some(axes.remove(0)) } else { axes.pop() }
}

impl<const N: usize> Walk<N> {
    /// Folds `axes` of arrays whose index zero is at `start`. Axes of size 1 go, backward ones are
    /// turned, and neighbours that one loop can cover merge. `sizes` are those of the elements.
    #[inline]
    pub fn new(
        mut start: [usize; N],
        sizes: [usize; N],
        axes: impl Iterator<Item = Axis<N>>,
    ) -> Self {
        let adjacent = |size| Axis { size, strides: sizes.map(|size| size as isize) };
        let mut outer = PerAxis::new();
        for axis in axes.filter(|axis| axis.size != 1) {
            if axis.size == 0 {
                return Self { start, inner: adjacent(0), outer: PerAxis::new() };
            }
            outer.push(axis);
        }
        for axis in outer.iter_mut().filter(|axis| axis.strides[0] < 0) {
            start = advance(start, axis.strides, axis.size - 1);
            axis.strides = axis.strides.map(|stride| -stride);
        }
        if outer.len() > 1 {
            outer.sort_unstable_by_key(|axis| axis.strides[0]);
            outer.dedup_by(|slower, faster| {
                let continues = (0..N).all(|n| {
                    faster.strides[n].checked_mul(faster.size as isize) == Some(slower.strides[n])
                });
                if continues {
                    faster.size *= slower.size;
                }
                continues
            });
        }
        let inner = take_first(&mut outer).unwrap_or(adjacent(1));
        Self { start, inner, outer }
    }

    /// Where the lines along `axis` start in `arrays`, which are as for [`Axis::of`].
    #[inline]
    pub fn of_lines<'a>(
        arrays: [impl Into<Option<&'a View<'a>>>; N],
        sizes: [usize; N],
        axis: usize,
    ) -> Self {
        let arrays = arrays.map(Into::into);
        let dimensions = arrays[0].map_or(0, |array| array.layout().shape().len());
        let others = (0..dimensions).filter(|&other| other != axis);
        let start = arrays.map(|array| array.map_or(0, View::address));
        Self::new(start, sizes, others.map(|other| Axis::of(arrays, other)))
    }

    /// The `axes` as they are given, fastest first, without those of size 1.
    pub fn in_order(start: [usize; N], axes: impl Iterator<Item = Axis<N>>) -> Self {
        let mut outer: PerAxis<_> = axes.filter(|axis| axis.size != 1).collect();
        if outer.iter().any(|axis| axis.size == 0) {
            outer = PerAxis::from_slice(&[Axis { size: 0, strides: [0; N] }]);
        }
        let inner = take_first(&mut outer).unwrap_or(Axis { size: 1, strides: [0; N] });
        Self { start, inner, outer }
    }

    /// The number of positions.
    #[inline]
    pub fn len(&self) -> usize {
        self.outer.iter().fold(self.inner.size, |len, axis| len * axis.size)
    }

    /// All axes, fastest first.
    #[inline]
    pub fn axes(&self) -> impl Iterator<Item = Axis<N>> + Clone {
        [self.inner].into_iter().chain(self.outer.iter().copied())
    }

    /// The same positions in one of the arrays.
    #[inline]
    pub fn of(&self, array: usize) -> Walk<1> {
        let own = |axis: &Axis<N>| Axis { size: axis.size, strides: [axis.strides[array]] };
        Walk {
            start: [self.start[array]],
            inner: own(&self.inner),
            outer: self.outer.iter().map(own).collect(),
        }
    }

    /// The number of *strips*: runs along the inner axis that are `width` long, or that end with it.
    pub fn strips(&self, width: usize) -> usize {
        self.inner.size.div_ceil(width) * (self.len() / self.inner.size)
    }

    /// The addresses and the length of one of those.
    pub fn strip(&self, width: usize, number: usize) -> ([usize; N], usize) {
        let across = self.inner.size.div_ceil(width);
        let (first, mut starts) = (number % across * width, self.start);
        let position = number / across * self.inner.size + first;
        self.for_each_run(position..position + 1, |own, _| starts = own);
        (starts, width.min(self.inner.size - first))
    }

    /// Calls `visit(addresses, len)` for each run of `positions` along the inner axis.
    #[inline]
    pub fn for_each_run(&self, positions: Range<usize>, mut visit: impl FnMut([usize; N], usize)) {
        if positions.is_empty() {
            return;
        }
        if self.outer.is_empty() {
            return visit(
                advance(self.start, self.inner.strides, positions.start),
                positions.len(),
            );
        }
        let (mut row, mut skip) =
            (positions.start / self.inner.size, positions.start % self.inner.size);
        let mut row_start = self.start;
        let mut index = PerAxis::new();
        for axis in &self.outer {
            index.push(row % axis.size);
            row_start = advance(row_start, axis.strides, row % axis.size);
            row /= axis.size;
        }
        let (outer, index) = (&self.outer[..], &mut index[..]);
        let mut left = positions.len();
        while left > 0 {
            let len = left.min(self.inner.size - skip);
            visit(advance(row_start, self.inner.strides, skip), len);
            (left, skip) = (left - len, 0);
            for (index, axis) in index.iter_mut().zip(outer) {
                *index += 1;
                if *index < axis.size {
                    row_start = advance(row_start, axis.strides, 1);
                    break;
                }
                *index = 0;
                row_start = advance(row_start, axis.strides.map(|stride| -stride), axis.size - 1);
            }
        }
    }
}

impl Walk<1> {
    /// Whether all positions are adjacent elements of `size` bytes, in order.
    #[inline]
    pub fn is_flat(&self, size: usize) -> bool {
        self.axes()
            .try_fold(size, |step, axis| {
                (axis.strides == [step as isize]).then(|| step * axis.size)
            })
            .is_some()
    }

    /// The address of the first of `positions`, if they are adjacent elements of `size` bytes.
    #[inline]
    pub fn adjacent(&self, size: usize, positions: Range<usize>) -> Option<usize> {
        if self.is_flat(size) {
            return Some(self.start[0] + positions.start * size);
        }
        let mut first = None;
        if self.inner.strides == [size as isize]
            && positions.start % self.inner.size + positions.len() <= self.inner.size
        {
            self.for_each_run(positions, |[address], _| first = Some(address));
        }
        first
    }
}

/// The addresses `steps` strides further on.
#[inline(always)]
pub(crate) fn advance<const N: usize>(
    addresses: [usize; N],
    strides: [isize; N],
    steps: usize,
) -> [usize; N] {
    std::array::from_fn(|n| addresses[n].wrapping_add_signed(strides[n] * steps as isize))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn walk(start: usize, axes: &[(usize, isize)]) -> Walk<1> {
        Walk::new([start], [4], axes.iter().map(|&(size, stride)| Axis { size, strides: [stride] }))
    }

    #[test]
    fn a_transposed_reversed_array_is_one_loop() {
        let folded = walk(1000, &[(3, 4), (1, 999), (5, -12)]);
        assert_eq!(
            folded,
            Walk { start: [952], inner: Axis { size: 15, strides: [4] }, outer: PerAxis::new() }
        );
    }

    #[test]
    fn axes_merge_only_if_they_do_in_every_array() {
        let axes = [Axis { size: 2, strides: [12, 4] }, Axis { size: 3, strides: [4, 8] }];
        let folded = Walk::new([0, 0], [4, 4], axes.into_iter());
        assert_eq!((folded.inner, &folded.outer[..]), (axes[1], &axes[..1]));
    }

    #[test]
    fn runs_cover_any_range_of_positions() {
        let folded = walk(0, &[(2, 1000), (3, 100), (4, 8)]);
        let all: Vec<usize> = (0..24)
            .map(|position| position / 12 * 1000 + position / 4 % 3 * 100 + position % 4 * 8)
            .collect();
        for (start, end) in (0..=24).flat_map(|start| (start..=24).map(move |end| (start, end))) {
            let mut seen = Vec::new();
            folded.for_each_run(start..end, |[address], len| {
                seen.extend((0..len).map(|step| address + 8 * step))
            });
            assert_eq!(seen, all[start..end]);
        }
    }
}
