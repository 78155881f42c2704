//! Running the model on spans, and deciding whether its answer holds wherever a span stands.

use std::ops::Range;

use super::cache::{Cache, Key};
use super::marked::Gap;
use super::packed::{BLOCK, Packed, Reference, Width};
use super::{Options, Tokenizer};
use crate::Result;
use crate::base::memory::{self, append, reserve};
use crate::base::unicode::is_continuation;
use crate::pipeline::model::{self, ModelCall, ModelOutput, Policy, Sampler, SpanInput, Token};
use crate::pipeline::pretokenize::fast::{self, Spans};
use crate::spec::ModelSpec;
use crate::vocab::TokenKind;

/// More text than ordinary spans give the model at once, in bytes. The memory for it is asked for
/// in ways that can fail, and is not kept.
const LONG: usize = 32 << 10;

/// What the model needs to know about a call.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub tokenizer: &'a Tokenizer,
    pub options: &'a Options,
    pub interrupted: &'a (dyn Fn() -> bool + Sync),
    /// Present if tokens are only counted, and no further than this.
    pub counted_to: Option<usize>,
    /// Present if the text lies between marks.
    pub gap: Option<&'a Gap<'a>>,
}

impl<'a> Context<'a> {
    /// Whether the model must not produce this token from text.
    pub fn bans(self, id: u32) -> bool {
        let special = &self.options.special;
        self.tokenizer.added.is_control(id) && !special.allows(id) || special.guards(id)
    }

    /// Whether every span must go to the model, and whole.
    #[inline(always)]
    pub fn is_uncached(self) -> bool {
        self.options.sampling.is_some() || self.gap.is_some_and(|gap| gap.uncached)
    }

    pub fn policy(self, banned: Option<&'a dyn Fn(u32) -> bool>) -> Policy<'a> {
        Policy { banned, sampler: None, interrupted: Some(self.interrupted) }
    }
}

/// One run of spans, and what the model needs to know about them.
pub struct Run<'a> {
    pub context: Context<'a>,
    pub spans: &'a Spans,
    pub sampler: Option<&'a mut Sampler>,
    /// Unigram's running score, as it stands before the span `scored`.
    pub score: f64,
    pub scored: usize,
    /// The score before the first span.
    pub first_score: f64,
}

/// Spans that wait for the model, each once, and then its answers.
#[derive(Default)]
pub struct Misses {
    waiting: Texts,
    answers: Vec<Answer>,
    /// Their ids, and any others that have to wait for them.
    pub ids: Vec<u32>,
    /// The spans whose keys are hashes.
    long: Vec<u8>,
    /// By hash, the last span that was added: a new word tends to come again at once.
    recent: Vec<u16>,
    /// For one span alone.
    single: Texts,
    output: ModelOutput,
    scratch: model::ModelScratch,
}

struct Answer {
    key: Key,
    packed: Packed,
    /// The span as a range of `long`, or nothing.
    long: Range<usize>,
    ids: Range<usize>,
    scope: Scope,
}

/// Where an answer holds.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    Always,
    /// In this call, for a span that is likewise a whole piece or not.
    Here,
    /// It depends on what came before in the piece.
    Nowhere,
}

/// Copies of spans, as the model sees them.
#[derive(Default)]
struct Texts {
    text: Vec<u8>,
    inputs: Vec<SpanInput>,
}

impl Texts {
    #[inline(always)]
    fn clear(&mut self) {
        self.text.clear();
        self.inputs.clear();
    }

    /// Makes room for the spans in these bytes, and for the padding that follows them.
    fn reserve(&mut self, tokenizer: &Tokenizer, bytes: &[u8]) -> Result<()> {
        let markers = match tokenizer.spaces_are_markers() {
            true => memchr::memchr_iter(b' ', bytes).count(),
            false => 0,
        };
        reserve(&mut self.text, bytes.len() + markers * ("▁".len() - 1) + 64)
    }

    #[inline(always)]
    fn push(&mut self, tokenizer: &Tokenizer, spans: &Spans, index: usize) {
        let (range, start) = (spans.range(index), self.text.len() as u32);
        let is_whole_piece = spans.is_whole_piece(range.start, range.end);
        let padded = spans.padded().as_bytes();
        match tokenizer.spaces_are_markers() {
            true => fast::push_with_markers(padded, range, &mut self.text),
            false => append::<_, 32>(&mut self.text, padded, range),
        }
        self.inputs.push(SpanInput { start, end: self.text.len() as u32, is_whole_piece });
    }
}

impl Misses {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.waiting.clear();
        self.answers.clear();
        self.ids.clear();
        self.long.clear();
    }

    /// Whether to answer now. More would overlap no better, and only take memory.
    #[inline(always)]
    pub fn are_enough(&self) -> bool {
        self.answers.len() >= 128 || self.waiting.text.len() >= 1 << 16
    }

    #[inline(always)]
    pub fn is_swollen(&self) -> bool {
        self.scratch.longest > LONG || self.waiting.text.capacity() > 8 * LONG
    }

    /// Makes room to [`Misses::add`] each span of `chunk`, which is not empty.
    #[inline(always)]
    pub fn reserve(
        &mut self,
        tokenizer: &Tokenizer,
        spans: &Spans,
        chunk: Range<usize>,
    ) -> Result<()> {
        if spans.padded().len() > LONG {
            let range = spans.range(chunk.start).start..spans.range(chunk.end - 1).end;
            reserve(&mut self.long, range.len())?;
            self.waiting.reserve(tokenizer, &spans.padded().as_bytes()[range])?;
        }
        Ok(())
    }

    pub fn put_aside(&mut self, ids: &[u32]) -> Result<Reference> {
        memory::extend(&mut self.ids, ids.iter().copied())?;
        Ok(Reference::Aside(self.ids.len() - ids.len()..self.ids.len()))
    }

    /// Queues a span, unless its twin is queued, and returns the number of its answer.
    #[inline(always)]
    pub fn add(
        &mut self,
        tokenizer: &Tokenizer,
        spans: &Spans,
        index: usize,
        key: Key,
        hash: u32,
    ) -> usize {
        const RECENT: usize = 1024;
        self.recent.resize(RECENT, 0);
        let (recent, bytes) = (&mut self.recent[hash as usize % RECENT], spans.bytes(index));
        let long = if bytes.len() > size_of::<Key>() { bytes } else { &[] };
        let (list, all_long) = (&mut self.answers, &mut self.long);
        if let Some(twin) = list.get(*recent as usize).filter(|twin| twin.key == key) {
            let range = spans.range(index);
            let was_whole_piece = self.waiting.inputs[*recent as usize].is_whole_piece;
            if was_whole_piece == spans.is_whole_piece(range.start, range.end)
                && (long.is_empty() || all_long[twin.long.clone()] == *long)
            {
                return *recent as usize;
            }
        }
        *recent = list.len() as u16;
        self.waiting.push(tokenizer, spans, index);
        let (packed, range) = (Packed::default(), all_long.len()..all_long.len() + long.len());
        list.push(Answer { key, packed, long: range, ids: 0..0, scope: Scope::Nowhere });
        if !long.is_empty() {
            all_long.extend_from_slice(long);
        }
        list.len() - 1
    }

    /// Answers every queued span.
    pub fn encode(&mut self, context: Context) -> Result<()> {
        let tokenizer = context.tokenizer;
        let Self { waiting: Texts { text, inputs }, answers, ids, output, scratch, .. } = self;
        text.extend_from_slice(&[0; 32]);
        let (vocab, is_unigram) =
            (&tokenizer.spec.vocab, matches!(tokenizer.spec.model, ModelSpec::Unigram(_)));
        let call = ModelCall { vocab, text, score: &mut 0.0, policy: context.policy(None) };
        tokenizer.model.encode(call, inputs, scratch, output)?;
        let (first, width) = (ids.len(), tokenizer.width());
        reserve(ids, output.tokens.len() + 2 * BLOCK)?;
        ids.extend(output.tokens.iter().map(|token| token.id));
        let is_control = |&id: &u32| tokenizer.added.is_control(id);
        let any_control = ids[first..].iter().any(is_control);
        ids.extend([0; 2 * BLOCK]);
        let splits_at_spaces = tokenizer.scanner.is_some_and(|scanner| scanner.splits_at_spaces());
        let mut start = first;
        for ((input, &(end, firm)), answer) in inputs.iter().zip(&output.ends).zip(&mut *answers) {
            let range = start..first + end;
            start = range.end;
            // Unigram's ties go by rounding, so they fall alike where the score always starts at 0.
            let firm = firm || splits_at_spaces && text[input.range()].starts_with("▁".as_bytes());
            let scope = match firm && !(any_control && ids[range.clone()].iter().any(is_control)) {
                true => Scope::Always,
                false if is_unigram => Scope::Nowhere,
                false => Scope::Here,
            };
            let block = ids[range.start..].first_chunk().expect("padded");
            let packed = Packed::new(width, block, range.len());
            let packed = packed.unwrap_or_else(|| Reference::Aside(range.clone()).into());
            (answer.ids, answer.packed, answer.scope) = (range, packed, scope);
        }
        let banned = |id| context.bans(id);
        for (input, answer) in inputs.iter().zip(answers).filter(|_| any_control) {
            if answer.scope == Scope::Here && ids[answer.ids.clone()].iter().any(|&id| banned(id)) {
                let policy = context.policy(Some(&banned));
                let call = ModelCall { vocab, text, score: &mut 0.0, policy };
                tokenizer.model.encode(call, &[*input], scratch, output)?;
                answer.packed = Reference::Aside(ids.len()..ids.len() + output.tokens.len()).into();
                memory::extend(ids, output.tokens.iter().map(|token| token.id))?;
            }
        }
        Ok(())
    }

    /// `None` if it must come from [`Misses::in_context`].
    #[inline(always)]
    pub fn answer(&self, nth: u32) -> Option<Packed> {
        let answer = &self.answers[nth as usize];
        (answer.scope != Scope::Nowhere).then_some(answer.packed)
    }

    /// Hands the cache each answer that holds everywhere.
    #[inline(always)]
    pub fn teach(&self, cache: &mut Cache) {
        for answer in self.answers.iter().filter(|answer| answer.scope == Scope::Always) {
            let (long, ids) = (&self.long[answer.long.clone()], &self.ids[answer.ids.clone()]);
            cache.insert(answer.key, long, ids, answer.packed);
        }
    }

    /// The tokens of a span as this call, and the span's place in its piece, would have them.
    /// Where there are origins, their positions are in the spans' text.
    pub fn in_context(&mut self, run: &mut Run, index: usize) -> Result<&[Token]> {
        let (context, tokenizer, spans) = (run.context, run.context.tokenizer, run.spans);
        let mut from = index;
        if matches!(tokenizer.spec.model, ModelSpec::Unigram(_)) {
            if index < run.scored {
                (run.score, run.scored) = (run.first_score, 0);
            }
            let fresh =
                (run.scored..=index).rev().find(|&i| spans.starts_piece(spans.range(i).start));
            (from, run.score) = fresh.map_or((run.scored, run.score), |fresh| (fresh, 0.0));
        }

        let banned = |id| context.bans(id);
        for span in from..=index {
            self.single.clear();
            self.single.reserve(tokenizer, spans.bytes(span))?;
            self.single.push(tokenizer, spans, span);
            let (Texts { text, inputs }, first_score) = (&self.single, run.score);
            for banned in [None, Some(&banned as &dyn Fn(u32) -> bool)] {
                run.score = first_score;
                let policy =
                    Policy { sampler: run.sampler.as_deref_mut(), ..context.policy(banned) };
                let call =
                    ModelCall { vocab: &tokenizer.spec.vocab, text, score: &mut run.score, policy };
                tokenizer.model.encode(call, inputs, &mut self.scratch, &mut self.output)?;
                if !self.output.tokens.iter().any(|token| context.bans(token.id)) {
                    break;
                }
            }
            run.scored = span + 1;
        }
        if !spans.origins.is_empty() {
            let marker = if tokenizer.spaces_are_markers() { '▁'.len_utf8() } else { 1 };
            let widths =
                spans.bytes(index).iter().map(|&byte| if byte == b' ' { marker } else { 1 });
            let mut sources = Vec::new();
            reserve(&mut sources, self.single.text.len() + 1)?;
            let places = spans
                .range(index)
                .zip(widths)
                .flat_map(|(at, width)| std::iter::repeat_n(at as u32, width));
            sources.extend(places.chain([spans.range(index).end as u32]));
            for token in &mut self.output.tokens {
                (token.start, token.end) =
                    (sources[token.start as usize], sources[token.end as usize]);
            }
        }
        Ok(&self.output.tokens)
    }

    /// Unigram's running score after the last span.
    pub fn final_score(&mut self, run: &mut Run) -> Result<f64> {
        let count = run.spans.len();
        if matches!(run.context.tokenizer.spec.model, ModelSpec::Unigram(_)) && run.scored < count {
            self.in_context(run, count - 1)?;
        }
        Ok(run.score)
    }
}

impl Tokenizer {
    pub(super) fn width(&self) -> Width {
        if self.spec.vocab.id_bound() <= 1 << 16 { Width::Narrow } else { Width::Wide }
    }

    /// Whether `spans` are sure to make `count` tokens, as far as is known without the model. A
    /// character that is a token is never dropped or folded into an UNK, so enough of them cannot
    /// fit in fewer of even the longest token.
    #[cold]
    pub(super) fn makes_at_least(&self, spans: &Spans, count: usize) -> bool {
        let vocab = &self.spec.vocab;
        let spells_unk = |unk| memchr::memmem::find(spans.padded().as_bytes(), unk).is_some();
        match &self.spec.model {
            ModelSpec::Bpe(bpe) if bpe.prefix.is_empty() && bpe.suffix.is_empty() => {}
            ModelSpec::Unigram(_) => {}
            _ => return false,
        }
        if self.unk().and_then(|id| vocab.get(id)).is_some_and(spells_unk) {
            return false;
        }
        let is_plain =
            |id| vocab.kind(id) == Some(TokenKind::Normal) && self.added_token(id).is_none();
        let is_token = |symbol: &&[u8]| {
            let symbol = if *symbol == b" " && self.spaces_are_markers() {
                "▁".as_bytes()
            } else {
                symbol
            };
            vocab.id(symbol).is_some_and(is_plain)
        };
        let in_one_symbol = |_: &u8, &next: &u8| !vocab.is_byte_level() && is_continuation(next);
        let symbols = (0..spans.len()).flat_map(|span| spans.bytes(span).chunk_by(in_one_symbol));
        let longest = vocab.iter().map(|entry| entry.1.len()).max().unwrap_or(0);
        let needed = count.saturating_mul(longest);
        needed < spans.padded().len() && symbols.filter(is_token).nth(needed).is_some()
    }

    /// Whether a space in a span stands for `▁`.
    pub(super) fn spaces_are_markers(&self) -> bool {
        self.scanner.is_some_and(|scanner| scanner.spaces_are_markers)
    }
}
