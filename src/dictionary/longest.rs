//! Longest match.
//!
//! Walking the trie token by token waits for a cache miss and then mispredicts where the word
//! ends. So the first steps are taken for every character of a block, with no branch and with
//! their misses overlapping. That decides the words of one or two characters, which are most of
//! Chinese, and only the others are walked.

use std::hint::select_unpredictable;

use super::links::Links;
use super::{BLOCK, Dictionary, Tokens};
use crate::trie::{NONE, State, Walk};

/// The longest word at some place, or else one unknown character.
pub struct Match {
    pub value: u32,
    pub end: usize,
    /// How far the walk read.
    reach: usize,
    /// Whether it ran out of text inside a longer word.
    pub open: bool,
}

impl Match {
    #[inline(always)]
    pub fn at(trie: impl Walk, text: &str, start: usize) -> Self {
        let (mut state, mut reach) = (State::ROOT, start);
        let (mut value, mut end) = (NONE, start);
        for c in text[start..].chars() {
            let Some(next) = trie.step(state, trie.symbol(c)) else {
                break;
            };
            (state, reach) = (next, reach + c.len_utf8());
            value = select_unpredictable(state.value == NONE, value, state.value);
            end = select_unpredictable(state.value == NONE, end, reach);
        }
        if value == NONE {
            end += text[start..].chars().next().map_or(0, char::len_utf8);
        }
        Self {
            value,
            end,
            reach,
            open: reach == text.len() && state.base != 0,
        }
    }

    /// Counts the bytes that will be read again. True once they are more than ordinary text
    /// causes, and failure links must take over to keep the time linear.
    #[inline(always)]
    fn wastes(&self, total: &mut usize) -> bool {
        *total += self.reach.saturating_sub(self.end);
        *total > 2 * self.end + 256
    }
}

impl Dictionary {
    #[inline(always)]
    pub(super) fn encode_longest(&self, text: &str, tokens: &mut Tokens<impl FnMut(u32, usize)>) {
        let stop = if self.patch.is_empty() {
            self.blocks(text, tokens, |_, _| false)
        } else {
            self.blocks(text, tokens, |a, b| self.patch.affects(a, b))
        };
        if stop < text.len() {
            self.follow_links(text, stop, false, |value, end| tokens.push(value, end));
        }
    }

    /// Returns where it stopped. `patched` says whether the base alone can be wrong about a word.
    #[inline(always)]
    fn blocks(
        &self,
        text: &str,
        tokens: &mut Tokens<impl FnMut(u32, usize)>,
        patched: impl Fn(u32, u32) -> bool,
    ) -> usize {
        let trie = self.base.trie.walker();
        let (mut symbols, mut offsets) = ([0; BLOCK + 2], [0; BLOCK + 2]);
        // For each character, a value and its length in characters, or 0 if it takes a walk.
        let mut short = [(NONE, 0u32); BLOCK];
        let (mut start, mut waste) = (0, 0);
        while start < text.len() {
            let (mut rest, mut count) = (text[start..].chars(), 0);
            while count < BLOCK + 2
                && let Some(c) = rest.next()
            {
                (symbols[count], offsets[count]) = (trie.symbol(c), start as u32);
                (count, start) = (count + 1, start + c.len_utf8());
            }
            let count = count.min(BLOCK + 2);
            for past in count..(count + 2).min(BLOCK + 2) {
                (symbols[past], offsets[past]) = (0, start as u32);
            }
            let count = count.min(BLOCK);
            for at in 0..count {
                let one = trie.first(symbols[at]);
                let two = trie.hop(one, symbols[at + 1]);
                let longer = trie.hop(two, symbols[at + 2]).slot != State::DEAD.slot;
                let value = select_unpredictable(two.value == NONE, one.value, two.value);
                let len = 1 + (two.value != NONE) as u32;
                short[at] = (value, select_unpredictable(longer, 0, len));
            }
            let mut at = 0;
            while at < count {
                let (value, len) = short[at];
                let patched = patched(symbols[at], symbols[at + 1]);
                if len != 0 && !patched {
                    at += len as usize;
                    start = offsets[at] as usize;
                    tokens.push(value, start);
                    continue;
                }
                let found = match patched {
                    false => Match::at(trie, text, offsets[at] as usize),
                    true => Match::at(self.trie(), text, offsets[at] as usize),
                };
                start = found.end;
                tokens.push(found.value, start);
                if found.wastes(&mut waste) {
                    return start;
                }
                while at < count && (offsets[at] as usize) < start {
                    at += 1;
                }
            }
        }
        start
    }

    pub(super) fn settled_longest(&self, text: &str, mut start: usize) -> usize {
        let mut waste = 0;
        while start < text.len() {
            let found = Match::at(self.trie(), text, start);
            if found.open {
                break;
            }
            start = found.end;
            if found.wastes(&mut waste) {
                return self.follow_links(text, start, true, |_, _| {});
            }
        }
        start
    }

    fn follow_links(
        &self,
        text: &str,
        start: usize,
        more: bool,
        emit: impl FnMut(u32, usize),
    ) -> usize {
        let links = self.links.get_or_init(|| Links::new(self.trie()));
        if self.patch.is_empty() {
            return links.run(self.base.trie.walker(), text, start, more, emit);
        }
        links.run(self.trie(), text, start, more, emit)
    }
}
