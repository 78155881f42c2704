//! Merges a very long word, such as DNA, as overlapping sections that each fit in a lane.
//!
//! Call two tokens *compatible* if their symbols, merged with nothing around them, become those two.
//! A row of tokens is what BPE makes of its symbols exactly when all neighbours in it are compatible:
//! the first merge across two of them would also be made in that pair alone. So where two sections
//! have a token in common, the first up to that token and the second after it are the tokens of both
//! together.
//!
//! ```text
//! first      GAT TAC AG G
//! second          AC AG GC ATT
//! spliced    GAT TAC AG GC ATT
//! ```

use std::ops::Range;

use super::BpeJob;
use super::lanes::{LANE, LANES, Lanes};
use super::long::LongWord;
use super::ranks::MergeRules;
use super::shortcuts::Shortcuts;
use crate::base::memory;
use crate::base::simd::{Backend, Kernel, Vector};
use crate::pipeline::model::Token;
use crate::{Error, Result};

/// How many symbols two sections share.
const OVERLAP: usize = 10;
const STRIDE: usize = LANE - OVERLAP;
/// A word of fewer symbols fills too few lanes.
const SHORTEST: usize = 256;

/// Buffers that are kept between words.
#[derive(Default)]
pub struct OverlapScratch {
    lanes: Lanes,
    /// The symbols of the sections that are in the lanes, one after another.
    copies: Vec<Token>,
    /// The tokens of one section.
    section: Vec<Token>,
    /// The tokens of the word up to the end of the last section.
    spliced: Vec<Token>,
    merging: Vec<LongWord>,
}

/// Whether a word is long, and varied enough for its tokens to be short. A row of dashes is not.
#[inline(always)]
pub fn suits(word: &[Token]) -> bool {
    word.len() >= SHORTEST
        && word.windows(2).filter(|pair| pair[0].id == pair[1].id).count() < word.len() / 2
}

/// Merges `symbols[first..]`, in which each symbol is the bytes that it covers.
pub struct MergeSections<'a, 'j, R> {
    pub job: &'a BpeJob<'j>,
    pub rules: R,
    pub shortcuts: &'a Shortcuts,
    pub symbols: &'a mut Vec<Token>,
    pub first: usize,
    pub scratch: &'a mut OverlapScratch,
}

impl<R: MergeRules> MergeSections<'_, '_, R> {
    /// False, and nothing is changed, if too many sections have no token in common.
    #[inline(never)]
    pub fn try_merge(self) -> Result<bool> {
        Backend::chosen().run(self)
    }
}

impl<R: MergeRules> Kernel for MergeSections<'_, '_, R> {
    type Output = Result<bool>;

    #[inline(always)]
    fn run<B: Vector>(self) -> Result<bool> {
        let Self { job, rules, shortcuts, symbols, first, scratch } = self;
        let word = &symbols[first..];
        let range_of = |nth: usize| nth * STRIDE..word.len().min(nth * STRIDE + LANE);
        let sections = (word.len() - OVERLAP).div_ceil(STRIDE);
        // Mending may merge this many symbols again, which bounds the time that a hard word wastes.
        let mut allowance = word.len();
        scratch.spliced.clear();
        for from in (0..sections).step_by(LANES) {
            if job.interrupted.is_some_and(|interrupted| from > 0 && interrupted()) {
                return Err(Error::Interrupted);
            }
            let batch = from..sections.min(from + LANES);
            let OverlapScratch { lanes, copies, .. } = scratch;
            lanes.clear();
            copies.clear();
            for range in batch.clone().map(range_of) {
                let start = copies.len();
                copies.extend_from_slice(&word[range]);
                let known = |left: &Token, right: &Token| shortcuts.rank(job.padded, left, right);
                lanes.add(copies, start..copies.len(), rules, known);
            }
            copies.extend([Token::default(); LANE]);
            lanes.merge::<B>(copies, rules);
            for (lane, nth) in batch.enumerate() {
                let OverlapScratch { lanes, copies, section, .. } = scratch;
                section.clear();
                section.extend(lanes.remaining(lane).map(|at| copies[at]));
                if !scratch.splice()?
                    && !scratch.mend(job, rules, word, range_of(nth), &mut allowance)?
                {
                    return Ok(false);
                }
            }
        }
        symbols.truncate(first);
        symbols.extend_from_slice(&scratch.spliced);
        Ok(true)
    }
}

impl OverlapScratch {
    /// Joins `section` to `spliced` at a token that they have in common. False if there is none.
    #[inline(always)]
    fn splice(&mut self) -> Result<bool> {
        let Self { section, spliced, .. } = self;
        let mut kept = 0;
        let mut skipped = 0;
        if spliced.first().is_some_and(|token| token.start < section[0].start) {
            // Both go back from the end of `spliced`: whichever starts later steps to the token before.
            kept = spliced.len() - 1;
            skipped = section.iter().take_while(|token| token.start <= spliced[kept].start).count();
            skipped = skipped.saturating_sub(1);
            while spliced[kept] != section[skipped] {
                let is_later = spliced[kept].start >= section[skipped].start;
                if !is_later && skipped == 0 {
                    return Ok(false);
                }
                // The first token of `spliced` starts before all of `section`.
                kept -= is_later as usize;
                skipped -= !is_later as usize;
            }
        }
        spliced.truncate(kept);
        memory::extend_from_slice(spliced, &section[skipped..]).map(|()| true)
    }

    /// Splices on the section `range` of `word` by merging it again from ever earlier tokens. False
    /// if that takes more symbols than `allowance`.
    #[cold]
    fn mend(
        &mut self,
        job: &BpeJob,
        rules: impl MergeRules,
        word: &[Token],
        range: Range<usize>,
        allowance: &mut usize,
    ) -> Result<bool> {
        let mut tokens_back = 8;
        loop {
            let from = self.spliced[self.spliced.len().saturating_sub(tokens_back)].start;
            let symbols = &word[word.partition_point(|symbol| symbol.start < from)..range.end];
            let Some(left) = allowance.checked_sub(symbols.len()) else {
                return Ok(false);
            };
            *allowance = left;
            self.section.clear();
            memory::extend_from_slice(&mut self.section, symbols)?;
            let mut merged = 0..symbols.len();
            let words = std::slice::from_mut(&mut merged);
            job.merge_long(&mut self.section, words, rules, None, &mut self.merging)?;
            self.section.truncate(merged.end);
            if self.splice()? {
                return Ok(true);
            }
            tokens_back *= 2;
        }
    }
}
