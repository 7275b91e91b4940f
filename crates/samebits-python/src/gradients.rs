//! Handing a call to `samebits.torch` when one of its tensors needs a gradient.
//!
//! Reading such a tensor raises [`NeedsGradient`], before anything is written. Each function of the
//! module is called through [`enter`], which catches that. Other calls pay for no further check.

use std::ffi::{CString, c_int};
use std::mem::transmute;
use std::ptr::{null, null_mut};

use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCFunction, PyDict, PyTuple};

pyo3::create_exception!(samebits._native, NeedsGradient, PyValueError);

/// How PyO3's functions take arguments, if they take any.
const CONVENTION: c_int = ffi::METH_FASTCALL | ffi::METH_KEYWORDS;

/// A function as PyO3 made it, which is never released.
struct Plain {
    function: *mut ffi::PyObject,
    call: ffi::PyCFunctionFastWithKeywords,
    owner: *mut ffi::PyObject,
}

/// Each new function belongs to a module whose state is its [`Plain`]. With any other kind of
/// owner, Python would print and pickle it as a method.
static mut HOLDER: ffi::PyModuleDef = ffi::PyModuleDef {
    m_base: ffi::PyModuleDef_HEAD_INIT,
    m_name: c"samebits._native.function".as_ptr(),
    m_doc: null(),
    m_size: size_of::<Plain>() as ffi::Py_ssize_t,
    m_methods: null_mut(),
    m_slots: null_mut(),
    m_traverse: None,
    m_clear: None,
    m_free: None,
};

/// Replaces the functions of `module` by ones that also serve tensors that need a gradient.
pub fn keep_in(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    // Not exported, but pickling the error looks for it here.
    module.setattr("NeedsGradient", py.get_type::<NeedsGradient>())?;
    for (name, plain) in module.dict().copy()? {
        // SAFETY: it is asked only of built-in functions.
        let flags = || unsafe { ffi::PyCFunction_GetFlags(plain.as_ptr()) };
        if !plain.is_instance_of::<PyCFunction>() || flags() & CONVENTION != CONVENTION {
            continue;
        }
        let (signature, doc) = (plain.getattr("__text_signature__")?, plain.getattr("__doc__")?);
        let definition = Box::leak(Box::new(ffi::PyMethodDef {
            ml_name: CString::new(name.to_string())?.into_raw(),
            ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: enter },
            ml_flags: CONVENTION,
            ml_doc: CString::new(format!("{name}{signature}\n--\n\n{doc}"))?.into_raw(),
        }));
        let home = plain.getattr("__module__")?;
        // SAFETY: `plain` has the convention of `enter`. Both definitions live forever, and the
        // holder's state has room for a `Plain`.
        let function = unsafe {
            let holder = Bound::from_owned_ptr_or_err(py, ffi::PyModule_Create(&raw mut HOLDER))?;
            ffi::PyModule_GetState(holder.as_ptr()).cast::<Plain>().write(Plain {
                call: transmute::<Option<ffi::PyCFunction>, ffi::PyCFunctionFastWithKeywords>(
                    ffi::PyCFunction_GetFunction(plain.as_ptr()),
                ),
                owner: ffi::PyCFunction_GetSelf(plain.as_ptr()),
                function: plain.into_ptr(),
            });
            let function = ffi::PyCFunction_NewEx(definition, holder.as_ptr(), home.as_ptr());
            Bound::from_owned_ptr_or_err(py, function)
        }?;
        module.dict().set_item(name, function)?;
    }
    Ok(())
}

/// # Safety
///
/// Python must call it, as a function that [`keep_in`] made.
unsafe extern "C" fn enter(
    holder: *mut ffi::PyObject,
    values: *const *mut ffi::PyObject,
    positional: ffi::Py_ssize_t,
    keywords: *mut ffi::PyObject,
) -> *mut ffi::PyObject {
    // SAFETY: the thread is attached, and the caller keeps the arguments alive. `values` has the
    // positional ones and then one for each keyword. `keep_in` filled the holder in.
    unsafe {
        let plain = &*ffi::PyModule_GetState(holder).cast::<Plain>();
        let result = (plain.call)(plain.owner, values, positional, keywords);
        if !result.is_null() {
            return result;
        }
        Python::attach(|py| {
            let borrow = |object| Bound::from_borrowed_ptr(py, object);
            let value = |index| borrow(*values.add(index));
            let keywords = Bound::from_borrowed_ptr_or_opt(py, keywords);
            retry(PyErr::fetch(py), borrow(plain.function), positional as usize, keywords, value)
                .map(Bound::into_ptr)
                .unwrap_or_else(|error| {
                    error.restore(py);
                    null_mut()
                })
        })
    }
}

/// Makes the call of `plain` again in `samebits.torch`, if its `error` was for want of a gradient.
fn retry<'py>(
    error: PyErr,
    plain: Bound<'py, PyAny>,
    positional: usize,
    keywords: Option<Bound<'py, PyAny>>,
    value: impl Fn(usize) -> Bound<'py, PyAny>,
) -> PyResult<Bound<'py, PyAny>> {
    static RETRY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    let py = plain.py();
    if !error.is_instance_of::<NeedsGradient>(py) {
        return Err(error);
    }
    let named = PyDict::new(py);
    if let Some(keywords) = keywords {
        for (index, keyword) in keywords.try_iter()?.enumerate() {
            named.set_item(keyword?, value(positional + index))?;
        }
    }
    let arguments = PyTuple::new(py, (0..positional).map(value))?;
    RETRY.import(py, "samebits.torch", "_retry")?.call1((plain, arguments, named, error.value(py)))
}
