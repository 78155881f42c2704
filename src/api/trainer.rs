//! Learning a vocabulary from texts.

use std::num::NonZeroUsize;
use std::sync::atomic::AtomicU64;

use super::loading::Spec;
use super::options::control;
use super::text::Text;
use super::tokenizer::Tokenizer;
use crate::train::{self, Measure, TrainAlgorithm, TrainControl, TrainOptions, WordCounts};
use crate::{Error, Result};

/// The kind of tokenizer to learn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Algorithm {
    /// Byte-level BPE, as in GPT-2 and Llama 3. It loses no text.
    Bpe,
    /// BPE over the characters of words, with `<unk>` for others.
    ClassicBpe,
    /// WordPiece, as in BERT, with `[UNK]`.
    WordPiece,
    /// Unigram, with byte fallback and `<unk>`.
    Unigram,
}

/// Learns a tokenizer, with the defaults of Python's `huozi.train`.
///
/// ```
/// use huozi::training::{Algorithm, Trainer};
///
/// let tokenizer = Trainer::new(Algorithm::Bpe, 300).train(["tea for two", "two for tea"])?;
/// assert_eq!(tokenizer.count("tea for tea", &Default::default())?, 3);
/// # Ok::<(), huozi::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Trainer {
    algorithm: Algorithm,
    vocab_size: usize,
    special_tokens: Vec<String>,
    threads: Option<NonZeroUsize>,
}

impl Trainer {
    /// A trainer for `vocab_size` tokens, special ones included. A small corpus yields fewer.
    pub fn new(algorithm: Algorithm, vocab_size: usize) -> Self {
        Self { algorithm, vocab_size, special_tokens: Vec::new(), threads: None }
    }

    /// Adds a special token. Their ids follow the order of these calls.
    pub fn special_token(mut self, token: impl Into<String>) -> Self {
        self.special_tokens.push(token.into());
        self
    }

    /// The most threads to use. The result does not depend on their number.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// Learns from `texts`.
    pub fn train<'a>(&self, texts: impl IntoIterator<Item: Into<Text<'a>>>) -> Result<Tokenizer> {
        let trainer = train::Trainer::new(self.options()?)?;
        let progress = &AtomicU64::new(0);
        let job = TrainControl { control: control(self.threads)?, done: progress, total: progress };
        let each_once: Vec<_> = texts.into_iter().map(|text| (text.into().inner(), 1)).collect();
        let mut words = WordCounts::new(None);
        words.add_texts(&trainer.splitter()?, &each_once, 1, job)?;
        Tokenizer::new(Spec(trainer.train(words, job)?))
    }

    fn options(&self) -> Result<TrainOptions> {
        let (algorithm, unk) = match self.algorithm {
            Algorithm::Bpe => (TrainAlgorithm::Bpe, None),
            Algorithm::ClassicBpe => (TrainAlgorithm::ClassicBpe, Some("<unk>")),
            Algorithm::WordPiece => (TrainAlgorithm::WordPiece(Measure::Gain), Some("[UNK]")),
            Algorithm::Unigram => (TrainAlgorithm::Unigram { byte_fallback: true }, Some("<unk>")),
        };
        let given = self.special_tokens.iter().map(String::as_str);
        let mut seen = foldhash::HashSet::default();
        if let Some(token) = given.clone().find(|&token| token.is_empty() || !seen.insert(token)) {
            return Err(Error::Invalid(format!(
                "the special token {token:?} is empty or repeated"
            )));
        }
        let with_roles = |token: &str| {
            let roles = if Some(token) == unk { vec!["unk".into()] } else { Vec::new() };
            (token.into(), roles)
        };
        let missing_unk = unk.filter(|unk| !seen.contains(unk));
        Ok(TrainOptions {
            algorithm,
            vocab_size: self.vocab_size,
            split: Some("default".into()),
            specials: missing_unk.into_iter().chain(given).map(with_roles).collect(),
            unit: 1,
            min_count: None,
            max_token_length: None,
        })
    }
}
