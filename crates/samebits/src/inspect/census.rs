//! Counting an array's special values.

use samebits_core::Order;

use super::{Code, piece_len};
use crate::cpu::inspect as loops;
use crate::{Cpu, DType, Result};

/// The counts of special values, and the extremes, of an array that arrives in pieces of any order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Census {
    /// The NaNs.
    pub nans: u64,
    /// The infinities of either sign.
    pub infinities: u64,
    /// The elements that are -0.
    pub negative_zeros: u64,
    /// The subnormals of either sign.
    pub subnormals: u64,
    pub(crate) dtype: DType,
    /// The least and the greatest [`Order::key`] of a number. They are crossed until there is one.
    pub(crate) keys: [u64; 2],
}

impl Census {
    /// Of no elements.
    pub fn new(dtype: DType) -> Self {
        Self {
            nans: 0,
            infinities: 0,
            negative_zeros: 0,
            subnormals: 0,
            dtype,
            keys: [u64::MAX, 0],
        }
    }

    /// Takes another piece.
    pub fn update(&mut self, cpu: Cpu, piece: &[u8]) -> Result<()> {
        piece_len(self.dtype, piece)?;
        self.merge(loops::census(cpu, self.dtype, piece));
        Ok(())
    }

    /// The least and the greatest element that is not NaN, if there is any. -0 is less than +0.
    pub fn range(&self) -> Option<[Code; 2]> {
        let order = Order::<u64>::new(self.dtype.encoding());
        let codes = self.keys.map(|key| Code { dtype: self.dtype, bits: order.code(key) });
        self.keys.is_sorted().then_some(codes)
    }

    pub(crate) fn merge(&mut self, other: Self) {
        self.nans += other.nans;
        self.infinities += other.infinities;
        self.negative_zeros += other.negative_zeros;
        self.subnormals += other.subnormals;
        self.keys = [self.keys[0].min(other.keys[0]), self.keys[1].max(other.keys[1])];
    }
}
