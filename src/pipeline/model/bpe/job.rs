//! BPE at work on the spans of one call: it sorts them by length, has them merged, and emits them.

use std::ops::Range;

use super::Bpe;
use super::lanes::{LANE, LANES, Lanes};
use super::long::{LongWord, MergeLong};
use super::overlap::{self, MergeSections, OverlapScratch};
use super::ranks::{ByText, MergeRules};
use crate::base::hash::table::Query;
use crate::base::memory::reserve;
use crate::base::simd::{self, Backend, Vector};
use crate::pipeline::model::{ModelOutput, Policy, Sampler, SpanInput, Token};
use crate::vocab::Vocab;
use crate::vocab::adjacency::{Adjacency, is_dense};
use crate::{Error, Result};

/// The longest word, in bytes. Merging needs about 50 bytes of memory for each.
const MAX_WORD: usize = 32 << 20;

/// Buffers for one batch of words, kept between calls.
#[derive(Default)]
pub struct BpeScratch {
    /// The symbols of all words of the batch, one word after another.
    symbols: Vec<Token>,
    lanes: Lanes,
    /// The ranges in `symbols` of the words that cannot go in a lane.
    long: Vec<Range<usize>>,
    merging: Vec<LongWord>,
    sections: Option<Box<OverlapScratch>>,
    /// For each word, the lookup of it as a whole.
    queries: Vec<Query>,
    words: Vec<PendingWord>,
}

/// A word of the batch, until its tokens are emitted.
struct PendingWord {
    placement: Placement,
    /// The token that it is as a whole, if that is looked up.
    whole: Option<u32>,
}

/// Where a word's symbols are merged.
enum Placement {
    /// In the lane with this number.
    InLane(usize),
    /// As the word with this index in [`BpeScratch::long`].
    Long(usize),
    /// Nowhere, since there are fewer than two, or they have been merged in sections.
    Done(Range<usize>),
}

/// The model at work on one text.
#[derive(Clone, Copy)]
pub struct BpeJob<'a> {
    pub(super) bpe: &'a Bpe,
    pub(super) vocab: &'a Vocab,
    pub(super) adjacency: Option<&'a Adjacency>,
    pub(super) padded: &'a [u8],
    pub(super) banned: Option<&'a dyn Fn(u32) -> bool>,
    pub(super) interrupted: Option<&'a (dyn Fn() -> bool + Sync)>,
}

impl<'a> BpeJob<'a> {
    /// Appends the tokens of each input to `out`.
    pub fn encode<'p: 'a>(
        mut self,
        inputs: &[SpanInput],
        policy: &mut Policy<'p>,
        scratch: &mut BpeScratch,
        out: &mut ModelOutput,
    ) -> Result<()> {
        self.banned = policy.banned;
        self.interrupted = policy.interrupted;
        if inputs.iter().any(|input| input.range().len() > MAX_WORD) {
            return Err(Error::limit("a word that BPE cannot cut", "32 MiB"));
        }
        let job = self;
        let sampler = policy.sampler.as_deref_mut();
        let backend = Backend::chosen();
        match self.bpe.ranks.by_pair() {
            Some(rules) => backend.run(EncodeKernel { job, rules, inputs, sampler, scratch, out }),
            None => backend.run(EncodeKernel {
                job,
                rules: self.by_text(),
                inputs,
                sampler,
                scratch,
                out,
            }),
        }
    }

    #[inline(always)]
    pub(super) fn by_text(&self) -> ByText<'a> {
        self.bpe.ranks.by_text(self.vocab, self.padded, self.bpe.frozen.is_some())
    }

    #[inline(never)]
    pub(super) fn merge_long(
        &self,
        symbols: &mut [Token],
        words: &mut [Range<usize>],
        rules: impl MergeRules,
        sampler: Option<&mut Sampler>,
        scratch: &mut Vec<LongWord>,
    ) -> Result<()> {
        let Self { banned, interrupted, .. } = *self;
        let retries = self.bpe.ranks.retries();
        Backend::chosen().run(MergeLong {
            symbols,
            words,
            scratch,
            rules,
            banned,
            interrupted,
            sampler,
            retries,
        })
    }

    /// Whether the input's bytes could, here or elsewhere, be a fragment of a piece. Fragments are
    /// cut between dense (CJK) characters, so they start or end with one.
    #[inline(always)]
    fn may_be_fragment(&self, input: &SpanInput) -> bool {
        let bytes = &self.padded[input.range()];
        self.adjacency.is_some()
            && bytes.len() >= 3
            && (is_dense(bytes[0]) || is_dense(bytes[bytes.len() - 3]))
    }

    /// The most tokens that an input's `merged` symbols can become. A symbol with no usable token
    /// is taken apart again, at worst into bytes.
    #[inline(always)]
    fn most_tokens(&self, input: &SpanInput, merged: usize) -> usize {
        let are_final = self.vocab.is_byte_level() && !self.bpe.has_irregular_kinds;
        1 + if are_final { merged } else { merged.max(input.range().len()) }
    }

    /// Emits a word's merged symbols, or instead `whole`: the token that spells the word, if the
    /// model looks words up before it merges.
    #[inline(always)]
    fn finish_word<'s>(
        &self,
        input: &SpanInput,
        symbols: impl Iterator<Item = &'s Token>,
        whole: Option<u32>,
        out: &mut ModelOutput,
    ) -> Result<()> {
        let first = out.tokens.len();
        self.emit(symbols, &mut out.tokens)?;
        let mut is_reusable = true;
        if let Some(id) = whole {
            // Some vocabularies hold tokens that their merges never reach. A whole piece becomes
            // such a token and a fragment does not, so the result is not reusable.
            let merged = out.tokens.len() - first;
            is_reusable = merged == 0 || merged == 1 && out.tokens[first].id == id;
            if merged == 0 || input.is_whole_piece {
                out.tokens.truncate(first);
                out.tokens.push(Token { id, start: input.start, end: input.end });
            }
        }
        out.close(is_reusable);
        Ok(())
    }

    #[inline(always)]
    pub(super) fn bans(&self, id: u32) -> bool {
        self.banned.is_some_and(|banned| banned(id))
    }
}

/// The loop over batches of words, compiled for each vector back end and kind of rules.
struct EncodeKernel<'a, 'b, R> {
    job: BpeJob<'a>,
    rules: R,
    inputs: &'b [SpanInput],
    sampler: Option<&'b mut Sampler>,
    scratch: &'b mut BpeScratch,
    out: &'b mut ModelOutput,
}

impl<R: MergeRules> simd::Kernel for EncodeKernel<'_, '_, R> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Vector>(self) -> Result<()> {
        let Self { job, rules, inputs, mut sampler, scratch, out } = self;
        let BpeScratch { symbols, lanes, long, merging, sections, queries, words } = scratch;
        let index = (job.bpe.options.ignore_merges && sampler.is_none()).then(|| job.vocab.index());
        let has_no_policy = job.banned.is_none() && sampler.is_none();
        let shortcuts = job.bpe.shortcuts.as_ref().filter(|_| has_no_policy);
        for inputs in inputs.chunks(LANES) {
            symbols.clear();
            lanes.clear();
            long.clear();
            queries.clear();
            words.clear();
            // All lookups start before any is read, so that their cache misses overlap.
            if let Some(index) = index {
                queries
                    .extend(inputs.iter().map(|input| index.ask(job.padded, input.range(), true)));
            }
            for (i, input) in inputs.iter().enumerate() {
                let whole = index.and_then(|index| index.answer(&queries[i], job.padded).value());
                let whole = whole.filter(|&id| !job.bans(id));
                let first = symbols.len();
                let mut pair_ranks = None;
                if whole.is_none() || job.may_be_fragment(input) {
                    // A symbol for each byte, one that ends the word, and the lanes' padding.
                    reserve(symbols, input.range().len() + 1 + LANE)?;
                    pair_ranks =
                        job.first_symbols::<B>(rules, input.range(), shortcuts, symbols)?;
                }
                // The rank of two single bytes comes from a small table.
                let known = |left: &Token, right: &Token| pair_ranks?.rank(job.padded, left, right);
                let placement = match symbols.len() - first {
                    count @ (0 | 1) => Placement::Done(first..first + count),
                    2..=LANE if has_no_policy => {
                        Placement::InLane(lanes.add(symbols, first..symbols.len(), rules, known))
                    }
                    _ => {
                        let mut is_merged = false;
                        if let Some(shortcuts) = pair_ranks
                            && overlap::suits(&symbols[first..])
                        {
                            let scratch = sections.get_or_insert_default();
                            let word = MergeSections {
                                job: &job,
                                rules,
                                shortcuts,
                                symbols,
                                first,
                                scratch,
                            };
                            is_merged = word.try_merge()?;
                        }
                        if is_merged {
                            Placement::Done(first..symbols.len())
                        } else {
                            long.push(first..symbols.len());
                            Placement::Long(long.len() - 1)
                        }
                    }
                };
                words.push(PendingWord { placement, whole });
            }
            // The last word too must have a whole lane of symbols after its start.
            symbols.extend([Token::default(); LANE]);
            lanes.merge::<B>(symbols, rules);
            if !long.is_empty() {
                job.merge_long(symbols, long, rules, sampler.as_deref_mut(), merging)?;
            }
            for (input, word) in inputs.iter().zip(&*words) {
                let range = match &word.placement {
                    Placement::InLane(lane) => {
                        reserve(&mut out.tokens, job.most_tokens(input, LANE))?;
                        job.finish_word(
                            input,
                            lanes.remaining(*lane).map(|at| &symbols[at]),
                            word.whole,
                            out,
                        )?;
                        continue;
                    }
                    Placement::Long(nth) => &long[*nth],
                    Placement::Done(range) => range,
                };
                reserve(&mut out.tokens, job.most_tokens(input, range.len()))?;
                job.finish_word(input, symbols[range.clone()].iter(), word.whole, out)?;
            }
        }
        Ok(())
    }
}
