//! The merging that every kind of BPE shares: lowest rank first, and of equal ranks the leftmost.
//!
//! Each merge waits on a table lookup that the one before it started, so one word alone leaves the
//! CPU idle. Short words therefore go in lockstep: every word makes one merge and starts its
//! lookups, and then all the answers are read. A long word goes alone, over a tournament tree.

use std::ops::Range;

use crate::model::Sampler;
use crate::simd::{Backend, Block, Job};
use crate::table::Query;
use crate::{Error, Result};

/// What two neighbours merge into, and how soon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Merge {
    pub rank: u32,
    pub id: u32,
}

impl Merge {
    /// Ranks leave room for a position in a lane's key.
    pub const NEVER: Self = Self { rank: u32::MAX >> LANE_BITS, id: 0 };
}

pub trait Rules {
    /// Starts to look up a merge.
    fn ask(&self, left: &Symbol, right: &Symbol) -> Query;

    fn answer(&self, query: Query, left: &Symbol, right: &Symbol) -> Merge;

    /// Whether a merge that sampling passed over gets another chance at the next step, as in
    /// tokenizers, or none, as in sentencepiece.
    fn retries(&self) -> bool;

    /// Whether to give up on a long word.
    fn interrupted(&self) -> bool;

    /// The merge, where it takes no lookup.
    fn known(&self, left: &Symbol, right: &Symbol) -> Option<Merge>;

    #[inline(always)]
    fn merge(&self, left: &Symbol, right: &Symbol) -> Merge {
        self.known(left, right).unwrap_or_else(|| self.answer(self.ask(left, right), left, right))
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
    tree: Tree,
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
        let position = symbol - self.first;
        self.keys[position % LANE] = key(rank, position);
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
    pub fn merge(
        &mut self,
        word: Range<usize>,
        rules: &impl Rules,
        sampler: Option<&mut Sampler>,
    ) -> Result<()> {
        if word.len() > LANE || sampler.is_some() && !word.is_empty() {
            return self.merge_alone(word, rules, sampler);
        }
        let symbols = isolate(&mut self.symbols[word.clone()]);
        let Some(last @ 1..) = symbols.len().checked_sub(1) else {
            return Ok(());
        };
        let lane = self.lanes.len();
        self.lanes.push(Lane { keys: [u32::MAX; LANE], first: word.start });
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
        Ok(())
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
        self.asked.resize(waiting.max(2 * count + 1), Asked::default());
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
    pub fn merge_alone(
        &mut self,
        word: Range<usize>,
        rules: &impl Rules,
        sampler: Option<&mut Sampler>,
    ) -> Result<()> {
        isolate(&mut self.symbols[word.clone()]);
        Backend::chosen().run(Alone {
            symbols: &mut self.symbols,
            tree: &mut self.tree,
            word,
            rules,
            sampler,
        })
    }
}

struct Alone<'a, R> {
    symbols: &'a mut [Symbol],
    tree: &'a mut Tree,
    word: Range<usize>,
    rules: &'a R,
    sampler: Option<&'a mut Sampler>,
}

impl<R: Rules> Job for Alone<'_, R> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Block>(self) -> Result<()> {
        let Self { symbols, tree, word, rules, mut sampler } = self;
        let (first, mut passed, mut steps) = (word.start, Vec::new(), 0u32);
        tree.reset(word.len());
        for left in first..word.end - 1 {
            let merge = rules.merge(&symbols[left], &symbols[left + 1]);
            symbols[left].merged = merge.id;
            tree.set(left - first, merge.rank);
        }
        tree.rebuild::<B>();
        while let Some((position, rank)) = tree.best::<B>() {
            steps = steps.wrapping_add(1);
            if steps.is_multiple_of(1 << 16) && rules.interrupted() {
                return Err(Error::Interrupted);
            }
            tree.set(position, Merge::NEVER.rank);
            if sampler.as_mut().is_some_and(|sampler| sampler.rng.f64() < sampler.alpha) {
                passed.extend(rules.retries().then_some((position, rank)));
                tree.update::<B>([position; 3]);
                continue;
            }
            for (position, rank) in passed.drain(..) {
                tree.set(position, rank);
                tree.update::<B>([position; 3]);
            }
            let left = first + position;
            let [previous, right, next] = join(symbols, left);
            tree.set(right - first, Merge::NEVER.rank);
            for (one, other) in [(previous, left), (left, next)] {
                if one != other {
                    let (before, after) = (&symbols[one], &symbols[other]);
                    let merge = rules.answer(rules.ask(before, after), before, after);
                    symbols[one].merged = merge.id;
                    tree.set(one - first, merge.rank);
                }
            }
            tree.update::<B>([previous - first, position, right - first]);
        }
        Ok(())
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
    let Symbol { merged, previous, next: right, .. } = symbols[left];
    let Symbol { end, next, .. } = symbols[right as usize];
    let symbol = &mut symbols[left];
    (symbol.id, symbol.end, symbol.next) = (merged, end, next);
    let or = |neighbour: u32, other: usize| {
        std::hint::select_unpredictable(neighbour == EDGE, other, neighbour as usize)
    };
    symbols[or(next, right as usize)].previous = left as u32;
    [or(previous, left), right as usize, or(next, left)]
}

/// A tournament in which each node holds 32 keys, as a lane does: the symbols' own on the first
/// level, and on each later one the least of a node below.
#[derive(Default)]
struct Tree {
    nodes: Vec<[u32; LANE]>,
    /// The first node of each level. The last level is one node.
    levels: Vec<usize>,
}

impl Tree {
    fn reset(&mut self, symbols: usize) {
        self.nodes.clear();
        self.levels.clear();
        let mut keys = symbols;
        while keys > 1 || self.levels.is_empty() {
            keys = keys.div_ceil(LANE);
            self.levels.push(self.nodes.len());
            self.nodes.resize(self.nodes.len() + keys, [u32::MAX; LANE]);
        }
    }

    /// Takes effect with the next `update` of this position, or `rebuild`.
    #[inline(always)]
    fn set(&mut self, position: usize, rank: u32) {
        self.nodes[position / LANE][position % LANE] = key(rank, position);
    }

    /// Carries the least key of a level's node up to the next level.
    #[inline(always)]
    fn lift<B: Block>(&mut self, level: usize, node: usize) {
        let least = B::least(&self.nodes[self.levels[level] + node]);
        self.nodes[self.levels[level + 1] + node / LANE][node % LANE] =
            key(least >> LANE_BITS, node);
    }

    #[inline(always)]
    fn rebuild<B: Block>(&mut self) {
        for level in 0..self.levels.len() - 1 {
            for node in 0..self.levels[level + 1] - self.levels[level] {
                self.lift::<B>(level, node);
            }
        }
    }

    /// The positions are in order, and mostly share their nodes.
    #[inline(always)]
    fn update<B: Block>(&mut self, [mut low, mut middle, mut high]: [usize; 3]) {
        for level in 0..self.levels.len() - 1 {
            (low, middle, high) = (low / LANE, middle / LANE, high / LANE);
            self.lift::<B>(level, middle);
            if low != high {
                self.lift::<B>(level, low);
                self.lift::<B>(level, high);
            }
        }
    }

    /// The position and the rank of the next merge.
    #[inline(always)]
    fn best<B: Block>(&self) -> Option<(usize, u32)> {
        let (mut position, mut rank) = (0, 0);
        for &first in self.levels.iter().rev() {
            let least = B::least(&self.nodes[first + position]);
            (position, rank) = (position * LANE + least as usize % LANE, least >> LANE_BITS);
            if rank == Merge::NEVER.rank {
                return None;
            }
        }
        Some((position, rank))
    }
}

/// Orders merges by rank, and then from the left.
#[inline(always)]
fn key(rank: u32, position: usize) -> u32 {
    rank << LANE_BITS | (position % LANE) as u32
}
