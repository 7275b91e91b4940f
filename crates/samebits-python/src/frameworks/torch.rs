//! PyTorch tensors, through DLPack's C exchange API.

use dlpark::TensorRef;
use dlpark::python::consumer::exchange::ExchangeApi;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{IntoPyDict, PyDict, PyTuple, PyType};
use samebits::{DType, Layout, Place};

use super::{Framework, dlpack, once_imported};
use crate::array::{Array, Memory};
use crate::dtypes;
use crate::errors::{OrRaise, type_error_from, type_name};
use crate::gradients::NeedsGradient;

struct Exchange(Option<ExchangeApi>);

// SAFETY: DLPack has the table of functions stay unchanged for the life of the process.
unsafe impl Send for Exchange {}
// SAFETY: as above.
unsafe impl Sync for Exchange {}

pub struct Torch {
    tensor: Py<PyType>,
    is_grad_enabled: Py<PyAny>,
    forward_ad: Py<PyAny>,
    increment_version: Py<PyAny>,
    is_jit_tracing: Py<PyAny>,
    dispatch_mode_count: Py<PyAny>,
    exchange: Exchange,
    /// For each type that PyTorch has: its dtype, and the keywords that ask for it.
    dtypes: Vec<Option<(Py<PyAny>, Py<PyDict>)>>,
}

fn torch(py: Python<'_>) -> PyResult<Option<&'static Torch>> {
    static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
    once_imported(&TORCH, intern!(py, "torch"), |module| {
        let py = module.py();
        let autograd = module.getattr("autograd")?;
        let dtypes = DType::ALL.iter().map(|dtype| {
            let Some(dtype) = module.getattr_opt(dtype.name())? else { return Ok(None) };
            let keywords = [(intern!(py, "dtype"), &dtype)].into_py_dict(py)?;
            Ok(Some((dtype.unbind(), keywords.unbind())))
        });
        Ok(Torch {
            tensor: module.getattr("Tensor")?.cast_into()?.unbind(),
            is_grad_enabled: module.getattr("is_grad_enabled")?.unbind(),
            forward_ad: autograd.getattr("forward_ad")?.unbind(),
            increment_version: autograd.getattr("graph")?.getattr("increment_version")?.unbind(),
            is_jit_tracing: module.getattr("_C")?.getattr("_is_tracing")?.unbind(),
            dispatch_mode_count: module
                .getattr("_C")?
                .getattr("_len_torch_dispatch_stack")?
                .unbind(),
            exchange: Exchange(ExchangeApi::from_object(
                module.getattr("Tensor")?.call0()?.as_borrowed(),
            )?),
            dtypes: dtypes.collect::<PyResult<_>>()?,
        })
    })
}

pub fn owning(object: &Bound<'_, PyAny>) -> PyResult<Option<&'static Torch>> {
    let Some(torch) = torch(object.py())? else { return Ok(None) };
    Ok(object.get_type().is_subclass(torch.tensor.bind(object.py()))?.then_some(torch))
}

/// The type that `object` names, if it is a PyTorch dtype.
pub fn dtype_named_by(object: &Bound<'_, PyAny>) -> Option<DType> {
    let dtypes = &torch(object.py()).ok()??.dtypes;
    Some(
        DType::ALL[dtypes
            .iter()
            .position(|row| row.as_ref().is_some_and(|(dtype, _)| object.is(dtype)))?],
    )
}

/// The bytes of `object`, if it is a tensor of PyTorch's packed FP4 type.
pub fn packed_fp4_as_bytes<'py>(object: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    if owning(object)?.is_none() || object.getattr("dtype")?.to_string() != "torch.float4_e2m1fn_x2"
    {
        return Ok(None);
    }
    object.call_method1("view", (object.py().import("torch")?.getattr("uint8")?,)).map(Some)
}

impl Torch {
    fn refuse_gradients(&self, tensor: &Bound<'_, PyAny>, argument: &str) -> PyResult<()> {
        let py = tensor.py();
        let backward = tensor.getattr(intern!(py, "requires_grad"))?.is_truthy()?
            && self.is_grad_enabled.bind(py).call0()?.is_truthy()?;
        // Asking for the tangent is slow, and there is none outside a dual level.
        let forward_ad = self.forward_ad.bind(py);
        let forward = forward_ad.getattr(intern!(py, "_current_level"))?.extract::<i64>()? >= 0
            && forward_ad.call_method0("_is_fwd_grad_enabled")?.is_truthy()?
            && !forward_ad.call_method1("unpack_dual", (tensor,))?.getattr("tangent")?.is_none();
        if backward || forward {
            let refusal = if forward { PyValueError::new_err } else { NeedsGradient::new_err };
            return Err(refusal(format!(
                "{argument} needs a gradient, which this call cannot give: pass {argument}.detach()"
            )));
        }
        Ok(())
    }

    /// A trace would record the allocation of the result, and not the work.
    fn refuse_tracing(&self, py: Python<'_>, argument: &str) -> PyResult<()> {
        let has_proxy_mode = || {
            Ok::<_, PyErr>(
                !py.import("torch.fx.experimental.proxy_tensor")?
                    .call_method0("get_proxy_mode")?
                    .is_none(),
            )
        };
        if self.is_jit_tracing.bind(py).call0()?.is_truthy()?
            || (self.dispatch_mode_count.bind(py).call0()?.is_truthy()? && has_proxy_mode()?)
        {
            return Err(PyTypeError::new_err(format!(
                "{argument} is being traced, and a trace cannot record this call"
            )));
        }
        Ok(())
    }

    fn see<'py>(&'static self, tensor: Bound<'py, PyAny>, argument: &str) -> PyResult<Array<'py>> {
        let py = tensor.py();
        let (class, dispatch) = (self.tensor.bind(py), intern!(py, "__torch_dispatch__"));
        if !tensor.get_type().is(class)
            && !tensor.get_type().getattr(dispatch)?.is(class.getattr(dispatch)?)
        {
            return Err(PyTypeError::new_err(format!(
                "{argument} is a {}, whose values are not plain memory",
                type_name(&tensor)
            )));
        }
        let api = self
            .exchange
            .0
            .as_ref()
            .ok_or_else(|| PyTypeError::new_err("samebits needs PyTorch 2.11 or later"))?;
        let own_dtype = tensor.getattr(intern!(py, "dtype"))?;
        let dtype =
            dtype_named_by(&own_dtype).ok_or_else(|| dtypes::unsupported(argument, own_dtype))?;
        // DLPack has no name for some of PyTorch's byte-sized types.
        let bytes =
            self.dtypes[DType::U8 as usize].as_ref().filter(|_| dlpack::data_type(dtype).is_none());
        let shared = bytes.map_or_else(
            || Ok(tensor.clone()),
            |(bytes, _)| tensor.call_method1("view", (bytes,)),
        )?;
        let memory = api.with_tensor_view_no_sync(shared.as_borrowed(), |described, stream| {
            // SAFETY: PyTorch filled the description in, and the tensor is alive.
            let described = unsafe { TensorRef::from_raw(described) }
                .map_err(|error| PyValueError::new_err(format!("{argument}: {error}")))?;
            dlpack::memory(&described, dtype, stream as usize, argument)
        });
        let memory = memory.map_err(|cause| {
            type_error_from(
                py,
                format!("{argument} is not a dense tensor in CPU or CUDA memory"),
                cause,
            )
        })??;
        // A tensor without storage, such as a functionalized one, counts its offset from null.
        // No offset reaches a terabyte, and most real addresses do, which saves asking.
        let offset = || tensor.call_method0(intern!(py, "storage_offset"))?.extract::<usize>();
        if memory.address < 1 << 40
            && memory.address == offset()? * dtype.size()
            && !memory.layout.is_empty()
        {
            return Err(PyTypeError::new_err(format!("{argument} has elements but no memory")));
        }
        Ok(Array::new(tensor, self, memory))
    }

    fn new_empty<'py>(
        &'static self,
        like: &Bound<'py, PyAny>,
        like_dtype: Option<DType>,
        place: Place,
        layout: Layout,
        dtype: DType,
    ) -> PyResult<Option<Array<'py>>> {
        let py = like.py();
        let Some((_, keywords)) = &self.dtypes[dtype as usize] else { return Ok(None) };
        let strides = layout.strides().iter().map(|stride| stride / dtype.size() as isize);
        let arguments = (PyTuple::new(py, layout.shape())?, PyTuple::new(py, strides)?);
        // Of PyTorch's ways to allocate, this is the quickest, the more so without keywords. The
        // exchange API has one too, but `record_stream` ignores its tensors.
        let tensor = if like_dtype == Some(dtype) {
            like.call_method1(intern!(py, "new_empty_strided"), arguments)
        } else {
            like.call_method(intern!(py, "new_empty_strided"), arguments, Some(keywords.bind(py)))
        }?;
        if !tensor.get_type().is(&self.tensor) {
            return self.see(tensor, "the result").map(Some);
        }
        let address = tensor.call_method0(intern!(py, "data_ptr"))?.extract()?;
        Ok(Some(Array::new(tensor, self, Memory { address, dtype, layout, place })))
    }
}

fn is_negated(tensor: &Bound<'_, PyAny>) -> PyResult<bool> {
    tensor.call_method0(intern!(tensor.py(), "is_neg"))?.is_truthy()
}

impl Framework for Torch {
    fn name(&self) -> &'static str {
        "PyTorch"
    }

    fn read<'py>(
        &'static self,
        tensor: &Bound<'py, PyAny>,
        argument: &str,
    ) -> PyResult<Array<'py>> {
        self.refuse_gradients(tensor, argument)?;
        self.refuse_tracing(tensor.py(), argument)?;
        self.see(
            if is_negated(tensor)? { tensor.call_method0("resolve_neg")? } else { tensor.clone() },
            argument,
        )
    }

    fn check_out(&self, out: &Bound<'_, PyAny>) -> PyResult<()> {
        if is_negated(out)? {
            Err(PyValueError::new_err("out is a lazily negated view"))
        } else {
            Ok(())
        }
    }

    /// Autograd then notices if it had saved the old values.
    fn note_written(&self, out: &Bound<'_, PyAny>) -> PyResult<()> {
        self.increment_version.bind(out.py()).call1((out,)).map(drop)
    }

    fn empty<'py>(
        &'static self,
        like: &Array<'py>,
        layout: Layout,
        dtype: DType,
    ) -> PyResult<Option<Array<'py>>> {
        self.new_empty(
            &like.object,
            like.is_native().then(|| like.dtype()),
            like.memory.place,
            layout,
            dtype,
        )
    }

    /// The allocator works in stream order, and keeps a captured graph's memory for that graph.
    fn scratch<'py>(
        &'static self,
        like: &Bound<'py, PyAny>,
        place: Place,
        bytes: usize,
        _: bool,
    ) -> PyResult<Option<Array<'py>>> {
        self.new_empty(like, None, place, Layout::contiguous(&[bytes], 1).or_raise()?, DType::U8)
    }

    fn sums_are_signed(&self) -> bool {
        true
    }
}
