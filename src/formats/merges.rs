//! Converting between the ways of ranking merges: a list, ids (tiktoken) and scores (SentencePiece).
//!
//! Wherever a token arises in a text, the merges inside it happen in the order in which they happen
//! when it stands alone. So each token has at most one merge that ever makes it: the last one when
//! its own text is merged. These are the *effective* merges. Two rankings with the same effective
//! merges, in the same order, give the same ids.

use std::borrow::Cow;
use std::collections::HashMap;

use crate::base::unicode::is_continuation;
use crate::spec::{Merges, ModelSpec, Spec};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// The longest token that is converted. Merging its text takes time quadratic in its length.
const MAX_TOKEN_BYTES: usize = 1 << 14;

/// A tokenizer's `[left, right, merged]` rules, as it lists them or as its ranks imply them.
pub fn listed(spec: &Spec) -> Result<Cow<'_, [[u32; 3]]>> {
    Ok(match &spec.model {
        ModelSpec::Bpe(model) => match &model.merges {
            Merges::Listed(merges) => merges.into(),
            ranked => effective(&spec.vocab, ranked)?.into(),
        },
        _ => Cow::default(),
    })
}

/// The `[left, right, merged]` merges that can happen, in order. Of those with equal scores, the
/// longest comes first.
pub fn effective(vocab: &Vocab, merges: &Merges) -> Result<Vec<[u32; 3]>> {
    let rank_of_pair: HashMap<_, _, foldhash::fast::RandomState> = match merges {
        Merges::Listed(merges) => {
            merges.iter().map(|&[left, right, _]| (left, right)).zip(0u32..).collect()
        }
        _ => HashMap::default(),
    };
    // The rank of joining `text[..cut]` and `text[cut..]`, if they merge. The lowest goes first.
    let rank = |text: &[u8], cut: usize| {
        let id = || vocab.id(text).filter(|&id| vocab.kind(id) == Some(TokenKind::Normal));
        Some(match merges {
            Merges::Listed(_) => {
                f64::from(*rank_of_pair.get(&(vocab.id(&text[..cut])?, vocab.id(&text[cut..])?))?)
            }
            Merges::ById => f64::from(id()?),
            Merges::ByScore(scores) => -f64::from(scores[id()? as usize]),
        })
    };
    let mut found = Vec::new();
    for (id, token, _) in vocab.iter().filter(|&(.., kind)| kind == TokenKind::Normal) {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(Error::limit(format!("the length of token {id}"), "16 KiB for conversion"));
        }
        let starts_symbol = |&at: &usize| vocab.is_byte_level() || !is_continuation(token[at]);
        let cuts = (0..token.len()).filter(starts_symbol).chain([token.len()]).collect();
        let Some((rank, cut)) = last_merge(token, cuts, rank) else {
            continue;
        };
        let (Some(left), Some(right)) = (vocab.id(&token[..cut]), vocab.id(&token[cut..])) else {
            let token = vocab.spelled(id).unwrap_or_default();
            refuse!("the token {token:?}, a character of which has no token");
        };
        found.push(RankedMerge { rank, bytes: token.len(), ids: [left, right, id] });
    }
    found.sort_by(|a, b| a.rank.total_cmp(&b.rank).then(b.bytes.cmp(&a.bytes)));
    Ok(found.into_iter().map(|merge| merge.ids).collect())
}

struct RankedMerge {
    rank: f64,
    /// The length of the token that it makes.
    bytes: usize,
    ids: [u32; 3],
}

/// Merges the text of `token`, whose symbols lie between `cuts`. Returns the rank of the merge that
/// completes it and the byte at which that joins, or `None` if merging stops short.
fn last_merge(
    token: &[u8],
    mut cuts: Vec<usize>,
    rank: impl Fn(&[u8], usize) -> Option<f64>,
) -> Option<(f64, usize)> {
    let rank_at = |cuts: &[usize]| rank(&token[cuts[0]..cuts[2]], cuts[1] - cuts[0]);
    let mut ranks: Vec<_> = cuts.windows(3).map(rank_at).collect();
    loop {
        let candidates = ranks.iter().enumerate().filter_map(|(at, rank)| Some((at, (*rank)?)));
        let (at, best) = candidates.min_by(|(_, a), (_, b)| a.total_cmp(b))?;
        if ranks.len() == 1 {
            return Some((best, cuts[1]));
        }
        cuts.remove(at + 1);
        ranks.remove(at);
        for near in at.saturating_sub(1)..ranks.len().min(at + 1) {
            ranks[near] = rank_at(&cuts[near..]);
        }
    }
}

/// Refuses a conversion that would turn the effective merges `old` into other ones.
pub fn refuse_difference(vocab: &Vocab, old: &[[u32; 3]], new: &[[u32; 3]]) -> Result<()> {
    let first = (0..old.len().max(new.len())).find(|&at| old.get(at) != new.get(at));
    if let Some(merge) = first.and_then(|at| new.get(at).or(old.get(at))) {
        let token = vocab.spelled(merge[2]).unwrap_or_default();
        refuse!("these merges: it would make {token:?} in another way or order");
    }
    Ok(())
}

/// Refuses merges of equal score. sentencepiece applies those from left to right, which no list can
/// express. Runs of one character are the exception: listed longest first, they too grow from the
/// left.
pub fn refuse_ties(vocab: &Vocab, merges: &[[u32; 3]], scores: &[f32]) -> Result<()> {
    let text = |merge: &[u32; 3]| vocab.spelled(merge[2]).unwrap_or_default();
    let tied = |a: &[u32; 3], b: &[u32; 3]| scores[a[2] as usize] == scores[b[2] as usize];
    for group in merges.chunk_by(tied).filter(|group| group.len() > 1) {
        let [left, right, _] = group[group.len() - 1];
        let unit = vocab.spelled(left).unwrap_or_default();
        let is_run = |merge| text(merge).chars().all(|c| unit.starts_with(c));
        if left != right || unit.chars().count() != 1 || !group.iter().all(is_run) {
            refuse!("the equal scores of {:?} and {:?}", text(&group[0]), text(&group[1]));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn vocab(tokens: &str) -> Vocab {
        let mut vocab = Vocab::new(false);
        for (token, id) in tokens.split(' ').zip(0..) {
            vocab.insert(id, token.as_bytes(), TokenKind::Normal).unwrap();
        }
        vocab
    }

    #[test]
    fn the_ranking_decides_how_a_token_is_made() {
        let vocab = vocab("a b c ab bc abc");
        assert_eq!(effective(&vocab, &Merges::ById).unwrap(), [[0, 1, 3], [1, 2, 4], [3, 2, 5]]);
        let bc_first = Merges::ByScore(vec![0.0, 0.0, 0.0, -2.0, -1.0, -3.0]);
        assert_eq!(effective(&vocab, &bc_first).unwrap(), [[1, 2, 4], [0, 1, 3], [0, 4, 5]]);
    }

    #[test]
    fn a_merge_that_never_happens_is_left_out() {
        // "ab" merges first, so "abc" is never "a" and "bc".
        let listed = Merges::Listed(vec![[0, 1, 3], [1, 2, 4], [0, 4, 5]]);
        assert_eq!(effective(&vocab("a b c ab bc abc"), &listed).unwrap(), [[0, 1, 3], [1, 2, 4]]);
    }

    #[test]
    fn a_character_without_a_token_is_refused() {
        let error = effective(&vocab("a aé"), &Merges::ById).unwrap_err();
        assert!(error.to_string().contains("aé"), "{error}");
    }

    #[test]
    fn another_order_is_refused_by_its_first_token() {
        let vocab = vocab("a b ab ba");
        let merges = [[0, 1, 2], [1, 0, 3]];
        assert!(refuse_difference(&vocab, &merges, &merges).is_ok());
        let error = refuse_difference(&vocab, &merges, &[merges[1], merges[0]]).unwrap_err();
        assert!(error.to_string().contains("\"ba\""), "{error}");
        assert!(refuse_difference(&vocab, &merges, &merges[..1]).is_err());
    }

    #[test]
    fn only_runs_of_one_character_may_tie() {
        let may_tie = |tokens| {
            let vocab = vocab(tokens);
            let scores = vec![0.0; vocab.len()];
            let merges = effective(&vocab, &Merges::ByScore(scores.clone())).unwrap();
            refuse_ties(&vocab, &merges, &scores).is_ok()
        };
        assert!(may_tie("a aa aaa"));
        assert!(!may_tie("a b ab ba"));
    }
}
