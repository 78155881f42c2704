//! The `tokenizer.json` of Hugging Face's tokenizers: version 1.0, and for reading also 2.0.
//!
//! huozi's own format writes its steps as this one does, and `vocab.json` has the same tables, so
//! those parts are shared.

mod lowering;
mod read;
mod read_steps;
mod tables;
mod write;
mod write_steps;

pub use read::{read, read_printed, recognises};
pub use read_steps::{read_added_token, read_added_tokens, read_pre_tokenizers, read_steps};
pub use tables::{MergeList, VocabEntries};
pub use write::write;
pub use write_steps::{step_types, tagged, write_steps};
