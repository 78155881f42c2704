//! Getting a file's bytes or text, within a limit of size, and naming the file in errors.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use crate::base::memory::{reserve, reserve_large};
use crate::vocab::trie::SharedBytes;
use crate::{Error, Result};

/// About fifteen times the largest tokenizer file in use.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// Refuses a file of `size` bytes if it is past the limit. `name` says which file it is.
pub fn refuse_too_large(name: impl ToString, size: u64) -> Result<()> {
    if size > MAX_FILE_BYTES {
        return Err(Error::limit(name, format!("{} MiB", MAX_FILE_BYTES >> 20)));
    }
    Ok(())
}

/// Reads a UTF-8 file, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String> {
    Ok(utf8(without_bom(&read_file(path)?)).map_err(in_file(path))?.to_owned())
}

/// Reads a whole file, or a pipe to its end.
pub fn read_file(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(Error::io(path))?;
    let size = file.metadata().map_err(Error::io(path))?.len();
    refuse_too_large(path.display(), size)?;
    let mut data = Vec::new();
    reserve_large(&mut data, size as usize);
    reserve(&mut data, size as usize)?;
    // A pipe states no size, so the limit also applies to what is read.
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut data).map_err(Error::io(path))?;
    refuse_too_large(path.display(), data.len() as u64)?;
    Ok(data)
}

/// Maps a file into memory.
#[allow(unsafe_code)]
pub fn map_file(path: &Path) -> Result<SharedBytes> {
    // A pipe cannot be mapped.
    if !path.is_file() {
        return Ok(Arc::new(read_file(path)?));
    }
    let file = File::open(path).map_err(Error::io(path))?;
    refuse_too_large(path.display(), file.metadata().map_err(Error::io(path))?.len())?;
    // SAFETY: huozi replaces files by renaming, so the mapped bytes stay as they are. That no other
    // program rewrites the file is the documented condition of `LoadOptions::mmap`.
    let map = unsafe { memmap2::MmapOptions::new().populate().map(&file) };
    Ok(Arc::new(map.map_err(Error::io(path))?))
}

/// For `map_err`: puts the file's name in front of an error about its content.
pub fn in_file(path: &Path) -> impl Fn(Error) -> Error + '_ {
    let name = path.display();
    move |error| match error {
        Error::Format { place, problem } => Error::format(format!("{name}: {place}"), problem),
        Error::Unsupported(what) => Error::Unsupported(format!("{name}: {what}")),
        Error::Invalid(what) => Error::Invalid(format!("{name}: {what}")),
        Error::Limit { what, limit } => Error::limit(format!("{name}: {what}"), limit),
        other => other,
    }
}

/// `data` without the UTF-8 byte order mark that some editors put first.
pub fn without_bom(data: &[u8]) -> &[u8] {
    data.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(data)
}

/// `data` as text, or an error that names the first line that is not UTF-8.
pub fn utf8(data: &[u8]) -> Result<&str> {
    simdutf8::compat::from_utf8(data).map_err(|error| {
        let line = memchr::memchr_iter(b'\n', &data[..error.valid_up_to()]).count() + 1;
        Error::format(format!("line {line}"), "the text is not UTF-8")
    })
}

/// Whether `part` occurs in `data`.
pub fn contains(data: &[u8], part: &str) -> bool {
    memchr::memmem::find(data, part.as_bytes()).is_some()
}
