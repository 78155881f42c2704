//! The native side of `Tokenizer.__call__`: a model's inputs, as arrays or as lists.

use numpy::{PyArray1, PyArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};

use super::PyTokenizer;
use crate::base::memory;
use crate::jobs::batch::weight;
use crate::jobs::chunk::Side;
use crate::jobs::model_inputs::{Field, InputOptions, ModelInputs, Padding, Truncation};
use crate::python::convert::arguments::{choose, keyword};
use crate::python::convert::options::options;
use crate::python::convert::texts::Texts;
use crate::python::convert::{arrays, ids, objects};
use crate::python::errors::type_error;
use crate::python::runtime::gil::{LONG_TEXT, detached};
use crate::text::Text;
use crate::{Error, Result};

const FIELDS: [(&str, Field); 7] = [
    ("input_ids", Field::Ids),
    ("token_type_ids", Field::TypeIds),
    ("attention_mask", Field::AttentionMask),
    ("special_tokens_mask", Field::SpecialTokensMask),
    ("sequence_ids", Field::SequenceIds),
    ("word_ids", Field::WordIds),
    ("offsets", Field::Offsets),
];

/// Keeps a batch alive: its texts, or each row's words.
fn hold<'py>(texts: &Bound<'py, PyAny>, split_words: bool) -> PyResult<Vec<Texts<'py>>> {
    if !split_words {
        return Ok(vec![Texts::new(texts)?]);
    }
    let rows = texts.try_iter();
    let rows = rows.map_err(|_| type_error(texts, "lists of words"))?;
    memory::collect(rows.map(|words| Texts::new(&words?)))
}

fn borrow<'a>(held: &'a [Texts]) -> PyResult<Vec<Vec<Text<'a>>>> {
    memory::collect(held.iter().map(Texts::borrow))
}

/// Each row as a slice of texts: its words, or else its one text.
fn rows<'a>(texts: &'a [Vec<Text<'a>>], split_words: bool) -> Result<Vec<&'a [Text<'a>]>> {
    match split_words {
        true => memory::collect(texts.iter().map(Vec::as_slice).map(Ok)),
        false => memory::collect(texts.iter().flat_map(|texts| texts.chunks(1)).map(Ok)),
    }
}

/// `Tokenizer.__call__`, which documents the keywords. `pad_to` is None for the longest window.
/// Only lists may differ in length.
#[pyfunction]
#[pyo3(signature = (
    tokenizer, texts, pairs, fields, *, lists, add_special_tokens, special, split_words,
    threads=None, max_length=None, truncation=Truncation::LongestFirst, truncation_side=Side::Right,
    stride=None, pad_to=Some(0), pad_to_multiple_of=None, side=Side::Right, pad_id=None,
    pad_type_id=0,
))]
fn model_inputs<'py>(
    tokenizer: &PyTokenizer,
    texts: &Bound<'py, PyAny>,
    pairs: Option<&Bound<'py, PyAny>>,
    #[pyo3(from_py_with = keyword::extras)] fields: Vec<String>,
    lists: bool,
    #[pyo3(from_py_with = keyword::add_special_tokens)] add_special_tokens: bool,
    special: Option<&Bound<PyAny>>,
    #[pyo3(from_py_with = keyword::split_words)] split_words: bool,
    #[pyo3(from_py_with = keyword::threads)] threads: Option<i64>,
    #[pyo3(from_py_with = keyword::max_length)] max_length: Option<usize>,
    #[pyo3(from_py_with = keyword::truncation)] truncation: Truncation,
    #[pyo3(from_py_with = keyword::truncation_side)] truncation_side: Side,
    #[pyo3(from_py_with = keyword::stride)] stride: Option<usize>,
    #[pyo3(from_py_with = keyword::padding)] pad_to: Option<usize>,
    #[pyo3(from_py_with = keyword::pad_to_multiple_of)] pad_to_multiple_of: Option<usize>,
    #[pyo3(from_py_with = keyword::side)] side: Side,
    #[pyo3(from_py_with = keyword::pad_id)] pad_id: Option<i32>,
    pad_type_id: u32,
) -> PyResult<Bound<'py, PyDict>> {
    let py = texts.py();
    let inner = &*tokenizer.inner;
    let names = fields;
    let fields = names.iter().map(|name| choose("each of extras", name, &FIELDS));
    let fields = fields.collect::<Result<Vec<_>>>()?;
    let request = InputOptions {
        options: options(inner, add_special_tokens, special, max_length)?,
        truncation,
        truncation_side,
        stride,
        split_words,
        places: fields.contains(&Field::WordIds) || fields.contains(&Field::Offsets),
    };
    let multiple = pad_to_multiple_of.unwrap_or(1).max(1);
    let pad_id = pad_id.map(|id| id as u32).or_else(|| inner.pad_id());

    let held_texts = hold(texts, split_words)?;
    let held_pairs = pairs.map(|pairs| hold(pairs, split_words)).transpose()?;
    let firsts = borrow(&held_texts)?;
    let seconds = held_pairs.as_deref().map(borrow).transpose()?;
    let firsts = rows(&firsts, split_words)?;
    let seconds = seconds.as_deref().map(|seconds| rows(seconds, split_words)).transpose()?;
    if !lists {
        arrays::import_numpy(py)?;
    }
    // A small batch starts no thread, so it need not ask how many it may.
    let texts = firsts.iter().chain(seconds.iter().flatten());
    let is_small = texts.map(|row| weight(row)).sum::<usize>() < LONG_TEXT;
    let threads = threads.or(is_small.then_some(1));
    let (inputs, padding, columns) = detached(py, threads, |control| {
        let inputs = inner.inputs(&firsts, seconds.as_deref(), &request, control)?;
        let longest = inputs.lengths().max().unwrap_or(0);
        let length = match pad_to.unwrap_or(longest).next_multiple_of(multiple) {
            0 if !lists && inputs.lengths().all(|len| len == longest) => longest,
            length => length,
        };
        check_lengths(&inputs, length, lists, pad_id.is_some())?;
        let padding =
            Padding { length, side, id: pad_id.unwrap_or_default(), type_id: pad_type_id };
        let columns = inputs.columns(if lists { &[] } else { &fields }, padding, control)?;
        Ok((inputs, padding, columns))
    })?;

    let out = PyDict::new(py);
    let count = inputs.rows().count();
    let mut columns = columns.into_iter();
    for (name, field) in names.iter().zip(fields) {
        if let Some(column) = columns.next() {
            let shape: &[usize] = match field {
                Field::Offsets => &[count, padding.length, 2],
                _ => &[count, padding.length],
            };
            out.set_item(name, PyArray1::from_vec(py, column).reshape(shape)?)?;
        } else {
            out.set_item(name, to_lists(py, &inputs, field, padding)?)?;
        }
    }
    let sources = inputs.rows().map(|row| row as i64);
    match stride {
        Some(_) if lists => out.set_item("rows", objects::list(py, sources.map(Ok))?)?,
        Some(_) => out.set_item(
            "rows",
            PyArray1::from_vec(py, memory::collect(sources.map(PyResult::Ok))?),
        )?,
        None => {}
    }
    Ok(out)
}

/// Refuses a row that does not fit an array of this `length`, or that cannot be padded to it.
fn check_lengths(inputs: &ModelInputs, length: usize, lists: bool, can_pad: bool) -> Result<()> {
    for (row, len) in inputs.rows().zip(inputs.lengths()) {
        let problem = match len {
            _ if len > length && !lists => "to cut it, give max_length",
            _ if len < length && !can_pad => "the tokenizer declares no pad token, so give pad_id",
            _ => continue,
        };
        return Err(Error::Invalid(format!(
            "row {row} has {len} tokens, and the padded length is {length}: {problem}"
        )));
    }
    Ok(())
}

/// One field of every row, as a list of lists.
fn to_lists<'py>(
    py: Python<'py>,
    inputs: &ModelInputs,
    field: Field,
    padding: Padding,
) -> PyResult<Bound<'py, PyList>> {
    let mut values = Vec::new();
    let mut ids = Vec::new();
    let list = |nth| {
        py.check_signals()?;
        values.clear();
        inputs.write(nth, field, padding, &mut values)?;
        match field {
            Field::Offsets => {
                objects::list(py, values.chunks(2).map(|span| Ok((span[0], span[1]))))
            }
            Field::WordIds | Field::SequenceIds => {
                objects::list(py, values.iter().map(|&id| Ok((id >= 0).then_some(id))))
            }
            _ => {
                ids.clear();
                memory::extend(&mut ids, values.iter().map(|&id| id as u32))?;
                ids::to_list(py, &ids)
            }
        }
    };
    objects::list(py, (0..inputs.rows().count()).map(list))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(model_inputs, module)?)
}
