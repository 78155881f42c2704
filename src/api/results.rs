//! What encoding returns, beyond a list of ids.

use std::ops::{Index, Range};

use crate::{engine, jobs};

/// The ids of many texts, in one buffer. `batch[i]` is the row of the text `i`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch(pub(super) jobs::batch::Batch);

impl Batch {
    /// The number of rows.
    pub fn len(&self) -> usize {
        self.0.bounds.len() - 1
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The ids of one text, or `None` past the last.
    pub fn get(&self, row: usize) -> Option<&[u32]> {
        (row < self.len()).then(|| &self[row])
    }

    /// The rows, in the order of the texts.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u32]> + DoubleEndedIterator {
        (0..self.len()).map(|row| &self[row])
    }

    /// All the rows, end to end.
    pub fn ids(&self) -> &[u32] {
        &self.0.ids
    }
}

impl Index<usize> for Batch {
    type Output = [u32];

    fn index(&self, row: usize) -> &[u32] {
        let bounds = &self.0.bounds;
        &self.0.ids[bounds[row] as usize..bounds[row + 1] as usize]
    }
}

/// The tokens of one text, with where each came from. Each list has an item for each token.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Encoding {
    /// The ids, as `encode` gives them.
    pub ids: Vec<u32>,
    /// Ranges of bytes in the caller's text, before any normalizer, so `&text[range]` is a token's
    /// source. Tokens that share a character each span all of it. The template's have `0..0`.
    pub offsets: Vec<Range<usize>>,
    /// The number of the word that each token is part of. The template's tokens have none.
    pub words: Vec<Option<u32>>,
}

impl Encoding {
    /// Converts the engine's encoding of `text`, whose offsets count characters.
    pub(super) fn new(inner: engine::Encoding, text: &str) -> Self {
        let mut cursor = CharCursor { text, chars: 0, bytes: 0 };
        let in_bytes = |&[start, end]: &[u32; 2]| cursor.seek(start)..cursor.seek(end);
        let word = |&word| (word != engine::Encoding::NO_WORD).then_some(word);
        Self {
            offsets: inner.offsets.iter().map(in_bytes).collect(),
            words: inner.words.iter().map(word).collect(),
            ids: inner.ids,
        }
    }
}

/// A place in a text, counted both ways. Each offset is near the one before, so that moving to each
/// in turn takes linear time in all.
struct CharCursor<'a> {
    text: &'a str,
    chars: u32,
    bytes: usize,
}

impl CharCursor<'_> {
    /// Moves to just after the first `chars` characters, and returns their length in bytes.
    fn seek(&mut self, chars: u32) -> usize {
        let (before, after) = self.text.split_at(self.bytes);
        if chars >= self.chars {
            let passed = after.chars().take((chars - self.chars) as usize);
            self.bytes += passed.map(char::len_utf8).sum::<usize>();
        } else {
            let passed = before.chars().rev().take((self.chars - chars) as usize);
            self.bytes -= passed.map(char::len_utf8).sum::<usize>();
        }
        self.chars = chars;
        self.bytes
    }
}
