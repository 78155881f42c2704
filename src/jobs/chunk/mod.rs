//! Slices of a text that fit a budget of tokens: chunks, and truncation.
//!
//! Every slice is counted as if it stood alone, since that is how its user will encode it.
//! Positions are in characters.

mod boundary;
mod chars;
mod fit;

use std::ops::Range;

use boundary::{Level, gaps};
use chars::Chars;
pub use fit::Side;
use fit::{Fitter, Slices};

use crate::base::memory;
use crate::base::parallel::{Control, ordered};
use crate::engine::{Options, Special, Tokenizer};
use crate::text::Text;
use crate::{Error, Result};

/// Characters in a thread's task.
const TASK: usize = 48 << 10;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Chunk {
    pub range: Range<usize>,
    /// What `count` gives for the slice.
    pub tokens: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct Budget {
    /// With the overlap and the template's tokens.
    pub max_tokens: usize,
    /// The most tokens that a chunk repeats from the one before.
    pub overlap: usize,
}

impl Tokenizer {
    /// The longest slice of at most `max_tokens` that is `text` less some of its `side`.
    pub fn truncate(
        &self,
        text: Text,
        max_tokens: usize,
        side: Side,
        options: &Options,
        control: Control,
    ) -> Result<Range<usize>> {
        let (room, mut buffer) = (self.room_for(0, max_tokens, options)?, Vec::new());
        let text = Chars::new(text, &mut buffer)?;
        let mut fitter = self.fitter(options, control);
        fitter.reset(Slices { range: 0..text.len(), side, budget: room, guess: room })?;
        let length = fitter.longest(text)?;
        let kept = fitter.span(0..length);
        refuse_special(&mut fitter, text.slice(kept.clone()), options)?;
        Ok(kept)
    }

    /// Slices within the `budget` that cover all of `text` but whitespace.
    pub fn chunk(
        &self,
        text: Text,
        budget: Budget,
        options: &Options,
        control: Control,
    ) -> Result<Vec<Chunk>> {
        let rules = self.rules(budget, options)?;
        rules.chunk(&mut self.fitter(options, control), text)
    }

    pub fn chunk_batch(
        &self,
        texts: &[Text],
        budget: Budget,
        options: &Options,
        control: Control,
    ) -> Result<Vec<Vec<Chunk>>> {
        let rules = self.rules(budget, options)?;
        let weight = |row: usize| texts[row].len() + 64;
        let mut next = 0;
        let tasks = std::iter::from_fn(|| {
            let (first, mut size) = (next, 0);
            while next < texts.len() && size < TASK {
                (size, next) = (size + weight(next), next + 1);
            }
            (first < next).then_some(Ok(first..next))
        });
        let work = |fitter: &mut Fitter, rows: Range<usize>, done: &mut Vec<_>| {
            let chunks = rows.map(|row| match rules.chunk(fitter, texts[row]) {
                Err(Error::Invalid(problem)) => {
                    Err(Error::Invalid(format!("row {row}: {problem}")))
                }
                chunks => chunks,
            });
            *done = chunks.collect::<Result<_>>()?;
            Ok(())
        };
        let mut all = Vec::new();
        memory::reserve(&mut all, texts.len())?;
        let consume = |done: &mut Vec<_>| {
            all.append(done);
            Ok(())
        };
        let total: usize = (0..texts.len()).map(weight).sum();
        let fitter = || self.fitter(options, control);
        ordered(control.at_most(total / TASK), tasks, fitter, work, consume)?;
        Ok(all)
    }

    fn rules<'a>(&self, budget: Budget, options: &'a Options) -> Result<Rules<'a>> {
        let Budget { max_tokens, overlap } = budget;
        let room = self.room_for(1, max_tokens, options)?;
        if overlap >= max_tokens {
            return Err(Error::Invalid(format!(
                "overlap={overlap} must be less than max_tokens={max_tokens}"
            )));
        }
        Ok(Rules { room, frame: max_tokens - room, overlap: overlap.min(room - 1), options })
    }

    /// What the template leaves of `max_tokens`, which must be `least` or more.
    fn room_for(&self, least: usize, max_tokens: usize, options: &Options) -> Result<usize> {
        let frame: usize = self.frame(options).map(<[_]>::len).iter().sum();
        if max_tokens >= frame + least {
            return Ok(max_tokens - frame);
        }
        Err(Error::Invalid(match frame {
            0 => format!("max_tokens must be at least {least}"),
            _ => format!("max_tokens={max_tokens} leaves no room beside {frame} special tokens"),
        }))
    }

    fn fitter<'t>(&'t self, options: &Options, control: Control<'t>) -> Fitter<'t> {
        let special = match &options.special {
            Special::Raise => Special::Text,
            special => special.clone(),
        };
        Fitter::new(self, special, control)
    }
}

/// Done apart from measuring, so that the outcome does not hang on which slices were tried.
fn refuse_special(fitter: &mut Fitter, text: Text, options: &Options) -> Result<()> {
    if let Special::Raise = options.special {
        fitter.encoder.count(text, options)?;
    }
    Ok(())
}

struct Rules<'a> {
    /// A chunk's tokens: the most for its text, and the template's.
    room: usize,
    frame: usize,
    overlap: usize,
    options: &'a Options,
}

impl Rules<'_> {
    fn chunk(&self, fitter: &mut Fitter, text: Text) -> Result<Vec<Chunk>> {
        refuse_special(fitter, text, self.options)?;
        let mut buffer = Vec::new();
        let text = Chars::new(text, &mut buffer)?;
        let mut chunker =
            Chunker { rules: self, fitter, text, end: text.before_space(text.len()), rate: 2.0 };
        let (mut chunks, mut last) = (Vec::new(), 0..0);
        while last.end < chunker.end {
            let mut chunk = chunker.after(last)?;
            let rate = chunk.range.len() as f64 / chunk.tokens.max(1) as f64;
            chunker.rate = chunker.rate.midpoint(rate.min(8.0));
            chunk.tokens += self.frame;
            last = chunk.range.clone();
            memory::push(&mut chunks, chunk)?;
        }
        Ok(chunks)
    }
}

/// Its chunks are counted without the template's tokens.
struct Chunker<'a, 't> {
    rules: &'a Rules<'a>,
    fitter: &'a mut Fitter<'t>,
    text: Chars<'a>,
    /// Only whitespace follows.
    end: usize,
    /// Characters in a token, lately.
    rate: f64,
}

impl Chunker<'_, '_> {
    /// The chunk that follows the one at `last`.
    fn after(&mut self, last: Range<usize>) -> Result<Chunk> {
        let Rules { room, frame, .. } = *self.rules;
        let (text, fresh) = (self.text, self.text.after_space(last.end));
        let (mut allowed, mut cutback) = (self.rules.overlap, 0);
        while let Some(overlap) = self.overlap(last.clone(), allowed)? {
            let start = overlap.range.start;
            if let Some(chunk) = self.starting_at(start, last.end, Level::Grapheme)? {
                return Ok(chunk);
            }
            // Nothing new fits after this overlap, so it has to give way.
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

    /// The chunk from `start` to the best boundary after `done`, if one of level `finest` fits.
    fn starting_at(&mut self, start: usize, done: usize, finest: Level) -> Result<Option<Chunk>> {
        let (rest, room) = (start..self.end, self.rules.room);
        let expected = ((0.92 * self.rate * room as f64) as usize).min(rest.len());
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
        // The next chunk would repeat all of one this short, so that one takes its place.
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
            guess: (0.75 * self.rate * allowed as f64) as usize,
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
            // These are few, so trying one too many costs less than a close bound.
            _ => self.fitter.bound(self.text, budget / 8 + 4),
        }
    }

    /// One of the fitter's slices, if it fits.
    fn fit(&mut self, range: Range<usize>) -> Result<Option<Chunk>> {
        let tokens = self.fitter.fit(self.text, range.len())?;
        Ok(tokens.map(|tokens| Chunk { range, tokens }))
    }
}
