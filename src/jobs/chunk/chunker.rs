//! Cuts a text into chunks, each ending at the best kind of boundary that fits the budget.

use std::ops::Range;

use super::Chunk;
use super::boundary::{Level, gaps};
use super::chars::Chars;
use super::fit::{Fitter, MAX_RATE, Side, Slices};
use crate::base::memory;
use crate::engine::{Options, Special};
use crate::text::Text;
use crate::{Error, Result};

/// The characters in a token that are assumed before anything has been counted.
const INITIAL_RATE: f64 = 2.0;
/// The first guess at a chunk's length, and at an overlap's, as a share of what should just fit.
/// A guess that fits is cheaper to improve than one that does not.
const CHUNK_GUESS: f64 = 0.92;
const OVERLAP_GUESS: f64 = 0.75;

/// Under [`Special::Raise`], fails if `text` spells a special token. This is a pass of its own, so
/// that the outcome does not depend on which slices were tried.
pub fn refuse_special(fitter: &mut Fitter, text: Text, options: &Options) -> Result<()> {
    if let Special::Raise = options.special {
        fitter.encoder.count(text, options)?;
    }
    Ok(())
}

/// A budget as the chunker uses it.
pub struct ChunkRules<'a> {
    /// The most tokens for a chunk's text.
    pub room: usize,
    /// The tokens that the template adds to each chunk.
    pub frame: usize,
    pub overlap: usize,
    pub options: &'a Options,
}

impl ChunkRules<'_> {
    pub fn chunk(&self, fitter: &mut Fitter, text: Text) -> Result<Vec<Chunk>> {
        refuse_special(fitter, text, self.options)?;
        let mut buffer = Vec::new();
        let text = Chars::new(text, &mut buffer)?;
        let mut chunker = Chunker {
            rules: self,
            fitter,
            text,
            end: text.before_space(text.len()),
            rate: INITIAL_RATE,
        };
        let mut chunks = Vec::new();
        let mut last = 0..0;
        while last.end < chunker.end {
            let mut chunk = chunker.after(last)?;
            let rate = chunk.range.len() as f64 / chunk.tokens.max(1) as f64;
            chunker.rate = chunker.rate.midpoint(rate.min(MAX_RATE));
            chunk.tokens += self.frame;
            last = chunk.range.clone();
            memory::push(&mut chunks, chunk)?;
        }
        Ok(chunks)
    }
}

/// The state of chunking one text. It counts chunks without the template's tokens.
struct Chunker<'a, 't> {
    rules: &'a ChunkRules<'a>,
    fitter: &'a mut Fitter<'t>,
    text: Chars<'a>,
    /// The end of the text, less trailing whitespace.
    end: usize,
    /// A running average of the characters in a token.
    rate: f64,
}

impl Chunker<'_, '_> {
    /// The chunk that follows the one at `last`.
    fn after(&mut self, last: Range<usize>) -> Result<Chunk> {
        let ChunkRules { room, frame, .. } = *self.rules;
        let text = self.text;
        // The first character that no chunk has yet.
        let fresh = text.after_space(last.end);
        let mut allowed = self.rules.overlap;
        let mut cutback = 0;
        while let Some(overlap) = self.overlap(last.clone(), allowed)? {
            let start = overlap.range.start;
            if let Some(chunk) = self.starting_at(start, last.end, Level::Grapheme)? {
                return Ok(chunk);
            }
            // Nothing new fits after this overlap, so try a shorter one.
            let needed = self.fitter.count(text, fresh + 1 - start)?;
            cutback = needed.saturating_sub(room).max(2 * cutback + 1);
            allowed = overlap.tokens.saturating_sub(cutback);
        }
        if let Some(chunk) = self.starting_at(fresh, fresh, Level::Character)? {
            return Ok(chunk);
        }
        Err(Error::Invalid(format!(
            "max_tokens={} is too few: the character {:?} at position {fresh} alone takes {} tokens",
            room + frame,
            text.get(fresh).unwrap_or_default(),
            self.fitter.count(text, 1)? + frame,
        )))
    }

    /// The chunk from `start` to the best boundary after `done`, if one of level `finest` or better
    /// fits.
    fn starting_at(&mut self, start: usize, done: usize, finest: Level) -> Result<Option<Chunk>> {
        let rest = start..self.end;
        let room = self.rules.room;
        let expected = ((CHUNK_GUESS * self.rate * room as f64) as usize).min(rest.len());
        let mut levels = Level::Clause.and_better().iter().filter(|_| expected < rest.len());
        let end = levels.find_map(|&level| gaps(self.text, level, start..start + expected).next());
        self.fitter.reset(Slices {
            range: rest.clone(),
            side: Side::Right,
            budget: room,
            guess: end.map_or(expected, |gap| gap.start - start),
        })?;
        if self.bound(Level::Paragraph, room)? == rest.len()
            && let Some(rest) = self.fit(rest)?
        {
            return Ok(Some(rest));
        }
        let mut best = self.best_end(start..done, finest)?;
        // A chunk no longer than the overlap would be repeated whole by the next, so extend it.
        while let Some(short) = &best
            && self.rules.overlap >= short.tokens.max(1)
            && let Some(longer) = self.best_end(short.range.clone(), Level::Word)?
        {
            best = Some(longer);
        }
        Ok(best)
    }

    /// The longest chunk that extends `head` to a boundary of the best level that fits.
    fn best_end(&mut self, head: Range<usize>, finest: Level) -> Result<Option<Chunk>> {
        for &level in finest.and_better() {
            let bound = head.start + self.bound(level, self.rules.room)?;
            let ends = gaps(self.text, level, head.start..bound).map(|gap| gap.start);
            for end in ends.take_while(|&end| end > head.end) {
                if let Some(chunk) = self.fit(head.start..end)? {
                    return Ok(Some(chunk));
                }
                self.fitter.narrow(self.text, self.rules.room / 64)?;
            }
        }
        Ok(None)
    }

    /// The longest tail of `last` within `allowed` that starts at a boundary of the best level.
    fn overlap(&mut self, last: Range<usize>, allowed: usize) -> Result<Option<Chunk>> {
        if allowed == 0 || last.is_empty() {
            return Ok(None);
        }
        self.fitter.reset(Slices {
            range: last.clone(),
            side: Side::Left,
            budget: allowed,
            guess: (OVERLAP_GUESS * self.rate * allowed as f64) as usize,
        })?;
        for &level in Level::Grapheme.and_better() {
            let bound = last.end - self.bound(level, allowed)?;
            let starts: Vec<_> = gaps(self.text, level, last.start..last.end - 1)
                .map(|gap| gap.end)
                .take_while(|&start| start >= bound)
                .collect();
            for start in starts.into_iter().rev() {
                if let Some(tail) = self.fit(start..last.end)? {
                    return Ok(Some(tail));
                }
                self.fitter.narrow(self.text, allowed / 64)?;
            }
        }
        Ok(None)
    }

    /// The longest of the fitter's slices that is worth trying at this level.
    fn bound(&mut self, level: Level, budget: usize) -> Result<usize> {
        match level {
            // Any grapheme is as good as the next, so none is worth a search.
            Level::Grapheme | Level::Character => self.fitter.narrow(self.text, 0),
            Level::Word => self.fitter.bound(self.text, 2),
            // These boundaries are few, so trying one too many costs less than a close bound.
            _ => self.fitter.bound(self.text, budget / 8 + 4),
        }
    }

    /// One of the fitter's slices, if it fits.
    fn fit(&mut self, range: Range<usize>) -> Result<Option<Chunk>> {
        let tokens = self.fitter.fit(self.text, range.len())?;
        Ok(tokens.map(|tokens| Chunk { range, tokens }))
    }
}
