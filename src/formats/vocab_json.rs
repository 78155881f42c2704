//! GPT-2's pair of files: `vocab.json` maps tokens to ids, and `merges.txt` lists the merges.
//!
//! They hold no pipeline. That comes from their [family](super::families).

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use serde_json::value::RawValue;

use super::checks::check_distinct;
use super::families::VocabFile;
use super::file::read_text;
use super::json;
use super::tokenizer_json::{MergeList, VocabEntries};
use crate::spec::Merges;
use crate::vocab::Vocab;
use crate::{Error, Result};

/// Whether `json` starts as `{"token": id`, or with a vocabulary for each language, as
/// `{"eng": {"token": id`. The first field of a `tokenizer.json` is neither.
pub fn recognises(json: &[u8]) -> bool {
    let starts_with_id = |json| {
        first_field(json).is_some_and(|(_, value)| value.first().is_some_and(u8::is_ascii_digit))
    };
    // A code of ISO 639, which a script or dialect may follow.
    let is_language = |key: &str| key.split('-').next().is_some_and(|code| code.len() <= 3);
    starts_with_id(json)
        || first_field(json).is_some_and(|(key, value)| is_language(&key) && starts_with_id(value))
}

/// The first key of an object, and the text from its value on.
fn first_field(json: &[u8]) -> Option<(String, &[u8])> {
    let rest = json.strip_prefix(b"{")?;
    let mut keys = serde_json::Deserializer::from_slice(rest).into_iter::<String>();
    let key = keys.next()?.ok()?;
    let value = rest[keys.byte_offset()..].trim_ascii_start().strip_prefix(b":")?;
    Some((key, value.trim_ascii_start()))
}

/// `byte_level` turns tokens that are spelled in GPT-2's byte alphabet into bytes.
pub fn read(text: &str, byte_level: bool) -> Result<Vocab> {
    let vocab = json::parse::<VocabEntries>(text)?.vocab(byte_level)?;
    check_distinct(&vocab)?;
    Ok(vocab)
}

/// Reads the vocabulary of one language, from a file that has one for each.
pub fn read_one_of(text: &str, language: &str) -> Result<Vocab> {
    let languages: HashMap<String, &RawValue> = json::parse(text)?;
    let absent =
        || Error::format("target_lang", format!("there is no vocabulary for {language:?}"));
    read(languages.get(language).ok_or_else(absent)?.get(), false)
}

/// The file of merges that belongs to a vocabulary. OpenAI's own names are `encoder.json` and
/// `vocab.bpe`.
fn merges_path(vocab: &Path) -> PathBuf {
    let name = vocab.file_name().unwrap_or_default().to_string_lossy();
    vocab.with_file_name(match name.strip_suffix("vocab.json") {
        Some(prefix) => format!("{prefix}merges.txt"),
        None if name == "encoder.json" => "vocab.bpe".into(),
        None => "merges.txt".into(),
    })
}

/// Reads the merges that are beside `file`, whose tokens are `vocab`.
pub fn read_merges(file: &VocabFile, vocab: &Vocab) -> Result<Merges> {
    let Some(path) = file.path.map(merges_path) else {
        refuse!("a vocab.json needs the merges.txt beside it, so load it by its path");
    };
    let mut merges = MergeList::default();
    for (line, number) in read_text(&path)?.lines().map(str::trim_ascii).zip(1..) {
        if !line.is_empty() {
            let place = || format!("{}: line {number}", path.display());
            merges.push_line(line).map_err(|problem| Error::format(place(), problem))?;
        }
    }
    Ok(Merges::Listed(merges.resolve(vocab, "")?))
}
