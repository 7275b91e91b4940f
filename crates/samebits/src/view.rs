//! Borrowed arrays of any type, layout and place.

use std::fmt;
use std::marker::PhantomData;
use std::ops::Range;

use crate::layout::PerAxis;
use crate::{DType, Element, Error, Layout, Result};

/// The memory that an array is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// The CPU's.
    Host,
    /// A GPU's, to be used in the order of one stream.
    Cuda {
        /// The GPU's number.
        ordinal: usize,
        /// The stream's handle.
        stream: usize,
    },
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host => f.write_str("host memory"),
            Self::Cuda { ordinal, stream } => write!(f, "cuda:{ordinal} (stream {stream:#x})"),
        }
    }
}

/// A borrowed array. Its elements need not be adjacent or aligned.
///
/// ```
/// use samebits::{Cpu, Device, Reduction, View};
///
/// let matrix = [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0];
/// let last_column = View::from(&matrix[..]).strided(2, &[2], &[3])?;
/// let mut total = [0.0_f64];
/// Cpu::current().reduce(Reduction::Sum, &last_column, &mut (&mut total[..]).into())?;
/// assert_eq!(total, [9.0]);
/// # Ok::<(), samebits::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct View<'a> {
    address: usize,
    dtype: DType,
    layout: Layout,
    place: Place,
    borrow: PhantomData<&'a [u8]>,
}

impl<'a> View<'a> {
    /// An array whose element at index zero is at `address`.
    ///
    /// # Safety
    ///
    /// The bytes of every element must be in one allocation in `place`, and stay readable and
    /// unchanged for `'a`. On a GPU that holds in stream order, for the work queued during `'a`.
    #[inline]
    pub unsafe fn from_raw_parts(
        address: *const u8,
        dtype: DType,
        layout: Layout,
        place: Place,
    ) -> Self {
        Self { address: address.expose_provenance(), dtype, layout, place, borrow: PhantomData }
    }

    /// Reads `bytes` as a vector of `dtype`, in the machine's byte order.
    pub fn from_bytes(bytes: &'a [u8], dtype: DType) -> Result<Self> {
        Self::from(bytes).reinterpret(dtype)
    }

    /// Reads the bytes of a contiguous array as a vector of `dtype`.
    pub fn reinterpret(self, dtype: DType) -> Result<Self> {
        let bytes = self.contiguous_bytes()?;
        if !bytes.is_multiple_of(dtype.size()) {
            return Err(Error::PartialElement { bytes, dtype });
        }
        Ok(Self { dtype, layout: Layout::vector(bytes / dtype.size(), dtype.size()), ..self })
    }

    /// Gives a contiguous array another shape with as many elements.
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        let layout = Layout::contiguous(shape, self.dtype.size())?;
        if layout.len() != self.layout.len() {
            return Err(layout.error("changes the number of elements"));
        }
        self.with_layout(0, layout)
    }

    /// Picks elements of a contiguous array. `start` and `strides` count elements.
    pub fn strided(self, start: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let size = self.dtype.size();
        let strides: PerAxis<_> =
            strides.iter().map(|stride| stride.saturating_mul(size as isize)).collect();
        self.with_layout(start.saturating_mul(size), Layout::new(shape, &strides)?)
    }

    /// Like [`View::strided`], in bytes.
    pub fn with_layout(self, start: usize, layout: Layout) -> Result<Self> {
        let (bytes, span) = (self.contiguous_bytes()?, layout.span(self.dtype.size()));
        let inside = |offset| start.checked_add_signed(offset).is_some_and(|byte| byte <= bytes);
        if !inside(span.start) || !inside(span.end) {
            return Err(layout.error("reaches outside the array"));
        }
        Ok(Self { address: self.address + start, layout, ..self })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape and strides.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The memory that the array is in.
    pub fn place(&self) -> Place {
        self.place
    }

    /// The address of the element at index zero.
    pub(crate) fn address(&self) -> usize {
        self.address
    }

    /// The addresses from the lowest byte to past the highest.
    pub(crate) fn addresses(&self) -> Range<usize> {
        let span = self.layout.span(self.dtype.size());
        self.address.wrapping_add_signed(span.start)..self.address.wrapping_add_signed(span.end)
    }

    /// Whether the two arrays' ranges of addresses meet.
    pub(crate) fn may_overlap(&self, other: &View) -> bool {
        let (own, other) = (self.addresses(), other.addresses());
        own.start.max(other.start) < own.end.min(other.end)
    }

    /// The elements at `range` along `axis`, which must have them.
    pub(crate) fn narrowed(&self, axis: usize, range: Range<usize>) -> Self {
        let stride = self.layout.strides()[axis];
        self.along(axis, if range.is_empty() { 0 } else { range.start }, range.len(), stride)
    }

    /// The same array, or a vector if it has no axes.
    pub(crate) fn with_an_axis(&self) -> Self {
        if self.layout.shape().is_empty() {
            return Self { layout: Layout::vector(1, self.dtype.size()), ..*self };
        }
        self.clone()
    }

    /// The same array with a new `axis` of length 1.
    pub(crate) fn with_axis_at(&self, axis: usize) -> Result<Self> {
        let (mut shape, mut strides) =
            (PerAxis::from_slice(self.layout.shape()), PerAxis::from_slice(self.layout.strides()));
        shape.insert(axis, 1);
        strides.insert(axis, 0);
        Ok(Self { layout: Layout::new(&shape, &strides)?, ..*self })
    }

    /// The array backward along `axis`. It must have elements.
    pub(crate) fn flipped(&self, axis: usize) -> Self {
        let (len, stride) = (self.layout.shape()[axis], self.layout.strides()[axis]);
        self.along(axis, len - 1, len, stride.wrapping_neg())
    }

    fn along(&self, axis: usize, first: usize, len: usize, stride: isize) -> Self {
        let address =
            self.address.wrapping_add_signed(first as isize * self.layout.strides()[axis]);
        Self { address, layout: self.layout.with_axis(axis, len, stride), ..*self }
    }

    /// Checks that this output has the `expected` shape.
    pub(crate) fn check_shape(&self, expected: &[usize]) -> Result<()> {
        if self.layout.shape() != expected {
            let actual = self.layout.shape().to_vec();
            return Err(Error::OutputShape { expected: expected.to_vec(), actual });
        }
        Ok(())
    }

    /// Checks that this output of `operation` has the type of its `input`.
    pub(crate) fn check_type(&self, operation: &'static str, input: DType) -> Result<()> {
        if self.dtype != input {
            return Err(Error::OutputType { operation, input, output: self.dtype });
        }
        Ok(())
    }

    fn contiguous_bytes(&self) -> Result<usize> {
        if !self.layout.is_contiguous(self.dtype.size()) {
            return Err(self.layout.error("is not contiguous"));
        }
        Ok(self.layout.len() * self.dtype.size())
    }
}

/// The one type that all the named `arrays` must have.
#[inline]
pub(crate) fn common_type<'a>(
    arrays: impl IntoIterator<Item = (&'static str, &'a View<'a>)>,
) -> Result<DType> {
    let mut types = arrays.into_iter().map(|(name, array)| (name, array.dtype));
    let Some(first) = types.next() else { return Err(Error::NoArray) };
    types.find(|other| other.1 != first.1).map_or(Ok(first.1), |other| {
        Err(Error::MixedTypes { arguments: [first.0, other.0], dtypes: [first.1, other.1] })
    })
}

impl<'a, T: Element> From<&'a [T]> for View<'a> {
    #[inline]
    fn from(slice: &'a [T]) -> Self {
        let layout = Layout::vector(slice.len(), size_of::<T>());
        // SAFETY: the layout covers the slice, which is borrowed for `'a` and has no padding.
        unsafe { Self::from_raw_parts(slice.as_ptr().cast(), T::DTYPE, layout, Place::Host) }
    }
}

/// An array borrowed for writing. No two of its elements share a byte.
#[derive(Debug)]
pub struct ViewMut<'a>(View<'a>);

impl<'a> ViewMut<'a> {
    /// Lets calls write to `view`, unless its elements may overlap.
    ///
    /// # Safety
    ///
    /// For `'a` the elements must be writable, and used by nothing but the calls that are given
    /// this view. Those calls may also read them through their inputs.
    #[inline]
    pub unsafe fn new(view: View<'a>) -> Result<Self> {
        if !view.layout.is_nested(view.dtype.size()) {
            return Err(view.layout.error("cannot be written: its elements may overlap"));
        }
        Ok(Self(view))
    }

    /// Writes `bytes` as a vector of `dtype`, in the machine's byte order.
    pub fn from_bytes(bytes: &'a mut [u8], dtype: DType) -> Result<Self> {
        Self::from(bytes).reinterpret(dtype)
    }

    /// See [`View::reinterpret`]. Fails for an array of `bool`, which must hold only 0 and 1.
    pub fn reinterpret(self, dtype: DType) -> Result<Self> {
        if self.0.dtype == DType::Bool && dtype != DType::Bool {
            return Err(Error::OutputType {
                operation: "reinterpretation",
                input: DType::Bool,
                output: dtype,
            });
        }
        self.0.reinterpret(dtype).map(Self)
    }

    /// See [`View::reshape`].
    pub fn reshape(self, shape: &[usize]) -> Result<Self> {
        self.0.reshape(shape).map(Self)
    }

    /// See [`View::strided`].
    pub fn strided(self, start: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        // SAFETY: the elements are some of those that `self` could write.
        unsafe { Self::new(self.0.strided(start, shape, strides)?) }
    }

    /// See [`View::with_layout`].
    pub fn with_layout(self, start: usize, layout: Layout) -> Result<Self> {
        // SAFETY: the bytes are some of those that `self` could write, and a `bool` is one byte.
        unsafe { Self::new(self.0.with_layout(start, layout)?) }
    }

    /// Reads the array, for as long as it is not written.
    pub fn as_view(&self) -> View<'_> {
        self.0.clone()
    }

    /// Writes the same array for a shorter time.
    pub fn reborrow(&mut self) -> ViewMut<'_> {
        ViewMut(self.0.clone())
    }

    pub(crate) fn view(&self) -> &View<'_> {
        &self.0
    }
}

impl<'a, T: Element> From<&'a mut [T]> for ViewMut<'a> {
    #[inline]
    fn from(slice: &'a mut [T]) -> Self {
        let layout = Layout::vector(slice.len(), size_of::<T>());
        // SAFETY: the layout covers the slice, which is borrowed exclusively for `'a`. Calls write
        // only valid values: the one type with invalid ones, `bool`, gets 0 or 1.
        Self(unsafe {
            View::from_raw_parts(slice.as_mut_ptr().cast(), T::DTYPE, layout, Place::Host)
        })
    }
}
