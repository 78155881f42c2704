//! A quicker way into `Tokenizer.encode`, for its usual calls.
//!
//! On a line of text, comparing the keywords' names takes a tenth of the call. Python interns the
//! names in a program's source, so their addresses do. Any other call goes on to PyO3's own parser.
#![allow(unsafe_code)]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use pyo3::exceptions::PySystemError;
use pyo3::ffi::{self, PyObject};
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::PyTokenizer;
use super::convert::keyword;

use crate::base::lazy::Once;

struct Original {
    method: Py<PyAny>,
    /// `add_special_tokens` and `special`.
    names: [Py<PyString>; 2],
}

static ORIGINAL: Once<Original> = Once::new();

/// Puts [`encode`] in the place of the method that PyO3 made, with the same name and docs.
pub fn install(py: Python) -> PyResult<()> {
    let class = py.get_type::<PyTokenizer>();
    let method = class.getattr("encode")?;
    let names = ["add_special_tokens", "special"].map(|name| PyString::intern(py, name).unbind());
    let original = ORIGINAL.get_or_init(|| Original { method: method.unbind(), names });
    // SAFETY: PyO3 makes a method a descriptor whose definition lives for ever, as the copy does. The
    // flags are those of the function's type.
    let quick = unsafe {
        let definition = Box::leak(Box::new(ffi::PyMethodDef {
            ml_meth: ffi::PyMethodDefPointer { PyCFunctionFastWithKeywords: encode },
            ml_flags: ffi::METH_FASTCALL | ffi::METH_KEYWORDS,
            ..*(*original.method.as_ptr().cast::<ffi::PyMethodDescrObject>()).d_method
        }));
        Bound::from_owned_ptr_or_err(py, ffi::PyDescr_NewMethod(class.as_type_ptr(), definition))?
    };
    class.setattr("encode", quick)
}

unsafe extern "C" fn encode(
    this: *mut PyObject,
    args: *const *mut PyObject,
    positional: ffi::Py_ssize_t,
    names: *mut PyObject,
) -> *mut PyObject {
    // SAFETY: Python calls this with the GIL held.
    let py = unsafe { Python::assume_attached() };
    // SAFETY: `this` is a tokenizer. `names` is null or a tuple,
    // and `args` has a live object for each positional argument and then for each name.
    let call = || unsafe {
        let original = ORIGINAL.get().expect("it is installed");
        let named = if names.is_null() { 0 } else { ffi::PyTuple_GET_SIZE(names) };
        // While Python shuts down, only a call that came through PyO3 can make its errors.
        let (mut values, mut is_usual) =
            ([None; 2], positional == 1 && ffi::Py_IsInitialized() != 0);
        for nth in 0..named {
            let name = ffi::PyTuple_GET_ITEM(names, nth);
            match original.names.iter().position(|known| known.as_ptr() == name) {
                Some(which) => {
                    values[which] = Some(Borrowed::from_ptr(py, *args.offset(positional + nth)))
                }
                None => is_usual = false,
            }
        }
        if !is_usual {
            let all: Vec<_> = [this]
                .into_iter()
                .chain((0..positional + named).map(|nth| *args.offset(nth)))
                .collect();
            return Ok(ffi::PyObject_Vectorcall(
                original.method.as_ptr(),
                all.as_ptr(),
                1 + positional as usize,
                names,
            ));
        }
        let this = Borrowed::from_ptr(py, this).cast_unchecked::<PyTokenizer>();
        let add_special_tokens =
            values[0].as_deref().map_or(Ok(true), keyword::add_special_tokens)?;
        let special = values[1].as_deref().filter(|special| !special.is_none());
        let text = Borrowed::from_ptr(py, *args);
        this.get().encode(&text, add_special_tokens, special, None, None, None).map(Bound::into_ptr)
    };
    let result = catch_unwind(AssertUnwindSafe(call));
    result.unwrap_or_else(|_| Err(PySystemError::new_err("a fault in huozi"))).unwrap_or_else(
        |error| {
            error.restore(py);
            null_mut()
        },
    )
}
