//! Longest match over bytes, as in RWKV's World models: takes the longest token that starts the
//! rest of a span, until none is left. Every byte has a token, so nothing is unknown.

use super::{Policy, Token};
use crate::base::memory::reserve;
use crate::vocab::trie::{NONE, Trie, Walk};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// How many tokens are matched between two questions whether to give up.
const TOKENS_PER_CHECK: usize = 1 << 16;

pub struct LongestBytes {
    /// Its keys have one character for each byte, as in Latin-1.
    trie: Trie,
}

impl LongestBytes {
    pub fn new(vocab: &Vocab) -> Result<Self> {
        let mut keys = String::new();
        let mut places = Vec::new();
        for (id, token, _) in vocab.iter().filter(|&(.., kind)| kind == TokenKind::Normal) {
            let start = keys.len();
            keys.extend(token.iter().copied().map(char::from));
            places.push((start..keys.len(), id));
        }
        let trie = Trie::new(places.into_iter().map(|(range, id)| (&keys[range], id)))?;
        Ok(Self { trie })
    }

    /// Appends the tokens of `text[start..]`, with their places in `text`.
    pub fn encode(
        &self,
        text: &[u8],
        mut start: usize,
        policy: &Policy,
        out: &mut Vec<Token>,
    ) -> Result<()> {
        reserve(out, text.len() - start)?;
        while start < text.len() {
            let mut token = self.longest(text, start, |_| true);
            if policy.bans(token.id, None) {
                token = self.longest(text, start, |id| !policy.bans(id, None));
            }
            start = token.end as usize;
            out.push(token);
            if out.len().is_multiple_of(TOKENS_PER_CHECK)
                && policy.interrupted.is_some_and(|interrupted| interrupted())
            {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    /// The longest token at `start` that is `allowed`, or else the token of the byte there.
    #[inline(always)]
    fn longest(&self, text: &[u8], start: usize, allowed: impl Fn(u32) -> bool) -> Token {
        let trie = self.trie.view();
        let mut state = trie.first(trie.symbol(text[start].into()));
        let mut token = Token { id: state.value, start: start as u32, end: start as u32 + 1 };
        for (&byte, end) in text[start + 1..].iter().zip(token.end + 1..) {
            let Some(next) = trie.step(state, trie.symbol(byte.into())) else {
                break;
            };
            state = next;
            if state.value != NONE && allowed(state.value) {
                token = Token { id: state.value, end, ..token };
            }
        }
        token
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(text: &[u8], banned: u32) -> Vec<u32> {
        let mut vocab = Vocab::new(true);
        let tokens: [&[u8]; 6] = [b"a", b"b", b"\xFF", b"ab", b"ab\xFFa", b"b\xFF"];
        for (token, id) in tokens.into_iter().zip(0..) {
            vocab.insert(id, token, TokenKind::Normal).unwrap();
        }
        let policy = Policy { banned: Some(&|id| id == banned), ..Policy::default() };
        let mut out = Vec::new();
        LongestBytes::new(&vocab).unwrap().encode(text, 0, &policy, &mut out).unwrap();
        out.iter().map(|token| token.id).collect()
    }

    #[test]
    fn a_walk_that_fails_goes_back_to_its_last_token() {
        assert_eq!(ids(b"ab\xFFab", NONE), [4, 1]);
        assert_eq!(ids(b"ab\xFFb", NONE), [3, 2, 1]);
    }

    #[test]
    fn a_banned_token_gives_way_to_the_next_longest() {
        assert_eq!(ids(b"ab\xFFb", 3), [0, 5, 1]);
    }
}
