//! Arrow's C data interface: string arrays in and lists of ids out, neither of them copied.
//!
//! The interface is three frozen C structs, which cost less to declare than the Arrow crates do to
//! compile. Like every consumer, we trust a producer's buffers to be as long as it says.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, null, null_mut};
use std::sync::Arc;

use super::forking::interned;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use super::exception;
use crate::Error;
use crate::jobs::corpus::Column;

#[repr(C)]
struct Schema {
    format: *const c_char,
    name: *const c_char,
    metadata: *const c_char,
    flags: i64,
    n_children: i64,
    children: *mut *mut Schema,
    dictionary: *mut Schema,
    release: Option<unsafe extern "C" fn(*mut Schema)>,
    private_data: *mut c_void,
}

#[repr(C)]
struct Array {
    length: i64,
    null_count: i64,
    offset: i64,
    n_buffers: i64,
    n_children: i64,
    buffers: *mut *const c_void,
    children: *mut *mut Array,
    dictionary: *mut Array,
    release: Option<unsafe extern "C" fn(*mut Array)>,
    private_data: *mut c_void,
}

#[repr(C)]
struct Stream {
    get_schema: Option<unsafe extern "C" fn(*mut Stream, *mut Schema) -> c_int>,
    get_next: Option<unsafe extern "C" fn(*mut Stream, *mut Array) -> c_int>,
    get_last_error: Option<unsafe extern "C" fn(*mut Stream) -> *const c_char>,
    release: Option<unsafe extern "C" fn(*mut Stream)>,
    private_data: *mut c_void,
}

macro_rules! owned {
    ($($name:ident: $capsule:literal),*) => {$(
        impl $name {
            const CAPSULE: &CStr = $capsule;

            /// The interface marks a struct as empty by a null `release`.
            fn released() -> Self {
                // SAFETY: every field is an integer, a raw pointer or an optional function.
                unsafe { std::mem::zeroed() }
            }

            /// Moves the struct out of its capsule, as consumers do.
            fn take(capsule: &Bound<PyAny>) -> PyResult<Self> {
                let held = capsule.cast::<PyCapsule>()?.pointer_checked(Some(Self::CAPSULE))?;
                // SAFETY: the capsule's name says what it holds, and the interface allows the move.
                let taken = unsafe { ptr::replace(held.cast().as_ptr(), Self::released()) };
                match taken.release {
                    Some(_) => Ok(taken),
                    None => Err(Error::Invalid("the Arrow data was already consumed".into()))?,
                }
            }
        }

        impl Drop for $name {
            fn drop(&mut self) {
                if let Some(release) = self.release {
                    // SAFETY: we own the struct, and it has not been released.
                    unsafe { release(self) }
                }
            }
        }

        // SAFETY: the interface lets any thread release a struct.
        unsafe impl Send for $name {}
    )*};
}
owned!(Schema: c"arrow_schema", Array: c"arrow_array", Stream: c"arrow_array_stream");

// SAFETY: an exported array's buffers are immutable.
unsafe impl Sync for Array {}

#[derive(Clone, Copy)]
enum Layout {
    Offsets32,
    Offsets64,
    Views,
}

impl Layout {
    fn of(py: Python, schema: &Schema) -> PyResult<Self> {
        // SAFETY: a live schema's format is a C string.
        match unsafe { CStr::from_ptr(schema.format) }.to_bytes() {
            b"u" => Ok(Self::Offsets32),
            b"U" => Ok(Self::Offsets64),
            b"vu" => Ok(Self::Views),
            other => {
                let other = String::from_utf8_lossy(other);
                let message = format!("expected an Arrow array of strings, not of type {other:?}");
                Err(exception(py, "InvalidTypeError", (message,)))
            }
        }
    }
}

/// One array of strings, kept alive for as long as this is.
pub struct Strings {
    array: Array,
    layout: Layout,
}

impl Strings {
    /// # Safety
    /// The buffer must exist and hold `index + 1` items.
    unsafe fn item<T>(&self, buffer: usize, index: usize) -> T {
        // SAFETY: as the caller promises. Producers need not align their buffers.
        unsafe { (*self.array.buffers.add(buffer)).cast::<T>().add(index).read_unaligned() }
    }
}

impl Column for Strings {
    fn rows(&self) -> usize {
        self.array.length as usize
    }

    fn cell(&self, row: usize) -> Option<&[u8]> {
        assert!(row < self.rows());
        let at = self.array.offset as usize + row;
        // SAFETY: the row exists, and these are the layouts of Arrow's columnar format.
        unsafe {
            let has_nulls = self.array.null_count != 0 && !(*self.array.buffers).is_null();
            if has_nulls && self.item::<u8>(0, at / 8) >> (at % 8) & 1 == 0 {
                return None;
            }
            let narrow = |at| i64::from(self.item::<i32>(1, at));
            let (buffer, start, end) = match self.layout {
                Layout::Offsets32 => (2, narrow(at), narrow(at + 1)),
                Layout::Offsets64 => (2, self.item(1, at), self.item(1, at + 1)),
                Layout::Views => match self.item::<[i32; 4]>(1, at).map(i64::from) {
                    [len @ ..=12, ..] => (1, at as i64 * 16 + 4, at as i64 * 16 + 4 + len),
                    [len, _, buffer, start] => (2 + buffer, start, start + len),
                },
            };
            // The buffer of an array with no bytes may be null.
            if end <= start {
                return Some(&[]);
            }
            let bytes = (*self.array.buffers.add(buffer as usize)).cast::<u8>();
            Some(std::slice::from_raw_parts(bytes.add(start as usize), (end - start) as usize))
        }
    }
}

/// The arrays of an Arrow array, chunked array or stream, or `None` if `object` is none of them.
pub fn import(object: &Bound<PyAny>) -> PyResult<Option<Vec<Strings>>> {
    let py = object.py();
    if let Some(export) = object.getattr_opt(interned!(py, "__arrow_c_array__"))? {
        let (schema, array): (Bound<PyAny>, Bound<PyAny>) = export.call0()?.extract()?;
        let layout = Layout::of(py, &Schema::take(&schema)?)?;
        let array = Array::take(&array)?;
        return Ok(Some(vec![Strings { array, layout }]));
    }
    let Some(export) = object.getattr_opt(interned!(py, "__arrow_c_stream__"))? else {
        return Ok(None);
    };
    let mut stream = Stream::take(&export.call0()?)?;
    let (get_schema, get_next) = (stream.get_schema, stream.get_next);
    let layout = Layout::of(py, &stream.fill(get_schema, Schema::released())?)?;
    let mut arrays = Vec::new();
    loop {
        let array = stream.fill(get_next, Array::released())?;
        if array.release.is_none() {
            return Ok(Some(arrays));
        }
        arrays.push(Strings { array, layout });
    }
}

impl Stream {
    fn fill<T>(
        &mut self,
        callback: Option<unsafe extern "C" fn(*mut Self, *mut T) -> c_int>,
        mut out: T,
    ) -> crate::Result<T> {
        // SAFETY: the stream is live and the callback is its own.
        match callback.map(|callback| unsafe { callback(self, &mut out) }) {
            Some(0) => Ok(out),
            code => {
                let cause = std::io::Error::from_raw_os_error(code.unwrap_or_default());
                Err(Error::Invalid(format!("the Arrow stream failed: {cause}")))
            }
        }
    }
}

/// Every string of `arrays`. Arrow does not enforce UTF-8, so that is checked.
pub fn texts(arrays: &[Strings]) -> crate::Result<Vec<&str>> {
    let cells = arrays.iter().flat_map(|array| (0..array.rows()).map(|row| array.cell(row)));
    let text = |(row, cell): (usize, Option<_>)| {
        let invalid = |what| Error::Invalid(format!("row {row} of the Arrow array is {what}"));
        simdutf8::basic::from_utf8(cell.ok_or_else(|| invalid("null"))?)
            .map_err(|_| invalid("not UTF-8"))
    };
    crate::base::memory::collect(cells.enumerate().map(text))
}

/// What an exported struct points to. A consumer may move the child out and outlive its parent.
struct Private<T> {
    buffers: [*const c_void; 2],
    child: Option<Box<T>>,
    _owner: Option<Arc<dyn Send + Sync>>,
}

impl<T> Private<T> {
    /// Returns the fields `private_data`, `buffers` and `children`.
    fn leak(self) -> (*mut c_void, *mut *const c_void, *mut *mut T) {
        let private = Box::into_raw(Box::new(self));
        // SAFETY: the box was just made. An `Option<Box<T>>` is laid out as a pointer.
        unsafe {
            (
                private.cast(),
                (&raw mut (*private).buffers).cast(),
                (&raw mut (*private).child).cast(),
            )
        }
    }
}

impl Schema {
    fn export(format: &'static CStr, name: &'static CStr, child: Option<Self>) -> Self {
        unsafe extern "C" fn release(schema: *mut Schema) {
            // SAFETY: called once, on a schema made below.
            unsafe {
                drop(Box::<Private<Schema>>::from_raw((*schema).private_data.cast()));
                (*schema).release = None;
            }
        }
        const NULLABLE: i64 = 2;
        let n_children = child.is_some().into();
        let private = Private { buffers: [null(); 2], child: child.map(Box::new), _owner: None };
        let (private_data, _, children) = private.leak();
        Self {
            format: format.as_ptr(),
            name: name.as_ptr(),
            metadata: null(),
            flags: NULLABLE,
            n_children,
            children,
            dictionary: null_mut(),
            release: Some(release),
            private_data,
        }
    }
}

impl Array {
    fn export(
        length: usize,
        data: *const c_void,
        child: Option<Self>,
        owner: Arc<dyn Send + Sync>,
    ) -> Self {
        unsafe extern "C" fn release(array: *mut Array) {
            // SAFETY: called once, on an array made below.
            unsafe {
                drop(Box::<Private<Array>>::from_raw((*array).private_data.cast()));
                (*array).release = None;
            }
        }
        let n_children = child.is_some().into();
        let private =
            Private { buffers: [null(), data], child: child.map(Box::new), _owner: Some(owner) };
        let (private_data, buffers, children) = private.leak();
        Self {
            length: length as i64,
            null_count: 0,
            offset: 0,
            n_buffers: 2,
            n_children,
            buffers,
            children,
            dictionary: null_mut(),
            release: Some(release),
            private_data,
        }
    }
}

/// The result of `__arrow_c_array__` for a `large_list<int32>`.
///
/// `view` gives the flat ids and the row bounds: one more than there are rows, rising to the
/// number of ids.
pub fn export<'py, T: Send + Sync + 'static>(
    py: Python<'py>,
    owner: Arc<T>,
    view: impl FnOnce(&T) -> (&[i32], &[i64]),
) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
    let (ids, bounds) = view(&owner);
    let values = Array::export(ids.len(), ids.as_ptr().cast(), None, owner.clone());
    let array =
        Array::export(bounds.len() - 1, bounds.as_ptr().cast(), Some(values), owner.clone());
    let schema = Schema::export(c"+L", c"", Some(Schema::export(c"i", c"item", None)));
    Ok((
        PyCapsule::new_with_value(py, schema, Schema::CAPSULE)?,
        PyCapsule::new_with_value(py, array, Array::CAPSULE)?,
    ))
}
