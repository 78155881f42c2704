//! WordPiece.

use super::{Policy, Token};
use crate::vocab::Vocab;
use crate::{Result, spec};

pub struct WordPiece;

impl WordPiece {
    pub fn new(_vocab: &Vocab, _spec: &spec::WordPiece) -> Result<Self> {
        Ok(Self)
    }

    /// Appends the tokens of `piece`.
    pub fn encode(&self, _piece: &str, _policy: &Policy, _out: &mut Vec<Token>) -> Result<()> {
        Ok(())
    }
}
