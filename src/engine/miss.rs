//! Running the model on spans, and deciding whether its answer holds wherever a span stands.

use std::ops::Range;

use super::probe::BLOCK;
use super::{Special, Tokenizer};
use crate::Result;
use crate::key::Key;
use crate::model::{self, Call, Input, Output, Policy, Sampler, Token};
use crate::spec::Model;
use crate::split::{self, Spans};

/// What the model needs to know about a call.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub tokenizer: &'a Tokenizer,
    pub special: &'a Special,
    pub interrupted: &'a (dyn Fn() -> bool + Sync),
}

impl<'a> Context<'a> {
    /// Whether the model must not produce this token from text.
    pub fn bans(self, id: u32) -> bool {
        self.tokenizer.added.is_control(id) && !self.special.allows(id)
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
    keys: Vec<Key>,
    /// For each key that is a hash, the span's own bytes, as a range of `hashed`.
    originals: Vec<Range<usize>>,
    hashed: Vec<u8>,
    /// By hash, the last span that was added: a new word tends to come again at once.
    recent: Vec<u16>,
    answers: Vec<Answer>,
    ids: Vec<u32>,
    /// For one span alone.
    single: Texts,
    output: Output,
    scratch: model::Scratch,
}

struct Answer {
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
    text: String,
    inputs: Vec<Input>,
}

impl Texts {
    fn clear(&mut self) {
        self.text.clear();
        self.inputs.clear();
    }

    #[inline(always)]
    fn push(&mut self, tokenizer: &Tokenizer, spans: &Spans, index: usize) {
        let (range, start) = (spans.range(index), self.text.len() as u32);
        let is_whole_piece = spans.is_whole_piece(range.start, range.end);
        match tokenizer.spaces_are_markers() {
            true => split::push_with_markers(&spans.padded()[range], &mut self.text),
            false => self.text.push_str(&spans.padded()[range]),
        }
        self.inputs.push(Input { start, end: self.text.len() as u32, is_whole_piece });
    }
}

impl Misses {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.waiting.clear();
        self.keys.clear();
        self.originals.clear();
        self.hashed.clear();
    }

    pub fn len(&self) -> usize {
        self.keys.len()
    }

    /// Queues a span, unless its twin is queued, and returns the number of its answer.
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
        let recent = &mut self.recent[hash as usize % RECENT];
        self.waiting.push(tokenizer, spans, index);
        if self.keys.get(*recent as usize) == Some(&key) {
            let Texts { text, inputs } = &mut self.waiting;
            let (old, new) = (inputs[*recent as usize], inputs[self.keys.len()]);
            if old.is_whole_piece == new.is_whole_piece && text[old.range()] == text[new.range()] {
                text.truncate(new.start as usize);
                inputs.pop();
                return *recent as usize;
            }
        }
        *recent = self.keys.len() as u16;
        self.keys.push(key);
        let from = self.hashed.len();
        if key.is_hash() {
            self.hashed.extend_from_slice(spans.bytes(index));
        }
        self.originals.push(from..self.hashed.len());
        self.keys.len() - 1
    }

    /// Answers every queued span.
    pub fn encode(&mut self, context: Context) -> Result<()> {
        let tokenizer = context.tokenizer;
        let Self { waiting: Texts { text, inputs }, answers, ids, output, scratch, .. } = self;
        answers.clear();
        ids.clear();
        text.push_str(split::ZEROS);
        let (vocab, is_unigram) =
            (&tokenizer.spec.vocab, matches!(tokenizer.spec.model, Model::Unigram(_)));
        tokenizer.model.encode(
            Call { vocab, text, score: &mut 0.0, policy: context.policy(None) },
            inputs,
            scratch,
            output,
        )?;
        ids.extend(output.tokens.iter().map(|token| token.id));
        let any_control = ids.iter().any(|&id| tokenizer.added.is_control(id));
        let splits_at_spaces = tokenizer.scanner.is_some_and(|scanner| scanner.splits_at_spaces());
        let mut start = 0;
        for (input, &(end, firm)) in inputs.iter().zip(&output.ends) {
            // Unigram's ties go by rounding, so they fall alike where the score always starts at 0.
            let firm = firm || splits_at_spaces && text[input.range()].starts_with('▁');
            let scope = match firm
                && !(any_control
                    && ids[start..end].iter().any(|&id| tokenizer.added.is_control(id)))
            {
                true => Scope::Always,
                false if is_unigram => Scope::Nowhere,
                false => Scope::Here,
            };
            answers.push(Answer { ids: start..end, scope });
            start = end;
        }
        let banned = |id| context.bans(id);
        for (input, answer) in
            inputs.iter().zip(answers).filter(|(_, answer)| answer.scope == Scope::Here)
        {
            if ids[answer.ids.clone()].iter().any(|&id| banned(id)) {
                let policy = context.policy(Some(&banned));
                tokenizer.model.encode(
                    Call { vocab, text, score: &mut 0.0, policy },
                    &[*input],
                    scratch,
                    output,
                )?;
                answer.ids = ids.len()..ids.len() + output.tokens.len();
                ids.extend(output.tokens.iter().map(|token| token.id));
            }
        }
        ids.extend([0; BLOCK]);
        Ok(())
    }

    /// An answer, as a range of a list. `None` if it must come from [`Misses::in_context`].
    #[inline(always)]
    pub fn ids(&self, nth: usize) -> Option<(&[u32], Range<usize>)> {
        let answer = &self.answers[nth];
        (answer.scope != Scope::Nowhere).then(|| (&self.ids[..], answer.ids.clone()))
    }

    /// The key, the text and the ids of each answer that may be cached.
    pub fn reusable(&self) -> impl Iterator<Item = (Key, &[u8], &[u32])> {
        let all = self.keys.iter().zip(&self.originals).zip(&self.answers);
        let reusable = all.filter(|(_, answer)| answer.scope == Scope::Always);
        reusable.map(|((&key, original), answer)| {
            (key, &self.hashed[original.clone()], &self.ids[answer.ids.clone()])
        })
    }

    /// The tokens of a span as this call, and the span's place in its piece, would have them.
    /// Where there are origins, their positions are in the spans' text.
    pub fn in_context(&mut self, run: &mut Run, index: usize) -> Result<&[Token]> {
        let (context, tokenizer, spans) = (run.context, run.context.tokenizer, run.spans);
        let mut from = index;
        if matches!(tokenizer.spec.model, Model::Unigram(_)) {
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
            self.single.push(tokenizer, spans, span);
            let (Texts { text, inputs }, first_score) = (&self.single, run.score);
            for banned in [None, Some(&banned as &dyn Fn(u32) -> bool)] {
                run.score = first_score;
                let policy =
                    Policy { sampler: run.sampler.as_deref_mut(), ..context.policy(banned) };
                let call =
                    Call { vocab: &tokenizer.spec.vocab, text, score: &mut run.score, policy };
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
            let sources = spans
                .range(index)
                .zip(widths)
                .flat_map(|(at, width)| std::iter::repeat_n(at as u32, width));
            let sources: Vec<_> = sources.chain([spans.range(index).end as u32]).collect();
            for token in &mut self.output.tokens {
                (token.start, token.end) =
                    (sources[token.start as usize], sources[token.end as usize]);
            }
        }
        Ok(&self.output.tokens)
    }

    /// Unigram's running score after the last span.
    pub fn final_score(&mut self, run: &mut Run) -> Result<f64> {
        let count = run.spans.bounds().0.len();
        if matches!(run.context.tokenizer.spec.model, Model::Unigram(_)) && run.scored < count {
            self.in_context(run, count - 1)?;
        }
        Ok(run.score)
    }
}

impl Tokenizer {
    /// sentencepiece's Unigram sums in 32 bits over the whole text, so that any word's tokens may
    /// depend on all that came before.
    pub(super) fn is_cached(&self, sampling: bool) -> bool {
        !sampling && !matches!(&self.spec.model, Model::Unigram(model) if model.sentencepiece)
    }

    /// Whether a space in a span stands for `▁`.
    pub(super) fn spaces_are_markers(&self) -> bool {
        self.scanner.is_some_and(|scanner| scanner.spaces_are_markers)
    }
}
