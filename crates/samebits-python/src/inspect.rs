//! `diff` and `digest`, of arrays and of containers of them.

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use samebits::cuda::Queue;
use samebits::inspect::{Digest, Source};
use samebits::{DType, Place};
use samebits_cli::{Outcome, Report, escaped, pair_names};

use crate::array::{Array, Object};
use crate::call::{ELEMENTS_TO_RELEASE_THE_GIL, queue};
use crate::errors::OrRaise;
use crate::frameworks::{numpy, torch};

/// How two arrays, or two containers of arrays, differ. It prints as `samebits diff` does, and is
/// true if they differ.
#[pyclass(frozen, module = "samebits")]
pub struct Diff(Report);

#[pymethods]
impl Diff {
    /// Whether names, types and shapes agree, and the tolerance excuses every difference.
    #[getter]
    fn same(&self) -> bool {
        self.0.is_same()
    }

    /// The object that `samebits diff --json` prints.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        py.import("json")?.call_method1("loads", (self.0.to_json(),))
    }

    fn __bool__(&self) -> bool {
        !self.0.is_same()
    }

    fn __repr__(&self) -> String {
        self.0.to_string()
    }
}

/// The arrays in a container, with their names.
type Named<'py> = Vec<(String, Object<'py>)>;

/// `None` if `x` is one array.
fn named_arrays<'py>(x: &Object<'py>, argument: &str) -> PyResult<Option<Named<'py>>> {
    static NAMED_ARRAYS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if numpy::owns(x) || torch::owning(x)?.is_some() {
        return Ok(None);
    }
    NAMED_ARRAYS
        .import(x.py(), "samebits._containers", "named_arrays")?
        .call1((x, argument))?
        .extract()
}

/// An array, and the stream that copies it to the host if it is on a GPU.
struct Input<'py> {
    array: Array<'py>,
    queue: Option<Queue<'static>>,
}

impl<'py> Input<'py> {
    fn read(x: &Object<'py>, argument: &str) -> PyResult<Self> {
        let array = match Array::read(x, argument) {
            Err(_) if torch::owning(x)?.is_some() => Self::read_refused_tensor(x, argument),
            read => read,
        }?;
        let queue = match array.memory.place {
            Place::Host => None,
            Place::Cuda { ordinal, stream } => Some(queue(ordinal, stream)?),
        };
        Ok(Self { array, queue })
    }

    /// Other calls refuse a tensor that needs a gradient, or that is packed. Asking each tensor
    /// about that first would double the time of a small call.
    fn read_refused_tensor(x: &Object<'py>, argument: &str) -> PyResult<Array<'py>> {
        let x = x.call_method0("detach")?;
        let Some(bytes) = torch::packed_fp4_as_bytes(&x)? else { return Array::read(&x, argument) };
        let codes = x.py().import("samebits._containers")?.call_method1("nibbles", (bytes,))?;
        Array::read(&codes, argument)?.carrying(DType::F4E2M1Fn, argument)
    }

    fn of_entry((name, x): &(String, Object<'py>), argument: &str) -> PyResult<Self> {
        x.py().check_signals()?;
        Self::read(x, &format!("{argument}['{}']", escaped(name)))
    }

    fn is_quick(&self) -> bool {
        self.queue.is_none() && self.array.len() < ELEMENTS_TO_RELEASE_THE_GIL
    }
}

/// Runs `work` on the `inputs`, without the GIL unless it is quick.
fn run<const N: usize, R: Send>(
    inputs: [&Input; N],
    work: impl FnOnce([Source; N]) -> samebits::Result<R> + Send,
) -> PyResult<R> {
    let parts = inputs.map(|input| (input.array.view(), input.queue.as_ref()));
    let work = || {
        work(parts.map(|(view, queue)| match queue {
            Some(queue) => Source::on(queue, view),
            None => view.into(),
        }))
    };
    let py = inputs[0].array.object.py();
    if inputs.iter().all(|input| input.is_quick()) { work() } else { py.detach(work) }.or_raise()
}

/// Compares the types, shapes and bits of two arrays, or of two containers of arrays. With `ulps`,
/// floats that are at most so far apart count as the same, as do all NaNs.
#[pyfunction]
#[pyo3(signature = (a, b, *, ulps=None))]
pub fn diff(a: &Object<'_>, b: &Object<'_>, ulps: Option<Object<'_>>) -> PyResult<Diff> {
    let refusal = |ulps| format!("ulps is {ulps:?}, and must be an integer from 0 to 2**64 - 1");
    let ulps = ulps.map(|ulps| ulps.extract().map_err(|_| PyValueError::new_err(refusal(ulps))));
    let ulps = ulps.transpose()?;
    let compare = |a: Input, b: Input| run([&a, &b], |[a, b]| samebits::diff(a, b, ulps));
    let mut report = Report::new(["a", "b"], ulps);
    match [named_arrays(a, "a")?, named_arrays(b, "b")?] {
        [None, None] => {
            report.push("", compare(Input::read(a, "a")?, Input::read(b, "b")?)?.into())
        }
        [Some(a), Some(b)] => {
            for (name, places) in
                pair_names([&a, &b].map(|side| side.iter().map(|(name, _)| &**name)))
            {
                let outcome = match places {
                    [Some(own), Some(other)] => {
                        compare(Input::of_entry(&a[own], "a")?, Input::of_entry(&b[other], "b")?)?
                            .into()
                    }
                    [own, _] => Outcome::OnlyIn(own.is_none().into()),
                };
                report.push(name, outcome);
            }
        }
        [named, _] => {
            let [several, one] = if named.is_some() { ["a", "b"] } else { ["b", "a"] };
            return Err(PyTypeError::new_err(format!(
                "{several} is a container of arrays, but {one} is one array"
            )));
        }
    }
    Ok(Diff(report))
}

/// A hash of the type, shape and bits of an array, or of the names and arrays in a container. It does
/// not depend on the framework, the device or the strides.
#[pyfunction]
pub fn digest(x: &Object<'_>) -> PyResult<String> {
    let of = |input: Input| run([&input], |[x]| samebits::digest(x));
    let Some(named) = named_arrays(x, "x")? else {
        return Ok(of(Input::read(x, "x")?)?.to_string());
    };
    let digests = named.iter().map(|entry| Ok((&*entry.0, of(Input::of_entry(entry, "x")?)?)));
    Ok(Digest::of_named(digests.collect::<PyResult<Vec<_>>>()?).to_string())
}

/// Runs the `samebits` command, and returns its exit status.
#[pyfunction(name = "_run_command")]
pub fn run_command(py: Python<'_>, argv: Vec<std::ffi::OsString>) -> u8 {
    py.detach(|| samebits_cli::run(argv))
}
