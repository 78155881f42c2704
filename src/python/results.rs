//! What `encode_batch` and `tokenize` return.

use std::sync::Arc;

use numpy::ndarray::{ArrayView1, ArrayView2};
use numpy::{Element, PyArray1, PyArray2};
use pyo3::exceptions::PyOverflowError;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PySlice, PyString, PyTuple};

use super::convert::type_error;
use super::exiting::guard_thread;
use super::reread::Reread;
use super::{PyTokenizer, arrays, arrow, exception, ints, objects};
use crate::base::lazy::Once;
use crate::base::memory;
use crate::jobs::batch::Batch;
use crate::spec::ModelSpec;
use crate::{Encoding, Error};

/// The ids of many texts in one flat array. Row `i` is `ids[offsets[i]:offsets[i + 1]]`.
#[pyclass(name = "Batch", module = "huozi._core", frozen, sequence)]
pub struct PyBatch {
    pub batch: Arc<Batch>,
    lengths: Once<Vec<i64>>,
}

impl PyBatch {
    pub fn new(batch: Batch) -> Self {
        Self { batch: Arc::new(batch), lengths: Once::new() }
    }

    fn row(&self, row: usize) -> &[u32] {
        &self.batch.ids[self.batch.bounds[row] as usize..self.batch.bounds[row + 1] as usize]
    }

    fn select(&self, slice: &Bound<PySlice>) -> PyResult<Self> {
        let rows = slice.indices(self.__len__() as isize).map_err(|_| {
            Error::Invalid(format!("{slice} must hold ints, and its step must not be 0"))
        })?;
        let (mut ids, mut bounds) = (Vec::new(), vec![0]);
        for nth in 0..rows.slicelength as isize {
            let row = self.row((rows.start + nth * rows.step) as usize);
            memory::extend(&mut ids, row.iter().copied())?;
            memory::push(&mut bounds, ids.len() as i64)?;
        }
        Ok(Self::new(Batch { ids, bounds }))
    }

    /// A read-only array over `items`, which belong to `owner`.
    #[allow(unsafe_code)]
    fn view<'py, T: Element>(
        owner: &Bound<'py, Self>,
        items: &[T],
    ) -> PyResult<Bound<'py, PyArray1<T>>> {
        // SAFETY: a batch never changes.
        unsafe { arrays::lend(owner, ArrayView1::from(items)) }
    }
}

#[pymethods]
impl PyBatch {
    #[new]
    fn from_arrays(ids: &Bound<PyAny>, offsets: &Bound<PyAny>) -> PyResult<Self> {
        let ids = arrays::read::<i32, i32>(ids)?
            .ok_or_else(|| type_error(ids, "ids to be an int32 array"))?;
        let ids = bytemuck::cast_vec(ids);
        let bounds = arrays::read::<i64, i64>(offsets)?
            .ok_or_else(|| type_error(offsets, "offsets to be an int64 array"))?;
        if bounds.first() != Some(&0)
            || bounds.last() != Some(&(ids.len() as i64))
            || !bounds.is_sorted()
        {
            Err(Error::Invalid("offsets must rise from 0 to the number of ids".into()))?;
        }
        Ok(Self::new(Batch { ids, bounds }))
    }

    fn __reduce__<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
        (this.get_type(), (Self::ids(this)?, Self::offsets(this)?)).into_pyobject(this.py())
    }

    /// Every row's ids, one row after another, as int32. Not a copy.
    #[getter]
    fn ids<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyArray1<i32>>> {
        Self::view(this, bytemuck::cast_slice(&this.get().batch.ids))
    }

    /// Where each row starts in `ids`, and where the last ends, as int64. Not a copy.
    #[getter]
    fn offsets<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        Self::view(this, &this.get().batch.bounds)
    }

    /// The number of ids in each row, as int64.
    #[getter]
    fn lengths<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyArray1<i64>>> {
        let Self { batch, lengths } = this.get();
        if lengths.get().is_none() {
            memory::check_room(size_of_val(&batch.bounds[..]))?;
        }
        let measure = || batch.bounds.windows(2).map(|row| row[1] - row[0]).collect();
        Self::view(this, lengths.get_or_init(measure))
    }

    fn __len__(&self) -> usize {
        self.batch.bounds.len() - 1
    }

    /// A row, as a view of `ids`; for a slice, a new batch.
    fn __getitem__<'py>(
        this: &Bound<'py, Self>,
        index: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        guard_thread();
        let (py, batch) = (this.py(), this.get());
        if let Ok(slice) = index.cast::<PySlice>() {
            return Ok(Bound::new(py, batch.select(slice)?)?.into_any());
        }
        let rows = batch.__len__();
        let row = match index.extract::<isize>() {
            Ok(from_end @ ..0) => rows.checked_add_signed(from_end),
            Ok(row) => Some(row as usize),
            Err(error) if error.is_instance_of::<PyOverflowError>(py) => None,
            Err(_) => return Err(type_error(index, "an int or a slice")),
        };
        let Some(row) = row.filter(|&row| row < rows) else {
            let problem = format!("row {index} of a batch of {rows}");
            return Err(exception(py, "OutOfRangeError", (problem,)));
        };
        Ok(Self::view::<i32>(this, bytemuck::cast_slice(batch.row(row)))?.into_any())
    }

    /// The rows as lists of ints.
    fn tolist<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        guard_thread();
        let row = |row| py.check_signals().and_then(|()| ints::list(py, self.row(row)));
        objects::list(py, (0..self.__len__()).map(row))
    }

    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<(Bound<'py, PyCapsule>, Bound<'py, PyCapsule>)> {
        // The interface lets a producer answer with its own type.
        drop(requested_schema);
        arrow::export(py, self.batch.clone(), |batch| {
            (bytemuck::cast_slice(&batch.ids), &batch.bounds)
        })
    }

    fn __repr__(&self) -> String {
        format!("<Batch of {} texts, {} ids>", self.__len__(), self.batch.ids.len())
    }
}

/// The tokens of one text, and where each came from.
#[pyclass(name = "Encoding", module = "huozi._core", frozen)]
pub struct PyEncoding {
    encoding: Encoding,
    source: Source,
    columns: Columns,
}

#[derive(Default)]
struct Columns {
    ids: Reread,
    tokens: Reread,
    word_ids: Reread,
}

/// Where an encoding's tokens come from.
pub enum Source {
    /// They are spelled only when asked for.
    Text(PyTokenizer, Py<PyString>),
    /// A pickle holds them, and not the whole tokenizer.
    Stored(Vec<Py<PyString>>),
}

impl PyEncoding {
    pub fn new(encoding: Encoding, source: Source) -> Self {
        Self { encoding, source, columns: Columns::default() }
    }

    fn spell<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyList>> {
        let (tokenizer, text) = match &self.source {
            Source::Text(tokenizer, text) => (&*tokenizer.inner, text.bind(py)),
            Source::Stored(tokens) => {
                return objects::list(py, tokens.iter().map(Ok));
            }
        };
        let is_dictionary = matches!(tokenizer.spec().model, ModelSpec::Dictionary(_));
        let token = |index: usize| {
            let (id, [start, end]) = (self.encoding.ids[index], self.encoding.offsets[index]);
            // Words of a dictionary may share an id, so only the text says which one it was.
            if is_dictionary && Some(id) != tokenizer.unk() {
                return text.get_item(PySlice::new(py, start as isize, end as isize, 1));
            }
            Ok(objects::string(py, &self.encoding.token(tokenizer, index))?.into_any())
        };
        objects::list(py, (0..self.__len__()).map(token))
    }
}

#[pymethods]
impl PyEncoding {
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
        Ok(Self::new(encoding, Source::Stored(tokens)))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        let offsets = objects::list(py, self.encoding.offsets.iter().map(Ok))?;
        let columns = (self.ids(py)?, self.tokens(py)?, offsets, self.word_ids(py)?);
        (py.get_type::<Self>(), columns).into_pyobject(py)
    }

    #[getter]
    fn ids<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.columns.ids.get(py, || ints::list(py, &self.encoding.ids))
    }

    #[getter]
    fn tokens<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.columns.tokens.get(py, || self.spell(py))
    }

    /// An n x 2 int32 array: token `i` came from `text[offsets[i, 0]:offsets[i, 1]]`. Not a copy.
    #[getter]
    #[allow(unsafe_code)]
    fn offsets<'py>(this: &Bound<'py, Self>) -> PyResult<Bound<'py, PyArray2<i32>>> {
        let pairs: &[[i32; 2]] = bytemuck::cast_slice(&this.get().encoding.offsets);
        // SAFETY: an encoding never changes.
        unsafe { arrays::lend(this, ArrayView2::from(pairs)) }
    }

    /// The number of the word that each token is in; None for the template's tokens.
    #[getter]
    fn word_ids<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let word = |&word| (word != Encoding::NO_WORD).then_some(word);
        self.columns
            .word_ids
            .get(py, || objects::list(py, self.encoding.words.iter().map(word).map(Ok)))
    }

    fn __len__(&self) -> usize {
        self.encoding.ids.len()
    }

    fn __repr__(&self) -> String {
        format!("<Encoding of {} tokens>", self.__len__())
    }
}
