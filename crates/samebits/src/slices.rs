//! The operations on slices, run by [`Cpu::current`].

use crate::quantize::quantized_lens;
use crate::{
    BlockFormat, Cpu, Device, Element, Elementwise, Layout, Operand, Overflow, Place, Quantized,
    Reduction, Result, Scaling, View, ViewMut, cpu,
};

fn reduce<T: Element, U: Element>(reduction: Reduction, values: &[T]) -> Result<U> {
    let mut result = [U::default()];
    Cpu::current().reduce(reduction, &values.into(), &mut (&mut result[..]).into())?;
    Ok(result[0])
}

/// The exact sum, rounded once. Integers sum in 64 bits, and wrap.
///
/// ```
/// use samebits::half::bf16;
///
/// assert_eq!(samebits::sum(&[1e308, 1e308, -1e308]), 1e308);
/// assert_eq!(samebits::sum(&[bf16::ONE; 1000]), bf16::from_f32(1000.0));
/// assert_eq!(samebits::sum(&[200_u8, 100]), 300_u64);
/// ```
pub fn sum<T: Element>(values: &[T]) -> T::Sum {
    sum_as(values).expect("the default type holds every sum")
}

/// The exact sum, rounded once to a float `U` or wrapped to an integer `U`.
///
/// Fails if `T` is a float and `U` is not.
///
/// ```
/// let total: f64 = samebits::sum_as(&[16_777_216_f32, 1.0])?;
/// assert_eq!(total, 16_777_217.0);
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn sum_as<U: Element>(values: &[impl Element]) -> Result<U> {
    reduce(Reduction::Sum, values)
}

/// The exact mean, rounded once; NaN if there are no values. The mean of integers is an `f64`.
///
/// ```
/// assert_eq!(samebits::mean(&[16_777_216_f32, 2.0, 3.0]), 5_592_407.0);
/// ```
pub fn mean<T: Element>(values: &[T]) -> T::Mean {
    mean_as(values).expect("the default type holds every mean")
}

/// The exact mean, rounded once to `U`. Fails if `U` is not a float.
pub fn mean_as<U: Element>(values: &[impl Element]) -> Result<U> {
    reduce(Reduction::Mean, values)
}

/// The least value. NaN wins, and -0 is less than +0. Fails if there are no values.
///
/// ```
/// assert!(samebits::min(&[0.0_f32, -0.0])?.is_sign_negative());
/// assert!(samebits::min(&[1.0, f64::NAN])?.is_nan());
/// # Ok::<(), samebits::Error>(())
/// ```
pub fn min<T: Element>(values: &[T]) -> Result<T> {
    reduce(Reduction::Min, values)
}

/// The greatest value. NaN wins, and +0 is greater than -0. Fails if there are no values.
pub fn max<T: Element>(values: &[T]) -> Result<T> {
    reduce(Reduction::Max, values)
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
    let (x, [data_len, scales_len]) =
        (View::from(values).reshape(shape)?, quantized_lens(format, shape)?);
    let (mut scales, mut tensor_scale) =
        (Vec::new(), (format == BlockFormat::Nvfp4).then_some(0.0));
    let data = written(data_len, |data| {
        scales = written(scales_len, |scales| {
            let tensor_scale =
                tensor_scale.as_mut().map(|scale| std::slice::from_mut(scale).into());
            Cpu::current().quantize(
                scaling,
                &x,
                &mut Quantized::shaped(
                    format,
                    shape,
                    [data, scales],
                    tensor_scale,
                    ViewMut::reshape,
                )?,
            )
        })?;
        Ok(())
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
    written(Layout::contiguous(shape, 1)?.len(), |out| {
        Cpu::current().dequantize(&views, &mut out.reshape(shape)?)
    })
}
