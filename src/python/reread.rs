//! Lists and dicts that are cheap to read in a loop, as in `found.tokens[i]`.
//!
//! Each read of such an attribute gives a value of the caller's own. When one is read again and
//! again, the last value is kept, and is handed out anew if nobody still holds it or has changed it.

use std::sync::Mutex;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use pyo3::prelude::*;

use super::exiting::guard_thread;
use super::forking::{Imported, interned};

/// This many reads are no loop. They give plain values, and nothing is kept.
const FEW_READS: u8 = 4;
/// A value of fewer items is as quickly made again.
const FEW_ITEMS: usize = 64;

#[derive(Default)]
pub struct Reread {
    reads: AtomicU8,
    kept: Mutex<Option<Py<PyAny>>>,
}

impl Reread {
    /// What `build` gives, which is a list or a dict of immutable items.
    pub fn get<'py, T>(
        &self,
        py: Python<'py>,
        build: impl FnOnce() -> PyResult<Bound<'py, T>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        static WATCHED: Imported = Imported::new("huozi._watched", "watched");
        guard_thread();
        if self.reads.load(Relaxed) < FEW_READS {
            self.reads.fetch_add(1, Relaxed);
            return Ok(build()?.into_any());
        }
        if let Some(kept) = self.unshared(py)
            && !kept.getattr(interned!(py, "changed"))?.is_truthy()?
        {
            return Ok(kept);
        }
        let value = build()?.into_any();
        if value.len()? < FEW_ITEMS {
            return Ok(value);
        }
        let value = WATCHED.get(py)?.call1((value,))?;
        // The old value is dropped after the lock, since that can run Python code.
        let _old = self.kept.try_lock().map(|mut kept| kept.replace(value.clone().unbind())).ok();
        Ok(value)
    }

    /// The kept value, if nothing else refers to it.
    #[allow(unsafe_code)]
    fn unshared<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        let kept = self.kept.try_lock().ok()?;
        let kept = kept.as_ref()?.bind(py);
        // SAFETY: the object is alive.
        (unsafe { pyo3::ffi::Py_REFCNT(kept.as_ptr()) } == 1).then(|| kept.clone())
    }
}
