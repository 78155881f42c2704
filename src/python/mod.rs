//! The `huozi._core` extension. It only converts values, releases the GIL and maps errors.

mod arrow;
mod chunk;
mod convert;
mod corpus;
mod decode;
mod dictionary;
mod encode;
mod format;
mod inputs;
mod ints;
mod quick;
mod results;
mod shard;
mod stream;
mod train;
mod vocab;

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;

use crate::lazy::{Lazy, Once};
use crate::parallel::{Control, cores};
use crate::{Error, Result, Spec, Tokenizer};

/// The native half of `huozi.Tokenizer`, which subclasses it.
#[pyclass(name = "Tokenizer", module = "huozi._core", frozen, subclass)]
pub struct PyTokenizer {
    inner: Arc<Tokenizer>,
}

impl PyTokenizer {
    fn compile(spec: Spec) -> Result<Self> {
        Ok(Self { inner: Arc::new(Tokenizer::new(spec)?) })
    }
}

#[pymethods]
impl PyTokenizer {
    #[new]
    fn share(other: &Self) -> Self {
        Self { inner: other.inner.clone() }
    }
}

/// An instance of the class `name` of `huozi.errors`.
fn exception<'py>(py: Python<'py>, name: &str, args: impl pyo3::call::PyCallArgs<'py>) -> PyErr {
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

/// Runs a long job without the GIL, letting Python's signal handlers stop it.
fn detached<T: Send>(
    py: Python,
    threads: Option<i64>,
    job: impl FnOnce(Control) -> Result<T> + Send,
) -> PyResult<T> {
    const POLL: Duration = Duration::from_millis(50);
    // Calls from several Python threads share the cores, since each further worker starts cold.
    static RUNNING: Lazy<Arc<()>> = Lazy::new(Arc::default);
    let running = RUNNING.clone();
    let threads = match threads {
        None => cores().div_ceil(Arc::strong_count(&running) - 1),
        Some(count @ 1..=1024) => count as usize,
        Some(count) => Err(Error::Invalid(format!("threads must be from 1 to 1024, not {count}")))?,
    };
    let caller = std::thread::current().id();
    let (polled, raised) = (Mutex::new(Instant::now()), Once::<PyErr>::new());
    let interrupted = &|| {
        if std::thread::current().id() == caller
            && let Ok(mut polled) = polled.lock()
            && polled.elapsed() >= POLL
        {
            if let Some(Err(error)) = Python::try_attach(|py| py.check_signals()) {
                raised.get_or_init(|| error);
            }
            *polled = Instant::now();
        }
        raised.get().is_some()
    };
    let result = py.detach(|| job(Control { threads, interrupted }));
    match raised.get() {
        Some(raised) => Err(raised.clone_ref(py)),
        None => Ok(result?),
    }
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<PyTokenizer>()?;
    quick::install(module.py())?;
    module.add_class::<results::PyBatch>()?;
    module.add_class::<results::PyEncoding>()?;
    module.add_class::<stream::PyEncodeStream>()?;
    module.add("simd", crate::simd::Backend::chosen().name())?;
    inputs::register(module)?;
    corpus::register(module)?;
    decode::register(module)?;
    dictionary::register(module)?;
    format::register(module)?;
    shard::register(module)?;
    train::register(module)
}
