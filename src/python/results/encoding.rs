//! `Encoding`, which `Tokenizer.tokenize` returns.

use std::sync::Arc;

use numpy::PyArray2;
use numpy::ndarray::ArrayView2;
use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::types::{PyIterator, PyList, PySlice, PyString, PyTuple};

use super::preview;
use crate::Error;
use crate::base::lazy::Once;
use crate::base::memory;
use crate::engine::{Encoding, Tokenizer};
use crate::python::convert::{arrays, ids, objects};
use crate::python::runtime::exiting::guard_thread;

/// The tokens of one text, and where each came from. Iterating over it gives the ids.
///
/// Get one from `Tokenizer.tokenize`. Its columns are `ids`, `tokens`, `offsets` and `word_ids`.
///
/// Example:
///     >>> found = tok.tokenize("Hello world")
///     >>> found
///     <Encoding of 2 tokens: ['Hello', 'Ġworld']>
///     >>> list(zip(found, found.tokens))
///     [(15496, 'Hello'), (995, 'Ġworld')]
#[pyclass(name = "Encoding", module = "huozi._core", frozen)]
pub struct PyEncoding {
    encoding: Encoding,
    spelling: TokenSpelling,
    ids: LazyList,
    tokens: LazyList,
    word_ids: LazyList,
}

/// A list that is made on the first read of its attribute, so that `found.tokens[i]` is cheap.
struct LazyList(Once<Py<PyList>>);

impl LazyList {
    fn new() -> Self {
        Self(Once::new())
    }

    fn get<'py>(
        &self,
        py: Python<'py>,
        build: impl FnOnce() -> PyResult<Bound<'py, PyList>>,
    ) -> PyResult<Bound<'py, PyList>> {
        if let Some(list) = self.0.get() {
            return Ok(list.bind(py).clone());
        }
        guard_thread();
        let list = build()?.unbind();
        Ok(self.0.get_or_init(|| list).bind(py).clone())
    }
}

/// Where an encoding gets its tokens' strings.
enum TokenSpelling {
    /// They are looked up only when asked for.
    Lazy { tokenizer: Arc<Tokenizer>, text: Py<PyString> },
    /// A pickle holds the strings, and not the whole tokenizer.
    Stored(Vec<Py<PyString>>),
}

impl PyEncoding {
    /// The `encoding` that `tokenizer` gave for `text`.
    pub fn of_text(encoding: Encoding, tokenizer: Arc<Tokenizer>, text: &Bound<PyString>) -> Self {
        Self::new(encoding, TokenSpelling::Lazy { tokenizer, text: text.clone().unbind() })
    }

    fn new(encoding: Encoding, spelling: TokenSpelling) -> Self {
        Self {
            encoding,
            spelling,
            ids: LazyList::new(),
            tokens: LazyList::new(),
            word_ids: LazyList::new(),
        }
    }

    fn new_tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        objects::list(py, (0..self.__len__()).map(|index| self.token(py, index)))
    }

    fn new_word_ids<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let word_id = |&word| Ok((word != Encoding::NO_WORD).then_some(word));
        objects::list(py, self.encoding.words.iter().map(word_id))
    }

    /// The string of the token at `index`.
    fn token<'py>(&self, py: Python<'py>, index: usize) -> PyResult<Bound<'py, PyAny>> {
        let (tokenizer, text) = match &self.spelling {
            TokenSpelling::Lazy { tokenizer, text } => (tokenizer, text),
            TokenSpelling::Stored(tokens) => return Ok(tokens[index].bind(py).clone().into_any()),
        };
        // Words of a dictionary may share an id, so only the text says which one it was.
        let is_dictionary = tokenizer.dictionary().is_some();
        if is_dictionary && Some(self.encoding.ids[index]) != tokenizer.unk() {
            let [start, end] = self.encoding.offsets[index];
            return text.bind(py).get_item(PySlice::new(py, start as isize, end as isize, 1));
        }
        Ok(objects::string(py, &self.encoding.token(tokenizer, index))?.into_any())
    }
}

#[pymethods]
impl PyEncoding {
    /// For unpickling.
    #[new]
    fn from_columns(
        #[pyo3(from_py_with = objects::read)] ids: Vec<i32>,
        #[pyo3(from_py_with = objects::read)] tokens: Vec<Py<PyString>>,
        #[pyo3(from_py_with = objects::read)] offsets: Vec<[u32; 2]>,
        #[pyo3(from_py_with = objects::read)] word_ids: Vec<Option<u32>>,
    ) -> PyResult<Self> {
        if [tokens.len(), offsets.len(), word_ids.len()] != [ids.len(); 3] {
            Err(Error::Invalid("an encoding's columns must be of one length".into()))?;
        }
        let words = word_ids.iter().map(|word| word.unwrap_or(Encoding::NO_WORD));
        let mut encoding = Encoding::default();
        encoding.ids = bytemuck::cast_vec(ids);
        encoding.offsets = offsets;
        memory::extend(&mut encoding.words, words)?;
        Ok(Self::new(encoding, TokenSpelling::Stored(tokens)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let offsets = objects::list(py, self.encoding.offsets.iter().map(Ok))?;
        // New lists, since the caller may have changed those of the attributes.
        let ids = ids::to_list(py, &self.encoding.ids)?;
        let columns = (ids, self.new_tokens(py)?, offsets, self.new_word_ids(py)?);
        (py.get_type::<Self>(), columns).into_pyobject(py)
    }

    /// The id of each token, as a list.
    #[getter]
    fn ids<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        self.ids.get(py, || ids::to_list(py, &self.encoding.ids))
    }

    /// Each token as the vocabulary spells it, as a list.
    #[getter]
    fn tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        self.tokens.get(py, || self.new_tokens(py))
    }

    /// A read-only n x 2 int32 array: where each token starts and ends in the text.
    #[getter]
    #[allow(unsafe_code)]
    fn offsets<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyArray2<i32>>> {
        let pairs: &[[i32; 2]] = bytemuck::cast_slice(&this.get().encoding.offsets);
        // SAFETY: an encoding never changes.
        unsafe { arrays::lend(this, ArrayView2::from(pairs)) }
    }

    /// The number of the word that each token is in; None for the template's tokens.
    #[getter]
    fn word_ids<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        self.word_ids.get(py, || self.new_word_ids(py))
    }

    fn __len__(&self) -> usize {
        self.encoding.ids.len()
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyIterator>> {
        ids::to_list(py, &self.encoding.ids)?.try_iter()
    }

    /// Python calls this only for a missing attribute. Other libraries keep a model's inputs here.
    fn __getattr__(&self, name: &str) -> PyResult<()> {
        let hint = match name {
            "input_ids" => ": write .ids".into(),
            "offset_mapping" => ": write .offsets".into(),
            "attention_mask" => format!(": write tok([text])[{name:?}]"),
            "token_type_ids" | "special_tokens_mask" | "sequence_ids" => {
                format!(": write tok([text], extras=[{name:?}])[{name:?}]")
            }
            "type_ids" => r#": write tok([text], extras=["token_type_ids"])"#.into(),
            _ => String::new(),
        };
        Err(PyAttributeError::new_err(format!("'Encoding' object has no attribute '{name}'{hint}")))
    }

    fn __repr__(&self, py: Python) -> PyResult<String> {
        const TOKENS_SHOWN: usize = 8;
        let show = |index| Ok(self.token(py, index)?.repr()?.to_string());
        let tokens = preview(0..self.__len__(), TOKENS_SHOWN, show)?;
        Ok(format!("<Encoding of {} tokens: {tokens}>", self.__len__()))
    }
}
