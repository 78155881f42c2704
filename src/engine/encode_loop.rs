//! The loop that every call runs: it cuts a text into windows, and encodes one after another.
//!
//! A pipeline's window goes through `prepare` and then `lookup`. A dictionary's window goes
//! straight to the dictionary, which has no steps and no cache.

use super::call::EncodeCall;
use super::lookup::SpanLookup;
use super::miss::SpanRun;
use super::pipeline::Pipeline;
use super::prepare::{Event, PrepareOptions, Preparer};
use super::sink::Sink;
use super::tokenizer::Method;
use super::{Order, Part, Tokenizer};
use crate::base::memory;
use crate::base::unicode::is_continuation;
use crate::pipeline::model::Sampler;
use crate::pipeline::pretokenize::fast::Spans;
use crate::spec::ModelSpec;
use crate::text::Text;
use crate::vocab::TokenKind;
use crate::vocab::dictionary::Dictionary;
use crate::{Error, Result};

/// The usual size of a window, in units of the text. A window and all that is derived from it stay
/// in the CPU's cache.
pub const WINDOW: usize = 16 << 10;
/// A call that wants few tokens takes smaller windows: this many units for each token, and at
/// least [`MIN_WINDOW`].
const UNITS_PER_TOKEN: usize = 5;
const MIN_WINDOW: usize = 64;
/// A short row takes less time than a load from memory, so it is prefetched this many rows early.
const ROWS_AHEAD: usize = 4;
/// On a window of this many bytes, a count with a limit first tries to do without the model.
const HUGE: usize = 1 << 20;

/// What passes from one part of a text to the next. After an [`Order::Any`] cut, the default will
/// do.
#[derive(Clone, Debug, Default)]
pub struct CarryOver {
    /// Characters so far, while origins are tracked.
    position: u32,
    /// Unigram's running score.
    pub(super) score: f64,
    /// A dictionary's last token was an UNK, which unknown characters after it still fold into.
    in_unk: bool,
    sampler: Option<Sampler>,
}

/// The loop's two halves, with their buffers and the cache.
#[derive(Default)]
pub struct EncodeLoop {
    pub preparer: Preparer,
    lookup: SpanLookup,
}

impl EncodeLoop {
    /// Frees the buffers that a long window or a long word has grown. The cache stays.
    #[inline(always)]
    pub fn free_buffers(&mut self) {
        if self.preparer.oversized || self.lookup.is_oversized() {
            self.preparer = Preparer::default();
            self.lookup.free_buffers();
        }
    }

    /// Appends the ids of a part, with the template's if it starts or ends its text.
    #[inline]
    pub fn encode(
        &mut self,
        call: EncodeCall,
        part: Part,
        carry: &mut CarryOver,
        out: &mut Vec<u32>,
    ) -> Result<()> {
        let room = call.tokenizer.room(call.options)?;
        let [before, after] = call.tokenizer.frame_of(part, call.options);
        extend(out, before)?;
        let end = out.len().saturating_add(room);
        self.walk(call, part, carry, room, out, |out| out.len() < end)?;
        out.truncate(end);
        extend(out, after)
    }

    /// Appends the ids of each text, and sets `ends` to where the ids of each end. The stage is not
    /// flushed between texts, so their misses go to the model together. `max_length` does not
    /// apply.
    pub fn encode_rows(
        &mut self,
        call: EncodeCall,
        texts: &[Text],
        out: &mut Vec<u32>,
        ends: &mut Vec<usize>,
    ) -> Result<()> {
        let [before, after] = call.tokenizer.frame(call.options);
        self.lookup.clear();
        self.lookup.row_ends.clear();
        for (row, &text) in texts.iter().enumerate() {
            self.lookup.upcoming.addresses =
                texts.get(row + 1).map_or(0..0, |next| next.addresses());
            texts.get(row + ROWS_AHEAD).inspect(|later| later.prefetch_start());
            self.lookup.push(before, out)?;
            let part = Part::whole(text);
            let carry = &mut CarryOver::default();
            self.encode_windows(call, part, carry, WINDOW, out, |_, _| Ok(true))?;
            self.lookup.push(after, out)?;
            self.lookup.end_row(out);
        }
        self.lookup.flush(call, out)?;
        std::mem::swap(ends, &mut self.lookup.row_ends);
        Ok(())
    }

    /// Sends the tokens of `part` to `sink`, for as long as `more` says so after each window.
    /// `wanted` is about how many tokens will be enough.
    #[inline(always)]
    pub fn walk<S: Sink>(
        &mut self,
        call: EncodeCall,
        part: Part,
        carry: &mut CarryOver,
        wanted: usize,
        sink: &mut S,
        mut more: impl FnMut(&mut S) -> bool,
    ) -> Result<()> {
        // Where windows are cut must not change what a seed gives.
        let size = if call.options.sampling.is_some() {
            WINDOW
        } else if call.gap.is_some_and(|gap| gap.uncut) {
            usize::MAX
        } else {
            wanted.saturating_mul(UNITS_PER_TOKEN).clamp(MIN_WINDOW, WINDOW)
        };
        self.lookup.clear();
        self.encode_windows(call, part, carry, size, sink, |lookup, sink| {
            lookup.flush(call, sink).map(|()| more(sink))
        })
    }

    /// Encodes `part` in windows of `size`, for as long as `more` says so after each. Tokens may be
    /// left on the stage, for the caller to flush.
    #[inline(always)]
    fn encode_windows<S: Sink>(
        &mut self,
        call: EncodeCall,
        part: Part,
        carry: &mut CarryOver,
        size: usize,
        sink: &mut S,
        mut more: impl FnMut(&mut SpanLookup, &mut S) -> Result<bool>,
    ) -> Result<()> {
        let EncodeCall { tokenizer, options, interrupted, .. } = call;
        if part.edges.start.starts_segment() {
            let sampler =
                options.sampling.map(|sampling| tokenizer.sampler(sampling)).transpose()?;
            *carry = CarryOver { sampler, ..CarryOver::default() };
        }
        let order = if carry.sampler.is_some() { Order::Sampling } else { Order::InTurn };
        for window in tokenizer.parts(part, size, order) {
            if window.edges.open_end {
                self.lookup.upcoming.addresses =
                    window.text.addresses().end..part.text.addresses().end;
            }
            match &tokenizer.method {
                Method::Pipeline(pipeline) => {
                    self.pipeline_window(call, pipeline, window, carry, sink)?
                }
                Method::Dictionary(dictionary) => {
                    self.dictionary_window(call, dictionary, window, carry, sink)?
                }
            }
            if !more(&mut self.lookup, sink)? {
                break;
            } else if window.edges.open_end && interrupted() {
                return Err(Error::Interrupted);
            }
        }
        Ok(())
    }

    /// Takes one window through the steps, and its spans through the cache.
    #[inline(always)]
    fn pipeline_window<S: Sink>(
        &mut self,
        call: EncodeCall,
        pipeline: &Pipeline,
        window: Part,
        carry: &mut CarryOver,
        sink: &mut S,
    ) -> Result<()> {
        let EncodeCall { tokenizer, options, gap, .. } = call;
        let Self { preparer, lookup } = self;
        let CarryOver { position, score, sampler, .. } = carry;
        let prepare = PrepareOptions {
            tokenizer,
            pipeline,
            special: &options.special,
            adjacency: pipeline.model.adjacency.as_ref().filter(|_| !call.is_uncached()),
            gap,
            offsets: S::OFFSETS,
            letters: !S::OFFSETS && gap.is_none() && !call.is_uncached(),
        };
        preparer.run(prepare, window, position, &mut |event| {
            match event {
                Event::Spans(spans, edges) => {
                    if spans.padded().len() > HUGE
                        && let Some(limit) = call.counted_to
                        && makes_at_least(tokenizer, pipeline, spans, limit)
                        && let Some(out) = sink.id_list()
                    {
                        // The count ends with this window, and any ids will do to reach it.
                        return (0..limit).try_for_each(|_| lookup.push(&[0], out));
                    }
                    let mut run = SpanRun {
                        call,
                        pipeline,
                        spans,
                        sampler: sampler.as_mut(),
                        score: *score,
                        scored: 0,
                        first_score: *score,
                    };
                    lookup.run(&mut run, sink)?;
                    *score =
                        if edges.open_end { lookup.misses.final_score(&mut run)? } else { 0.0 };
                }
                Event::Added(token, matched) => {
                    *score = pipeline.score_after(token, *score);
                    sink.added(token, matched, lookup)?;
                }
                Event::Letters(table, letters) => {
                    let out = sink.id_list().expect("letters are not asked for with offsets");
                    *score = 0.0;
                    table.encode(letters, |ids| lookup.push(ids, out))?;
                }
                Event::Invalid(bytes) => {
                    let out = sink.id_list().ok_or_else(|| {
                        Error::Invalid("bytes that are not UTF-8 have no offsets".into())
                    })?;
                    let banned = |id| call.bans(id);
                    let mut policy = call.policy(Some(&banned));
                    let tokens =
                        pipeline.model.encode_invalid(&tokenizer.spec.vocab, bytes, &mut policy)?;
                    tokens.iter().try_for_each(|token| lookup.push(&[token.id], out))?;
                }
            }
            Ok(())
        })
    }

    /// Matches a dictionary's words in one window.
    #[inline(always)]
    fn dictionary_window<S: Sink>(
        &mut self,
        call: EncodeCall,
        dictionary: &Dictionary,
        window: Part,
        carry: &mut CarryOver,
        sink: &mut S,
    ) -> Result<()> {
        let view = self.preparer.unsplit(window, S::OFFSETS, &mut carry.position)?;
        let unk = dictionary.folded_unk();
        let mut in_unk = carry.in_unk;
        sink.reserve(window.text.len())?;
        dictionary.encode(view.text, call.interrupted, |id, start, end| {
            let is_unk = Some(id) == unk;
            sink.word(id, start == 0 && in_unk && is_unk, view, start..end);
            in_unk = is_unk;
        })?;
        carry.in_unk = in_unk;
        Ok(())
    }
}

/// Whether `spans` are sure to make `count` tokens, as far as is known without the model.
///
/// A character that is itself a token is never dropped or folded into an UNK. So if there are more
/// of those than `count` of the longest tokens could hold, there are at least `count` tokens.
#[cold]
fn makes_at_least(tokenizer: &Tokenizer, pipeline: &Pipeline, spans: &Spans, count: usize) -> bool {
    let vocab = &tokenizer.spec.vocab;
    let spells_unk = |unk| memchr::memmem::find(spans.padded().as_bytes(), unk).is_some();
    match &tokenizer.spec.model {
        ModelSpec::Bpe(bpe) if bpe.prefix.is_empty() && bpe.suffix.is_empty() => {}
        ModelSpec::Unigram(_) => {}
        _ => return false,
    }
    if tokenizer.unk().and_then(|id| vocab.get(id)).is_some_and(spells_unk) {
        return false;
    }
    let is_plain =
        |id| vocab.kind(id) == Some(TokenKind::Normal) && tokenizer.added_token(id).is_none();
    let is_token = |symbol: &&[u8]| {
        let symbol = if *symbol == b" " && pipeline.spaces_are_markers() {
            "▁".as_bytes()
        } else {
            symbol
        };
        vocab.id(symbol).is_some_and(is_plain)
    };
    let in_one_symbol = |_: &u8, &next: &u8| !vocab.is_byte_level() && is_continuation(next);
    let symbols = (0..spans.len()).flat_map(|span| spans.bytes(span).chunk_by(in_one_symbol));
    let longest = vocab.iter().map(|(_, token, _)| token.len()).max().unwrap_or(0);
    let needed = count.saturating_mul(longest);
    needed < spans.padded().len() && symbols.filter(is_token).nth(needed).is_some()
}

/// Appends a template's ids one by one: there are usually none, and a copy would still be a call.
#[inline(always)]
fn extend(out: &mut Vec<u32>, frame: &[u32]) -> Result<()> {
    frame.iter().try_for_each(|&id| memory::push(out, id))
}
