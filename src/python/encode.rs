//! The tokenizer's encoding methods.
#![allow(clippy::too_many_arguments)] // They are Python's keywords.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyString};

use super::convert::{self, Texts, keyword, options, sampling};
use super::results::{PyBatch, PyEncoding, Source};
use super::{PyTokenizer, arrays, detached, gil, ints};
use crate::base::parallel::Control;
use crate::engine::Mark;
use crate::jobs::batch::weight;
use crate::{Options, Result, Text};

/// Below this many units a call takes less time than getting the GIL back can.
pub const KEEP_GIL: usize = 32 << 10;

/// Runs `job` on this much text, without the GIL unless that is little.
#[inline]
pub fn sized<T: Send>(
    py: Python,
    units: usize,
    threads: Option<i64>,
    job: impl FnOnce(Control) -> Result<T> + Send,
) -> PyResult<T> {
    if units >= KEEP_GIL {
        return detached(py, threads, job);
    }
    gil::checked(threads)?;
    Ok(job(Control { threads: 1, interrupted: &|| false })?)
}

impl PyTokenizer {
    /// The work that this much text may be. Under a backtracking regex, no text is sure to be quick.
    #[inline(always)]
    pub(super) fn work(&self, units: usize) -> usize {
        if self.backtracks { units.max(KEEP_GIL) } else { units }
    }

    fn encode_to_list<'py>(
        &self,
        py: Python<'py>,
        text: Text,
        options: &Options,
    ) -> PyResult<Bound<'py, PyList>> {
        if self.work(text.len()) >= KEEP_GIL {
            let batch =
                detached(py, None, |control| self.inner.encode_batch(&[text], options, control))?;
            return ints::list(py, &batch.ids);
        }
        ints::list(py, self.inner.encoder().ids(text, options)?)
    }

    /// With a limit, counting stops one past it.
    fn counting(&self, options: Options, limit: Option<i64>) -> Result<(Options, usize)> {
        let past =
            limit.map(|limit| convert::size("limit", limit)).transpose()?.map(|limit| limit + 1);
        let frame = self.inner.template_len(&options);
        let max_length =
            [options.max_length, past.map(|past| past.max(frame))].into_iter().flatten().min();
        Ok((Options { max_length, ..options }, past.unwrap_or(usize::MAX)))
    }
}

#[pymethods]
impl PyTokenizer {
    /// The ids of `text`, as a list.
    #[pyo3(signature = (text, *, add_special_tokens=true, special=None, max_length=None, sample=None, seed=None))]
    #[pyo3(
        text_signature = "($self, text, *, add_special_tokens=True, special='text', max_length=None, sample=None, seed=None)"
    )]
    #[inline(always)]
    pub(super) fn encode<'py>(
        &self,
        text: &Bound<'py, PyAny>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<i64>,
        #[pyo3(from_py_with = keyword::sample)] sample: Option<f64>,
        #[pyo3(from_py_with = keyword::seed)] seed: Option<u64>,
    ) -> PyResult<Bound<'py, PyList>> {
        let mut options = options(&self.inner, add_special_tokens, special, max_length)?;
        options.sampling = sampling(sample, seed);
        self.encode_to_list(text.py(), convert::text(text)?, &options)
    }

    /// The ids of `text`, where each (start, end, id) of `marks` is that added token. Nothing else
    /// yields a special token or one of the added tokens `guarded`.
    #[pyo3(signature = (text, marks, guarded, *, add_special_tokens, max_length=None))]
    fn _encode_marked<'py>(
        &self,
        text: &Bound<'py, PyString>,
        marks: Vec<(usize, usize, u32)>,
        mut guarded: Vec<u32>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<i64>,
    ) -> PyResult<Bound<'py, PyList>> {
        let tokenizer = &self.inner;
        // Special tokens need no guard, and unknown text needs UNK.
        guarded.retain(|&id| {
            tokenizer.added_token(id).is_some_and(|token| !token.special)
                && Some(id) != tokenizer.unk()
        });
        let options = options(tokenizer, add_special_tokens, None, max_length)?.guarding(guarded);
        let marks = marks.into_iter().map(|(start, end, id)| Mark { range: start..end, id });
        let marks: Vec<_> = marks.collect();
        let (py, text) = (text.py(), convert::text(text)?);
        let mut ids = Vec::new();
        sized(py, self.work(text.len()), None, |control| {
            tokenizer.encoder().under(control).encode_marked(text, &marks, &options, &mut ids)
        })?;
        ints::list(py, &ids)
    }

    /// The ids of many texts, encoded on all cores, as a `Batch`.
    #[pyo3(signature = (texts, *, threads=None, add_special_tokens=true, special=None, max_length=None, sample=None, seed=None))]
    #[pyo3(
        text_signature = "($self, texts, *, threads=None, add_special_tokens=True, special='text', max_length=None, sample=None, seed=None)"
    )]
    fn encode_batch(
        &self,
        texts: &Bound<PyAny>,
        #[pyo3(from_py_with = keyword::threads)] threads: Option<i64>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<i64>,
        #[pyo3(from_py_with = keyword::sample)] sample: Option<f64>,
        #[pyo3(from_py_with = keyword::seed)] seed: Option<u64>,
    ) -> PyResult<PyBatch> {
        let mut options = options(&self.inner, add_special_tokens, special, max_length)?;
        options.sampling = sampling(sample, seed);
        let held = Texts::new(texts)?;
        let rows = held.borrow()?;
        let batch = sized(texts.py(), self.work(weight(&rows)), threads, |control| {
            self.inner.encode_batch(&rows, &options, control)
        })?;
        Ok(PyBatch::new(batch))
    }

    /// `len(encode(text))`. With `limit`, stops at `limit + 1`.
    #[pyo3(signature = (text, *, add_special_tokens=true, special=None, max_length=None, limit=None))]
    #[pyo3(
        text_signature = "($self, text, *, add_special_tokens=True, special='text', max_length=None, limit=None)"
    )]
    fn count(
        &self,
        text: &Bound<PyAny>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<i64>,
        #[pyo3(from_py_with = keyword::limit)] limit: Option<i64>,
    ) -> PyResult<usize> {
        let (options, most) =
            self.counting(options(&self.inner, add_special_tokens, special, max_length)?, limit)?;
        let (py, text) = (text.py(), convert::text(text)?);
        let count = match self.work(text.len()) < KEEP_GIL {
            true => self.inner.encoder().count(text, &options)?,
            false => {
                detached(py, None, |control| self.inner.count_batch(&[text], &options, control))?[0]
                    as usize
            }
        };
        Ok(count.min(most))
    }

    /// `count` of each text, on all cores, as an int64 array.
    #[pyo3(signature = (texts, *, threads=None, add_special_tokens=true, special=None, max_length=None, limit=None))]
    #[pyo3(
        text_signature = "($self, texts, *, threads=None, add_special_tokens=True, special='text', max_length=None, limit=None)"
    )]
    fn count_batch<'py>(
        &self,
        texts: &Bound<'py, PyAny>,
        #[pyo3(from_py_with = keyword::threads)] threads: Option<i64>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<i64>,
        #[pyo3(from_py_with = keyword::limit)] limit: Option<i64>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let (options, most) =
            self.counting(options(&self.inner, add_special_tokens, special, max_length)?, limit)?;
        let held = Texts::new(texts)?;
        let rows = held.borrow()?;
        let mut counts = sized(texts.py(), self.work(weight(&rows)), threads, |control| {
            self.inner.count_batch(&rows, &options, control)
        })?;
        arrays::import_numpy(texts.py())?;
        counts.iter_mut().for_each(|count| *count = (*count as usize).min(most) as i64);
        Ok(PyArray1::from_vec(texts.py(), counts))
    }

    /// The ids of `text` with their tokens, offsets and word ids, as an `Encoding`.
    #[pyo3(signature = (text, *, add_special_tokens=true, special=None, max_length=None, sample=None, seed=None))]
    #[pyo3(
        text_signature = "($self, text, *, add_special_tokens=True, special='text', max_length=None, sample=None, seed=None)"
    )]
    fn tokenize(
        &self,
        text: &Bound<PyAny>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<i64>,
        #[pyo3(from_py_with = keyword::sample)] sample: Option<f64>,
        #[pyo3(from_py_with = keyword::seed)] seed: Option<u64>,
    ) -> PyResult<PyEncoding> {
        let mut options = options(&self.inner, add_special_tokens, special, max_length)?;
        options.sampling = sampling(sample, seed);
        let string = text.cast::<PyString>().map_err(|_| convert::type_error(text, "str"))?;
        let units = convert::text(text)?;
        let encoding = sized(text.py(), self.work(units.len()), None, |control| {
            self.inner.encoder().under(control).tokenize(units, &options)
        })?;
        let source = Source::Text(Self::share(self), string.clone().unbind());
        Ok(PyEncoding::new(encoding, source))
    }
}
