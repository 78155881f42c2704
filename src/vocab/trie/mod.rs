//! The trie behind longest match, WordPiece and Unigram: a double array over characters.
//!
//! Each character has a symbol, its rank by frequency in the keys. A node's child lies at the
//! node's `base` plus the symbol, and names its parent. So a Chinese character costs one step, not
//! three, and the common children of a node lie close together.

mod array;
mod build;
pub mod lattice;

pub use array::{Array, SharedBytes};

use crate::base::simd;
use crate::{Error, Result};

/// Slots and positions in the keys are 32 bits wide, with room to spare.
const MAX_CELLS: usize = 1 << 30;

/// The value of a node at which no key ends.
pub const NONE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Node {
    /// The parent's slot, or `NONE` in a vacant slot.
    pub parent: u32,
    /// Zero for a leaf.
    pub base: u32,
    pub value: u32,
}

/// Where a walk stands.
#[derive(Clone, Copy, Debug)]
pub struct TrieState {
    pub slot: u32,
    pub base: u32,
    pub value: u32,
}

impl TrieState {
    /// The root has no slot in the array. Its children lie at their symbols.
    pub const ROOT: Self = Self::leaf(NONE - 1);
    /// No key starts this way. Slot 0 is always vacant.
    pub const DEAD: Self = Self::leaf(0);

    #[inline(always)]
    pub const fn leaf(slot: u32) -> Self {
        Self { slot, base: 0, value: NONE }
    }
}

impl Node {
    const VACANT: Self = Self { parent: NONE, base: 0, value: NONE };

    #[inline(always)]
    pub fn at(self, slot: u32) -> TrieState {
        let Self { base, value, .. } = self;
        TrieState { slot, base, value }
    }
}

/// A trie, or a changed view of one.
pub trait Walk: Copy {
    /// No step takes symbol 0.
    fn symbol(self, c: char) -> u32;

    fn step(self, from: TrieState, symbol: u32) -> Option<TrieState>;

    /// A step from the root, which leads to a dead end if it fails.
    #[inline(always)]
    fn first(self, symbol: u32) -> TrieState {
        self.step(TrieState::ROOT, symbol).unwrap_or(TrieState::DEAD)
    }

    /// Says that this step will be taken soon.
    #[inline(always)]
    fn prefetch(self, _from: TrieState, _symbol: u32) {}

    /// The node that spells `text`.
    fn descend(self, text: &str) -> Option<TrieState> {
        let step = |state, c| self.step(state, self.symbol(c));
        text.chars().try_fold(TrieState::ROOT, step)
    }

    fn get(self, key: &str) -> Option<u32> {
        Some(self.descend(key)?.value).filter(|&value| value != NONE)
    }

    /// The length in bytes and the value of each key that goes on from `state` with a start of
    /// `text`, shortest first.
    #[inline(always)]
    fn matches(self, state: TrieState, text: &str) -> impl Iterator<Item = (usize, u32)> {
        let steps = text.chars().scan((0, state), move |(len, state), c| {
            *state = self.step(*state, self.symbol(c))?;
            *len += c.len_utf8();
            Some((*len, state.value))
        });
        steps.filter(|&(_, value)| value != NONE)
    }
}

#[derive(Clone, Debug)]
pub struct Trie {
    /// The character of symbol 1, 2, ...
    alphabet: Vec<u32>,
    /// By code point.
    symbols: Vec<u32>,
    nodes: Array<Node>,
}

impl Trie {
    /// Of equal keys, the last counts. An empty key, or one whose value is `NONE`, never matches.
    pub fn new<'a>(entries: impl Iterator<Item = (&'a str, u32)>) -> Result<Self> {
        build::build(entries)
    }

    /// Refuses too many nodes, or too many characters in the keys, counting two more for each key.
    #[inline]
    pub fn check_size(cells: usize) -> Result<()> {
        match cells {
            ..=MAX_CELLS => Ok(()),
            _ => Err(Error::limit("the vocabulary", "2^30 characters or trie nodes")),
        }
    }

    /// The trie whose `alphabet` and `nodes` these were. No content makes a walk panic.
    pub fn from_parts(alphabet: Vec<u32>, nodes: Array<Node>) -> Option<Self> {
        let highest = char::from_u32(alphabet.iter().copied().max().unwrap_or(0))?;
        let mut symbols = vec![0; highest as usize + 1];
        for (symbol, &c) in (1..).zip(&alphabet) {
            symbols[c as usize] = symbol;
        }
        Some(Self { alphabet, symbols, nodes })
    }

    pub fn alphabet(&self) -> &[u32] {
        &self.alphabet
    }

    pub fn nodes(&self) -> &[Node] {
        &self.nodes
    }

    #[inline(always)]
    pub fn walker(&self) -> TrieView<'_> {
        TrieView { symbols: &self.symbols, nodes: &self.nodes }
    }

    /// The length in bytes and the value of each key that starts `text`, shortest first.
    #[inline(always)]
    pub fn prefixes<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (usize, u32)> + 'a {
        self.walker().matches(TrieState::ROOT, text)
    }

    /// The character on the edge that leads to `slot`.
    pub fn label(&self, slot: u32) -> Option<char> {
        let nodes = self.nodes();
        let base = match nodes.get(slot as usize)?.parent {
            parent if parent == TrieState::ROOT.slot => 0,
            parent => nodes.get(parent as usize)?.base,
        };
        self.character(slot.wrapping_sub(base))
    }

    pub fn character(&self, symbol: u32) -> Option<char> {
        char::from_u32(*self.alphabet.get(symbol.checked_sub(1)? as usize)?)
    }
}

/// A trie's arrays, borrowed for a loop to keep in registers.
#[derive(Clone, Copy)]
pub struct TrieView<'a> {
    symbols: &'a [u32],
    nodes: &'a [Node],
}

impl Walk for TrieView<'_> {
    #[inline(always)]
    fn symbol(self, c: char) -> u32 {
        self.symbols.get(c as usize).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn step(self, from: TrieState, symbol: u32) -> Option<TrieState> {
        let slot = from.base.wrapping_add(symbol);
        let node = self.nodes.get(slot as usize)?;
        (node.parent == from.slot).then_some(node.at(slot))
    }

    #[inline(always)]
    fn prefetch(self, from: TrieState, symbol: u32) {
        if let Some(node) = self.nodes.get(from.base.wrapping_add(symbol) as usize) {
            simd::prefetch(node);
        }
    }

    /// The first slots are kept for the root's children, and a vacant one is a dead end.
    #[inline(always)]
    fn first(self, symbol: u32) -> TrieState {
        let node = self.nodes.get(symbol as usize);
        node.map_or(TrieState::DEAD, |node| node.at(symbol))
    }
}
