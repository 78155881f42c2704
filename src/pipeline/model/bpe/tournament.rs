//! Finds the next merge of a long word, in time that grows with the logarithm of its length.

use super::lanes::{LANE, key, rank};
use super::ranks::NEVER;
use crate::Result;
use crate::base::memory::reserve;
use crate::base::simd::Vector;

/// A tournament tree in which each node holds 32 keys, as a lane does.
///
/// The first level has the key of each symbol. Each later level has one key for each node below:
/// that node's lowest rank, with the node's position. So following the least key down from the top
/// leads to the lowest rank, and of equal ranks to the leftmost.
#[derive(Default)]
pub struct Tournament {
    nodes: Vec<[u32; LANE]>,
    /// The first node of each level. The last level is one node.
    levels: Vec<usize>,
}

impl Tournament {
    /// Sizes the tree for a word of this many symbols, none of which merges yet.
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

    /// Sets the rank of the symbol at `position` with the next. It takes effect with the next
    /// `update` of this position, or `rebuild`.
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

    /// Recomputes every level from the first.
    #[inline(always)]
    pub fn rebuild<B: Vector>(&mut self) {
        for level in 0..self.levels.len() - 1 {
            for node in 0..self.levels[level + 1] - self.levels[level] {
                self.lift::<B>(level, node);
            }
        }
    }

    /// Recomputes the levels above three positions, which are in rising order and mostly share
    /// their nodes.
    #[inline(always)]
    pub fn update<B: Vector>(&mut self, [mut low, mut middle, mut high]: [usize; 3]) {
        for level in 0..self.levels.len() - 1 {
            low /= LANE;
            middle /= LANE;
            high /= LANE;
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
        let mut position = 0;
        let mut found = 0;
        for &first in self.levels.iter().rev() {
            let least = B::least(&self.nodes[first + position]);
            position = position * LANE + least as usize % LANE;
            found = rank(least)?;
        }
        Some((position, found))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::simd::{Backend, Kernel};

    /// Changes the ranks of a word of this many symbols at random.
    struct Exercise(usize);

    impl Kernel for Exercise {
        type Output = ();

        fn run<B: Vector>(self) {
            let Self(len) = self;
            let mut rng = fastrand::Rng::with_seed(len as u64);
            let mut tournament = Tournament::default();
            tournament.reset(len).unwrap();
            assert_eq!(tournament.best::<B>(), None);
            let mut ranks: Vec<u32> = (0..len).map(|_| rng.u32(..50)).collect();
            ranks.iter().enumerate().for_each(|(at, &rank)| tournament.set(at, rank));
            tournament.rebuild::<B>();
            for _ in 0..300 {
                let merging = ranks.iter().copied().enumerate().filter(|&(_, rank)| rank != NEVER);
                let expected = merging.min_by_key(|&(at, rank)| (rank, at));
                assert_eq!(tournament.best::<B>(), expected, "{len} symbols");
                let best = expected.map_or(0, |(at, _)| at);
                let mut changed = [best, rng.usize(..len), rng.usize(..len)];
                changed.sort();
                for at in changed {
                    ranks[at] = if rng.bool() { NEVER } else { rng.u32(..50) };
                    tournament.set(at, ranks[at]);
                }
                tournament.update::<B>(changed);
            }
        }
    }

    #[test]
    fn the_best_is_the_leftmost_of_the_lowest_rank() {
        for backend in Backend::available() {
            for len in [1, 2, 31, 32, 33, 1024, 1025, 3000] {
                backend.run(Exercise(len));
            }
        }
    }
}
