//! Merges words of any length, also with sampling or banned tokens.
//!
//! A word's symbols form a doubly linked list, and a [`Tournament`] finds its next merge. As in
//! [`super::lanes`], several words take each step in turn, so that their lookups overlap.

use std::ops::Range;

use super::NONE;
use super::ranks::{MergeRules, NEVER};
use super::tournament::Tournament;
use crate::base::hash::table::Query;
use crate::base::memory;
use crate::base::simd::{Kernel, Vector};
use crate::pipeline::model::{Sampler, Token};
use crate::{Error, Result};

/// The neighbour of a word's first or last symbol.
const EDGE: u32 = u32::MAX;
/// How many words take turns.
const TOGETHER: usize = 8;
/// How many merges are tried between checks for an interrupt.
const STEPS_BETWEEN_CHECKS: u64 = 1 << 16;

/// Merges each of `words`, which are ranges of `symbols` and not empty, and narrows each range to
/// the symbols that are left.
pub struct MergeLong<'a, R> {
    pub symbols: &'a mut [Token],
    pub words: &'a mut [Range<usize>],
    pub scratch: &'a mut Vec<LongWord>,
    pub rules: R,
    pub banned: Option<&'a dyn Fn(u32) -> bool>,
    pub interrupted: Option<&'a (dyn Fn() -> bool + Sync)>,
    /// Skips merges at random (BPE dropout).
    pub sampler: Option<&'a mut Sampler>,
    /// A skipped merge gets another chance after the next merge.
    pub retries: bool,
}

/// A word that is being merged.
#[derive(Default)]
pub struct LongWord {
    /// Its index in `words`.
    nth: usize,
    /// Its range in `symbols`. All positions below count from the start of that.
    range: Range<usize>,
    tournament: Tournament,
    /// The neighbours of each symbol.
    links: Vec<Links>,
    /// The merge in hand.
    site: MergeSite,
    rank: u32,
    /// For the pair before that merge, and the pair after.
    lookups: [PairLookup; 2],
    /// The position and rank of each merge that sampling skipped, and that is to be retried.
    skipped: Vec<(usize, u32)>,
}

#[derive(Clone, Copy)]
struct Links {
    previous: u32,
    next: u32,
}

/// The positions of the two symbols of a merge, and of their neighbours.
#[derive(Clone, Copy, Default)]
struct MergeSite {
    previous: u32,
    left: u32,
    right: u32,
    next: u32,
}

/// The lookup of a pair's rank. It remembers the last pair, since a long word is often a row of
/// dashes or the like, which asks for the same one again and again.
#[derive(Clone, Copy, Default)]
struct PairLookup {
    ids: Option<[u32; 2]>,
    /// Present until the answer has been read into `rank`.
    query: Option<Query>,
    rank: u32,
}

impl PairLookup {
    #[inline(always)]
    fn ask(&mut self, rules: impl MergeRules, left: &Token, right: &Token) {
        // Symbols with no token share an id, though their text differs.
        if self.ids != Some([left.id, right.id]) || left.id.max(right.id) == NONE {
            self.ids = Some([left.id, right.id]);
            self.query = Some(rules.ask(left, right, true));
        }
    }

    #[inline(always)]
    fn rank<B: Vector>(
        &mut self,
        rules: impl MergeRules,
        banned: Option<&dyn Fn(u32) -> bool>,
        [left, right]: [&Token; 2],
    ) -> u32 {
        if let Some(query) = &self.query {
            self.rank = rules.rank::<B>(query);
            self.query = None;
            if banned.is_some_and(|banned| {
                self.rank != NEVER && banned(rules.id(self.rank, left, right))
            }) {
                self.rank = NEVER;
            }
        }
        self.rank
    }
}

impl<R: MergeRules> Kernel for MergeLong<'_, R> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Vector>(mut self) -> Result<()> {
        let pool = &mut std::mem::take(self.scratch);
        pool.resize_with(pool.len().max(self.words.len().min(TOGETHER)), LongWord::default);
        let mut opened = 0;
        let mut active = 0;
        let mut steps = 0;
        while active > 0 || opened < self.words.len() {
            while active < pool.len() && opened < self.words.len() {
                self.open::<B>(&mut pool[active], opened)?;
                opened += 1;
                active += 1;
            }
            for turn in (0..active).rev() {
                if !self.choose::<B>(&mut pool[turn], &mut steps)? {
                    self.close(&pool[turn]);
                    active -= 1;
                    pool.swap(turn, active);
                }
            }
            for word in &mut pool[..active] {
                self.join(word);
            }
            for word in &mut pool[..active] {
                let MergeSite { previous, left, next, .. } = word.site;
                let symbols = &self.symbols[word.range.clone()];
                for (lookup, [one, other]) in
                    word.lookups.iter_mut().zip([[previous, left], [left, next]])
                {
                    if let Some(pair) = symbols.get(one as usize).zip(symbols.get(other as usize)) {
                        word.tournament.set(
                            one as usize,
                            lookup.rank::<B>(self.rules, self.banned, pair.into()),
                        );
                    }
                }
            }
            for word in &mut pool[..active] {
                let MergeSite { previous, left, right, .. } = word.site;
                // `previous` is `EDGE`, the largest number, if there is none.
                word.tournament
                    .update::<B>([previous.min(left), left, right].map(|at| at as usize));
            }
        }
        std::mem::swap(self.scratch, pool);
        Ok(())
    }
}

impl<R: MergeRules> MergeLong<'_, R> {
    /// Makes `word` the word with the index `nth`, with the ranks of all its pairs.
    #[inline(always)]
    fn open<B: Vector>(&self, word: &mut LongWord, nth: usize) -> Result<()> {
        word.nth = nth;
        word.range = self.words[nth].clone();
        word.lookups = Default::default();
        let symbols = &self.symbols[word.range.clone()];
        let mut lookup = PairLookup::default();
        word.skipped.clear();
        word.links.clear();
        let links = (0..symbols.len() as u32)
            .map(|at| Links { previous: at.wrapping_sub(1), next: at + 1 });
        memory::extend(&mut word.links, links)?;
        word.links[symbols.len() - 1].next = EDGE;
        word.tournament.reset(symbols.len())?;
        for (at, pair) in symbols.windows(2).enumerate() {
            lookup.ask(self.rules, &pair[0], &pair[1]);
            word.tournament
                .set(at, lookup.rank::<B>(self.rules, self.banned, [&pair[0], &pair[1]]));
        }
        word.tournament.rebuild::<B>();
        Ok(())
    }

    /// Picks the next merge. False if there is none.
    #[inline(always)]
    fn choose<B: Vector>(&mut self, word: &mut LongWord, steps: &mut u64) -> Result<bool> {
        while let Some((left, rank)) = word.tournament.best::<B>() {
            *steps += 1;
            if steps.is_multiple_of(STEPS_BETWEEN_CHECKS)
                && self.interrupted.is_some_and(|interrupted| interrupted())
            {
                return Err(Error::Interrupted);
            }
            word.tournament.set(left, NEVER);
            if self.sampler.as_mut().is_some_and(|sampler| sampler.rng.f64() < sampler.alpha) {
                memory::extend(
                    &mut word.skipped,
                    self.retries.then_some((left, rank)).into_iter(),
                )?;
                word.tournament.update::<B>([left; 3]);
                continue;
            }
            while let Some((position, rank)) = word.skipped.pop() {
                word.tournament.set(position, rank);
                word.tournament.update::<B>([position; 3]);
            }
            word.site.left = left as u32;
            word.rank = rank;
            return Ok(true);
        }
        Ok(false)
    }

    /// Makes the merge that was picked, and starts its two lookups.
    #[inline(always)]
    fn join(&mut self, word: &mut LongWord) {
        let symbols = &mut self.symbols[word.range.clone()];
        let left = word.site.left as usize;
        let Links { previous, next: right } = word.links[left];
        let taken = symbols[right as usize];
        let next = word.links[right as usize].next;
        word.site = MergeSite { previous, left: left as u32, right, next };
        symbols[left].id = self.rules.id(word.rank, &symbols[left], &taken);
        symbols[left].end = taken.end;
        word.links[left].next = next;
        word.tournament.set(right as usize, NEVER);
        if let Some(before) = symbols.get(previous as usize) {
            word.lookups[0].ask(self.rules, before, &symbols[left]);
        }
        if let Some(after) = symbols.get(next as usize) {
            word.links[next as usize].previous = left as u32;
            word.lookups[1].ask(self.rules, &symbols[left], after);
        }
    }

    /// Moves the symbols that are left to the front of the word's range, and narrows the range.
    fn close(&mut self, word: &LongWord) {
        let symbols = &mut self.symbols[word.range.clone()];
        let mut kept = 0;
        let mut at = 0;
        while at != EDGE {
            symbols[kept] = symbols[at as usize];
            kept += 1;
            at = word.links[at as usize].next;
        }
        self.words[word.nth].end = word.range.start + kept;
    }
}
