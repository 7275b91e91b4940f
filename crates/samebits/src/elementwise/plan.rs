//! Checking and planning an elementwise operation.

use std::cmp::Ordering;

use samebits_core::statistic::UNREPRESENTABLE;
use samebits_core::{Cast, Overflow, Pick, Search, Value};

use super::{Elementwise, Operand, Scalar};
use crate::reduce::WholePlan;
use crate::view::common_type;
use crate::walk::{Axis, Walk};
use crate::{DType, Error, Result, View};

#[derive(Clone, Copy)]
pub(crate) enum MapOperation {
    Pick(Pick),
    /// Whether the search finds each element.
    Mark(Search),
    /// Zero for the elements that the search finds.
    Erase(Search),
    Cast(Cast),
}

pub struct MapPlan {
    pub(crate) operation: MapOperation,
    pub(crate) input: DType,
    pub(crate) output: DType,
    /// The output, and then the three inputs. One of those may be the output itself.
    pub(crate) walk: Walk<4>,
    /// The code of each input that is not an array, or not used.
    pub(crate) constants: [Option<u64>; 3],
    /// Whether writing the output could change an input that is yet to be read; see [`MapPlan::stages`].
    pub(crate) overlaps: bool,
    /// A search for input that the output cannot hold. Its own output is the backend's to choose.
    pub(crate) nan_check: Option<WholePlan>,
}

impl MapPlan {
    #[inline]
    pub(crate) fn new(elementwise: &Elementwise, x: &Operand, out: &View) -> Result<Self> {
        let operands = elementwise.operands(x);
        let arrays = operands.map(|(_, operand)| match operand? {
            Operand::Array(view) => Some(view),
            Operand::Out => Some(out),
            Operand::Scalar(_) => None,
        });
        let named =
            operands.iter().zip(arrays).filter_map(|(&(name, _), array)| Some((name, array?)));
        let (input, output) = (common_type(named)?, out.dtype());
        if elementwise
            .output(input)
            .map_or(output.format().is_none(), |expected| expected != output)
        {
            return Err(Error::OutputType { operation: elementwise.name(), input, output });
        }

        let (mut constants, range) = ([None; 3], input.encoding().range());
        for (index, (argument, operand)) in
            operands.into_iter().enumerate().filter(|&(index, _)| arrays[index].is_none())
        {
            let scalar =
                if let Some(&Operand::Scalar(scalar)) = operand { Some(scalar) } else { None };
            constants[index] = Some(
                constant(elementwise, index, scalar, (input, range))
                    .map_err(|value| Error::Scalar { argument, value, dtype: input })?,
            );
        }
        if let [_, (_, Some(&Operand::Scalar(min))), (_, Some(&Operand::Scalar(max)))] = operands
            && min.0.compare(max.0) == Some(Ordering::Greater)
        {
            return Err(Error::CrossedBounds { min, max });
        }

        let mut nan_check = None;
        let operation = match *elementwise {
            Elementwise::Minimum(_) => MapOperation::Pick(Pick::Minimum),
            Elementwise::Maximum(_) | Elementwise::Clamp([_, None]) => {
                MapOperation::Pick(Pick::Maximum)
            }
            Elementwise::Fmin(_) => MapOperation::Pick(Pick::Fmin),
            Elementwise::Fmax(_) => MapOperation::Pick(Pick::Fmax),
            Elementwise::Clamp(_) => MapOperation::Pick(Pick::Clamp),
            Elementwise::Fclamp(_) => MapOperation::Pick(Pick::Fclamp),
            Elementwise::IsNegativeZero => {
                MapOperation::Mark(Search::negative_zero(input.encoding()))
            }
            // Every other bit is kept, but a true `bool` must come out as 1.
            Elementwise::RemoveNegativeZero if input == DType::Bool => {
                MapOperation::Pick(Pick::Minimum)
            }
            Elementwise::RemoveNegativeZero => {
                MapOperation::Erase(Search::negative_zero(input.encoding()))
            }
            Elementwise::Cast(overflow) => {
                let format = output.format().expect("checked above");
                let may_fail = overflow == Overflow::NonFinite
                    && format.nan().is_none()
                    && !out.layout().is_empty();
                let with_nan = input.format().filter(|format| may_fail && format.nan().is_some());
                nan_check = with_nan
                    .zip(arrays[0])
                    .map(|(format, x)| WholePlan::search(Search::nan(format), x, DType::Bool, 0));
                MapOperation::Cast(Cast::new(input.encoding(), format, overflow))
            }
        };
        let walk = broadcast(out, arrays, input)?;
        let overlaps = (0..3)
            .any(|index| arrays[index].is_some_and(|array| clashes(&walk, 1 + index, array, out)));
        Ok(Self { operation, input, output, walk, constants, overlaps, nan_check })
    }

    /// Writes `code` to every element of `out`.
    pub(crate) fn fill(out: &View, code: u64) -> Result<Self> {
        Ok(Self::copy(out.dtype(), broadcast(out, [None; 3], out.dtype())?, Some(code)))
    }

    /// Copies `staged` to `out`. With `checks`, it fails if a result there is a NaN that its type lacks.
    pub(crate) fn between(staged: &View, out: &View, checks: bool) -> Result<Self> {
        let nan_check = checks
            .then(|| WholePlan::search(Search::code(UNREPRESENTABLE), staged, DType::Bool, 0));
        let walk = broadcast(out, [Some(staged), None, None], out.dtype())?;
        Ok(Self { nan_check, ..Self::copy(out.dtype(), walk, None) })
    }

    fn copy(dtype: DType, walk: Walk<4>, constant: Option<u64>) -> Self {
        let (operation, constants) =
            (MapOperation::Erase(Search::NOTHING), [constant, Some(0), Some(0)]);
        Self {
            operation,
            input: dtype,
            output: dtype,
            walk,
            constants,
            overlaps: false,
            nan_check: None,
        }
    }

    /// The bytes that [`MapPlan::stages`] needs.
    pub(crate) fn staging_bytes(&self) -> usize {
        self.walk.len() * self.output.size()
    }

    /// The same work without overlap: computing into `scratch`, and copying that to the output.
    pub(crate) fn stages(&self, scratch: usize) -> [Self; 2] {
        let (size, [out, x, a, b]) = (self.output.size(), self.walk.start);
        let axes = |place: fn(isize, [isize; 4]) -> [isize; 4]| {
            self.walk.axes().scan(size, move |step, axis| {
                let stride = std::mem::replace(step, *step * axis.size) as isize;
                Some(Axis { size: axis.size, strides: place(stride, axis.strides) })
            })
        };
        let compute = Walk::new(
            [scratch, x, a, b],
            sizes(self.output, self.input),
            axes(|scratch, [_, x, a, b]| [scratch, x, a, b]),
        );
        let copy = Walk::new(
            [out, scratch, 0, 0],
            [size; 4],
            axes(|scratch, [out, ..]| [out, scratch, 0, 0]),
        );
        [
            Self { walk: compute, overlaps: false, nan_check: None, ..*self },
            Self::copy(self.output, copy, None),
        ]
    }
}

/// The code for operand number `index`, which is `scalar` or left out. Fails with a scalar that
/// `dtype` cannot hold.
#[inline]
fn constant(
    elementwise: &Elementwise,
    index: usize,
    scalar: Option<Scalar>,
    (dtype, [least, greatest]): (DType, [u64; 2]),
) -> Result<u64, Scalar> {
    let is_bound =
        index > 0 && matches!(elementwise, Elementwise::Clamp(_) | Elementwise::Fclamp(_));
    // The operand that leaves the other as it is.
    let raises = matches!(elementwise, Elementwise::Maximum(_) | Elementwise::Fmax(_))
        || (is_bound && index == 1);
    let (neutral, outward) =
        if raises { (least, Ordering::Less) } else { (greatest, Ordering::Greater) };
    let Some(scalar) = scalar else { return Ok(neutral) };
    let ignores_nan =
        matches!(elementwise, Elementwise::Fmin(_) | Elementwise::Fmax(_) | Elementwise::Fclamp(_));
    // An integer array lets only a clamp's bounds lie beyond its range.
    let cannot_bind = (is_bound || dtype.format().is_some())
        && scalar.0.compare(dtype.encoding().decode(neutral)) == Some(outward);
    match scalar.code(dtype) {
        _ if cannot_bind => Ok(neutral),
        Some(code) => Ok(code),
        None if ignores_nan && scalar.0 == Value::Nan => Ok(neutral),
        None => Err(scalar),
    }
}

fn sizes(output: DType, input: DType) -> [usize; 4] {
    [output.size(), input.size(), input.size(), input.size()]
}

#[inline]
fn broadcast(out: &View, arrays: [Option<&View>; 3], input: DType) -> Result<Walk<4>> {
    let shape = out.layout().shape();
    for own in arrays.into_iter().flatten().map(|array| array.layout().shape()) {
        if own.len() > shape.len()
            || own.iter().rev().zip(shape.iter().rev()).any(|(&own, &len)| own != 1 && own != len)
        {
            return Err(Error::Broadcast { shapes: vec![own.to_vec(), shape.to_vec()] });
        }
    }
    let arrays = [Some(out), arrays[0], arrays[1], arrays[2]];
    let axes = shape.iter().rev().enumerate().map(|(from_end, &size)| Axis {
        size,
        strides: arrays
            .map(|array| array.map_or(0, |array| array.layout().broadcast_stride(from_end))),
    });
    Ok(Walk::new(
        arrays.map(|array| array.map_or(0, View::address)),
        sizes(out.dtype(), input),
        axes,
    ))
}

/// Whether `input`, which is array number `index` of `walk`, may share memory with `out` other than
/// element for element.
fn clashes(walk: &Walk<4>, index: usize, input: &View, out: &View) -> bool {
    let in_step = walk.start[index] == walk.start[0]
        && input.dtype().size() == out.dtype().size()
        && walk.axes().all(|axis| axis.strides[index] == axis.strides[0]);
    !in_step && input.may_overlap(out)
}
