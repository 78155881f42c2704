//! Added tokens that the model cannot do without.
//!
//! A folder may name `!` as its padding, which makes that token special. It is still the only way
//! to write an exclamation mark, so text must go on yielding it.

use foldhash::{HashMap, HashSet};

use crate::spec::{ModelSpec, Spec};
use crate::text::byte_spelling::fallback_byte;
use crate::vocab::TokenKind;

/// The added tokens that are the model's only spelling of a byte or of one of its characters.
///
/// A character that no other token holds is not one of the model's: it was put in the vocabulary to
/// be a control token, and in text it is unknown like any other.
pub fn indispensable_tokens(spec: &Spec) -> HashSet<u32> {
    let Spec { vocab, model, .. } = spec;
    let (prefix, suffix) = match model {
        ModelSpec::Bpe(model) => (model.prefix.as_bytes(), model.suffix.as_bytes()),
        ModelSpec::WordPiece(model) => (model.prefix.as_bytes(), &[][..]),
        _ => Default::default(),
    };
    let mut needed = HashSet::default();
    // Added tokens of one character, by that character. Each is needed if another token holds it.
    let mut characters = HashMap::<char, Vec<u32>>::default();
    for id in spec.added.iter().map(|token| token.id) {
        let Some(token) = vocab.get(id).filter(|_| vocab.kind(id) != Some(TokenKind::Control))
        else {
            continue;
        };
        let bare = token.strip_prefix(prefix).unwrap_or(token);
        let bare = bare.strip_suffix(suffix).unwrap_or(bare);
        let character = str::from_utf8(bare).ok().and_then(|bare| bare.parse::<char>().ok());
        if vocab.is_byte_level() {
            needed.extend((bare.len() == 1).then_some(id));
        } else if model.byte_fallback() {
            // The bytes of the mark that stands for a space would not decode to a space.
            needed.extend((fallback_byte(token).is_some() || character == Some('▁')).then_some(id));
        } else if let Some(character) = character {
            characters.entry(character).or_default().push(id);
        }
    }
    // With no UNK to stand for them, or a model of whole words, all are needed.
    if model.unk().is_none() || matches!(model, ModelSpec::WordLevel { .. }) {
        needed.extend(characters.drain().flat_map(|(_, ids)| ids));
    }
    if !characters.is_empty() {
        let added: HashSet<u32> = spec.added.iter().map(|token| token.id).collect();
        let others = vocab.iter().filter(|(id, ..)| !added.contains(id));
        for text in others.filter_map(|(_, token, _)| str::from_utf8(token).ok()) {
            needed.extend(text.chars().filter_map(|c| characters.remove(&c)).flatten());
        }
    }
    needed
}
