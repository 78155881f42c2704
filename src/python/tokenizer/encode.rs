//! The tokenizer's methods that encode and count.

use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyString};

use super::PyTokenizer;
use super::docs::explain;
use crate::base::parallel::Control;
use crate::engine::{Mark, Options};
use crate::jobs::batch::weight_up_to;
use crate::python::convert::arguments::{Foreign, keyword, refuse_foreign, refuse_unexpected};
use crate::python::convert::options::{options, sampling};
use crate::python::convert::texts::{borrow_str, one_str, one_text, prefetch_text, with_texts};
use crate::python::convert::{arrays, ids};
use crate::python::results::{PyBatch, PyEncodeStream, PyEncoding};
use crate::python::runtime::gil::{LONG_TEXT, detached, detached_if_long};
use crate::text::Text;

#[pymethods]
impl PyTokenizer {
    /// The ids of `text`, as a list.
    ///
    /// Args:
    #[doc = explain!(text, add_special_tokens, special, max_length, sample, seed)]
    ///
    /// Example:
    ///     >>> tok.encode("Hello world")
    ///     [15496, 995]
    ///     >>> tok.encode("Hello<|endoftext|>", special="parse")
    ///     [15496, 50256]
    #[pyo3(
        signature = (
            text, text_pair=None, *, add_special_tokens=true, special=None, max_length=None,
            sample=None, seed=None, truncation=None, padding=None, return_tensors=None,
            is_split_into_words=None, allowed_special=None, disallowed_special=None,
        ),
        text_signature = "($self, text, *, add_special_tokens=True, special='text', \
            max_length=None, sample=None, seed=None)"
    )]
    #[inline(always)]
    fn encode<'py>(
        &self,
        text: &Bound<'py, PyAny>,
        text_pair: Foreign,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<usize>,
        #[pyo3(from_py_with = keyword::sample)] sample: Option<f64>,
        #[pyo3(from_py_with = keyword::seed)] seed: Option<u64>,
        truncation: Foreign,
        padding: Foreign,
        return_tensors: Foreign,
        is_split_into_words: Foreign,
        allowed_special: Foreign,
        disallowed_special: Foreign,
    ) -> PyResult<Bound<'py, PyList>> {
        prefetch_text(text);
        refuse_foreign!("encode": text_pair, truncation, padding, return_tensors);
        refuse_foreign!("encode": is_split_into_words, allowed_special, disallowed_special);
        let mut options = options(&self.inner, add_special_tokens, special, max_length)?;
        options.sampling = sampling(sample, seed);
        let py = text.py();
        let text = one_text(text, "encode_batch(texts)")?;
        if self.work(text.len()) < LONG_TEXT {
            return ids::to_list(py, self.inner.encoder().ids(text, &options)?);
        }
        // As a batch of one, a long text is shared among the cores.
        let batch =
            detached(py, None, |control| self.inner.encode_batch(&[text], &options, control))?;
        ids::to_list(py, &batch.ids)
    }

    /// The ids of `text`, where `marks` gives the start, end and id of each added token in turn.
    /// Nothing else yields a special token or one of the added tokens `guarded`.
    #[pyo3(signature = (text, marks, guarded, *, add_special_tokens, max_length=None))]
    fn _encode_marked<'py>(
        &self,
        text: &Bound<'py, PyString>,
        marks: Vec<usize>,
        mut guarded: Vec<u32>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<usize>,
    ) -> PyResult<Bound<'py, PyList>> {
        let py = text.py();
        let tokenizer = &self.inner;
        guarded.retain(|&id| tokenizer.needs_guard(id));
        let options = options(tokenizer, add_special_tokens, None, max_length)?.guarding(guarded);
        let mark = |&[start, end, id]: &[usize; 3]| Mark { range: start..end, id: id as u32 };
        let marks: Vec<_> = marks.as_chunks().0.iter().map(mark).collect();
        let text = borrow_str(text)?;
        let mut ids = Vec::new();
        detached_if_long(py, self.work(text.len()), None, |control| {
            tokenizer.encoder().under(control).encode_marked(text, &marks, &options, &mut ids)
        })?;
        ids::to_list(py, &ids)
    }

    /// The ids of many texts, encoded on all cores, as a `Batch`. For padded arrays, call the
    /// tokenizer itself: `tok(texts)`.
    ///
    /// Args:
    #[doc = explain!(texts, threads, add_special_tokens, special, max_length, sample, seed)]
    ///
    /// Example:
    ///     >>> tok.encode_batch(["Hello world", "Hello"]).tolist()
    ///     [[15496, 995], [15496]]
    #[pyo3(
        signature = (
            texts, text_pair=None, *, threads=None, add_special_tokens=true, special=None,
            max_length=None, sample=None, seed=None, **unexpected,
        ),
        text_signature = "($self, texts, *, threads=None, add_special_tokens=True, \
            special='text', max_length=None, sample=None, seed=None)"
    )]
    fn encode_batch(
        &self,
        texts: &Bound<PyAny>,
        text_pair: Foreign,
        #[pyo3(from_py_with = keyword::threads)] threads: Option<i64>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<usize>,
        #[pyo3(from_py_with = keyword::sample)] sample: Option<f64>,
        #[pyo3(from_py_with = keyword::seed)] seed: Option<u64>,
        unexpected: Option<&Bound<PyDict>>,
    ) -> PyResult<PyBatch> {
        refuse_foreign!("encode_batch": text_pair);
        refuse_unexpected("encode_batch", unexpected)?;
        let mut options = options(&self.inner, add_special_tokens, special, max_length)?;
        options.sampling = sampling(sample, seed);
        let batch = self.run_batch(texts, threads, |rows, control| {
            self.inner.encode_batch(rows, &options, control)
        })?;
        Ok(PyBatch::new(batch))
    }

    /// `len(encode(text))`, without making the list.
    ///
    /// Args:
    #[doc = explain!(text, add_special_tokens, special, max_length, limit)]
    ///
    /// Example:
    ///     >>> tok.count("Hello world")
    ///     2
    ///     >>> tok.count("Hello world " * 1000, limit=10)
    ///     11
    #[pyo3(
        signature = (text, *, add_special_tokens=true, special=None, max_length=None, limit=None),
        text_signature = "($self, text, *, add_special_tokens=True, special='text', \
            max_length=None, limit=None)"
    )]
    fn count(
        &self,
        text: &Bound<PyAny>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<usize>,
        #[pyo3(from_py_with = keyword::limit)] limit: Option<usize>,
    ) -> PyResult<usize> {
        let mut options = options(&self.inner, add_special_tokens, special, max_length)?;
        let ceiling = self.stop_past(limit, &mut options);
        let py = text.py();
        let text = one_text(text, "count_batch(texts)")?;
        if self.work(text.len()) < LONG_TEXT {
            return Ok(self.inner.encoder().count(text, &options)?.min(ceiling));
        }
        let counts =
            detached(py, None, |control| self.inner.count_batch(&[text], &options, control))?;
        Ok((counts[0] as usize).min(ceiling))
    }

    /// `count` of each text, on all cores, as an int64 array.
    ///
    /// Args:
    #[doc = explain!(texts, threads, add_special_tokens, special, max_length, limit)]
    ///
    /// Example:
    ///     >>> tok.count_batch(["Hello world", "Hello"]).tolist()
    ///     [2, 1]
    #[pyo3(
        signature = (
            texts, *, threads=None, add_special_tokens=true, special=None, max_length=None,
            limit=None, **unexpected,
        ),
        text_signature = "($self, texts, *, threads=None, add_special_tokens=True, \
            special='text', max_length=None, limit=None)"
    )]
    fn count_batch<'py>(
        &self,
        texts: &Bound<'py, PyAny>,
        #[pyo3(from_py_with = keyword::threads)] threads: Option<i64>,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<usize>,
        #[pyo3(from_py_with = keyword::limit)] limit: Option<usize>,
        unexpected: Option<&Bound<PyDict>>,
    ) -> PyResult<Bound<'py, PyArray1<i64>>> {
        refuse_unexpected("count_batch", unexpected)?;
        let mut options = options(&self.inner, add_special_tokens, special, max_length)?;
        let ceiling = self.stop_past(limit, &mut options);
        let py = texts.py();
        let mut counts = self.run_batch(texts, threads, |rows, control| {
            self.inner.count_batch(rows, &options, control)
        })?;
        for count in &mut counts {
            *count = (*count as usize).min(ceiling) as i64;
        }
        arrays::import_numpy(py)?;
        Ok(PyArray1::from_vec(py, counts))
    }

    /// The ids of `text` with their tokens, offsets and word ids, as an `Encoding`.
    ///
    /// Args:
    ///     text: A str.
    #[doc = explain!(add_special_tokens, special, max_length, sample, seed)]
    ///
    /// Example:
    ///     >>> found = tok.tokenize("Hello world")
    ///     >>> found.tokens, found.offsets.tolist()
    ///     (['Hello', 'Ġworld'], [[0, 5], [5, 11]])
    #[pyo3(
        signature = (
            text, text_pair=None, *, add_special_tokens=true, special=None, max_length=None,
            sample=None, seed=None, **unexpected,
        ),
        text_signature = "($self, text, *, add_special_tokens=True, special='text', \
            max_length=None, sample=None, seed=None)"
    )]
    fn tokenize(
        &self,
        text: &Bound<PyAny>,
        text_pair: Foreign,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        #[pyo3(from_py_with = keyword::max_length)] max_length: Option<usize>,
        #[pyo3(from_py_with = keyword::sample)] sample: Option<f64>,
        #[pyo3(from_py_with = keyword::seed)] seed: Option<u64>,
        unexpected: Option<&Bound<PyDict>>,
    ) -> PyResult<PyEncoding> {
        refuse_foreign!("tokenize": text_pair);
        refuse_unexpected("tokenize", unexpected)?;
        let mut options = options(&self.inner, add_special_tokens, special, max_length)?;
        options.sampling = sampling(sample, seed);
        let string = one_str(text, r#"tok(texts, extras=["offsets"])"#)?;
        let text = borrow_str(string)?;
        let encoding = detached_if_long(string.py(), self.work(text.len()), None, |control| {
            self.inner.encoder().under(control).tokenize(text, &options)
        })?;
        Ok(PyEncoding::of_text(encoding, self.inner.clone(), string))
    }

    /// An `EncodeStream`, for a text that arrives in parts.
    ///
    /// Args:
    #[doc = explain!(add_special_tokens, special)]
    ///
    /// Example:
    ///     >>> stream = tok.encode_stream()
    ///     >>> stream.feed("Hello wo") + stream.feed("rld") + stream.finish()
    ///     [15496, 995]
    #[pyo3(
        signature = (*, add_special_tokens=true, special=None, **unexpected),
        text_signature = "($self, *, add_special_tokens=True, special='text')"
    )]
    fn encode_stream(
        &self,
        #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
        special: Option<&Bound<PyAny>>,
        unexpected: Option<&Bound<PyDict>>,
    ) -> PyResult<PyEncodeStream> {
        refuse_unexpected("encode_stream", unexpected)?;
        let options = options(&self.inner, add_special_tokens, special, None)?;
        Ok(PyEncodeStream::new(self.inner.clone(), options))
    }
}

impl PyTokenizer {
    /// Runs `job` on the texts of a batch, without the GIL if they are long enough.
    fn run_batch<T: Send>(
        &self,
        texts: &Bound<PyAny>,
        threads: Option<i64>,
        job: impl FnOnce(&[Text], Control) -> crate::Result<T> + Send,
    ) -> PyResult<T> {
        with_texts(texts, threads, |rows| {
            let work = self.work(weight_up_to(rows, LONG_TEXT));
            detached_if_long(texts.py(), work, threads, |control| job(rows, control))
        })
    }

    /// Lowers `options.max_length`, so that counting stops one token past `limit`. Returns the
    /// highest count to report, since the template's tokens alone may be more than that.
    #[inline]
    fn stop_past(&self, limit: Option<usize>, options: &mut Options) -> usize {
        let Some(limit) = limit else {
            return usize::MAX;
        };
        let ceiling = limit + 1;
        let enough = ceiling.max(self.inner.template_len(options));
        options.max_length = Some(options.max_length.map_or(enough, |given| given.min(enough)));
        ceiling
    }
}
