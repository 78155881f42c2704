//! A model's tokens: one arena of bytes, looked up by id or by content.

pub mod adjacency;
pub mod dictionary;
pub mod trie;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use crate::base::hash::table::{BucketTable, INLINE, Query, TableValue};
use crate::base::lazy::Once;
use crate::base::memory::reserve_large;
use crate::text::byte_spelling;
use crate::{Error, Result};

/// Ids index flat tables, so they are bounded: some ten times the largest real vocabulary.
pub const MAX_IDS: u32 = 1 << 22;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    Normal,
    /// In a byte-level vocabulary, a token not spelled in the byte alphabet. It is stored as its
    /// UTF-8, and the model never produces it.
    Literal,
    // SentencePiece's piece types. Other formats have only the two kinds above.
    Unknown,
    Control,
    UserDefined,
    Unused,
    Byte,
}

#[derive(Clone, Copy, Debug, Default)]
struct Slot {
    start: u32,
    len: u32,
    /// `None` in a gap between ids.
    kind: Option<TokenKind>,
}

#[derive(Clone, Debug, Default)]
pub struct Vocab {
    byte_level: bool,
    arena: Vec<u8>,
    slots: Vec<Slot>,
    len: usize,
    /// The ids by their tokens' bytes, and two ids whose bytes are the same, if there are any.
    index: Once<(Arc<BucketTable>, Option<[u32; 2]>)>,
}

/// Finds tokens of any kind but `Literal` by their bytes: a range of a text, which is quickest when
/// the text has 16 bytes to spare.
#[derive(Clone, Copy)]
pub(crate) struct Index<'a> {
    vocab: &'a Vocab,
    table: &'a BucketTable,
}

impl Index<'_> {
    #[inline(always)]
    pub fn ask(self, text: &[u8], range: Range<usize>, wanted: bool) -> Query {
        let key = self.table.hasher.key_within(text, range.clone(), INLINE);
        Query { start: range.start as u32, ..self.table.ask(key, wanted) }
    }

    /// `text` is the one that was asked about.
    #[inline(always)]
    pub fn answer(self, query: &Query, text: &[u8]) -> TableValue {
        self.table.answer(*query).unwrap_or_else(|| self.search(query, text))
    }

    #[inline(never)]
    fn search(self, query: &Query, text: &[u8]) -> TableValue {
        let string = || text[query.start as usize..].get(..query.key.0[1] as usize);
        self.table.search(*query, |id| self.vocab.get(id) == string())
    }

    #[inline(always)]
    pub fn id(self, text: &[u8], range: Range<usize>) -> Option<u32> {
        self.answer(&self.ask(text, range, true), text).value()
    }
}

impl Vocab {
    /// A byte-level vocabulary holds raw bytes; any other holds UTF-8 only.
    pub fn new(byte_level: bool) -> Self {
        Self { byte_level, ..Self::default() }
    }

    pub fn is_byte_level(&self) -> bool {
        self.byte_level
    }

    /// Makes room for this many more tokens, of this many bytes in all.
    pub fn reserve(&mut self, tokens: usize, bytes: usize) {
        reserve_large(&mut self.slots, tokens);
        reserve_large(&mut self.arena, bytes);
    }

    /// Adds a token, in any order of ids. Of two equal tokens, lookups find the higher id.
    #[inline]
    pub fn insert(&mut self, id: u32, token: &[u8], kind: TokenKind) -> Result<()> {
        let start = self.arena.len();
        self.arena.extend_from_slice(token);
        self.claim(id, start, kind)
    }

    /// Adds a token as `tokenizer.json` writes it.
    #[inline]
    pub fn insert_spelled(&mut self, id: u32, token: &str) -> Result<()> {
        let start = self.arena.len();
        if !self.byte_level {
            self.insert(id, token.as_bytes(), TokenKind::Normal)
        } else if byte_spelling::unspell(token, &mut self.arena) {
            self.claim(id, start, TokenKind::Normal)
        } else {
            self.insert(id, token.as_bytes(), TokenKind::Literal)
        }
    }

    #[inline]
    fn claim(&mut self, id: u32, start: usize, kind: TokenKind) -> Result<()> {
        if id >= MAX_IDS {
            return Err(Error::limit(format!("token id {id}"), MAX_IDS - 1));
        }
        let Ok(end) = u32::try_from(self.arena.len()) else {
            return Err(Error::limit("the vocabulary", "4 GiB"));
        };
        if self.slots.len() <= id as usize {
            self.slots.resize(id as usize + 1, Slot::default());
        } else if let Some(other) = self.spelled(id) {
            let problem = format!("id {id} is given to {other:?} and to another token");
            return Err(Error::format("vocabulary", problem));
        }
        let (start, kind) = (start as u32, Some(kind));
        let len = end - start;
        self.slots[id as usize] = Slot { start, len, kind };
        self.len += 1;
        self.index.clear();
        Ok(())
    }

    /// The number of tokens.
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// One past the highest id.
    pub fn id_bound(&self) -> u32 {
        self.slots.len() as u32
    }

    #[inline]
    pub fn kind(&self, id: u32) -> Option<TokenKind> {
        self.slots.get(id as usize)?.kind
    }

    #[inline]
    pub fn get(&self, id: u32) -> Option<&[u8]> {
        let slot = self.slots.get(id as usize)?;
        slot.kind?;
        Some(&self.arena[slot.start as usize..][..slot.len as usize])
    }

    /// The token as `tokenizer.json` writes it.
    pub fn spelled(&self, id: u32) -> Option<Cow<'_, str>> {
        let bytes = self.get(id)?;
        Some(match self.kind(id)? {
            TokenKind::Normal if self.byte_level => byte_spelling::spell(bytes).into(),
            _ => String::from_utf8_lossy(bytes),
        })
    }

    /// Every token, by rising id.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &[u8], TokenKind)> + Clone {
        (0..self.id_bound()).filter_map(|id| Some((id, self.get(id)?, self.kind(id)?)))
    }

    /// The id of a token of any kind but `Literal`.
    #[inline]
    pub fn id(&self, token: &[u8]) -> Option<u32> {
        self.index().id(token, 0..token.len())
    }

    #[inline(always)]
    pub(crate) fn index(&self) -> Index<'_> {
        let table = &self.index.get_or_init(|| self.build_index()).0;
        Index { vocab: self, table }
    }

    /// The ids of two tokens with the same bytes, if there are any.
    pub fn repeated(&self) -> Option<[u32; 2]> {
        self.index.get_or_init(|| self.build_index()).1
    }

    /// The id of a token as `tokenizer.json` writes it.
    pub fn id_of_spelled(&self, token: &str) -> Option<u32> {
        let mut bytes = Vec::new();
        if !self.byte_level {
            self.id(token.as_bytes())
        } else if byte_spelling::unspell(token, &mut bytes) {
            self.id(&bytes)
        } else {
            let mut literals = self.iter().filter(|entry| entry.2 == TokenKind::Literal);
            Some(literals.find(|entry| entry.1 == token.as_bytes())?.0)
        }
    }

    #[cold]
    fn build_index(&self) -> (Arc<BucketTable>, Option<[u32; 2]>) {
        let mut table = BucketTable::new(self.len);
        let hasher = table.hasher.clone();
        let slots = self
            .slots
            .iter()
            .zip(0..)
            .filter(|(slot, _)| !matches!(slot.kind, None | Some(TokenKind::Literal)));
        let key = |slot: &Slot| {
            hasher.key_within(
                &self.arena,
                slot.start as usize..(slot.start + slot.len) as usize,
                INLINE,
            )
        };
        let repeated = table.fill(slots.map(|(slot, id)| (key(slot), id)), |one, other| {
            self.get(one) == self.get(other)
        });
        (Arc::new(table), repeated)
    }
}
