//! Longest match.

use std::hint::select_unpredictable;

use super::block::{BLOCK, Block};
use super::links::Links;
use super::{Dictionary, Emit, Tokens};
use crate::vocab::trie::{NONE, TrieState, Walk};

/// The longest word at some place, or else one unknown character.
pub struct Match {
    pub value: u32,
    pub end: usize,
    chars: usize,
    /// How far the walk read.
    reach: usize,
    /// Whether it ran out of text inside a longer word.
    pub open: bool,
}

impl Match {
    #[inline(always)]
    pub fn at(trie: impl Walk, text: &str, start: usize) -> Self {
        let (mut state, mut reach) = (TrieState::ROOT, start);
        let (mut value, mut end, mut chars) = (NONE, start, 1);
        for (read, c) in (1..).zip(text[start..].chars()) {
            let Some(next) = trie.step(state, trie.symbol(c)) else {
                break;
            };
            (state, reach) = (next, reach + c.len_utf8());
            value = select_unpredictable(state.value == NONE, value, state.value);
            end = select_unpredictable(state.value == NONE, end, reach);
            chars = select_unpredictable(state.value == NONE, chars, read);
        }
        if value == NONE {
            end += text[start..].chars().next().map_or(0, char::len_utf8);
        }
        Self { value, end, chars, reach, open: reach == text.len() && state.base != 0 }
    }

    /// Counts the bytes that will be read again. True once they are more than ordinary text
    /// causes, and failure links must take over to keep the time linear.
    #[inline(always)]
    fn wastes(&self, total: &mut usize) -> bool {
        *total += self.reach.saturating_sub(self.end);
        *total > 2 * self.end + 256
    }
}

/// Returns where it stopped.
#[inline(never)]
fn match_each(trie: impl Walk, text: &str, tokens: &mut Tokens<impl Emit>) -> usize {
    let (mut start, mut waste) = (0, 0);
    while start < text.len() {
        let found = Match::at(trie, text, start);
        start = found.end;
        tokens.push(found.value, start);
        if found.wastes(&mut waste) {
            break;
        }
    }
    start
}

impl Dictionary {
    #[inline(always)]
    pub(super) fn encode_longest(&self, text: &str, tokens: &mut Tokens<impl Emit>) {
        // Blocks pay where words are short and the trie is too large for the cache.
        let stop = if self.base.trie.alphabet().len() > 1000 && text.len() > 48 {
            self.match_blocks(text, tokens)
        } else if self.patch.is_empty() {
            match_each(self.base.trie.walker(), text, tokens)
        } else {
            match_each(self.trie(), text, tokens)
        };
        if stop < text.len() {
            self.follow_links(text, stop, false, |value, end| tokens.push(value, end));
        }
    }

    /// As `match_each`, but it walks only where a block's lookups leave the word open.
    #[inline(never)]
    fn match_blocks(&self, text: &str, tokens: &mut Tokens<impl Emit>) -> usize {
        let (trie, starts) = (self.base.trie.walker(), self.patch.starts());
        let (mut block, mut start, mut waste) = (Block::new(), 0, 0);
        while start < text.len() {
            let (count, mut at) = (block.read(&self.base.trie, text, start).min(BLOCK), 0);
            while at < count {
                let (value, len) = block.words[at];
                let (first, second) = (block.chars[at], block.chars[at + 1]);
                let patched = starts.is_some_and(|starts| starts.holds(first, second));
                if len != 0 && !patched {
                    at += len as usize;
                    start = block.offsets[at] as usize;
                    tokens.push(value, start);
                    continue;
                }
                let found = match patched {
                    false => Match::at(trie, text, start),
                    true => Match::at(self.trie(), text, start),
                };
                (at, start) = (at + found.chars, found.end);
                tokens.push(found.value, start);
                if found.wastes(&mut waste) {
                    return start;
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
        mut emit: impl FnMut(u32, usize),
    ) -> usize {
        let mut end = start;
        let emit = |value, len| {
            end += len;
            emit(value, end);
        };
        if self.patch.is_empty() {
            self.links().resume(
                self.base.trie.walker(),
                TrieState::ROOT,
                &text[start..],
                more,
                emit,
            );
        } else {
            self.links().resume(self.trie(), TrieState::ROOT, &text[start..], more, emit);
        }
        end
    }

    pub(super) fn links(&self) -> &Links {
        self.links.get_or_init(|| Links::new(self.trie()))
    }
}
