//! Merging one word of any length, in n log n, and under any policy.

use super::NONE;
use super::lanes::{LANE, key, rank};
use super::ranks::{NEVER, Rules};
use crate::model::{Sampler, Token};
use crate::simd::{Block, Job};
use crate::{Error, Result};

/// No symbol, as a neighbour.
const EDGE: u32 = u32::MAX;

#[derive(Default)]
pub struct Scratch {
    tree: Tree,
    /// The neighbours of each symbol.
    links: Vec<[u32; 2]>,
}

/// Merges a word of at least one symbol, moves what is left to its front, and returns how many.
pub struct Alone<'a, R> {
    pub word: &'a mut [Token],
    pub scratch: &'a mut Scratch,
    pub rules: R,
    pub banned: Option<&'a dyn Fn(u32) -> bool>,
    pub interrupted: Option<&'a (dyn Fn() -> bool + Sync)>,
    /// It passes over some merges, which get another chance at the next step if `retries`.
    pub sampler: Option<&'a mut Sampler>,
    pub retries: bool,
}

impl<R: Rules> Job for Alone<'_, R> {
    type Output = Result<usize>;

    #[inline(always)]
    fn run<B: Block>(self) -> Result<usize> {
        let Self { word, scratch: Scratch { tree, links }, rules, banned, mut sampler, .. } = self;
        // A long word is most often a rule of dashes or the like, which asks the same again and again.
        let mut last = [([NONE; 2], NEVER); 2];
        let mut look_up = inlined(
            #[inline(always)]
            |side: usize, left: &Token, right: &Token| {
                let (ids, rank) = &mut last[side];
                if *ids != [left.id, right.id] || ids.contains(&NONE) {
                    (*ids, *rank) = ([left.id, right.id], rules.rank_now::<B>(left, right));
                    if banned.is_some_and(|banned| {
                        *rank != NEVER && banned(rules.id(*rank, left, right))
                    }) {
                        *rank = NEVER;
                    }
                }
                *rank
            },
        );
        links.clear();
        links.extend((0..word.len() as u32).map(|at| [at.wrapping_sub(1), at + 1]));
        links[word.len() - 1][1] = EDGE;
        tree.reset(word.len());
        for (at, pair) in word.windows(2).enumerate() {
            tree.set(at, look_up(0, &pair[0], &pair[1]));
        }
        tree.rebuild::<B>();
        let (mut passed, mut steps) = (Vec::new(), 0u32);
        while let Some((left, rank)) = tree.best::<B>() {
            steps = steps.wrapping_add(1);
            if steps.is_multiple_of(1 << 16)
                && self.interrupted.is_some_and(|interrupted| interrupted())
            {
                return Err(Error::Interrupted);
            }
            tree.set(left, NEVER);
            if sampler.as_mut().is_some_and(|sampler| sampler.rng.f64() < sampler.alpha) {
                passed.extend(self.retries.then_some((left, rank)));
                tree.update::<B>([left; 3]);
                continue;
            }
            for (position, rank) in passed.drain(..) {
                tree.set(position, rank);
                tree.update::<B>([position; 3]);
            }
            let [previous, right] = links[left];
            let (right, next) = (right as usize, links[right as usize][1]);
            word[left].id = rules.id(rank, &word[left], &word[right]);
            (word[left].end, links[left][1]) = (word[right].end, next);
            if next != EDGE {
                links[next as usize][0] = left as u32;
            }
            tree.set(right, NEVER);
            for (one, other) in [(previous as usize, left), (left, next as usize)] {
                if let (Some(before), Some(after)) = (word.get(one), word.get(other)) {
                    tree.set(one, look_up((one == left) as usize, before, after));
                }
            }
            tree.update::<B>([left.min(previous as usize), left, right]);
        }
        let (mut kept, mut at) = (0, 0);
        while at != EDGE {
            word[kept] = word[at as usize];
            (kept, at) = (kept + 1, links[at as usize][1]);
        }
        Ok(kept)
    }
}

/// Only an argument can have the attribute, without which a closure lacks its caller's instructions.
#[inline(always)]
fn inlined<F>(closure: F) -> F {
    closure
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
            key(rank(least).unwrap_or(NEVER), node);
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
        let (mut position, mut found) = (0, 0);
        for &first in self.levels.iter().rev() {
            let least = B::least(&self.nodes[first + position]);
            (position, found) = (position * LANE + least as usize % LANE, rank(least)?);
        }
        Some((position, found))
    }
}
