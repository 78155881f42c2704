//! The options of an encoding call, and what follows from them for a given tokenizer.

use super::{Part, Special, Tokenizer};
use crate::pipeline::model::Sampler;
use crate::spec::ModelSpec;
use crate::{Error, Result};

/// How a text is encoded.
#[derive(Clone, Debug)]
pub struct Options {
    /// Put the template's tokens, such as `[CLS]` and `[SEP]`, around the text's.
    pub add_special_tokens: bool,
    /// Which special tokens the text may spell.
    pub special: Special,
    /// Keep the first tokens, so that there are at most this many with the template's.
    pub max_length: Option<usize>,
    /// Segment at random, as for subword regularization.
    pub sampling: Option<Sampling>,
}

impl Default for Options {
    fn default() -> Self {
        Self { add_special_tokens: true, special: Special::Text, max_length: None, sampling: None }
    }
}

impl Options {
    /// How many tokens `max_length` leaves room for beside this many of a template's.
    #[inline(always)]
    pub(crate) fn room(&self, template_len: usize) -> Result<usize> {
        let max_length = self.max_length.unwrap_or(usize::MAX);
        max_length.checked_sub(template_len).ok_or_else(|| {
            Error::Invalid(format!(
                "max_length={max_length} is less than the template's {template_len} special tokens"
            ))
        })
    }
}

/// A random segmentation in place of the best one.
#[derive(Clone, Copy, Debug)]
pub struct Sampling {
    /// BPE: the chance of dropping a merge. Unigram: the power that probabilities are raised to.
    pub alpha: f64,
    /// The same seed and text give the same ids.
    pub seed: u64,
}

impl Tokenizer {
    /// The ids that go before and after a text under `options`.
    #[inline(always)]
    pub fn frame(&self, options: &Options) -> [&[u32]; 2] {
        self.frame.each_ref().map(|ids| if options.add_special_tokens { &ids[..] } else { &[] })
    }

    /// The template's ids for a part: those before if it starts its text, and after if it ends it.
    #[inline(always)]
    pub(super) fn frame_of(&self, part: Part, options: &Options) -> [&[u32]; 2] {
        let [before, after] = self.frame(options);
        [
            if part.edges.start.starts_segment() { before } else { &[] },
            if part.edges.open_end { &[] } else { after },
        ]
    }

    /// How many ids the template adds to a text under `options`.
    #[inline(always)]
    pub fn template_len(&self, options: &Options) -> usize {
        let [before, after] = self.frame(options);
        before.len() + after.len()
    }

    /// How many of the text's own tokens `options.max_length` leaves room for.
    #[inline(always)]
    pub(super) fn room(&self, options: &Options) -> Result<usize> {
        options.room(self.template_len(options))
    }

    /// The random generator for `Sampling`, if this model can sample with that `alpha`.
    pub(super) fn sampler(&self, Sampling { alpha, seed }: Sampling) -> Result<Sampler> {
        let problem = match self.spec.model {
            ModelSpec::Bpe(_) if !(0.0..=1.0).contains(&alpha) => {
                "for BPE, sample is a probability"
            }
            ModelSpec::Unigram(_) if !(0.0..=f64::MAX).contains(&alpha) => {
                "sample must be finite and not negative"
            }
            ModelSpec::Bpe(_) | ModelSpec::Unigram(_) => {
                return Ok(Sampler { alpha, rng: fastrand::Rng::with_seed(seed) });
            }
            _ => "only BPE and Unigram can sample",
        };
        Err(Error::Invalid(format!("sample={alpha}: {problem}")))
    }
}
