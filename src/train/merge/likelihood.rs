//! WordPiece's scores.
//!
//! A pair's score rises as its symbols grow rarer, and rescoring every pair of both symbols after
//! each merge would be slow. So a pair is queued with the score that it would have if its symbols
//! were somewhat rarer, and is rescored only when one of them does fall that far. The margin narrows
//! each time the pair reaches the head of the queue without winning. The winner is still exact.

use std::collections::BinaryHeap;

use super::merger::SymbolPair;

/// The score by which WordPiece chooses the next pair to merge.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    /// The rise in the corpus's log-likelihood under a unigram model of its tokens.
    Gain,
    /// Pointwise mutual information: P(ab) / (P(a) P(b)).
    Pmi,
}

/// The corpus's length is rounded up to this many leading bits. Were it exact, every merge would
/// shift every score, and pairs that tie would all be rescored each time.
const LENGTH_BITS: u32 = 8;

/// The counts of the symbols, and the bounds that depend on them.
pub struct Likelihood {
    measure: Measure,
    /// The count of each symbol.
    pub totals: Vec<u64>,
    /// The sum of `totals`.
    length: u64,
    /// For each symbol, the bounds that assume a lowest count of it.
    watches: Vec<BinaryHeap<Watch>>,
}

/// A queued bound on a pair's score, which holds while one of its symbols is not too rare.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Watch {
    /// The symbol's lowest count for which the bound holds. It is the first field, so it orders them.
    lowest: u64,
    pair: SymbolPair,
    /// Which of the pair's entries in the queue has the bound.
    stamp: u16,
}

/// How far `x ln x` falls when `x` goes from `total` to `total - taken`, without cancellation.
fn fall(total: f64, taken: f64) -> f64 {
    if taken >= total {
        return total * total.ln();
    }
    taken * total.ln() - (total - taken) * (-taken / total).ln_1p()
}

/// A gain as an integer score. Pairs that gain nothing rank below all that do, and among themselves
/// by count.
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

    /// The exact score of a pair seen `count` times, as an integer that sorts as the real number
    /// does.
    pub fn score(&self, pair: SymbolPair, count: u64) -> u64 {
        self.score_if(pair, count, pair.symbols().map(|symbol| self.totals[symbol as usize]))
    }

    /// A score that the pair will not exceed until `merge` reports it as outdated. The margin for
    /// its symbols to grow rarer halves with each step of `precision`.
    pub fn bound(&mut self, pair: SymbolPair, count: u64, precision: u8, stamp: u16) -> u64 {
        let lowest = pair.symbols().map(|symbol| {
            let total = self.totals[symbol as usize];
            let lowest = count.max(total - total.unbounded_shr(precision.into()));
            // A symbol can be rarer than `count` only if the pair is too, which lowers any gain.
            if lowest > count || self.measure == Measure::Pmi {
                self.watches[symbol as usize].push(Watch { lowest, pair, stamp });
            }
            lowest
        });
        self.score_if(pair, count, lowest)
    }

    /// Records that `pair` became a new symbol `count` times. Returns each pair, with its stamp,
    /// whose bound has stopped holding.
    pub fn merge(&mut self, pair: SymbolPair, count: u64) -> Vec<(SymbolPair, u16)> {
        self.totals.push(count);
        self.watches.push(BinaryHeap::new());
        self.length -= count;
        let mut outdated = Vec::new();
        for symbol in pair.symbols().map(|symbol| symbol as usize) {
            self.totals[symbol] -= count;
            while let Some(&Watch { lowest, pair, stamp }) = self.watches[symbol].peek()
                && lowest > self.totals[symbol]
            {
                self.watches[symbol].pop();
                outdated.push((pair, stamp));
            }
        }
        outdated
    }

    fn rounded_length(&self) -> f64 {
        let step = 1 << (u64::BITS - self.length.leading_zeros()).saturating_sub(LENGTH_BITS);
        self.length.div_ceil(step) as f64 * step as f64
    }

    /// The score that the pair would have if its symbols' counts were `totals`.
    fn score_if(&self, pair: SymbolPair, count: u64, totals: [u64; 2]) -> u64 {
        let both = count as f64;
        let [left, right] = totals.map(|total| total as f64);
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
