//! Merges short words, many at a time: lowest rank first, and of equal ranks the leftmost.
//!
//! Each merge needs the ranks that the one before it looked up, and a lookup usually misses the
//! CPU's cache. One word alone would leave the CPU waiting. So each word gets a *lane*, and all
//! lanes take one step together, in three short loops with no branch on the text:
//!
//! 1. Read the ranks that the last round asked for. By now they have been prefetched.
//! 2. Find each lane's next merge, and drop the lanes that have none.
//! 3. Make each merge, and ask for the ranks of the new symbol with its two neighbours.
//!
//! Symbols never move. Each has a *key*, the rank of its merge with the next symbol followed by its
//! own position, so one vector minimum over a lane finds the next merge. A bit mask says which
//! symbols are left. With keys written as `rank:position`:
//!
//! ```text
//! symbols   l     o     w     e     r
//! keys      7:0   9:1   -     3:3   -      the least is 3:3, so `e` takes in `r`
//! alive     1     1     1     1     1
//!
//! symbols   l     o     w     er
//! keys      7:0   9:1   ?     ?     -      asked: `w er`, and `er` with nothing
//! alive     1     1     1     1     0
//! ```

use std::hint::select_unpredictable;
use std::ops::Range;

use super::ranks::{MergeRules, NEVER};
use crate::base::hash::table::Query;
use crate::base::simd::{Vector, ones};
use crate::pipeline::model::Token;

pub const LANE_BITS: u32 = 5;
/// The most symbols in a short word.
pub const LANE: usize = 1 << LANE_BITS;

/// A number that orders merges by rank, and then from the left. The rank [`NEVER`] loses its high
/// bits, and still sorts last.
#[inline(always)]
pub fn key(rank: u32, position: usize) -> u32 {
    rank << LANE_BITS | (position % LANE) as u32
}

/// The rank in a key, if its neighbours merge.
#[inline(always)]
pub fn rank(key: u32) -> Option<u32> {
    (key < NEVER << LANE_BITS).then_some(key >> LANE_BITS)
}

/// How many words go in lockstep.
pub const LANES: usize = 256;

/// The state of up to [`LANES`] short words. Their symbols are in the caller's buffer.
pub struct Lanes {
    /// For each symbol of each word, the key of its merge with the next.
    keys: Box<LaneKeys>,
    words: Vec<LaneWord>,
    /// The lookups that have been started.
    pending: Vec<PendingRank>,
    /// The lanes that still merge.
    turns: Vec<Turn>,
}

/// A lane, and the key of its next merge.
#[derive(Clone, Copy)]
struct Turn {
    lane: u32,
    best: u32,
}

#[repr(align(64))]
struct LaneKeys([[u32; LANE]; LANES]);

struct LaneWord {
    /// The index of its first symbol in the caller's buffer.
    first: u32,
    /// A bit for each symbol that has not been merged into the one before it.
    alive: u32,
}

/// A lookup whose bucket is being prefetched.
#[derive(Clone, Copy, Default)]
struct PendingRank {
    query: Query,
    /// The key that the answer is for: `lane * LANE + position`.
    slot: u32,
}

impl Default for Lanes {
    fn default() -> Self {
        let keys = Box::new(LaneKeys([[0; LANE]; LANES]));
        Self { keys, words: Vec::new(), pending: Vec::new(), turns: Vec::new() }
    }
}

impl Lanes {
    pub fn clear(&mut self) {
        self.words.clear();
        self.pending.clear();
        self.turns.clear();
    }

    /// Takes `symbols[word]`, which is short and not empty, and returns the number of its lane.
    /// `known` gives the ranks that take no lookup.
    #[inline(always)]
    pub fn add(
        &mut self,
        symbols: &[Token],
        word: Range<usize>,
        rules: impl MergeRules,
        known: impl Fn(&Token, &Token) -> Option<u32>,
    ) -> usize {
        let lane = self.open(word.clone());
        let keys = &mut self.keys.0[lane];
        for (at, pair) in symbols[word].windows(2).enumerate() {
            match known(&pair[0], &pair[1]) {
                Some(rank) => keys[at % LANE] = key(rank, at),
                None => self.pending.push(PendingRank::new(
                    rules.ask(&pair[0], &pair[1], true),
                    lane,
                    at,
                )),
            }
        }
        lane
    }

    /// As [`Lanes::add`], where only the symbols with a bit in `joins` can merge with the next.
    #[inline(always)]
    pub fn add_sparse(
        &mut self,
        symbols: &[Token],
        word: Range<usize>,
        rules: impl MergeRules,
        joins: u32,
    ) -> usize {
        let lane = self.open(word.clone());
        let word = &symbols[word];
        for at in ones(joins.into()) {
            self.pending.push(PendingRank::new(
                rules.ask(&word[at], &word[at + 1], true),
                lane,
                at,
            ));
        }
        lane
    }

    /// Gives a word the next lane, in which no neighbours merge yet.
    #[inline(always)]
    fn open(&mut self, word: Range<usize>) -> usize {
        let lane = self.words.len();
        self.words
            .push(LaneWord { first: word.start as u32, alive: u32::MAX >> (LANE - word.len()) });
        self.turns.push(Turn { lane: lane as u32, best: 0 });
        self.keys.0[lane] = [u32::MAX; LANE];
        lane
    }

    /// Merges every word. `symbols` must have [`LANE`] entries from the start of each word on.
    #[inline(always)]
    pub fn merge<B: Vector>(&mut self, symbols: &mut [Token], rules: impl MergeRules) {
        let mut waiting = self.pending.len();
        let mut turns = &mut self.turns[..];
        self.pending.resize(waiting.max(2 * turns.len()), PendingRank::default());
        let LaneKeys(keys) = &mut *self.keys;
        let words = &mut self.words[..];
        let pending = &mut self.pending[..];
        // Each `%` below changes nothing, but spares a bounds check.
        while !turns.is_empty() {
            // 1. Read the ranks.
            for pending in &pending[..waiting] {
                let slot = pending.slot as usize % (LANES * LANE);
                keys[slot / LANE][slot % LANE] = key(rules.rank::<B>(&pending.query), slot);
            }
            // 2. Choose. A finished lane is overwritten by the next, which takes no branch.
            let mut going = 0;
            for i in 0..turns.len() {
                let lane = turns[i].lane;
                let best = B::least(&keys[lane as usize % LANES]);
                turns[going] = Turn { lane, best };
                going += rank(best).is_some() as usize;
            }
            turns = &mut turns[..going];
            waiting = 2 * going;
            // 3. Merge the symbol at `left` with the next one alive, and ask.
            for (&Turn { lane, best }, pending) in turns.iter().zip(pending.as_chunks_mut::<2>().0)
            {
                let lane = lane as usize % LANES;
                let left = best as usize % LANE;
                let LaneWord { first, alive } = &mut words[lane];
                let word: &mut [Token; LANE] =
                    symbols[*first as usize..].first_chunk_mut().expect("padded");
                let earlier = *alive & !(u32::MAX << left);
                let from_right = *alive & (u32::MAX - 1) << left;
                let right = from_right.trailing_zeros() as usize % LANE;
                let later = from_right & from_right.wrapping_sub(1);
                *alive ^= 1 << right;
                word[left].id = rules.id(best >> LANE_BITS, &word[left], &word[right]);
                word[left].end = word[right].end;
                keys[lane][right] = u32::MAX;
                // At an edge of the word there is no neighbour. The dead symbol `right` stands in
                // for it, in a lookup that is not wanted and so gives `NEVER`.
                let previous =
                    select_unpredictable(earlier == 0, right, (earlier | 1).ilog2() as usize);
                let next =
                    select_unpredictable(later == 0, right, later.trailing_zeros() as usize % LANE);
                pending[0] = PendingRank::new(
                    rules.ask(&word[previous], &word[left], earlier != 0),
                    lane,
                    previous,
                );
                pending[1] =
                    PendingRank::new(rules.ask(&word[left], &word[next], later != 0), lane, left);
            }
        }
    }

    /// How many symbols are left of a word.
    #[inline(always)]
    pub fn count(&self, lane: usize) -> usize {
        self.words[lane].alive.count_ones() as usize
    }

    /// The indices of the symbols that are left of a word.
    #[inline(always)]
    pub fn remaining(&self, lane: usize) -> impl Iterator<Item = usize> {
        let LaneWord { first, alive } = self.words[lane];
        ones(alive.into()).map(move |position| first as usize + position)
    }
}

impl PendingRank {
    #[inline(always)]
    fn new(query: Query, lane: usize, position: usize) -> Self {
        Self { query, slot: (lane * LANE + position) as u32 }
    }
}
