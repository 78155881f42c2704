//! Merging words of any length, under any policy. As short words do, several take turns.

use std::ops::Range;

use super::NONE;
use super::ranks::{NEVER, Rules};
use super::tree::Tree;
use crate::base::hash::table::Query;
use crate::base::memory;
use crate::base::simd::{Kernel, Vector};
use crate::pipeline::model::{Sampler, Token};
use crate::{Error, Result};

/// No symbol, as a neighbour.
const EDGE: u32 = u32::MAX;
/// How many words take turns.
const TOGETHER: usize = 8;

/// Merges each of `words`, none of which is empty, and narrows it to the symbols that are left.
pub struct Long<'a, R> {
    pub symbols: &'a mut [Token],
    pub words: &'a mut [Range<usize>],
    pub scratch: &'a mut Vec<Word>,
    pub rules: R,
    pub banned: Option<&'a dyn Fn(u32) -> bool>,
    pub interrupted: Option<&'a (dyn Fn() -> bool + Sync)>,
    /// It passes over some merges, which get another chance at the next step if `retries`.
    pub sampler: Option<&'a mut Sampler>,
    pub retries: bool,
}

/// A word on its way.
#[derive(Default)]
pub struct Word {
    /// Its place in `words`, and in `symbols`.
    nth: usize,
    range: Range<usize>,
    tree: Tree,
    /// The neighbours of each symbol.
    links: Vec<[u32; 2]>,
    /// The last merge's symbols: the one before, its own two, and the one after.
    around: [u32; 4],
    rank: u32,
    /// For the pair before that merge, and the pair after.
    lookups: [Lookup; 2],
    passed: Vec<(usize, u32)>,
}

/// A long word is often a rule of dashes or the like, which asks the same again and again.
#[derive(Clone, Copy, Default)]
struct Lookup {
    ids: Option<[u32; 2]>,
    /// Until it is answered.
    query: Option<Query>,
    rank: u32,
}

impl Lookup {
    #[inline(always)]
    fn ask(&mut self, rules: impl Rules, left: &Token, right: &Token) {
        if self.ids != Some([left.id, right.id]) || left.id.max(right.id) == NONE {
            (self.ids, self.query) =
                (Some([left.id, right.id]), Some(rules.ask(left, right, true)));
        }
    }

    #[inline(always)]
    fn rank<B: Vector>(
        &mut self,
        rules: impl Rules,
        banned: Option<&dyn Fn(u32) -> bool>,
        [left, right]: [&Token; 2],
    ) -> u32 {
        if let Some(query) = &self.query {
            (self.rank, self.query) = (rules.rank::<B>(query), None);
            if banned.is_some_and(|banned| {
                self.rank != NEVER && banned(rules.id(self.rank, left, right))
            }) {
                self.rank = NEVER;
            }
        }
        self.rank
    }
}

impl<R: Rules> Kernel for Long<'_, R> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Vector>(mut self) -> Result<()> {
        let pool = &mut std::mem::take(self.scratch);
        pool.resize_with(pool.len().max(self.words.len().min(TOGETHER)), Word::default);
        let (mut opened, mut active, mut steps) = (0, 0, 0);
        while active > 0 || opened < self.words.len() {
            while active < pool.len() && opened < self.words.len() {
                self.open::<B>(&mut pool[active], opened)?;
                (opened, active) = (opened + 1, active + 1);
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
                let ([previous, left, _, next], symbols) =
                    (word.around, &self.symbols[word.range.clone()]);
                for (lookup, [one, other]) in
                    word.lookups.iter_mut().zip([[previous, left], [left, next]])
                {
                    if let Some(pair) = symbols.get(one as usize).zip(symbols.get(other as usize)) {
                        word.tree.set(
                            one as usize,
                            lookup.rank::<B>(self.rules, self.banned, pair.into()),
                        );
                    }
                }
            }
            for word in &mut pool[..active] {
                let [previous, left, right, _] = word.around;
                word.tree.update::<B>([previous.min(left), left, right].map(|at| at as usize));
            }
        }
        std::mem::swap(self.scratch, pool);
        Ok(())
    }
}

impl<R: Rules> Long<'_, R> {
    #[inline(always)]
    fn open<B: Vector>(&self, word: &mut Word, nth: usize) -> Result<()> {
        (word.nth, word.range, word.lookups) = (nth, self.words[nth].clone(), Default::default());
        let (symbols, mut lookup) = (&self.symbols[word.range.clone()], Lookup::default());
        word.passed.clear();
        word.links.clear();
        let links = (0..symbols.len() as u32).map(|at| [at.wrapping_sub(1), at + 1]);
        memory::extend(&mut word.links, links)?;
        word.links[symbols.len() - 1][1] = EDGE;
        word.tree.reset(symbols.len())?;
        for (at, pair) in symbols.windows(2).enumerate() {
            lookup.ask(self.rules, &pair[0], &pair[1]);
            word.tree.set(at, lookup.rank::<B>(self.rules, self.banned, [&pair[0], &pair[1]]));
        }
        word.tree.rebuild::<B>();
        Ok(())
    }

    /// Picks the next merge. False if there is none.
    #[inline(always)]
    fn choose<B: Vector>(&mut self, word: &mut Word, steps: &mut u64) -> Result<bool> {
        while let Some((left, rank)) = word.tree.best::<B>() {
            *steps += 1;
            if steps.is_multiple_of(1 << 16)
                && self.interrupted.is_some_and(|interrupted| interrupted())
            {
                return Err(Error::Interrupted);
            }
            word.tree.set(left, NEVER);
            if self.sampler.as_mut().is_some_and(|sampler| sampler.rng.f64() < sampler.alpha) {
                memory::extend(&mut word.passed, self.retries.then_some((left, rank)).into_iter())?;
                word.tree.update::<B>([left; 3]);
                continue;
            }
            while let Some((position, rank)) = word.passed.pop() {
                word.tree.set(position, rank);
                word.tree.update::<B>([position; 3]);
            }
            (word.around[1], word.rank) = (left as u32, rank);
            return Ok(true);
        }
        Ok(false)
    }

    /// Makes the merge that was picked, and starts its two lookups.
    #[inline(always)]
    fn join(&mut self, word: &mut Word) {
        let (symbols, left) = (&mut self.symbols[word.range.clone()], word.around[1] as usize);
        let [previous, right] = word.links[left];
        let (taken, next) = (symbols[right as usize], word.links[right as usize][1]);
        word.around = [previous, left as u32, right, next];
        symbols[left].id = self.rules.id(word.rank, &symbols[left], &taken);
        (symbols[left].end, word.links[left][1]) = (taken.end, next);
        word.tree.set(right as usize, NEVER);
        if let Some(before) = symbols.get(previous as usize) {
            word.lookups[0].ask(self.rules, before, &symbols[left]);
        }
        if let Some(after) = symbols.get(next as usize) {
            word.links[next as usize][0] = left as u32;
            word.lookups[1].ask(self.rules, &symbols[left], after);
        }
    }

    fn close(&mut self, word: &Word) {
        let (symbols, mut kept, mut at) = (&mut self.symbols[word.range.clone()], 0, 0);
        while at != EDGE {
            symbols[kept] = symbols[at as usize];
            (kept, at) = (kept + 1, word.links[at as usize][1]);
        }
        self.words[word.nth].end = word.range.start + kept;
    }
}
