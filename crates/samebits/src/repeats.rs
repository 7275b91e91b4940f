//! Refusing to read a broadcast that would take for ever.
//!
//! Memory bounds the work of a call that writes as much as it reads, and reductions count the
//! repeats within a slice without reading them. Nothing else bounds the work of the other calls.

use crate::device::Plan;
use crate::{Error, Result, View};

/// The most reads of elements that a broadcast repeats. One core takes minutes for these.
pub(crate) const MOST_REPEATS: u64 = 1 << 38;

/// `axes` have the lengths of all that is read, and whether each only repeats the others.
#[cold]
fn check(argument: &'static str, axes: impl Iterator<Item = (usize, bool)>) -> Result<()> {
    let (all, distinct) = axes.fold((1_u64, 1_u64), |(all, distinct), (len, repeats)| {
        let own = if repeats { len.min(1) } else { len };
        (all.saturating_mul(len as u64), distinct.saturating_mul(own as u64))
    });
    match all - distinct {
        0..=MOST_REPEATS => Ok(()),
        repeats => Err(Error::TooManyRepeats { argument, repeats }),
    }
}

/// For a call that reads each element of `view`.
#[inline]
pub(crate) fn check_view(argument: &'static str, view: &View) -> Result<()> {
    if view.layout().len() as u64 <= MOST_REPEATS {
        return Ok(());
    }
    check(argument, view.layout().axes().map(|(len, stride)| (len, stride == 0)))
}

#[inline]
pub(crate) fn check_plan(plan: &Plan, inputs: &[(&'static str, &View)]) -> Result<()> {
    match plan {
        Plan::Axes(plan)
            if plan.kept.len().saturating_mul(plan.reduced.len()) as u64 > MOST_REPEATS =>
        {
            let kept = plan.kept.axes().map(|axis| (axis.size, axis.strides[..2] == [0, 0]));
            check(inputs[0].0, kept.chain([(plan.reduced.len(), false)]))
        }
        Plan::Segments(_) | Plan::Sort(_) | Plan::Rows(_) => {
            inputs.iter().try_for_each(|(argument, view)| check_view(argument, view))
        }
        _ => Ok(()),
    }
}
