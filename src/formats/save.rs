//! Saving a file or a folder, so that loading gives what was saved.

use std::path::Path;
use std::str::FromStr;

use super::{codes, folder, gguf, huozi, sentencepiece, tiktoken, tokenizer_json};
use crate::base::files;
use crate::spec::Spec;
use crate::{Error, Result};

/// What [`save`] writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SaveFormat {
    /// huozi's own file, which holds any tokenizer and loads fastest.
    Huozi,
    /// The `tokenizer.json` of Hugging Face's tokenizers.
    TokenizerJson,
    /// A folder for transformers: `tokenizer.json` with its configuration.
    Folder,
    /// A rank file of tiktoken, which holds neither the split nor the special tokens.
    Tiktoken,
    /// SentencePiece's `.model`.
    SentencePiece,
    /// The codes of subword-nmt, which hold merges and no ids.
    SubwordNmt,
}

/// Reads the names that Python's `save` takes.
impl FromStr for SaveFormat {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "huozi" => Ok(Self::Huozi),
            "huggingface" => Ok(Self::TokenizerJson),
            "folder" => Ok(Self::Folder),
            "tiktoken" => Ok(Self::Tiktoken),
            "sentencepiece" => Ok(Self::SentencePiece),
            "subword-nmt" => Ok(Self::SubwordNmt),
            _ => Err(Error::Invalid(format!("there is no format {name:?}"))),
        }
    }
}

/// Writes `spec` to `path`, atomically. What the format cannot express is refused by name.
pub fn save(spec: &Spec, path: &Path, format: SaveFormat) -> Result<()> {
    // The writers index by its ids, as the engine does.
    spec.validate()?;
    if gguf::is_file(path) {
        let problem = "this GGUF file holds a model's weights, which would be lost; save elsewhere";
        return Err(Error::Invalid(format!("{}: {problem}", path.display())));
    }
    let is_folder = format == SaveFormat::Folder;
    if files::is_in_hub_cache(if is_folder { path } else { files::folder_of(path) }) {
        let problem = "this is the Hub's cache, which other programs trust; save elsewhere";
        return Err(Error::Invalid(format!("{}: {problem}", path.display())));
    }
    if is_folder {
        let files = match main_file(spec, format) {
            Ok(content) => folder::with_tokenizer_json(spec, content)?,
            Err(refusal @ Error::Unsupported(_)) => {
                folder::class_files::restore(spec)?.ok_or(refusal)?
            }
            Err(error) => return Err(error),
        };
        return folder::write(spec, path, files);
    }
    let content = main_file(spec, format)?;
    if format == SaveFormat::SubwordNmt
        && let Some(vocabulary) = codes::vocabulary_path(path)
    {
        let problem =
            "it would be loaded as the vocabulary of these codes; move it, or save elsewhere";
        return Err(Error::Invalid(format!("{}: {problem}", vocabulary.display())));
    }
    folder::refuse_if_overridden(spec, path, &content)?;
    files::write_atomically(path, &content)
}

/// The content of the file that holds the vocabulary.
fn main_file(spec: &Spec, format: SaveFormat) -> Result<Vec<u8>> {
    let (target, content) = match format {
        SaveFormat::Huozi => ("huozi's format", huozi::write(spec)),
        SaveFormat::TokenizerJson | SaveFormat::Folder => {
            ("tokenizer.json", tokenizer_json::write(spec))
        }
        SaveFormat::Tiktoken => ("a rank file", tiktoken::write(spec)),
        SaveFormat::SentencePiece => ("a SentencePiece model", sentencepiece::write(spec)),
        SaveFormat::SubwordNmt => ("subword-nmt's codes", codes::write(spec)),
    };
    content.map_err(|error| match error {
        Error::Unsupported(what) if format == SaveFormat::Folder => {
            Error::Unsupported(format!("{target} cannot express {what} (a .huozi file can)"))
        }
        Error::Unsupported(what) => Error::Unsupported(format!("{target} cannot express {what}")),
        other => other,
    })
}
