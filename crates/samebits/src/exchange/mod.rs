//! What an all-reduce computes, whatever moves its bytes.

mod failure;

use std::fmt;
use std::time::Duration;

pub use failure::Failure;
pub(crate) use failure::Ranks;
use samebits_core::collective::{Exchange, MAX_RANKS};

use crate::{DType, Device, Error, ReduceOptions, Reduction, Result, View, ViewMut};

const OPERATIONS: [Reduction; 4] =
    [Reduction::Sum, Reduction::Mean, Reduction::Min, Reduction::Max];
/// A header holds the length, and above that the type and the operation.
const LEN_BITS: u32 = 54;
const DTYPE_BITS: u32 = 6;
/// How often a CPU that waits for other ranks asks whether to give up.
pub(crate) const BETWEEN_INTERRUPT_CHECKS: Duration = Duration::from_millis(50);

/// An all-reduce, as far as its ranks must agree on it.
///
/// A communicator makes these itself. With another transport, exchange the [headers](Self::header),
/// [check](Self::check) them, stack the ranks' arrays and [reduce](Self::reduce) those.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    operation: Reduction,
    dtype: DType,
    len: u64,
}

impl Collective {
    /// The sum, mean, minimum or maximum of `len` elements. Only floats have a mean.
    pub fn new(operation: Reduction, dtype: DType, len: usize) -> Result<Self> {
        Self::operation_named(operation.name())?;
        if operation == Reduction::Mean && dtype.format().is_none() {
            return Err(Error::InputType { operation: "an all-reduce's mean", input: dtype });
        }
        if len as u64 >> LEN_BITS != 0 {
            let problem =
                format!("x has {len} elements, and an all-reduce takes fewer than 2^{LEN_BITS}");
            return Err(Error::Shapes { problem });
        }
        Ok(Self { operation, dtype, len: len as u64 })
    }

    /// The operation `"sum"`, `"mean"`, `"min"` or `"max"`.
    pub fn operation_named(name: &str) -> Result<Reduction> {
        OPERATIONS.into_iter().find(|known| known.name() == name).ok_or_else(|| Error::Setting {
            setting: "op",
            value: name.into(),
            allowed: format!("one of {}", OPERATIONS.map(Reduction::name).join(", ")),
        })
    }

    /// All of it in one word, which is below 2^63. Ranks must run the same release.
    pub fn header(self) -> u64 {
        let operation = OPERATIONS.iter().take_while(|&&known| known != self.operation).count();
        ((operation as u64) << DTYPE_BITS | self.dtype as u64) << LEN_BITS | self.len
    }

    pub(crate) fn of_header(header: u64) -> Option<Self> {
        let kind = (header >> LEN_BITS) as usize;
        Some(Self {
            operation: *OPERATIONS.get(kind >> DTYPE_BITS)?,
            dtype: *DType::ALL.get(kind % (1 << DTYPE_BITS))?,
            len: header % (1 << LEN_BITS),
        })
    }

    /// Checks that all ranks' `headers` are equal.
    pub fn check(headers: &[u64]) -> Result<()> {
        let Some(other) = headers.iter().position(|&header| Some(&header) != headers.first())
        else {
            return Ok(());
        };
        Err(Error::Collective(Failure::of_headers([(0, headers[0]), (other, headers[other])])))
    }

    /// Reduces the first axis of `stacked`, which has a row for each rank, to `out`, of that type.
    pub fn reduce(
        self,
        device: &(impl Device + ?Sized),
        stacked: &View,
        out: &mut ViewMut,
    ) -> Result<()> {
        device.reduce_with(self.reduction(), stacked, &ReduceOptions::along(&[0]), out)
    }

    pub(crate) fn reduction(self) -> Reduction {
        self.operation.within(self.dtype)
    }

    pub(crate) fn dtype(self) -> DType {
        self.dtype
    }
}

impl fmt::Display for Collective {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the {} of {} {}", self.operation.name(), self.len, self.dtype)
    }
}

/// One rank's side of an all-reduce. The arrays are aligned, without gaps, and the same or apart.
pub struct ExchangePlan {
    pub(crate) exchange: Exchange,
    pub(crate) collective: Collective,
    pub(crate) input: usize,
    pub(crate) output: usize,
    /// On a CPU these are evenly spaced in one allocation.
    pub(crate) workspaces: [u64; MAX_RANKS],
    /// Tells a CPU that waits to give up.
    pub(crate) is_interrupted: fn() -> bool,
}
