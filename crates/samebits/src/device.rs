//! The operations, on any device.

use samebits_core::Search;
use smallvec::SmallVec;

use crate::elementwise::MapPlan;
use crate::quantize::BlocksPlan;
use crate::reduce::{self, ReducePlan};
use crate::{
    DType, Elementwise, Error, Operand, Place, Quantized, Reduction, Result, Scaling, View, ViewMut,
};

/// Checked work, ready for a backend.
pub enum Plan {
    Reduce(ReducePlan),
    Map(MapPlan),
    Blocks(BlocksPlan),
}

/// An array and the name of its argument.
type Named<'a> = (&'static str, &'a View<'a>);

/// The arrays of a call.
pub struct Arrays<'a> {
    pub inputs: &'a [Named<'a>],
    pub outputs: &'a [Named<'a>],
}

/// What runs plans. Other crates cannot name this, which seals [`Device`].
pub trait Backend {
    /// The memory that it works on.
    fn place(&self) -> Place;

    /// # Safety
    ///
    /// `plan` must touch only the elements of `arrays`, which must be in [`Backend::place`].
    unsafe fn run(&self, plan: &Plan, arrays: &Arrays) -> Result<()>;
}

/// Something that computes: a [`Cpu`](crate::Cpu) or a [`Gpu`](crate::cuda::Gpu). All give the same bits.
///
/// The output's type chooses the result's. A GPU call returns once its work is queued, unless it
/// must check for a NaN that FP6 or FP4 cannot hold.
pub trait Device: Backend {
    /// Reduces all of `x` to the one element of `out`.
    fn reduce(&self, reduction: Reduction, x: &View, out: &mut ViewMut) -> Result<()> {
        let out = out.view();
        let plan = Plan::Reduce(ReducePlan::new(reduction, x, out)?);
        // SAFETY: the plan was made from these views.
        unsafe { run(self, &plan, &[("x", x)], &[("out", out)]) }
    }

    /// Writes whether any element of `x` is -0 to the one `bool` of `out`.
    fn has_negative_zero(&self, x: &View, out: &mut ViewMut) -> Result<()> {
        let out = out.view();
        if out.dtype() != DType::Bool {
            return Err(Error::OutputType {
                operation: "has_negative_zero",
                input: x.dtype(),
                output: out.dtype(),
            });
        }
        reduce::check_single(out)?;
        let plan = Plan::Reduce(ReducePlan::search(
            Search::negative_zero(x.dtype().encoding()),
            x,
            DType::Bool,
            out.address(),
        ));
        // SAFETY: the plan was made from these views.
        unsafe { run(self, &plan, &[("x", x)], &[("out", out)]) }
    }

    /// Applies `operation` to `x`. Arrays are broadcast to the shape of `out`, and may overlap it.
    fn elementwise(&self, operation: &Elementwise, x: &Operand, out: &mut ViewMut) -> Result<()> {
        let out = out.view();
        let arrays =
            operation.operands(x).into_iter().filter_map(|(name, operand)| match operand? {
                Operand::Array(view) => Some((name, view)),
                _ => None,
            });
        let plan = Plan::Map(MapPlan::new(operation, x, out)?);
        // SAFETY: the plan was made from these views.
        unsafe { run(self, &plan, &arrays.collect::<SmallVec<[_; 3]>>(), &[("out", out)]) }
    }

    /// Quantizes the float array `x` to the format of `out`.
    fn quantize(&self, scaling: Scaling, x: &View, out: &mut Quantized<ViewMut>) -> Result<()> {
        let out = out.map(ViewMut::view);
        let (tensor_scale, blocks) = BlocksPlan::quantize(scaling, x, &out)?;
        let outputs: SmallVec<[_; 3]> = out.views().collect();
        // SAFETY: the plans were made from these views.
        tensor_scale
            .into_iter()
            .chain([Plan::Blocks(blocks)])
            .try_for_each(|plan| unsafe { run(self, &plan, &[("x", x)], &outputs) })
    }

    /// Writes each element × its scale × the tensor scale, rounded once to the type of `out`, which
    /// must be a float with a NaN.
    fn dequantize(&self, quantized: &Quantized<View>, out: &mut ViewMut) -> Result<()> {
        let (quantized, out) = (quantized.map(|view| view), out.view());
        let plan = Plan::Blocks(BlocksPlan::dequantize(&quantized, out)?);
        // SAFETY: the plan was made from these views.
        unsafe {
            run(self, &plan, &quantized.views().collect::<SmallVec<[_; 3]>>(), &[("out", out)])
        }
    }
}

impl<T: Backend> Device for T {}

/// # Safety
///
/// `plan` must touch only the elements of `inputs` and `outputs`.
#[inline]
unsafe fn run(
    backend: &(impl Backend + ?Sized),
    plan: &Plan,
    inputs: &[Named],
    outputs: &[Named],
) -> Result<()> {
    let expected = backend.place();
    if let Some(&(argument, view)) =
        inputs.iter().chain(outputs).find(|(_, view)| view.place() != expected)
    {
        return Err(Error::WrongPlace { argument, expected, actual: view.place() });
    }
    // SAFETY: as the caller promises, and the places were just checked.
    unsafe { backend.run(plan, &Arrays { inputs, outputs }) }
}
