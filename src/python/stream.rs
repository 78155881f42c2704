//! `Tokenizer.encode_stream`.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyList};

use super::convert::{self, keyword};
use super::encode::sized;
use super::exclusive::Exclusive;
use super::objects;
use super::{PyTokenizer, ints};
use crate::Tokenizer;
use crate::base::memory::check_room;
use crate::jobs::stream::EncodeStream;

/// Encodes a text that arrives in parts. Together, the ids equal those of one call.
#[pyclass(name = "EncodeStream", module = "huozi._core", frozen)]
pub struct PyEncodeStream {
    tokenizer: Arc<Tokenizer>,
    stream: Exclusive<EncodeStream>,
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
        let stream = Exclusive::new(EncodeStream::new(options));
        Ok(PyEncodeStream { tokenizer: self.inner.clone(), stream })
    }
}

impl PyEncodeStream {
    fn decided(&self, part: &Bound<PyAny>) -> PyResult<Vec<u32>> {
        let (text, mut ids) = (convert::text(part)?, Vec::new());
        let stream = &mut *self.stream.take()?;
        // A short feed may decide all that was held back.
        sized(part.py(), text.len() + stream.pending(), None, |control| {
            stream.feed(&self.tokenizer, text, control, &mut ids)
        })?;
        Ok(ids)
    }

    fn rest(&self, py: Python, stream: &EncodeStream) -> PyResult<Vec<u32>> {
        let mut ids = Vec::new();
        sized(py, stream.pending(), None, |control| {
            stream.rest(&self.tokenizer, control, &mut ids)
        })?;
        Ok(ids)
    }
}

#[pymethods]
impl PyEncodeStream {
    /// Takes more text (`str`, or `bytes` cut anywhere), and returns the ids that are now decided.
    fn feed<'py>(&self, part: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyList>> {
        let ids = self.decided(part)?;
        ints::list(part.py(), &ids)
    }

    /// `feed`, as a JSON list without spaces. Python takes longer to print an id than we to find it.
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
        ints::list(py, &ids)
    }

    /// The number of ids in all, were the text to end here.
    fn count(&self, py: Python) -> PyResult<usize> {
        let stream = &mut *self.stream.take()?;
        sized(py, stream.pending(), None, |control| stream.count(&self.tokenizer, control))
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

    fn __copy__(&self) -> PyResult<Self> {
        self.copy()
    }

    fn __deepcopy__(&self, _memo: &Bound<PyAny>) -> PyResult<Self> {
        self.copy()
    }
}
