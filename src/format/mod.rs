//! File formats, read into a [`Spec`] and written from one. `docs/formats.md` describes them.

mod added;
mod json;
mod node;
mod ranks;
mod sentencepiece;
mod steps;
mod tables;

use std::io::Read;
use std::path::Path;

pub use ranks::RankOptions;

use crate::{Error, Result, Spec};

/// Some fifteen times the largest tokenizer file in use.
pub const MAX_FILE_BYTES: u64 = 512 << 20;

/// Reads a tokenizer's file, whose format is told by its content.
pub fn load(path: &Path, options: &RankOptions) -> Result<Spec> {
    parse(&read_file(path)?, options).map_err(in_file(path))
}

pub fn parse(data: &[u8], options: &RankOptions) -> Result<Spec> {
    let text = without_bom(data);
    if sentencepiece::recognises(data) {
        sentencepiece::read(data)
    } else if text.trim_ascii_start().starts_with(b"{") {
        json::read(utf8(text)?)
    } else {
        ranks::read(text, options)
    }
}

fn read_file(path: &Path) -> Result<Vec<u8>> {
    let file = std::fs::File::open(path).map_err(Error::io(path))?;
    let mut size = file.metadata().map_err(Error::io(path))?.len();
    let mut data = Vec::new();
    if size <= MAX_FILE_BYTES {
        // A pipe has no size until it is read.
        data.reserve(size as usize);
        let read = file.take(MAX_FILE_BYTES + 1).read_to_end(&mut data);
        size = read.map_err(Error::io(path))? as u64;
    }
    if size > MAX_FILE_BYTES {
        return Err(Error::limit(path.display(), "512 MiB"));
    }
    Ok(data)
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
