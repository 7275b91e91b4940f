//! The elementwise operations and their operands.

mod plan;
mod scalar;

pub(crate) use plan::{MapOperation, MapPlan};
use samebits_core::Overflow;
use samebits_core::minifloat::Minifloat;
use samebits_core::minifloat::formats::SmallFormat;
pub use scalar::Scalar;

use crate::layout::PerAxis;
use crate::{DType, Element, Error, Result, View};

/// An input of an elementwise operation.
#[derive(Clone, Debug)]
pub enum Operand<'a> {
    /// An array, which is broadcast to the output's shape.
    Array(View<'a>),
    /// A number, which is converted to the arrays' type.
    Scalar(Scalar),
    /// What the output holds before the call, for work in place.
    Out,
}

impl<'a> From<View<'a>> for Operand<'a> {
    fn from(view: View<'a>) -> Self {
        Self::Array(view)
    }
}

impl<'a, T: Element> From<&'a [T]> for Operand<'a> {
    fn from(slice: &'a [T]) -> Self {
        Self::Array(slice.into())
    }
}

impl<'a, T: Element> From<&'a Vec<T>> for Operand<'a> {
    fn from(vector: &'a Vec<T>) -> Self {
        vector.as_slice().into()
    }
}

impl<'a, T: Element, const N: usize> From<&'a [T; N]> for Operand<'a> {
    fn from(array: &'a [T; N]) -> Self {
        array.as_slice().into()
    }
}

impl<F: SmallFormat> From<Minifloat<F>> for Operand<'_> {
    fn from(number: Minifloat<F>) -> Self {
        Self::Scalar(number.into())
    }
}

// One impl for every `Element` would clash with those above.
macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl From<$type> for Operand<'_> {
            fn from(number: $type) -> Self {
                Self::Scalar(number.into())
            }
        }
    )*};
}

numbers!(bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 half::f16 half::bf16);

/// What to do to each element of an operand `x`. All arrays must have one type, in which -0 is less
/// than +0. A NaN result is the one NaN.
///
/// ```
/// use samebits::{Cpu, Device, Elementwise, Operand};
///
/// let mut values = [-1.0_f32, -0.0, 7.0];
/// Cpu::current().elementwise(&Elementwise::relu6(), &Operand::Out, &mut (&mut values[..]).into())?;
/// assert_eq!(values.map(f32::to_bits), [0.0, 0.0, 6.0_f32].map(f32::to_bits));
/// # Ok::<(), samebits::Error>(())
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Elementwise<'a> {
    /// The lesser of `x` and this. NaN wins.
    Minimum(Operand<'a>),
    /// The greater of `x` and this. NaN wins.
    Maximum(Operand<'a>),
    /// The lesser of `x` and this, ignoring a NaN.
    Fmin(Operand<'a>),
    /// The greater of `x` and this, ignoring a NaN.
    Fmax(Operand<'a>),
    /// `minimum(maximum(x, min), max)` for `[min, max]`, skipping a bound that is `None`.
    Clamp([Option<Operand<'a>>; 2]),
    /// `fmax(fmin(x, max), min)` for `[min, max]`.
    Fclamp([Operand<'a>; 2]),
    /// Whether `x` is -0, as a `bool`.
    IsNegativeZero,
    /// +0 for -0, and all else as it is.
    RemoveNegativeZero,
    /// `x`, rounded once to the output's float type. NaN to a type without NaN is an error, unless
    /// it saturates.
    Cast(Overflow),
}

impl<'a> Elementwise<'a> {
    /// A clamp from below at +0.
    pub fn relu() -> Self {
        Self::Clamp([Some(0.into()), None])
    }

    /// A clamp from +0 to 6.
    pub fn relu6() -> Self {
        Self::Clamp([Some(0.into()), Some(6.into())])
    }

    /// The name of the function, such as `"minimum"`.
    pub const fn name(&self) -> &'static str {
        match self {
            Self::Minimum(_) => "minimum",
            Self::Maximum(_) => "maximum",
            Self::Fmin(_) => "fmin",
            Self::Fmax(_) => "fmax",
            Self::Clamp(_) => "clamp",
            Self::Fclamp(_) => "fclamp",
            Self::IsNegativeZero => "is_negative_zero",
            Self::RemoveNegativeZero => "remove_negative_zero",
            Self::Cast(_) => "cast",
        }
    }

    /// The type of the result for `input` elements. A cast takes its output's.
    pub const fn output(&self, input: DType) -> Option<DType> {
        match self {
            Self::Cast(_) => None,
            Self::IsNegativeZero => Some(DType::Bool),
            _ => Some(input),
        }
    }

    /// A call that makes its own output has nothing there to read.
    pub(crate) fn refuse_out(&self) -> Result<()> {
        let own = self.operands(&Operand::Out);
        if own[1..].iter().any(|(_, operand)| matches!(operand, Some(Operand::Out))) {
            Err(Error::NoOutput)
        } else {
            Ok(())
        }
    }

    /// `x` and the operation's own operands, with their names.
    pub(crate) fn operands<'b>(
        &'b self,
        x: &'b Operand<'a>,
    ) -> [(&'static str, Option<&'b Operand<'a>>); 3] {
        match self {
            Self::Minimum(b) | Self::Maximum(b) | Self::Fmin(b) | Self::Fmax(b) => {
                [("a", Some(x)), ("b", Some(b)), ("", None)]
            }
            Self::Clamp([min, max]) => {
                [("x", Some(x)), ("min", min.as_ref()), ("max", max.as_ref())]
            }
            Self::Fclamp([min, max]) => [("x", Some(x)), ("min", Some(min)), ("max", Some(max))],
            _ => [("x", Some(x)), ("", None), ("", None)],
        }
    }
}

/// The shape that arrays of `shapes` broadcast to, by NumPy's rule.
pub fn broadcast_shapes<'a>(
    shapes: impl Iterator<Item = &'a [usize]> + Clone,
) -> Result<impl AsRef<[usize]>> {
    let mut joint = PerAxis::from_elem(1, shapes.clone().map(<[usize]>::len).max().unwrap_or(0));
    for shape in shapes.clone() {
        for (joint, &len) in joint.iter_mut().rev().zip(shape.iter().rev()) {
            match *joint {
                1 => *joint = len,
                _ if len == 1 || len == *joint => {}
                _ => {
                    return Err(Error::Broadcast {
                        shapes: shapes.map(<[usize]>::to_vec).collect(),
                    });
                }
            }
        }
    }
    Ok(joint)
}
