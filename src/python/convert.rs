//! Python's arguments to ours.
#![allow(unsafe_code)]

use pyo3::exceptions::PyOverflowError;

use pyo3::prelude::*;
use pyo3::types::string::PyStringData;
use pyo3::types::{PyBool, PyBytes, PyList, PyMapping, PyString};

use super::arrow;
use super::exception;
use super::exiting::guard_thread;
use super::forking::interned;
use crate::base::memory;
use crate::engine::Sampling;
use crate::{Error, Options, Special, Text, Tokenizer};

pub fn type_error(object: &Bound<PyAny>, expected: &str) -> PyErr {
    let found = object.get_type().name().map_or_else(|_| String::new(), |name| name.to_string());
    exception(object.py(), "InvalidTypeError", (format!("expected {expected}, not {found}"),))
}

/// The argument `name`. PyO3's own errors are not `HuoziError`s.
#[inline]
pub fn argument<'py, T: FromPyObjectOwned<'py>>(
    name: &str,
    expected: &str,
    object: &Bound<'py, PyAny>,
) -> PyResult<T> {
    #[cold]
    fn refusal(name: &str, expected: &str, object: &Bound<PyAny>, error: PyErr) -> PyErr {
        match error.is_instance_of::<PyOverflowError>(object.py()) {
            true => Error::Invalid(format!("{name} is out of range: it must be {expected}")).into(),
            false => type_error(object, &format!("{name} to be {expected}")),
        }
    }
    if !object.is_exact_instance_of::<PyBool>() {
        guard_thread();
    }
    object.extract::<T>().map_err(|error| refusal(name, expected, object, error.into()))
}

/// For `from_py_with`: each function reads the keyword that it is named after.
pub mod keyword {
    use super::*;

    macro_rules! keywords {
        ($($name:ident: $type:ty, $expected:literal;)*) => {$(
            #[inline]
            pub fn $name(object: &Bound<PyAny>) -> PyResult<$type> {
                argument(stringify!($name), $expected, object)
            }
        )*};
    }

    keywords! {
        add_special_tokens: bool, "True or False";
        limit: Option<i64>, "an int from 0 to 2**63 - 1";
        max_length: Option<i64>, "an int from 0 to 2**63 - 1";
        sample: Option<f64>, "a float";
        seed: Option<u64>, "an int from 0 to 2**64 - 1";
        threads: Option<i64>, "an int from 1 to 1024";
    }
}

/// Borrows a `str` as CPython stores it. Asking for UTF-8 would convert it on this thread alone,
/// and leave a second copy attached to the string.
#[inline(always)]
pub fn text<'a>(object: &'a Bound<PyAny>) -> PyResult<Text<'a>> {
    if let Ok(string) = object.cast::<PyString>() {
        // SAFETY: this reads a C bit field, laid out as PyO3 expects on every platform that we
        // build for. A string is immutable, so the borrow outlasts releasing the GIL.
        return Ok(match unsafe { string.data() }? {
            PyStringData::Ucs1(units) => Text::Latin1(units),
            PyStringData::Ucs2(units) => Text::Ucs2(units),
            PyStringData::Ucs4(units) => Text::Ucs4(units),
        });
    }
    let bytes = object.cast::<PyBytes>().map_err(|_| type_error(object, "str or bytes"))?;
    Ok(Text::Bytes(bytes.as_bytes()))
}

/// Keeps the texts of a batch alive, whatever other threads do to the caller's list.
pub enum Texts<'py> {
    Objects(Vec<Bound<'py, PyAny>>),
    Arrow(Vec<arrow::Strings>),
}

impl<'py> Texts<'py> {
    pub fn new(texts: &Bound<'py, PyAny>) -> PyResult<Self> {
        guard_thread();
        if let Ok(list) = texts.cast_exact::<PyList>() {
            return memory::collect(list.iter().map(Ok)).map(Self::Objects);
        }
        // pandas has Arrow's interface too, but needs PyArrow for it. Iterating a table gives its names.
        let is_pandas = texts.hasattr(interned!(texts.py(), "iloc"))?;
        let is_table = is_pandas && texts.hasattr(interned!(texts.py(), "columns"))?;
        if !is_pandas && let Some(arrays) = arrow::import(texts)? {
            return Ok(Self::Arrow(arrays));
        }
        let items = texts
            .try_iter()
            .ok()
            .filter(|_| text(texts).is_err() && texts.cast::<PyMapping>().is_err() && !is_table);
        let items = items.ok_or_else(|| type_error(texts, "a list of texts"))?;
        memory::collect(items).map(Self::Objects)
    }

    pub fn borrow(&self) -> PyResult<Vec<Text<'_>>> {
        match self {
            Self::Arrow(arrays) => {
                memory::collect(arrow::texts(arrays)?.into_iter().map(Text::Utf8).map(Ok))
            }
            Self::Objects(objects) => {
                let row = |(row, object)| {
                    text(object)
                        .map_err(|_| type_error(object, &format!("str or bytes in row {row}")))
                };
                memory::collect(objects.iter().enumerate().map(row))
            }
        }
    }
}

/// A size that the caller gave.
pub fn size(name: &str, value: i64) -> crate::Result<usize> {
    usize::try_from(value)
        .map_err(|_| Error::Invalid(format!("{name} must not be negative, but is {value}")))
}

/// The keywords that every encoding call has.
#[inline(always)]
pub fn options(
    tokenizer: &Tokenizer,
    add_special_tokens: bool,
    special: Option<&Bound<PyAny>>,
    max_length: Option<i64>,
) -> PyResult<Options> {
    guard_thread();
    Ok(Options {
        add_special_tokens,
        special: special.map_or(Ok(Special::Text), |special| special_mode(tokenizer, special))?,
        max_length: max_length.map(|value| size("max_length", value)).transpose()?,
        sampling: None,
    })
}

#[inline]
pub fn sampling(sample: Option<f64>, seed: Option<u64>) -> Option<Sampling> {
    sample.map(|alpha| Sampling { alpha, seed: seed.unwrap_or_else(random_seed) })
}

/// Mixes in the process id, since the children of a `fork` share their generator's state.
fn random_seed() -> u64 {
    fastrand::u64(..) ^ fastrand::Rng::with_seed(std::process::id().into()).u64(..)
}

const EXPECTED: &str = r#""text", "parse", "raise" or a set of special tokens"#;

#[inline(always)]
fn special_mode(tokenizer: &Tokenizer, special: &Bound<PyAny>) -> PyResult<Special> {
    if let Ok(mode) = special.cast::<PyString>() {
        return match text(special)? {
            Text::Latin1(b"text") => Ok(Special::Text),
            Text::Latin1(b"parse") => Ok(Special::Parse),
            Text::Latin1(b"raise") => Ok(Special::Raise),
            _ => Err(Error::Invalid(format!(
                "special must be {EXPECTED}, not {:?}",
                mode.to_string_lossy()
            )))?,
        };
    }
    special_set(tokenizer, special)
}

fn special_set(tokenizer: &Tokenizer, special: &Bound<PyAny>) -> PyResult<Special> {
    let mut tokens = Vec::new();
    for name in special.try_iter().map_err(|_| type_error(special, EXPECTED))? {
        let name = name?;
        let name = name
            .cast::<PyString>()
            .map_err(|_| type_error(&name, "a special token's name"))?
            .to_string_lossy();
        let token = tokenizer.added_by_content(&name).filter(|token| token.special);
        let token =
            token.ok_or_else(|| Error::Invalid(format!("{name:?} is not a special token")))?;
        tokens.push((token.id, token.content.clone()));
    }
    tokens.sort_unstable();
    Ok(Special::Only(tokens))
}
