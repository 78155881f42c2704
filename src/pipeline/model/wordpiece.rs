//! WordPiece: takes the longest token that starts the rest of a word, until none is left. If no
//! token starts the rest, the whole word becomes UNK.

use super::{Policy, Token};
use crate::base::memory::reserve;
use crate::vocab::Vocab;
use crate::vocab::trie::{Trie, TrieState, Walk};
use crate::{Error, Result, spec};

pub struct WordPiece {
    trie: Trie,
    /// The trie's state after the prefix (usually `##`), from which every token but the first is
    /// matched.
    continuation: TrieState,
    unk: Option<u32>,
    /// A longer word becomes UNK.
    max_chars: usize,
}

impl WordPiece {
    pub fn new(vocab: &Vocab, spec: &spec::WordPieceSpec) -> Result<Self> {
        let tokens = vocab.iter();
        let tokens = tokens.filter_map(|(id, token, _)| Some((str::from_utf8(token).ok()?, id)));
        let trie = Trie::new(tokens)?;
        Ok(Self {
            continuation: trie.view().descend(&spec.prefix).unwrap_or(TrieState::DEAD),
            trie,
            unk: spec.unk,
            max_chars: spec.max_chars,
        })
    }

    /// Appends the tokens of `piece`.
    pub fn encode(&self, piece: &str, policy: &Policy, out: &mut Vec<Token>) -> Result<()> {
        let first = out.len();
        let fits = piece.len() <= self.max_chars || piece.chars().count() <= self.max_chars;
        reserve(out, if fits { piece.len() } else { 1 })?;
        if fits && self.cover(piece, policy, out).is_some() {
            return Ok(());
        }
        out.truncate(first);
        let id = self.unk.ok_or_else(|| Error::missing_unk(piece))?;
        let end = piece.len() as u32;
        out.push(Token { id, start: 0, end });
        Ok(())
    }

    /// Appends the longest token again and again. `None` if some part of `piece` starts no token.
    #[inline(always)]
    fn cover(&self, piece: &str, policy: &Policy, out: &mut Vec<Token>) -> Option<()> {
        let trie = self.trie.view();
        let mut from = TrieState::ROOT;
        let mut start = 0;
        while start < piece.len() {
            let matches = || trie.matches(from, &piece[start..]);
            let (mut len, mut id) = matches().last()?;
            if policy.bans(id, self.unk) {
                (len, id) = matches().filter(|&(_, id)| !policy.bans(id, self.unk)).last()?;
            }
            out.push(Token { id, start: start as u32, end: (start + len) as u32 });
            from = self.continuation;
            start += len;
        }
        Some(())
    }
}
