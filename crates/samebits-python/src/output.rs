//! Choosing, writing and returning the result of a call.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use samebits::{DType, Device, Encoding, Error, Reduction, ViewMut};

use crate::array::{Array, Object};
use crate::errors::OrRaise;
use crate::{call, dtypes};

/// The array that a call writes: the caller's `out`, or a new one.
pub struct Output<'py> {
    pub array: Array<'py>,
    given: Option<Object<'py>>,
}

impl<'py> Output<'py> {
    /// `choose` settles the result's type, given the one that `dtype` or `out` asks for.
    #[inline]
    pub fn new(
        x: &Array<'py>,
        shape: &[usize],
        dtype: Option<DType>,
        out: Option<Object<'py>>,
        choose: impl FnOnce(Option<DType>) -> PyResult<DType>,
    ) -> PyResult<Self> {
        let Some(given) = &out else {
            return Ok(x.empty(shape, choose(dtype)?)?.into());
        };
        let array = x.read_out(given, shape)?;
        let dtype = choose(dtype.or(Some(array.dtype())))?;
        if dtype != array.dtype() {
            return Err(PyTypeError::new_err(format!(
                "out has dtype {}, but the result has dtype {dtype}",
                array.dtype()
            )));
        }
        Ok(Self { array, given: out })
    }

    /// The array for a result of `shape`, on the device of `like`, from `input` elements.
    pub fn of_reduction(
        (name, reduction): (&'static str, Reduction),
        input: DType,
        like: &Array<'py>,
        shape: &[usize],
        dtype: Option<&Object<'py>>,
        out: Option<Object<'py>>,
    ) -> PyResult<Self> {
        Self::new(like, shape, dtype.map(dtypes::parse).transpose()?, out, |asked| {
            let output = match (asked, reduction) {
                (Some(asked), _) => asked,
                (_, Reduction::ArgMin | Reduction::ArgMax) => like.framework.index_type(like)?,
                (_, Reduction::Sum | Reduction::NanSum | Reduction::SumOfSquares)
                    if matches!(input.encoding(), Encoding::Unsigned(_))
                        && like.framework.sums_are_signed() =>
                {
                    DType::I64
                }
                _ => reduction.default_output(input),
            };
            let checked = reduction.check_output(input, output);
            checked
                .map(|()| output)
                .map_err(|_| Error::OutputType { operation: name, input, output })
                .or_raise()
        })
    }

    /// Lets `work` write this as [`call::run`] does, and returns what the call does.
    #[inline]
    pub fn write(
        self,
        x: &Array<'py>,
        elements: usize,
        work: impl FnOnce(&dyn Device, &mut ViewMut) -> samebits::Result<()> + Send,
    ) -> PyResult<Object<'py>> {
        let mut result = self.array.view_mut()?;
        call::run(x, elements, move |device| work(device, &mut result))?;
        self.finish(x)
    }

    /// What the call returns, once its work on `x` is done or queued.
    #[inline]
    pub fn finish(self, x: &Array<'py>) -> PyResult<Object<'py>> {
        match self.given {
            Some(given) => self.array.framework.note_written(&self.array.object).map(|()| given),
            None => self.array.into_result(x),
        }
    }
}

impl<'py> From<Array<'py>> for Output<'py> {
    /// A new array.
    fn from(array: Array<'py>) -> Self {
        Self { array, given: None }
    }
}
