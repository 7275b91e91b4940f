//! The steps of an all-reduce whose bytes Python moves.

use pyo3::prelude::*;

use crate::accumulator::Accumulator;
use crate::array::{Array, Object};
use crate::call;
use crate::errors::OrRaise;

/// An all-reduce of `x` in place, whose arguments have been checked.
#[pyclass(frozen, module = "samebits._native", name = "_Collective")]
pub struct Collective(samebits::Collective);

#[pymethods]
impl Collective {
    #[new]
    fn new(x: &Object<'_>, op: &str) -> PyResult<Self> {
        let input = Array::read(x, "x")?;
        input.read_out(x, input.shape())?.view_mut()?;
        let operation = samebits::Collective::operation_named(op).or_raise()?;
        samebits::Collective::new(operation, input.dtype(), input.len()).map(Self).or_raise()
    }

    /// What the ranks must agree on.
    #[getter]
    fn header(&self) -> u64 {
        self.0.header()
    }

    /// Raises unless all ranks' headers are equal.
    #[staticmethod]
    fn check(headers: Vec<u64>) -> PyResult<()> {
        samebits::Collective::check(&headers).or_raise()
    }

    /// Reduces the rows of `stacked`, one for each rank.
    fn reduce<'py>(&self, stacked: &Object<'py>) -> PyResult<Object<'py>> {
        let stacked = Array::read(stacked, "stacked")?;
        let result =
            stacked.row_major(stacked.shape().get(1..).unwrap_or_default(), stacked.dtype())?;
        let (rows, mut out) = (stacked.view(), result.view_mut()?);
        call::run(&stacked, stacked.len(), |device| self.0.reduce(device, &rows, &mut out))?;
        result.into_result(&stacked)
    }

    /// Merges the ranks' accumulators. `all_reduce(words, op)` works in place on a NumPy array.
    #[staticmethod]
    fn merge(
        accumulator: &Bound<'_, Accumulator>,
        op: &str,
        all_reduce: &Object<'_>,
    ) -> PyResult<()> {
        use numpy::{PyArray1, PyArrayMethods};
        let py = accumulator.py();
        Accumulator::check_all_reduce(op, false)?;
        accumulator.get().change_on_host(py, |sums| {
            let merged = sums.all_reduce_by(|operation, words| {
                let array = PyArray1::from_slice(py, words);
                all_reduce.call1((&array, operation.name())).map_err(Raised)?;
                words
                    .iter_mut()
                    .zip(array.readonly().as_array())
                    .for_each(|(word, new)| *word = *new);
                Ok(())
            });
            merged.map_err(|Raised(error)| error)
        })
    }
}

struct Raised(PyErr);

impl From<samebits::Error> for Raised {
    fn from(error: samebits::Error) -> Self {
        Self(crate::errors::exception(error))
    }
}
