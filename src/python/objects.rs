//! Python objects that may be large. PyO3's own constructors panic when memory runs out.

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList, PyString};

use crate::base::memory::{self, check_room};

/// A list of small objects, or of ones that were made in a way that can fail.
pub fn list<'py, T: IntoPyObject<'py>>(
    py: Python<'py>,
    items: impl Iterator<Item = PyResult<T>>,
) -> PyResult<Bound<'py, PyList>> {
    /// About the size of a tuple of two ints.
    const ITEM: usize = 128;
    const TOGETHER: usize = 16;
    let objects = memory::collect(items.enumerate().map(|(index, item)| {
        if index % TOGETHER == 0 {
            check_room(TOGETHER * ITEM)?;
        }
        item?.into_bound_py_any(py)
    }))?;
    check_room(size_of_val(&objects[..]))?;
    PyList::new(py, objects)
}

pub fn string<'py>(py: Python<'py>, text: &str) -> PyResult<Bound<'py, PyString>> {
    PyString::from_bytes(py, text.as_bytes())
}

pub fn bytes<'py>(py: Python<'py>, bytes: &[u8]) -> PyResult<Bound<'py, PyBytes>> {
    check_room(bytes.len())?;
    Ok(PyBytes::new(py, bytes))
}

/// The items of an iterable, as PyO3 would extract a `Vec`.
pub fn read<'py, T: FromPyObjectOwned<'py>>(items: &Bound<'py, PyAny>) -> PyResult<Vec<T>> {
    memory::collect(items.try_iter()?.map(|item| item?.extract::<T>().map_err(Into::into)))
}
