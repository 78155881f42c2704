//! Unigram.

use super::{Policy, Token};
use crate::vocab::Vocab;
use crate::{Result, spec};

pub struct Unigram;

#[derive(Default)]
pub struct Scratch;

impl Unigram {
    pub fn new(_vocab: &Vocab, _spec: &spec::Unigram) -> Result<Self> {
        Ok(Self)
    }

    /// Appends the tokens of `text`, which is a piece or a stretch of one that no token crosses.
    ///
    /// `score` is the reference's running sum: at the start of `text` on entry, and at its end on
    /// return. True if the answer is the same for any such sum, so that it may be cached.
    pub fn encode(
        &self,
        _text: &str,
        _score: &mut f64,
        _policy: &mut Policy,
        _scratch: &mut Scratch,
        _out: &mut Vec<Token>,
    ) -> Result<bool> {
        Ok(true)
    }
}
