//! What goes into a call to a model, and what comes out.

use std::ops::Range;

use super::bpe::BpeScratch;
use super::unigram::UnigramScratch;
use crate::Error;
use crate::vocab::Vocab;

/// A token, and the bytes that it covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Token {
    pub id: u32,
    pub start: u32,
    pub end: u32,
}

/// What a call asks of the model beyond its usual answer.
#[derive(Default)]
pub struct Policy<'a> {
    /// Tokens to treat as if the vocabulary lacked them.
    pub banned: Option<&'a dyn Fn(u32) -> bool>,
    pub sampler: Option<&'a mut Sampler>,
    /// Asked now and then, during a very long word, whether to give up.
    pub interrupted: Option<&'a (dyn Fn() -> bool + Sync)>,
}

/// Random segmentation.
#[derive(Clone, Debug)]
pub struct Sampler {
    /// BPE: the chance of dropping a merge. Unigram: the power that probabilities are raised to.
    pub alpha: f64,
    pub rng: fastrand::Rng,
}

/// Buffers that a caller keeps between calls, so that the model need not allocate.
#[derive(Default)]
pub struct ModelScratch {
    pub(super) bpe: BpeScratch,
    pub(super) unigram: UnigramScratch,
    /// The length in bytes of the longest text so far. The buffers, and the output, have grown in
    /// proportion to it.
    pub longest: usize,
}

/// A span to encode: a range of the call's text.
#[derive(Clone, Copy)]
pub struct SpanInput {
    pub start: u32,
    pub end: u32,
    /// False for a fragment of a piece, which must not be looked up as a whole word.
    pub is_whole_piece: bool,
}

impl SpanInput {
    #[inline(always)]
    pub fn range(&self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// The tokens of all inputs of a call.
#[derive(Default)]
pub struct ModelOutput {
    /// Their positions count from the start of the call's text.
    pub tokens: Vec<Token>,
    /// For each input: the index in `tokens` at which its tokens end, and whether they are
    /// *reusable*, which means that its bytes give the same tokens wherever they stand.
    pub ends: Vec<(usize, bool)>,
}

impl ModelOutput {
    /// Ends the tokens of one input.
    #[inline(always)]
    pub(super) fn close(&mut self, is_reusable: bool) {
        self.ends.push((self.tokens.len(), is_reusable));
    }
}

/// What the inputs of one call share.
pub struct ModelCall<'a> {
    pub vocab: &'a Vocab,
    /// The bytes that the inputs are ranges of. Spare bytes after the last make lookups quicker.
    pub text: &'a [u8],
    /// Unigram's running score: before each input on entry, and after the last on return.
    pub score: &'a mut f64,
    pub policy: Policy<'a>,
}

impl Policy<'_> {
    /// Whether the call must avoid `id`. UNK is never banned.
    #[inline(always)]
    pub(super) fn bans(&self, id: u32, unk: Option<u32>) -> bool {
        self.banned.is_some_and(|banned| banned(id)) && Some(id) != unk
    }
}

impl Error {
    #[cold]
    pub(super) fn missing_unk(text: &str) -> Self {
        let text: String = text.chars().take(40).collect();
        Self::Invalid(format!("{text:?} needs the UNK token, which the vocabulary lacks"))
    }
}
