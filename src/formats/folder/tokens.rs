//! The tokens that a folder lists with their ids: `added_tokens_decoder`, or else
//! `added_tokens.json`.

use std::collections::{HashMap, HashSet};

use super::{ADDED_TOKENS, FolderConfig};
use crate::Result;
use crate::formats::Format;
use crate::formats::json::JsonNode;
use crate::formats::tokenizer_json::read_added_token;
use crate::spec::{AddedToken, NormalizerSpec, Spec, TokenFinder};
use crate::vocab::TokenKind;

/// Adds the tokens that the folder lists. `format` is that of its vocabulary.
pub fn add_listed(spec: &mut Spec, folder: &FolderConfig, format: Format) -> Result<()> {
    let mut tokens = listed(folder)?;
    if format == Format::TokenizerJson {
        return add_to_tokenizer_json(spec, folder, tokens);
    }
    // A SentencePiece model matches its own unknown and user-defined pieces. As added tokens they
    // would only be slower, unless the text after them starts anew.
    let known: HashMap<_, _> = spec.added.iter().map(|token| (&*token.content, token.id)).collect();
    let restarts = folder.family_name().is_some()
        && matches!(spec.normalizers.last(), Some(NormalizerSpec::SentencePiece(step)) if step.edits_ends());
    tokens.retain(|token| match spec.vocab.kind(token.id) {
        Some(TokenKind::Unknown) => known.contains_key(&*token.content),
        Some(TokenKind::UserDefined) => token.special || token.has_edge_options() || restarts,
        _ => true,
    });
    for AddedToken { content, id, .. } in &tokens {
        if known.get(&**content).is_some_and(|first| first != id) {
            return Err(folder.node().error(format!("{content:?} is given a second id, {id}")));
        }
    }
    spec.add_with_own_ids(tokens)
}

/// The listed tokens, in the order of their ids.
fn listed(folder: &FolderConfig) -> Result<Vec<AddedToken>> {
    let mut tokens = Vec::new();
    if folder.has_token_table() {
        for (id, token) in folder.node().at("added_tokens_decoder").fields() {
            let id = id.parse().map_err(|_| token.error("the key must be an id"))?;
            tokens.push(AddedToken { id, inline: false, ..read_added_token(&token)? });
        }
    } else {
        for (content, id) in JsonNode::new(&folder.added_tokens, ADDED_TOKENS).fields() {
            let token = AddedToken::special(content, id.read()?);
            tokens.push(AddedToken { special: false, normalized: true, ..token });
        }
    }
    tokens.sort_by_key(|token| token.id);
    Ok(tokens)
}

/// The file's ids stand, and the table's flags. A token that the file lacks gets the id that it
/// claims if that is free, and otherwise the next, as tokenizers would give it.
fn add_to_tokenizer_json(
    spec: &mut Spec,
    folder: &FolderConfig,
    tokens: Vec<AddedToken>,
) -> Result<()> {
    let places: HashMap<_, _> =
        spec.added.iter().map(|token| token.content.clone()).zip(0..).collect();
    let names: HashMap<_, _> =
        spec.added.iter().map(|token| (token.id, token.content.clone())).collect();
    let mut new = Vec::new();
    for token in tokens {
        match (places.get(&token.content), names.get(&token.id)) {
            (Some(&place), _) if folder.has_token_table() => {
                let old: &mut AddedToken = &mut spec.added[place];
                *old = AddedToken { id: old.id, ..token };
            }
            (Some(_), _) => {}
            // The two files describe one token, for the maker's code and for tokenizers.
            (None, Some(name)) if folder.has_own_code() => respell(spec, &token.content, name),
            // Without a table, transformers lets the file's token replace the other.
            (None, Some(_)) if !folder.has_token_table() => {}
            (None, _) => new.push(token),
        }
    }
    let mut finder = TokenFinder::new(&spec.vocab);
    let mut claimed = HashSet::new();
    let can_have_its_id = |token: &AddedToken| match finder.id(&token.content, None) {
        Some(id) => id == token.id,
        None => {
            spec.vocab.get(token.id).is_none()
                && !names.contains_key(&token.id)
                && claimed.insert(token.id)
        }
    };
    // Only the slow classes read the ids, and the generic class has no slow variant.
    if !folder.names_generic_class() && new.iter().all(can_have_its_id) {
        spec.add_with_own_ids(new)
    } else {
        spec.add_numbering_from(new, spec.id_bound())
    }
}

/// Makes the chat templates write `name` where they write `alias`, unless that is inside a word.
fn respell(spec: &mut Spec, alias: &str, name: &str) {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    for source in spec.metadata.chat_templates.values_mut().filter(|_| !alias.is_empty()) {
        let mut result = String::new();
        let mut copied = 0;
        for (start, _) in source.match_indices(alias) {
            let end = start + alias.len();
            let joined_before =
                alias.starts_with(is_letter) && source[..start].ends_with(is_letter);
            let joined_after = alias.ends_with(is_letter) && source[end..].starts_with(is_letter);
            if !joined_before && !joined_after {
                result.extend([&source[copied..start], name]);
                copied = end;
            }
        }
        *source = result + &source[copied..];
    }
}
