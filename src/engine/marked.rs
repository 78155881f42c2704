//! Texts in which the caller marks where added tokens stand, as chats and `encode_parts` do.
//!
//! A mark is never searched for, so nothing can hide it. The gaps between marks are encoded one by
//! one, each with the edges that it would have if the tokens beside it had been found in the text.

use std::ops::Range;

use super::encode_loop::{CarryOver, EncodeLoop};
use super::miss::Context;
use super::{Options, Part, Special, Tokenizer};
use crate::pipeline::model::unigram::past_user_defined;
use crate::pipeline::normalize::NormalizeScratch;
use crate::spec::AddedToken;
use crate::text::Text;
use crate::text::edges::{Edges, Start};
use crate::text::origins::TrackedStr;
use crate::{Error, Result};

/// The units `range` of a text stand for the added token `id`.
#[derive(Clone, Debug)]
pub struct Mark {
    pub range: Range<usize>,
    pub id: u32,
}

/// The text between two marks, or between a mark and an end of the text.
#[derive(Clone, Copy)]
pub struct Gap<'a> {
    text: &'a str,
    before: Option<&'a Neighbour<'a>>,
    after: Option<&'a Neighbour<'a>>,
    /// Ask the model for every span, since the cache knows nothing of guarded tokens.
    pub uncached: bool,
}

/// A marked token, as the gap beside it sees it.
struct Neighbour<'a> {
    token: &'a AddedToken,
    /// It is matched in the output of normalizers, which therefore see no end of a text beside it.
    is_normalized: bool,
    /// How the text after it starts.
    next_start: Start,
    /// What normalizers put before and after the token when it is a text of its own.
    lead: String,
    trail: String,
}

impl<'a> Neighbour<'a> {
    fn new(tokenizer: &'a Tokenizer, id: u32, scratch: &mut NormalizeScratch) -> Result<Self> {
        let token = tokenizer.added_token(id);
        let token = token.ok_or_else(|| Error::Invalid(format!("id {id} is no added token")))?;
        let is_normalized = token.normalized && !tokenizer.spec.normalizers.is_empty();
        let next_start = if token.inline {
            tokenizer.added.after_inline
        } else if is_normalized {
            Start::NEW_PIECE
        } else {
            Start::Segment
        };
        let mut neighbour =
            Self { token, is_normalized, next_start, lead: "".into(), trail: "".into() };
        if is_normalized {
            let content = TrackedStr::untracked(&token.content);
            let inside = Edges { start: Start::NEW_PIECE, open_end: true };
            let core = tokenizer.normalizers.apply(content, inside, scratch)?.text.to_owned();
            let alone = tokenizer.normalizers.apply(content, Edges::default(), scratch)?.text;
            if let Some((lead, trail)) = alone.rsplit_once(&core) {
                (neighbour.lead, neighbour.trail) = (lead.into(), trail.into());
            }
        }
        Ok(neighbour)
    }

    fn is_inside_text(&self) -> bool {
        self.is_normalized || self.token.inline
    }
}

impl<'a> Gap<'a> {
    fn new(text: &'a str, before: Option<&'a Neighbour>, after: Option<&'a Neighbour>) -> Self {
        let mut gap = Self { text, before, after, uncached: false };
        if before.is_some_and(|mark| !mark.is_normalized && mark.token.rstrip) {
            gap.text = gap.text.trim_start();
        }
        if after.is_some_and(|mark| !mark.is_normalized && mark.token.lstrip) {
            gap.text = gap.text.trim_end();
        }
        gap
    }

    fn part(&self) -> Part<'a> {
        let edges = Edges {
            start: self.before.map_or(Start::Segment, |mark| mark.next_start),
            open_end: self.after.is_some_and(Neighbour::is_inside_text),
        };
        if !self.text.is_empty() {
            return Part { text: self.text.into(), edges };
        }
        // An inline token at an end of a text still has the space that normalizers add there.
        let text = match (self.before, self.after) {
            (_, Some(after)) if after.token.inline && edges.start.starts_segment() => &after.lead,
            (Some(before), _) if before.token.inline && !edges.open_end => &before.trail,
            _ => "",
        };
        Part {
            text: text.into(),
            edges: Edges { start: edges.start.inside_segment(), open_end: true },
        }
    }

    pub fn starts_the_text(&self) -> bool {
        self.before.is_none()
    }

    /// `view`, the normalized form of `source`, less what normalized tokens beside it take: the
    /// spaces that they strip, and the `▁` that a `Prepend` makes a part of their spelling.
    #[cold]
    pub fn trim<'v>(&self, source: &str, view: TrackedStr<'v>) -> TrackedStr<'v> {
        let (source, whole) =
            (source.as_bytes().as_ptr_range(), self.text.as_bytes().as_ptr_range());
        let mut rest = view.text;
        if let Some(mark) =
            self.before.filter(|mark| mark.is_normalized && source.start == whole.start)
        {
            if !mark.token.inline {
                rest = rest.strip_prefix(&mark.trail).unwrap_or(rest);
            }
            if mark.token.rstrip {
                rest = rest.trim_start();
            }
        }
        let start = view.text.len() - rest.len();
        if let Some(mark) = self.after.filter(|mark| mark.is_normalized && source.end == whole.end)
        {
            if !mark.token.inline {
                rest = rest.strip_suffix(&mark.lead).unwrap_or(rest);
            }
            if mark.token.lstrip {
                rest = rest.trim_end();
            }
        }
        view.slice(start..start + rest.len())
    }
}

impl EncodeLoop {
    /// Appends the ids of `text`, in which each of `marks` is its token.
    pub fn encode_marked(
        &mut self,
        context: Context,
        text: Text,
        marks: &[Mark],
        out: &mut Vec<u32>,
    ) -> Result<()> {
        const MARKS_BETWEEN_CHECKS: usize = 1024;
        let Context { tokenizer, options, interrupted, .. } = context;
        let options = &tokenizer.sparing_needed(options);
        let context = Context { options, ..context };
        let [opening, closing] = tokenizer.frame(options);
        out.extend(opening);
        let limit = out.len().saturating_add(tokenizer.room(options)?);
        let mut utf8 = Vec::new();
        let mut scratch = NormalizeScratch::default();
        let mut progress = CarryOver::default();
        let (mut before, mut start) = (None, 0);
        for nth in 0..=marks.len() {
            let range = marks.get(nth).map_or(text.len()..text.len(), |mark| mark.range.clone());
            if range.start < start || range.end < range.start || text.len() < range.end {
                return Err(Error::Invalid("marks must be in order, and inside the text".into()));
            }
            let after = marks.get(nth).map(|mark| Neighbour::new(tokenizer, mark.id, &mut scratch));
            let after = after.transpose()?;
            let between = text.slice(start..range.start).to_str(&mut utf8);
            let between =
                between.map_err(|_| Error::Invalid("a marked text must be UTF-8".into()))?;
            let gap = Gap::new(between, before.as_ref(), after.as_ref());
            self.encode_gap(context, gap, &mut progress, limit, out)?;
            if let Some(Neighbour { token, .. }) = after {
                out.push(token.id);
                progress.score = tokenizer.score_after(token, progress.score);
            }
            if out.len() >= limit {
                break;
            } else if (nth + 1) % MARKS_BETWEEN_CHECKS == 0 && interrupted() {
                return Err(Error::Interrupted);
            }
            (before, start) = (after, range.end);
        }
        out.truncate(limit);
        out.extend(closing);
        Ok(())
    }

    /// The cache may answer with a guarded token, which other calls are free to yield. That is rare,
    /// so the gap is then encoded again without the cache.
    fn encode_gap(
        &mut self,
        context: Context,
        gap: Gap,
        progress: &mut CarryOver,
        limit: usize,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let (start, progress_before) = (out.len(), progress.clone());
        for uncached in [false, true] {
            out.truncate(start);
            *progress = progress_before.clone();
            let context = Context { gap: Some(&Gap { uncached, ..gap }), ..context };
            self.walk(context, gap.part(), progress, limit - start, out, |out| out.len() < limit)?;
            if !out[start..].iter().any(|&id| context.options.special.guards(id)) {
                break;
            }
        }
        Ok(())
    }
}

impl Tokenizer {
    /// `options` with no guard on the tokens that text would be lost without.
    fn sparing_needed(&self, options: &Options) -> Options {
        let mut options = options.clone();
        if let Special::Guarded(ids) = &mut options.special {
            ids.retain(|id| !self.added.needed.contains(id));
        }
        options
    }

    /// Unigram's running score after an added token. An inline one counts as a user-defined piece.
    #[inline(always)]
    pub(super) fn score_after(&self, token: &AddedToken, score: f64) -> f64 {
        match token.inline && self.model.summing().is_some() {
            true => past_user_defined(score, &token.content),
            false => 0.0,
        }
    }
}

impl Options {
    /// These options, where no text yields a special token or an added token among `ids`.
    pub fn guarding(self, mut ids: Vec<u32>) -> Self {
        ids.sort_unstable();
        Self { special: Special::Guarded(ids), ..self }
    }
}
