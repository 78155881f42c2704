//! Finding the ids of many tokens by their spelling in a file.

use std::collections::HashMap;

use crate::text::byte_spelling;
use crate::vocab::{TokenKind, Vocab};

/// `Vocab::id_of_spelled` for many tokens, without an allocation or a linear search for each.
pub struct TokenFinder<'a> {
    vocab: &'a Vocab,
    /// The tokens that are not spelled in the byte alphabet, collected when the first is asked for.
    literals: Option<HashMap<&'a [u8], u32>>,
    /// Scratch for the bytes that a token spells.
    bytes: Vec<u8>,
}

impl<'a> TokenFinder<'a> {
    pub fn new(vocab: &'a Vocab) -> Self {
        Self { vocab, literals: None, bytes: Vec::new() }
    }

    /// The id of `token`. `likely` is tried first; to pass it, the vocabulary must hold no token
    /// twice.
    pub fn id(&mut self, token: &str, likely: Option<u32>) -> Option<u32> {
        let vocab = self.vocab;
        let find = |bytes: &[u8]| {
            let fits = |&id: &u32| {
                vocab.get(id) == Some(bytes) && vocab.kind(id) == Some(TokenKind::Normal)
            };
            likely.filter(fits).or_else(|| vocab.id(bytes))
        };
        self.bytes.clear();
        if !vocab.is_byte_level() {
            find(token.as_bytes())
        } else if byte_spelling::unspell(token, &mut self.bytes) {
            find(&self.bytes)
        } else {
            let literals = self.literals.get_or_insert_with(|| {
                let literals = self.vocab.iter().filter(|&(.., kind)| kind == TokenKind::Literal);
                literals.map(|(id, token, _)| (token, id)).collect()
            });
            literals.get(token.as_bytes()).copied()
        }
    }
}
