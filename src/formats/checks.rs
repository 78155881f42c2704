//! Checks that the readers or the writers of several formats make.

use crate::base::memory::check_room;
use crate::spec::{BpeSpec, Merges, ModelSpec, Spec};
use crate::text::byte_spelling::byte_token;
use crate::vocab::Vocab;
use crate::{Error, Result};

/// Refuses a vocabulary that gives a token two ids.
pub fn check_distinct(vocab: &Vocab) -> Result<()> {
    vocab.repeated().map_or(Ok(()), |[first, second]| {
        let token = vocab.spelled(first).unwrap_or_default();
        Err(Error::format("vocabulary", format!("{token:?} has two ids, {first} and {second}")))
    })
}

/// The bytes that have no token of their own. `None` if the model has no tokens for bytes.
pub fn missing_bytes(vocab: &Vocab, byte_fallback: bool) -> Option<Vec<u8>> {
    let missing = |&byte: &u8| match byte_fallback {
        true => vocab.id(byte_token(byte).as_bytes()).is_none(),
        false => vocab.id(&[byte]).is_none(),
    };
    (byte_fallback || vocab.is_byte_level()).then(|| (0..=255).filter(missing).collect())
}

/// Refuses a model whose ids come from a separate list, which only huozi's format can hold.
pub fn refuse_separate_ids(spec: &Spec) -> Result<()> {
    if spec.separate_ids.is_some() {
        refuse!("a SentencePiece model with a separate list of ids");
    }
    Ok(())
}

/// Refuses what neither a rank file nor a SentencePiece model has a place for.
pub fn refuse_extras(spec: &Spec) -> Result<()> {
    refuse_separate_ids(spec)?;
    if let Some(id) = spec.template.ids().next() {
        refuse!("a template, which here adds {:?}", spec.name_of(id));
    } else if let Some(token) = spec.added.iter().find(|token| !token.special) {
        refuse!("the added token {:?}, which is not special", token.content);
    } else if let Some(token) = spec.added.iter().find(|token| token.has_edge_options()) {
        refuse!("lstrip, rstrip or single_word, which {:?} has", token.content);
    }
    Ok(())
}

/// Fails unless there is memory to write the steps and added tokens of `spec` as JSON.
///
/// serde aborts when memory runs out, so writers ask first.
pub fn check_room_for_header(spec: &Spec) -> Result<()> {
    /// The JSON objects that describe one added token.
    const PER_TOKEN: usize = 2048;
    /// A text is copied into a JSON value, escaped, and appended to a buffer that doubles.
    const COPIES: usize = 8;
    let tokens = spec.added.iter().map(|token| token.content.len());
    let templates = spec.metadata.chat_templates.values().map(String::len);
    let text: usize = tokens.chain(templates).sum();
    check_room(text.saturating_mul(COPIES).saturating_add(spec.added.len() * PER_TOKEN))
}

/// Fails unless there is memory to convert the tokens and merges of `spec` for another library.
pub fn check_room_for_export(spec: &Spec) -> Result<()> {
    /// The strings, list entries and hash table slots of one token or merge.
    const PER_ENTRY: usize = 256;
    /// Spelling a byte may double it, and the text is copied several times on its way to the file.
    const COPIES: usize = 16;
    let mut entries = spec.id_bound() as usize;
    let mut text: usize = spec.vocab.iter().map(|(_, token, _)| token.len()).sum();
    match &spec.model {
        ModelSpec::Bpe(BpeSpec { merges: Merges::Listed(merges), .. }) => {
            let merged = merges.iter().filter_map(|&[.., merged]| spec.vocab.get(merged));
            entries += merges.len();
            text += merged.map(<[u8]>::len).sum::<usize>();
        }
        // Its ranks or scores imply at most one merge for each token.
        ModelSpec::Bpe(_) => {
            entries *= 2;
            text *= 2;
        }
        _ => {}
    }
    check_room(text.saturating_mul(COPIES).saturating_add(entries.saturating_mul(PER_ENTRY)))?;
    check_room_for_header(spec)
}
