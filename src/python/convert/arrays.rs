//! Reading NumPy arrays, and lending our memory as arrays.
//!
//! The `numpy` crate's borrowed views are avoided: they assume that a stride is a whole number of
//! items, which is false for a field of packed records, and they panic when two threads borrow the
//! same memory.
#![allow(unsafe_code)]

use numpy::ndarray::{ArrayView, Dimension};
use numpy::npyffi::{_PyArray_GET_ITEM_DATA, NPY_ARRAY_WRITEABLE};
use numpy::{Element, PyArray, PyArray1, PyArrayMethods, PyUntypedArrayMethods};
use pyo3::prelude::*;

use crate::python::runtime::forking::{Imported, interned};

/// Call this before making an array. The crate would import NumPy itself, but under a lock that a
/// `fork` can inherit, and with a panic if the import fails or is interrupted.
pub fn import_numpy(py: Python) -> PyResult<()> {
    static NUMPY: Imported = Imported::new("numpy", "ndarray");
    NUMPY.get(py).map(drop)
}

/// Makes the `numpy` crate fill its lazy cells, so that no `fork` inherits a lock on one.
pub fn finish_first_uses(py: Python) -> PyResult<()> {
    import_numpy(py)?;
    let array = PyArray1::from_vec(py, vec![0i32]);
    array.reshape([1, 1])?;
    read::<i64, i64>(&array).map(drop)
}

/// The items of a one-dimensional array of `T`, however it is laid out. `None` for anything else,
/// which includes an array of the other byte order and a masked array.
pub fn read<T: Element + bytemuck::Pod, U: From<T>>(
    object: &Bound<PyAny>,
) -> PyResult<Option<Vec<U>>> {
    let py = object.py();
    // Only an object with this attribute can be an array; asking NumPy would import it.
    if !object.hasattr(interned!(py, "__array_interface__"))? {
        return Ok(None);
    }
    import_numpy(py)?;
    let Ok(array) = object.cast::<PyArray1<T>>() else {
        return Ok(None);
    };
    if object.hasattr(interned!(py, "mask"))? {
        return Ok(None);
    }
    let first = array.data();
    let stride = array.strides()[0];
    // SAFETY: an array's items lie a stride apart, and any bits are a `T`.
    let item = |index| unsafe { first.byte_offset(index as isize * stride).read_unaligned() };
    let mut items = Vec::new();
    crate::base::memory::extend(&mut items, (0..array.len()).map(|index| item(index).into()))?;
    Ok(Some(items))
}

/// A read-only array over `items`.
///
/// # Safety
/// `items` must not change or move while `owner` lives.
pub unsafe fn lend<'py, T: Element, D: Dimension>(
    owner: &Bound<'py, PyAny>,
    items: ArrayView<T, D>,
) -> PyResult<Bound<'py, PyArray<T, D>>> {
    import_numpy(owner.py())?;
    // SAFETY: the array keeps `owner` alive, and no other thread has seen it yet.
    unsafe {
        let array = PyArray::borrow_from_array(&items, owner.clone());
        (*_PyArray_GET_ITEM_DATA(array.as_array_ptr())).flags &= !NPY_ARRAY_WRITEABLE;
        Ok(array)
    }
}
