//! A model's folder as transformers lays it out: a vocabulary in one of the other formats, and the
//! files that add special tokens, roles, chat templates and settings to it.

mod chat_templates;
mod config;
pub mod family;
mod input_defaults;
mod settings;
mod tokens;
mod write;

use std::path::{Path, PathBuf};

pub use config::FolderConfig;
pub use input_defaults::InputDefaults;
pub use write::{refuse_if_overridden, write};

use crate::{Error, Result};

/// Where a folder keeps its vocabulary, in order of preference.
pub const MODEL_FILES: [&str; 7] = [
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "spm.model",
    "vocab.json",
    "vocab.txt",
];
const CONFIG: &str = "tokenizer_config.json";
// Older folders have these two in place of `added_tokens_decoder` in the configuration.
const SPECIAL_TOKENS: &str = "special_tokens_map.json";
const ADDED_TOKENS: &str = "added_tokens.json";

/// The file that holds a folder's vocabulary, or `path` itself if it is no folder.
pub fn model_file(path: &Path) -> Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.to_owned());
    }
    let file = MODEL_FILES.iter().map(|name| path.join(name)).find(|file| file.exists());
    let problem =
        || format!("the folder has none of {}; name the file to load", MODEL_FILES.join(", "));
    file.ok_or_else(|| Error::format(path.display(), problem()))
}

/// Refuses something that only a tokenizer class's code, or a `tokenizer.json`, could tell us.
pub fn needs_tokenizer_json<T>(what: impl std::fmt::Display) -> Result<T> {
    refuse!("{what} is supported only with a tokenizer.json")
}
