//! The next merge of a word of any length, in time that grows with the length's logarithm.

use super::lanes::{LANE, key, rank};
use super::ranks::NEVER;
use crate::Result;
use crate::base::memory::reserve;
use crate::base::simd::Vector;

/// A tournament in which each node holds 32 keys, as a lane does: the symbols' own on the first
/// level, and on each later one the least of a node below.
#[derive(Default)]
pub struct Tree {
    nodes: Vec<[u32; LANE]>,
    /// The first node of each level. The last level is one node.
    levels: Vec<usize>,
}

impl Tree {
    pub fn reset(&mut self, symbols: usize) -> Result<()> {
        self.nodes.clear();
        self.levels.clear();
        let mut keys = symbols;
        while keys > 1 || self.levels.is_empty() {
            keys = keys.div_ceil(LANE);
            self.levels.push(self.nodes.len());
            reserve(&mut self.nodes, keys)?;
            self.nodes.resize(self.nodes.len() + keys, [u32::MAX; LANE]);
        }
        Ok(())
    }

    /// Takes effect with the next `update` of this position, or `rebuild`.
    #[inline(always)]
    pub fn set(&mut self, position: usize, rank: u32) {
        self.nodes[position / LANE][position % LANE] = key(rank, position);
    }

    /// Carries the least key of a level's node up to the next level.
    #[inline(always)]
    fn lift<B: Vector>(&mut self, level: usize, node: usize) {
        let least = B::least(&self.nodes[self.levels[level] + node]);
        self.nodes[self.levels[level + 1] + node / LANE][node % LANE] =
            key(rank(least).unwrap_or(NEVER), node);
    }

    #[inline(always)]
    pub fn rebuild<B: Vector>(&mut self) {
        for level in 0..self.levels.len() - 1 {
            for node in 0..self.levels[level + 1] - self.levels[level] {
                self.lift::<B>(level, node);
            }
        }
    }

    /// The positions are in order, and mostly share their nodes.
    #[inline(always)]
    pub fn update<B: Vector>(&mut self, [mut low, mut middle, mut high]: [usize; 3]) {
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
    pub fn best<B: Vector>(&self) -> Option<(usize, u32)> {
        let (mut position, mut found) = (0, 0);
        for &first in self.levels.iter().rev() {
            let least = B::least(&self.nodes[first + position]);
            (position, found) = (position * LANE + least as usize % LANE, rank(least)?);
        }
        Some((position, found))
    }
}
