//! tiktoken's rank files: on each line, a token in base64 and its rank, which is also its id.
//!
//! The file holds neither the split nor the special tokens. They come from the caller, or from the
//! table of known `encodings`.

mod encodings;
mod read;
mod write;

pub use encodings::ENCODINGS;
pub use read::{assemble, read, recognises};
pub use write::{split_regex, write};
