//! What is counted and kept of the elements that differ.

use std::cmp::Reverse;

/// Two elements that differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Difference {
    /// Their place in row-major order.
    pub position: usize,
    /// Their bits.
    pub codes: [u64; 2],
    /// The steps through the type's values from one to the other, unless one is NaN. The zeros are
    /// one value, and infinity is one step past the largest.
    pub ulps: Option<u64>,
}

/// The differences between two arrays of one type and shape.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Differences {
    /// The pairs of +0 and -0.
    pub zero_signs: u64,
    /// The pairs of NaNs with different bits.
    pub nan_bits: u64,
    /// The pairs of a NaN and a number.
    pub nan_against_number: u64,
    /// The pairs of different numbers, by their distance; see [`Differences::BUCKETS`].
    pub histogram: [u64; 8],
    /// The pairs that the tolerance does not excuse. Without one, that is all that differ.
    pub beyond_tolerance: u64,
    /// The first pair that differs.
    pub first: Option<Difference>,
    /// The first that the tolerance does not excuse.
    pub first_beyond_tolerance: Option<Difference>,
    /// The first of the pairs of different numbers that are farthest apart.
    pub largest: Option<Difference>,
}

impl Differences {
    /// The least and the greatest ulps of each count of the histogram.
    pub const BUCKETS: [[u64; 2]; 8] = [
        [1, 1],
        [2, 2],
        [3, 4],
        [5, 16],
        [17, 256],
        [257, 1 << 16],
        [(1 << 16) + 1, 1 << 32],
        [(1 << 32) + 1, u64::MAX],
    ];

    /// The pairs of different numbers.
    pub fn values(&self) -> u64 {
        self.histogram.iter().sum()
    }

    /// All pairs that differ.
    pub fn count(&self) -> u64 {
        self.zero_signs + self.nan_bits + self.nan_against_number + self.values()
    }

    /// Adds those of other positions, earlier or later.
    pub(crate) fn merge(&mut self, other: Self) {
        self.zero_signs += other.zero_signs;
        self.nan_bits += other.nan_bits;
        self.nan_against_number += other.nan_against_number;
        self.beyond_tolerance += other.beyond_tolerance;
        self.histogram.iter_mut().zip(other.histogram).for_each(|(own, other)| *own += other);
        let earlier = |pair: [Option<Difference>; 2]| {
            pair.into_iter().flatten().min_by_key(|difference| difference.position)
        };
        self.first = earlier([self.first, other.first]);
        self.first_beyond_tolerance =
            earlier([self.first_beyond_tolerance, other.first_beyond_tolerance]);
        let largest = [self.largest, other.largest].into_iter().flatten();
        self.largest =
            largest.max_by_key(|difference| (difference.ulps, Reverse(difference.position)));
    }
}
