//! Loading: from a path or from memory to a valid [`Spec`].

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::families::{self, VocabFile};
use super::file::{in_file, map_file, read_file, utf8, without_bom};
use super::folder::{self, FolderConfig};
use super::{Format, codes, gguf, huozi, rwkv, sentencepiece, tekken, tiktoken, tokenizer_json};
use crate::base::memory::check_room;
use crate::spec::{AddedToken, Spec};
use crate::vocab::Vocab;
use crate::vocab::trie::SharedBytes;
use crate::{Error, Result};

/// How to read a file, and what some files do not say about themselves.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// For a rank file: a regex in tiktoken's syntax, or the name of a well-known one.
    pub split: Option<String>,
    /// For a rank file: its special tokens, with their ids.
    pub special_tokens: Option<Vec<(String, u32)>>,
    /// For a rank file that several known encodings share: the name of the one that is meant.
    pub encoding: Option<String>,
    /// For a `vocab.txt`: whether texts are lowercased. By default its folder decides, or else
    /// whether it has capitals.
    pub lowercase: Option<bool>,
    /// Maps the file instead of reading it. A dictionary in huozi's format is then used in place, and
    /// nothing may rewrite or shorten its file for as long as it is.
    pub mmap: bool,
}

impl LoadOptions {
    /// Refuses an option that means nothing for this format, rather than ignoring it.
    fn check_apply_to(&self, format: Format) -> Result<()> {
        if format != Format::Ranks && (self.split.is_some() || self.special_tokens.is_some()) {
            return Err(Error::Invalid("split and special_tokens are only for rank files".into()));
        }
        if format != Format::VocabTxt && self.lowercase.is_some() {
            return Err(Error::Invalid("lowercase is only for a vocab.txt".into()));
        }
        Ok(())
    }
}

/// The file that holds the vocabulary of a folder (or `path`, if it is a file), and its format.
pub fn locate(path: &Path) -> Result<(PathBuf, Format)> {
    let (file, _) = file_and_config(path)?;
    if gguf::is_file(&file) {
        return Ok((file, Format::Gguf));
    }
    let format = Format::detect(&read_file(&file)?).map_err(in_file(&file))?;
    Ok((file, format))
}

/// The file that holds the vocabulary, and what the files beside it say if they count.
fn file_and_config(path: &Path) -> Result<(PathBuf, FolderConfig)> {
    if path.is_dir() {
        let config = FolderConfig::read(path)?;
        let file = folder::model_file(path, &config);
        return Ok((file.or_else(|missing| gguf::file_in(path)?.ok_or(missing))?, config));
    }
    // These two files are only half of a tokenizer, so their folder is read even when they are named.
    let needs_folder = path.ends_with("vocab.txt") || path.ends_with("vocab.json");
    let config = path.parent().filter(|_| needs_folder).map(FolderConfig::read).transpose()?;
    Ok((path.to_owned(), config.unwrap_or_default()))
}

/// Reads a model's folder, or a file whose format is told by its content.
pub fn load(path: &Path, options: &LoadOptions) -> Result<Spec> {
    let (file, config) = file_and_config(path)?;
    // Such a file is too large to read whole, and llama.cpp heeds no file beside it.
    if gguf::is_file(&file) {
        options.check_apply_to(Format::Gguf).map_err(in_file(&file))?;
        return validated(gguf::read_file(&file)?).map_err(in_file(&file));
    }
    let content = if options.mmap { map_file(&file)? } else { Arc::new(read_file(&file)?) };
    let format = Format::detect((*content).as_ref()).map_err(in_file(&file))?;
    options.check_apply_to(format).map_err(in_file(&file))?;
    let mut spec = read(format, &content, Some(&file), options, &config).map_err(in_file(&file))?;
    config.apply(&mut spec, format).map_err(in_file(path))?;
    if path.is_dir() {
        folder::class_files::keep(&mut spec, path, &config, format)?;
    }
    validated(spec).map_err(in_file(&file))
}

/// [`from_bytes_with`] the default options.
pub fn from_bytes(data: Vec<u8>) -> Result<Spec> {
    from_bytes_with(data, &LoadOptions::default())
}

/// Reads the content of one file, in any format that needs no other file.
pub fn from_bytes_with(data: Vec<u8>, options: &LoadOptions) -> Result<Spec> {
    let format = Format::detect(&data)?;
    options.check_apply_to(format)?;
    let content: SharedBytes = Arc::new(data);
    validated(read(format, &content, None, options, &FolderConfig::default())?)
}

/// Reads what a live tokenizer of the tokenizers library prints as its JSON.
pub fn from_json(text: &str) -> Result<Spec> {
    validated(tokenizer_json::read_printed(text)?)
}

/// Takes the arguments of tiktoken's `Encoding`: ranks, a regex, and special tokens with their ids.
pub fn from_ranks(vocab: Vocab, regex: &str, specials: &[(String, u32)]) -> Result<Spec> {
    let specials = specials.iter().map(|(name, id)| AddedToken::special(name, *id));
    validated(tiktoken::assemble(vocab, regex, specials.collect(), &[])?)
}

/// Hands `content` to the reader of its format. `path` is where it came from, if it was a file.
fn read(
    format: Format,
    content: &SharedBytes,
    path: Option<&Path>,
    options: &LoadOptions,
    config: &FolderConfig,
) -> Result<Spec> {
    let data = (**content).as_ref();
    // Parsers abort when memory runs out. Parsing a real file and building its tables takes about
    // this multiple of its size.
    let growth = if format == Format::Huozi { 2 } else { 8 };
    check_room(data.len().saturating_mul(growth))?;
    if let Some(class) = families::builder(config, format)? {
        return (class.family.read)(&VocabFile { data, path, class, options });
    }
    let text = || utf8(without_bom(data));
    match format {
        Format::Huozi => huozi::read(content),
        Format::TokenizerJson => tokenizer_json::read(text()?),
        Format::Ranks => tiktoken::read(without_bom(data), options),
        Format::SentencePiece => sentencepiece::read(data),
        Format::Rwkv => rwkv::read(text()?, config),
        Format::Codes => codes::read(text()?, path),
        Format::Gguf => gguf::read(data),
        Format::Tekken => tekken::read(text()?),
        Format::VocabJson | Format::VocabTxt => unreachable!("a family reads these"),
    }
}

fn validated(spec: Spec) -> Result<Spec> {
    spec.validate()?;
    Ok(spec)
}
