//! Longest match.
//!
//! Walking the trie token by token waits for a cache miss and then mispredicts where the word
//! ends. So the first steps are taken for every character of a block, with no branch and with
//! their misses overlapping. That decides the short words, which are nearly all of
//! Chinese, and only the others are walked.

use std::hint::select_unpredictable;

use super::links::Links;
use super::{BLOCK, Dictionary, Tokens};
use crate::trie::{NONE, State, Walk, Walker};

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
        let (mut state, mut reach) = (State::ROOT, start);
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
        Self {
            value,
            end,
            chars,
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

/// The most characters of a word that are looked up ahead.
const DEPTH: usize = 6;

/// Some characters of a text, and a few more to look ahead at.
struct Block {
    symbols: [u32; BLOCK + DEPTH],
    offsets: [u32; BLOCK + DEPTH],
    /// The longest word at each: its value and its length in characters, or 0 if it takes a walk.
    words: [(u32, u32); BLOCK],
    /// How far the lookup from each has come, and which lookups may go on.
    nodes: [State; BLOCK],
    live: [u8; BLOCK],
}

impl Block {
    fn new() -> Self {
        Self {
            symbols: [0; _],
            offsets: [0; _],
            words: [(0, 0); _],
            nodes: [State {
                value: 0,
                ..State::DEAD
            }; _],
            live: [0; _],
        }
    }

    /// Returns the number of characters read.
    #[inline(never)]
    fn read(&mut self, trie: Walker, text: &str, start: usize) -> usize {
        let mut rest = text[start..].chars();
        for at in 0..BLOCK + DEPTH {
            self.offsets[at] = (text.len() - rest.as_str().len()) as u32;
            let Some(c) = rest.next() else {
                self.symbols[at] = 0;
                return at;
            };
            self.symbols[at] = trie.symbol(c);
        }
        BLOCK + DEPTH
    }

    /// Loads and compaction have loops of their own. Where a processor does not let a load pass a
    /// store whose address is not yet known, as in many virtual machines, one loop would make the
    /// cache misses queue up.
    #[inline(never)]
    fn look_up(&mut self, trie: Walker, count: usize) {
        let Self {
            symbols,
            words,
            nodes,
            live,
            ..
        } = self;
        let count = count.min(BLOCK);
        for at in 0..count {
            let one = trie.first(symbols[at]);
            let two = trie.hop(one, symbols[at + 1]);
            let value = select_unpredictable(two.value == NONE, one.value, two.value);
            words[at] = (value, 1 + (two.value != NONE) as u32);
            (nodes[at], live[at]) = (two, at as u8);
        }
        let mut left = count;
        for len in 3.. {
            for index in 0..std::mem::take(&mut left).min(BLOCK) {
                let at = live[index];
                live[left % BLOCK] = at;
                left += (nodes[at as usize].base != 0) as usize;
            }
            // In an alphabet, most lookups go on, and most of those start in the middle of a word.
            if left == 0 || left > count / 2 || len > DEPTH {
                break;
            }
            for at in live[..left].iter().map(|&at| at as usize) {
                let node = trie.hop(nodes[at], symbols[at + len - 1]);
                let word =
                    select_unpredictable(node.value == NONE, words[at], (node.value, len as u32));
                (nodes[at], words[at]) = (node, word);
            }
        }
        for &at in &live[..left] {
            words[at as usize].1 = 0;
        }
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
        let mut block = Block::new();
        let (mut start, mut waste) = (0, 0);
        while start < text.len() {
            let count = block.read(trie, text, start).min(BLOCK);
            block.look_up(trie, count);
            let mut at = 0;
            while at < count {
                let (value, len) = block.words[at];
                let patched = patched(block.symbols[at], block.symbols[at + 1]);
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
        emit: impl FnMut(u32, usize),
    ) -> usize {
        let links = self.links.get_or_init(|| Links::new(self.trie()));
        if self.patch.is_empty() {
            return links.run(self.base.trie.walker(), text, start, more, emit);
        }
        links.run(self.trie(), text, start, more, emit)
    }
}
