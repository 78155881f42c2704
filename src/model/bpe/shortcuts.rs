//! Tables that save a byte-level model its first merges.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::merge::{Merge, Rules, Symbol};
use super::{Job, NONE, Ranks};
use crate::joints::is_dense;
use crate::vocab::Kind;

pub struct Shortcuts {
    /// By two bytes.
    pairs: Box<[Merge]>,
    /// By dense character: the lowest rank of a merge that makes a longer token with it inside.
    first_use: Box<[u32]>,
    /// By dense character, filled as they are met: its token plus two, or 1 if it is not solid.
    solid: Box<[AtomicU32]>,
}

fn dense_index(bytes: &[u8]) -> usize {
    (bytes[0] as usize & 0xF) << 12 | (bytes[1] as usize & 0x3F) << 6 | bytes[2] as usize & 0x3F
}

impl Shortcuts {
    #[inline(always)]
    pub fn pair(&self, left: u8, right: u8) -> Merge {
        self.pairs[(left as usize) << 8 | right as usize]
    }
}

impl<'a> Job<'a> {
    /// Built on first use. They go by bytes, so every symbol must be the bytes that it covers.
    pub(super) fn shortcuts(&self) -> Option<&'a Shortcuts> {
        let options = &self.bpe.options;
        let usable = self.vocab.is_byte_level()
            && options.end_of_word.is_none()
            && (options.unk.is_none() || !self.bpe.singles.contains(&NONE));
        usable.then(|| self.bpe.shortcuts.get_or_init(|| self.build_shortcuts()))
    }

    #[cold]
    fn build_shortcuts(&self) -> Shortcuts {
        let (mut pairs, mut first_use) = (
            vec![Merge::NEVER; 1 << 16],
            vec![Merge::NEVER.rank; 1 << 16],
        );
        let mut note = |merge: Merge, token: &[u8]| match *token {
            [left, right] if self.vocab.kind(merge.id) == Some(Kind::Normal) => {
                pairs[(left as usize) << 8 | right as usize] = merge
            }
            [_, _, _, _, ..] if !token.is_ascii() => {
                for c in token.windows(3).filter(|c| is_dense(c[0])) {
                    first_use[dense_index(c)] = first_use[dense_index(c)].min(merge.rank);
                }
            }
            _ => {}
        };
        match &self.bpe.ranks {
            Ranks::Listed(_, ids) => {
                ids.iter().zip(0..).for_each(|(&id, rank)| {
                    note(Merge { rank, id }, self.vocab.get(id).unwrap_or_default())
                });
            }
            Ranks::ByScore(ranks) => self.vocab.iter().for_each(|(id, token, _)| {
                note(
                    Merge {
                        rank: ranks[id as usize + 1],
                        id,
                    },
                    token,
                )
            }),
            Ranks::ById => self
                .vocab
                .iter()
                .for_each(|(id, token, _)| note(Merge { rank: id, id }, token)),
        }
        Shortcuts {
            pairs: pairs.into(),
            first_use: first_use.into(),
            solid: bytemuck::zeroed_slice_box(1 << 16),
        }
    }

    /// The token of the dense character at `at` in `start..end`, if its bytes are sure to merge into
    /// it before anything else uses them: no token takes part of it together with a neighbour, and
    /// every merge that uses the whole comes later than its own two. Starting from it then changes
    /// nothing, and saves two merges in three.
    #[inline(always)]
    pub(super) fn solid(
        &self,
        shortcuts: &Shortcuts,
        at: usize,
        (start, end): (usize, usize),
    ) -> u32 {
        let Some(joints) = self.joints else {
            return NONE;
        };
        let is_clean = |cut: usize| {
            let window = cut
                .checked_sub(3)
                .and_then(|from| self.padded.get(from..)?.first_chunk());
            window.is_some_and(|w| {
                is_dense(w[0]) & is_dense(w[3]) & !joints.is_exception(u64::from_le_bytes(*w))
            })
        };
        if !((at == start) | is_clean(at)) | !((at + 3 == end) | is_clean(at + 3)) {
            return NONE;
        }
        let memo = &shortcuts.solid[dense_index(&self.padded[at..at + 3])];
        if memo.load(Relaxed) == 0 {
            memo.store(self.find_solid(shortcuts, at).wrapping_add(2), Relaxed);
        }
        memo.load(Relaxed).wrapping_sub(2)
    }

    #[cold]
    fn find_solid(&self, shortcuts: &Shortcuts, at: usize) -> u32 {
        let bytes = &self.padded[at..at + 3];
        let byte =
            |i: usize| Symbol::alone(self.bpe.singles[bytes[i] as usize], at + i..at + i + 1);
        let (head, tail) = (
            shortcuts.pair(bytes[0], bytes[1]),
            shortcuts.pair(bytes[1], bytes[2]),
        );
        let whole = match head.rank <= tail.rank {
            true => self.merge(&Symbol::alone(head.id, at..at + 2), &byte(2)),
            false => self.merge(&byte(0), &Symbol::alone(tail.id, at + 1..at + 3)),
        };
        let last = whole.rank.max(head.rank.min(tail.rank));
        if last < shortcuts.first_use[dense_index(bytes)] {
            whole.id
        } else {
            NONE
        }
    }
}
