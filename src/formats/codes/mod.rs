//! The codes of subword-nmt and fastBPE: classic BPE's merges, one on each line, without ids.
//!
//! In version 0.1, `</w>` is a symbol of its own after each word. In version 0.2, and in fastBPE's
//! files, it is part of a word's last character from the start.

mod read;
mod vocabulary;
mod write;

pub use read::{read, recognises};
pub use vocabulary::path_beside as vocabulary_path;
pub use write::write;

use crate::spec::{Behavior, PreTokenizerSpec};
use crate::text::regex::Pattern;

const END_OF_WORD: &str = "</w>";

/// subword-nmt takes lines and splits them at spaces. Other whitespace is part of a word.
fn split_at_spaces() -> PreTokenizerSpec {
    let pattern = Pattern::Oniguruma(r"[ \r\n]+".into());
    PreTokenizerSpec::Split { pattern, behavior: Behavior::Removed, invert: false }
}
