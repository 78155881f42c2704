//! `EncodeStream`, which `Tokenizer.encode_stream` returns.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use crate::base::memory::check_room;
use crate::engine::{Options, Tokenizer};
use crate::jobs::stream::EncodeStream;
use crate::python::convert::texts::borrow_or;
use crate::python::convert::{ids, objects};
use crate::python::errors::type_error;
use crate::python::runtime::exclusive::Exclusive;
use crate::python::runtime::gil::detached_if_long;

/// Encodes a text that arrives in parts. Together, the ids equal those of one call.
///
/// Get one from `Tokenizer.encode_stream`. One thread may use it at a time.
#[pyclass(name = "EncodeStream", module = "huozi._core", frozen)]
pub struct PyEncodeStream {
    tokenizer: Arc<Tokenizer>,
    stream: Exclusive<EncodeStream>,
}

impl PyEncodeStream {
    pub fn new(tokenizer: Arc<Tokenizer>, options: Options) -> Self {
        Self { tokenizer, stream: Exclusive::new(EncodeStream::new(options)) }
    }

    /// Feeds `part`, and returns the ids that no further text can change.
    fn decided(&self, part: &Bound<PyAny>) -> PyResult<Vec<u32>> {
        let text = borrow_or(part, || type_error(part, "part to be str or bytes"))?;
        let mut ids = Vec::new();
        let stream = &mut *self.stream.take()?;
        // A short feed may decide all that was held back.
        detached_if_long(part.py(), text.len() + stream.pending(), None, |control| {
            stream.feed(&self.tokenizer, text, control, &mut ids)
        })?;
        Ok(ids)
    }

    /// The ids of the text that is held back.
    fn rest(&self, py: Python, stream: &EncodeStream) -> PyResult<Vec<u32>> {
        let mut ids = Vec::new();
        detached_if_long(py, stream.pending(), None, |control| {
            stream.rest(&self.tokenizer, control, &mut ids)
        })?;
        Ok(ids)
    }
}

#[pymethods]
impl PyEncodeStream {
    /// Takes more text, and returns the ids that no further text can change.
    ///
    /// Args:
    ///     part: A str, or bytes, which may be cut within a character.
    ///
    /// Example:
    ///     >>> stream = tok.encode_stream()
    ///     >>> stream.feed("Hello wo"), stream.feed("rld"), stream.finish()
    ///     ([15496], [], [995])
    fn feed<'py>(&self, part: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let ids = self.decided(part)?;
        ids::to_list(part.py(), &ids)
    }

    /// `feed`, as a JSON list without spaces. Printing ids in Python takes longer than encoding.
    fn _feed_json<'py>(&self, part: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        let ids = self.decided(part)?;
        // Twelve bytes for an id at most, in a buffer that may double.
        check_room(24 * ids.len())?;
        let json = serde_json::to_vec(bytemuck::cast_slice::<_, i32>(&ids));
        objects::bytes(part.py(), &json.expect("ints are JSON"))
    }

    /// Returns the remaining ids, and leaves the stream ready for a new text.
    fn finish<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let mut stream = self.stream.take()?;
        let ids = self.rest(py, &stream)?;
        stream.reset();
        ids::to_list(py, &ids)
    }

    /// The number of ids in all, were the text to end here.
    fn count(&self, py: Python) -> PyResult<usize> {
        let stream = &mut *self.stream.take()?;
        detached_if_long(py, stream.pending(), None, |control| {
            stream.count(&self.tokenizer, control)
        })
    }

    /// How many bytes of UTF-8 are held back.
    #[getter]
    fn pending(&self) -> PyResult<usize> {
        Ok(self.stream.take()?.pending())
    }

    /// A stream that goes on from here independently.
    fn copy(&self) -> PyResult<Self> {
        let stream = self.stream.take()?;
        // Its buffer holds up to as much again that is already decided.
        check_room(2 * stream.pending())?;
        let stream = Exclusive::new(stream.clone());
        Ok(Self { tokenizer: self.tokenizer.clone(), stream })
    }

    fn __repr__(&self) -> String {
        let Ok(stream) = self.stream.take() else {
            return "<EncodeStream, in use>".into();
        };
        format!(
            "<EncodeStream, {} ids given, {} bytes pending>",
            stream.emitted(),
            stream.pending()
        )
    }

    fn __copy__(&self) -> PyResult<Self> {
        self.copy()
    }

    fn __deepcopy__(&self, _memo: &Bound<PyAny>) -> PyResult<Self> {
        self.copy()
    }
}
