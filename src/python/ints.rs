//! Lists of ids. There is one int for each id in the process, made when it is first needed.
//!
//! Like CPython's own small ints these are immortal, so filling a list never touches them.
#![allow(unsafe_code)]

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};

use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::PyList;

/// An object starts with its count of references only in the usual 64-bit builds. In any other,
/// no int is kept.
const KEPT: usize = if size_of::<ffi::PyObject>() == 16
    && size_of::<usize>() == 8
    && cfg!(target_endian = "little")
{
    1 << 19
} else {
    0
};

/// From Python 3.12 on, a count whose low half is near this is immortal. Extensions built for older
/// versions still add to it and take from it, so it has room both ways. Before 3.12, the high half
/// holds more references than any program lives to release.
const IMMORTAL: u32 = 3 << 30;

static INTS: [AtomicPtr<ffi::PyObject>; KEPT] = [const { AtomicPtr::new(null_mut()) }; KEPT];

pub fn list<'py>(py: Python<'py>, ids: &[u32]) -> PyResult<Bound<'py, PyList>> {
    // SAFETY: the list is new, and before anything else sees it each of its slots is given an owned
    // reference or an immortal int. After an error it is freed, which its null slots allow.
    unsafe {
        let list = Bound::from_owned_ptr_or_err(py, ffi::PyList_New(ids.len() as ffi::Py_ssize_t))?;
        let items = (*list.as_ptr().cast::<ffi::PyListObject>()).ob_item;
        crate::base::memory::prefer_huge_pages(items.cast(), ids.len() * size_of::<usize>());
        for (index, &id) in ids.iter().enumerate() {
            let kept =
                INTS.get(id as usize).map_or(null_mut(), |slot| slot.load(Ordering::Acquire));
            items.add(index).write(if kept.is_null() { make(py, id)? } else { kept });
        }
        Ok(list.cast_into_unchecked())
    }
}

#[inline(never)]
fn make(py: Python, id: u32) -> PyResult<*mut ffi::PyObject> {
    // A dictionary's ids are signed, and no other id reaches the sign bit.
    let value = (id as i32).into();
    // SAFETY: the call returns a new int, or null with an error set.
    let int = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyLong_FromLong(value)) }?.into_ptr();
    if let Some(slot) = INTS.get(id as usize) {
        // SAFETY: the GIL is held, and by `KEPT` the object starts with its count. From Python 3.14
        // on, that has 32 bits and flags follow it.
        unsafe {
            match has_flags(py) {
                true => int.cast::<u32>().write(IMMORTAL),
                false => int.cast::<u64>().write(1 << 62 | IMMORTAL as u64),
            }
        }
        slot.store(int, Ordering::Release);
    }
    Ok(int)
}

fn has_flags(py: Python) -> bool {
    static ANSWER: crate::base::lazy::Once<bool> = crate::base::lazy::Once::new();
    *ANSWER.get_or_init(|| py.version_info() >= (3, 14))
}
