//! The vocabulary that may lie beside a file of codes: a token and its count on each line.
//!
//! There `ab@@` is a token inside a word and `ab` one at its end. In the codes they are `ab` and
//! `ab</w>`.

use std::path::{Path, PathBuf};

use super::END_OF_WORD;
use crate::formats::file::read_text;
use crate::{Error, Result};

/// The vocabulary of the codes at `path`, if it exists. Its name has "vocab" in place of "codes".
pub fn path_beside(path: &Path) -> Option<PathBuf> {
    let (before, after) = path.file_name()?.to_str()?.rsplit_once("codes")?;
    Some(path.with_file_name(format!("{before}vocab{after}"))).filter(|path| path.is_file())
}

/// The tokens of the file in its order, as the codes spell them.
pub fn read(path: &Path) -> Result<Vec<String>> {
    let mut tokens = Vec::new();
    for (line, number) in read_text(path)?.lines().zip(1..) {
        let line = line.trim_matches([' ', '\r']);
        if line.is_empty() {
            continue;
        }
        let fields = line.split_once(' ').filter(|(_, count)| count.parse::<u64>().is_ok());
        let (token, _) = fields.ok_or_else(|| {
            let place = format!("{}: line {number}", path.display());
            Error::format(place, "a token, a space and a count are expected")
        })?;
        tokens.push(match token.strip_suffix("@@").filter(|start| !start.is_empty()) {
            Some(start) => start.into(),
            None => format!("{token}{END_OF_WORD}"),
        });
    }
    Ok(tokens)
}
