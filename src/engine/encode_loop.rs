//! The one loop: it walks a text window by window, through the front and then the back.

use super::lookup::Lookup;
use super::miss::{Context, Run};
use super::prepare::{Event, Preparer, Request, check_positions};
use super::sink::Sink;
use super::{Options, Order, Part, Special};
use crate::base::memory;
use crate::pipeline::model::Sampler;
use crate::spec::ModelSpec;
use crate::text::Text;
use crate::text::edges::Edges;
use crate::{Error, Result};

/// In units of the text. A window and all that is derived from it stay in the CPU's cache.
pub const WINDOW: usize = 16 << 10;
/// From this many bytes, a count with a limit first tries to do without the model.
const HUGE: usize = 1 << 20;

/// What passes from one part of a text to the next. After a cut for any order, the default will do.
#[derive(Clone, Debug, Default)]
pub struct CarryOver {
    /// Characters so far, while origins are tracked.
    position: u32,
    /// Unigram's running score.
    pub(super) score: f64,
    /// The last token was an UNK that unknown characters still fold into.
    in_unk: bool,
    sampler: Option<Sampler>,
}

#[derive(Default)]
pub struct EncodeLoop {
    pub front: Preparer,
    back: Lookup,
}

impl EncodeLoop {
    /// Frees the buffers that a long window or a long word has grown. The cache stays.
    #[inline(always)]
    pub fn shed(&mut self) {
        if self.front.swollen || self.back.is_swollen() {
            self.front = Preparer::default();
            self.back.shed();
        }
    }

    /// Appends the ids of a part, with the template's if it starts or ends its text.
    #[inline]
    pub fn encode(
        &mut self,
        context: Context,
        part: Part,
        progress: &mut CarryOver,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let (room, [before, after]) = (
            context.tokenizer.room(context.options)?,
            context.tokenizer.frame_of(part, context.options),
        );
        extend(out, before)?;
        let end = out.len().saturating_add(room);
        self.walk(context, part, progress, room, out, |out| out.len() < end)?;
        out.truncate(end);
        extend(out, after)
    }

    /// Appends the ids of each text, however many they are, and sets `ends` to where each text's end.
    pub fn encode_rows(
        &mut self,
        context: Context,
        texts: &[Text],
        out: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        let [before, after] = context.tokenizer.frame(context.options);
        self.back.clear();
        self.back.row_ends.clear();
        for (row, &text) in texts.iter().enumerate() {
            self.back.upcoming.0 = texts.get(row + 1).map_or(0..0, |next| next.addresses());
            self.back.push(before, out)?;
            let (part, progress) = (Part::whole(text), &mut CarryOver::default());
            self.take(context, part, progress, WINDOW, out, |_, _| Ok(true))?;
            self.back.push(after, out)?;
            self.back.end_row(out);
        }
        self.back.flush(context, out)?;
        std::mem::swap(ends, &mut self.back.row_ends);
        Ok(())
    }

    /// Sends `part` to `sink`, for as long as `more` says so after each window. About `wanted`
    /// tokens will be enough.
    #[inline(always)]
    pub fn walk<S: Sink>(
        &mut self,
        context: Context,
        part: Part,
        progress: &mut CarryOver,
        wanted: usize,
        sink: &mut S,
        mut more: impl FnMut(&mut S) -> bool,
    ) -> Result<()> {
        // Where windows are cut must not change what a seed gives.
        let size = if context.options.sampling.is_some() {
            WINDOW
        } else {
            wanted.saturating_mul(5).clamp(64, WINDOW)
        };
        self.back.clear();
        self.take(context, part, progress, size, sink, |back, sink| {
            back.flush(context, sink).map(|()| more(sink))
        })
    }

    /// Hands `part` to the worker in windows of `size`, for as long as `more` says so after each.
    #[inline(always)]
    fn take<S: Sink>(
        &mut self,
        context: Context,
        part: Part,
        progress: &mut CarryOver,
        size: usize,
        sink: &mut S,
        mut more: impl FnMut(&mut Lookup, &mut S) -> Result<bool>,
    ) -> Result<()> {
        let Context {
            tokenizer, options: options @ Options { special, .. }, interrupted, gap, ..
        } = context;
        let Self { front, back } = self;
        if part.edges.start.starts_segment() {
            if matches!(special, Special::Within(_)) && options.max_length.is_none() {
                check_positions(part.text.len())?;
            }
            let sampler =
                options.sampling.map(|sampling| tokenizer.sampler(sampling)).transpose()?;
            *progress = CarryOver { sampler, ..CarryOver::default() };
        }
        let CarryOver { position, score, in_unk, sampler } = progress;
        let adjacency = tokenizer.model.adjacency.as_ref().filter(|_| !context.is_uncached());
        let request = Request { tokenizer, special, adjacency, gap, offsets: S::OFFSETS };
        let order = if sampler.is_some() { Order::Sampling } else { Order::InTurn };
        for window in tokenizer.parts(part, size, order) {
            if window.edges.open_end {
                back.upcoming.0 = window.text.addresses().end..part.text.addresses().end;
            }
            front.run(request, window, position, &mut |event| {
                match (event, &tokenizer.spec.model) {
                    (Event::Spans(spans, _), _)
                        if spans.padded().len() > HUGE
                            && context
                                .counted_to
                                .is_some_and(|n| tokenizer.makes_at_least(spans, n)) =>
                    {
                        // The count ends with this window, and any ids will do to reach it.
                        (0..context.counted_to.unwrap_or(0))
                            .try_for_each(|_| back.push(&[0], sink))?
                    }
                    (Event::Spans(spans, Edges { open_end, .. }), _) => {
                        let mut run = Run {
                            context,
                            spans,
                            sampler: sampler.as_mut(),
                            score: *score,
                            scored: 0,
                            first_score: *score,
                        };
                        back.run(&mut run, sink)?;
                        *score = if open_end { back.misses.final_score(&mut run)? } else { 0.0 };
                    }
                    (Event::Added(token, matched), _) => {
                        *score = tokenizer.score_after(token, *score);
                        match S::OFFSETS {
                            true => sink.added(token, matched)?,
                            false => back.push(&[token.id], sink)?,
                        }
                    }
                    (Event::Unsplit(view), ModelSpec::Dictionary(dictionary)) => {
                        let (unk, mut open) = (dictionary.folded_unk(), *in_unk);
                        sink.reserve(window.text.len())?;
                        dictionary.encode(view.text, interrupted, |id, start, end| {
                            let is_unk = Some(id) == unk;
                            sink.word(id, start == 0 && open && is_unk, view, start..end);
                            open = is_unk;
                        })?;
                        *in_unk = open;
                    }
                    (Event::Unsplit(_), _) => {
                        unreachable!("only a dictionary's text is left unsplit")
                    }
                    (Event::Invalid(bytes), _) => {
                        let banned = |id| context.bans(id);
                        let mut policy = context.policy(Some(&banned));
                        if S::OFFSETS {
                            return Err(Error::Invalid(
                                "bytes that are not UTF-8 have no offsets".into(),
                            ));
                        }
                        let tokens = tokenizer.model.encode_invalid(
                            &tokenizer.spec.vocab,
                            bytes,
                            &mut policy,
                        )?;
                        tokens.iter().try_for_each(|token| back.push(&[token.id], sink))?;
                    }
                }
                Ok(())
            })?;
            if !more(back, sink)? {
                break;
            } else if window.edges.open_end && interrupted() {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }
}

/// Most frames are empty, and copying nothing is still a call.
#[inline(always)]
fn extend(out: &mut Vec<u32>, frame: &[u32]) -> Result<()> {
    frame.iter().try_for_each(|&id| memory::push(out, id))
}
