//! The `Communicator` class.

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use samebits::Collective;
use samebits::comm::Options;

use crate::accumulator::Accumulator;
use crate::array::{Array, Object};
use crate::call;
use crate::errors::OrRaise;
use crate::few::Few;
use crate::output::Output;

/// One rank of a group of 1 to 16 processes, threads or streams on one machine.
///
/// It waits until all `size` ranks have joined under `name`. With `gpu`, it also reduces arrays on
/// the GPU of that number. No wait for another rank lasts longer than `timeout` seconds.
#[pyclass(frozen, module = "samebits")]
pub struct Communicator {
    /// The number of this rank.
    #[pyo3(get)]
    rank: usize,
    /// The number of ranks.
    #[pyo3(get)]
    size: usize,
    open: Mutex<Option<samebits::comm::Communicator>>,
    /// Makes a call that waits on the CPU give up.
    is_closing: Arc<AtomicBool>,
}

thread_local! {
    /// The `is_closing` of each communicator that this thread is inside. A wait runs signal handlers,
    /// which may make calls of their own.
    static ENTERED: RefCell<Vec<Arc<AtomicBool>>> = const { RefCell::new(Vec::new()) };
}

fn is_interrupted() -> bool {
    Python::attach(|py| py.check_signals().map_err(|raised| raised.restore(py)).is_err())
        || ENTERED.with_borrow(|entered| {
            entered.last().is_some_and(|is_closing| is_closing.load(Ordering::Relaxed))
        })
}

impl From<samebits::comm::Communicator> for Communicator {
    fn from(open: samebits::comm::Communicator) -> Self {
        Self {
            rank: open.rank(),
            size: open.size(),
            open: Mutex::new(Some(open)),
            is_closing: Arc::default(),
        }
    }
}

fn count(argument: &str, value: i64) -> PyResult<usize> {
    value.try_into().map_err(|_| {
        PyValueError::new_err(format!("{argument} is {value}, and cannot be negative"))
    })
}

fn options(gpu: Option<i64>, timeout: f64) -> PyResult<Options> {
    let duration = Duration::try_from_secs_f64(timeout).ok().filter(|duration| !duration.is_zero());
    let duration = duration.ok_or_else(|| {
        PyValueError::new_err(format!(
            "timeout is {timeout}, and must be a positive, finite number of seconds"
        ))
    })?;
    let options = Options::default().timeout(duration).interrupted_by(is_interrupted);
    gpu.map_or(Ok(options), |gpu| Ok(options.gpu(count("gpu", gpu)?)))
}

/// What a signal's handler raised during a wait, in place of the error that it caused.
fn or_signal<T>(py: Python<'_>, result: PyResult<T>) -> PyResult<T> {
    result.map_err(|error| PyErr::take(py).unwrap_or(error))
}

impl Communicator {
    fn with_open<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut samebits::comm::Communicator) -> PyResult<T>,
    ) -> PyResult<T> {
        if self.is_entered() {
            return Err(PyRuntimeError::new_err(
                "a signal handler cannot use a communicator that is waiting",
            ));
        }
        let mut open = self.open.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        let own =
            open.as_mut().ok_or_else(|| PyValueError::new_err("the communicator is closed"))?;
        ENTERED.with_borrow_mut(|entered| entered.push(self.is_closing.clone()));
        let result = or_signal(py, work(own));
        ENTERED.with_borrow_mut(Vec::pop);
        drop(open);
        if self.is_closing.load(Ordering::Relaxed) {
            self.close(py);
        }
        result
    }

    fn is_entered(&self) -> bool {
        ENTERED.with_borrow(|entered| entered.iter().any(|own| Arc::ptr_eq(own, &self.is_closing)))
    }
}

impl Drop for Communicator {
    /// Closing may wait for ranks that need the GIL.
    fn drop(&mut self) {
        let open = self.open.get_mut().unwrap_or_else(PoisonError::into_inner).take();
        Python::try_attach(|py| py.detach(|| drop(open)));
    }
}

#[pymethods]
impl Communicator {
    #[classattr]
    const _MAX_RANKS: usize = samebits::comm::MAX_RANKS;

    #[new]
    #[pyo3(signature = (name, rank, size, *, gpu=None, timeout=600.0))]
    fn new(
        py: Python<'_>,
        name: &str,
        rank: i64,
        size: i64,
        gpu: Option<i64>,
        timeout: f64,
    ) -> PyResult<Self> {
        let (rank, size, options) =
            (count("rank", rank)?, count("size", size)?, options(gpu, timeout)?);
        let joined = py.detach(|| samebits::comm::Communicator::join(name, rank, size, &options));
        or_signal(py, joined.or_raise()).map(Self::from)
    }

    /// All `size` ranks of a group in this process. `gpus` has the number of each one's GPU.
    #[staticmethod]
    #[pyo3(signature = (size, *, gpus=None, timeout=600.0))]
    fn group(
        py: Python<'_>,
        size: i64,
        gpus: Option<Few<i64>>,
        timeout: f64,
    ) -> PyResult<Vec<Self>> {
        let size = count("size", size)?;
        samebits::comm::check_size(size).or_raise()?;
        let gpus = gpus.map(|Few(gpus)| gpus);
        if let Some(gpus) = gpus.as_ref().filter(|gpus| gpus.len() != size) {
            return Err(PyValueError::new_err(format!(
                "gpus is {gpus:?}, but there are {size} ranks"
            )));
        }
        let gpu = |rank: usize| gpus.as_ref().map(|gpus| gpus[rank]);
        let options: Vec<_> =
            (0..size).map(|rank| options(gpu(rank), timeout)).collect::<PyResult<_>>()?;
        let ranks = py.detach(|| samebits::comm::Communicator::group(&options)).or_raise()?;
        Ok(ranks.into_iter().map(Self::from).collect())
    }

    /// The "sum", "mean", "min" or "max" of the ranks' `x`, in its dtype. `out` may be `x`.
    ///
    /// An `Accumulator` is merged with the other ranks', in place and without rounding, and returned.
    #[pyo3(signature = (x, op="sum", *, out=None))]
    fn all_reduce<'py>(
        &self,
        x: &Object<'py>,
        op: &str,
        out: Option<Object<'py>>,
    ) -> PyResult<Object<'py>> {
        let (py, operation) = (x.py(), Collective::operation_named(op).or_raise()?);
        if let Ok(accumulator) = x.cast::<Accumulator>() {
            Accumulator::check_all_reduce(op, out.is_some())?;
            self.with_open(py, |open| {
                accumulator.get().change_on_host(py, |sums| {
                    py.detach(|| open.all_reduce_accumulator(sums)).or_raise()
                })
            })?;
            return Ok(x.clone());
        }
        let x = Array::read(x, "x")?;
        let output = Output::new(&x, x.shape(), None, out, |_| Ok(x.dtype()))?;
        let (input, mut result) = (x.view(), output.array.view_mut()?);
        // Any call may wait for another thread.
        self.with_open(py, |open| {
            call::run(&x, usize::MAX, |device| {
                open.all_reduce_into(device, operation, &input, &mut result)
            })
        })?;
        output.finish(&x)
    }

    /// Waits for the calls that are queued on the GPU, and raises if any call has failed.
    ///
    /// It does not wait for a CUDA graph's replays.
    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        self.with_open(py, |open| py.detach(|| open.wait()).or_raise())
    }

    /// Leaves the group, once the GPU is idle. A call that waits on the CPU is interrupted.
    ///
    /// The replays of graphs with its calls must have ended.
    fn close(&self, py: Python<'_>) {
        self.is_closing.store(true, Ordering::Relaxed);
        if self.is_entered() {
            return;
        }
        let open = self.open.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner).take();
        py.detach(|| drop(open));
    }

    fn __enter__(own: Bound<'_, Self>) -> Bound<'_, Self> {
        own
    }

    #[pyo3(signature = (*_exception))]
    fn __exit__(&self, py: Python<'_>, _exception: &Object<'_>) {
        self.close(py);
    }

    fn __repr__(&self) -> String {
        format!("<samebits.Communicator: rank {} of {}>", self.rank, self.size)
    }
}
