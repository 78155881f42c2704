//! Both ways to merge against textbook BPE, on every back end.

use std::ops::Range;

use super::lanes::{LANE, LANES, Lanes};
use super::long::MergeLong;
use super::ranks::{MergeRules, NEVER};
use crate::base::hash::table::Query;
use crate::base::simd::{Backend, Kernel, Vector};
use crate::pipeline::model::Token;

const IDS: u32 = 11;

/// Made-up rules, with many equal ranks and some pairs that never merge.
#[derive(Clone, Copy)]
struct Arithmetic;

fn rank_of(left: &Token, right: &Token) -> u32 {
    Some((left.id * 7 + right.id * 3) % 13).filter(|&rank| rank < 9).unwrap_or(NEVER)
}

impl MergeRules for Arithmetic {
    fn ask(self, left: &Token, right: &Token, wanted: bool) -> Query {
        Query { bucket: if wanted { rank_of(left, right) } else { NEVER }, ..Query::default() }
    }

    fn rank<B: Vector>(self, query: &Query) -> u32 {
        query.bucket
    }

    fn id(self, rank: u32, left: &Token, _: &Token) -> u32 {
        (rank + left.id + 1) % IDS
    }
}

fn textbook(word: &[Token]) -> Vec<Token> {
    let mut word = word.to_vec();
    loop {
        let ranks = word.windows(2).map(|pair| rank_of(&pair[0], &pair[1]));
        let Some((rank, at)) = ranks.zip(0..).min().filter(|&(rank, _)| rank != NEVER) else {
            return word;
        };
        let right = word.remove(at + 1);
        word[at].id = Arithmetic.id(rank, &word[at], &right);
        word[at].end = right.end;
    }
}

#[derive(Clone)]
struct RandomWords {
    symbols: Vec<Token>,
    words: Vec<Range<usize>>,
}

impl RandomWords {
    fn new(count: usize, longest: usize) -> Self {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut end = 0;
        let mut next_word = || {
            let start = end;
            end += rng.usize(1..=longest);
            start..end
        };
        let words = (0..count).map(|_| next_word()).collect();
        let symbol = |at| Token { id: rng.u32(..IDS), start: at, end: at + 1 };
        Self { symbols: (0..(end + LANE) as u32).map(symbol).collect(), words }
    }

    fn expected(&self) -> Vec<Vec<Token>> {
        self.words.iter().map(|word| textbook(&self.symbols[word.clone()])).collect()
    }
}

struct InLanes(RandomWords);

impl Kernel for InLanes {
    type Output = Vec<Vec<Token>>;

    fn run<B: Vector>(self) -> Self::Output {
        let Self(RandomWords { mut symbols, words }) = self;
        let mut lanes = Lanes::default();
        for word in &words {
            lanes.add(&symbols, word.clone(), Arithmetic, |_, _| None);
        }
        lanes.merge::<B>(&mut symbols, Arithmetic);
        (0..words.len()).map(|lane| lanes.remaining(lane).map(|at| symbols[at]).collect()).collect()
    }
}

#[test]
fn short_words_merge_in_lockstep_as_they_do_alone() {
    let words = RandomWords::new(LANES, LANE);
    for backend in Backend::available() {
        assert_eq!(backend.run(InLanes(words.clone())), words.expected(), "{backend:?}");
    }
}

#[test]
fn long_words_merge_in_turn_as_they_do_alone() {
    let original = RandomWords::new(20, 1200);
    let expected = original.expected();
    for backend in Backend::available() {
        let RandomWords { mut symbols, mut words } = original.clone();
        let merge = MergeLong {
            symbols: &mut symbols,
            words: &mut words,
            scratch: &mut Vec::new(),
            rules: Arithmetic,
            banned: None,
            interrupted: None,
            sampler: None,
            retries: false,
        };
        backend.run(merge).unwrap();
        let merged: Vec<_> = words.into_iter().map(|word| symbols[word].to_vec()).collect();
        assert_eq!(merged, expected, "{backend:?}");
    }
}
