//! Looking into a tokenizer's vocabulary.

use std::borrow::Cow;

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};

use super::PyTokenizer;
use crate::python::convert::arguments::keyword;
use crate::python::errors::type_error;
use crate::python::runtime::exiting::guard_thread;

#[pymethods]
impl PyTokenizer {
    /// One more than the highest id: the rows that an embedding table needs.
    ///
    /// For a dictionary, the number of its words and UNK.
    #[getter]
    fn vocab_size(&self) -> usize {
        self.inner.vocab_size()
    }

    /// A dict of every token and its id, added tokens included.
    ///
    /// Each read builds a new dict, so in a loop keep it in a variable, or use `token_to_id`.
    #[getter]
    fn vocab<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let spec = self.inner.spec();
        let all = PyDict::new(py);
        if let Some(dictionary) = self.inner.dictionary() {
            for (word, id) in dictionary.entries() {
                all.set_item(word, id as i32)?;
            }
        }
        spec.vocab.iter().try_for_each(|(id, ..)| all.set_item(spec.vocab.spelled(id), id))?;
        spec.added.iter().try_for_each(|token| all.set_item(&token.content, token.id))?;
        Ok(all)
    }

    /// A dict of every special token and its id.
    ///
    /// Each read builds a new dict, so in a loop keep it in a variable, or use `token_to_id`.
    #[getter]
    fn special_tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let special = self.inner.spec().added.iter().filter(|token| token.special);
        special.map(|token| (&token.content, token.id)).into_py_dict(py)
    }

    /// The id of the added token, special or not, that is spelled so.
    fn _added_id(&self, token: &Bound<PyString>) -> Option<u32> {
        Some(self.inner.added_by_content(token.to_str().ok()?)?.id)
    }

    /// The id that stands for unknown text, or None.
    #[getter]
    fn unk_id(&self) -> Option<i32> {
        self.inner.unk().map(|id| id as i32)
    }

    /// The id of a token, or None if there is no such token.
    ///
    /// Args:
    ///     token: The token as the vocabulary spells it, which may differ from its text.
    ///
    /// Example:
    ///     >>> tok.token_to_id("Ġworld"), tok.token_to_id(" world")
    ///     (995, None)
    fn token_to_id(&self, token: &Bound<PyAny>) -> PyResult<Option<i32>> {
        let string =
            token.cast::<PyString>().map_err(|_| type_error(token, "token to be a str"))?;
        // No token holds a surrogate.
        let id = string.to_str().ok().and_then(|token| self.inner.id(token));
        Ok(id.map(|id| id as i32))
    }

    /// A token as the vocabulary spells it, or None if there is none. `decode` gives its text.
    ///
    /// Args:
    ///     id: The token's id.
    ///     readable: Give a byte-level token as its text, and not in the alphabet that stands for
    ///         bytes. A byte that is only part of a character is written as `<0xE4>`.
    ///
    /// Example:
    ///     >>> tok.id_to_token(995), tok.id_to_token(995, readable=True)
    ///     ('Ġworld', ' world')
    #[pyo3(signature = (id, *, readable=false))]
    fn id_to_token(
        &self,
        id: &Bound<PyAny>,
        #[pyo3(from_py_with = keyword::readable)] readable: bool,
    ) -> PyResult<Option<Cow<'_, str>>> {
        guard_thread();
        match id.extract::<i32>() {
            Ok(id) if readable => Ok(self.readable_token(id as u32)),
            Ok(id) => Ok(self.inner.token(id as u32)),
            Err(error) if error.is_instance_of::<PyOverflowError>(id.py()) => Ok(None),
            Err(_) => Err(type_error(id, "id to be an int")),
        }
    }
}

impl PyTokenizer {
    fn readable_token(&self, id: u32) -> Option<Cow<'_, str>> {
        let vocab = &self.inner.spec().vocab;
        if !vocab.is_byte_level() || self.inner.added_token(id).is_some() {
            return self.inner.token(id);
        }
        let mut text = String::new();
        for chunk in vocab.get(id)?.utf8_chunks() {
            text.push_str(chunk.valid());
            text.extend(chunk.invalid().iter().map(|byte| format!("<0x{byte:02X}>")));
        }
        Some(text.into())
    }
}
