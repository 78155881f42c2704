//! BERT's `vocab.txt`: a token on each line, whose number is its id.
//!
//! The file holds no pipeline. That comes from its [family](super::families).

use std::collections::HashMap;

use super::file::contains;
use crate::Result;
use crate::vocab::Vocab;

pub fn recognises(text: &[u8]) -> bool {
    let mut lines = text.split(|&byte| byte == b'\n');
    contains(text, "[UNK]") || lines.any(|line| line.trim_ascii() == b"<unk>")
}

pub fn read(text: &str) -> Result<Vocab> {
    let lines = || text.trim_ascii_end().lines().map(str::trim_ascii_end).zip(0u32..);
    // Of equal lines the last counts, as in transformers. The others leave gaps between the ids.
    let ids: HashMap<_, _> = lines().collect();
    let mut vocab = Vocab::new(false);
    for (line, id) in lines().filter(|(line, id)| ids[line] == *id) {
        vocab.insert_spelled(id, line)?;
    }
    Ok(vocab)
}
