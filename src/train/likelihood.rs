//! WordPiece's scores.
//!
//! A pair's score rises as its symbols grow rarer, and rescoring every pair of both symbols after
//! each merge would be slow. So a pair is queued with the score that it would have if its symbols
//! were somewhat rarer, and is rescored only when one of them does fall that far. The margin narrows
//! each time the pair reaches the head of the queue without winning. The winner is still exact.

use std::collections::BinaryHeap;

use super::merger::Pair;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The rise in the corpus's log-likelihood under a unigram model of its tokens.
    Gain,
    /// P(ab) / (P(a) P(b)).
    Pmi,
}

/// The corpus's length is rounded up to this many leading bits. Were it exact, every merge would
/// shift every score, and pairs that tie would all be rescored each time.
const LENGTH_BITS: u32 = 8;

pub struct Likelihood {
    measure: Measure,
    /// The count of each symbol, and their sum.
    pub totals: Vec<u64>,
    length: u64,
    /// For each symbol, the lowest count for which a pair's bound holds, with the pair and its stamp.
    watches: Vec<BinaryHeap<(u64, Pair, u16)>>,
}

/// How far `x ln x` falls when `x` goes from `total` to `total - taken`, without cancellation.
fn fall(total: f64, taken: f64) -> f64 {
    if taken >= total {
        return total * total.ln();
    }
    taken * total.ln() - (total - taken) * (-taken / total).ln_1p()
}

/// Pairs that gain nothing come after all that do, by count.
fn gain_score(gain: f64, count: u64) -> u64 {
    match gain > 0.0 {
        true => 1 << 63 | gain.to_bits(),
        false => count.min(i64::MAX as u64),
    }
}

impl Likelihood {
    pub fn new(measure: Measure, totals: Vec<u64>) -> Self {
        Self {
            measure,
            length: totals.iter().sum(),
            watches: vec![BinaryHeap::new(); totals.len()],
            totals,
        }
    }

    /// Forgets all bounds, and returns the best score that a pair seen `count` times can have.
    pub fn restart(&mut self, count: u64) -> u64 {
        self.watches.iter_mut().for_each(BinaryHeap::clear);
        match count {
            0 => 0,
            _ => gain_score(fall(self.rounded_length(), count as f64), count),
        }
    }

    /// Scores are integers in the order of the numbers that they stand for.
    pub fn score(&self, pair: Pair, count: u64) -> u64 {
        self.score_if(pair, count, pair.symbols().map(|symbol| self.totals[symbol as usize]))
    }

    /// A score that the pair will not exceed before `merge` reports it.
    pub fn bound(&mut self, pair: Pair, count: u64, precision: u8, stamp: u16) -> u64 {
        let lowest = pair.symbols().map(|symbol| {
            let total = self.totals[symbol as usize];
            let lowest = count.max(total - total.unbounded_shr(precision.into()));
            // A symbol can be rarer than `count` only if the pair is too, which lowers any gain.
            if lowest > count || self.measure == Measure::Pmi {
                self.watches[symbol as usize].push((lowest, pair, stamp));
            }
            lowest
        });
        self.score_if(pair, count, lowest)
    }

    /// Records that `pair` became a new symbol `count` times. Returns the bounds that are now void.
    pub fn merge(&mut self, pair: Pair, count: u64) -> Vec<(Pair, u16)> {
        self.totals.push(count);
        self.watches.push(BinaryHeap::new());
        self.length -= count;
        let mut void = Vec::new();
        for symbol in pair.symbols().map(|symbol| symbol as usize) {
            self.totals[symbol] -= count;
            while let Some(&(lowest, pair, stamp)) = self.watches[symbol].peek()
                && lowest > self.totals[symbol]
            {
                self.watches[symbol].pop();
                void.push((pair, stamp));
            }
        }
        void
    }

    fn rounded_length(&self) -> f64 {
        let step = 1 << (u64::BITS - self.length.leading_zeros()).saturating_sub(LENGTH_BITS);
        self.length.div_ceil(step) as f64 * step as f64
    }

    fn score_if(&self, pair: Pair, count: u64, totals: [u64; 2]) -> u64 {
        let (both, [left, right]) = (count as f64, totals.map(|total| total as f64));
        if self.measure == Measure::Pmi {
            return (both / (left * right)).to_bits();
        }
        // The log-likelihood is the sum of `n ln n` over the symbols' counts, less that of their sum.
        let lost = match pair.symbols() {
            [first, second] if first == second => fall(left, 2.0 * both),
            _ => fall(left, both) + fall(right, both),
        };
        gain_score(both * both.ln() + fall(self.rounded_length(), both) - lost, count)
    }
}
