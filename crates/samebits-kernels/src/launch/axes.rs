//! From a position in a strided array to byte offsets.

/// The most axes that a kernel walks. More have over 2^40 elements between them.
pub const MAX_AXES: usize = 40;

#[derive(Clone, Copy)]
#[repr(C)]
struct Axis<const N: usize> {
    size: u64,
    /// 2^(63 + ceil(log2 size)) / size, rounded up: multiplying by it divides any index below 2^63.
    reciprocal: u64,
    strides: [i64; N],
}

/// The axes that `N` arrays of one shape share, fastest first.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Axes<const N: usize> {
    len: usize,
    axes: [Axis<N>; MAX_AXES],
}

impl<const N: usize> Axes<N> {
    /// Axes from non-zero sizes and byte strides, or `None` if there are too many.
    pub fn new(axes: impl Iterator<Item = (u64, [i64; N])>) -> Option<Self> {
        let mut table =
            Self { len: 0, axes: [Axis { size: 1, reciprocal: 0, strides: [0; N] }; MAX_AXES] };
        for (size, strides) in axes.filter(|&(size, _)| size > 1) {
            let reciprocal = (1_u128 << (64 + (size - 1).ilog2())).div_ceil(size.into()) as u64;
            *table.axes.get_mut(table.len)? = Axis { size, reciprocal, strides };
            table.len += 1;
        }
        Some(table)
    }

    /// Each array's offset at each of `positions`, which count through the fastest axis first.
    #[inline(always)]
    pub fn offsets<const K: usize>(&self, mut positions: [u64; K]) -> [[i64; N]; K] {
        let mut offsets = [[0_i64; N]; K];
        for index in 0..self.len.min(MAX_AXES) {
            let axis = self.axes[index];
            let mut coordinates = positions;
            if index + 1 < self.len {
                let shift = ((axis.size - 1) | 1).ilog2();
                for k in 0..K {
                    positions[k] = ((u128::from(positions[k]) * u128::from(axis.reciprocal)) >> 64)
                        as u64
                        >> shift;
                    coordinates[k] -= positions[k] * axis.size;
                }
            }
            for k in 0..K {
                offsets[k] = core::array::from_fn(|n| {
                    offsets[k][n] + axis.strides[n] * coordinates[k] as i64
                });
            }
        }
        offsets
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reciprocal_divides_the_largest_positions() {
        for size in [2, 3, 7, 4096, 4097, (1 << 32) - 1, (1 << 32) + 1, (1 << 61) + 1] {
            let axes = Axes::new([(size, [1, 0]), (u64::MAX >> 1, [0, 1])].into_iter()).unwrap();
            let top = (u64::MAX >> 1) / size * size;
            let positions = [0, size - 1, size, top - 1, top, u64::MAX >> 1];
            let expected =
                positions.map(|position| [(position % size) as i64, (position / size) as i64]);
            assert_eq!(axes.offsets(positions), expected, "size {size}");
        }
    }
}
