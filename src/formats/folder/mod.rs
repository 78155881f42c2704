//! A model's folder as transformers lays it out: a vocabulary in one of the other formats, and the
//! files that add special tokens, roles, chat templates and settings to it.

mod chat_templates;
pub mod class_files;
mod config;
mod input_defaults;
mod options;
mod prefix_space;
mod python_json;
mod roles;
mod settings;
mod tokens;
mod write;

use std::path::{Path, PathBuf};

pub use config::FolderConfig;
pub use input_defaults::InputDefaults;
pub use write::{refuse_if_overridden, with_tokenizer_json, write};

use super::families::FamilyName;
use crate::{Error, Result};

/// Where a folder keeps its vocabulary, in order of preference. The files of the family that it
/// names come after the first two, which hold a whole pipeline.
const MODEL_FILES: [&str; 9] = [
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "spm.model",
    "vocab.json",
    "vocab.txt",
    "tiktoken.model",
    "rwkv_vocab_v20230424.txt",
];
const CONFIG: &str = "tokenizer_config.json";
// Older folders have these two in place of `added_tokens_decoder` in the configuration.
const SPECIAL_TOKENS: &str = "special_tokens_map.json";
const ADDED_TOKENS: &str = "added_tokens.json";

/// The sets of files in which a folder with this configuration may keep its vocabulary, in order of
/// preference. The first file of a set tells whether the folder has it.
fn file_sets(config: &FolderConfig) -> Vec<&'static [&'static str]> {
    let (complete, others) = MODEL_FILES.split_at(2);
    let of_family = config.family_name().into_iter().flat_map(FamilyName::rows);
    let others = others.chunks(1).map(|set| match set {
        ["vocab.json"] => &["vocab.json", "merges.txt"],
        _ => set,
    });
    let mut sets: Vec<&[&str]> = Vec::new();
    for set in complete.chunks(1).chain(of_family.map(|family| family.files)).chain(others) {
        if sets.iter().all(|known| known[0] != set[0]) {
            sets.push(set);
        }
    }
    sets
}

/// The sets of files to look for in a download, once `folder` has its configuration, if it has any.
/// A damaged configuration is reported when the folder is loaded.
pub fn wanted_files(folder: Option<&Path>) -> Vec<&'static [&'static str]> {
    file_sets(&folder.and_then(|folder| FolderConfig::read(folder).ok()).unwrap_or_default())
}

/// The file that holds a folder's vocabulary.
pub fn model_file(folder: &Path, config: &FolderConfig) -> Result<PathBuf> {
    let names = Vec::from_iter(file_sets(config).iter().map(|set| set[0]));
    let file = names.iter().map(|name| folder.join(name)).find(|file| file.exists());
    let problem = || {
        let missing = format!("the folder has none of {}", names.join(", "));
        // Some classes, such as ByT5's, need no file.
        match config.family_name().filter(|name| name.rows().next().is_none()) {
            Some(name) => format!("{missing}, and {name} is not supported without one"),
            None => format!("{missing}; name the file to load"),
        }
    };
    file.ok_or_else(|| Error::format(folder.display(), problem()))
}
