//! `Tokenizer.encode_stream`.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use super::convert::{self, keyword};
use super::encode::sized;
use super::objects;
use super::{PyTokenizer, ints};
use crate::Tokenizer;
use crate::memory::check_room;
use crate::stream::EncodeStream;

/// Encodes a text that arrives in parts. Together, the ids equal those of one call.
#[pyclass(name = "EncodeStream", module = "huozi._core")]
pub struct PyEncodeStream {
    tokenizer: Arc<Tokenizer>,
    stream: EncodeStream,
}

#[pymethods]
impl PyTokenizer {
    /// An `EncodeStream`, for a text that arrives in parts.
    #[pyo3(signature = (*, add_special_tokens=true, special=None))]
    #[pyo3(text_signature = "($self, *, add_special_tokens=True, special='text')")]
    fn encode_stream(
        &self,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
    ) -> PyResult<PyEncodeStream> {
        let options = convert::options(&self.inner, add_special_tokens, special, None)?;
        Ok(PyEncodeStream { tokenizer: self.inner.clone(), stream: EncodeStream::new(options) })
    }
}

impl PyEncodeStream {
    fn decided(&mut self, part: &Bound<PyAny>) -> PyResult<Vec<u32>> {
        let (text, mut ids) = (convert::text(part)?, Vec::new());
        // A short feed may decide all that was held back.
        sized(part.py(), text.len() + self.stream.pending(), None, |control| {
            self.stream.feed(&self.tokenizer, text, control, &mut ids)
        })?;
        Ok(ids)
    }

    fn rest(&self, py: Python) -> PyResult<Vec<u32>> {
        let mut ids = Vec::new();
        sized(py, self.stream.pending(), None, |control| {
            self.stream.rest(&self.tokenizer, control, &mut ids)
        })?;
        Ok(ids)
    }
}

#[pymethods]
impl PyEncodeStream {
    /// Takes more text (`str`, or `bytes` cut anywhere), and returns the ids that are now decided.
    fn feed<'py>(&mut self, part: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let ids = self.decided(part)?;
        ints::list(part.py(), &ids)
    }

    /// `feed`, as a JSON list without spaces. Python takes longer to print an id than we to find it.
    fn _feed_json<'py>(&mut self, part: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
        let ids = self.decided(part)?;
        // Twelve bytes for an id at most, in a buffer that may double.
        check_room(24 * ids.len())?;
        let json = serde_json::to_vec(bytemuck::cast_slice::<_, i32>(&ids));
        objects::bytes(part.py(), &json.expect("ints are JSON"))
    }

    /// Returns the remaining ids, and leaves the stream ready for a new text.
    fn finish<'py>(&mut self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let ids = self.rest(py)?;
        self.stream.reset();
        ints::list(py, &ids)
    }

    /// The number of ids in all, were the text to end here.
    fn count(&mut self, py: Python) -> PyResult<usize> {
        sized(py, self.stream.pending(), None, |control| {
            self.stream.count(&self.tokenizer, control)
        })
    }

    /// How many bytes of UTF-8 are held back.
    #[getter]
    fn pending(&self) -> usize {
        self.stream.pending()
    }

    /// A stream that goes on from here independently.
    fn copy(&self) -> PyResult<Self> {
        // Its buffer holds up to as much again that is already decided.
        check_room(2 * self.stream.pending())?;
        Ok(Self { tokenizer: self.tokenizer.clone(), stream: self.stream.clone() })
    }

    fn __copy__(&self) -> PyResult<Self> {
        self.copy()
    }

    fn __deepcopy__(&self, _memo: &Bound<PyAny>) -> PyResult<Self> {
        self.copy()
    }
}
