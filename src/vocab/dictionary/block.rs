//! Looks up the short words at every character of a stretch of text at once.
//!
//! A walk through a large trie waits for a cache miss, and then mispredicts where its word ends.
//! Here each step is taken for all the characters in turn, with no branch, so the misses overlap.

use std::hint::select_unpredictable;

use crate::vocab::trie::{NONE, Node, Trie, TrieState, Walk};

/// The number of characters looked up.
pub const BLOCK: usize = 256;
/// The longest word found, in characters.
const DEPTH: usize = 6;

pub struct Block {
    pub chars: [u32; BLOCK + DEPTH],
    /// Symbol 0 follows the end of the text.
    symbols: [u32; BLOCK + DEPTH],
    pub offsets: [u32; BLOCK + DEPTH],
    /// The longest word's value and length in characters. Length 0 means that a walk must tell.
    pub words: [(u32, u32); BLOCK],
    /// The lookups that may go on: where each began, and the slot and base that it has reached.
    live: [[u32; 3]; BLOCK],
}

impl Block {
    pub fn new() -> Self {
        Self {
            chars: [0; _],
            symbols: [0; _],
            offsets: [0; _],
            words: [(0, 0); _],
            live: [[0; 3]; _],
        }
    }

    /// Fills the block from `text[start..]`, and returns the number of characters looked up.
    #[inline(never)]
    pub fn read(&mut self, trie: &Trie, text: &str, start: usize) -> usize {
        let (nodes, trie) = (trie.nodes(), trie.walker());
        let (mut rest, mut count) = (text[start..].chars(), BLOCK);
        let mut previous = TrieState::DEAD;
        for at in 0..BLOCK + DEPTH {
            self.offsets[at] = (text.len() - rest.as_str().len()) as u32;
            let Some(c) = rest.next() else {
                let past = at..(at + DEPTH).min(BLOCK + DEPTH);
                self.offsets[past.clone()].fill(text.len() as u32);
                self.symbols[past].fill(0);
                count = at.min(BLOCK);
                break;
            };
            let symbol = trie.symbol(c);
            self.chars[at] = c as u32;
            trie.prefetch(previous, symbol);
            (self.symbols[at], previous) = (symbol, trie.first(symbol));
        }
        let mut left = 0;
        for at in 0..count {
            let one = trie.first(self.symbols[at]);
            let two = hop(nodes, one, self.symbols[at + 1]);
            trie.prefetch(two, self.symbols[at + 2]);
            let value = select_unpredictable(two.value == NONE, one.value, two.value);
            self.words[at] = (value, 1 + (two.value != NONE) as u32);
            self.live[left % BLOCK] = [at as u32, two.slot, two.base];
            left += (two.base != 0) as usize;
        }
        for len in 3..DEPTH + 1 {
            // In an alphabet most lookups go on, and most of those began in the middle of a word.
            if left > count / 2 {
                break;
            }
            for index in 0..std::mem::take(&mut left).min(BLOCK) {
                let [at, slot, base] = self.live[index];
                let (from, at) = (TrieState { base, ..TrieState::leaf(slot) }, at as usize % BLOCK);
                let node = hop(nodes, from, self.symbols[at + len - 1]);
                trie.prefetch(node, self.symbols[at + len]);
                let longer = (node.value, len as u32);
                self.words[at] = select_unpredictable(node.value == NONE, self.words[at], longer);
                self.live[left % BLOCK] = [at as u32, node.slot, node.base];
                left += (node.base != 0) as usize;
            }
        }
        for &[at, ..] in &self.live[..left] {
            self.words[at as usize].1 = 0;
        }
        count
    }
}

/// A step that gives a leaf with no value if it fails.
#[inline(always)]
fn hop(nodes: &[Node], from: TrieState, symbol: u32) -> TrieState {
    // All ones or all zeros. A comparison would be compiled to a branch around the loads.
    let equal = |a: u32, b: u32| (((a ^ b) as u64).wrapping_sub(1) >> 32) as u32;
    let slot = from.base.wrapping_add(symbol);
    let Some(node) = nodes.get(slot as usize) else {
        return TrieState::DEAD;
    };
    let found = equal(node.parent, from.slot);
    TrieState { slot, base: node.base & found, value: node.value | !found }
}
