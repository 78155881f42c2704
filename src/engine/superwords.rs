//! Superword vocabularies, whose pieces are whole clauses that the cache never meets twice.
//!
//! Their early merges stay inside words. So a clause that misses the cache goes through a second
//! tokenizer, which has those merges alone: it cuts the clause into words, and has a cache of its
//! own. The late merges then run over its tokens. See [`LateMerges`] for why that is exact.

use super::call::EncodeCall;
use super::encode_loop::EncodeLoop;
use super::{Options, Tokenizer};
use crate::Result;
use crate::base::memory;
use crate::pipeline::model::{LateMerges, LateScratch, SpanInput};
use crate::spec::{ModelSpec, PreTokenizerSpec, Spec};
use crate::text::Text;

/// Misses are clauses if they have this many bytes on average.
const CLAUSE: usize = 24;
/// A thread asks for the tables once it has missed this many bytes of clauses. So short jobs, and
/// vocabularies of words, never pay for them.
const WORTH_THE_TABLES: usize = 32 << 10;
/// A longer clause, in bytes, is not marked as reusable: it would only fill the cache.
const LONGEST_CACHED: usize = 64;
/// More bytes than this go to the model itself, which has the limit on a word's length.
const MOST_BYTES: usize = 16 << 20;

/// A superword vocabulary, in its two stages.
pub struct Superwords {
    early: Tokenizer,
    late: LateMerges,
}

impl Superwords {
    /// `None` unless `spec` has such a vocabulary.
    #[cold]
    fn new(spec: &Spec) -> Option<Box<Self>> {
        let ModelSpec::Bpe(bpe) = &spec.model else {
            return None;
        };
        let (mut early, late) = LateMerges::split(&spec.vocab, bpe)?;
        early.pre_tokenizers =
            vec![PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex: false }];
        Some(Box::new(Self { early: Tokenizer::new(early).ok()?, late }))
    }
}

/// One thread's cache of words, and its buffers.
#[derive(Default)]
pub struct ClauseEncoder {
    /// How many bytes of clauses have missed the cache, up to [`WORTH_THE_TABLES`].
    missed: usize,
    stages: Option<Box<StageScratch>>,
}

#[derive(Default)]
struct StageScratch {
    early: EncodeLoop,
    early_ids: Vec<u32>,
    early_ends: Vec<usize>,
    late: LateScratch,
}

impl ClauseEncoder {
    /// The two stages, if the vocabulary has them and they are worth using on these misses.
    #[inline(always)]
    pub fn stages<'a>(
        &mut self,
        tokenizer: &'a Tokenizer,
        bytes: usize,
        spans: usize,
    ) -> Option<&'a Superwords> {
        if bytes < CLAUSE * spans || bytes > MOST_BYTES {
            return None;
        }
        self.missed = WORTH_THE_TABLES.min(self.missed + bytes);
        let superwords = match self.missed < WORTH_THE_TABLES {
            true => tokenizer.superwords.get()?,
            false => tokenizer.superwords.get_or_init(|| Superwords::new(&tokenizer.spec)),
        };
        superwords.as_deref()
    }

    /// Appends the ids of each input to `ids`. `ends` becomes as in `ModelOutput`, and counts from
    /// the first new id.
    #[inline(never)]
    pub fn encode(
        &mut self,
        call: EncodeCall,
        superwords: &Superwords,
        (text, inputs): (&[u8], &[SpanInput]),
        ids: &mut Vec<u32>,
        ends: &mut Vec<(usize, bool)>,
    ) -> Result<()> {
        let StageScratch { early, early_ids, early_ends, late } =
            &mut **self.stages.get_or_insert_default();
        let clauses = inputs.iter().map(|input| Text::Bytes(&text[input.range()]));
        let options = &Options::default();
        let early_call = EncodeCall {
            tokenizer: &superwords.early,
            options,
            interrupted: call.interrupted,
            counted_to: None,
            gap: None,
        };
        early_ids.clear();
        early.encode_rows(early_call, &clauses.collect::<Vec<_>>(), early_ids, early_ends)?;
        early.free_buffers();
        let pipeline = call.tokenizer.pipeline().expect("superwords are a pipeline's");
        let first = ids.len();
        memory::reserve(ids, early_ids.len())?;
        ends.clear();
        superwords.late.merge(
            &pipeline.model,
            (early_ids, early_ends),
            call.interrupted,
            late,
            ids,
            |end| ends.push((end - first, inputs[ends.len()].range().len() <= LONGEST_CACHED)),
        )
    }
}
