//! Where tokens go: into a list of ids, or into an [`Encoding`] with offsets and word numbers.

use std::borrow::Cow;
use std::ops::Range;

use super::Tokenizer;
use crate::aligned::{Origin, View};
use crate::model::Token;
use crate::spec::{AddedToken, Model};
use crate::split::Spans;
use crate::vocab::Kind;

pub trait Sink {
    const OFFSETS: bool;

    fn ids(&mut self) -> &mut Vec<u32>;

    /// An added token and the text that it matched.
    fn added(&mut self, token: &AddedToken, matched: View);

    /// A dictionary's token, for the bytes `range` of `view`. If `joins`, it only lengthens the
    /// UNK before it.
    fn word(&mut self, id: u32, joins: bool, view: View, range: Range<usize>);

    /// What the model made of the span `index`.
    fn tokens(&mut self, spans: &Spans, index: usize, tokens: &[Token]);

    /// Takes the ids of the span `index`, if the sink needs no more than ids to place them.
    fn place(&mut self, spans: &Spans, index: usize, ids: &[u32]) -> bool;
}

impl Sink for Vec<u32> {
    const OFFSETS: bool = false;

    fn ids(&mut self) -> &mut Vec<u32> {
        self
    }

    fn added(&mut self, token: &AddedToken, _: View) {
        self.push(token.id);
    }

    #[inline(always)]
    fn word(&mut self, id: u32, joins: bool, _: View, _: Range<usize>) {
        if !joins {
            self.push(id);
        }
    }

    #[inline(always)]
    fn tokens(&mut self, _: &Spans, _: usize, tokens: &[Token]) {
        self.extend(tokens.iter().map(|token| token.id));
    }

    fn place(&mut self, _: &Spans, _: usize, ids: &[u32]) -> bool {
        self.extend_from_slice(ids);
        true
    }
}

/// The tokens of one text, with where each came from.
#[derive(Clone, Debug, Default)]
pub struct Encoding {
    pub ids: Vec<u32>,
    /// In characters of the caller's text.
    pub offsets: Vec<Origin>,
    /// The number of each token's piece; [`Encoding::NO_WORD`] for the template's tokens.
    pub words: Vec<u32>,
    /// By rising index, the tokens that stand for other text than their own spelling.
    surfaces: Vec<(usize, String)>,
}

impl Encoding {
    pub const NO_WORD: u32 = u32::MAX;

    /// The token at `index`, as tokenizers gives it: an added token with the spaces that it took,
    /// and Unigram's UNK as the text that it stands for.
    pub fn token<'a>(&'a self, tokenizer: &'a Tokenizer, index: usize) -> Cow<'a, str> {
        match self
            .surfaces
            .binary_search_by_key(&index, |surface| surface.0)
        {
            Ok(found) => self.surfaces[found].1.as_str().into(),
            Err(_) => tokenizer.token(self.ids[index]).unwrap_or_default(),
        }
    }

    /// The offsets at `index` less the token's spaces, if the post-processor trims them.
    /// `is_first` says that the token is the first that is kept.
    pub fn trimmed(&self, tokenizer: &Tokenizer, index: usize, is_first: bool) -> Origin {
        let (mut origin, trims) = (self.offsets[index], &tokenizer.spec.template.trims);
        if trims.is_empty() {
            return origin;
        }
        let (vocab, id) = (&tokenizer.spec.vocab, self.ids[index]);
        let (leading, trailing) = match vocab.get(id) {
            Some(bytes) if vocab.is_byte_level() && tokenizer.added_token(id).is_none() => {
                blanks(bytes.iter(), |&&byte| byte == b' ')
            }
            _ => blanks(self.token(tokenizer, index).chars(), |&c| {
                c == 'Ġ' || c.is_whitespace()
            }),
        };
        for &add_prefix_space in trims {
            let [start, end] = &mut origin;
            // One space at the very start is taken to be the one that was added.
            if !(add_prefix_space && leading == 1 && (is_first || *start == 0)) {
                *start = (*start + leading).min(*end);
            }
            *end = end
                .checked_sub(trailing)
                .map_or(*end, |end| end.max(*start));
        }
        origin
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.ids.truncate(len);
        self.offsets.truncate(len);
        self.words.truncate(len);
        self.surfaces.retain(|surface| surface.0 < len);
    }

    /// Trims the offsets, and puts the template's tokens around the text's.
    pub(super) fn finish(&mut self, tokenizer: &Tokenizer, [before, after]: [&[u32]; 2]) {
        fn surround<T: Copy>(
            items: &mut Vec<T>,
            before: &[u32],
            after: &[u32],
            item: impl Fn(&u32) -> T,
        ) {
            items.splice(0..0, before.iter().map(&item));
            items.extend(after.iter().map(item));
        }
        if !tokenizer.spec.template.trims.is_empty() {
            self.offsets = (0..self.ids.len())
                .map(|index| self.trimmed(tokenizer, index, index == 0))
                .collect();
        }
        surround(&mut self.ids, before, after, |&id| id);
        surround(&mut self.offsets, before, after, |_| [0, 0]);
        surround(&mut self.words, before, after, |_| Self::NO_WORD);
        self.surfaces
            .iter_mut()
            .for_each(|surface| surface.0 += before.len());
    }
}

/// How many items at the start, and at the end, are blank.
fn blanks<T>(
    items: impl DoubleEndedIterator<Item = T> + Clone,
    is_blank: impl Fn(&T) -> bool,
) -> (u32, u32) {
    let leading = items.clone().take_while(&is_blank).count();
    (
        leading as u32,
        items.rev().take_while(is_blank).count() as u32,
    )
}

pub struct Offsets<'a> {
    tokenizer: &'a Tokenizer,
    pub out: Encoding,
    /// How many pieces have started.
    words: u32,
    /// Looked up once, since every cached span needs them.
    unk: Option<u32>,
    continuation_prefix: usize,
}

impl<'a> Offsets<'a> {
    pub fn new(tokenizer: &'a Tokenizer, expected: usize) -> Self {
        let continuation_prefix = match &tokenizer.spec.model {
            Model::WordPiece(model) => model.prefix.len(),
            Model::Bpe(model) => model.prefix.len(),
            _ => 0,
        };
        let mut out = Encoding::default();
        out.ids.reserve(expected);
        out.offsets.reserve(expected);
        out.words.reserve(expected);
        Self {
            tokenizer,
            out,
            words: 0,
            unk: tokenizer.unk(),
            continuation_prefix,
        }
    }

    /// A token for the bytes from `start` to `end`, which an end-of-word token has none of.
    #[inline(always)]
    fn push(&mut self, id: u32, origins: &[Origin], start: usize, end: usize) {
        let to = origins[end.max(1) - 1][1];
        self.out.ids.push(id);
        self.out
            .offsets
            .push([if start < end { origins[start][0] } else { to }, to]);
        self.out.words.push(self.words.saturating_sub(1));
    }

    #[inline(always)]
    fn enter(&mut self, spans: &Spans, index: usize) -> usize {
        let start = spans.range(index).start;
        self.words += spans.starts_piece(start) as u32;
        start
    }

    /// How many bytes of a span the token covers, if its spelling tells.
    #[inline(always)]
    fn width(&self, id: u32, is_first: bool, markers: bool) -> Option<usize> {
        let vocab = &self.tokenizer.spec.vocab;
        let token = vocab
            .get(id)
            .filter(|_| Some(id) != self.unk && vocab.kind(id) != Some(Kind::Byte))?;
        if markers {
            let count = token
                .windows(3)
                .filter(|bytes| *bytes == "▁".as_bytes())
                .count();
            return Some(token.len() - 2 * count)
                .filter(|_| self.continuation_prefix == 0 && !token.starts_with(b"<0x"));
        }
        token.len().checked_sub(if is_first {
            0
        } else {
            self.continuation_prefix
        })
    }
}

impl Sink for Offsets<'_> {
    const OFFSETS: bool = true;

    fn ids(&mut self) -> &mut Vec<u32> {
        &mut self.out.ids
    }

    fn added(&mut self, token: &AddedToken, matched: View) {
        if matched.text != token.content {
            self.out
                .surfaces
                .push((self.out.ids.len(), matched.text.into()));
        }
        self.word(token.id, false, matched, 0..matched.text.len());
    }

    fn word(&mut self, id: u32, joins: bool, view: View, range: Range<usize>) {
        if let (true, Some(last)) = (joins, self.out.offsets.last_mut()) {
            last[1] = view.origins[range.end - 1][1];
        } else {
            self.words += 1;
            self.push(id, view.origins, range.start, range.end);
        }
    }

    fn tokens(&mut self, spans: &Spans, index: usize, tokens: &[Token]) {
        self.enter(spans, index);
        for token in tokens {
            let (start, end) = (token.start as usize, token.end as usize);
            if Some(token.id) == self.unk && matches!(self.tokenizer.spec.model, Model::Unigram(_))
            {
                let markers = self.tokenizer.spaces_are_markers();
                let surface =
                    spans.padded()[start..end].replace(' ', if markers { "▁" } else { " " });
                self.out.surfaces.push((self.out.ids.len(), surface));
            }
            self.push(token.id, &spans.origins, start, end);
        }
    }

    /// The tokens' own lengths give their places, if together they are as long as the span.
    #[inline(always)]
    fn place(&mut self, spans: &Spans, index: usize, ids: &[u32]) -> bool {
        let markers = self.tokenizer.spaces_are_markers();
        let (len, words, end) = (self.out.ids.len(), self.words, spans.range(index).end);
        let mut at = self.enter(spans, index);
        for (i, &id) in ids.iter().enumerate() {
            let Some(next) = self
                .width(id, i == 0, markers)
                .map(|width| at + width)
                .filter(|&next| next <= end)
            else {
                at = usize::MAX;
                break;
            };
            self.push(id, &spans.origins, at, next);
            at = next;
        }
        if at != end {
            self.out.ids.truncate(len);
            self.out.offsets.truncate(len);
            self.out.words.truncate(len);
            self.words = words;
        }
        at == end
    }
}
