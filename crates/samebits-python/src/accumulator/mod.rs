//! The `Accumulator` class.

mod home;

use std::sync::{Mutex, MutexGuard, PoisonError};

use home::Sums;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyByteArray, PyBytes, PyTuple};
use samebits::inspect::Shape;
use samebits::{DType, Reduction};

use crate::array::{Array, Object};
use crate::axes::Axes;
use crate::errors::OrRaise;
use crate::few::Few;
use crate::output::Output;
use crate::{call, dtypes};

/// An array of exact, unrounded sums of `dtype` elements, with their count.
///
/// However the terms are divided between calls, accumulators and devices, `sum` and `mean` give the
/// bits of one call on them all. It lives on the device of its latest input, and its results are
/// of that input's kind, or else NumPy's.
#[pyclass(frozen, module = "samebits")]
pub struct Accumulator {
    dtype: DType,
    shape: Vec<usize>,
    sums: Mutex<Sums>,
}

impl From<samebits::Accumulator> for Accumulator {
    fn from(sums: samebits::Accumulator) -> Self {
        Self {
            dtype: sums.dtype(),
            shape: sums.shape().to_vec(),
            sums: Mutex::new(Sums::new(sums)),
        }
    }
}

impl Accumulator {
    /// No call leaves the sums half changed, so a panic elsewhere does not spoil them.
    fn lock(&self, py: Python<'_>) -> MutexGuard<'_, Sums> {
        self.sums.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner)
    }

    /// Checks the other arguments of an all-reduce of an accumulator.
    pub fn check_all_reduce(op: &str, has_out: bool) -> PyResult<()> {
        match (op, has_out) {
            ("sum", false) => Ok(()),
            ("sum", true) => {
                Err(PyValueError::new_err("an Accumulator is merged in place, without out"))
            }
            _ => Err(PyValueError::new_err(format!(
                "op is {op:?}, but an Accumulator takes only \"sum\""
            ))),
        }
    }

    /// Lets `change` work on a copy in host memory, which replaces the sums unless that fails.
    pub fn change_on_host(
        &self,
        py: Python<'_>,
        change: impl FnOnce(&mut samebits::Accumulator) -> PyResult<()>,
    ) -> PyResult<()> {
        // The lock is not held meanwhile, so that a signal handler can read the sums.
        let sums = self.lock(py);
        let (mut copy, updates) = (sums.on_host(py)?, sums.updates);
        drop(sums);
        change(&mut copy)?;
        let mut sums = self.lock(py);
        if sums.updates != updates {
            return Err(PyRuntimeError::new_err(
                "the accumulator changed during its all-reduce, and was not merged",
            ));
        }
        sums.replace(py, copy)
    }

    fn len(&self) -> usize {
        self.shape.iter().product()
    }

    fn round<'py>(
        &self,
        py: Python<'py>,
        reduction: Reduction,
        dtype: Option<Object<'py>>,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let mut sums = self.lock(py);
        let like = sums.like(py)?;
        let output = Output::of_reduction(
            (reduction.name(), reduction),
            self.dtype,
            &like,
            &self.shape,
            dtype.as_ref(),
            out,
        )?;
        let sums = sums.beside(&like)?;
        output.write(&like, 16 * self.len(), |device, out| match reduction {
            Reduction::Sum => sums.sum(device, out),
            _ => sums.mean(device, out),
        })
    }
}

#[pymethods]
impl Accumulator {
    #[new]
    #[pyo3(signature = (dtype, shape=None), text_signature = "(dtype, shape=())")]
    fn new(dtype: &Object<'_>, shape: Option<&Object<'_>>) -> PyResult<Self> {
        let lens = |shape: &Object<'_>| {
            let lens = shape
                .extract::<usize>()
                .map(|len| vec![len])
                .or_else(|_| shape.extract().map(|Few(lens)| lens));
            let is_bytes =
                shape.is_instance_of::<PyBytes>() || shape.is_instance_of::<PyByteArray>();
            lens.ok().filter(|_| !is_bytes).ok_or_else(|| {
                PyValueError::new_err(format!(
                    "shape is {shape:?}, and must be a length or a tuple of lengths"
                ))
            })
        };
        let shape = shape.map(lens).transpose()?.unwrap_or_default();
        Ok(samebits::Accumulator::new(dtypes::parse(dtype)?, &shape).or_raise()?.into())
    }

    /// The name of the terms' type.
    #[getter]
    fn dtype(&self) -> &'static str {
        self.dtype.name()
    }

    /// The shape of the array of sums.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, &self.shape)
    }

    /// Adds the sums of `x` over `axis`, which must leave this shape. Returns this accumulator.
    #[pyo3(signature = (x, axis=None))]
    fn add<'py>(
        own: Bound<'py, Self>,
        x: &Object<'py>,
        axis: Option<Axes>,
    ) -> PyResult<Bound<'py, Self>> {
        let (x, axis) = (Array::read(x, "x")?, axis.unwrap_or(Axes::ALL));
        let input = x.view();
        own.get().lock(own.py()).update(&x, |sums| {
            call::run(&x, x.len(), |device| sums.add(device, &input, axis.named()))
        })?;
        Ok(own)
    }

    /// Adds all the terms of `other`, from any device. Returns this accumulator.
    fn merge<'py>(own: Bound<'py, Self>, other: &Bound<'py, Self>) -> PyResult<Bound<'py, Self>> {
        let (py, this, that) = (own.py(), own.get(), other.get());
        // Locking in one order keeps two merges from waiting for each other.
        let (mut sums, mut others) = match std::ptr::from_ref(this).cmp(&std::ptr::from_ref(that)) {
            std::cmp::Ordering::Less => (this.lock(py), Some(that.lock(py))),
            std::cmp::Ordering::Equal => (this.lock(py), None),
            std::cmp::Ordering::Greater => {
                let others = that.lock(py);
                (this.lock(py), Some(others))
            }
        };
        let like = others
            .as_ref()
            .filter(|_| !sums.has_kind())
            .map_or(&*sums, |others| others)
            .like(py)?;
        let mut copy;
        let others = match others.as_deref_mut() {
            Some(others) if others.is_beside(&like) => others,
            others => {
                copy = Sums::new(others.map_or(&*sums, |others| others).on_host(py)?);
                &mut copy
            }
        };
        let others = others.beside(&like)?;
        sums.update(&like, |sums| {
            call::run(&like, 16 * this.len(), |device| sums.merge(device, others))
        })?;
        drop(sums);
        Ok(own.clone())
    }

    /// The sums, each rounded once to `dtype`, which defaults as for `samebits.sum`.
    #[pyo3(signature = (dtype=None, *, out=None))]
    fn sum<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Object<'py>>,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.round(py, Reduction::Sum, dtype, out)
    }

    /// The means, each rounded once to `dtype`, which defaults as for `samebits.mean`.
    #[pyo3(signature = (dtype=None, *, out=None))]
    fn mean<'py>(
        &self,
        py: Python<'py>,
        dtype: Option<Object<'py>>,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        self.round(py, Reduction::Mean, dtype, out)
    }

    /// The sums in a form that every later release reads. Equal contents give equal bytes.
    fn to_bytes<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyBytes>> {
        let sums = self.lock(py).on_host(py)?;
        let bytes = py.detach(move || sums.to_bytes()).or_raise()?;
        // `PyBytes::new` panics for lack of memory.
        PyBytes::new_with(py, bytes.len(), |copy| {
            copy.copy_from_slice(&bytes);
            Ok(())
        })
    }

    /// Reads what `to_bytes` wrote, into host memory. Raises ValueError for anything else.
    #[staticmethod]
    fn from_bytes(data: &Object<'_>) -> PyResult<Self> {
        let py = data.py();
        let copy = match data.cast::<PyBytes>() {
            Ok(bytes) => bytes.clone(),
            Err(_) => {
                pyo3::types::PyMemoryView::from(data)?.call_method0("tobytes")?.cast_into()?
            }
        };
        let bytes = copy.as_bytes();
        Ok(py.detach(|| samebits::Accumulator::from_bytes(bytes)).or_raise()?.into())
    }

    fn __reduce__<'py>(own: &Bound<'py, Self>) -> PyResult<(Object<'py>, (Bound<'py, PyBytes>,))> {
        Ok((own.get_type().getattr("from_bytes")?, (own.get().to_bytes(own.py())?,)))
    }

    /// The bytes that it takes, on whichever device.
    fn __sizeof__(&self, py: Python<'_>) -> usize {
        size_of::<Self>() + self.lock(py).bytes()
    }

    fn __repr__(&self) -> String {
        format!("samebits.Accumulator('{}', {})", self.dtype, Shape(&self.shape))
    }
}
