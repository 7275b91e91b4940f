//! Checking and planning a reduction over any axes.

use samebits_core::statistic::{Formula, Record, Terms, Totals};
use samebits_core::{Encoding, Ranking, Rule, Value, Wrapping};
use samebits_kernels::launch::axes::Sink;

use super::{Gives, Method, Precision, ReduceOptions, Reduction, Task, WholePlan, check_indices};
use crate::device::{self, Backend, Named, Plan};
use crate::elementwise::MapPlan;
use crate::layout::PerAxis;
use crate::view::common_type;
use crate::walk::{Axis, Walk};
use crate::{DType, Error, Result, Scalar, View, broadcast_shapes};

/// One or more results, each from a *slice* of one or more elements.
pub struct AxesPlan {
    pub(crate) task: Task,
    pub(crate) input: DType,
    /// The bytes of a result or a record.
    pub(crate) output_size: usize,
    /// The start of each slice in the input and in the second input, and its output. Without a
    /// second input, the first takes its place, or in a search for an index, that index.
    pub(crate) kept: Walk<3>,
    /// The offsets of a slice's elements from its start, without the repeats of a broadcast.
    pub(crate) reduced: Walk<2>,
    /// Whether GPU blocks may share a slice, which takes the room of the workspace.
    pub(crate) may_split: bool,
}

impl AxesPlan {
    /// Whether the second input is the first.
    pub(crate) fn has_one_input(&self) -> bool {
        self.kept.start[0] == self.kept.start[1]
            && self.kept.axes().all(|axis| axis.strides[0] == axis.strides[1])
            && self.reduced.axes().all(|axis| axis.strides[0] == axis.strides[1])
    }

    /// Whether the elements of neighbouring slices lie closer than those of one.
    pub(crate) fn has_columns(&self) -> bool {
        self.kept.len() > 1
            && (self.reduced.len() == 1
                || self.kept.inner.strides[0] < self.reduced.inner.strides[0])
    }
}

/// One axis of the inputs.
#[derive(Clone, Copy)]
struct InputAxis {
    size: usize,
    strides: [isize; 2],
    is_reduced: bool,
}

/// A reduction whose inputs and axes are checked.
pub(crate) struct Request<'a> {
    name: &'static str,
    reduction: Reduction,
    options: &'a ReduceOptions<'a>,
    x: &'a View<'a>,
    second_address: usize,
    axes: PerAxis<InputAxis>,
}

impl<'a> Request<'a> {
    #[inline]
    pub fn new(
        reduction: Reduction,
        x: &'a View<'a>,
        options: &'a ReduceOptions<'a>,
    ) -> Result<Self> {
        let axes = x.layout().axes().zip(options.reduced(x.layout().shape().len())?);
        let mut axes: PerAxis<_> = axes
            .map(|((size, stride), is_reduced)| InputAxis {
                size,
                strides: [stride; 2],
                is_reduced,
            })
            .collect();
        let mut second_address = x.address();
        if reduction.gives() == Gives::Index {
            let mut step = 1_isize;
            for axis in axes.iter_mut().rev() {
                axis.strides[1] = if axis.is_reduced && axis.strides[0] != 0 { step } else { 0 };
                step = step.saturating_mul(if axis.is_reduced { axis.size as isize } else { 1 });
            }
            second_address = 0;
        }
        Ok(Self { name: reduction.name(), reduction, options, x, second_address, axes })
    }

    pub fn vecdot(
        a: &'a View<'a>,
        b: &'a View<'a>,
        options: &'a ReduceOptions<'a>,
    ) -> Result<Self> {
        common_type([("a", a), ("b", b)])?;
        let shape = broadcast_shapes([a, b].into_iter().map(|view| view.layout().shape()))?;
        let shape = shape.as_ref();
        crate::Layout::contiguous(shape, 0)?;
        // The walk follows the first input's memory, so that is the one with the most of it.
        let mut inputs = [a, b];
        inputs.sort_by_key(|view| std::cmp::Reverse(view.addresses().len()));
        let axes =
            options.reduced(shape.len())?.into_iter().enumerate().map(|(axis, is_reduced)| {
                InputAxis {
                    size: shape[axis],
                    strides: inputs
                        .map(|view| view.layout().broadcast_stride(shape.len() - 1 - axis)),
                    is_reduced,
                }
            });
        let (reduction, second_address) = (Reduction::SumOfSquares, inputs[1].address());
        Ok(Self {
            name: "vecdot",
            reduction,
            options,
            x: inputs[0],
            second_address,
            axes: axes.collect(),
        })
    }

    /// # Safety
    ///
    /// This must be made from `inputs`, and `out` must be that of a `ViewMut`.
    #[inline]
    pub unsafe fn run(
        &self,
        backend: &(impl Backend + ?Sized),
        inputs: &[Named],
        out: &View,
    ) -> Result<()> {
        self.check_shape(out.layout().shape())?;
        // SAFETY: the plans are made from these views, as the caller promises.
        unsafe {
            match self.whole(out) {
                Some(plan) => device::run(backend, &Plan::Whole(plan?), inputs, &[("out", out)]),
                None => device::run_rounding(backend, inputs, out, |out| self.plan(out)),
            }
        }
    }

    /// Checks that `shape` is that of the results.
    #[inline]
    pub fn check_shape(&self, shape: &[usize]) -> Result<()> {
        let expected = self.axes.iter().filter(|axis| !axis.is_reduced || self.options.keepdims);
        let expected = expected.map(|axis| if axis.is_reduced { 1 } else { axis.size });
        if !expected.clone().eq(shape.iter().copied()) {
            return Err(Error::OutputShape {
                expected: expected.collect(),
                actual: shape.to_vec(),
            });
        }
        Ok(())
    }

    /// The elements in a slice, with repeats.
    #[inline]
    pub fn slice_len(&self) -> usize {
        self.axes
            .iter()
            .filter(|axis| axis.is_reduced)
            .fold(1, |len, axis| len.saturating_mul(axis.size))
    }

    /// The plan for one result of the whole array, where that has a way of its own.
    #[inline]
    fn whole(&self, out: &View) -> Option<Result<WholePlan>> {
        let ReduceOptions { initial, correction, .. } = self.options;
        let has_nan = self.x.dtype().format().is_some_and(|format| format.nan().is_some());
        let reduction = if has_nan { self.reduction } else { self.reduction.keeping_nan() };
        let applies =
            matches!(reduction, Reduction::Sum | Reduction::Mean | Reduction::Min | Reduction::Max)
                && out.layout().len() == 1
                && !self.x.layout().is_empty()
                && initial.is_none()
                && *correction == 0.0;
        applies.then(|| {
            self.check_output(out.dtype()).map(|()| WholePlan::new(reduction, self.x, out))
        })
    }

    #[inline]
    fn check_output(&self, output: DType) -> Result<()> {
        let input = self.x.dtype();
        if self.reduction.gives() == Gives::Index {
            return check_indices(self.name, input, output, self.slice_len());
        }
        self.reduction.check_output_of(self.name, input, output)
    }

    /// The plan that writes `out`, which has the checked shape and is apart from the inputs. A NaN
    /// that the output lacks becomes `UNREPRESENTABLE`.
    pub fn plan(&self, out: &View) -> Result<Plan> {
        let (input, output, len) = (self.x.dtype(), out.dtype(), self.slice_len());
        self.check_output(output)?;
        let (kept, reduced) = self.walks(out, output.size());
        let count = reduced.len();
        let task = self.task(output, count as u64, len.checked_div(count).unwrap_or(1) as u64)?;
        if len == 0 {
            return Ok(Plan::Map(MapPlan::fill(out, self.of_nothing(task, output)?)?));
        }
        if out.layout().is_empty() {
            return Ok(Plan::Map(MapPlan::fill(out, 0)?));
        }
        Ok(Plan::Axes(AxesPlan {
            task,
            input,
            output_size: output.size(),
            kept,
            reduced,
            may_split: true,
        }))
    }

    /// The plan that adds each slice to a record, unless there is nothing to add. `records` has the
    /// checked shape, and a record at each element.
    pub fn accumulation(&self, records: &View) -> Option<AxesPlan> {
        let (input, len) = (self.x.dtype(), self.slice_len());
        let output_size = 8 * Record::words(input.encoding());
        (!self.x.layout().is_empty()).then(|| {
            let (kept, reduced) = self.walks(records, output_size);
            let plain = Formula::new(
                Terms::Values,
                input.encoding(),
                DType::F64.encoding(),
                reduced.len() as u64,
            );
            let formula = Formula { repeats: (len / reduced.len()) as u64, ..plain };
            let task = Task::Statistic { formula, precision: Precision::Fine, sink: Sink::Record };
            AxesPlan { task, input, output_size, kept, reduced, may_split: true }
        })
    }

    fn walks(&self, out: &View, output_size: usize) -> (Walk<3>, Walk<2>) {
        let size = self.x.dtype().size();
        // Without results, the lengths of the reduced axes need not have a product.
        let is_walked = |axis: &&InputAxis| {
            axis.is_reduced
                && (axis.size == 0 || (axis.strides != [0; 2] && !out.layout().is_empty()))
        };
        let reduced = self
            .axes
            .iter()
            .filter(is_walked)
            .map(|axis| Axis { size: axis.size, strides: axis.strides });
        let mut reduced = Walk::new([self.x.address(), self.second_address], [size; 2], reduced);
        let [first, second] = std::mem::take(&mut reduced.start);
        let in_output = self.axes.iter().filter(|axis| !axis.is_reduced || self.options.keepdims);
        let kept = in_output.zip(out.layout().strides()).filter(|(axis, _)| !axis.is_reduced).map(
            |(axis, &stride)| Axis {
                size: axis.size,
                strides: [axis.strides[0], axis.strides[1], stride],
            },
        );
        (Walk::new([first, second, out.address()], [size, size, output_size], kept), reduced)
    }

    /// For slices of `count` elements that each count `repeats` times.
    fn task(&self, output: DType, count: u64, repeats: u64) -> Result<Task> {
        use Reduction::*;
        let (input, &ReduceOptions { initial, correction, determinism, .. }) =
            (self.x.dtype(), self.options);
        let (reduction, skips_nan) =
            (self.reduction.keeping_nan(), self.reduction != self.reduction.keeping_nan());
        for (option, is_misplaced) in [
            ("initial", initial.is_some() && !matches!(reduction, Sum | Min | Max)),
            ("correction", correction != 0.0 && !matches!(reduction, Var | Std)),
        ] {
            if is_misplaced {
                return Err(Error::Option { operation: self.name, option });
            }
        }
        let initial_in = |dtype: DType| {
            let refused = |value| Error::Scalar { argument: "initial", value, dtype };
            initial.map(|value| value.code(dtype).ok_or(refused(value))).transpose()
        };
        let terms = match reduction {
            SumOfSquares | Norm => Terms::Products,
            Var | Std => Terms::Deviations,
            _ => Terms::Values,
        };
        let repeats = if reduction == Mean || count == 0 { 1 } else { repeats };
        let is_plain = repeats == 1 && initial.is_none();
        let (precision, sink) =
            match Method::choose(reduction, input, output, is_plain, determinism) {
                Method::Ranks => {
                    let rule =
                        Rule { greatest: matches!(reduction, Max | ArgMax), nan_wins: !skips_nan };
                    let ranking = Ranking::new(input.encoding(), rule);
                    return Ok(match reduction {
                        ArgMin | ArgMax => Task::BestIndex { ranking },
                        _ => Task::Best {
                            ranking,
                            initial: initial_in(input)?
                                .map_or(0, |code| rank_of(&ranking, input, code)),
                        },
                    });
                }
                Method::Wrapping => {
                    let wrapping =
                        Wrapping::new(input.encoding(), repeats, initial_in(output)?.unwrap_or(0));
                    return Ok(Task::Wrapping { wrapping, terms });
                }
                Method::Certified(precision) => (precision, Sink::Sure),
                Method::Estimated => (Precision::Rough, Sink::Guess),
            };

        let initial = initial
            .map(exact_term)
            .transpose()?
            .filter(|&value| !(skips_nan && value == Value::Nan));
        let plain = Formula::new(terms, input.encoding(), output.encoding(), count);
        let formula = Formula {
            repeats,
            skips_nan: skips_nan && input.format().is_some(),
            averages: reduction == Mean,
            takes_root: matches!(reduction, Norm | Std),
            has_initial: initial.is_some(),
            initial: initial.unwrap_or(plain.initial),
            correction,
            ..plain
        };
        if correction != 0.0 && formula.scaled_degrees().is_none() {
            return Err(Error::Correction { correction });
        }
        Ok(Task::Statistic { formula, precision, sink })
    }

    /// The result for an empty slice.
    fn of_nothing(&self, task: Task, output: DType) -> Result<u64> {
        match task {
            Task::Wrapping { wrapping, .. } => Ok(wrapping.code(0) & output.encoding().used_bits()),
            Task::Statistic { formula, .. } => {
                Ok(Totals::in_limbs(&formula, &mut vec![0; formula.limbs()]).code(&formula))
            }
            _ => self
                .options
                .initial
                .and_then(|value| value.code(output))
                .ok_or(Error::Empty { operation: self.name }),
        }
    }
}

fn rank_of(ranking: &Ranking, dtype: DType, code: u64) -> u64 {
    match dtype.size() {
        1 => ranking.rank::<u8, _>(code as u8).into(),
        2 => ranking.rank::<u16, _>(code as u16).into(),
        4 => ranking.rank::<u32, _>(code as u32).into(),
        _ => ranking.rank::<u64, _>(code),
    }
}

/// The value of `initial`, which an `f64` or a 64-bit integer must hold.
fn exact_term(initial: Scalar) -> Result<Value> {
    let held = [DType::F64, DType::I64, DType::U64].into_iter().find_map(|dtype| {
        let value = Encoding::decode(dtype.encoding(), initial.code(dtype)?);
        value.compare(initial.value()).is_none_or(|order| order.is_eq()).then_some(value)
    });
    held.ok_or(Error::Scalar { argument: "initial", value: initial, dtype: DType::F64 })
}
