//! Lazy initialization that is safe under `fork`. `huozi/_forking.py` is the Python half.
//!
//! A lock that another thread holds at a `fork` stays held for ever in the child. So our own lazy
//! values take no lock, and those of PyO3 are all filled before a `fork`.

use pyo3::prelude::*;
use pyo3::types::{PyMapping, PySequence};

use super::exiting::guard_thread;
use crate::base::lazy::Once;

/// An interned Python string. PyO3's `intern!` releases the GIL while it holds a lock, which
/// invites a `fork` at the one moment when the child would inherit that lock.
macro_rules! interned {
    ($py:expr, $text:literal) => {{
        static TEXT: $crate::base::lazy::Once<Py<pyo3::types::PyString>> =
            $crate::base::lazy::Once::new();
        TEXT.get_or_init(|| pyo3::types::PyString::intern($py, $text).unbind()).bind($py)
    }};
}
pub(crate) use interned;

/// A name in a Python module that is imported on first use.
pub struct Imported {
    module: &'static str,
    name: &'static str,
    found: Once<Py<PyAny>>,
}

impl Imported {
    pub const fn new(module: &'static str, name: &'static str) -> Self {
        Self { module, name, found: Once::new() }
    }

    /// The object, imported if this is the first use.
    pub fn get<'py>(&self, py: Python<'py>) -> PyResult<&Bound<'py, PyAny>> {
        guard_thread();
        if let Some(found) = self.found.get() {
            return Ok(found.bind(py));
        }
        // No lock is held while Python code runs, so several threads may each look the name up.
        let module = py.import("huozi._forking")?.call_method1("imported", (self.module,))?;
        let found = module.getattr(self.name)?.unbind();
        Ok(self.found.get_or_init(|| found).bind(py))
    }
}

/// Makes PyO3, and with `numpy` its NumPy crate, fill the cells that our calls fill on first use.
/// Each has a lock, so this also waits for any thread that is filling one.
#[pyfunction]
fn finish_first_uses(py: Python, numpy: bool) -> PyResult<()> {
    let nothing = py.None().into_bound(py);
    let _ = nothing.cast::<PyMapping>();
    let _ = nothing.cast::<PySequence>();
    let _ = nothing.get_type().name();
    let _ = nothing.extract::<bool>();
    let _ = nothing.extract::<i128>();
    // PyO3 adds a note to the error for a bad argument.
    let _ = wrap_pyfunction!(finish_first_uses, py)?.call1((nothing,));
    if numpy {
        crate::python::convert::arrays::finish_first_uses(py)?;
    }
    Ok(())
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(finish_first_uses, module)?)
}
