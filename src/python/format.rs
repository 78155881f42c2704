//! Loading and saving.

use std::path::PathBuf;

use pyo3::prelude::*;

use super::PyTokenizer;
use crate::format::{self, RankOptions};

#[pyfunction]
#[pyo3(signature = (path, split=None, special_tokens=None))]
fn load_file(
    py: Python,
    path: PathBuf,
    split: Option<String>,
    special_tokens: Option<Vec<(String, u32)>>,
) -> PyResult<PyTokenizer> {
    let options = RankOptions {
        split,
        special_tokens,
    };
    Ok(py.detach(|| PyTokenizer::compile(format::load(&path, &options)?))?)
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(load_file, module)?)
}
