//! From text to the first symbols, and from the last symbols to tokens. What has no token is
//! resolved before merging where merges are listed, as in tokenizers; otherwise it may yet merge by
//! its text, and is resolved afterwards.

use std::ops::Range;

use super::merge::{Symbol, Words};
use super::{Job, NONE, Ranks};

use crate::model::Token;
use crate::vocab::Kind;
use crate::{Error, Result};

/// The bytes of a run of unknown characters, whose UNK is still to be emitted.
type Unknown = Option<(usize, usize)>;

fn char_len(lead: u8) -> usize {
    (lead.leading_ones() as usize).max(1)
}

fn appender(out: &mut Vec<Token>) -> impl FnMut(u32, usize, usize) {
    |id, start, end| out.push(Token { id, start: start as u32, end: end as u32 })
}

impl Job<'_> {
    /// Pushes the first symbols of the bytes `range`.
    #[inline(always)]
    pub(super) fn start(&self, range: Range<usize>, words: &mut Words) -> Result<()> {
        let (options, first, mut at) = (&self.bpe.options, words.len(), range.start);
        let plain =
            options.prefix.is_empty() && options.suffix.is_empty() && options.end_of_word.is_none();
        if !plain || self.banned.is_some() || self.bpe.frozen.is_some() {
            return self.start_in_full(range, words);
        }
        let (bytes, by_char) = (&self.padded[..range.end], !self.vocab.is_byte_level());
        while let Some(&byte) = bytes.get(at) {
            let (mut id, mut len) = (self.bpe.alphabet.singles[byte as usize], 1);
            if by_char && !byte.is_ascii() {
                len = char_len(byte);
                id = self.vocab.index().id(self.padded, at..at + len).unwrap_or(NONE);
            } else if let Some(shortcuts) = self.shortcuts.filter(|_| !byte.is_ascii()) {
                (id, len) =
                    self.solid(shortcuts, at, (range.start, range.end)).unwrap_or((id, len));
            }
            if id == NONE {
                words.truncate(first);
                return self.start_in_full(range, words);
            }
            words.push(id, at, at + len);
            at += len;
        }
        Ok(())
    }

    #[inline(never)]
    fn start_in_full(&self, range: Range<usize>, words: &mut Words) -> Result<()> {
        let (options, listed) = (&self.bpe.options, matches!(self.bpe.ranks, Ranks::Listed(..)));
        let frozen = self
            .bpe
            .frozen
            .as_ref()
            .and_then(|trie| Some((trie, str::from_utf8(&self.padded[range.clone()]).ok()?)));
        let (mut unknown, mut spelled, mut at) = (None, Vec::new(), range.start);
        let emit = &mut |id, start, end| words.push(id, start, end);
        while at < range.end {
            let mut end =
                at + if self.vocab.is_byte_level() { 1 } else { char_len(self.padded[at]) };
            let prefix = if at > range.start { options.prefix.as_bytes() } else { &[] };
            let suffix = if end == range.end { options.suffix.as_bytes() } else { &[] };
            let mut symbol = &self.padded[at..end];
            let id = if let Some((len, id)) =
                frozen.and_then(|(trie, text)| trie.prefixes(&text[at - range.start..]).last())
            {
                end = at + len;
                Some(id)
            } else if !prefix.is_empty() || !suffix.is_empty() {
                spelled.clear();
                spelled.extend(prefix.iter().chain(symbol).chain(suffix));
                symbol = &spelled;
                self.vocab.id(symbol)
            } else if let [byte] = *symbol {
                Some(self.bpe.alphabet.singles[byte as usize]).filter(|&id| id != NONE)
            } else {
                self.vocab.index().id(self.padded, at..end)
            };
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
        self.flush(&mut unknown, emit);
        if let Some(id) = options.end_of_word {
            emit(id, range.end, range.end);
        }
        Ok(())
    }

    /// Emits fallback bytes for a symbol that has no token, or notes it in `unknown`. False if the
    /// model has neither those nor UNK.
    fn resolve(
        &self,
        symbol: &[u8],
        (start, end): (usize, usize),
        unknown: &mut Unknown,
        emit: &mut impl FnMut(u32, usize, usize),
    ) -> bool {
        let fallback = self.bpe.alphabet.fallback.as_ref();
        if let Some(ids) =
            fallback.filter(|ids| symbol.iter().all(|&byte| ids[byte as usize] != NONE))
        {
            symbol.iter().for_each(|&byte| emit(ids[byte as usize], start, end));
            return true;
        }
        if !self.bpe.options.fuse_unk {
            self.flush(unknown, emit);
        }
        *unknown = Some((unknown.map_or(start, |run| run.0), end));
        self.bpe.options.unk.is_some()
    }

    #[inline(always)]
    fn flush(&self, unknown: &mut Unknown, emit: &mut impl FnMut(u32, usize, usize)) {
        if let (Some((start, end)), Some(unk)) = (unknown.take(), self.bpe.options.unk) {
            emit(unk, start, end);
        }
    }

    /// Appends the tokens of a word's merged symbols.
    #[inline(always)]
    pub(super) fn emit<'s>(
        &self,
        symbols: impl Iterator<Item = &'s Symbol>,
        out: &mut Vec<Token>,
    ) -> Result<()> {
        let mut unknown = None;

        for &Symbol { id, start, end, .. } in symbols {
            if id == NONE
                || unknown.is_some()
                || self.bpe.has_irregular_kinds && self.vocab.kind(id) != Some(Kind::Normal)
            {
                self.emit_irregular(Token { id, start, end }, &mut unknown, out, 0)?;
            } else {
                out.push(Token { id, start, end });
            }
        }
        self.flush(&mut unknown, &mut appender(out));
        Ok(())
    }

    /// Emits a symbol that has no token, or is one of SentencePiece's unused pieces. Those take
    /// part in merging, and are then taken apart again.
    fn emit_irregular(
        &self,
        token: Token,
        unknown: &mut Unknown,
        out: &mut Vec<Token>,
        depth: u32,
    ) -> Result<()> {
        const DEEPEST: u32 = 100;
        let (start, end) = (token.start as usize, token.end as usize);
        let (bytes, kind) = (&self.padded[start..end], self.vocab.kind(token.id));
        if matches!(kind, Some(Kind::Normal | Kind::UserDefined)) || depth > DEEPEST {
            self.flush(unknown, &mut appender(out));
            out.push(token);
        } else if kind == Some(Kind::Unused) && bytes.len() > char_len(bytes[0]) {
            let banned = &|id| id == token.id || self.bans(id);
            let (inner, mut parts) = (Job { banned: Some(banned), ..*self }, Words::default());
            inner.start_in_full(start..end, &mut parts)?;
            parts.merge_alone(0..parts.len(), &inner, None)?;
            for &Symbol { id, start, end, .. } in parts.symbols(0..parts.len()) {
                self.emit_irregular(Token { id, start, end }, unknown, out, depth + 1)?;
            }
        } else if !self.resolve(bytes, (start, end), unknown, &mut appender(out)) {
            return Err(Error::Invalid(format!(
                "the vocabulary has no token for the bytes {bytes:02x?}"
            )));
        }
        Ok(())
    }
}
