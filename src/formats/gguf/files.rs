//! GGUF files on disk: telling one by its first bytes, and choosing among those in a folder.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use super::MODEL_KEY;
use super::header::{GgufHeader, MAGIC};
use crate::formats::file::in_file;
use crate::{Error, Result};

/// Whether `path` is a regular file in this format. A pipe is left unread.
pub fn is_file(path: &Path) -> bool {
    let mut start = [0; MAGIC.len()];
    path.is_file()
        && File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == *MAGIC
}

pub fn read_header(path: &Path) -> Result<GgufHeader> {
    let file = File::open(path).map_err(Error::io(path))?;
    GgufHeader::read(BufReader::with_capacity(1 << 16, file)).map_err(in_file(path))
}

/// A GGUF file that holds the tokenizer of `folder`, if any does.
///
/// A model's quantisations all hold the same one. The later parts of a split model hold none, and
/// neither does the projector of a model that sees images.
pub fn file_in(folder: &Path) -> Result<Option<PathBuf>> {
    let entries = std::fs::read_dir(folder).map_err(Error::io(folder))?;
    let mut paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().is_some_and(|suffix| suffix == "gguf") && is_file(path));
    paths.sort();
    let mut chosen: Option<(PathBuf, GgufHeader)> = None;
    for path in paths {
        let header = read_header(&path)?;
        match &chosen {
            _ if !header.has(MODEL_KEY) => {}
            None => chosen = Some((path, header)),
            Some((_, first)) if first.has_same_tokenizer(&header) => {}
            Some((first, _)) => {
                let [first, second] = [first, &path].map(|path| path.display());
                let problem = format!("{first} and {second} hold different tokenizers");
                return Err(Error::Invalid(format!("{problem}; name the file to load")));
            }
        }
    }
    Ok(chosen.map(|(path, _)| path))
}
