//! Which neighbours merge, how soon, and into what.

use super::NONE;
use super::pairs::{self, Pairs};
use crate::base::hash::table::Query;
use crate::base::simd::Vector;
use crate::pipeline::model::Token;
use crate::spec::Merges;
use crate::vocab::{Index, TokenKind, Vocab};
use crate::{Error, Result};

/// The rank of neighbours that do not merge.
pub const NEVER: u32 = u32::MAX;

pub struct Ranks {
    /// Present if merges are listed. Otherwise the vocabulary gives an id for the neighbours' text.
    pub pairs: Option<Pairs>,
    /// If scores decide: by id plus one, the bits in which its rank differs from the id.
    by_id: Option<Vec<u32>>,
    /// By rank, with [`NONE`] where tokens share one. Absent where a rank is the id that it makes.
    ids: Option<Vec<u32>>,
}

impl Ranks {
    pub fn new(vocab: &Vocab, merges: &Merges) -> Result<Self> {
        let mut ranks = Self { pairs: None, by_id: None, ids: None };
        match merges {
            Merges::Listed(merges) => {
                if merges.len().max(vocab.id_bound() as usize) > pairs::MAX_LISTED as usize {
                    return Err(Error::limit(
                        "the number of merges, or of their tokens",
                        pairs::MAX_LISTED,
                    ));
                }
                let rising = merges.is_sorted_by(|a, b| a[2] < b[2]);
                let entry = |(rank, &[left, right, id]): (usize, &[u32; 3])| {
                    ([left, right], if rising { id } else { rank as u32 })
                };
                ranks.pairs = Some(Pairs::new(merges.iter().enumerate().map(entry)));
                ranks.ids = (!rising).then(|| merges.iter().map(|merge| merge[2]).collect());
            }
            Merges::ById => {}
            Merges::ByScore(scores) => {
                let mergeable = vocab.iter().filter(|entry| {
                    matches!(
                        entry.2,
                        TokenKind::Normal | TokenKind::UserDefined | TokenKind::Unused
                    )
                });
                let mut order: Vec<_> =
                    mergeable.map(|(id, ..)| (scores[id as usize], id)).collect();
                order.sort_by(|a, b| b.0.total_cmp(&a.0));
                let by_id =
                    (0..=vocab.id_bound()).map(|successor| NEVER ^ successor.wrapping_sub(1));
                let (by_id, ids) =
                    (ranks.by_id.insert(by_id.collect()), ranks.ids.insert(Vec::new()));
                for equals in order.chunk_by(|a, b| a.0.total_cmp(&b.0).is_eq()) {
                    // Scores mostly fall as ids rise, and then a rank can be its id.
                    ids.resize(ids.len().max(equals[0].1 as usize), NONE);
                    equals
                        .iter()
                        .for_each(|&(_, id)| by_id[id as usize + 1] = ids.len() as u32 ^ id);
                    ids.push(if let [(_, only)] = equals { *only } else { NONE });
                }
            }
        }
        Ok(ranks)
    }

    /// Visits each merge's rank and the id that it makes.
    pub fn each(&self, vocab: &Vocab, merges: &Merges, mut visit: impl FnMut(u32, u32)) {
        match (merges, &self.by_id, &self.ids) {
            (Merges::Listed(merges), _, ids) => {
                for (rank, &[left, right, id]) in (0..).zip(merges) {
                    // No symbol is empty, so such a merge never happens.
                    if [left, right].iter().all(|&side| vocab.get(side) != Some(&[])) {
                        visit(if ids.is_some() { rank } else { id }, id);
                    }
                }
            }
            (_, Some(ranks), _) => {
                ranks[1..].iter().zip(0..).for_each(|(&differs, id)| visit(differs ^ id, id))
            }
            _ => (0..vocab.id_bound()).for_each(|id| visit(id, id)),
        }
    }

    /// Whether a merge that sampling passed over gets another chance at the next step, as in
    /// tokenizers, or none, as in sentencepiece.
    pub fn retries(&self) -> bool {
        self.by_id.is_none()
    }

    #[inline(always)]
    pub fn by_pair(&self) -> Option<ByPair<'_>> {
        Some(ByPair { pairs: self.pairs.as_ref()?.reader(), ids: self.ids.as_deref() })
    }

    #[inline(always)]
    pub fn by_text<'a>(
        &'a self,
        vocab: &'a Vocab,
        padded: &'a [u8],
        any_frozen: bool,
    ) -> ByText<'a> {
        let (by_id, ids) = (self.by_id.as_deref(), self.ids.as_deref());
        ByText { by_id, ids, index: vocab.index(), padded, frozen: any_frozen.then_some(vocab) }
    }
}

/// Lookups in two halves, so that those of many words can overlap.
pub trait Rules: Copy {
    /// Starts a lookup. One that is not `wanted` reads nothing new, and gives [`NEVER`].
    fn ask(self, left: &Token, right: &Token, wanted: bool) -> Query;

    fn rank<B: Vector>(self, query: &Query) -> u32;

    /// What neighbours of this rank merge into.
    fn id(self, rank: u32, left: &Token, right: &Token) -> u32;

    #[inline(always)]
    fn rank_now<B: Vector>(self, left: &Token, right: &Token) -> u32 {
        self.rank::<B>(&self.ask(left, right, true))
    }
}

#[derive(Clone, Copy)]
pub struct ByPair<'a> {
    pairs: pairs::Reader<'a>,
    ids: Option<&'a [u32]>,
}

impl Rules for ByPair<'_> {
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

#[derive(Clone, Copy)]
pub struct ByText<'a> {
    by_id: Option<&'a [u32]>,
    ids: Option<&'a [u32]>,
    index: Index<'a>,
    padded: &'a [u8],
    /// Present if the vocabulary has user-defined pieces, which never merge.
    frozen: Option<&'a Vocab>,
}

impl Rules for ByText<'_> {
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
        // A branch, so that the next merge need not wait for this second lookup.
        match self.by_id.map_or(0, |by_id| by_id[successor as usize]) {
            0 => successor.wrapping_sub(1),
            differs => std::hint::black_box(differs) ^ successor.wrapping_sub(1),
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
