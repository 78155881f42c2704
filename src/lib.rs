//! Exact, fast tokenizers: longest match, BPE, WordPiece and Unigram.
//!
//! Files and trainers make a [`Spec`]; a [`Tokenizer`] is compiled from it. `docs/architecture.md`
//! follows a text through the engine. Modules below import only those in earlier groups.

pub mod error;
mod files;
mod key;
mod lazy;
mod memory;
pub mod parallel;
mod simd;
mod table;
pub mod threads;
mod unicode;

pub mod aligned;
mod alphabet;
mod joints;
pub mod pattern;
pub mod text;
mod trie;
pub mod vocab;

pub mod dictionary;
pub mod spec;

pub mod decode;
mod model;
mod normalize;
pub mod pretokenize;
mod split;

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
