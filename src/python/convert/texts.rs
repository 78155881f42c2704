//! Borrowing the caller's texts, one or many, without copying them.

mod long_list;

use long_list::LongList;
use pyo3::prelude::*;
use pyo3::types::string::PyStringData;
use pyo3::types::{PyBytes, PyFloat, PyList, PyMapping, PyString};

use super::arrow::{self, TextColumn};
use super::objects;
use crate::base::memory;
use crate::base::parallel::Control;
use crate::base::simd::prefetch;
use crate::jobs::batch::weight_up_to;
use crate::python::errors::{type_error, type_error_with_hint};
use crate::python::runtime::exiting::guard_thread;
use crate::python::runtime::forking::interned;
use crate::python::runtime::gil::{LONG_TEXT, detached_if_long};
use crate::text::Text;

/// Borrows a `str` as CPython stores it. Asking for UTF-8 would convert it on this thread alone,
/// and leave a second copy attached to the string.
#[inline(always)]
#[allow(unsafe_code)]
pub fn borrow_str<'a>(string: &'a Bound<PyString>) -> PyResult<Text<'a>> {
    // SAFETY: this reads a C bit field, laid out as PyO3 expects on every platform that we build
    // for. A string is immutable, so the borrow outlasts releasing the GIL.
    Ok(match unsafe { string.data() }? {
        PyStringData::Ucs1(units) => Text::Latin1(units),
        PyStringData::Ucs2(units) => Text::Ucs2(units),
        PyStringData::Ucs4(units) => Text::Ucs4(units),
    })
}

/// Borrows a `str` or `bytes`. `refuse` makes the error for anything else.
#[inline(always)]
pub fn borrow_or<'a>(
    object: &'a Bound<PyAny>,
    refuse: impl FnOnce() -> PyErr,
) -> PyResult<Text<'a>> {
    if let Ok(string) = object.cast::<PyString>() {
        return borrow_str(string);
    }
    let bytes = object.cast::<PyBytes>().map_err(|_| refuse())?;
    Ok(Text::Bytes(bytes.as_bytes()))
}

/// Starts to fetch the first characters of `text`, which follow its header, so that they arrive while
/// the other arguments are checked.
#[inline(always)]
pub fn prefetch_text(text: &Bound<PyAny>) {
    for line in 0..3 {
        let offset = size_of::<pyo3::ffi::PyASCIIObject>() + 64 * line;
        prefetch(text.as_ptr().wrapping_byte_add(offset));
    }
}

/// The argument `text`, a `str` or `bytes`. `for_many` is the call to suggest for a list of texts.
#[inline(always)]
pub fn one_text<'a>(text: &'a Bound<PyAny>, for_many: &str) -> PyResult<Text<'a>> {
    borrow_or(text, || not_a_text(text, "text to be str or bytes", for_many))
}

/// [`one_text`] for a call that gives positions in characters, for which `bytes` will not do.
pub fn one_str<'a, 'py>(
    text: &'a Bound<'py, PyAny>,
    for_many: &str,
) -> PyResult<&'a Bound<'py, PyString>> {
    text.cast().map_err(|_| not_a_text(text, "text to be a str", for_many))
}

#[cold]
fn not_a_text(found: &Bound<PyAny>, expected: &str, for_many: &str) -> PyErr {
    guard_thread();
    let first = found.get_item(0);
    if first.is_ok_and(|first| is_text(&first)) {
        return type_error_with_hint(
            found,
            expected,
            &format!("for several texts, use {for_many}"),
        );
    }
    type_error(found, expected)
}

pub fn is_text(object: &Bound<PyAny>) -> bool {
    object.is_instance_of::<PyString>() || object.is_instance_of::<PyBytes>()
}

/// Runs `job` on the texts of a batch, which up to `threads` threads have borrowed.
pub fn with_texts<T>(
    texts: &Bound<PyAny>,
    threads: Option<i64>,
    job: impl FnOnce(&[Text]) -> PyResult<T>,
) -> PyResult<T> {
    guard_thread();
    match LongList::hold(texts, threads)? {
        Some(list) => job(list.texts()),
        None => job(&Texts::new(texts)?.borrow_on(texts.py(), threads)?),
    }
}

/// Keeps the texts of a batch alive, whatever other threads do to the caller's list.
pub enum Texts<'py> {
    Objects(Vec<Bound<'py, PyAny>>),
    /// The chunks of an Arrow column.
    Arrow(Vec<TextColumn>),
}

impl<'py> Texts<'py> {
    /// Takes any iterable of texts, or an Arrow column.
    pub fn new(texts: &Bound<'py, PyAny>) -> PyResult<Self> {
        const EXPECTED: &str = "a list of texts";
        guard_thread();
        if let Ok(list) = texts.cast_exact::<PyList>() {
            return Ok(Self::Objects(items_of(list)?));
        }
        if is_text(texts) {
            return Err(type_error_with_hint(texts, EXPECTED, "for one text, write [text]"));
        }
        // Iterating over a table or a dict would give the names of its columns.
        let py = texts.py();
        if texts.cast::<PyMapping>().is_ok() || texts.hasattr(interned!(py, "columns"))? {
            return Err(type_error_with_hint(texts, EXPECTED, "pass one column of it"));
        }
        // A pandas Series has Arrow's interface too, but needs PyArrow for it.
        let is_pandas = texts.hasattr(interned!(py, "iloc"))?;
        if !is_pandas && let Some(chunks) = arrow::import(texts)? {
            return Ok(Self::Arrow(chunks));
        }
        let items = texts.try_iter().map_err(|_| type_error(texts, EXPECTED))?;
        memory::collect(items).map(Self::Objects)
    }

    pub fn borrow(&self) -> PyResult<Vec<Text<'_>>> {
        match self {
            Self::Arrow(chunks) => {
                let alone = Control { threads: 1, interrupted: &|| false };
                Ok(arrow::check_strings(chunks, arrow::cells(chunks)?, alone)?)
            }
            Self::Objects(objects) => {
                let mut texts = room_for(objects.len())?;
                for (row, text) in objects.iter().enumerate() {
                    objects.get(row + AHEAD).inspect(|later| prefetch(later.as_ptr()));
                    texts.push(borrow_or(text, || bad_row(text, "str or bytes", row))?);
                }
                Ok(texts)
            }
        }
    }

    /// As [`Texts::borrow`], but a long Arrow column is checked on up to `threads` threads.
    fn borrow_on(&self, py: Python, threads: Option<i64>) -> PyResult<Vec<Text<'_>>> {
        let Self::Arrow(chunks) = self else {
            return self.borrow();
        };
        let cells = arrow::cells(chunks)?;
        detached_if_long(py, weight_up_to(&cells, LONG_TEXT), threads, |control| {
            arrow::check_strings(chunks, cells, control)
        })
    }

    /// Each text as a Python `str`, for a call that returns slices of them.
    pub fn into_strings(self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyString>>> {
        match self {
            Self::Arrow(chunks) => {
                memory::collect(arrow::strings(&chunks).map(|text| objects::string(py, text?)))
            }
            Self::Objects(objects) => {
                memory::collect(objects.iter().enumerate().map(|(row, text)| {
                    let string = text.cast::<PyString>().cloned();
                    string.map_err(|_| bad_row(text, "str", row))
                }))
            }
        }
    }
}

/// A batch's strings are scattered over the heap, so each is prefetched this many rows early.
const AHEAD: usize = 16;

/// An empty list with room for one item for each of `rows`.
fn room_for<T>(rows: usize) -> crate::Result<Vec<T>> {
    let mut items = Vec::<T>::new();
    memory::reserve(&mut items, rows)?;
    memory::prefer_huge_pages(items.as_mut_ptr().cast(), rows * size_of::<T>());
    Ok(items)
}

fn items_of<'py>(list: &Bound<'py, PyList>) -> crate::Result<Vec<Bound<'py, PyAny>>> {
    let mut items = room_for(list.len())?;
    list.iter().try_for_each(|item| memory::push(&mut items, item))?;
    Ok(items)
}

#[cold]
fn bad_row(found: &Bound<PyAny>, expected: &str, row: usize) -> PyErr {
    let expected = format!("{expected} in row {row}");
    // pandas marks a missing text with NaN.
    let is_nan = found.cast::<PyFloat>().is_ok_and(|number| number.value().is_nan());
    if is_nan || found.is_none() {
        return type_error_with_hint(found, &expected, "the text is missing, so drop or fill it");
    }
    type_error(found, &expected)
}
