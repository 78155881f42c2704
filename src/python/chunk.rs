//! The tokenizer's methods that cut text to a budget.
#![allow(clippy::too_many_arguments)] // They are Python's keywords.

use std::ops::Range;

use pyo3::prelude::*;
use pyo3::types::{PyInt, PyList, PySlice, PyString};

use super::convert::{self, Texts, keyword, options, size};
use super::encode::KEEP_GIL;
use super::forking::Imported;
use super::gil::optimistic;
use super::model_inputs::{SIDES, choose};
use super::objects;
use super::{PyTokenizer, detached};
use crate::base::memory;
use crate::base::parallel::Control;
use crate::jobs::chunk::{Budget, Chunk, Side};
use crate::{Result, Text};

/// A number of tokens. One too large for a machine word is as good as the largest.
fn tokens(name: &str, value: &Bound<PyAny>) -> PyResult<usize> {
    match value.extract() {
        Ok(value) => Ok(size(name, value)?),
        Err(_) if value.is_instance_of::<PyInt>() && value.gt(0)? => Ok(isize::MAX as usize),
        Err(_) => Err(convert::type_error(value, &format!("an int from 0 up for {name}"))),
    }
}

fn side(value: &Bound<PyAny>) -> PyResult<Side> {
    let name: String = convert::argument("side", "a str", value)?;
    Ok(choose("side", &name, &SIDES)?)
}

fn budget(max_tokens: &Bound<PyAny>, overlap: Option<&Bound<PyAny>>) -> PyResult<Budget> {
    Ok(Budget {
        max_tokens: tokens("max_tokens", max_tokens)?,
        overlap: overlap.map_or(Ok(0), |overlap| tokens("overlap", overlap))?,
    })
}

/// Positions are in characters, so `bytes` will not do.
fn characters<'a>(text: &'a Bound<PyAny>, expected: impl Fn() -> String) -> PyResult<Text<'a>> {
    match text.is_instance_of::<PyString>() {
        true => convert::text(text),
        false => Err(convert::type_error(text, &expected())),
    }
}

/// Runs a search for a budget's end. Even in a short text that can be slow, since a stretch with no
/// safe cut is counted many times.
fn search<T: Send>(
    py: Python,
    units: usize,
    job: impl Fn(Control) -> Result<T> + Sync,
) -> PyResult<T> {
    if units < KEEP_GIL { optimistic(py, job) } else { detached(py, Some(1), &job) }
}

fn slice<'py>(text: &Bound<'py, PyAny>, range: Range<usize>) -> PyResult<Bound<'py, PyAny>> {
    text.get_item(PySlice::new(text.py(), range.start as isize, range.end as isize, 1))
}

fn to_list<'py>(text: &Bound<'py, PyAny>, chunks: Vec<Chunk>) -> PyResult<Bound<'py, PyList>> {
    static CLASS: Imported = Imported::new("huozi.budget", "Chunk");
    let class = CLASS.get(text.py())?;
    let list = PyList::empty(text.py());
    for Chunk { range, tokens } in chunks {
        // The slice, the chunk and its three ints.
        memory::check_room(range.len() + 256)?;
        list.append(class.call1((slice(text, range.clone())?, range.start, range.end, tokens))?)?;
        text.py().check_signals()?;
    }
    Ok(list)
}

#[pymethods]
impl PyTokenizer {
    /// Slices of `text`, cut at the best boundaries, that each `count` at most `max_tokens`.
    #[pyo3(signature = (text, max_tokens, *, overlap=None, add_special_tokens=true, special=None))]
    #[pyo3(
        text_signature = "($self, text, max_tokens, *, overlap=0, add_special_tokens=True, special='text')"
    )]
    fn chunk<'py>(
        &self,
        text: &Bound<'py, PyAny>,
        max_tokens: &Bound<PyAny>,
        overlap: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let options = options(&self.inner, add_special_tokens, special, None)?;
        let (units, budget) = (characters(text, || "str".into())?, budget(max_tokens, overlap)?);
        // With overlap, this is about how many chunks each character is in.
        let repeats = budget.max_tokens / budget.max_tokens.saturating_sub(budget.overlap).max(1);
        let chunks =
            search(text.py(), self.work(units.len().saturating_mul(repeats)), |control| {
                self.inner.chunk(units, budget, &options, control)
            })?;
        to_list(text, chunks)
    }

    /// `chunk` of each text, on all cores.
    #[pyo3(signature = (texts, max_tokens, *, overlap=None, threads=None, add_special_tokens=true, special=None))]
    #[pyo3(
        text_signature = "($self, texts, max_tokens, *, overlap=0, threads=None, add_special_tokens=True, special='text')"
    )]
    fn chunk_batch<'py>(
        &self,
        texts: &Bound<'py, PyAny>,
        max_tokens: &Bound<PyAny>,
        overlap: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::threads)] threads: Option<i64>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyList>> {
        let options = options(&self.inner, add_special_tokens, special, None)?;
        let (py, budget) = (texts.py(), budget(max_tokens, overlap)?);
        // Chunks are slices of Python's strings, so Arrow's become those first.
        let strings = match Texts::new(texts)? {
            Texts::Objects(objects) => objects,
            Texts::Arrow(arrays) => {
                let string = |text| objects::string(py, text).map(Bound::into_any);
                memory::collect(super::arrow::texts(&arrays)?.into_iter().map(string))?
            }
        };
        let row = |(row, text)| characters(text, || format!("str in row {row}"));
        let rows = memory::collect(strings.iter().enumerate().map(row))?;
        let chunks = detached(py, threads, |control| {
            self.inner.chunk_batch(&rows, budget, &options, control)
        })?;
        let lists = strings.iter().zip(chunks);
        objects::list(py, lists.map(|(text, chunks)| to_list(text, chunks)))
    }

    /// The longest slice of `text` that counts at most `max_tokens`. Text is lost from `side`.
    #[pyo3(signature = (text, max_tokens, *, side=Side::Right, add_special_tokens=true, special=None))]
    #[pyo3(
        text_signature = "($self, text, max_tokens, *, side='right', add_special_tokens=True, special='text')"
    )]
    fn truncate<'py>(
        &self,
        text: &Bound<'py, PyAny>,
        max_tokens: &Bound<PyAny>,
        #[pyo3(from_py_with = side)] side: Side,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let options = options(&self.inner, add_special_tokens, special, None)?;
        let (units, max_tokens) =
            (characters(text, || "str".into())?, tokens("max_tokens", max_tokens)?);
        let kept = search(text.py(), self.work(units.len()), |control| {
            self.inner.truncate(units, max_tokens, side, &options, control)
        })?;
        slice(text, kept)
    }
}
