//! The merging that every kind of BPE shares: lowest rank first, and of equal ranks the leftmost.
//!
//! Each merge waits on a table lookup that the one before it started, so one word alone leaves the
//! CPU idle. Short words therefore go in lockstep: every word makes one merge and starts its
//! lookups, and then all the answers are read. A long word goes alone, over a tournament tree.

use std::ops::Range;

use crate::model::Sampler;
use crate::simd::Block;
use crate::table::Query;

/// What two neighbours merge into, and how soon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Merge {
    pub rank: u32,
    pub id: u32,
}

impl Merge {
    /// Ranks leave room for a position in a lane's key.
    pub const NEVER: Self = Self {
        rank: u32::MAX >> LANE_BITS,
        id: 0,
    };
}

pub trait Rules {
    /// Starts to look up a merge.
    fn ask(&self, left: &Symbol, right: &Symbol) -> Query;

    fn answer(&self, query: Query, left: &Symbol, right: &Symbol) -> Merge;

    /// Whether a merge that sampling passed over gets another chance at the next step, as in
    /// tokenizers, or none, as in sentencepiece.
    fn retries(&self) -> bool;

    /// The merge, where it takes no lookup.
    fn known(&self, left: &Symbol, right: &Symbol) -> Option<Merge>;

    #[inline(always)]
    fn merge(&self, left: &Symbol, right: &Symbol) -> Merge {
        self.known(left, right)
            .unwrap_or_else(|| self.answer(self.ask(left, right), left, right))
    }
}

/// No symbol, as a neighbour.
const EDGE: u32 = u32::MAX;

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

impl Symbol {
    /// A symbol of no word, to ask the rules about.
    pub fn alone(id: u32, bytes: Range<usize>) -> Self {
        Self {
            id,
            start: bytes.start as u32,
            end: bytes.end as u32,
            previous: EDGE,
            next: EDGE,
            merged: 0,
        }
    }
}

/// The symbols of several words, one after another.
#[derive(Default)]
pub struct Words {
    symbols: Vec<Symbol>,
    lanes: Vec<Lane>,
    asked: Vec<Asked>,
    /// The lanes that still merge, and the symbol that each merges next.
    turns: [Vec<u32>; 2],
    tree: Vec<u64>,
}

const LANE_BITS: u32 = 5;
const LANE: usize = 1 << LANE_BITS;
/// How many words go in lockstep.
pub const LANES: usize = 256;

/// A short word: the rank of each symbol's merge with the next, above the symbol's position.
#[repr(align(64))]
struct Lane {
    keys: [u32; LANE],
    first: usize,
}

impl Lane {
    #[inline(always)]
    fn set(&mut self, symbol: usize, rank: u32) {
        let position = (symbol - self.first) % LANE;
        self.keys[position] = rank << LANE_BITS | position as u32;
    }
}

#[derive(Clone, Copy, Default)]
struct Asked {
    query: Query,
    lane: u32,
    left: u32,
}

impl Words {
    pub fn clear(&mut self) {
        self.symbols.clear();
        self.lanes.clear();
        self.asked.clear();
    }

    /// How many symbols have been pushed. A word is a range of them.
    pub fn len(&self) -> usize {
        self.symbols.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.symbols.truncate(len);
    }

    #[inline(always)]
    pub fn push(&mut self, id: u32, start: usize, end: usize) {
        let index = self.symbols.len() as u32;
        self.symbols.push(Symbol {
            previous: index.wrapping_sub(1),
            next: index + 1,
            ..Symbol::alone(id, start..end)
        });
    }

    /// The symbols of a word that are left after merging.
    #[inline(always)]
    pub fn symbols(&self, word: Range<usize>) -> impl Iterator<Item = &Symbol> {
        std::iter::successors(self.symbols[word].first(), |symbol| {
            self.symbols.get(symbol.next as usize)
        })
    }

    /// Merges a word, now or by the next [`Words::finish`]. A sampler passes over some merges.
    #[inline(always)]
    pub fn merge(&mut self, word: Range<usize>, rules: &impl Rules, sampler: Option<&mut Sampler>) {
        if word.len() > LANE || sampler.is_some() && !word.is_empty() {
            return self.merge_alone(word, rules, sampler);
        }
        let symbols = isolate(&mut self.symbols[word.clone()]);
        let Some(last @ 1..) = symbols.len().checked_sub(1) else {
            return;
        };
        let lane = self.lanes.len();
        self.lanes.push(Lane {
            keys: [u32::MAX; LANE],
            first: word.start,
        });
        for left in 0..last {
            match rules.known(&symbols[left], &symbols[left + 1]) {
                Some(merge) => {
                    symbols[left].merged = merge.id;
                    self.lanes[lane].set(word.start + left, merge.rank);
                }
                None => self.asked.push(Asked {
                    query: rules.ask(&symbols[left], &symbols[left + 1]),
                    lane: lane as u32,
                    left: (word.start + left) as u32,
                }),
            }
        }
    }

    /// Merges the short words, in lockstep.
    #[inline(always)]
    pub fn finish<B: Block>(&mut self, rules: &impl Rules) {
        let (symbols, lanes) = (&mut self.symbols[..], &mut self.lanes[..]);
        let ([active, best], mut count) = (&mut self.turns, lanes.len());
        active.clear();
        active.extend(0..count as u32);
        best.resize(count, 0);
        let mut waiting = self.asked.len();
        self.asked
            .resize(waiting.max(2 * count + 1), Asked::default());
        let asked = &mut self.asked[..];
        while count > 0 {
            for &Asked { query, lane, left } in &asked[..waiting] {
                let symbol = &symbols[left as usize];
                let merge = rules.answer(query, symbol, &symbols[symbol.next as usize]);
                symbols[left as usize].merged = merge.id;
                lanes[lane as usize].set(left as usize, merge.rank);
            }
            // Lists grow by adding a condition to their length, so that no branch is mispredicted.
            let mut going = 0;
            for i in 0..count {
                let lane = &lanes[active[i] as usize];
                let key = B::least(&lane.keys);
                (active[going], best[going]) = (active[i], lane.first as u32 + key % LANE as u32);
                going += (key >> LANE_BITS != Merge::NEVER.rank) as usize;
            }
            (count, waiting) = (going, 0);
            for (&lane, &left) in active[..count].iter().zip(&*best) {
                let left = left as usize;
                let [previous, right, next] = join(symbols, left);
                lanes[lane as usize].set(right, Merge::NEVER.rank);
                lanes[lane as usize].set(left, Merge::NEVER.rank);
                for (one, other) in [(previous, left), (left, next)] {
                    asked[waiting] = Asked {
                        query: rules.ask(&symbols[one], &symbols[other]),
                        lane,
                        left: one as u32,
                    };
                    waiting += (one != other) as usize;
                }
            }
        }
    }

    /// Merges a word of at least one symbol, now.
    #[inline(never)]
    pub fn merge_alone(
        &mut self,
        word: Range<usize>,
        rules: &impl Rules,
        mut sampler: Option<&mut Sampler>,
    ) {
        isolate(&mut self.symbols[word.clone()]);
        self.tree.clear();
        self.tree.resize(2 * word.len(), u64::MAX);
        let (symbols, mut tree) = (
            &mut self.symbols[..],
            Tree {
                nodes: &mut self.tree,
                first: word.start,
            },
        );
        let mut passed = Vec::new();
        let offer = |symbols: &mut [Symbol], tree: &mut Tree, left: usize, right: usize| {
            let merge = if left == right {
                Merge::NEVER
            } else {
                rules.merge(&symbols[left], &symbols[right])
            };
            symbols[left].merged = merge.id;
            tree.set(left, merge.rank);
        };
        (word.start..word.end - 1).for_each(|left| offer(symbols, &mut tree, left, left + 1));
        while let Some((left, rank)) = tree.best() {
            if sampler
                .as_mut()
                .is_some_and(|sampler| sampler.rng.f64() < sampler.alpha)
            {
                passed.extend(rules.retries().then_some((left, rank)));
                tree.set(left, Merge::NEVER.rank);
                continue;
            }

            passed
                .drain(..)
                .for_each(|(left, rank)| tree.set(left, rank));
            let [previous, right, next] = join(symbols, left);
            tree.set(right, Merge::NEVER.rank);
            if previous != left {
                offer(symbols, &mut tree, previous, left);
            }
            offer(symbols, &mut tree, left, next);
        }
    }
}

/// Unlinks a word from its neighbours.
#[inline(always)]
fn isolate(word: &mut [Symbol]) -> &mut [Symbol] {
    if let Some(last) = word.len().checked_sub(1) {
        (word[0].previous, word[last].next) = (EDGE, EDGE);
    }
    word
}

/// Merges the symbol `left` with the next. Returns the symbol before it, the one that it took in,
/// and the one after; at an edge of the word, `left` itself stands for the neighbour.
#[inline(always)]
fn join(symbols: &mut [Symbol], left: usize) -> [usize; 3] {
    let Symbol {
        merged,
        previous,
        next: right,
        ..
    } = symbols[left];
    let Symbol { end, next, .. } = symbols[right as usize];
    let symbol = &mut symbols[left];
    (symbol.id, symbol.end, symbol.next) = (merged, end, next);
    let or = |neighbour: u32, other: usize| {
        std::hint::select_unpredictable(neighbour == EDGE, other, neighbour as usize)
    };
    symbols[or(next, right as usize)].previous = left as u32;
    [or(previous, left), right as usize, or(next, left)]
}

/// Node `i` is the lesser of nodes `2i` and `2i + 1`; the second half are the symbols' own keys.
struct Tree<'a> {
    nodes: &'a mut [u64],
    first: usize,
}

impl Tree<'_> {
    #[inline(always)]
    fn set(&mut self, symbol: usize, rank: u32) {
        let mut node = self.nodes.len() / 2 + symbol - self.first;
        let mut key = (rank as u64) << 32 | symbol as u64;
        while node > 0 && self.nodes[node] != key {
            self.nodes[node] = key;
            (node, key) = (node / 2, key.min(self.nodes[node ^ 1]));
        }
    }

    fn best(&self) -> Option<(usize, u32)> {
        let (symbol, rank) = (self.nodes[1] as u32, (self.nodes[1] >> 32) as u32);
        (rank < Merge::NEVER.rank).then_some((symbol as usize, rank))
    }
}
