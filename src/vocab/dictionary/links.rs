//! Longest match that never reads a character twice, by failure links (Song et al., "Fast
//! WordPiece Tokenization", 2021).
//!
//! When a walk cannot go on, all that it has read is known from its node. So each node can store
//! the tokens that come out, and the node that the rest of its spelling leads to.

use super::patch::PatchedTrie;
use crate::vocab::trie::{NONE, TrieState, Walk};

/// A [`Link`] for each node of a trie.
#[derive(Debug)]
pub struct FailureLinks {
    /// By slot.
    links: Vec<Link>,
    /// The halves of each [`TokenRun::Pair`].
    runs: Vec<TokenRun>,
}

/// What happens when a walk cannot go on from a node.
#[derive(Clone, Copy, Debug)]
struct Link {
    /// The tokens that the start of the node's spelling is cut into.
    tokens: TokenRun,
    /// The node that spells what is left after them.
    rest: TrieState,
}

/// A sequence of tokens. Sequences share their parts, or they would take quadratic space.
#[derive(Clone, Copy, Debug)]
enum TokenRun {
    Token {
        value: u32,
        len: u32,
    },
    /// The run at this index of `runs`, and then the one after it.
    Pair(usize),
}

impl TokenRun {
    fn unknown(c: char) -> Self {
        let len = c.len_utf8() as u32;
        Self::Token { value: NONE, len }
    }
}

/// Reads `c`, passing on the tokens that it completes.
#[inline(always)]
fn advance(
    links: &[Link],
    trie: impl Walk,
    mut state: TrieState,
    c: char,
    mut complete: impl FnMut(TokenRun),
) -> TrieState {
    let symbol = trie.symbol(c);
    loop {
        if let Some(next) = trie.step(state, symbol).filter(|_| symbol != 0) {
            return next;
        }
        let Some(link) = links.get(state.slot as usize) else {
            complete(TokenRun::unknown(c));
            return TrieState::ROOT;
        };
        complete(link.tokens);
        state = link.rest;
    }
}

impl FailureLinks {
    pub fn new(trie: PatchedTrie) -> Self {
        let mut nodes = Vec::new();
        trie.visit(|spelling, parent, node| {
            let c = spelling.chars().next_back().unwrap_or_default();
            nodes.push((spelling.len() as u32, parent, c, node));
        });
        // A link depends only on those of shorter spellings.
        nodes.sort_by_key(|&(len, ..)| len);
        let unset = Link { tokens: TokenRun::unknown('\0'), rest: TrieState::ROOT };
        let mut links = vec![unset; trie.slots()];
        let mut runs = Vec::new();
        for (len, parent, c, TrieState { slot, value, .. }) in nodes {
            links[slot as usize] = match links.get(parent as usize) {
                Some(&Link { mut tokens, rest }) if value == NONE => {
                    let rest = advance(&links, trie, rest, c, |more| {
                        runs.extend([tokens, more]);
                        tokens = TokenRun::Pair(runs.len() - 2);
                    });
                    Link { tokens, rest }
                }
                // A word, or one unknown character.
                _ => Link { tokens: TokenRun::Token { value, len }, rest: TrieState::ROOT },
            };
        }
        Self { links, runs }
    }

    /// Goes on from `state` through `text`, calls `emit(value, bytes)` for each token, and returns
    /// the new state. If `more` text may follow, it stops before the first token that could change.
    #[inline(never)]
    pub fn resume(
        &self,
        trie: impl Walk,
        mut state: TrieState,
        text: &str,
        more: bool,
        mut emit: impl FnMut(u32, usize),
    ) -> TrieState {
        let mut pending = Vec::new();
        let mut complete = |mut run| {
            loop {
                match run {
                    TokenRun::Pair(index) => {
                        pending.push(index + 1);
                        run = self.runs[index];
                    }
                    TokenRun::Token { value, len } => {
                        emit(value, len as usize);
                        let Some(index) = pending.pop() else { break };
                        run = self.runs[index];
                    }
                }
            }
        };
        for c in text.chars() {
            state = advance(&self.links, trie, state, c, &mut complete);
        }
        while let Some(link) = self.links.get(state.slot as usize)
            && !(more && state.base != 0)
        {
            complete(link.tokens);
            state = link.rest;
        }
        state
    }
}
