//! Python objects that may be large. PyO3's own constructors panic when memory runs out.

use std::ffi::CStr;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};
use pyo3::{IntoPyObjectExt, ffi};

use crate::base::memory::{self, check_room};

/// A list of `items`. Each must be small, or be an object already.
pub fn list<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    items: impl Iterator<Item = PyResult<T>>,
) -> PyResult<Bound<'py, PyList>> {
    /// About the size of a tuple of two ints.
    const ITEM_BYTES: usize = 128;
    const ITEMS_PER_CHECK: usize = 16;
    let objects = memory::collect(items.enumerate().map(|(index, item)| {
        if index % ITEMS_PER_CHECK == 0 {
            check_room(ITEMS_PER_CHECK * ITEM_BYTES)?;
        }
        item?.into_bound_py_any(py)
    }))?;
    check_room(size_of_val(&objects[..]))?;
    PyList::new(py, objects)
}

pub fn string<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyString>> {
    PyString::from_bytes(py, text.as_bytes())
}

/// `bytes.decode("utf-8", errors)`, without making the `bytes` object.
#[inline]
#[allow(unsafe_code)]
pub fn decode_utf8<'py>(
    py: Python<'py>,
    bytes: &[u8],
    errors: &CStr,
) -> PyResult<Bound<'py, PyString>> {
    // SAFETY: both pointers outlive the call, which returns a new `str`, or null with an error set.
    unsafe {
        let text =
            ffi::PyUnicode_DecodeUTF8(bytes.as_ptr().cast(), bytes.len() as _, errors.as_ptr());
        Ok(Bound::from_owned_ptr_or_err(py, text)?.cast_into_unchecked())
    }
}

pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    check_room(bytes.len())?;
    Ok(PyBytes::new(py, bytes))
}

/// The items of an iterable, as PyO3 would extract a `Vec`.
pub fn read<'py, T: FromPyObjectOwned<'py>>(items: &Bound<'py, PyAny>) -> PyResult<Vec<T>> {
    memory::collect(items.try_iter()?.map(|item| item?.extract::<T>().map_err(Into::into)))
}
