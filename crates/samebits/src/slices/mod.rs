//! The operations on slices, run by [`Cpu::current`].

mod groups;
mod reductions;
mod rows;
mod sorts;

pub use groups::*;
pub use reductions::*;
pub use rows::*;
pub use sorts::*;

use crate::quantize::quantized_lens;
use crate::{
    BlockFormat, Cpu, Device, Element, Elementwise, Layout, Operand, Overflow, Place, Quantized,
    Result, Scaling, View, ViewMut, cpu,
};

/// A new row-major array of `shape`, all of which `write` must write if it succeeds.
pub(crate) fn shaped<U: Element>(
    shape: &[usize],
    write: impl FnOnce(&mut ViewMut) -> Result<()>,
) -> Result<Vec<U>> {
    written(Layout::contiguous(shape, 1)?.len(), |out| write(&mut out.reshape(shape)?))
}

/// A new vector of `len` elements, all of which `write` must write if it succeeds.
fn written<U: Element>(len: usize, write: impl FnOnce(ViewMut) -> Result<()>) -> Result<Vec<U>> {
    let mut vector = cpu::with_room::<U>(len)?;
    let start = vector.as_mut_ptr().cast();
    // SAFETY: the view is the vector's spare room, which the calls in this file fill without reading.
    unsafe {
        write(ViewMut::new(View::from_raw_parts(
            start,
            U::DTYPE,
            Layout::vector(len, size_of::<U>()),
            Place::Host,
        ))?)?;
        vector.set_len(len);
    }
    Ok(vector)
}

/// Two vectors, each as from [`written`].
fn both_written<A: Element, B: Element>(
    lens: [usize; 2],
    write: impl FnOnce([ViewMut; 2]) -> Result<()>,
) -> Result<(Vec<A>, Vec<B>)> {
    let mut second = Vec::new();
    let first = written(lens[0], |a| {
        second = written(lens[1], |b| write([a, b]))?;
        Ok(())
    })?;
    Ok((first, second))
}

fn map<U: Element>(operation: Elementwise, x: &[impl Element]) -> Result<Vec<U>> {
    operation.refuse_out()?;
    written(x.len(), |mut out| Cpu::current().elementwise(&operation, &x.into(), &mut out))
}

/// The lesser of each element of `a` and `b`, a slice or a number. NaN wins, and -0 is less than +0.
///
/// ```
/// assert_eq!(samebits::minimum(&[1_u8, 5], &[4_u8, 2])?, [1, 2]);
/// assert_eq!(samebits::minimum(&[1.0_f32, 5.0], 3)?, [1.0, 3.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn minimum<'a, T: Element>(a: &[T], b: impl Into<Operand<'a>>) -> Result<Vec<T>> {
    map(Elementwise::Minimum(b.into()), a)
}

/// Like [`minimum`], for the greater.
pub fn maximum<'a, T: Element>(a: &[T], b: impl Into<Operand<'a>>) -> Result<Vec<T>> {
    map(Elementwise::Maximum(b.into()), a)
}

/// Like [`minimum`], ignoring a NaN.
pub fn fmin<'a, T: Element>(a: &[T], b: impl Into<Operand<'a>>) -> Result<Vec<T>> {
    map(Elementwise::Fmin(b.into()), a)
}

/// Like [`maximum`], ignoring a NaN.
pub fn fmax<'a, T: Element>(a: &[T], b: impl Into<Operand<'a>>) -> Result<Vec<T>> {
    map(Elementwise::Fmax(b.into()), a)
}

/// `minimum(maximum(x, min), max)`. Fails if both bounds are numbers and `min` is the greater.
pub fn clamp<'a, T: Element>(
    x: &[T],
    min: impl Into<Operand<'a>>,
    max: impl Into<Operand<'a>>,
) -> Result<Vec<T>> {
    map(Elementwise::Clamp([Some(min.into()), Some(max.into())]), x)
}

/// `fmax(fmin(x, max), min)`: a NaN bound is ignored, and a NaN in `x` becomes `max`.
pub fn fclamp<'a, T: Element>(
    x: &[T],
    min: impl Into<Operand<'a>>,
    max: impl Into<Operand<'a>>,
) -> Result<Vec<T>> {
    map(Elementwise::Fclamp([min.into(), max.into()]), x)
}

/// A clamp from below at +0.
pub fn relu<T: Element>(x: &[T]) -> Result<Vec<T>> {
    map(Elementwise::relu(), x)
}

/// A clamp from +0 to 6.
pub fn relu6<T: Element>(x: &[T]) -> Result<Vec<T>> {
    map(Elementwise::relu6(), x)
}

/// A clamp from -1 to 1. For other bounds, use [`clamp`].
pub fn hardtanh<T: Element>(x: &[T]) -> Result<Vec<T>> {
    clamp(x, -1, 1)
}

/// Whether each element is -0.
pub fn is_negative_zero(x: &[impl Element]) -> Result<Vec<bool>> {
    map(Elementwise::IsNegativeZero, x)
}

/// Whether any element is -0.
pub fn has_negative_zero(x: &[impl Element]) -> bool {
    let mut found = [false];
    Cpu::current()
        .has_negative_zero(&x.into(), &mut (&mut found[..]).into())
        .expect("the output is one bool");
    found[0]
}

/// `x` with +0 for each -0.
pub fn remove_negative_zero<T: Element>(x: &[T]) -> Result<Vec<T>> {
    map(Elementwise::RemoveNegativeZero, x)
}

/// Each element, rounded once to the float type `U`. Fails for a NaN if `U` has none.
///
/// ```
/// use samebits::minifloat::F8E4M3Fn;
///
/// let cast = samebits::cast::<F8E4M3Fn>(&[0.3, 1000.0])?;
/// assert!(cast[0].to_f32() == 0.3125 && cast[1].is_nan());
/// assert_eq!(samebits::saturating_cast::<F8E4M3Fn>(&[1000.0])?, [F8E4M3Fn::MAX]);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn cast<U: Element>(x: &[impl Element]) -> Result<Vec<U>> {
    map(Elementwise::Cast(Overflow::NonFinite), x)
}

/// Like [`cast`], with the largest finite value for all that is beyond it, and for NaN if `U` has none.
pub fn saturating_cast<U: Element>(x: &[impl Element]) -> Result<Vec<U>> {
    map(Elementwise::Cast(Overflow::Saturate), x)
}

/// Quantizes the floats of a row-major array of `shape`, in blocks along its last axis.
///
/// ```
/// use samebits::{BlockFormat, Scaling};
///
/// let quantized = samebits::quantize(&[1.0_f32, -3.1, 12.0], &[3], BlockFormat::Mxfp4, Scaling::default())?;
/// assert_eq!((&quantized.data[..], &quantized.scales[..]), (&[0xB1, 0x07][..], &[128][..]));
/// assert_eq!(samebits::dequantize::<f32>(&quantized)?, [1.0, -3.0, 12.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn quantize(
    values: &[impl Element],
    shape: &[usize],
    format: BlockFormat,
    scaling: Scaling,
) -> Result<Quantized<Vec<u8>, f32>> {
    let x = View::from(values).reshape(shape)?;
    let mut tensor_scale = (format == BlockFormat::Nvfp4).then_some(0.0);
    let (data, scales) = both_written(quantized_lens(format, shape)?, |parts| {
        let scale = tensor_scale.as_mut().map(|scale| std::slice::from_mut(scale).into());
        let mut out = Quantized::shaped(format, shape, parts, scale, ViewMut::reshape)?;
        Cpu::current().quantize(scaling, &x, &mut out)
    })?;
    Ok(Quantized { format, shape: shape.to_vec(), data, scales, tensor_scale })
}

/// The values that `quantized` stands for, each rounded once to `U`, in row-major order.
pub fn dequantize<U: Element>(quantized: &Quantized<Vec<u8>, f32>) -> Result<Vec<U>> {
    let Quantized { format, shape, data, scales, tensor_scale } = quantized;
    let tensor_scale = tensor_scale.as_ref().map(|scale| std::slice::from_ref(scale).into());
    let views = Quantized::shaped(
        *format,
        shape,
        [data[..].into(), scales[..].into()],
        tensor_scale,
        View::reshape,
    )?;
    shaped(shape, |out| Cpu::current().dequantize(&views, out))
}
