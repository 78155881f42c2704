//! One thread's use of a tokenizer: it walks a text window by window.

use std::sync::MutexGuard;

use super::front::{Event, Front, Request, check_positions};
use super::miss::{Context, Run};
use super::probe::Back;
use super::sink::{Encoding, Offsets, Sink};
use super::{Order, Part, Special, Tokenizer};
use crate::aligned::Edges;
use crate::model::Sampler;
use crate::parallel::Control;
use crate::spec::Model;
use crate::text::Text;
use crate::{Error, Result};

/// In units of the text. A window and all that is derived from it stay in the CPU's cache.
const WINDOW: usize = 16 << 10;

#[derive(Clone, Debug)]
pub struct Options {
    /// Put the template's tokens, such as `[CLS]` and `[SEP]`, around the text's.
    pub add_special_tokens: bool,
    pub special: Special,
    /// Keep the first tokens, so that there are at most this many with the template's.
    pub max_length: Option<usize>,
    pub sampling: Option<Sampling>,
}

impl Default for Options {
    fn default() -> Self {
        Self { add_special_tokens: true, special: Special::Text, max_length: None, sampling: None }
    }
}

/// A random segmentation in place of the best one.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// BPE: the chance of dropping a merge. Unigram: the power that probabilities are raised to.
    pub alpha: f64,
    pub seed: u64,
}

/// What passes from one part of a text to the next. After a cut for any order, the default will do.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    /// Characters so far, while origins are tracked.
    position: u32,
    /// Unigram's running score.
    score: f64,
    /// The last token was an UNK that unknown characters still fold into.
    in_unk: bool,
    sampler: Option<Sampler>,
}

#[derive(Default)]
pub(super) struct Worker {
    front: Front,
    back: Back,
    ids: Vec<u32>,
    /// A huge window has grown the scratch space, which is not to be kept.
    swollen: bool,
}

/// Borrows a cache and scratch space from its tokenizer.
pub struct Encoder<'t> {
    tokenizer: &'t Tokenizer,
    pooled: Option<MutexGuard<'t, Option<Box<Worker>>>>,
    own: Option<Box<Worker>>,

    interrupted: &'t (dyn Fn() -> bool + Sync),
}

impl Tokenizer {
    /// Never waits: a lock that was held at a `fork` stays held for ever in the child.
    #[inline(always)]
    pub fn encoder(&self) -> Encoder<'_> {
        Encoder {
            tokenizer: self,
            pooled: self.workers.iter().find_map(|slot| slot.try_lock().ok()),
            own: None,

            interrupted: &|| false,
        }
    }

    /// How many of the text's own tokens `options.max_length` leaves room for.
    #[inline(always)]
    fn room(&self, options: &Options) -> Result<usize> {
        let (max_length, [before, after]) =
            (options.max_length.unwrap_or(usize::MAX), self.frame(options));
        let frame = before.len() + after.len();
        max_length.checked_sub(frame).ok_or_else(|| {
            Error::Invalid(format!(
                "max_length={max_length} is less than the template's {frame} special tokens"
            ))
        })
    }

    fn sampler(&self, Sampling { alpha, seed }: Sampling) -> Result<Sampler> {
        let problem = match self.spec.model {
            Model::Bpe(_) if !(0.0..=1.0).contains(&alpha) => "for BPE, sample is a probability",
            Model::Unigram(_) if !(0.0..=f64::MAX).contains(&alpha) => {
                "sample must be finite and not negative"
            }
            Model::Bpe(_) | Model::Unigram(_) => {
                return Ok(Sampler { alpha, rng: fastrand::Rng::with_seed(seed) });
            }
            _ => "only BPE and Unigram can sample",
        };
        Err(Error::Invalid(format!("sample={alpha}: {problem}")))
    }
}

impl Drop for Encoder<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // Such a text takes long enough for the cache not to be missed.
        if let Some(slot) = &mut self.pooled
            && slot.as_ref().is_some_and(|worker| worker.swollen)
        {
            **slot = None;
        }
    }
}

impl<'t> Encoder<'t> {
    /// Makes this encoder ask, after each window, whether to give up.
    pub fn under(mut self, control: Control<'t>) -> Self {
        self.interrupted = control.interrupted;
        self
    }

    /// Appends the ids of `text`.
    #[inline(always)]
    pub fn encode(&mut self, text: Text, options: &Options, out: &mut Vec<u32>) -> Result<()> {
        self.encode_part(Part::whole(text), &mut Progress::default(), options, out)
    }

    /// Lends `take` the ids of `text`, from a buffer that is kept for the next call.
    #[inline(always)]
    pub fn with_ids<T>(
        &mut self,
        text: Text,
        options: &Options,
        take: impl FnOnce(&[u32]) -> T,
    ) -> Result<T> {
        let mut ids = std::mem::take(&mut self.worker().ids);
        self.encode(text, options, &mut ids)?;
        let taken = take(&ids);
        ids.clear();
        self.worker().ids = ids;
        Ok(taken)
    }

    /// Appends the ids of a part, with the template's if it starts or ends its text.
    #[inline]
    pub fn encode_part(
        &mut self,
        part: Part,
        progress: &mut Progress,
        options: &Options,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let (room, [before, after]) = (self.tokenizer.room(options)?, self.frame(part, options));
        extend(out, before);
        let end = out.len().saturating_add(room);
        self.walk(part, progress, options, room, out, |out| out.len() < end)?;
        out.truncate(end);
        extend(out, after);
        Ok(())
    }

    /// Appends the ids of each text, and sets `ends` to where each text's end. Quicker than one call
    /// for each, since their misses are settled together.
    pub fn encode_rows(
        &mut self,
        texts: &[Text],
        options: &Options,
        out: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        ends.clear();
        if options.max_length.is_some() {
            return texts.iter().try_for_each(|&text| {
                self.encode(text, options, out).map(|()| ends.push(out.len()))
            });
        }
        let (context, [before, after]) = (self.context(options), self.tokenizer.frame(options));
        self.back().clear();
        self.back().row_ends.clear();
        for (row, &text) in texts.iter().enumerate() {
            self.back().upcoming.0 = texts.get(row + 1).map_or(0..0, |next| next.addresses());
            self.back().push(before, out);
            self.take(
                Part::whole(text),
                &mut Progress::default(),
                options,
                WINDOW,
                out,
                |_, _| Ok(true),
            )?;
            self.back().push(after, out);
            self.back().end_row(out);
        }
        self.back().flush(context, out)?;
        std::mem::swap(ends, &mut self.back().row_ends);
        Ok(())
    }

    /// The number of ids that `encode` gives. With `max_length`, it too stops early.
    pub fn count(&mut self, text: Text, options: &Options) -> Result<usize> {
        self.count_part(Part::whole(text), &mut Progress::default(), options)
    }

    pub fn count_part(
        &mut self,
        part: Part,
        progress: &mut Progress,
        options: &Options,
    ) -> Result<usize> {
        let (room, [before, after]) = (self.tokenizer.room(options)?, self.frame(part, options));
        let frame = before.len() + after.len();
        let (mut ids, mut count) = (std::mem::take(&mut self.worker().ids), 0);
        self.walk(part, progress, options, room, &mut ids, |ids| {
            count += ids.drain(..).len();
            count < room
        })?;
        self.worker().ids = ids;
        Ok(frame + count.min(room))
    }

    /// The ids of `text` with their offsets and word numbers.
    pub fn tokenize(&mut self, text: Text, options: &Options) -> Result<Encoding> {
        let mut encoding = self.tokenize_bare(text, options, self.tokenizer.room(options)?)?;
        encoding.finish(self.tokenizer, self.tokenizer.frame(options));
        Ok(encoding)
    }

    /// The first `most` tokens of `text`, with no template and their offsets not yet trimmed.
    pub fn tokenize_bare(
        &mut self,
        text: Text,
        options: &Options,
        most: usize,
    ) -> Result<Encoding> {
        if most > i32::MAX as usize {
            check_positions(text.len())?;
        }
        let mut sink = Offsets::new(self.tokenizer, most.min(text.len().min(1 << 20) * 2 + 8));
        // One token more, since an UNK at the end of a window may yet grow.
        self.walk(Part::whole(text), &mut Progress::default(), options, most, &mut sink, |sink| {
            sink.out.ids.len() <= most
        })?;
        sink.out.truncate(most);
        Ok(sink.out)
    }

    /// Visits the pieces that the model would be given, and no added token. Each comes as bytes
    /// that start with it, mostly with some to spare, and its length.
    pub fn pieces(
        &mut self,
        part: Part,
        special: &Special,
        mut visit: impl FnMut(&[u8], usize),
    ) -> Result<()> {
        let tokenizer = self.tokenizer;
        let request = Request { tokenizer, special, joints: None, offsets: false };
        let markers = tokenizer.spaces_are_markers();
        let (front, mut marked) = (&mut self.worker().front, Vec::new());
        for window in tokenizer.parts(part, WINDOW, Order::Any) {
            front.run(request, window, &mut 0, &mut |event| {
                match event {
                    Event::Spans(spans, _) => {
                        let padded = spans.padded().as_bytes();
                        for piece in (0..spans.len()).map(|index| spans.range(index)) {
                            if markers {
                                marked.clear();
                                crate::split::push_with_markers(padded, piece, &mut marked);
                                visit(&marked, marked.len());
                            } else {
                                visit(&padded[piece.start..], piece.len());
                            }
                        }
                    }
                    Event::Invalid(bytes) => visit(bytes, bytes.len()),
                    Event::Added(..) | Event::Unsplit(_) => {}
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    #[inline(always)]
    fn frame(&self, part: Part, options: &Options) -> [&'t [u32]; 2] {
        let [before, after] = self.tokenizer.frame(options);
        [
            if part.edges.continues == 0 { before } else { &[] },
            if part.edges.open_end { &[] } else { after },
        ]
    }

    #[inline(always)]
    fn context<'a>(&self, options: &'a Options) -> Context<'a>
    where
        't: 'a,
    {
        Context {
            tokenizer: self.tokenizer,
            special: &options.special,
            interrupted: self.interrupted,
        }
    }

    #[inline(always)]
    fn back(&mut self) -> &mut Back {
        &mut self.worker().back
    }

    #[inline(always)]
    fn worker(&mut self) -> &mut Worker {
        let slot = self.pooled.as_deref_mut().unwrap_or(&mut self.own);
        slot.get_or_insert_default()
    }

    /// Sends `part` to `sink`, for as long as `more` says so after each window. About `wanted`
    /// tokens will be enough.
    #[inline(always)]
    fn walk<S: Sink>(
        &mut self,
        part: Part,
        progress: &mut Progress,
        options: &Options,
        wanted: usize,
        sink: &mut S,
        mut more: impl FnMut(&mut S) -> bool,
    ) -> Result<()> {
        let context = self.context(options);
        // Where windows are cut must not change what a seed gives.
        let size = if options.sampling.is_some() {
            WINDOW
        } else {
            wanted.saturating_mul(5).clamp(64, WINDOW)
        };
        self.back().clear();
        self.take(part, progress, options, size, sink, |back, sink| {
            back.flush(context, sink).map(|()| more(sink))
        })
    }

    /// Hands `part` to the worker in windows of `size`, for as long as `more` says so after each.
    #[inline(always)]
    fn take<S: Sink>(
        &mut self,
        part: Part,
        progress: &mut Progress,
        options: &Options,
        size: usize,
        sink: &mut S,
        mut more: impl FnMut(&mut Back, &mut S) -> Result<bool>,
    ) -> Result<()> {
        let context @ Context { tokenizer, special, interrupted } = self.context(options);
        let Worker { front, back, swollen, .. } = self.worker();
        if part.edges.continues == 0 {
            if matches!(special, Special::Within(_)) && options.max_length.is_none() {
                check_positions(part.text.len())?;
            }
            let sampler =
                options.sampling.map(|sampling| tokenizer.sampler(sampling)).transpose()?;
            *progress = Progress { sampler, ..Progress::default() };
        }
        let Progress { position, score, in_unk, sampler } = progress;
        let joints = tokenizer.model.joints.as_ref().filter(|_| sampler.is_none());
        let request = Request { tokenizer, special, joints, offsets: S::OFFSETS };
        for window in tokenizer.parts(part, size, Order::InTurn) {
            *swollen |= window.text.len() > 64 * WINDOW;
            if window.edges.open_end {
                back.upcoming.0 = window.text.addresses().end..part.text.addresses().end;
            }
            front.run(request, window, position, &mut |event| {
                match (event, &tokenizer.spec.model) {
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
                    (Event::Added(token, matched), _) if S::OFFSETS => sink.added(token, matched),
                    (Event::Added(token, _), _) => back.push(&[token.id], sink),
                    (Event::Unsplit(view), Model::Dictionary(dictionary)) => {
                        let (unk, mut open) = (dictionary.folded_unk(), *in_unk);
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
                        tokens.iter().for_each(|token| back.push(&[token.id], sink));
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
fn extend(out: &mut Vec<u32>, frame: &[u32]) {
    frame.iter().for_each(|&id| out.push(id));
}
