//! Softmax and the norms, as recipes of correctly rounded steps and sums that no order changes.
//!
//! A recipe makes a few passes over a [`Row`], which each backend implements. All arithmetic is in
//! one *working* [`Float`], with a [`Pair`] of those where it would not be accurate enough.

mod exp;
mod float;
mod grid;
mod log;
mod mean;
mod norm;
mod pair;
mod softmax;
mod survey;

pub use float::{Compare, Float, Unit};
pub use grid::{Digits, Total};
pub use norm::{LayerNorm, NormConstants, RmsNorm};
pub use pair::Pair;
pub use softmax::{LogSoftmax, Softmax};
pub use survey::{Findings, Survey};

use crate::Format;

/// The longest row whose sums are accurate enough in `f32`.
pub const MAX_F32_LEN: u64 = 1 << 19;
/// The longest row.
pub const MAX_LEN: u64 = 1 << 36;

/// The elements of one row as `F`, and the threads that share them.
///
/// A pass that gives `None` ends the recipe. The backend runs it again when it knows the answer.
pub trait Row<F: Float> {
    /// Its arithmetic.
    type Unit: Unit<F>;
    /// Whether [`Row::total`] can replace the elements.
    const KEEPS: bool;

    /// What `S` finds among the elements.
    fn survey<S: Survey>(&mut self) -> Option<Findings<F>>;
    /// The sum of each element's digits. `term` also gives what replaces the element, if the row
    /// [keeps](Row::KEEPS) that.
    fn total(&mut self, term: impl Fn(F) -> (F, Digits<F>)) -> Option<Total>;
    /// Likewise for a `term` that is given an element and its `image`, which takes long to compute.
    #[inline(always)]
    fn total_of_images(
        &mut self,
        image: impl Fn(F) -> F,
        term: impl Fn(F, F) -> (F, Digits<F>),
    ) -> Option<Total> {
        self.total(
            #[inline(always)]
            |x| term(x, image(x)),
        )
    }
    /// Whether any of the rows that must make their passes together has `wanted` one.
    fn any(&self, wanted: bool) -> bool;
    /// Writes the result for each element, given its weight and bias. Absent ones are 1 and -0.
    fn write(&mut self, result: impl Fn(F, F, F) -> F);
    /// Writes the one result of the row.
    fn write_one(&mut self, result: F);
}

/// What a recipe knows besides its row.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Settings {
    /// The elements in a row.
    pub len: u64,
    /// Whether [`LogSoftmax`] gives only the logarithm of the sum.
    pub is_logsumexp: bool,
    /// For the norms.
    pub norm: NormConstants,
}

impl Settings {
    /// For rows of `len` elements in the working type `F`. `input` is the format of the elements.
    pub fn new<F: Float, U: Unit<F>>(
        len: u64,
        eps: f64,
        input: Format,
        is_logsumexp: bool,
    ) -> Self {
        Self { len, is_logsumexp, norm: NormConstants::new::<F, U>(len, eps, input) }
    }
}

/// A row function.
pub trait Recipe {
    /// What its first pass looks for.
    type Survey: Survey;
    /// Whether it makes one survey and one total, so that a backend can run it once for each pass.
    const HAS_FIXED_PASSES: bool = true;
    /// Whether its rows may have a weight.
    const HAS_WEIGHT: bool = false;
    /// Whether they may be the sum of two arrays.
    const ADDS_RESIDUAL: bool = false;
    /// Whether they may have a bias.
    const ADDS_BIAS: bool = false;

    /// Computes one row.
    fn run<F: Float, R: Row<F>>(row: &mut R, settings: &Settings) -> Option<()>;
}
