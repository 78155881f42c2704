//! What a caller asks of a trainer, and how it follows the run.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use super::Measure;
use crate::base::parallel::Control;
use crate::engine::Tokenizer;

/// The kind of tokenizer to learn.
pub enum TrainAlgorithm {
    /// BPE over bytes, as in GPT-2.
    Bpe,
    /// BPE over characters, with an end-of-word symbol.
    ClassicBpe,
    /// BERT's kind of vocabulary, with the score by which its merges are chosen.
    WordPiece(Measure),
    /// A Unigram language model.
    Unigram {
        /// Rare characters are spelled with `<0xNN>` tokens, and need none of their own.
        byte_fallback: bool,
    },
    /// More merges for an existing BPE tokenizer.
    Extend(Arc<Tokenizer>),
}

impl TrainAlgorithm {
    pub(super) fn is_byte_level(&self) -> bool {
        match self {
            Self::Extend(base) => base.spec().vocab.is_byte_level(),
            algorithm => matches!(algorithm, Self::Bpe),
        }
    }
}

/// What to learn.
pub struct TrainOptions {
    pub algorithm: TrainAlgorithm,
    /// All the tokens, special ones included; for `Extend`, the new ones.
    pub vocab_size: usize,
    /// A name or a regex. `None` makes each text one word.
    pub split: Option<String>,
    /// Distinct tokens, in the order of their ids, each with the roles that it has.
    pub specials: Vec<(String, Vec<String>)>,
    /// What one occurrence in a source of weight 1 adds to a word's count. Counts are integers, so
    /// a unit above 1 is what allows fractional weights.
    pub unit: u64,
    /// The lowest count that a merged pair or a Unigram seed may have. By default a pair may have
    /// any, and a seed needs two occurrences.
    pub min_count: Option<u64>,
    /// In bytes for a byte-level vocabulary, and otherwise in characters.
    pub max_token_length: Option<usize>,
}

/// The threads and interruption of a run, and where it reports its progress.
#[derive(Clone, Copy)]
pub struct TrainControl<'a> {
    pub control: Control<'a>,
    /// The bytes read while counting words, and then the steps done while learning.
    pub done: &'a AtomicU64,
    /// The steps that learning will take.
    pub total: &'a AtomicU64,
}
