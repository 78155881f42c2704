//! Ids to text.
//!
//! A chain of stages takes one token at a time and is exact for every decoder. Away from the start
//! of a text and from loose bytes, what it writes for a token is always the same: a table has that.

mod chain;
mod stops;
mod stream;
mod table;

use std::borrow::Cow;

use foldhash::HashMap;

use crate::base::lazy::Once;
use crate::base::memory::reserve;
use crate::pipeline::normalize::Normalizers;
use crate::spec::{self, ModelSpec, NormalizerSpec, SentencePieceDecoder, Spec};
use crate::text::byte_spelling;
use crate::vocab::TokenKind;
use crate::{Error, Result};
use chain::{Memory, Output, REPLACEMENT, Scope, Stage};
pub use stream::DecodeStream;
use table::Table;

#[derive(Clone, Copy, Debug, Default)]
pub struct DecodeOptions {
    pub skip_special_tokens: bool,
    pub skip_unknown: bool,
    /// Leave bytes that are not UTF-8 as they are, even where the format has a rule for them.
    pub raw: bool,
}

pub struct Decoder {
    source: Source,
    stages: Vec<Stage>,
    tables: Once<Result<Tables, String>>,
}

/// The first step, which knows more of a token than its text.
enum Source {
    Text,
    Bytes,
    /// The flags by id, and the symbol that ends each flagged token.
    EndOfWord(Vec<bool>, Vec<u8>),
    SentencePiece(SentencePieceDecoder),
}

struct Tables {
    added: HashMap<u32, Added>,
    steady: Table,
}

struct Added {
    text: String,
    special: bool,
    /// The text is written in the byte-level alphabet.
    spelled: bool,
}

/// Where decoding stands, between two ids.
#[derive(Clone)]
pub struct DecodeState {
    options: DecodeOptions,
    source: Memory,
    memories: Vec<Memory>,
    /// What the next token becomes depends on that token alone.
    steady: bool,
    source_len: usize,
}

impl DecodeState {
    fn output<'a>(&self, bytes: &'a mut Vec<u8>) -> Output<'a> {
        Output { bytes, repair: !self.options.raw, source_len: self.source_len }
    }
}

impl Decoder {
    /// Checks the decoders. Tables are built on first use, so loading does not pay for them.
    pub fn new(spec: &Spec) -> Result<Self> {
        let (source, stages) = match (&spec.model, spec.decoders.as_deref()) {
            (ModelSpec::Dictionary(_), _) => (Source::Text, Vec::new()),
            (_, None) => (Source::Text, vec![Stage::Join(None)]),
            (_, Some([spec::DecoderSpec::ByteLevel, rest @ ..])) => {
                (Source::Bytes, chain::lower(rest, true)?)
            }
            (model, Some([spec::DecoderSpec::EndOfWord(flags), rest @ ..])) => {
                let symbol = match model {
                    ModelSpec::Bpe(bpe) => bpe.end_of_word.and_then(|id| spec.vocab.get(id)),
                    _ => None,
                };
                let source = Source::EndOfWord(flags.clone(), symbol.unwrap_or_default().into());
                (source, chain::lower(rest, true)?)
            }
            (_, Some([spec::DecoderSpec::SentencePiece(options), rest @ ..])) => {
                let mut stages = Vec::new();
                if let Some(rules) = &options.denormalizer {
                    let steps = Normalizers::new(&[NormalizerSpec::SentencePiece(rules.clone())])?;
                    stages.extend([Stage::Gather, Stage::Denormalize(steps)]);
                }
                stages.extend(chain::lower(rest, true)?);
                (Source::SentencePiece(options.clone()), stages)
            }
            (_, Some(decoders)) => (Source::Text, chain::lower(decoders, false)?),
        };
        // Each stage calls the next.
        if stages.len() > 1000 {
            return Err(Error::limit("the number of decoding steps", 1000));
        }
        Ok(Self { source, stages, tables: Once::new() })
    }

    /// The text of `ids`. Here and below, `spec` is the one that this decoder was made from.
    pub fn decode<T: Copy + Into<i64>>(
        &self,
        spec: &Spec,
        ids: &[T],
        options: DecodeOptions,
    ) -> Result<String> {
        let (mut state, mut bytes) = (self.start(options), Vec::new());
        self.feed(spec, &mut state, ids, &mut bytes)?;
        self.finish(state, &mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn start(&self, options: DecodeOptions) -> DecodeState {
        let mut state = DecodeState {
            options,
            source: Memory::default(),
            memories: vec![Memory::default(); self.stages.len()],
            steady: false,
            source_len: 0,
        };
        state.steady = self.is_steady(&state);
        state
    }

    /// Appends the bytes that `ids` decide.
    #[inline]
    pub fn feed<T: Copy + Into<i64>>(
        &self,
        spec: &Spec,
        state: &mut DecodeState,
        mut ids: &[T],
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let tables = self.tables.get_or_init(|| self.build_tables(spec).map_err(|e| e.to_string()));
        let tables = tables.as_ref().map_err(|problem| Error::format("added tokens", problem))?;
        while !ids.is_empty() {
            let (copied, chained) = match state.steady {
                true => tables.steady.copy(ids, state.options.skip_special_tokens, out)?,
                false => (0, 1),
            };
            for &id in &ids[copied..copied + chained] {
                self.step(spec, &tables.added, state, id.into(), out)?;
            }
            ids = &ids[copied + chained..];
        }
        Ok(())
    }

    /// As `feed`, with less to do for the usual token.
    #[inline(always)]
    fn feed_one(
        &self,
        spec: &Spec,
        state: &mut DecodeState,
        id: i64,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        match self.tables.get() {
            Some(Ok(tables)) if state.steady && tables.steady.copy_one(id, out) => Ok(()),
            _ => self.feed(spec, state, &[id], out),
        }
    }

    /// Appends what is still held back.
    pub fn finish(&self, mut state: DecodeState, bytes: &mut Vec<u8>) -> Result<()> {
        let out = &mut state.output(bytes);
        if let Source::SentencePiece(_) = self.source {
            self.release_bytes(&mut state, true, out)?;
        }
        chain::finish(&self.stages, &mut state.memories, out)
    }

    fn is_steady(&self, state: &DecodeState) -> bool {
        let starts_apart = matches!(self.source, Source::SentencePiece(_));
        (state.source.started || !starts_apart)
            && state.source.held.is_empty()
            && (self.stages.iter().zip(&state.memories)).all(|(stage, m)| stage.is_steady(m))
    }

    fn step(
        &self,
        spec: &Spec,
        added: &HashMap<u32, Added>,
        state: &mut DecodeState,
        id: i64,
        bytes: &mut Vec<u8>,
    ) -> Result<()> {
        let added = u32::try_from(id).ok().and_then(|id| added.get(&id));
        let Some((token, kind)) = self.token(spec, id, added) else {
            return if state.options.skip_unknown { Ok(()) } else { Err(Error::UnknownId(id)) };
        };
        if state.options.skip_special_tokens && added.is_some_and(|added| added.special) {
            return Ok(());
        }
        state.source_len += token.len();
        // A token's text, with room for what the usual stages add to it.
        reserve(bytes, 3 * token.len() + 16)?;
        let out = &mut state.output(bytes);
        match &self.source {
            Source::Text | Source::Bytes => self.pass(state, &token, out)?,
            Source::EndOfWord(flags, symbol) => {
                if state.source.held.pop().is_some() {
                    self.pass(state, b" ", out)?;
                }
                let ends_word = flags.get(id as usize) == Some(&true);
                let word = token.strip_suffix(&symbol[..]).filter(|_| ends_word);
                self.pass(state, word.unwrap_or(&token), out)?;
                state.source.held.extend(ends_word.then_some(b' '));
            }
            Source::SentencePiece(_) if kind == TokenKind::Byte => {
                state.source.started = true;
                state.source.held.extend(byte_spelling::fallback_byte(&token));
                self.release_bytes(state, false, out)?;
            }
            Source::SentencePiece(options) => {
                self.release_bytes(state, true, out)?;
                let mut piece = match kind {
                    TokenKind::Control => &[],
                    TokenKind::Unknown => options.unk_surface.as_bytes(),
                    _ => &token[..],
                };
                const SPACE: &[u8] = "▁".as_bytes();
                let (had_text, strips_all) = (!piece.is_empty(), options.remove_extra_whitespaces);
                if (options.add_dummy_prefix || strips_all) && !state.source.started {
                    piece = piece.strip_prefix(SPACE).unwrap_or(piece);
                }
                state.source.started |= !piece.is_empty() || had_text && !strips_all;
                while let Some(at) = piece.windows(SPACE.len()).position(|found| found == SPACE) {
                    self.pass(state, &piece[..at], out)?;
                    self.pass(state, b" ", out)?;
                    piece = &piece[at + SPACE.len()..];
                }
                self.pass(state, piece, out)?;
            }
        }
        state.steady = self.is_steady(state);
        Ok(())
    }

    #[inline]
    fn pass(&self, state: &mut DecodeState, token: &[u8], out: &mut Output) -> Result<()> {
        chain::push(&self.stages, &mut state.memories, token, out)
    }

    /// Passes on SentencePiece's byte pieces once they spell a character, or cannot. Each byte that
    /// is in no character becomes U+FFFD.
    fn release_bytes(&self, state: &mut DecodeState, all: bool, out: &mut Output) -> Result<()> {
        let mut held = std::mem::take(&mut state.source.held);
        while !held.is_empty() {
            let (len, valid) = match str::from_utf8(&held) {
                Ok(text) => (text.len(), true),
                Err(error) if error.valid_up_to() > 0 => (error.valid_up_to(), true),
                Err(error) if error.error_len().is_none() && !all => break,
                Err(_) => (1, false),
            };
            let written = if valid || !out.repair { &held[..len] } else { REPLACEMENT };
            self.pass(state, written, out)?;
            held.drain(..len);
        }
        state.source.held = held;
        Ok(())
    }

    /// What the first stage is given for `id`.
    fn token<'a>(
        &self,
        spec: &'a Spec,
        id: i64,
        added: Option<&'a Added>,
    ) -> Option<(Cow<'a, [u8]>, TokenKind)> {
        let bytes = |text: Cow<'a, str>| match text {
            Cow::Borrowed(text) => Cow::Borrowed(text.as_bytes()),
            Cow::Owned(text) => Cow::Owned(text.into_bytes()),
        };
        if let (ModelSpec::Dictionary(words), None) = (&spec.model, added) {
            let id = i32::try_from(id).ok()? as u32;
            let word = if id == words.unk() { REPLACEMENT.into() } else { bytes(words.word(id)?) };
            return Some((word, TokenKind::Normal));
        }
        let (vocab, id) = (&spec.vocab, u32::try_from(id).ok()?);
        let (kind, wants_bytes) = (vocab.kind(id), matches!(self.source, Source::Bytes));
        let (text, spelled) = match added {
            // The model may have made this id, of the bytes that its spelling stands for.
            Some(added) if !(wants_bytes && kind.is_some()) => {
                (added.text.as_bytes().into(), added.spelled)
            }
            _ if vocab.is_byte_level() && !wants_bytes => (bytes(vocab.spelled(id)?), true),
            _ => (Cow::from(vocab.get(id)?), !vocab.is_byte_level()),
        };
        let mut raw = Vec::new();
        let unspelled =
            wants_bytes && spelled && byte_spelling::unspell(str::from_utf8(&text).ok()?, &mut raw);
        Some((if unspelled { raw.into() } else { text }, kind.unwrap_or(TokenKind::Normal)))
    }

    #[cold]
    fn build_tables(&self, spec: &Spec) -> Result<Tables> {
        let added = added_tokens(spec)?;
        let mut steady = self.start(DecodeOptions { raw: true, ..DecodeOptions::default() });
        for memory in steady.memories.iter_mut().chain([&mut steady.source]) {
            memory.started = true;
        }
        let (vocab, bytes_pass) = (&spec.vocab, self.passes_byte_tokens());
        let bound = if self.is_steady(&steady) { vocab.id_bound() } else { 0 };
        let mut table = Table::new(bound);
        let mut chained: Vec<_> = added.keys().copied().filter(|&id| id < bound).collect();
        if matches!(self.source, Source::Bytes) && vocab.is_byte_level() {
            vocab.iter().for_each(|(id, bytes, _)| table.set(id, bytes, table::PLAIN));
        } else {
            chained = (0..bound).collect();
        }
        let (mut state, mut text) = (steady.clone(), Vec::new());
        for id in chained {
            text.clear();
            state.source_len = 0;
            match self.step(spec, &added, &mut state, id.into(), &mut text) {
                Err(Error::UnknownId(_)) => continue,
                Ok(()) if text.len() < state.source_len + 4096 => {}
                // Stages that blow tokens up are not worth running on the whole vocabulary.
                _ => break,
            }
            let special = added.get(&id).is_some_and(|added| added.special);
            if state.steady && vocab.kind(id) != Some(TokenKind::Byte) {
                table.set(id, &text, if special { table::SPECIAL } else { table::PLAIN });
            } else if let holding = std::mem::replace(&mut state, steady.clone())
                && bytes_pass
                && !special
            {
                self.finish(holding, &mut text)?;
                table.set(id, &text, table::BYTE);
            }
        }
        Ok(Tables { added, steady: table })
    }

    /// Whether byte tokens are all that is ever held back, and come out unchanged in mid-text.
    fn passes_byte_tokens(&self) -> bool {
        let is_idle =
            |stage: &&Stage| matches!(stage, Stage::StripStart { scope: Scope::Text, .. });
        let mut stages = self.stages.iter().rev().skip_while(is_idle);
        match self.source {
            Source::SentencePiece(_) => self.stages.is_empty(),
            Source::Text => {
                matches!(stages.next(), Some(Stage::ByteFallback))
                    && stages.all(|stage| matches!(stage, Stage::Replace(..)))
            }
            _ => false,
        }
    }
}

/// An added token that is matched after normalization also decodes to its normalized form.
fn added_tokens(spec: &Spec) -> Result<HashMap<u32, Added>> {
    let needed = spec.added.iter().any(|token| token.normalized);
    let normalizers = Normalizers::new(if needed { &spec.normalizers } else { &[] })?;
    let spells = spec.normalizers.contains(&NormalizerSpec::ByteLevel);
    // Its normalizer writes real spaces, but its decoder knows the dummy prefix only as `▁`.
    let decoders = spec.decoders.as_deref();
    let escapes = matches!(decoders, Some([spec::DecoderSpec::SentencePiece(_), ..]));
    let describe = |token: &spec::AddedToken| {
        let text = normalizers.spelling(token)?;
        let added = Added {
            text: if token.normalized && escapes { text.replace(' ', "▁") } else { text },
            special: token.special,
            spelled: token.normalized && spells,
        };
        Ok((token.id, added))
    };
    spec.added.iter().map(describe).collect()
}
