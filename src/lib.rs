//! Exact, fast tokenizers: longest match, BPE, WordPiece and Unigram.
//!
//! Files and trainers make a [`Spec`]; a [`Tokenizer`] is compiled from it. `docs/architecture.md`
//! follows a text through the engine. Modules below import only those in earlier groups.

pub mod error;
pub mod files;
mod key;
mod memory;
pub mod parallel;
pub mod simd;
mod table;
pub mod unicode;

pub mod aligned;
pub mod alphabet;
pub mod joints;
pub mod pattern;
pub mod text;
pub mod trie;
pub mod vocab;

pub mod dictionary;
pub mod spec;

pub mod decode;
pub mod model;
pub mod normalize;
pub mod pretokenize;
pub mod split;

pub mod format;

pub mod engine;

pub mod batch;
pub mod chunk;
pub mod corpus;
pub mod inputs;
pub mod shard;
pub mod stream;
pub mod train;

#[cfg(feature = "python")]
mod python;

pub use engine::{Encoder, Encoding, Options, Part, Special, Tokenizer};
pub use error::{Error, Result};
pub use spec::Spec;
pub use text::Text;
