//! BPE over bytes or characters, as tokenizers, tiktoken and sentencepiece each define it.

use std::hash::BuildHasher;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::merge::{Merge, Rules, Scratch, Symbol};
use super::{Policy, Token};
use crate::joints::{Joints, is_dense};
use crate::spec::{self, Merges};
use crate::trie::Trie;
use crate::vocab::{Kind, Vocab};
use crate::{Error, Result, simd};

/// The id of a symbol that has no token.
const NONE: u32 = u32::MAX;

pub struct Bpe {
    ranks: Ranks,
    /// The token that is this one byte.
    singles: Box<[u32; 256]>,
    /// The `<0x..>` tokens, if the model falls back on them.
    fallback: Option<Box<[u32; 256]>>,
    /// SentencePiece's user-defined pieces, which are matched whole and never merge.
    frozen: Option<Trie>,
    /// Only for a byte-level vocabulary.
    shortcuts: Option<OnceLock<Shortcuts>>,
    options: spec::Bpe,
}

enum Ranks {
    Listed(RandomState, HashTable<([u32; 2], Merge)>),
    ById,
    /// By id.
    ByScore(Vec<u32>),
}

/// Tables that save a byte-level model its first merges.
struct Shortcuts {
    /// By two bytes.
    pairs: Box<[Merge]>,
    /// By dense character: the lowest rank of a merge that makes a longer token with it inside.
    first_use: Box<[u32]>,
    /// By dense character, filled as they are met: [`Job::solid`]'s answer plus two, wrapping.
    solid: Box<[AtomicU32]>,
}

fn dense_index(bytes: &[u8]) -> usize {
    (bytes[0] as usize & 0xF) << 12 | (bytes[1] as usize & 0x3F) << 6 | bytes[2] as usize & 0x3F
}

impl Bpe {
    pub fn new(vocab: &Vocab, spec: &spec::Bpe) -> Result<Self> {
        let ranks = match &spec.merges {
            Merges::Listed(merges) => {
                if merges.len() >= Merge::NEVER.rank as usize {
                    return Err(Error::limit("the number of merges", Merge::NEVER.rank - 1));
                }
                let (hasher, mut table) = (
                    RandomState::default(),
                    HashTable::with_capacity(merges.len()),
                );
                for (rank, &[left, right, id]) in (0..).zip(merges) {
                    let pair = [left, right];
                    let rehash = |entry: &([u32; 2], Merge)| hash_pair(&hasher, entry.0);
                    let entry =
                        table.entry(hash_pair(&hasher, pair), |entry| entry.0 == pair, rehash);
                    entry.insert((pair, Merge { rank, id }));
                }
                Ranks::Listed(hasher, table)
            }
            Merges::ById => Ranks::ById,
            Merges::ByScore(scores) => {
                let mut order: Vec<_> = vocab
                    .iter()
                    .filter(|entry| merges_into(entry.2))
                    .map(|entry| entry.0 as usize)
                    .collect();
                order.sort_by(|&a, &b| scores[b].total_cmp(&scores[a]));
                let mut ranks = vec![Merge::NEVER.rank; scores.len()];
                for (rank, equals) in
                    (0..).zip(order.chunk_by(|&a, &b| scores[a].total_cmp(&scores[b]).is_eq()))
                {
                    equals.iter().for_each(|&id| ranks[id] = rank);
                }
                Ranks::ByScore(ranks)
            }
        };
        let table = |id: &dyn Fn(u8) -> Option<u32>| {
            Box::new(std::array::from_fn(|byte| id(byte as u8).unwrap_or(NONE)))
        };
        let user_defined = || vocab.iter().filter(|entry| entry.2 == Kind::UserDefined);
        let frozen =
            user_defined().filter_map(|(id, token, _)| Some((str::from_utf8(token).ok()?, id)));
        let mut singles = table(&|_| None);
        for (id, token, kind) in vocab.iter() {
            if let (&[byte], Kind::Normal | Kind::Unused) = (token, kind) {
                singles[byte as usize] = id;
            }
        }
        Ok(Self {
            ranks,
            singles,
            fallback: spec
                .byte_fallback
                .then(|| table(&|byte| vocab.id(format!("<0x{byte:02X}>").as_bytes()))),
            frozen: user_defined()
                .next()
                .map(|_| Trie::new(frozen))
                .transpose()?,
            shortcuts: vocab.is_byte_level().then(OnceLock::new),
            options: spec::Bpe {
                merges: Merges::ById,
                prefix: spec.prefix.clone(),
                suffix: spec.suffix.clone(),
                ..*spec
            },
        })
    }

    fn covers_every_byte(&self) -> bool {
        self.fallback
            .as_ref()
            .is_some_and(|ids| !ids.contains(&NONE))
    }

    /// Whether what an unknown character becomes can depend on its neighbours.
    pub fn may_fuse(&self) -> bool {
        !self.covers_every_byte() && (self.options.fuse_unk || self.fallback.is_some())
    }

    /// Whether only the tokens' own text decides where a piece can be cut. A dropped character
    /// lets its neighbours meet, and a merge of UNK or of fallback bytes joins text that it does
    /// not spell.
    pub fn can_be_cut(&self, vocab: &Vocab, spec: &spec::Bpe) -> bool {
        let plain = spec.prefix.is_empty() && spec.suffix.is_empty() && spec.end_of_word.is_none();
        if vocab.is_byte_level() {
            let dense_bytes = (0x80..=0xBF).chain(crate::joints::DENSE_LEADS);
            return plain
                && dense_bytes
                    .into_iter()
                    .all(|byte| self.singles[byte as usize] != NONE);
        }
        let stands_in = |id: u32| {
            Some(id) == spec.unk
                || self.fallback.is_some()
                    && vocab.get(id).is_some_and(|token| token.starts_with(b"<0x"))
        };
        let merges_stand_ins = matches!(&spec.merges, Merges::Listed(merges) if merges.iter().any(|&[left, right, _]| stands_in(left) || stands_in(right)));
        plain
            && !spec.ignore_merges
            && !merges_stand_ins
            && (spec.unk.is_some() || self.covers_every_byte())
    }

    pub fn job<'a>(
        &'a self,
        vocab: &'a Vocab,
        joints: Option<&'a Joints>,
        padded: &'a [u8],
        len: usize,
    ) -> Job<'a> {
        Job {
            bpe: self,
            vocab,
            joints,
            padded,
            len,
            banned: None,
            shortcuts: None,
        }
    }

    /// Calls `visit` with the rank and the text of each token that a merge makes.
    fn each_merged(&self, vocab: &Vocab, mut visit: impl FnMut(Merge, &[u8])) {
        match &self.ranks {
            Ranks::Listed(_, table) => {
                table
                    .iter()
                    .for_each(|&(_, merge)| visit(merge, vocab.get(merge.id).unwrap_or_default()));
            }
            _ => vocab
                .iter()
                .for_each(|(id, token, _)| visit(Merge { rank: id, id }, token)),
        }
    }

    #[cold]
    fn build_shortcuts(&self, vocab: &Vocab) -> Shortcuts {
        let mut pairs = vec![Merge::NEVER; 1 << 16];
        let mut first_use = vec![0u32; 1 << 16];
        self.each_merged(vocab, |merge, token| match *token {
            [left, right] if vocab.kind(merge.id) == Some(Kind::Normal) => {
                pairs[(left as usize) << 8 | right as usize] = merge
            }
            [_, _, _, _, ..] if !token.is_ascii() => {
                for c in token.windows(3).filter(|c| is_dense(c[0])) {
                    let first = &mut first_use[dense_index(c)];
                    *first = (*first).max(!merge.rank);
                }
            }
            _ => {}
        });
        Shortcuts {
            pairs: pairs.into(),
            first_use: first_use.into_iter().map(|inverted| !inverted).collect(),
            solid: bytemuck::zeroed_slice_box(1 << 16),
        }
    }
}

#[inline(always)]
fn hash_pair(hasher: &RandomState, [left, right]: [u32; 2]) -> u64 {
    hasher.hash_one((left as u64) << 32 | right as u64)
}

fn merges_into(kind: Kind) -> bool {
    matches!(kind, Kind::Normal | Kind::UserDefined | Kind::Unused)
}

/// One input on its way through the model.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    bpe: &'a Bpe,
    vocab: &'a Vocab,
    joints: Option<&'a Joints>,
    padded: &'a [u8],
    len: usize,
    banned: Option<&'a dyn Fn(u32) -> bool>,
    shortcuts: Option<&'a Shortcuts>,
}

impl Rules for Job<'_> {
    #[inline(always)]
    fn merge(&self, left: &Symbol, right: &Symbol) -> Merge {
        let (bytes, len) = (
            &self.padded[left.start as usize..],
            right.end.wrapping_sub(left.start) as usize,
        );
        let found = match (&self.bpe.ranks, self.shortcuts) {
            (_, Some(shortcuts)) if len == 2 => {
                return shortcuts.pairs[(bytes[0] as usize) << 8 | bytes[1] as usize];
            }
            (Ranks::Listed(hasher, table), _) => {
                let pair = [left.id, right.id];
                table
                    .find(hash_pair(hasher, pair), |entry| entry.0 == pair)
                    .map(|entry| entry.1)
            }
            (Ranks::ById, _) => self
                .vocab
                .id_of_prefix(bytes, len)
                .map(|id| Merge { rank: id, id }),
            (Ranks::ByScore(_), _) if self.is_frozen(left) || self.is_frozen(right) => None,
            (Ranks::ByScore(ranks), _) => self.vocab.id_of_prefix(bytes, len).map(|id| Merge {
                rank: ranks[id as usize],
                id,
            }),
        };
        found
            .filter(|merge| !self.bans(merge.id))
            .unwrap_or(Merge::NEVER)
    }
}

impl<'a> Job<'a> {
    /// Appends the tokens. True if they do not depend on whether the input is a whole piece.
    pub fn encode<'p: 'a>(
        mut self,
        is_whole_piece: bool,
        policy: &mut Policy<'p>,
        scratch: &mut Scratch,
        out: &mut Vec<Token>,
    ) -> Result<bool> {
        self.banned = policy.banned;
        let (bytes, sampler) = (&self.padded[..self.len], policy.sampler.as_deref_mut());
        let whole = match self.bpe.options.ignore_merges && sampler.is_none() {
            true => self
                .vocab
                .id_of_prefix(self.padded, self.len)
                .filter(|&id| !self.bans(id)),
            false => None,
        };
        let whole = whole.map(|id| Token {
            id,
            start: 0,
            end: self.len as u32,
        });
        // Fragments are cut between dense characters, so anything else is a piece wherever it is.
        let may_be_fragment = || {
            self.joints.is_some()
                && self.len >= 3
                && (is_dense(bytes[0]) || is_dense(bytes[self.len - 3]))
        };
        if let Some(whole) = whole
            && !may_be_fragment()
        {
            out.push(whole);
            return Ok(true);
        }
        let first = out.len();
        simd::widened(
            #[inline(always)]
            || {
                self.start(scratch, sampler.is_none())?;
                scratch.merge(&self, sampler);
                self.finish(scratch, out)
            },
        )?;
        // Some vocabularies hold tokens that their merges never reach.
        let Some(whole) = whole.filter(|&whole| out[first..] != [whole]) else {
            return Ok(true);
        };
        if is_whole_piece {
            out.truncate(first);
            out.push(whole);
        }
        Ok(false)
    }

    #[inline(always)]
    fn bans(&self, id: u32) -> bool {
        self.banned.is_some_and(|banned| banned(id))
    }

    #[inline(always)]
    fn is_frozen(&self, symbol: &Symbol) -> bool {
        self.bpe.frozen.is_some() && self.vocab.kind(symbol.id) == Some(Kind::UserDefined)
    }

    /// Lays out the first symbols.
    #[inline(always)]
    fn start(&mut self, scratch: &mut Scratch, may_shortcut: bool) -> Result<()> {
        scratch.clear();
        let shortcuts = self
            .bpe
            .shortcuts
            .as_ref()
            .filter(|_| may_shortcut && self.banned.is_none());
        let Some(shortcuts) = shortcuts else {
            return self.start_plainly(scratch);
        };
        let shortcuts = shortcuts.get_or_init(|| self.bpe.build_shortcuts(self.vocab));
        self.shortcuts = Some(shortcuts);
        let (bytes, mut at) = (&self.padded[..self.len], 0);
        while let Some(&byte) = bytes.get(at) {
            let solid = if is_dense(byte) {
                self.solid(shortcuts, at)
            } else {
                NONE
            };
            let (id, len) = if solid == NONE {
                (self.bpe.singles[byte as usize], 1)
            } else {
                (solid, 3)
            };
            if id == NONE {
                self.shortcuts = None;
                scratch.clear();
                return self.start_plainly(scratch);
            }
            scratch.push(id, at, at + len);
            at += len;
        }
        Ok(())
    }

    /// The token of the dense character at `at`, if its bytes are sure to merge into it before
    /// anything else uses them: no token takes part of it together with a neighbour, and every
    /// merge that uses the whole comes later than its own two. Starting from it then changes
    /// nothing, and saves two merges in three.
    #[inline(always)]
    fn solid(&self, shortcuts: &Shortcuts, at: usize) -> u32 {
        let Some(joints) = self.joints else {
            return NONE;
        };
        let clean = |cut: usize| {
            let window = cut
                .checked_sub(3)
                .and_then(|from| self.padded.get(from..)?.first_chunk());
            window.is_some_and(|w| {
                is_dense(w[0]) & is_dense(w[3]) & !joints.is_exception(u64::from_le_bytes(*w))
            })
        };
        if !((at == 0 || clean(at)) && (at + 3 == self.len || clean(at + 3))) {
            return NONE;
        }
        let memo = &shortcuts.solid[dense_index(&self.padded[at..])];
        if memo.load(Relaxed) == 0 {
            memo.store(self.find_solid(shortcuts, at).wrapping_add(2), Relaxed);
        }
        memo.load(Relaxed).wrapping_sub(2)
    }

    #[cold]
    fn find_solid(&self, shortcuts: &Shortcuts, at: usize) -> u32 {
        struct Before<'a>(&'a Job<'a>, u32);
        impl Rules for Before<'_> {
            fn merge(&self, left: &Symbol, right: &Symbol) -> Merge {
                Some(self.0.merge(left, right))
                    .filter(|merge| merge.rank < self.1)
                    .unwrap_or(Merge::NEVER)
            }
        }
        let mut scratch = Scratch::default();
        (at..at + 3)
            .for_each(|i| scratch.push(self.bpe.singles[self.padded[i] as usize], i, i + 1));
        scratch.merge(
            &Before(self, shortcuts.first_use[dense_index(&self.padded[at..])]),
            None,
        );
        let whole = scratch
            .symbols()
            .find(|symbol| symbol.end - symbol.start == 3);
        whole.map_or(NONE, |symbol| symbol.id)
    }

    /// One symbol for each byte or character. Where merges are listed, unknown ones are resolved
    /// here, as tokenizers does; otherwise they may yet merge by their text.
    fn start_plainly(&self, scratch: &mut Scratch) -> Result<()> {
        let (options, bytes) = (&self.bpe.options, &self.padded[..self.len]);
        let listed = matches!(self.bpe.ranks, Ranks::Listed(..));
        let (mut unknown, mut spelled, mut at) = (None, Vec::new(), 0);
        let text = self
            .bpe
            .frozen
            .as_ref()
            .and_then(|trie| Some((trie, str::from_utf8(bytes).ok()?)));
        while at < self.len {
            let mut end = at
                + if self.vocab.is_byte_level() {
                    1
                } else {
                    (bytes[at].leading_ones() as usize).max(1)
                };
            let prefix = if at > 0 {
                options.prefix.as_bytes()
            } else {
                &[]
            };
            let suffix = if end == self.len {
                options.suffix.as_bytes()
            } else {
                &[]
            };
            let mut symbol = &bytes[at..end];
            let id = if let Some((len, id)) =
                text.and_then(|(trie, text)| trie.prefixes(&text[at..]).last())
            {
                end = at + len;
                Some(id)
            } else if !prefix.is_empty() || !suffix.is_empty() {
                spelled.clear();
                spelled.extend(prefix.iter().chain(symbol).chain(suffix));
                symbol = &spelled;
                self.vocab.id(symbol)
            } else if let [byte] = *symbol {
                Some(self.bpe.singles[byte as usize]).filter(|&id| id != NONE)
            } else {
                self.vocab.id_of_prefix(&self.padded[at..], end - at)
            };
            let emit = &mut |id, start, end| scratch.push(id, start, end);
            match id.filter(|&id| !self.bans(id)) {
                None if listed => {
                    if !self.resolve(symbol, (at, end), &mut unknown, emit) && id.is_some() {
                        return Err(Error::SpecialToken(String::from_utf8_lossy(symbol).into()));
                    }
                }
                id => {
                    self.flush(&mut unknown, emit);
                    emit(id.unwrap_or(NONE), at, end);
                }
            }
            at = end;
        }
        self.flush(&mut unknown, &mut |id, start, end| {
            scratch.push(id, start, end)
        });
        if let Some(id) = options.end_of_word {
            scratch.push(id, self.len, self.len);
        }
        Ok(())
    }

    /// Emits fallback bytes for a symbol that has no token, or notes it in `unknown` to become
    /// UNK. False if the model has neither.
    fn resolve(
        &self,
        symbol: &[u8],
        (start, end): (usize, usize),
        unknown: &mut Option<(usize, usize)>,
        emit: &mut impl FnMut(u32, usize, usize),
    ) -> bool {
        let fallback = self.bpe.fallback.as_ref();
        if let Some(ids) =
            fallback.filter(|ids| symbol.iter().all(|&byte| ids[byte as usize] != NONE))
        {
            symbol
                .iter()
                .for_each(|&byte| emit(ids[byte as usize], start, end));
            return true;
        }
        if !self.bpe.options.fuse_unk {
            self.flush(unknown, emit);
        }
        *unknown = Some((unknown.map_or(start, |run| run.0), end));
        self.bpe.options.unk.is_some()
    }

    fn flush(
        &self,
        unknown: &mut Option<(usize, usize)>,
        emit: &mut impl FnMut(u32, usize, usize),
    ) {
        if let (Some((start, end)), Some(unk)) = (unknown.take(), self.bpe.options.unk) {
            emit(unk, start, end);
        }
    }

    #[inline(always)]
    fn finish(&self, scratch: &Scratch, out: &mut Vec<Token>) -> Result<()> {
        let mut unknown = None;
        let by_score = matches!(self.bpe.ranks, Ranks::ByScore(_));
        for &Symbol { id, start, end, .. } in scratch.symbols() {
            if id == NONE
                || unknown.is_some()
                || by_score && self.vocab.kind(id) != Some(Kind::Normal)
            {
                self.finish_irregular(Token { id, start, end }, &mut unknown, out, 0)?;
            } else {
                out.push(Token { id, start, end });
            }
        }
        self.flush(&mut unknown, &mut appender(out));
        Ok(())
    }

    /// Emits a symbol that has no token, or is one of SentencePiece's unused pieces. Those take
    /// part in merging, and are then taken apart again.
    fn finish_irregular(
        &self,
        token: Token,
        unknown: &mut Option<(usize, usize)>,
        out: &mut Vec<Token>,
        depth: u32,
    ) -> Result<()> {
        const DEEPEST: u32 = 100;
        let (start, end) = (token.start as usize, token.end as usize);
        let (bytes, kind) = (&self.padded[start..end], self.vocab.kind(token.id));
        if matches!(kind, Some(Kind::Normal | Kind::UserDefined)) || depth > DEEPEST {
            self.flush(unknown, &mut appender(out));
            out.push(token);
        } else if kind == Some(Kind::Unused)
            && bytes.len() > (bytes[0].leading_ones() as usize).max(1)
        {
            let banned = &|id| id == token.id || self.bans(id);
            let inner = Job {
                padded: bytes,
                len: bytes.len(),
                banned: Some(banned),
                ..*self
            };
            let mut parts = Scratch::default();
            inner.start_plainly(&mut parts)?;
            parts.merge(&inner, None);
            for &Symbol { id, start, end, .. } in parts.symbols() {
                let part = Token {
                    id,
                    start: token.start + start,
                    end: token.start + end,
                };
                self.finish_irregular(part, unknown, out, depth + 1)?;
            }
        } else if !self.resolve(bytes, (start, end), unknown, &mut appender(out)) {
            return Err(Error::Invalid(format!(
                "the vocabulary has no token for the bytes {bytes:02x?}"
            )));
        }
        Ok(())
    }
}

fn appender(out: &mut Vec<Token>) -> impl FnMut(u32, usize, usize) {
    |id, start, end| {
        out.push(Token {
            id,
            start: start as u32,
            end: end as u32,
        })
    }
}
