//! Added tokens, and the ids that they get.

use std::collections::{HashMap, HashSet};

use super::node::Node;
use super::tables::Names;
use crate::spec::{AddedToken, BpeSpec, Merges, ModelSpec, NormalizerSpec, UnigramSpec};
use crate::text::byte_spelling::fallback_byte;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result, Spec};

pub fn special(content: impl Into<String>, id: u32) -> AddedToken {
    AddedToken { content: content.into(), id, special: true, ..AddedToken::default() }
}

pub fn read(node: &Node) -> Result<AddedToken> {
    let special = node.get_or("special", false)? || node.get_or("control", false)?;
    Ok(AddedToken {
        content: node.get("content")?,
        id: node.get_or("id", 0)?,
        special,
        normalized: node.get_or("normalized", !special)?,
        lstrip: node.get_or("lstrip", false)?,
        rstrip: node.get_or("rstrip", false)?,
        single_word: node.get_or("single_word", false)?,
        inline: node.get_or("inline", false)?,
    })
}

pub fn read_list(node: Node) -> Result<Vec<AddedToken>> {
    match node.present() {
        Some(list) => list.items()?.iter().map(read).collect(),
        None => Ok(Vec::new()),
    }
}

/// Finds the ids of many tokens, added or the model's.
fn finder(spec: &Spec) -> impl FnMut(&str) -> Option<u32> {
    let mut names = Names::new(&spec.vocab);
    let added: HashMap<_, _> = spec.added.iter().map(|token| (&*token.content, token.id)).collect();
    move |token| added.get(token).copied().or_else(|| names.id(token, None))
}

/// Records the roles of those tokens that exist.
pub fn give_roles(spec: &mut Spec, roles: Vec<(&str, String)>) {
    let mut id_of = finder(spec);
    let found =
        roles.into_iter().filter_map(move |(role, token)| Some((role.into(), id_of(&token)?)));
    let found = Vec::from_iter(found);
    spec.metadata.roles.extend(found);
}

/// Adds tokens, asking `choose` for the id of each, given the id that its text has in the
/// vocabulary. One that was added before keeps its id and takes the new options.
fn add(
    spec: &mut Spec,
    tokens: Vec<AddedToken>,
    mut choose: impl FnMut(&AddedToken, Option<u32>, &Vocab) -> u32,
) -> Result<()> {
    let mut names = Names::new(&spec.vocab);
    let contents = spec.added.iter().map(|token| token.content.clone());
    let mut places: HashMap<String, usize> = contents.zip(0..).collect();
    let mut taken: HashSet<u32> = spec.added.iter().map(|token| token.id).collect();
    // sentencepiece puts control pieces between texts, and any other piece inside one.
    let edits_ends =
        matches!(&spec.normalizers[..], [NormalizerSpec::SentencePiece(step)] if step.edits_ends());
    let inline = |id| edits_ends && spec.vocab.kind(id) != Some(TokenKind::Control);
    for token in tokens.into_iter().filter(|token| !token.content.is_empty()) {
        if let Some(&place) = places.get(&token.content) {
            let old = &mut spec.added[place];
            let special = token.special || old.special;
            *old = AddedToken { id: old.id, special, inline: inline(old.id), ..token };
            continue;
        }
        let known = names.id(&token.content, None);
        let id = choose(&token, known, &spec.vocab);
        if !taken.insert(id) || (known != Some(id) && spec.vocab.get(id).is_some()) {
            let owner = spec.name_of(id);
            let problem = format!("{:?} would get id {id}, which {owner:?} has", token.content);
            return Err(Error::format("added tokens", problem));
        }
        places.insert(token.content.clone(), spec.added.len());
        spec.added.push(AddedToken { id, inline: inline(id), ..token });
    }
    Ok(())
}

/// Adds tokens as tokenizers does, whatever ids they claim: new ones count from `next`.
pub fn number(spec: &mut Spec, tokens: Vec<AddedToken>, next: u32) -> Result<()> {
    let mut free = next..=u32::MAX;
    add(spec, tokens, |_, known, _| known.or_else(|| free.next()).unwrap_or(next))
}

/// Adds tokens with the ids that they claim.
pub fn declare(spec: &mut Spec, tokens: Vec<AddedToken>) -> Result<()> {
    add(spec, tokens, |token, _, _| token.id)
}

pub fn with_tokens(spec: &Spec, tokens: Vec<AddedToken>) -> Result<Spec> {
    if tokens.iter().any(|token| token.content.is_empty()) {
        return Err(Error::Invalid("a token cannot be empty".into()));
    }
    let (mut spec, mut next) = (spec.clone(), spec.id_bound());
    let first_new = spec.added.len();
    add(&mut spec, tokens, |token, known, vocab| {
        // In the byte alphabet "é" spells the byte 0xE9, whose id would not decode to the letter.
        let same = known.filter(|&id| vocab.get(id) == Some(token.content.as_bytes()));
        next += same.is_none() as u32;
        same.unwrap_or(next - 1)
    })?;
    adopt_marked_pieces(&mut spec, first_new)?;
    super::checked(spec)
}

/// Makes user-defined pieces of a SentencePiece model's new tokens that start with `▁`. Added tokens
/// are looked for while spaces are still spaces, so only the model can match these.
fn adopt_marked_pieces(spec: &mut Spec, first_new: usize) -> Result<()> {
    let has_pieces = matches!(
        spec.model,
        ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(_), .. })
            | ModelSpec::Unigram(UnigramSpec { sentencepiece: true, .. })
    );
    let (true, [NormalizerSpec::SentencePiece(step)]) = (has_pieces, &mut spec.normalizers[..])
    else {
        return Ok(());
    };
    let is_piece = |token: &mut AddedToken| {
        let has_options = token.special || token.lstrip || token.rstrip || token.single_word;
        token.content.starts_with('▁') && token.normalized && !has_options
    };
    for token in spec.added.extract_if(first_new.., is_piece) {
        if spec.vocab.get(token.id).is_none() {
            spec.vocab.insert(token.id, token.content.as_bytes(), TokenKind::UserDefined)?;
            step.verbatim.push(token.content);
        }
    }
    let bound = spec.vocab.id_bound() as usize;
    match &mut spec.model {
        ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(scores), .. }) => {
            scores.resize(bound, 0.0)
        }
        ModelSpec::Unigram(model) => model.scores.resize(bound, 0.0),
        _ => {}
    }
    Ok(())
}

/// Removes added tokens and the model's own. The others keep their ids.
pub fn without_tokens(old: &Spec, tokens: &[String]) -> Result<Spec> {
    let (mut id_of, mut gone) = (finder(old), HashSet::new());
    // An added token that shares its id with an ordinary token only stops being matched first.
    let plain = old.added.iter().filter(|token| !token.special);
    let stays: HashSet<u32> = plain.map(|token| token.id).collect();
    for token in tokens {
        let fail = |problem| Error::Invalid(format!("the token {token:?} {problem}"));
        let id = id_of(token).ok_or_else(|| fail("is not in the vocabulary"))?;
        if old.template.ids().any(|used| used == id) || !stays.contains(&id) && is_needed(old, id) {
            return Err(fail("is needed to encode text"));
        }
        gone.insert(id);
    }
    let tokens: HashSet<&String> = tokens.iter().collect();
    let mut spec = old.clone();
    spec.added.retain(|token| !tokens.contains(&token.content));
    spec.metadata.roles.retain(|_, id| !gone.contains(id));
    gone.retain(|id| !stays.contains(id));
    spec.vocab = Vocab::new(old.vocab.is_byte_level());
    for (id, token, kind) in old.vocab.iter().filter(|entry| !gone.contains(&entry.0)) {
        spec.vocab.insert(id, token, kind)?;
    }
    let bound = spec.vocab.id_bound() as usize;
    match &mut spec.model {
        ModelSpec::Unigram(model) => model.scores.truncate(bound),
        ModelSpec::Bpe(model) => match &mut model.merges {
            Merges::Listed(merges) => {
                merges.retain(|merge| !merge.iter().any(|id| gone.contains(id)))
            }
            Merges::ByScore(scores) => scores.truncate(bound),
            Merges::ById => {}
        },
        _ => {}
    }
    for step in &mut spec.normalizers {
        if let NormalizerSpec::SentencePiece(step) = step {
            step.verbatim.retain(|piece| !tokens.contains(piece));
        }
    }
    Ok(spec)
}

/// UNK, bytes, and the symbols that BPE starts from. Without one, text would be lost.
fn is_needed(spec: &Spec, id: u32) -> bool {
    let Some(token) = spec.vocab.spelled(id) else {
        return false;
    };
    let is_byte = fallback_byte(token.as_bytes()).is_some();
    let is_symbol = match &spec.model {
        ModelSpec::Bpe(bpe) => {
            let bare = token.strip_prefix(&bpe.prefix).unwrap_or(&token);
            let bare = bare.strip_suffix(&bpe.suffix).unwrap_or(bare);
            bare.chars().count() == 1 || bpe.end_of_word == Some(id)
        }
        _ => false,
    };
    is_symbol || is_byte && spec.model.byte_fallback() || spec.model.unk() == Some(id)
}
