//! Reductions with the caller's own closures.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Mutex, OnceLock};

use samebits_core::Finish;

use super::reduce::RunningSum;
use super::{Cpu, float_environment, memory, pieces};
use crate::{Element, Error, Reduction, Result};

/// The items that are mapped before they are summed.
const BATCH: usize = 2048;
/// The items of a subtree that is worked out without a call.
const LEAVES: usize = 32;
/// The items of a subtree that one thread takes.
const BRANCH: usize = 1 << 13;
/// A closure is taken to cost at least as much as reading this many bytes.
const CALL_BYTES: usize = 16;

impl Cpu {
    /// The exact sum of `transform(item)` over `items`, rounded once to a float `U` or wrapped to an
    /// integer `U`.
    ///
    /// `transform` is called once for each item, in any order and on any thread, in IEEE 754's
    /// default mode. Should it panic, so does this call.
    ///
    /// ```
    /// let errors = [(1e20_f64, 0.0), (0.5, 0.25), (0.0, 1e20)];
    /// let total: f64 = samebits::Cpu::current().transform_sum(&errors, |(a, b)| a - b)?;
    /// assert_eq!(total, 0.25);
    /// # Ok::<(), samebits::Error>(())
    /// ```
    pub fn transform_sum<T: Sync, M: Element, U: Element>(
        self,
        items: &[T],
        transform: impl Fn(&T) -> M + Sync,
    ) -> Result<U> {
        Reduction::Sum.check_output(M::DTYPE, U::DTYPE)?;
        let add = |sum: &mut RunningSum, range: Range<usize>| {
            let mut mapped = Vec::with_capacity(range.len().min(BATCH));
            for batch in items[range].chunks(BATCH) {
                mapped.clear();
                mapped.extend(batch.iter().map(&transform));
                // SAFETY: an element has no padding.
                let bytes = unsafe {
                    memory::bytes(mapped.as_ptr().expose_provenance(), size_of_val(&mapped[..]))
                };
                sum.add(self.simd().level(), M::DTYPE.encoding(), bytes);
            }
        };
        let sum = fold(self, items.len(), size_of::<T>().max(CALL_BYTES), add, |sum, other| {
            sum.exact.merge(&other.exact)
        });
        let finish = Finish {
            output: U::DTYPE.encoding(),
            multiplier: (!items.is_empty()).into(),
            divisor: 1,
        };
        sum.exact
            .finish(&finish)
            .map(samebits_core::from_code)
            .ok_or(Error::NanNotRepresentable { dtype: U::DTYPE })
    }

    /// Reduces `transform(item)` over `items` with `combine`, or gives `None` if there are none.
    ///
    /// The tree depends on the number of items alone: the left operand covers the largest power of
    /// two of them that leaves some for the right. So the result is the same for any thread count,
    /// even if `combine` is only nearly associative, and it need not commute. The closures run as in
    /// [`Cpu::transform_sum`].
    ///
    /// ```
    /// let tree = samebits::Cpu::current().transform_reduce(&[1, 2, 3, 4, 5], i32::to_string, |a, b| format!("({a} {b})"));
    /// assert_eq!(tree.unwrap(), "(((1 2) (3 4)) 5)");
    /// ```
    pub fn transform_reduce<T: Sync, M: Send>(
        self,
        items: &[T],
        transform: impl Fn(&T) -> M + Sync,
        combine: impl Fn(M, M) -> M + Sync,
    ) -> Option<M> {
        let add = |branches: &mut Vec<(usize, M)>, range: Range<usize>| {
            let parts = items.chunks(BRANCH).enumerate().skip(range.start).take(range.len());
            branches.extend(parts.map(|(index, part)| (index, branch(part, &transform, &combine))));
        };
        let bytes = BRANCH.min(items.len()) * size_of::<T>().max(CALL_BYTES);
        let mut branches = fold(self, items.len().div_ceil(BRANCH), bytes, add, Vec::extend);
        branches.sort_unstable_by_key(|&(index, _)| index);
        let (count, mut results) = (branches.len(), branches.into_iter());
        let mut next = || results.next().expect("each is taken once").1;
        (count > 0).then(|| {
            float_environment::with_default(|| tree(0..count, 1, &mut |_| next(), &combine))
        })
    }
}

/// Combines what `leaf` makes of each range of up to `leaves` places, a power of two, from left to right.
fn tree<M>(
    range: Range<usize>,
    leaves: usize,
    leaf: &mut impl FnMut(Range<usize>) -> M,
    combine: &impl Fn(M, M) -> M,
) -> M {
    if range.len() <= leaves {
        return leaf(range);
    }
    let middle = range.start + range.len().next_power_of_two() / 2;
    let left = tree(range.start..middle, leaves, leaf, combine);
    combine(left, tree(middle..range.end, leaves, leaf, combine))
}

fn branch<T, M>(items: &[T], transform: &impl Fn(&T) -> M, combine: &impl Fn(M, M) -> M) -> M {
    /// Pairs up the results of `part` on both halves of `items`.
    macro_rules! doubled {
        ($part:expr) => {
            |items: &[T]| {
                let (left, right) = items.split_at(items.len() / 2);
                combine($part(left), $part(right))
            }
        };
    }
    // A whole subtree is straight code, which the compiler can interleave.
    let two = doubled!(|items: &[T]| transform(&items[0]));
    let four = doubled!(two);
    let eight = doubled!(four);
    let sixteen = doubled!(eight);
    let whole = doubled!(sixteen);
    let mut leaves = |range: Range<usize>| match <&[T; LEAVES]>::try_from(&items[range.clone()]) {
        Ok(items) => whole(items),
        Err(_) => tree(range, 1, &mut |one| transform(&items[one.start]), combine),
    };
    tree(0..items.len(), LEAVES, &mut leaves, combine)
}

/// [`pieces::fold`] for work that may panic, which must not unwind through the pool's threads.
fn fold<S: Default + Send>(
    cpu: Cpu,
    len: usize,
    bytes: usize,
    add: impl Fn(&mut S, Range<usize>) + Sync,
    merge: impl Fn(&mut S, S),
) -> S {
    let panic = OnceLock::<Mutex<Box<dyn Any + Send>>>::new();
    let guarded = |state: &mut S, range| {
        if panic.get().is_none()
            && let Err(payload) = catch_unwind(AssertUnwindSafe(|| add(state, range)))
        {
            let _ = panic.set(payload.into());
        }
    };
    let state = float_environment::with_default(|| {
        pieces::fold(cpu, len, bytes, S::default, guarded, merge)
    });
    match panic.into_inner() {
        Some(payload) => resume_unwind(payload.into_inner().expect("it was never locked")),
        None => state,
    }
}
