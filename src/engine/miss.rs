//! Running the model on spans, and deciding whether its answer holds wherever a span stands.

use std::ops::Range;

use super::{Special, Tokenizer};
use crate::Result;
use crate::model::{self, Input, Output, Policy, Sampler, Token};
use crate::spec::Model;
use crate::split::{self, Spans};

/// One run of spans, and what the model needs to know about them.
pub struct Run<'a> {
    pub tokenizer: &'a Tokenizer,
    pub spans: &'a Spans,
    pub special: &'a Special,
    pub sampler: Option<&'a mut Sampler>,
    /// Unigram's running score, as it stands before the span `scored`.
    pub score: f64,
    pub scored: usize,
    /// The score before the first span.
    pub first_score: f64,
}

#[derive(Default)]
pub struct Misses {
    /// Of the last [`Misses::encode`].
    together: Output,
    ids: Vec<u32>,
    alone: Output,
    runner: Runner,
}

#[derive(Default)]
struct Runner {
    scratch: model::Scratch,
    inputs: Vec<Input>,
    marked: String,
}

impl Misses {
    /// Encodes spans without regard to the call or to what stands around them. True if every
    /// answer is reusable; any other must come from [`Misses::in_context`].
    #[inline(never)]
    pub fn encode(&mut self, run: &mut Run, indices: &[usize]) -> Result<bool> {
        let (tokenizer, spans) = (run.tokenizer, run.spans);
        self.runner.run(run, indices, &mut 0.0, false, &mut self.together)?;
        self.ids.clear();
        self.ids.extend(self.together.tokens.iter().map(|token| token.id));
        let any_control = self.ids.iter().any(|&id| tokenizer.added.is_control(id));
        let splits_at_spaces = tokenizer.scanner.is_some_and(|scanner| scanner.splits_at_spaces());
        let (mut start, mut all) = (0, true);
        for (&index, (end, firm)) in indices.iter().zip(&mut self.together.ends) {
            // Unigram's ties go by rounding, so they fall alike where the score always starts at 0.
            *firm = *firm || splits_at_spaces && spans.bytes(index)[0] == b' ';
            *firm &= !(any_control && self.ids[start..*end].iter().any(|&id| tokenizer.added.is_control(id)));
            (start, all) = (*end, all & *firm);
        }
        self.ids.extend([0; 16]);
        Ok(all)
    }

    /// The ids of the `nth` span of the last `encode`: a range of a padded list.
    #[inline(always)]
    pub fn ids(&self, nth: usize) -> (&[u32], Range<usize>) {
        let ends = &self.together.ends;
        (&self.ids, ends.get(nth.wrapping_sub(1)).map_or(0, |end| end.0)..ends[nth].0)
    }

    #[inline(always)]
    pub fn is_reusable(&self, nth: usize) -> bool {
        self.together.ends[nth].1
    }

    /// The tokens of a span as this call, and the span's place in its piece, would have them.
    /// Their positions are in the spans' text.
    pub fn in_context(&mut self, run: &mut Run, index: usize) -> Result<&[Token]> {
        let (tokenizer, spans) = (run.tokenizer, run.spans);
        let mut from = index;
        if matches!(tokenizer.spec.model, Model::Unigram(_)) {
            if index < run.scored {
                (run.score, run.scored) = (run.first_score, 0);
            }
            let fresh = (run.scored..=index).rev().find(|&i| spans.starts_piece(spans.bounds().0[i] as usize));
            (from, run.score) = fresh.map_or((run.scored, run.score), |fresh| (fresh, 0.0));
        }
        for span in from..=index {
            let mut score = run.score;
            self.runner.run(run, &[span], &mut score, false, &mut self.alone)?;
            if self.alone.tokens.iter().any(|token| tokenizer.bans(token.id, run.special)) {
                score = run.score;
                self.runner.run(run, &[span], &mut score, true, &mut self.alone)?;
            }
            (run.score, run.scored) = (score, span + 1);
        }
        if tokenizer.spaces_are_markers() && !spans.origins.is_empty() {
            let widths = spans.bytes(index).iter().map(|&byte| if byte == b' ' { '▁'.len_utf8() } else { 1 });
            let sources = (spans.bounds().0[index]..).zip(widths).flat_map(|(at, width)| std::iter::repeat_n(at, width));
            let sources: Vec<_> = sources.chain([spans.bounds().1[index]]).collect();
            for token in &mut self.alone.tokens {
                (token.start, token.end) = (sources[token.start as usize], sources[token.end as usize]);
            }
        }
        Ok(&self.alone.tokens)
    }

    /// Unigram's running score after the last span.
    pub fn final_score(&mut self, run: &mut Run) -> Result<f64> {
        let count = run.spans.bounds().0.len();
        if matches!(run.tokenizer.spec.model, Model::Unigram(_)) && run.scored < count {
            self.in_context(run, count - 1)?;
        }
        Ok(run.score)
    }
}

impl Runner {
    fn run(&mut self, run: &mut Run, indices: &[usize], score: &mut f64, ban_controls: bool, out: &mut Output) -> Result<()> {
        let (tokenizer, spans, special) = (run.tokenizer, run.spans, run.special);
        let ((starts, ends), mut text) = (spans.bounds(), spans.padded());
        self.inputs.clear();
        self.inputs.extend(indices.iter().map(|&index| {
            let (start, end) = (starts[index], ends[index]);
            Input { start, end, is_whole_piece: spans.is_whole_piece(start as usize, end as usize) }
        }));
        if tokenizer.spaces_are_markers() {
            self.marked.clear();
            for input in &mut self.inputs {
                let start = self.marked.len() as u32;
                split::push_with_markers(&text[input.range()], &mut self.marked);
                (input.start, input.end) = (start, self.marked.len() as u32);
            }
            self.marked.push_str(split::ZEROS);
            text = &self.marked;
        }
        let banned = |id| tokenizer.bans(id, special);
        let policy = Policy { banned: ban_controls.then_some(&banned), sampler: run.sampler.as_deref_mut() };
        let call = model::Call { vocab: &tokenizer.spec.vocab, text, score, policy };
        tokenizer.model.encode(call, &self.inputs, &mut self.scratch, out)
    }
}

impl Tokenizer {
    /// sentencepiece's Unigram sums in 32 bits over the whole text, so that any word's tokens may
    /// depend on all that came before.
    pub(super) fn is_cached(&self, sampling: bool) -> bool {
        !sampling && !matches!(&self.spec.model, Model::Unigram(model) if model.sentencepiece)
    }

    /// Whether the model must not produce this token from text.
    pub(super) fn bans(&self, id: u32, special: &Special) -> bool {
        self.added.is_control(id) && !special.allows(id)
    }

    /// Whether a space in a span stands for `▁`.
    pub(super) fn spaces_are_markers(&self) -> bool {
        self.scanner.is_some_and(|scanner| scanner.spaces_are_markers)
    }
}
