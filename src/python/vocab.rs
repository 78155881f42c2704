//! Looking into a tokenizer's vocabulary.

use std::borrow::Cow;

use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyString};

use super::PyTokenizer;
use super::convert::type_error;
use super::exiting::guard_thread;
use crate::spec::ModelSpec;

impl PyTokenizer {
    fn all_tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (spec, all) = (self.inner.spec(), PyDict::new(py));
        if let ModelSpec::Dictionary(dictionary) = &spec.model {
            dictionary
                .entries()
                .into_iter()
                .try_for_each(|(word, id)| all.set_item(word, id as i32))?;
        }
        spec.vocab.iter().try_for_each(|(id, ..)| all.set_item(spec.vocab.spelled(id), id))?;
        spec.added.iter().try_for_each(|token| all.set_item(&token.content, token.id))?;
        Ok(all)
    }
}

#[pymethods]
impl PyTokenizer {
    /// One more than the highest id: the rows that an embedding table needs. For a dictionary, the
    /// number of its words and UNK.
    #[getter]
    fn vocab_size(&self) -> usize {
        self.inner.vocab_size()
    }

    /// A dict of every token and its id, added tokens included. It is the caller's own.
    #[getter]
    fn vocab<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.vocab.get(py, || self.all_tokens(py))
    }

    /// A dict of every special token and its id. It is the caller's own.
    #[getter]
    fn special_tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let special = self.inner.spec().added.iter().filter(|token| token.special);
        let entries = special.map(|token| (&token.content, token.id));
        self.special_tokens.get(py, || entries.into_py_dict(py))
    }

    /// A new dict of every added token, special or not, and its id.
    fn _added_tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        self.inner.spec().added.iter().map(|token| (&token.content, token.id)).into_py_dict(py)
    }

    /// `_added_tokens().get(token)`, without making the dict.
    fn _added_id(&self, token: &Bound<PyString>) -> Option<u32> {
        Some(self.inner.added_by_content(token.to_str().ok()?)?.id)
    }

    /// The id that stands for unknown text, or None.
    #[getter]
    fn unk_id(&self) -> Option<i32> {
        self.inner.unk().map(|id| id as i32)
    }

    /// The id of a token as the vocabulary spells it, or None.
    fn token_to_id(&self, token: &Bound<PyAny>) -> PyResult<Option<i32>> {
        let string =
            token.cast::<PyString>().map_err(|_| type_error(token, "token to be a str"))?;
        // No token holds a surrogate.
        let id = string.to_str().ok().and_then(|token| self.inner.id(token));
        Ok(id.map(|id| id as i32))
    }

    /// The token as the vocabulary spells it, or None.
    fn id_to_token(&self, id: &Bound<PyAny>) -> PyResult<Option<Cow<'_, str>>> {
        guard_thread();
        match id.extract::<i32>() {
            Ok(id) => Ok(self.inner.token(id as u32)),
            Err(error) if error.is_instance_of::<PyOverflowError>(id.py()) => Ok(None),
            Err(_) => Err(type_error(id, "id to be an int")),
        }
    }
}
