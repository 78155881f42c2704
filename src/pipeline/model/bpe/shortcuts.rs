//! Tables that save a model its first lookups and, if it is byte-level, its first merges.
//!
//! A character of two or three bytes is *solid* if its bytes are sure to merge into its own token
//! before anything else uses them: no token takes part of it together with a neighbour, and every
//! merge that uses the whole comes later than its own. Starting from that token then changes
//! nothing, and saves most of the merges of Chinese, Russian or Hindi.

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::ranks::{MergeRules, NEVER, Ranks};
use super::{BpeJob, NONE};
use crate::base::bit_set::FixedBitSet;
use crate::base::simd::Vector;
use crate::base::unicode::is_continuation;
use crate::pipeline::model::Token;
use crate::spec::Merges;
use crate::vocab::{TokenKind, Vocab};

const PARTIAL_BITS: u32 = 17;

pub struct Shortcuts {
    /// The rank of each pair of single bytes. It is stored complemented, so that [`NEVER`] is 0 and
    /// the table can start as untouched zero pages.
    pairs: Box<[u32; 1 << 16]>,
    /// By character: the lowest rank, complemented, of a merge that makes a longer token containing
    /// it.
    first_use: Box<[u32; 1 << 16]>,
    /// By [`partial_key`]: some token crosses such a boundary between characters, and holds only
    /// part of the character on that side. A collision only makes a character not solid.
    partial: FixedBitSet<{ (1 << PARTIAL_BITS) / 64 }>,
    /// By character, filled as they are met: the token that it starts as plus 2, or 1 if there is
    /// none, or 0 if that is not known yet.
    solid: Box<[AtomicU32]>,
}

/// Which character, at a boundary between two, is the partial one.
#[derive(Clone, Copy)]
enum PartialSide {
    Before,
    After,
}

/// A hash of the byte before a boundary and the two after it.
#[inline(always)]
fn partial_key(side: PartialSide, [last, first, second]: [u8; 3]) -> usize {
    let second = if first.is_ascii() { 0 } else { second };
    (u32::from_le_bytes([last, first, second, side as u8]).wrapping_mul(0x9E37_79B1)
        >> (32 - PARTIAL_BITS)) as usize
}

/// The code point and the length of the character of two or three bytes that `bytes` starts with.
#[inline(always)]
fn character(bytes: &[u8]) -> Option<(usize, usize)> {
    let bits = |byte: u8| byte as usize & 0x3F;
    match *bytes {
        [lead @ 0xC2..=0xDF, last, ..] => Some((bits(lead) << 6 | bits(last), 2)),
        [lead @ 0xE0..=0xEF, middle, last, ..] => {
            Some(((lead as usize & 0xF) << 12 | bits(middle) << 6 | bits(last), 3))
        }
        _ => None,
    }
}

impl Shortcuts {
    pub(super) fn new(vocab: &Vocab, merges: &Merges, ranks: &Ranks) -> Self {
        let mut tables = Self {
            pairs: bytemuck::zeroed_box(),
            first_use: bytemuck::zeroed_box(),
            partial: FixedBitSet::empty(),
            solid: bytemuck::zeroed_slice_box(1 << 16),
        };
        ranks.each(vocab, merges, |rank, id| {
            if let Some(token) =
                vocab.get(id).filter(|_| vocab.kind(id) != Some(TokenKind::Literal))
            {
                tables.note(rank, token, vocab.is_byte_level());
            }
        });
        tables
    }

    /// The rank of the merge of two single bytes.
    #[inline(always)]
    pub fn pair(&self, bytes: [u8; 2]) -> u32 {
        !self.pairs[u16::from_le_bytes(bytes) as usize]
    }

    /// The rank of two neighbours in `text`, if each is a single byte.
    #[inline(always)]
    pub fn rank(&self, text: &[u8], left: &Token, right: &Token) -> Option<u32> {
        if right.end - left.start != 2 {
            return None;
        }
        Some(self.pair(*text[left.start as usize..].first_chunk()?))
    }

    /// The token that the character `code` starts as. `token` computes it the first time.
    #[inline(always)]
    fn remembered(&self, code: usize, token: impl FnOnce() -> Option<u32>) -> Option<u32> {
        let memo = &self.solid[code];
        if memo.load(Relaxed) == 0 {
            memo.store(token().map_or(1, |id| id + 2), Relaxed);
        }
        memo.load(Relaxed).checked_sub(2)
    }

    /// Records what follows from a merge that makes `token`.
    fn note(&mut self, rank: u32, token: &[u8], byte_level: bool) {
        if let Ok(pair) = token.try_into() {
            self.pairs[u16::from_le_bytes(pair) as usize] = !rank;
        }
        if !byte_level || token.is_ascii() {
            return;
        }
        let first_lead = token.iter().position(|&byte| !is_continuation(byte));
        for (at, &lead) in token.iter().enumerate().filter(|(_, byte)| !is_continuation(**byte)) {
            if let Some((code, _)) = character(&token[at..]).filter(|&(_, len)| len < token.len()) {
                self.first_use[code] = self.first_use[code].max(!rank);
            }
            let is_cut_short = at + lead.leading_ones() as usize > token.len();
            for (side, is_partial) in
                [(PartialSide::Before, Some(at) == first_lead), (PartialSide::After, is_cut_short)]
            {
                if at > 0 && is_partial {
                    for second in token.get(at + 1).map_or(0x80..=0xBF, |&byte| byte..=byte) {
                        self.partial.insert(partial_key(side, [token[at - 1], lead, second]));
                    }
                }
            }
        }
    }
}

impl BpeJob<'_> {
    /// The token and the length of the character at `at`, if it is solid in the word `start..end`.
    #[inline(always)]
    pub(super) fn solid<B: Vector>(
        &self,
        rules: impl MergeRules,
        shortcuts: &Shortcuts,
        at: usize,
        Range { start, end }: Range<usize>,
    ) -> Option<(u32, usize)> {
        let (code, len) = character(&self.padded[at..end])?;
        let is_partial = |side, boundary: usize| {
            let bytes = self.padded.get(boundary.wrapping_sub(1)..).and_then(<[u8]>::first_chunk);
            bytes.is_none_or(|&bytes| shortcuts.partial.contains(partial_key(side, bytes)))
        };
        if (at > start) & is_partial(PartialSide::After, at)
            | (at + len < end) & is_partial(PartialSide::Before, at + len)
        {
            return None;
        }
        let id = shortcuts.remembered(code, || {
            let (rank, id) = self.own_merges::<B>(rules, at..at + len)?;
            (rank < !shortcuts.first_use[code]).then_some(id)
        });
        Some((id?, len))
    }

    /// The token of a character that is not ASCII, in a vocabulary of characters.
    #[inline(always)]
    pub(super) fn char_id(&self, shortcuts: &Shortcuts, bytes: Range<usize>) -> u32 {
        let look_up = || self.vocab.index().id(self.padded, bytes.clone());
        let code = character(&self.padded[bytes.clone()]);
        code.map_or_else(look_up, |(code, _)| shortcuts.remembered(code, look_up)).unwrap_or(NONE)
    }

    /// Merges a character's bytes alone. Returns the highest rank used and the resulting token, or
    /// `None` if they do not become one.
    #[cold]
    fn own_merges<B: Vector>(
        &self,
        rules: impl MergeRules,
        bytes: Range<usize>,
    ) -> Option<(u32, u32)> {
        let symbol = |at: usize| {
            let id = self.bpe.alphabet.singles[self.padded[at] as usize];
            (id != NONE).then_some(Token { id, start: at as u32, end: at as u32 + 1 })
        };
        let mut symbols = bytes.map(symbol).collect::<Option<Vec<_>>>()?;
        let mut latest = 0;
        while symbols.len() > 1 {
            let ranks = symbols.windows(2).map(|pair| rules.rank_now::<B>(&pair[0], &pair[1]));
            let (rank, at) = ranks.zip(0..).min().filter(|&(rank, _)| rank != NEVER)?;
            let right = symbols.remove(at + 1);
            let id = rules.id(rank, &symbols[at], &right);
            symbols[at] = Token { id, end: right.end, ..symbols[at] };
            latest = rank.max(latest);
        }
        Some((latest, symbols[0].id))
    }
}
