//! shard

#[path = "arrow.rs"]
pub mod arrow;
#[path = "corpus.rs"]
pub mod corpus;

use pyo3::prelude::*;

use super::exception;

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    corpus::register(module)
}
