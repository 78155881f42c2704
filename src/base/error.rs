//! Everything that can go wrong. Each variant has its own Python exception.

use std::path::{Path, PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A file is damaged or contradicts itself. `place` is the file, field or line.
    #[error("{place}: {problem}")]
    Format { place: String, problem: String },
    /// A component that we do not implement, or that the target format cannot express.
    #[error("{0}")]
    Unsupported(String),
    /// An argument that cannot be honoured.
    #[error("{0}")]
    Invalid(String),
    #[error("{what} exceeds the limit of {limit}")]
    Limit { what: String, limit: String },
    /// The system would not give this many more bytes.
    #[error("out of memory: the call needs at least {} MiB more", .0.div_ceil(1 << 20))]
    OutOfMemory(usize),
    #[error("id {0} is not in the vocabulary")]
    UnknownId(i64),
    #[error("the text contains the special token {0:?}")]
    SpecialToken(String),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: std::io::Error },
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    pub fn format(place: impl ToString, problem: impl ToString) -> Self {
        Self::Format { place: place.to_string(), problem: problem.to_string() }
    }

    pub fn limit(what: impl ToString, limit: impl ToString) -> Self {
        Self::Limit { what: what.to_string(), limit: limit.to_string() }
    }

    /// For `map_err`: an I/O error that names its file.
    pub fn io(path: &Path) -> impl Fn(std::io::Error) -> Self + '_ {
        move |source| Self::Io { path: path.to_owned(), source }
    }
}
