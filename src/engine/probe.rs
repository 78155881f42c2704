//! The hot loop: each span's ids, from the cache or else from the model.
//!
//! Spans go in batches. One pass makes their keys and starts to fetch their cache lines; the next
//! compares and copies. Neither has a branch that depends on the text, until a span misses.

use super::cache::{Cache, MAX_SPAN};
use super::sink::Sink;
use super::{Special, Tokenizer};
use crate::key::{INLINE, Key};
use crate::model::{self, Input, Policy, Sampler, Token};
use crate::spec::Model;
use crate::split::{self, Spans};
use crate::{Result, simd};

const BATCH: usize = 256;

pub struct Back {
    cache: Cache,
    keys: [Key; BATCH],
    sets: [u32; BATCH],
    /// Which spans of the batch are too long for a key to hold.
    long: [u8; BATCH],
    misses: Misses,
}

impl Default for Back {
    fn default() -> Self {
        Self {
            cache: Cache::default(),
            keys: [Key::default(); BATCH],
            sets: [0; BATCH],
            long: [0; BATCH],
            misses: Misses::default(),
        }
    }
}

#[derive(Default)]
struct Misses {
    scratch: model::Scratch,
    tokens: Vec<Token>,
    marked: String,
}

/// One run of spans, and what its misses need to know.
pub struct Run<'a> {
    pub tokenizer: &'a Tokenizer,
    pub spans: &'a Spans,
    pub special: &'a Special,
    pub sampler: Option<&'a mut Sampler>,
    /// Unigram's running score, as it stands before the span `scored`.
    pub score: f64,
    pub scored: usize,
}

impl Back {
    /// Sends the tokens of every span to `sink`.
    #[inline(always)]
    pub fn run(&mut self, run: &mut Run, sink: &mut impl Sink) -> Result<()> {
        let spec = &run.tokenizer.spec;
        if !run.tokenizer.is_cached(run.sampler.is_some()) {
            for index in 0..run.spans.bounds().0.len() {
                self.misses.in_context(run, index)?;
                sink.tokens(run.spans, index, &self.misses.tokens);
            }
            Ok(())
        } else if spec.vocab.id_bound() <= 1 << 16 {
            simd::widened(
                #[inline(always)]
                || self.probe::<true>(run, sink),
            )
        } else {
            simd::widened(
                #[inline(always)]
                || self.probe::<false>(run, sink),
            )
        }
    }

    /// Unigram's running score after the last span.
    pub fn final_score(&mut self, run: &mut Run) -> Result<f64> {
        let count = run.spans.bounds().0.len();
        if matches!(run.tokenizer.spec.model, Model::Unigram(_)) && run.scored < count {
            self.misses.in_context(run, count - 1)?;
        }
        Ok(run.score)
    }

    #[inline(always)]
    fn probe<const NARROW: bool>(&mut self, run: &mut Run, sink: &mut impl Sink) -> Result<()> {
        let spans = run.spans;
        let (starts, ends) = spans.bounds();
        for (batch, (starts, ends)) in starts.chunks(BATCH).zip(ends.chunks(BATCH)).enumerate() {
            self.cache.maintain();
            self.make_keys(spans.padded().as_bytes(), starts, ends);
            let (first, count) = (batch * BATCH, starts.len().min(BATCH));
            let mut done = 0;
            loop {
                let (table, keys, sets) = (
                    &self.cache.sets[..],
                    &self.keys[done..count],
                    &self.sets[done..count],
                );
                let hits = keys.iter().zip(sets).map_while(
                    #[inline(always)]
                    |(&key, &set)| table[set as usize].quick::<NARROW>(key),
                );
                done += sink.hits::<NARROW>(spans, first + done..first + count, hits);
                if done == count {
                    break;
                }
                let bytes = &spans.padded().as_bytes()[starts[done] as usize..ends[done] as usize];
                let (key, set) = (self.keys[done], self.sets[done] as usize);
                let cached = self.cache.get::<NARROW>(set, key, bytes);
                let is_cached = cached.is_some();
                if !cached.is_some_and(|ids| sink.cached(spans, first + done, ids)) {
                    let reusable = self.misses.miss(run, first + done)?;
                    let tokens = &self.misses.tokens;
                    sink.tokens(spans, first + done, tokens);
                    if reusable && !is_cached && bytes.len() <= MAX_SPAN {
                        self.cache.insert::<NARROW>(
                            set,
                            key,
                            bytes,
                            tokens.iter().map(|token| token.id),
                        );
                    }
                }
                done += 1;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn make_keys(&mut self, padded: &[u8], starts: &[u32], ends: &[u32]) {
        let (seeds, table) = (self.cache.hasher.seeds, &self.cache.sets[..]);
        assert!(table.len().is_power_of_two());
        let locate = |key| {
            let set = seeds.hash(key) as usize & (table.len() - 1);
            simd::prefetch(table.as_ptr().wrapping_add(set));
            set as u32
        };
        let (mut long, last) = (0, padded.len().checked_sub(16).expect("padded"));
        for (i, (&start, &end)) in (0..BATCH).zip(starts.iter().zip(ends)) {
            let (start, len) = ((start as usize).min(last), (end - start) as usize);
            let key = Key::masked(padded[start..start + 16].try_into().expect("16 bytes"), len);
            (self.keys[i], self.sets[i]) = (key, locate(key));
            self.long[long % BATCH] = i as u8;
            long += (len > INLINE) as usize;
        }
        for i in self.long[..long].iter().map(|&i| i as usize) {
            let key = self.cache.hasher.key(
                &padded[starts[i] as usize..],
                (ends[i] - starts[i]) as usize,
            );
            (self.keys[i], self.sets[i]) = (key, locate(key));
        }
    }
}

impl Misses {
    /// Leaves the span's tokens in `self.tokens`. True if they may be cached.
    #[inline(never)]
    fn miss(&mut self, run: &mut Run, index: usize) -> Result<bool> {
        let tokenizer = run.tokenizer;
        let firm = self.model(run, index, &mut 0.0, false)?;
        let has_control = self
            .tokens
            .iter()
            .any(|token| tokenizer.added.is_control(token.id));
        if has_control || !firm && matches!(tokenizer.spec.model, Model::Unigram(_)) {
            // A tie goes by rounding, so it falls the same way only where the score starts afresh.
            let start = run.spans.bounds().0[index] as usize;
            let splits_at_spaces = tokenizer
                .scanner
                .is_some_and(|scanner| scanner.splits_at_spaces());
            if !has_control && run.spans.starts_piece(start) {
                return Ok(splits_at_spaces && run.spans.padded().as_bytes()[start] == b' ');
            }
            self.in_context(run, index)?;
            return Ok(false);
        }
        Ok(firm)
    }

    /// Runs the model on a span as this call and the span's piece would have it.
    fn in_context(&mut self, run: &mut Run, index: usize) -> Result<()> {
        let starts = run.spans.bounds().0;
        let mut from = index;
        if matches!(run.tokenizer.spec.model, Model::Unigram(_)) {
            let fresh = (run.scored..=index)
                .rev()
                .find(|&i| run.spans.starts_piece(starts[i] as usize));
            from = fresh.unwrap_or(run.scored);
            run.score = if fresh.is_some() { 0.0 } else { run.score };
        }
        for span in from..=index {
            let (before, mut score) = (run.score, run.score);
            self.model(run, span, &mut score, false)?;
            if self
                .tokens
                .iter()
                .any(|token| run.tokenizer.bans(token.id, run.special))
            {
                score = before;
                self.model(run, span, &mut score, true)?;
            }
            (run.score, run.scored) = (score, span + 1);
        }
        Ok(())
    }

    #[inline(always)]
    fn model(
        &mut self,
        run: &mut Run,
        index: usize,
        score: &mut f64,
        ban_controls: bool,
    ) -> Result<bool> {
        let (tokenizer, spans, special) = (run.tokenizer, run.spans, run.special);
        let (start, end) = (
            spans.bounds().0[index] as usize,
            spans.bounds().1[index] as usize,
        );
        let text = &spans.padded()[start..end];
        let mut input = Input {
            padded: &spans.padded()[start..],
            len: end - start,
            is_whole_piece: spans.is_whole_piece(start, end),
        };
        let marks = tokenizer
            .scanner
            .is_some_and(|scanner| scanner.spaces_are_markers)
            && text.bytes().any(|byte| byte == b' ');
        if marks {
            split::with_markers(text, &mut self.marked);
            input.len = self.marked.len();
            self.marked.push_str("                ");
            input.padded = &self.marked;
        }
        let banned = |id| tokenizer.bans(id, special);
        let mut policy = Policy {
            banned: ban_controls.then_some(&banned),
            sampler: run.sampler.as_deref_mut(),
        };
        self.tokens.clear();
        let firm = tokenizer.model.encode(
            &tokenizer.spec.vocab,
            input,
            score,
            (&mut policy, &mut self.scratch),
            &mut self.tokens,
        )?;
        if marks && !spans.origins.is_empty() {
            let widths = text
                .bytes()
                .map(|byte| if byte == b' ' { '▁'.len_utf8() } else { 1 });
            let sources: Vec<_> = (0..)
                .zip(widths)
                .flat_map(|(at, width)| std::iter::repeat_n(at, width))
                .chain([text.len() as u32])
                .collect();
            for token in &mut self.tokens {
                (token.start, token.end) =
                    (sources[token.start as usize], sources[token.end as usize]);
            }
        }
        Ok(firm)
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
}
