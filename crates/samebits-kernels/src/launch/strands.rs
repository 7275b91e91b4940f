//! Dealing the elements of strided arrays out to threads.

/// The most axes that a kernel walks. More have over 2^40 elements between them.
pub const MAX_AXES: usize = 40;
/// An axis this long gives each of a warp's loads a run of neighbours, even when cut into strands.
const LONG_AXIS: u64 = 128;

/// One axis of `N` arrays, of two or more elements.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Axis<const N: usize> {
    size: u64,
    /// 2^(63 + ceil(log2 size)) / size, rounded up: multiplying by it divides any index below 2^63.
    reciprocal: u64,
    strides: [i64; N],
}

impl<const N: usize> Axis<N> {
    pub(super) const UNUSED: Self = Self { size: 0, reciprocal: 0, strides: [0; N] };

    pub(super) fn new(size: u64, strides: [i64; N]) -> Self {
        let reciprocal = (1_u128 << (64 + (size - 1).ilog2())).div_ceil(size.into()) as u64;
        Self { size, reciprocal, strides }
    }

    /// Takes this axis's coordinate off `index`, moves `offsets` that far, and returns it. The
    /// slowest axis takes all that is left.
    #[inline(always)]
    pub(super) fn step(&self, index: &mut u64, offsets: &mut [i64; N], is_slowest: bool) -> u64 {
        let mut quotient = 0;
        if !is_slowest {
            quotient = ((u128::from(*index) * u128::from(self.reciprocal)) >> 64) as u64
                >> ((self.size - 1) | 1).ilog2();
        }
        let coordinate = core::mem::replace(index, quotient) - quotient * self.size;
        *offsets = core::array::from_fn(|n| {
            offsets[n].wrapping_add(self.strides[n].wrapping_mul(coordinate as i64))
        });
        coordinate
    }
}

/// The indices of `N` arrays of one shape, cut into *strands*: a few evenly spaced indices along one
/// axis. Finding an index takes a division for each axis, and a thread pays that once a strand.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Strands<const N: usize> {
    count: u64,
    /// The axis that strands run along, its full size, and their spacing on it.
    along: usize,
    along_size: u64,
    spacing: u64,
    /// Each array's bytes between a strand's members.
    steps: [i64; N],
    len: usize,
    axes: [Axis<N>; MAX_AXES],
}

/// Some evenly spaced elements of `N` arrays.
#[derive(Clone, Copy)]
pub struct Strand<const N: usize> {
    offsets: [i64; N],
    steps: [i64; N],
    spacing: u64,
    /// The distance from the first member to the end of the axis.
    room: u64,
}

impl<const N: usize> Strands<N> {
    /// Strands of up to `members` indices, from the sizes and byte strides of one or more non-empty
    /// axes, fastest first. `None` if there are too many axes.
    pub fn new(
        axes: impl Iterator<Item = (u64, [i64; N])> + Clone,
        members: usize,
    ) -> Option<Self> {
        let long_or_longest = |&(index, (size, _)): &(usize, (u64, _))| {
            (size.min(LONG_AXIS), core::cmp::Reverse(index))
        };
        let (along, (along_size, strides)) =
            axes.clone().enumerate().max_by_key(long_or_longest)?;
        let spacing = along_size.div_ceil(members as u64).max(2);
        let mut strands = Self {
            count: 1,
            along,
            along_size,
            spacing,
            steps: strides.map(|stride| stride.wrapping_mul(spacing as i64)),
            len: 0,
            axes: [Axis::UNUSED; MAX_AXES],
        };
        for (index, (size, strides)) in
            axes.enumerate().filter(|&(index, (size, _))| size > 1 || index == along)
        {
            let size = if index == along { spacing } else { size };
            if index == along {
                strands.along = strands.len;
            }
            *strands.axes.get_mut(strands.len)? = Axis::new(size, strides);
            strands.len += 1;
            strands.count *= size;
        }
        Some(strands)
    }

    /// The number of strands. Neighbouring ones start at neighbours on the fastest axis.
    #[inline(always)]
    pub fn count(&self) -> u64 {
        self.count
    }

    /// Strand number `index`.
    #[inline(always)]
    pub fn get(&self, mut index: u64) -> Strand<N> {
        let mut strand = Strand {
            offsets: [0; N],
            steps: self.steps,
            spacing: self.spacing,
            room: self.along_size,
        };
        for position in 0..self.len.min(MAX_AXES) {
            let coordinate =
                self.axes[position].step(&mut index, &mut strand.offsets, position + 1 == self.len);
            if position == self.along {
                strand.room -= coordinate;
            }
        }
        strand
    }
}

impl<const N: usize> Strand<N> {
    /// Whether the strand has a member number `member`.
    #[inline(always)]
    pub fn has(&self, member: usize) -> bool {
        member as u64 * self.spacing < self.room
    }

    /// The offset in bytes of `member` in array number `array`.
    #[inline(always)]
    pub fn offset(&self, member: usize, array: usize) -> i64 {
        self.offsets[array] + member as i64 * self.steps[array]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reciprocal_divides_the_largest_indices() {
        for size in [2, 3, 7, 4096, 4097, (1 << 32) - 1, (1 << 32) + 1, (1 << 61) + 1] {
            let rows = (u64::MAX >> 1) / size;
            let strands = Strands::new([(size, [1, 0]), (rows, [0, 1])].into_iter(), 1).unwrap();
            for index in
                [0, size - 1, size, (rows - 1) * size - 1, (rows - 1) * size, rows * size - 1]
            {
                assert_eq!(
                    strands.get(index).offsets,
                    [(index % size) as i64, (index / size) as i64],
                    "size {size}"
                );
            }
        }
    }
}
