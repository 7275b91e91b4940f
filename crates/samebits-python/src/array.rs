//! An array of any framework, seen without a copy.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use samebits::inspect::Shape;
use samebits::{DType, Error, Layout, Place, View, ViewMut, broadcast_shapes};

use crate::dtypes;
use crate::errors::{OrRaise, type_name};
use crate::frameworks::{self, Framework};
use crate::lease::Lease;
use crate::typed_view::TypedView;

pub type Object<'py> = Bound<'py, PyAny>;

/// One value for each axis.
pub type PerAxis<T> = smallvec::SmallVec<[T; 6]>;

/// Where a framework says that an array's elements are.
pub struct Memory {
    pub address: usize,
    pub dtype: DType,
    pub layout: Layout,
    pub place: Place,
}

pub struct Array<'py> {
    /// The framework's own object, which keeps the memory alive.
    pub object: Bound<'py, PyAny>,
    pub framework: &'static dyn Framework,
    pub memory: Memory,
    /// Keeps the memory alive where the object may not.
    pub lease: Option<Lease>,
    /// Whether `object` holds the codes as integers, for want of their type.
    carried: bool,
}

impl<'py> Array<'py> {
    #[inline]
    pub fn new(
        object: Bound<'py, PyAny>,
        framework: &'static dyn Framework,
        memory: Memory,
    ) -> Self {
        Self { object, framework, memory, lease: None, carried: false }
    }

    /// The input called `argument`.
    #[inline]
    pub fn read(object: &Bound<'py, PyAny>, argument: &str) -> PyResult<Self> {
        match object.cast_exact::<TypedView>() {
            Ok(view) => Self::read(view.get().array.bind(object.py()), argument)?
                .carrying(view.get().dtype, argument),
            Err(_) => frameworks::of(object)?.read(object, argument),
        }
    }

    /// Another input of the call that this one is the first of.
    #[inline]
    pub fn read_beside(&self, object: &Object<'py>, argument: &str) -> PyResult<Self> {
        let array = Self::read(object, argument)?;
        self.check_same_kind(&array, argument).map(|()| array)
    }

    /// The caller's `out`, for a result of `shape` from this input.
    pub fn read_out(&self, out: &Bound<'py, PyAny>, shape: &[usize]) -> PyResult<Self> {
        let own = out
            .cast_exact::<TypedView>()
            .map_or_else(|_| out.clone(), |view| view.get().array.bind(out.py()).clone());
        let array = self.read_beside(out, "out")?;
        array.framework.check_out(&own)?;
        if array.shape() != shape {
            let (expected, actual) = (shape.to_vec(), array.shape().to_vec());
            return Err(Error::OutputShape { expected, actual }).or_raise();
        }
        Ok(array)
    }

    pub fn check_same_kind(&self, other: &Self, argument: &str) -> PyResult<()> {
        if other.framework.name() != self.framework.name() {
            let actual = match other.framework.name() {
                "NumPy" => "NumPy array, list or buffer".into(),
                _ => type_name(&other.object),
            };
            let expected = self.framework.name();
            return Err(PyTypeError::new_err(format!(
                "{argument} is a {actual}, but the call is on {expected} arrays"
            )));
        }
        Ok(())
    }

    /// A new array of this one's kind, on its device. Its elements must be written before use. Its
    /// axes lie in memory as this one's do if the shapes are equal, and else in row-major order.
    #[inline]
    pub fn empty(&self, shape: &[usize], dtype: DType) -> PyResult<Self> {
        if !shape.iter().eq(self.shape()) {
            return self.row_major(shape, dtype);
        }
        self.allocate(self.memory.layout.compact(dtype.size()).or_raise()?, dtype)
    }

    /// Like [`Array::empty`], always in row-major order.
    pub fn row_major(&self, shape: &[usize], dtype: DType) -> PyResult<Self> {
        self.allocate(Layout::contiguous(shape, dtype.size()).or_raise()?, dtype)
    }

    fn allocate(&self, layout: Layout, dtype: DType) -> PyResult<Self> {
        let array = match self.framework.empty(self, layout.clone(), dtype)? {
            Some(array) => array,
            None if dtype.format().is_some() => {
                return self
                    .allocate(layout, dtypes::carrier(dtype))?
                    .carrying(dtype, "the result");
            }
            None => return Err(dtypes::unsupported("the result", dtype)),
        };
        if array.memory.place == Place::Host {
            samebits::cpu::prefer_huge_pages(
                std::ptr::without_provenance(array.memory.address),
                array.len() * dtype.size(),
            );
        }
        Ok(array)
    }

    /// Reads an array of integers as codes of `dtype`.
    pub fn carrying(mut self, dtype: DType, argument: &str) -> PyResult<Self> {
        let carrier = self.dtype();
        if carrier.size() != dtype.size() || carrier.format().is_some() || carrier == DType::Bool {
            let bits = 8 * dtype.size();
            return Err(PyTypeError::new_err(format!(
                "{argument} has dtype {carrier}, but a view as {dtype} needs {bits}-bit integers"
            )));
        }
        (self.memory.dtype, self.carried) = (dtype, true);
        Ok(self)
    }

    /// What a call on `input` returns for this new array.
    #[inline]
    pub fn into_result(self, input: &Self) -> PyResult<Bound<'py, PyAny>> {
        let (dtype, carried) = (self.dtype(), self.carried);
        let result = input.framework.hand_over(self.object, input)?;
        if !carried {
            return Ok(result);
        }
        let adopted = input.framework.adopt_codes(&result, dtype)?;
        adopted.map_or_else(
            || Ok(Bound::new(result.py(), TypedView { array: result.unbind(), dtype })?.into_any()),
            Ok,
        )
    }

    pub fn dtype(&self) -> DType {
        self.memory.dtype
    }

    /// Whether the framework's object has the array's type.
    pub fn is_native(&self) -> bool {
        !self.carried
    }

    pub fn shape(&self) -> &[usize] {
        self.memory.layout.shape()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.memory.layout.len()
    }

    #[inline]
    pub fn view(&self) -> View<'_> {
        let Memory { address, dtype, ref layout, place } = self.memory;
        // SAFETY: the framework described the memory, and `self` keeps it alive. As in NumPy, not
        // changing it from another thread meanwhile is the Python program's part.
        unsafe {
            View::from_raw_parts(
                std::ptr::with_exposed_provenance(address),
                dtype,
                layout.clone(),
                place,
            )
        }
    }

    /// For an array from [`Array::empty`] or [`Array::read_out`].
    #[inline]
    pub fn view_mut(&self) -> PyResult<ViewMut<'_>> {
        // SAFETY: such arrays are writable; see also `view`.
        unsafe { ViewMut::new(self.view()) }
            .map_err(|error| PyValueError::new_err(format!("out of {error}")))
    }
}

/// The shape that the named `arrays` broadcast to.
pub fn common_shape<'a, 'py: 'a>(
    arrays: impl Iterator<Item = (&'a str, &'a Array<'py>)> + Clone,
) -> PyResult<PerAxis<usize>> {
    let mut shapes = arrays.clone().map(|(_, array)| array.shape());
    if let Some(first) = shapes.next()
        && shapes.all(|shape| shape.iter().eq(first))
    {
        return Ok(first.iter().copied().collect());
    }
    let shape = broadcast_shapes(arrays.clone().map(|(_, array)| array.shape()));
    shape.map(|shape| PerAxis::from_slice(shape.as_ref())).map_err(|_| {
        let shapes: Vec<_> = arrays
            .map(|(name, array)| format!("{name} has shape {}", Shape(array.shape())))
            .collect();
        PyValueError::new_err(format!("{}, and those do not broadcast to one", shapes.join(", ")))
    })
}

/// A layout from strides that count elements of `dtype`.
pub fn layout_in_elements(
    shape: &[i64],
    strides: Option<&[i64]>,
    dtype: DType,
) -> PyResult<Layout> {
    let shape: PerAxis<usize> = shape.iter().map(|&len| len as usize).collect();
    match strides {
        Some(strides) => Layout::new(
            &shape,
            &strides
                .iter()
                .map(|stride| stride.saturating_mul(dtype.size() as i64) as isize)
                .collect::<PerAxis<_>>(),
        ),
        None => Layout::contiguous(&shape, dtype.size()),
    }
    .or_raise()
}
