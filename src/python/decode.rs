//! `decode`, `decode_bytes`, `decode_batch` and `decode_stream`.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use pyo3::exceptions::PyOverflowError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::sync::critical_section::with_critical_section;
use pyo3::types::{PyByteArray, PyBytes, PyInt, PyList, PyString, PyTuple};

use super::convert::type_error;
use super::exclusive::Exclusive;
use super::exiting::guard_thread;
use super::{PyTokenizer, arrays, detached, exception, objects};
use crate::base::memory;
use crate::base::simd::prefetch;
use crate::pipeline::decode::{DecodeOptions, DecodeStream};
use crate::{Error, Tokenizer};

/// From this many ids, a call releases the GIL; it answers Ctrl-C after each such share.
const LONG: usize = 1 << 16;

#[pymethods]
impl PyTokenizer {
    /// The text of `ids`. `errors` is as in `bytes.decode`; `unknown` is "raise" or "skip".
    #[pyo3(signature = (ids, *, skip_special_tokens = false, errors = "replace", unknown = "raise"))]
    fn decode<'py>(
        &self,
        ids: &Bound<'py, PyAny>,
        skip_special_tokens: bool,
        errors: &str,
        unknown: &str,
    ) -> PyResult<Bound<'py, PyString>> {
        let options = options(skip_special_tokens, errors != "replace", unknown)?;
        let bytes = self.bytes_of(ids.py(), &read_ids(ids, options)?, options)?;
        text(ids.py(), &bytes, &CString::new(errors)?)
    }

    /// The bytes of `ids`, which need not be UTF-8.
    #[pyo3(signature = (ids, *, skip_special_tokens = false, unknown = "raise"))]
    fn decode_bytes<'py>(
        &self,
        ids: &Bound<'py, PyAny>,
        skip_special_tokens: bool,
        unknown: &str,
    ) -> PyResult<Bound<'py, PyBytes>> {
        let options = options(skip_special_tokens, true, unknown)?;
        let bytes = self.bytes_of(ids.py(), &read_ids(ids, options)?, options)?;
        objects::bytes(ids.py(), &bytes)
    }

    /// The text of each row of a `Batch`, a two-dimensional array or a sequence of sequences.
    #[pyo3(signature = (batch, *, skip_special_tokens = false, errors = "replace", unknown = "raise"))]
    fn decode_batch<'py>(
        &self,
        batch: &Bound<'py, PyAny>,
        skip_special_tokens: bool,
        errors: &str,
        unknown: &str,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = batch.py();
        let options = options(skip_special_tokens, errors != "replace", unknown)?;
        let errors = &CString::new(errors)?;
        let decode = |ids: &[i64]| {
            py.check_signals()?;
            text(py, &self.bytes_of(py, ids, options)?, errors)
        };
        let (Some(ids), Some(offsets)) = (batch.getattr_opt("ids")?, batch.getattr_opt("offsets")?)
        else {
            let rows =
                batch.try_iter().map_err(|_| type_error(batch, "a Batch or a sequence of rows"))?;
            return objects::list(py, rows.map(|row| decode(&read_ids(&row?, options)?)));
        };
        let (ids, bounds) =
            (read_ids(&ids, options)?, read_ids(&offsets, DecodeOptions::default())?);
        let row = |bounds: &[i64]| {
            let row = ids.get(bounds[0] as usize..bounds[1] as usize).ok_or_else(|| {
                Error::Invalid(format!("the offsets {bounds:?} are not a row of the batch's ids"))
            });
            decode(row?)
        };
        objects::list(py, bounds.windows(2).map(row))
    }

    /// A stream that goes on from `prompt_ids`, and ends before the first string of `stop`.
    #[pyo3(signature = (prompt_ids = None, *, skip_special_tokens = false, unknown = "raise", stop = None))]
    fn decode_stream(
        &self,
        prompt_ids: Option<&Bound<PyAny>>,
        skip_special_tokens: bool,
        unknown: &str,
        stop: Option<&Bound<PyAny>>,
    ) -> PyResult<PyDecodeStream> {
        let options = options(skip_special_tokens, false, unknown)?;
        let prompt = prompt_ids.map_or(Ok(Vec::new()), |ids| read_ids(ids, options))?;
        let stops = stop.map_or(Ok(Vec::new()), |stop| {
            let stops = stop.extract().map(|one| vec![one]);
            let stops =
                stops.or_else(|_: PyErr| stop.try_iter()?.map(|one| one?.extract()).collect());
            stops.map_err(|_: PyErr| type_error(stop, "stop to be a str or several"))
        })?;
        let tokenizer = self.inner.clone();
        let stream =
            DecodeStream::new(tokenizer.decoder(), tokenizer.spec(), &prompt, stops, options)?;
        Ok(PyDecodeStream { tokenizer, stream: Exclusive::new(stream), options })
    }
}

impl PyTokenizer {
    fn bytes_of(&self, py: Python, ids: &[i64], options: DecodeOptions) -> PyResult<Vec<u8>> {
        let (decoder, spec) = (self.inner.decoder(), self.inner.spec());
        let mut bytes = Vec::new();
        // Only a guess, so it may fail.
        let _ = bytes.try_reserve_exact(ids.len() * 6 + 256);
        let mut state = decoder.start(options);
        if ids.len() < LONG {
            decoder.feed(spec, &mut state, ids, &mut bytes)?;
            decoder.finish(state, &mut bytes)?;
        } else {
            detached(py, None, |control| {
                for share in ids.chunks(LONG) {
                    decoder.feed(spec, &mut state, share, &mut bytes)?;
                    control.check()?;
                }
                decoder.finish(state, &mut bytes)
            })?;
        }
        Ok(bytes)
    }
}

/// Turns ids into text as they arrive. The text returned, joined, equals that of `decode`.
#[pyclass(name = "DecodeStream", module = "huozi._core", frozen)]
struct PyDecodeStream {
    tokenizer: Arc<Tokenizer>,
    stream: Exclusive<DecodeStream>,
    options: DecodeOptions,
}

#[pymethods]
impl PyDecodeStream {
    /// The text that one id, or several, complete. It is never half a character.
    #[pyo3(signature = (ids, /))]
    fn feed<'py>(&self, ids: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyString>> {
        let (decoder, spec) = (self.tokenizer.decoder(), self.tokenizer.spec());
        guard_thread();
        let mut stream = self.stream.take()?;
        let bytes = if ids.is_instance_of::<PyInt>() || ids.try_iter().is_err() {
            stream.feed(decoder, spec, &[read_id(ids, self.options)?])?
        } else {
            stream.feed(decoder, spec, &read_ids(ids, self.options)?)?
        };
        text(ids.py(), bytes, c"replace")
    }

    /// The text that was held back. The next id starts a new text.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyString>> {
        objects::string(py, self.stream.take()?.finish(self.tokenizer.decoder())?)
    }

    /// Whether a stop string has come.
    #[getter]
    fn stopped(&self) -> PyResult<bool> {
        Ok(self.stream.take()?.stopped())
    }
}

fn options(skip_special_tokens: bool, raw: bool, unknown: &str) -> PyResult<DecodeOptions> {
    guard_thread();
    if !matches!(unknown, "raise" | "skip") {
        let problem = format!(r#"unknown must be "raise" or "skip", not {unknown:?}"#);
        return Err(Error::Invalid(problem).into());
    }
    Ok(DecodeOptions { skip_special_tokens, skip_unknown: unknown == "skip", raw })
}

#[inline]
fn text<'py>(py: Python<'py>, bytes: &[u8], errors: &CStr) -> PyResult<Bound<'py, PyString>> {
    #[allow(unsafe_code)]
    // SAFETY: both pointers outlive the call, which returns a new `str`, or null with an error set.
    unsafe {
        let text =
            ffi::PyUnicode_DecodeUTF8(bytes.as_ptr().cast(), bytes.len() as _, errors.as_ptr());
        Ok(Bound::from_owned_ptr_or_err(py, text)?.cast_into_unchecked())
    }
}

#[inline]
fn read_id(id: &Bound<PyAny>, options: DecodeOptions) -> PyResult<i64> {
    id.extract().or_else(|error: PyErr| {
        if !error.is_instance_of::<PyOverflowError>(id.py()) {
            Err(type_error(id, "an id to be an int"))
        } else if options.skip_unknown {
            Ok(i64::MAX)
        } else {
            Err(exception(
                id.py(),
                "UnknownIdError",
                (format!("id {id} is not in the vocabulary"),),
            ))
        }
    })
}

fn read_ids(ids: &Bound<PyAny>, options: DecodeOptions) -> PyResult<Vec<i64>> {
    if let Some(ids) = ids.cast_exact::<PyList>().ok().and_then(read_plain_list) {
        return Ok(ids);
    }
    if !ids.is_instance_of::<PyTuple>() {
        if let Some(ids) = arrays::read::<i32, _>(ids)? {
            return Ok(ids);
        } else if let Some(ids) = arrays::read::<i64, _>(ids)? {
            return Ok(ids);
        }
    }
    let is_text = ids.is_instance_of::<PyString>()
        || ids.is_instance_of::<PyBytes>()
        || ids.is_instance_of::<PyByteArray>();
    let items = ids.try_iter().ok().filter(|_| !is_text);
    let items = items.ok_or_else(|| type_error(ids, "a sequence of ids"))?;
    let read = |(count, id): (usize, PyResult<Bound<PyAny>>)| {
        if count % LONG == 0 {
            ids.py().check_signals()?;
        }
        read_id(&id?, options)
    };
    memory::collect(items.enumerate().map(read))
}

/// The items of a list that holds only ints of a word's size, read without counting references.
#[allow(unsafe_code)]
fn read_plain_list(list: &Bound<PyList>) -> Option<Vec<i64>> {
    const AHEAD: usize = 24;
    with_critical_section(list, || {
        let (len, list) = (list.len(), list.as_ptr());
        let mut ids = Vec::new();
        memory::reserve(&mut ids, len).ok()?;
        for (index, slot) in ids.spare_capacity_mut()[..len].iter_mut().enumerate() {
            // SAFETY: the indices are in range, and the list keeps its items: this conversion runs
            // no Python code unless it fails, and then the list is not read again.
            unsafe {
                let ahead = (index + AHEAD).min(len - 1);
                prefetch(&*ffi::PyList_GET_ITEM(list, ahead as _));
                let id = ffi::PyLong_AsSsize_t(ffi::PyList_GET_ITEM(list, index as _)) as i64;
                if *slot.write(id) == -1 && !ffi::PyErr_Occurred().is_null() {
                    ffi::PyErr_Clear();
                    return None;
                }
            }
        }
        // SAFETY: the loop wrote each of these.
        unsafe { ids.set_len(len) };
        Some(ids)
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyDecodeStream>()
}
