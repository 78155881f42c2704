//! Exact, fast tokenizers: longest match, BPE, WordPiece and Unigram.
//!
//! Files and trainers make a [`Spec`]; a [`Tokenizer`] is compiled from it. `docs/architecture.md`
//! follows a text through the engine. Modules below import only those in earlier groups.

pub mod base;

pub mod text;

pub mod vocab;

pub mod spec;

pub mod pipeline;

pub mod formats;
pub use formats as format;

pub mod engine;

pub mod jobs;

pub mod train;

#[cfg(feature = "python")]
mod python;

pub use base::error::{Error, Result};
pub use engine::{Encoder, Encoding, Options, Part, Special, Tokenizer};
pub use spec::Spec;
pub use text::Text;
