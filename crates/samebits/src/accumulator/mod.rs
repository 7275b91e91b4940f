//! Sums that are kept unrounded, so that they can be merged in any order.

mod all_reduce;
mod bytes;

use samebits_core::statistic::Record;
use samebits_kernels::launch::records::Action;

use crate::device::{self, Plan};
use crate::reduce::Request;
use crate::walk::{Axis, Walk};
use crate::{DType, Device, Error, Layout, ReduceOptions, Reduction, Result, View, ViewMut};

/// The most terms in one sum.
const MAX_COUNT: u64 = i64::MAX as u64;

/// An array of exact sums, each with its count and what it knows of NaN, infinity and -0.
///
/// However the terms are divided between calls, accumulators and devices, the results have the
/// bits of one sum over them all. The sums are in `W`: host memory or, from
/// [`Gpu::upload_accumulator`](crate::cuda::Gpu::upload_accumulator), a GPU's.
///
/// ```
/// use samebits::{Accumulator, Cpu, DType};
///
/// let (cpu, mut total) = (Cpu::current(), [0.0_f32]);
/// let mut parts = [Accumulator::new(DType::F32, &[])?, Accumulator::new(DType::F32, &[])?];
/// parts[0].add(&cpu, &[1e30_f32, 1.0][..].into(), None)?;
/// parts[1].add(&cpu, &[-1e30_f32][..].into(), None)?;
///
/// let mut merged = Accumulator::from_bytes(&parts[0].to_bytes()?)?;
/// merged.merge(&cpu, &parts[1])?;
/// merged.sum(&cpu, &mut samebits::ViewMut::from(&mut total[..]).reshape(&[])?)?;
/// assert_eq!(total, [1.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Accumulator<W = Vec<i64>> {
    dtype: DType,
    /// Of the records, in row-major order.
    layout: Layout,
    /// The terms that calls have added to each sum. Replays of a CUDA graph add more.
    count: u64,
    words: W,
}

/// Memory for an [`Accumulator`]: a vector of `i64`.
pub trait Words {
    /// Lets `work` read it.
    fn read<R>(&self, work: impl FnOnce(View) -> R) -> R;
    /// Lets `work` write it.
    fn write<R>(&mut self, work: impl FnOnce(ViewMut) -> R) -> R;
}

impl Words for Vec<i64> {
    fn read<R>(&self, work: impl FnOnce(View) -> R) -> R {
        work(self[..].into())
    }

    fn write<R>(&mut self, work: impl FnOnce(ViewMut) -> R) -> R {
        work((&mut self[..]).into())
    }
}

impl Accumulator {
    /// Sums of no terms, for elements of `dtype`.
    pub fn new(dtype: DType, shape: &[usize]) -> Result<Self> {
        let words = Record::words(dtype.encoding());
        let layout = Layout::contiguous(shape, 8 * words)?;
        let zeros = crate::cpu::zeros(layout.len() * words)?;
        Ok(Self { dtype, layout, count: 0, words: zeros })
    }
}

impl<W> Accumulator<W> {
    /// The type of the terms.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape of the array of sums.
    pub fn shape(&self) -> &[usize] {
        self.layout.shape()
    }

    /// Whether no term has been added.
    pub fn has_no_terms(&self) -> bool {
        self.count == 0
    }

    /// The memory that holds the sums. Its layout is private, but all zeros is no terms.
    pub fn words(&self) -> &W {
        &self.words
    }

    /// Like [`Accumulator::words`], to change how they are held.
    pub fn words_mut(&mut self) -> &mut W {
        &mut self.words
    }

    /// The same sums in what `hold` makes of their memory.
    pub fn map_words<V>(self, hold: impl FnOnce(W) -> V) -> Accumulator<V> {
        Accumulator {
            dtype: self.dtype,
            layout: self.layout,
            count: self.count,
            words: hold(self.words),
        }
    }

    /// The same sums in `words`, which must hold a copy of [`Accumulator::words`].
    pub fn with_words<V>(&self, words: V) -> Accumulator<V> {
        Accumulator { dtype: self.dtype, layout: self.layout.clone(), count: self.count, words }
    }

    /// The count after `more` terms.
    fn count_with(&self, more: u64) -> Result<u64> {
        self.count.checked_add(more).filter(|&count| count <= MAX_COUNT).ok_or(Error::TooManyTerms)
    }

    fn check_dtype(&self, argument: &'static str, dtype: DType) -> Result<()> {
        if dtype != self.dtype {
            return Err(Error::MixedTypes {
                arguments: ["the accumulator", argument],
                dtypes: [self.dtype, dtype],
            });
        }
        Ok(())
    }

    fn check_shape(&self, argument: &'static str, shape: &[usize]) -> Result<()> {
        if shape != self.shape() {
            return Err(Error::AccumulatorShape {
                argument,
                expected: self.shape().to_vec(),
                actual: shape.to_vec(),
            });
        }
        Ok(())
    }
}

/// The first word of each record of `dtype` in `words`.
fn records<'a>(dtype: DType, layout: &Layout, words: &View<'a>) -> Result<View<'a>> {
    let len = layout.len() * Record::words(dtype.encoding());
    if words.dtype() != DType::I64
        || words.layout().len() != len
        || (len > 0 && !words.address().is_multiple_of(8))
    {
        return Err(words.layout().error("is not the aligned int64 words of this accumulator"));
    }
    words.clone().with_layout(0, layout.clone())
}

impl<W: Words> Accumulator<W> {
    /// Adds the sums of `x` over `axes`, or over all axes. The other axes must have the accumulator's shape.
    pub fn add(
        &mut self,
        device: &(impl Device + ?Sized),
        x: &View,
        axes: Option<&[isize]>,
    ) -> Result<()> {
        let options = axes.map_or_else(ReduceOptions::default, ReduceOptions::along);
        let request = Request::new(Reduction::Sum, x, &options)?;
        self.check_dtype("x", x.dtype())?;
        self.check_shape(
            "x without those axes",
            options.output_shape(x.layout().shape())?.as_ref(),
        )?;
        let count = self.count_with(request.slice_len() as u64)?;
        self.words.write(|words| {
            let Some(plan) =
                request.accumulation(&records(self.dtype, &self.layout, words.view())?)
            else {
                return Ok(());
            };
            // SAFETY: the plan was made from these views.
            unsafe {
                device::run(
                    device,
                    &Plan::Axes(plan),
                    &[("x", x)],
                    &[("the accumulator", words.view())],
                )
            }
        })?;
        self.count = count;
        Ok(())
    }

    /// Adds all the terms of `other`, which must be in the same memory.
    pub fn merge(
        &mut self,
        device: &(impl Device + ?Sized),
        other: &Accumulator<impl Words>,
    ) -> Result<()> {
        self.check_dtype("other", other.dtype)?;
        self.check_shape("other", other.shape())?;
        let count = self.count_with(other.count)?;
        self.words.write(|words| {
            let target = records(self.dtype, &self.layout, words.view())?;
            other.words.read(|source| {
                let plan = other.plan(Action::Merge, &source, &target)?;
                // SAFETY: the plan was made from these views.
                unsafe {
                    device::run(
                        device,
                        &plan,
                        &[("other", &source)],
                        &[("the accumulator", words.view())],
                    )
                }
            })
        })?;
        self.count = count;
        Ok(())
    }

    /// Writes the sums, each rounded once to the type of `out` or wrapped, as [`Reduction::Sum`] does.
    pub fn sum(&self, device: &(impl Device + ?Sized), out: &mut ViewMut) -> Result<()> {
        self.round(device, Reduction::Sum, out.view())
    }

    /// Writes the means, as [`Reduction::Mean`] does.
    pub fn mean(&self, device: &(impl Device + ?Sized), out: &mut ViewMut) -> Result<()> {
        self.round(device, Reduction::Mean, out.view())
    }

    fn round(
        &self,
        device: &(impl Device + ?Sized),
        reduction: Reduction,
        out: &View,
    ) -> Result<()> {
        reduction.check_output(self.dtype, out.dtype())?;
        self.check_shape("out", out.layout().shape())?;
        let action = Action::Round {
            output: out.dtype().encoding(),
            averages: reduction == Reduction::Mean,
        };
        self.words.read(|words| {
            // SAFETY: the plan is made from these views.
            unsafe {
                device::run_rounding(device, &[("the accumulator", &words)], out, |out| {
                    self.plan(action, &words, out)
                })
            }
        })
    }

    fn plan(&self, action: Action, words: &View, target: &View) -> Result<Plan> {
        let source = records(self.dtype, &self.layout, words)?;
        let axes = source.layout().axes().zip(target.layout().strides());
        let axes = axes.map(|((size, from), &to)| Axis { size, strides: [from, to] });
        let walk = Walk::new([source.address(), target.address()], [0; 2], axes);
        Ok(Plan::Records(RecordsPlan { input: self.dtype, action, walk }))
    }
}

pub struct RecordsPlan {
    pub(crate) input: DType,
    pub(crate) action: Action,
    /// The records, and their targets.
    pub(crate) walk: Walk<2>,
}
