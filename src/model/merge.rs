//! The one merge routine of every kind of BPE: lowest rank first, and of equal ranks the leftmost.

use super::Sampler;

/// What two neighbours merge into, and how soon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Merge {
    pub rank: u32,
    pub id: u32,
}

impl Merge {
    /// Ranks leave room for a position in a [`Scan`] key.
    pub const NEVER: Self = Self {
        rank: u32::MAX >> SCAN_BITS,
        id: 0,
    };
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol {
    pub id: u32,
    pub start: u32,
    pub end: u32,
    previous: u32,
    next: u32,
    /// The id that it would make with the next symbol.
    merged: u32,
}

#[derive(Default)]
pub struct Scratch {
    symbols: Vec<Symbol>,
    tree: Vec<u64>,
}

impl Scratch {
    pub fn clear(&mut self) {
        self.symbols.clear();
    }

    #[inline(always)]
    pub fn push(&mut self, id: u32, start: usize, end: usize) {
        let index = self.symbols.len() as u32;
        self.symbols.push(Symbol {
            id,
            start: start as u32,
            end: end as u32,
            previous: index.wrapping_sub(1),
            next: index + 1,
            merged: 0,
        });
    }

    /// The symbols that are left, in order.
    #[inline(always)]
    pub fn symbols(&self) -> impl Iterator<Item = &Symbol> {
        std::iter::successors(self.symbols.first(), |symbol| {
            self.symbols.get(symbol.next as usize)
        })
    }

    /// Merges until no neighbours can. With a sampler, each step may pass over some merges.
    #[inline(always)]
    pub fn merge(&mut self, rules: &impl Rules, sampler: Option<&mut Sampler>) {
        let count = self.symbols.len();
        if count <= 1 << SCAN_BITS && sampler.is_none() {
            merge(&mut self.symbols, rules, Scan([u32::MAX; 1 << SCAN_BITS]));
        } else {
            self.merge_long(rules, sampler);
        }
    }

    #[inline(never)]
    fn merge_long(&mut self, rules: &impl Rules, sampler: Option<&mut Sampler>) {
        self.tree.clear();
        self.tree.resize(2 * self.symbols.len().max(1), u64::MAX);
        let tree = Tree {
            nodes: &mut self.tree,
            sampler,
            passed: Vec::new(),
        };
        merge(&mut self.symbols, rules, tree);
    }
}

pub trait Rules {
    fn merge(&self, left: &Symbol, right: &Symbol) -> Merge;
}

/// The rank of each symbol's merge with the next.
trait Queue {
    fn set(&mut self, index: usize, rank: u32);

    /// The symbol to merge now.
    fn best(&mut self) -> Option<usize>;
}

#[inline(always)]
fn merge(symbols: &mut [Symbol], rules: &impl Rules, mut queue: impl Queue) {
    for left in 0..symbols.len().saturating_sub(1) {
        offer(symbols, left, left + 1, rules, &mut queue);
    }
    while let Some(left) = queue.best() {
        let right = symbols[left].next as usize;
        let Symbol { end, next, .. } = symbols[right];
        let symbol = &mut symbols[left];
        (symbol.id, symbol.end, symbol.next) = (symbol.merged, end, next);
        let (previous, next) = (symbol.previous as usize, next as usize);
        queue.set(right, Merge::NEVER.rank);
        if next < symbols.len() {
            symbols[next].previous = left as u32;
            offer(symbols, left, next, rules, &mut queue);
        } else {
            queue.set(left, Merge::NEVER.rank);
        }
        if previous < symbols.len() {
            offer(symbols, previous, left, rules, &mut queue);
        }
    }
}

#[inline(always)]
fn offer(
    symbols: &mut [Symbol],
    left: usize,
    right: usize,
    rules: &impl Rules,
    queue: &mut impl Queue,
) {
    let found = rules.merge(&symbols[left], &symbols[right]);
    symbols[left].merged = found.id;
    queue.set(left, found.rank);
}

const SCAN_BITS: u32 = 5;

/// For short pieces: a vector minimum over rank and position, with no branch to mispredict.
struct Scan([u32; 1 << SCAN_BITS]);

impl Queue for Scan {
    #[inline(always)]
    fn set(&mut self, index: usize, rank: u32) {
        self.0[index % (1 << SCAN_BITS)] = rank << SCAN_BITS | index as u32;
    }

    #[inline(always)]
    fn best(&mut self) -> Option<usize> {
        let key = self.0.iter().fold(u32::MAX, |least, &key| least.min(key));
        (key >> SCAN_BITS != Merge::NEVER.rank).then_some(key as usize % (1 << SCAN_BITS))
    }
}

/// For long pieces: a tournament, so that a piece of n symbols takes n log n.
struct Tree<'a> {
    /// Node `i` is the lesser of nodes `2i` and `2i + 1`; the second half are the leaves.
    nodes: &'a mut [u64],
    sampler: Option<&'a mut Sampler>,
    passed: Vec<u64>,
}

impl Queue for Tree<'_> {
    #[inline(always)]
    fn set(&mut self, index: usize, rank: u32) {
        let (mut node, mut key) = (
            self.nodes.len() / 2 + index,
            (rank as u64) << 32 | index as u64,
        );
        while self.nodes[node] != key {
            self.nodes[node] = key;
            if node == 1 {
                break;
            }
            (node, key) = (node / 2, key.min(self.nodes[node ^ 1]));
        }
    }

    #[inline(always)]
    fn best(&mut self) -> Option<usize> {
        loop {
            let key = self.nodes[1];
            if key >> 32 >= Merge::NEVER.rank as u64 {
                return None;
            }
            if self
                .sampler
                .as_mut()
                .is_some_and(|sampler| sampler.rng.f64() < sampler.alpha)
            {
                self.passed.push(key);
                self.set(key as u32 as usize, Merge::NEVER.rank);
                continue;
            }
            // As in BPE-dropout, a merge that was passed over gets another chance at the next step.
            while let Some(passed) = self.passed.pop() {
                self.set(passed as u32 as usize, (passed >> 32) as u32);
            }
            return Some(key as u32 as usize);
        }
    }
}
