//! Which neighbours merge, how soon, and into what.
//!
//! The formats define that in three ways. tokenizers lists pairs of tokens in order of rank. In
//! tiktoken, neighbours merge if their joined text is a token, whose id is the rank. sentencepiece
//! does the same, but orders tokens by score.

use super::NONE;
use super::pairs::{self, PairTable};
use crate::base::hash::table::Query;
use crate::base::simd::Vector;
use crate::pipeline::model::Token;
use crate::spec::Merges;
use crate::vocab::{Index, TokenKind, Vocab};
use crate::{Error, Result};

/// The rank of neighbours that do not merge.
pub const NEVER: u32 = u32::MAX;

/// A model's merges, in the form that its format calls for.
pub struct Ranks {
    /// Present if merges are listed. Otherwise the neighbours' joined text is looked up in the
    /// vocabulary.
    pub pairs: Option<PairTable>,
    /// Present if scores decide. At `id + 1` is the token's rank XOR its id, which is 0 for most.
    /// The first entry is for text that is no token.
    rank_xor_id: Option<Vec<u32>>,
    /// The id that each rank makes, or [`NONE`] where several tokens share the rank. Absent if
    /// every rank equals its id.
    ids: Option<Vec<u32>>,
}

impl Ranks {
    pub fn new(vocab: &Vocab, merges: &Merges) -> Result<Self> {
        let mut ranks = Self { pairs: None, rank_xor_id: None, ids: None };
        match merges {
            Merges::Listed(merges) => {
                if merges.len().max(vocab.id_bound() as usize) > pairs::MAX_LISTED as usize {
                    return Err(Error::limit(
                        "the number of merges, or of their tokens",
                        pairs::MAX_LISTED,
                    ));
                }
                // If the merges make rising ids, the id can serve as the rank, which saves a table.
                let rising = merges.is_sorted_by(|a, b| a[2] < b[2]);
                let entry = |(rank, &[left, right, id]): (usize, &[u32; 3])| {
                    ([left, right], if rising { id } else { rank as u32 })
                };
                ranks.pairs = Some(PairTable::new(merges.iter().enumerate().map(entry)));
                ranks.ids = (!rising).then(|| merges.iter().map(|merge| merge[2]).collect());
            }
            Merges::ById => {}
            Merges::ByScore(scores) => {
                let mergeable = vocab.iter().filter(|(_, _, kind)| {
                    matches!(kind, TokenKind::Normal | TokenKind::UserDefined | TokenKind::Unused)
                });
                let mut order: Vec<_> =
                    mergeable.map(|(id, ..)| (scores[id as usize], id)).collect();
                order.sort_by(|(a, _), (b, _)| b.total_cmp(a));
                // Every token starts with the rank `NEVER`.
                let rank_xor_id =
                    (0..=vocab.id_bound()).map(|successor| NEVER ^ successor.wrapping_sub(1));
                let rank_xor_id = ranks.rank_xor_id.insert(rank_xor_id.collect());
                let ids = ranks.ids.insert(Vec::new());
                for equals in order.chunk_by(|(a, _), (b, _)| a.total_cmp(b).is_eq()) {
                    // Scores mostly fall as ids rise. Leaving ranks unused then lets a rank equal
                    // its id.
                    let (_, first_id) = equals[0];
                    ids.resize(ids.len().max(first_id as usize), NONE);
                    let rank = ids.len() as u32;
                    for &(_, id) in equals {
                        rank_xor_id[id as usize + 1] = rank ^ id;
                    }
                    ids.push(if let [(_, only)] = equals { *only } else { NONE });
                }
            }
        }
        Ok(ranks)
    }

    /// Visits each merge's rank and the id that it makes.
    pub fn each(&self, vocab: &Vocab, merges: &Merges, mut visit: impl FnMut(u32, u32)) {
        match (merges, &self.rank_xor_id, &self.ids) {
            (Merges::Listed(merges), _, ids) => {
                for (rank, &[left, right, id]) in (0..).zip(merges) {
                    // No symbol is empty, so such a merge never happens.
                    if [left, right].iter().all(|&side| vocab.get(side) != Some(&[])) {
                        visit(if ids.is_some() { rank } else { id }, id);
                    }
                }
            }
            (_, Some(ranks), _) => {
                ranks[1..].iter().zip(0..).for_each(|(&difference, id)| visit(difference ^ id, id))
            }
            _ => (0..vocab.id_bound()).for_each(|id| visit(id, id)),
        }
    }

    /// Whether a merge that sampling passed over gets another chance at the next step, as in
    /// tokenizers, or none, as in sentencepiece.
    pub fn retries(&self) -> bool {
        self.rank_xor_id.is_none()
    }

    /// The rules, if merges are listed.
    #[inline(always)]
    pub fn by_pair(&self) -> Option<ByPair<'_>> {
        Some(ByPair { pairs: self.pairs.as_ref()?.reader(), ids: self.ids.as_deref() })
    }

    /// The rules for symbols of the text `padded`, if merges are not listed.
    #[inline(always)]
    pub fn by_text<'a>(
        &'a self,
        vocab: &'a Vocab,
        padded: &'a [u8],
        any_frozen: bool,
    ) -> ByText<'a> {
        let rank_xor_id = self.rank_xor_id.as_deref();
        let ids = self.ids.as_deref();
        ByText {
            rank_xor_id,
            ids,
            index: vocab.index(),
            padded,
            frozen: any_frozen.then_some(vocab),
        }
    }
}

/// Looks up the merge of two neighbours. A lookup comes in two halves, `ask` and `rank`, so that
/// those of many words can wait for memory at the same time.
pub trait MergeRules: Copy {
    /// Starts a lookup. One that is not `wanted` touches no new memory, and gives [`NEVER`].
    fn ask(self, left: &Token, right: &Token, wanted: bool) -> Query;

    /// Finishes a lookup.
    fn rank<B: Vector>(self, query: &Query) -> u32;

    /// What neighbours of this rank merge into.
    fn id(self, rank: u32, left: &Token, right: &Token) -> u32;

    /// Both halves at once.
    #[inline(always)]
    fn rank_now<B: Vector>(self, left: &Token, right: &Token) -> u32 {
        self.rank::<B>(&self.ask(left, right, true))
    }
}

/// Rules that look up the neighbours' ids among the listed merges.
#[derive(Clone, Copy)]
pub struct ByPair<'a> {
    pairs: pairs::PairReader<'a>,
    ids: Option<&'a [u32]>,
}

impl MergeRules for ByPair<'_> {
    #[inline(always)]
    fn ask(self, left: &Token, right: &Token, wanted: bool) -> Query {
        self.pairs.ask(left.id, right.id, wanted)
    }

    #[inline(always)]
    fn rank<B: Vector>(self, query: &Query) -> u32 {
        self.pairs.answer::<B>(query)
    }

    #[inline(always)]
    fn id(self, rank: u32, _: &Token, _: &Token) -> u32 {
        self.ids.map_or(rank, |ids| ids[rank as usize])
    }
}

/// Rules that look up the neighbours' joined text in the vocabulary.
#[derive(Clone, Copy)]
pub struct ByText<'a> {
    rank_xor_id: Option<&'a [u32]>,
    ids: Option<&'a [u32]>,
    index: Index<'a>,
    padded: &'a [u8],
    /// Present if the vocabulary has user-defined pieces, which never merge.
    frozen: Option<&'a Vocab>,
}

impl MergeRules for ByText<'_> {
    #[inline(always)]
    fn ask(self, left: &Token, right: &Token, mut wanted: bool) -> Query {
        if let Some(vocab) = self.frozen {
            wanted &= [left, right]
                .iter()
                .all(|token| vocab.kind(token.id) != Some(TokenKind::UserDefined));
        }
        self.index.ask(self.padded, left.start as usize..right.end as usize, wanted)
    }

    #[inline(always)]
    fn rank<B: Vector>(self, query: &Query) -> u32 {
        let successor = self.index.answer(query, self.padded).successor();
        // The difference is nearly always 0, and a predicted branch lets the next merge go ahead
        // without waiting for it. `black_box` keeps the compiler from removing the branch.
        match self.rank_xor_id.map_or(0, |rank_xor_id| rank_xor_id[successor as usize]) {
            0 => successor.wrapping_sub(1),
            difference => std::hint::black_box(difference) ^ successor.wrapping_sub(1),
        }
    }

    #[inline(always)]
    fn id(self, rank: u32, left: &Token, right: &Token) -> u32 {
        match self.ids.map_or(rank, |ids| ids[rank as usize]) {
            NONE => {
                self.index.id(self.padded, left.start as usize..right.end as usize).unwrap_or(NONE)
            }
            id => id,
        }
    }
}
