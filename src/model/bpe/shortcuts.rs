//! Tables that save a byte-level model its first merges.
//!
//! A character of two or three bytes is *solid* if its bytes are sure to merge into its own token
//! before anything else uses them: no token takes part of it together with a neighbour, and every
//! merge that uses the whole comes later than its own. Starting from that token then changes
//! nothing, and saves most of the merges of Chinese, Russian or Hindi.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::merge::{Merge, Rules, Symbol};
use super::{Job, NONE, Ranks};
use crate::joints::Bits;
use crate::unicode::is_continuation;
use crate::vocab::{Kind, Vocab};

const PARTIAL_BITS: u32 = 17;

pub struct Shortcuts {
    /// By two bytes.
    pairs: Box<[Merge]>,
    /// By character: the lowest rank of a merge that makes a longer token with it inside.
    first_use: Box<[u32]>,
    /// By [`partial_key`]: a token goes across a boundary like this, with only part of a character.
    partial: Bits<{ (1 << PARTIAL_BITS) / 64 }>,
    /// By character, filled as they are met: its token plus two, or 1 if ranks rule that out.
    solid: Box<[AtomicU32]>,
}

/// Which character, at a boundary between two, is the partial one.
#[derive(Clone, Copy)]
enum Side {
    Before,
    After,
}

/// For the byte before a boundary and the two after it.
#[inline(always)]
fn partial_key(side: Side, [last, first, second]: [u8; 3]) -> usize {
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
    pub(super) fn new(vocab: &Vocab, ranks: &Ranks) -> Self {
        let mut tables = Self {
            pairs: vec![Merge::NEVER; 1 << 16].into(),
            first_use: vec![Merge::NEVER.rank; 1 << 16].into(),
            partial: Bits::new(false),
            solid: bytemuck::zeroed_slice_box(1 << 16),
        };
        let mut note = |rank, id| {
            if let (Some(token), Some(Kind::Normal)) = (vocab.get(id), vocab.kind(id)) {
                tables.note(Merge { rank, id }, token);
            }
        };
        match ranks {
            Ranks::Listed(_, ids) => ids.iter().zip(0..).for_each(|(&id, rank)| note(rank, id)),
            Ranks::ByScore(ranks) => {
                ranks[1..].iter().zip(0..).for_each(|(&rank, id)| note(rank, id))
            }
            Ranks::ById => (0..vocab.id_bound()).for_each(|id| note(id, id)),
        }
        tables
    }

    #[inline(always)]
    pub fn pair(&self, left: u8, right: u8) -> Merge {
        self.pairs[(left as usize) << 8 | right as usize]
    }

    fn note(&mut self, merge: Merge, token: &[u8]) {
        if let [left, right] = *token {
            self.pairs[(left as usize) << 8 | right as usize] = merge;
        }
        if token.is_ascii() {
            return;
        }
        let first_lead = token.iter().position(|&byte| !is_continuation(byte));
        for (at, &lead) in token.iter().enumerate().filter(|(_, byte)| !is_continuation(**byte)) {
            if let Some((code, _)) = character(&token[at..]).filter(|found| found.1 < token.len()) {
                self.first_use[code] = self.first_use[code].min(merge.rank);
            }
            let is_cut_short = at + lead.leading_ones() as usize > token.len();
            for (side, is_partial) in
                [(Side::Before, Some(at) == first_lead), (Side::After, is_cut_short)]
            {
                if at > 0 && is_partial {
                    for second in token.get(at + 1).map_or(0x80..=0xBF, |&byte| byte..=byte) {
                        self.partial.put(partial_key(side, [token[at - 1], lead, second]), true);
                    }
                }
            }
        }
    }
}

impl Job<'_> {
    /// The token and the length of the character at `at` in `start..end`, if it is solid there.
    #[inline(always)]
    pub(super) fn solid(
        &self,
        shortcuts: &Shortcuts,
        at: usize,
        (start, end): (usize, usize),
    ) -> Option<(u32, usize)> {
        let (code, len) = character(&self.padded[at..end])?;
        let is_partial = |side, boundary: usize| {
            let bytes = self.padded.get(boundary.wrapping_sub(1)..).and_then(<[u8]>::first_chunk);
            bytes.is_none_or(|&bytes| shortcuts.partial.get(partial_key(side, bytes)))
        };
        if (at > start) & is_partial(Side::After, at)
            | (at + len < end) & is_partial(Side::Before, at + len)
        {
            return None;
        }
        let memo = &shortcuts.solid[code];
        if memo.load(Relaxed) == 0 {
            let whole = self
                .own_merges(shortcuts, at, len)
                .filter(|last| last.rank < shortcuts.first_use[code]);
            memo.store(whole.map_or(1, |whole| whole.id + 2), Relaxed);
        }
        Some((memo.load(Relaxed).checked_sub(2)?, len))
    }

    /// The token that a character's bytes merge into, with the latest rank that this takes.
    #[cold]
    fn own_merges(&self, shortcuts: &Shortcuts, at: usize, len: usize) -> Option<Merge> {
        let bytes = &self.padded[at..at + len];
        if bytes.iter().any(|&byte| self.bpe.alphabet.singles[byte as usize] == NONE) {
            return None;
        }
        let head = shortcuts.pair(bytes[0], bytes[1]);
        let Some(&third) = bytes.get(2) else {
            return Some(head);
        };
        let tail = shortcuts.pair(bytes[1], third);
        let byte = |i: usize| {
            Symbol::alone(self.bpe.alphabet.singles[bytes[i] as usize], at + i..at + i + 1)
        };
        let whole = match head.rank <= tail.rank {
            true => self.merge(&Symbol::alone(head.id, at..at + 2), &byte(2)),
            false => self.merge(&byte(0), &Symbol::alone(tail.id, at + 1..at + 3)),
        };
        Some(Merge { rank: whole.rank.max(head.rank.min(tail.rank)), ..whole })
    }
}
