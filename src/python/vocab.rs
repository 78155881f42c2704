//! Looking into a tokenizer's vocabulary.

use pyo3::prelude::*;
use pyo3::types::PyDict;

use super::PyTokenizer;
use crate::spec::Model;

#[pymethods]
impl PyTokenizer {
    /// One more than the highest id: the rows that an embedding table needs. For a dictionary, the
    /// number of its words and UNK.
    #[getter]
    fn vocab_size(&self) -> usize {
        self.inner.vocab_size()
    }

    /// A new dict of every token and its id, added tokens included.
    #[getter]
    fn vocab<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (spec, all) = (self.inner.spec(), PyDict::new(py));
        if let Model::Dictionary(dictionary) = &spec.model {
            dictionary
                .entries()
                .into_iter()
                .try_for_each(|(word, id)| all.set_item(word, id as i32))?;
        }
        spec.vocab
            .iter()
            .try_for_each(|(id, ..)| all.set_item(spec.vocab.spelled(id), id))?;
        spec.added
            .iter()
            .try_for_each(|token| all.set_item(&token.content, token.id))?;
        Ok(all)
    }

    /// A new dict of every special token and its id.
    #[getter]
    fn special_tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let (added, all) = (&self.inner.spec().added, PyDict::new(py));
        added
            .iter()
            .filter(|token| token.special)
            .try_for_each(|token| all.set_item(&token.content, token.id))?;
        Ok(all)
    }

    /// The id that stands for unknown text, or None.
    #[getter]
    fn unk_id(&self) -> Option<i32> {
        self.inner.unk().map(|id| id as i32)
    }

    /// The id of a token as the vocabulary spells it, or None.
    fn token_to_id(&self, token: &str) -> Option<i32> {
        self.inner.id(token).map(|id| id as i32)
    }

    /// The token as the vocabulary spells it, or None.
    fn id_to_token(&self, id: i64) -> Option<std::borrow::Cow<'_, str>> {
        self.inner.token(i32::try_from(id).ok()? as u32)
    }
}
