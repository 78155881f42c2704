//! What a caller can ask of an encoding.

use std::num::NonZeroUsize;

use crate::base::parallel::Control;
use crate::base::threads;
use crate::{Error, Result, engine};

/// How to encode. The default adds the template's tokens, and lets no text spell a special token.
///
/// ```
/// use huozi::{Options, Special};
///
/// let options = Options::default().special(Special::Parse).max_length(512);
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    add_special_tokens: bool,
    special: Special,
    max_length: Option<usize>,
    sampling: Option<engine::Sampling>,
    threads: Option<NonZeroUsize>,
}

/// What becomes of a text that spells a special token, such as `<|endoftext|>`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Special {
    /// The spelling is ordinary text, so that a user's input cannot forge the token.
    #[default]
    Text,
    /// The spelling becomes the token. This suits a prompt that the program itself has rendered.
    Parse,
    /// The call fails with [`Error::SpecialToken`].
    Raise,
    /// These spellings become their tokens, and the others are ordinary text. A name that is no
    /// special token is an error.
    Only(Vec<String>),
}

impl Default for Options {
    fn default() -> Self {
        Self {
            add_special_tokens: true,
            special: Special::Text,
            max_length: None,
            sampling: None,
            threads: None,
        }
    }
}

impl Options {
    /// Whether the template's tokens, such as `[CLS]` and `[SEP]`, go around the text's.
    pub fn add_special_tokens(self, add_special_tokens: bool) -> Self {
        Self { add_special_tokens, ..self }
    }

    /// Which special tokens the text may spell.
    pub fn special(self, special: Special) -> Self {
        Self { special, ..self }
    }

    /// Keeps the first tokens, so that there are at most this many with the template's. The rest of
    /// a long text is not encoded.
    pub fn max_length(self, max_length: usize) -> Self {
        Self { max_length: Some(max_length), ..self }
    }

    /// Picks a random segmentation in place of the best one. For BPE, `alpha` is the chance of
    /// dropping a merge; for Unigram, it is the power that probabilities are raised to.
    pub fn sample(self, alpha: f64, seed: u64) -> Self {
        Self { sampling: Some(engine::Sampling { alpha, seed }), ..self }
    }

    /// The most threads for a batch. By default it may use every core. The environment variable
    /// `HUOZI_THREADS` caps both.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    /// These options as the engine takes them, with special tokens looked up in `tokenizer`.
    #[inline]
    pub(super) fn resolve(&self, tokenizer: &engine::Tokenizer) -> Result<engine::Options> {
        let special = match &self.special {
            Special::Text => engine::Special::Text,
            Special::Parse => engine::Special::Parse,
            Special::Raise => engine::Special::Raise,
            Special::Only(names) => only(tokenizer, names)?,
        };
        Ok(engine::Options {
            add_special_tokens: self.add_special_tokens,
            special,
            max_length: self.max_length,
            sampling: self.sampling,
        })
    }

    pub(super) fn control(&self) -> Result<Control<'static>> {
        control(self.threads)
    }
}

/// The control of a job that nothing interrupts.
pub(super) fn control(threads: Option<NonZeroUsize>) -> Result<Control<'static>> {
    let threads = threads::allowed(threads.map(NonZeroUsize::get))?;
    Ok(Control { threads, interrupted: &|| false })
}

fn only(tokenizer: &engine::Tokenizer, names: &[String]) -> Result<engine::Special> {
    let with_id = |name: &String| match tokenizer.added_by_content(name) {
        Some(token) if token.special => Ok((token.id, name.clone())),
        _ => Err(Error::Invalid(format!("{name:?} is not a special token"))),
    };
    let mut tokens = names.iter().map(with_id).collect::<Result<Vec<_>>>()?;
    tokens.sort_unstable();
    Ok(engine::Special::Only(tokens))
}
