//! Builds the double array from the root down, grouping keys by counting rather than by sorting.

use std::cmp::Reverse;
use std::ops::Range;

use super::{Array, MAX_CELLS, Trie, TrieNode, TrieState};
use crate::Result;
use crate::base::bit_set::BitSet;
use crate::base::memory::{self, reserve, reserve_large};

/// Follows each key, and is followed by the key's value.
const END: u32 = 0;

pub fn build<'a>(entries: impl Iterator<Item = (&'a str, u32)>) -> Result<Trie> {
    // All entries, end to end: each key's code points plus one, then `END`, then its value.
    let mut cells = Vec::new();
    // Where each entry starts in `cells`.
    let mut keys = Vec::new();
    // A guess of ten cells for each entry.
    reserve_large(&mut cells, entries.size_hint().1.unwrap_or(0).min(MAX_CELLS / 64) * 10);
    for (key, value) in entries.filter(|entry| !entry.0.is_empty()) {
        // Characters are counted only where bytes would not fit.
        let check = |len| Trie::check_size(cells.len() + len + 2);
        check(key.len()).or_else(|_| check(key.chars().count()))?;
        memory::push(&mut keys, cells.len() as u32)?;
        reserve(&mut cells, key.len() + 2)?;
        key.chars().for_each(|c| cells.push(c as u32 + 1));
        cells.extend([END, value]);
    }
    let alphabet = rank_characters(&cells, &keys);
    let mut trie = Trie::from_parts(alphabet, Array::default()).expect("all characters");
    let mut builder = TrieBuilder {
        cells: &cells,
        symbols: &trie.symbols,
        counts: vec![0; trie.alphabet.len() + 1],
        slots: SlotAllocator::new(trie.alphabet.len() + 1, cells.len() * 2 / 3),
        pending: vec![(TrieState::ROOT.slot, 0..keys.len() as u32)],
        keys,
        children: Vec::new(),
        moved: Vec::new(),
    };
    while let Some((slot, keys)) = builder.pending.pop() {
        builder.branch(slot, keys)?;
        Trie::check_size(builder.slots.nodes.len())?;
    }
    let mut nodes = builder.slots.nodes;
    nodes.shrink_to_fit();
    trie.nodes = Array::Owned(nodes);
    Ok(trie)
}

/// The code points in the keys, the most frequent first.
fn rank_characters(cells: &[u32], keys: &[u32]) -> Vec<u32> {
    let mut counts = Vec::<u32>::new();
    let mut seen = Vec::new();
    let ends = keys.iter().skip(1).copied().chain([cells.len() as u32]);
    for (&start, end) in keys.iter().zip(ends) {
        for cell in &cells[start as usize..end as usize - 2] {
            let c = *cell as usize - 1;
            if c >= counts.len() {
                counts.resize(c + 1, 0);
            }
            if counts[c] == 0 {
                seen.push(c as u32);
            }
            counts[c] += 1;
        }
    }
    seen.sort_unstable_by_key(|&c| (Reverse(counts[c as usize]), c));
    seen
}

struct TrieBuilder<'a> {
    cells: &'a [u32],
    symbols: &'a [u32],
    /// For each key, the position in `cells` of its next character. The keys under a node are
    /// neighbours here, in their first order.
    keys: Vec<u32>,
    /// Nodes whose children are yet to be placed, each with its range of `keys`.
    pending: Vec<(u32, Range<u32>)>,
    slots: SlotAllocator,
    /// Scratch space of `branch`, by symbol. It is all zeros between calls.
    counts: Vec<u32>,
    /// The symbols of the children of the current node.
    children: Vec<u32>,
    /// For each key that goes on past the current node: its next symbol, and the cell after that.
    moved: Vec<(u32, u32)>,
}

impl TrieBuilder<'_> {
    /// Gives the node at `slot` its value and its children, and groups its `keys` by child with a
    /// counting sort.
    fn branch(&mut self, slot: u32, keys: Range<u32>) -> Result<()> {
        self.children.clear();
        self.moved.clear();
        reserve(&mut self.moved, keys.len())?;
        for &at in &self.keys[keys.start as usize..keys.end as usize] {
            match self.cells[at as usize] {
                END => self.slots.nodes[slot as usize].value = self.cells[at as usize + 1],
                cell => self.moved.push((self.symbols[cell as usize - 1], at + 1)),
            }
        }
        for &(symbol, _) in &self.moved {
            if self.counts[symbol as usize] == 0 {
                self.children.push(symbol);
            }
            self.counts[symbol as usize] += 1;
        }
        let base = self.slots.place(slot, &self.children)?;
        // Each count becomes one more than the index in `keys` for that child's next key. A child
        // with only one key keeps 0, and is finished at once by `tail`.
        let mut next = keys.start + 1;
        for &symbol in &self.children {
            let count = std::mem::take(&mut self.counts[symbol as usize]);
            if count > 1 {
                self.pending.push((base + symbol, next - 1..next - 1 + count));
                self.counts[symbol as usize] = next;
                next += count;
            }
        }
        for index in 0..self.moved.len() {
            let (symbol, at) = self.moved[index];
            match self.counts[symbol as usize] {
                0 => self.tail(base + symbol, at as usize)?,
                place => {
                    self.keys[place as usize - 1] = at;
                    self.counts[symbol as usize] += 1;
                }
            }
        }
        for &symbol in &self.children {
            self.counts[symbol as usize] = 0;
        }
        Ok(())
    }

    /// Spells out the rest of the only key under `slot`.
    fn tail(&mut self, mut slot: u32, mut at: usize) -> Result<()> {
        while self.cells[at] != END {
            let symbol = self.symbols[self.cells[at] as usize - 1];
            slot = self.slots.place(slot, &[symbol])? + symbol;
            at += 1;
        }
        self.slots.nodes[slot as usize].value = self.cells[at + 1];
        Ok(())
    }
}

const SIZE_CLASSES: usize = 48;

/// Groups nodes by their number of children: exactly below 16, and then in half powers of two.
#[inline(always)]
fn size_class(children: usize) -> usize {
    let class = match children {
        len @ ..16 => len,
        len => 8 + 2 * len.ilog2() as usize + (len >> (len.ilog2() - 1) & 1),
    };
    class.min(SIZE_CLASSES - 1)
}

/// The array, and which of its slots are free.
struct SlotAllocator {
    nodes: Vec<TrieNode>,
    /// The slots that hold a node or are reserved.
    taken: BitSet,
    /// For each [`size_class`], the block of 64 slots at which the last search ended. A search
    /// never looks further back, so all of them together take linear time.
    cursors: [usize; SIZE_CLASSES],
}

impl SlotAllocator {
    /// The first `reserved` slots are for the root's children, so no other base is zero.
    fn new(reserved: usize, expected: usize) -> Self {
        let mut nodes = Vec::new();
        reserve_large(&mut nodes, reserved + expected);
        nodes.resize(reserved, TrieNode::VACANT);
        let words = reserved.div_ceil(64);
        Self { nodes, taken: (0..words * 64).collect(), cursors: [words; SIZE_CLASSES] }
    }

    /// Claims a slot for each child of `parent`, and returns their base.
    #[inline(always)]
    fn place(&mut self, parent: u32, symbols: &[u32]) -> Result<u32> {
        let mut base = 0;
        if parent != TrieState::ROOT.slot && !symbols.is_empty() {
            base = self.find_base(symbols);
            self.nodes[parent as usize].base = base;
        }
        for symbol in symbols {
            let slot = (base + symbol) as usize;
            if slot >= self.nodes.len() {
                let len = (slot + 1).next_multiple_of(64);
                let more = len - self.nodes.len();
                reserve(&mut self.nodes, more)?;
                self.nodes.resize(len, TrieNode::VACANT);
            }
            self.taken.insert(slot);
            self.nodes[slot].parent = parent;
        }
        Ok(base)
    }

    /// A base at which the slots of all `symbols` are free. It tries 64 bases at once.
    #[inline(always)]
    fn find_base(&mut self, symbols: &[u32]) -> u32 {
        let lowest = symbols.iter().copied().min().unwrap_or(0);
        let cursor = &mut self.cursors[size_class(symbols.len())];
        loop {
            let mut blocked = 0;
            for symbol in symbols {
                let slot = *cursor * 64 + (symbol - lowest) as usize;
                blocked |= self.taken.bits_from(slot);
                if blocked == !0 {
                    break;
                }
            }
            if blocked != !0 {
                return *cursor as u32 * 64 + blocked.trailing_ones() - lowest;
            }
            *cursor += 1;
        }
    }
}
