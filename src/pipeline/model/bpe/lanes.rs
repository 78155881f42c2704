//! Merging short words: lowest rank first, and of equal ranks the leftmost.
//!
//! Each merge waits on a lookup that the one before it started, so one word alone leaves the CPU
//! idle. Words therefore go in lockstep, through loops that are short and have no branch on the text:
//! read the answers, choose each word's merge, make it and start its two lookups.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::ranks::{NEVER, Rules};
use crate::base::hash::table::Query;
use crate::base::simd::{Vector, ones};
use crate::pipeline::model::Token;

pub const LANE_BITS: u32 = 5;
/// The most symbols in a short word.
pub const LANE: usize = 1 << LANE_BITS;

/// Orders merges by rank, and then from the left.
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

pub struct Lanes {
    /// For each symbol of each word, the key of its merge with the next.
    keys: Box<Keys>,
    words: Vec<Word>,
    asked: Vec<Asked>,
    /// The lanes that still merge, and the key of each one's next merge.
    turns: Vec<[u32; 2]>,
}

#[repr(align(64))]
struct Keys([[u32; LANE]; LANES]);

struct Word {
    /// Its first symbol, and a bit for each that has not been merged away.
    first: u32,
    alive: u32,
}

#[derive(Clone, Copy, Default)]
struct Asked {
    query: Query,
    /// Where the answer goes, among all keys.
    slot: u32,
}

impl Default for Lanes {
    fn default() -> Self {
        let keys = Box::new(Keys([[0; LANE]; LANES]));
        Self { keys, words: Vec::new(), asked: Vec::new(), turns: Vec::new() }
    }
}

impl Lanes {
    pub fn clear(&mut self) {
        self.words.clear();
        self.asked.clear();
        self.turns.clear();
    }

    /// Takes `symbols[word]`, which is short and not empty, and returns the number of its lane.
    /// `known` gives the ranks that take no lookup.
    #[inline(always)]
    pub fn add(
        &mut self,
        symbols: &[Token],
        word: Range<usize>,
        rules: impl Rules,
        known: impl Fn(&Token, &Token) -> Option<u32>,
    ) -> usize {
        let lane = self.words.len();
        self.words.push(Word { first: word.start as u32, alive: u32::MAX >> (LANE - word.len()) });
        self.turns.push([lane as u32, 0]);
        let keys = &mut self.keys.0[lane];
        *keys = [u32::MAX; LANE];
        for (at, pair) in symbols[word].windows(2).enumerate() {
            match known(&pair[0], &pair[1]) {
                Some(rank) => keys[at % LANE] = key(rank, at),
                None => self.asked.push(Asked::new(rules.ask(&pair[0], &pair[1], true), lane, at)),
            }
        }
        lane
    }

    /// Merges every word. A whole lane of `symbols` must follow the start of each.
    #[inline(always)]
    pub fn merge<B: Vector>(&mut self, symbols: &mut [Token], rules: impl Rules) {
        let (mut waiting, mut turns) = (self.asked.len(), &mut self.turns[..]);
        self.asked.resize(waiting.max(2 * turns.len()), Asked::default());
        let (Keys(keys), words, asked) =
            (&mut *self.keys, &mut self.words[..], &mut self.asked[..]);
        while !turns.is_empty() {
            for asked in &asked[..waiting] {
                let slot = asked.slot as usize % (LANES * LANE);
                keys[slot / LANE][slot % LANE] = key(rules.rank::<B>(&asked.query), slot);
            }
            let mut going = 0;
            for i in 0..turns.len() {
                let lane = turns[i][0];
                let best = B::least(&keys[lane as usize % LANES]);
                turns[going] = [lane, best];
                going += rank(best).is_some() as usize;
            }
            (turns, waiting) = (&mut turns[..going], 2 * going);
            for (&[lane, best], asked) in turns.iter().zip(asked.as_chunks_mut::<2>().0) {
                let (lane, left) = (lane as usize % LANES, best as usize % LANE);
                let Word { first, alive } = &mut words[lane];
                let word: &mut [Token; LANE] =
                    symbols[*first as usize..].first_chunk_mut().expect("padded");
                let (earlier, later) =
                    (*alive & !(u32::MAX << left), *alive & (u32::MAX - 1) << left);
                let (right, later) =
                    (later.trailing_zeros() as usize % LANE, later & later.wrapping_sub(1));
                *alive ^= 1 << right;
                word[left].id = rules.id(best >> LANE_BITS, &word[left], &word[right]);
                word[left].end = word[right].end;
                keys[lane][right] = u32::MAX;
                // At an edge of the word, the symbol that is gone stands for the neighbour.
                let previous =
                    select_unpredictable(earlier == 0, right, (earlier | 1).ilog2() as usize);
                let next =
                    select_unpredictable(later == 0, right, later.trailing_zeros() as usize % LANE);
                asked[0] = Asked::new(
                    rules.ask(&word[previous], &word[left], earlier != 0),
                    lane,
                    previous,
                );
                asked[1] = Asked::new(rules.ask(&word[left], &word[next], later != 0), lane, left);
            }
        }
    }

    /// The symbols that are left of a word.
    #[inline(always)]
    pub fn left(&self, lane: usize) -> impl Iterator<Item = usize> {
        let Word { first, alive } = self.words[lane];
        ones(alive.into()).map(move |position| first as usize + position)
    }
}

impl Asked {
    #[inline(always)]
    fn new(query: Query, lane: usize, position: usize) -> Self {
        Self { query, slot: (lane * LANE + position) as u32 }
    }
}
