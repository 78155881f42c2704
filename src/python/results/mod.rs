//! The classes that the tokenizer's methods return.

mod batch;
mod decode_stream;
mod encode_stream;
mod encoding;

use pyo3::prelude::*;

pub use self::batch::PyBatch;
pub use self::decode_stream::PyDecodeStream;
pub use self::encode_stream::PyEncodeStream;
pub use self::encoding::PyEncoding;

/// A list for a repr: the first `shown` of `items` in brackets, with "..." for any others.
fn preview<T>(
    items: impl ExactSizeIterator<Item = T>,
    shown: usize,
    show: impl FnMut(T) -> PyResult<String>,
) -> PyResult<String> {
    let has_more = items.len() > shown;
    let mut parts = items.take(shown).map(show).collect::<PyResult<Vec<_>>>()?;
    parts.extend(has_more.then(|| "...".into()));
    Ok(format!("[{}]", parts.join(", ")))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<PyBatch>()?;
    // PyO3 would make this class on first use, under a lock that a `fork` can inherit.
    module.py().get_type::<batch::BatchRows>();
    module.add_class::<PyEncoding>()?;
    module.add_class::<PyEncodeStream>()?;
    module.add_class::<PyDecodeStream>()
}
