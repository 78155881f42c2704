//! The sink that builds an [`Encoding`]: it works out where each token lies in the caller's text.
//!
//! The cache holds only ids. Their places follow from the tokens' lengths wherever those add up to
//! the span's length. Any other span goes to the model again, which reports the places.

use std::ops::Range;

use super::lookup::SpanLookup;
use super::pipeline::Pipeline;
use super::sink::Sink;
use super::{Encoding, Tokenizer};
use crate::Result;
use crate::pipeline::model::Token;
use crate::pipeline::pretokenize::fast::Spans;
use crate::spec::{AddedToken, ModelSpec};
use crate::text::byte_spelling::may_be_byte_token;
use crate::text::origins::{Origin, TrackedStr};

/// Collects tokens with their offsets and word numbers.
pub struct OffsetSink<'a> {
    tokenizer: &'a Tokenizer,
    pub out: Encoding,
    /// How many pieces have started.
    words: u32,
    /// By id. Empty for a dictionary, which reports its tokens' places itself.
    lengths: &'a [TokenLengths],
}

/// How many bytes of a span a token covers, as the span's first token and as a later one.
pub type TokenLengths = [u8; 2];
/// In place of a length that the token's spelling does not tell, as for UNK.
const IRREGULAR: u8 = u8::MAX;

/// The lengths of every token, by id.
fn token_lengths(tokenizer: &Tokenizer, pipeline: &Pipeline) -> Box<[TokenLengths]> {
    let vocab = &tokenizer.spec.vocab;
    let unk = tokenizer.unk();
    let markers = pipeline.spaces_are_markers();
    let (prefix, byte_fallback) = match &tokenizer.spec.model {
        ModelSpec::WordPiece(model) => (model.prefix.len(), false),
        ModelSpec::Bpe(model) => (model.prefix.len(), model.byte_fallback),
        ModelSpec::Unigram(model) => (0, model.byte_fallback),
        _ => (0, false),
    };
    let length = |id| {
        let token = vocab
            .get(id)
            .filter(|token| Some(id) != unk && !(byte_fallback && may_be_byte_token(token)))?;
        // A `▁` is counted as the one byte of a space. If the text had a real `▁`, the lengths add
        // up too short, which is noticed. A prefix could hide that, so with one no length is
        // trusted.
        let count = if markers {
            token.windows(3).filter(|bytes| *bytes == "▁".as_bytes()).count()
        } else {
            0
        };
        (!markers || prefix == 0).then_some(token.len() - 2 * count)
    };
    let narrow = |length: Option<usize>| {
        length
            .and_then(|length| length.try_into().ok())
            .filter(|&length| length > 0)
            .unwrap_or(IRREGULAR)
    };
    (0..vocab.id_bound())
        .map(length)
        .map(|length| {
            [narrow(length), narrow(length.and_then(|length| length.checked_sub(prefix)))]
        })
        .collect()
}

impl<'a> OffsetSink<'a> {
    /// A sink with room for `expected` tokens.
    pub fn new(tokenizer: &'a Tokenizer, expected: usize) -> Self {
        let mut out = Encoding::default();
        // The number is only a guess, so a failure here is no error.
        let _ = out.reserve(expected);
        let lengths = tokenizer.pipeline().map_or(&[][..], |pipeline| {
            pipeline.token_lengths.get_or_init(|| token_lengths(tokenizer, pipeline))
        });
        Self { tokenizer, out, words: 0, lengths }
    }

    /// Appends a token for the bytes `start..end`. An end-of-word token has none, and lies at the
    /// end of the one before.
    #[inline(always)]
    fn push(&mut self, id: u32, origins: &[Origin], start: usize, end: usize) {
        let to = origins[end.max(1) - 1][1];
        self.out.ids.push(id);
        self.out.offsets.push([if start < end { origins[start][0] } else { to }, to]);
        self.out.words.push(self.words.saturating_sub(1));
    }

    /// Notes the text of the UNK that comes next, for the models that list it as the token.
    fn show_unknown(&mut self, spans: &Spans, range: Range<usize>, ends_span: bool) -> Result<()> {
        let suffix = match &self.tokenizer.spec.model {
            ModelSpec::Unigram(_) => "",
            ModelSpec::Bpe(bpe) if bpe.unk_shows_text && ends_span => &bpe.suffix,
            ModelSpec::Bpe(bpe) if bpe.unk_shows_text => "",
            _ => return Ok(()),
        };
        let markers = self.tokenizer.pipeline().is_some_and(Pipeline::spaces_are_markers);
        let text = spans.padded().get(range).unwrap_or_default();
        self.out.push_surface(&[text, suffix].concat(), if markers { "▁" } else { " " })
    }
}

impl Sink for OffsetSink<'_> {
    const OFFSETS: bool = true;

    #[inline(always)]
    fn id_list(&mut self) -> Option<&mut Vec<u32>> {
        None
    }

    #[inline(always)]
    fn reserve(&mut self, tokens: usize) -> Result<()> {
        self.out.reserve(tokens)
    }

    fn added(&mut self, token: &AddedToken, matched: TrackedStr, _: &mut SpanLookup) -> Result<()> {
        // Nothing is staged: with offsets, the stage is emptied at the end of every run.
        self.reserve(1)?;
        if matched.text != token.content {
            self.out.push_surface(matched.text, " ")?;
        }
        self.word(token.id, false, matched, 0..matched.text.len());
        Ok(())
    }

    fn word(&mut self, id: u32, joins: bool, view: TrackedStr, range: Range<usize>) {
        if let (true, Some(last)) = (joins, self.out.offsets.last_mut()) {
            last[1] = view.origins[range.end - 1][1];
        } else {
            self.words += 1;
            self.push(id, view.origins, range.start, range.end);
        }
    }

    fn tokens(&mut self, spans: &Spans, index: usize, tokens: &[Token]) -> Result<()> {
        self.reserve(tokens.len())?;
        self.words += spans.starts_piece(spans.range(index).start) as u32;
        for token in tokens {
            let (start, end) = (token.start as usize, token.end as usize);
            if Some(token.id) == self.tokenizer.unk() {
                self.show_unknown(spans, start..end, end == spans.range(index).end)?;
            }
            self.push(token.id, &spans.origins, start, end);
        }
        Ok(())
    }

    /// The tokens' own lengths give their places, if together they are as long as the span.
    #[inline(always)]
    fn place(&mut self, spans: &Spans, index: usize, list: &[u32], ids: Range<usize>) -> bool {
        let ids = &list[ids];
        let range = spans.range(index);
        let tokens_before = self.out.ids.len();
        let words_before = self.words;
        let origins = &spans.origins[range.clone()];
        self.words += spans.starts_piece(range.start) as u32;
        // WordPiece drops nothing, so one token is the whole word, even if it is UNK.
        if let (&[id], ModelSpec::WordPiece(_)) = (ids, &self.tokenizer.spec.model) {
            self.push(id, origins, 0, origins.len());
            return true;
        }
        let mut at = 0;
        for (i, &id) in ids.iter().enumerate() {
            let length = self.lengths[id as usize][(i > 0) as usize];
            let ends = origins.get(at).zip(origins.get(at + length as usize - 1));
            let Some((first, last)) = ends.filter(|_| length != IRREGULAR) else {
                at = usize::MAX;
                break;
            };
            self.out.ids.push(id);
            self.out.offsets.push([first[0], last[1]]);
            self.out.words.push(self.words.saturating_sub(1));
            at += length as usize;
        }
        if at != origins.len() {
            self.out.truncate(tokens_before);
            self.words = words_before;
        }
        at == origins.len()
    }
}
