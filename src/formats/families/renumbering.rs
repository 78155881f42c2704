//! Giving the pieces of a SentencePiece model other ids than its file does.

use crate::spec::{AddedToken, BpeSpec, Merges, ModelSpec, SeparateIds, Spec};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// Replaces the vocabulary of `spec`, which was read from a `.model` file, by `tokens` with their
/// ids. A piece keeps its kind and score, and any other token gets the kind `others`. The token
/// `unk` stands for unknown text. Roles are dropped.
pub fn renumber<'a>(
    spec: &mut Spec,
    tokens: impl IntoIterator<Item = (u32, &'a [u8])>,
    others: TokenKind,
    unk: &str,
) -> Result<()> {
    let mut vocab = Vocab::new(false);
    spec.added.clear();
    spec.metadata.roles.clear();
    for (id, token) in tokens {
        let kind = match spec.vocab.id(token).and_then(|id| spec.vocab.kind(id)) {
            _ if token == unk.as_bytes() => TokenKind::Unknown,
            None | Some(TokenKind::Unknown) => others,
            Some(kind) => kind,
        };
        vocab.insert(id, token, kind)?;
        if kind == TokenKind::Control {
            spec.added.push(AddedToken::special(String::from_utf8_lossy(token), id));
        }
    }
    let new_unk = vocab.id(unk.as_bytes());
    new_unk.ok_or_else(|| Error::format("vocabulary", format!("it lacks {unk}")))?;
    let old_ids = (0..vocab.id_bound()).map(|id| spec.vocab.id(vocab.get(id)?));
    match &mut spec.model {
        ModelSpec::Unigram(model) => {
            model.unk = new_unk;
            model.scores = picked(&model.scores, old_ids);
        }
        ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(scores), unk, .. }) => {
            *unk = new_unk;
            *scores = picked(scores, old_ids);
        }
        _ => unreachable!("a .model file has scores"),
    }
    spec.vocab = vocab;
    Ok(())
}

/// Gives the pieces of `spec` the ids that they have in `list`, which may lack some of them and have
/// other tokens too.
pub fn look_up_in(spec: &mut Spec, list: &Vocab, unk: &str) -> Result<()> {
    let (scores, others): (Vec<f32>, _) = match &spec.model {
        ModelSpec::Unigram(model) => {
            (model.scores.iter().map(|&score| score as f32).collect(), TokenKind::Unused)
        }
        // BPE merges into unused pieces, and takes them apart afterwards.
        ModelSpec::Bpe(BpeSpec { merges: Merges::ByScore(scores), .. }) => {
            (scores.clone(), TokenKind::Control)
        }
        _ => unreachable!("a .model file has scores"),
    };
    let pieces = spec.vocab.iter().filter(|&(.., kind)| kind == TokenKind::Normal);
    let pieces_without_id = pieces
        .filter(|(_, piece, _)| list.id(piece).is_none())
        .map(|(id, piece, _)| (String::from_utf8_lossy(piece).into(), scores[id as usize]))
        .collect();
    spec.separate_ids = Some(SeparateIds { pieces_without_id });
    renumber(spec, list.iter().map(|(id, token, _)| (id, token)), others, unk)?;
    // The class knows no special tokens but those with a role.
    spec.added.clear();
    Ok(())
}

/// The score of each of `ids`, and 0 where there is no id.
fn picked<T: Copy + Default>(scores: &[T], ids: impl Iterator<Item = Option<u32>>) -> Vec<T> {
    ids.map(|id| id.map(|id| scores[id as usize]).unwrap_or_default()).collect()
}
