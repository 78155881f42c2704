//! File formats, read into a [`Spec`] and written from one. `docs/formats.md` describes them.

/// Returns `Error::Unsupported`. A writer names only what it refuses: `save` completes the message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::Error::Unsupported(format!($($message)*)))
    };
}

mod added;
mod bare;
mod describe;
mod export;
mod family;
mod folder;
mod json;
mod merges;
mod native;
mod node;
mod ranks;
mod save;
mod sentencepiece;
mod settings;
mod steps;
mod tables;

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use added::{with_tokens, without_tokens};
pub use describe::summary;
pub use family::InputDefaults;
pub use folder::MODEL_FILES;
pub use merges::listed as merges;
pub use native::{write as to_bytes, write_without_settings as to_bytes_without_settings};
pub use ranks::{ENCODINGS, split_regex};
pub use save::save;

use crate::base::memory::{check_room, reserve, reserve_large};
use crate::spec::{Merges, ModelSpec};
use crate::vocab::trie::SharedBytes;
use crate::vocab::{MAX_IDS, Vocab};
use crate::{Error, Result, Spec};

/// Some fifteen times the largest tokenizer file in use.
const MAX_FILE_BYTES: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Huozi,
    TokenizerJson,
    Ranks,
    SentencePiece,
    Tekken,
    VocabJson,
    VocabTxt,
}

impl Format {
    fn of(data: &[u8]) -> Result<Self> {
        let text = without_bom(data).trim_ascii_start();
        let holds = |part: &str| memchr::memmem::find(text, part.as_bytes()).is_some();
        let unknown = |hint: &str| Err(Error::format("not a tokenizer", hint));
        Ok(match () {
            _ if data.starts_with(native::MAGIC) => Self::Huozi,
            _ if sentencepiece::recognises(data) => Self::SentencePiece,
            _ if tables::starts_with_id(text) => Self::VocabJson,
            _ if text.starts_with(b"{") && holds("\"default_num_special_tokens\"") => Self::Tekken,
            _ if text.starts_with(b"{") || holds("\"vocab\":") => Self::TokenizerJson,
            _ if holds("\r") && !holds("\n") => return unknown("its lines end in CR, not LF"),
            // Its line "size 5" would pass for a token and a rank.
            _ if text.starts_with(b"version https://git-lfs") => {
                return unknown("this is a Git LFS pointer to the real file");
            }
            _ if ranks::recognises(text) => Self::Ranks,
            _ if holds("[UNK]") => Self::VocabTxt,
            _ if text.is_empty() => return unknown("the file is empty"),
            _ if text.starts_with(b"#version") => {
                return unknown("these are merges; load the vocab.json beside them");
            }
            _ => {
                return unknown(
                    "line 1 starts no UTF-8 JSON, rank file, SentencePiece model or vocab.txt \
                     (for a word list, use huozi.longest_match)",
                );
            }
        })
    }
}

/// How to read a file, and what some files do not say about themselves.
#[derive(Default)]
pub struct LoadOptions {
    /// Of a rank file: a regex, or the name of a well-known one.
    pub split: Option<String>,
    pub special_tokens: Option<Vec<(String, u32)>>,
    /// Tells apart the known encodings that share a rank file.
    pub encoding: Option<String>,
    /// Of a `vocab.txt`.
    pub lowercase: Option<bool>,
    /// Maps the file instead of reading it. A dictionary in huozi's format is then used in place, and
    /// nothing may rewrite or shorten its file for as long as it is.
    pub mmap: bool,
}

/// The file that holds the vocabulary of a folder (or `path`, if it is a file), and its format.
pub fn locate(path: &Path) -> Result<(PathBuf, Format)> {
    let file = folder::model_file(path)?;
    let format = Format::of(&read_file(&file)?).map_err(in_file(&file))?;
    Ok((file, format))
}

/// Reads a model's folder, or a file whose format is told by its content.
pub fn load(path: &Path, options: &LoadOptions) -> Result<Spec> {
    let file = folder::model_file(path)?;
    let shared = if options.mmap { map_file(&file)? } else { Arc::new(read_file(&file)?) };
    let data = (*shared).as_ref();
    let format = Format::of(data).map_err(in_file(&file))?;
    if format != Format::Ranks && (options.split.is_some() || options.special_tokens.is_some()) {
        return Err(in_file(&file)(Error::Invalid(
            "split and special_tokens are only for rank files".into(),
        )));
    }
    if format != Format::VocabTxt && options.lowercase.is_some() {
        return Err(in_file(&file)(Error::Invalid("lowercase is only for a vocab.txt".into())));
    }
    // Parsers allocate unchecked. This is about what they and the tables of a real file take.
    check_room(data.len() * if format == Format::Huozi { 2 } else { 8 })?;
    // These two files are only half of a tokenizer, so their folder is read even when they are named.
    let half = file.ends_with("vocab.txt") || file.ends_with("vocab.json");
    let config = match file.parent().filter(|_| half || file != path) {
        Some(folder) => folder::Config::read(folder)?,
        None => folder::Config::default(),
    };
    let text = || utf8(without_bom(data));
    let read = || match format {
        Format::Huozi => native::read(&shared),
        Format::TokenizerJson => json::read(text()?),
        Format::Ranks => ranks::read(without_bom(data), options),
        Format::SentencePiece => sentencepiece::read(data),
        Format::Tekken => ranks::read_tekken(text()?),
        Format::VocabJson => bare::read_vocab_json(text()?, &file, &config),
        Format::VocabTxt => bare::read_vocab_txt(text()?, options.lowercase, &config),
    };
    let mut spec = read().map_err(in_file(&file))?;
    config.apply(&mut spec, format).map_err(in_file(path))?;
    checked(spec).map_err(in_file(&file))
}

/// Reads what `to_bytes` wrote.
pub fn from_bytes(data: Vec<u8>) -> Result<Spec> {
    checked(native::read(&(Arc::new(data) as SharedBytes))?)
}

/// Reads what a tokenizer of the tokenizers library gives as its JSON.
pub fn from_json(text: &str) -> Result<Spec> {
    checked(json::read_printed(text)?)
}

/// Takes the arguments of tiktoken's `Encoding`.
pub fn from_ranks(vocab: Vocab, regex: &str, specials: &[(String, u32)]) -> Result<Spec> {
    let specials = specials.iter().map(|(name, id)| added::special(name, *id));
    checked(ranks::assemble(vocab, regex, specials.collect(), &[])?)
}

/// Refuses ids that lead nowhere, so that the engine may index by them.
fn checked(spec: Spec) -> Result<Spec> {
    fn all_in(
        field: &str,
        known: impl Fn(u32) -> bool,
        ids: impl IntoIterator<Item = u32>,
    ) -> Result<()> {
        let stray = ids.into_iter().find(|&id| !known(id));
        stray.map_or(Ok(()), |id| Err(Error::format(field, format!("no token has id {id}"))))
    }
    if let Some(token) = spec.added.iter().find(|token| token.id >= MAX_IDS) {
        return Err(Error::limit(format!("the id of {:?}", token.content), MAX_IDS - 1));
    }
    let added: HashSet<u32> = spec.added.iter().map(|token| token.id).collect();
    let in_vocab = |id| spec.vocab.kind(id).is_some();
    all_in("post_processor", |id| in_vocab(id) || added.contains(&id), spec.template.ids())?;
    all_in("model.unk_id", in_vocab, spec.model.unk())?;
    let scores = match &spec.model {
        ModelSpec::Unigram(model) => Some(model.scores.len()),
        ModelSpec::Bpe(model) => {
            if model.dropout.is_some_and(|chance| !(0.0..=1.0).contains(&chance)) {
                return Err(Error::format("model.dropout", "it must be from 0 to 1"));
            }
            all_in("model.end_of_word", in_vocab, model.end_of_word)?;
            match &model.merges {
                Merges::ByScore(scores) => Some(scores.len()),
                _ => None,
            }
        }
        _ => None,
    };
    if scores.is_some_and(|count| count != spec.vocab.id_bound() as usize) {
        return Err(Error::format("model", "there must be one score for each id"));
    }
    Ok(spec)
}

fn refuse_too_large(path: &Path, size: u64) -> Result<()> {
    if size > MAX_FILE_BYTES { Err(Error::limit(path.display(), "512 MiB")) } else { Ok(()) }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Error::io(path))?;
    let size = file.metadata().map_err(Error::io(path))?.len();
    refuse_too_large(path, size)?;
    let mut data = Vec::new();
    reserve_large(&mut data, size as usize);
    reserve(&mut data, size as usize)?;
    // A pipe states no size.
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut data).map_err(Error::io(path))?;
    refuse_too_large(path, data.len() as u64)?;
    Ok(data)
}

#[allow(unsafe_code)]
fn map_file(path: &Path) -> Result<SharedBytes> {
    // A pipe cannot be mapped.
    if !path.is_file() {
        return Ok(Arc::new(read_file(path)?));
    }
    let file = File::open(path).map_err(Error::io(path))?;
    refuse_too_large(path, file.metadata().map_err(Error::io(path))?.len())?;
    // SAFETY: huozi replaces files by renaming, so the mapped bytes stay as they are. That no other
    // program rewrites the file is the documented condition of `LoadOptions::mmap`.
    let map = unsafe { memmap2::MmapOptions::new().populate().map(&file) };
    Ok(Arc::new(map.map_err(Error::io(path))?))
}

/// For `map_err`: puts the file's name in front of an error about its content.
fn in_file(path: &Path) -> impl Fn(Error) -> Error + '_ {
    let name = path.display();
    move |error| match error {
        Error::Format { place, problem } => Error::format(format!("{name}: {place}"), problem),
        Error::Unsupported(what) => Error::Unsupported(format!("{name}: {what}")),
        Error::Invalid(what) => Error::Invalid(format!("{name}: {what}")),
        Error::Limit { what, limit } => Error::limit(format!("{name}: {what}"), limit),
        other => other,
    }
}

fn without_bom(data: &[u8]) -> &[u8] {
    data.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(data)
}

fn utf8(data: &[u8]) -> Result<&str> {
    simdutf8::compat::from_utf8(data).map_err(|error| {
        let line = memchr::memchr_iter(b'\n', &data[..error.valid_up_to()]).count() + 1;
        Error::format(format!("line {line}"), "the text is not UTF-8")
    })
}
