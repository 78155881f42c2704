//! The `huozi._core` extension. It only converts values, releases the GIL and maps errors.

mod arrays;
mod arrow;
mod chunk;
mod convert;
mod corpus;
mod decode;
mod dictionary;
mod encode;
mod exclusive;
mod exiting;
mod forking;
mod format;
mod gil;
mod ints;
mod model_inputs;
mod objects;
mod quick;
mod reread;
mod results;
mod shard;
mod stream;
mod train;
mod vocab;

use std::sync::Arc;

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use self::gil::detached;
use self::reread::Reread;
use crate::spec::{NormalizerSpec, PreTokenizerSpec};
use crate::{Error, Result, Spec, Tokenizer};

/// The native half of `huozi.Tokenizer`, which subclasses it.
#[pyclass(name = "Tokenizer", module = "huozi._core", frozen, subclass)]
pub struct PyTokenizer {
    inner: Arc<Tokenizer>,
    /// Some regex of its pipeline needs a backtracking engine.
    backtracks: bool,
    vocab: Reread,
    special_tokens: Reread,
}

impl PyTokenizer {
    fn new(inner: Arc<Tokenizer>, backtracks: bool) -> Self {
        Self { inner, backtracks, vocab: Reread::default(), special_tokens: Reread::default() }
    }

    fn compile(spec: Spec) -> Result<Self> {
        let tokenizer = Tokenizer::new(spec)?;
        let backtracks = backtracks(tokenizer.spec());
        Ok(Self::new(Arc::new(tokenizer), backtracks))
    }
}

#[pymethods]
impl PyTokenizer {
    #[new]
    fn share(other: &Self) -> Self {
        Self::new(other.inner.clone(), other.backtracks)
    }
}

fn backtracks(spec: &Spec) -> bool {
    let replaces =
        |step: &_| matches!(step, NormalizerSpec::Replace { pattern, .. } if pattern.backtracks());
    let splits =
        |step: &_| matches!(step, PreTokenizerSpec::Split { pattern, .. } if pattern.backtracks());
    spec.normalizers.iter().any(replaces) || spec.pre_tokenizers.iter().any(splits)
}

/// An instance of the class `name` of `huozi.errors`.
fn exception<'py>(py: Python<'py>, name: &str, args: impl pyo3::call::PyCallArgs<'py>) -> PyErr {
    exiting::guard_thread();
    let made = py.import("huozi.errors").and_then(|m| m.call_method1(name, args));
    made.map_or_else(|failure| failure, PyErr::from_value)
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        Python::attach(|py| {
            let name = match &error {
                Error::Format { .. } => "FormatError",
                Error::Unsupported(_) => "UnsupportedError",
                Error::Invalid(_) => "InvalidValueError",
                Error::Limit { .. } => "LimitError",
                Error::OutOfMemory(_) => "OutOfMemoryError",
                Error::UnknownId(_) => "UnknownIdError",
                Error::SpecialToken(_) => "SpecialTokenError",
                Error::Io { path, source } => {
                    let args = (source.raw_os_error(), source.to_string(), path.as_os_str());
                    return exception(py, "file_error", args);
                }
                Error::Interrupted => return PyKeyboardInterrupt::new_err(()),
            };
            exception(py, name, (error.to_string(),))
        })
    }
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    crate::base::threads::read_variables_with(gil::variable);
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<PyTokenizer>()?;
    quick::install(module.py())?;
    module.add_class::<results::PyBatch>()?;
    module.add_class::<results::PyEncoding>()?;
    module.add_class::<stream::PyEncodeStream>()?;
    module.add("simd", crate::base::simd::Backend::chosen().name())?;
    model_inputs::register(module)?;
    corpus::register(module)?;
    decode::register(module)?;
    dictionary::register(module)?;
    forking::register(module)?;
    format::register(module)?;
    shard::register(module)?;
    train::register(module)
}
