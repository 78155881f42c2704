//! Where tokens go: into a list of ids, or into an [`Encoding`] with offsets and word numbers.

use std::borrow::Cow;
use std::ops::Range;

use super::Tokenizer;
use super::packed::BLOCK;
use crate::Result;
use crate::base::memory::{self, append, check_room, reserve};
use crate::pipeline::model::Token;
use crate::pipeline::pretokenize::fast::Spans;
use crate::spec::{AddedToken, ModelSpec};
use crate::text::byte_spelling::may_be_byte_token;
use crate::text::origins::{Origin, TrackedStr};

pub trait Sink {
    const OFFSETS: bool;

    fn ids(&mut self) -> &mut Vec<u32>;

    /// Makes room for this many more tokens. The methods that cannot fail count on it.
    fn reserve(&mut self, tokens: usize) -> Result<()>;

    /// An added token and the text that it matched. Only for `OFFSETS`.
    fn added(&mut self, _token: &AddedToken, _matched: TrackedStr) -> Result<()> {
        Ok(())
    }

    /// A dictionary's token, for the bytes `range` of `view`. If `joins`, it only lengthens the
    /// UNK before it.
    fn word(&mut self, id: u32, joins: bool, view: TrackedStr, range: Range<usize>);

    /// What the model made of the span `index`.
    fn tokens(&mut self, spans: &Spans, index: usize, tokens: &[Token]) -> Result<()>;

    /// Takes `list[ids]` for the span `index`, if the sink needs no more than ids to place them.
    fn place(&mut self, spans: &Spans, index: usize, list: &[u32], ids: Range<usize>) -> bool;
}

impl Sink for Vec<u32> {
    const OFFSETS: bool = false;

    fn ids(&mut self) -> &mut Vec<u32> {
        self
    }

    #[inline(always)]
    fn reserve(&mut self, tokens: usize) -> Result<()> {
        // Ids are copied a block at a time.
        reserve(self, tokens + BLOCK)
    }

    #[inline(always)]
    fn word(&mut self, id: u32, joins: bool, _: TrackedStr, _: Range<usize>) {
        if !joins {
            self.push(id);
        }
    }

    #[inline(always)]
    fn tokens(&mut self, _: &Spans, _: usize, tokens: &[Token]) -> Result<()> {
        memory::extend(self, tokens.iter().map(|token| token.id))
    }

    #[inline(always)]
    fn place(&mut self, _: &Spans, _: usize, list: &[u32], ids: Range<usize>) -> bool {
        append::<_, BLOCK>(self, list, ids);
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
        match self.surfaces.binary_search_by_key(&index, |surface| surface.0) {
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
            _ => blanks(self.token(tokenizer, index).chars(), |&c| c == 'Ġ' || c.is_whitespace()),
        };
        for &add_prefix_space in trims {
            let [start, end] = &mut origin;
            // One space at the very start is taken to be the one that was added.
            if !(add_prefix_space && leading == 1 && (is_first || *start == 0)) {
                *start = (*start + leading).min(*end);
            }
            *end = end.checked_sub(trailing).map_or(*end, |end| end.max(*start));
        }
        origin
    }

    #[inline(always)]
    fn reserve(&mut self, tokens: usize) -> Result<()> {
        reserve(&mut self.ids, tokens)?;
        reserve(&mut self.offsets, tokens)?;
        reserve(&mut self.words, tokens)
    }

    /// Notes the text of the next token, with `space` for each space.
    fn push_surface(&mut self, text: &str, space: &str) -> Result<()> {
        // The string may double as it grows, and the allocator takes some bytes for itself.
        check_room(2 * text.len() * space.len() + 32)?;
        memory::push(&mut self.surfaces, (self.ids.len(), text.replace(' ', space)))
    }

    pub(super) fn truncate(&mut self, len: usize) {
        self.ids.truncate(len);
        self.offsets.truncate(len);
        self.words.truncate(len);
        self.surfaces.truncate(self.surfaces.partition_point(|surface| surface.0 < len));
    }

    /// Trims the offsets, and puts the template's tokens around the text's.
    pub(super) fn finish(
        &mut self,
        tokenizer: &Tokenizer,
        [before, after]: [&[u32]; 2],
    ) -> Result<()> {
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
            for index in 0..self.ids.len() {
                self.offsets[index] = self.trimmed(tokenizer, index, index == 0);
            }
        }
        self.reserve(before.len() + after.len())?;
        surround(&mut self.ids, before, after, |&id| id);
        surround(&mut self.offsets, before, after, |_| [0, 0]);
        surround(&mut self.words, before, after, |_| Self::NO_WORD);
        self.surfaces.iter_mut().for_each(|surface| surface.0 += before.len());
        Ok(())
    }
}

/// How many items at the start, and at the end, are blank.
fn blanks<T>(
    items: impl DoubleEndedIterator<Item = T> + Clone,
    is_blank: impl Fn(&T) -> bool,
) -> (u32, u32) {
    let leading = items.clone().take_while(&is_blank).count();
    (leading as u32, items.rev().take_while(is_blank).count() as u32)
}

pub struct Offsets<'a> {
    tokenizer: &'a Tokenizer,
    pub out: Encoding,
    /// How many pieces have started.
    words: u32,
    widths: &'a [[u8; 2]],
}

/// How many bytes of a span a token covers, as the span's first token and as a later one.
pub(super) type Widths = Box<[[u8; 2]]>;
/// The token's spelling does not tell.
const IRREGULAR: u8 = u8::MAX;

fn widths(tokenizer: &Tokenizer) -> Widths {
    let (vocab, unk, markers) =
        (&tokenizer.spec.vocab, tokenizer.unk(), tokenizer.spaces_are_markers());
    let (prefix, byte_fallback) = match &tokenizer.spec.model {
        ModelSpec::WordPiece(model) => (model.prefix.len(), false),
        ModelSpec::Bpe(model) => (model.prefix.len(), model.byte_fallback),
        ModelSpec::Unigram(model) => (0, model.byte_fallback),
        _ => (0, false),
    };
    let width = |id| {
        let token = vocab
            .get(id)
            .filter(|token| Some(id) != unk && !(byte_fallback && may_be_byte_token(token)))?;
        // A `▁` is taken for a space. If it was one in the text, the widths add up too short, unless
        // a prefix makes up for it.
        let count = if markers {
            token.windows(3).filter(|bytes| *bytes == "▁".as_bytes()).count()
        } else {
            0
        };
        (!markers || prefix == 0).then_some(token.len() - 2 * count)
    };
    let narrow = |width: Option<usize>| {
        width
            .and_then(|width| width.try_into().ok())
            .filter(|&width| width > 0)
            .unwrap_or(IRREGULAR)
    };
    (0..vocab.id_bound())
        .map(width)
        .map(|width| [narrow(width), narrow(width.and_then(|width| width.checked_sub(prefix)))])
        .collect()
}

impl<'a> Offsets<'a> {
    pub fn new(tokenizer: &'a Tokenizer, expected: usize) -> Self {
        let mut out = Encoding::default();
        // Only a guess, so it may fail.
        let _ = out.reserve(expected);
        Self {
            tokenizer,
            out,
            words: 0,
            widths: tokenizer.widths.get_or_init(|| widths(tokenizer)),
        }
    }

    /// A token for the bytes from `start` to `end`, which an end-of-word token has none of.
    #[inline(always)]
    fn push(&mut self, id: u32, origins: &[Origin], start: usize, end: usize) {
        let to = origins[end.max(1) - 1][1];
        self.out.ids.push(id);
        self.out.offsets.push([if start < end { origins[start][0] } else { to }, to]);
        self.out.words.push(self.words.saturating_sub(1));
    }
}

impl Sink for Offsets<'_> {
    const OFFSETS: bool = true;

    fn ids(&mut self) -> &mut Vec<u32> {
        &mut self.out.ids
    }

    #[inline(always)]
    fn reserve(&mut self, tokens: usize) -> Result<()> {
        self.out.reserve(tokens)
    }

    fn added(&mut self, token: &AddedToken, matched: TrackedStr) -> Result<()> {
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
            if Some(token.id) == self.tokenizer.unk()
                && matches!(self.tokenizer.spec.model, ModelSpec::Unigram(_))
            {
                let space = if self.tokenizer.spaces_are_markers() { "▁" } else { " " };
                self.out.push_surface(&spans.padded()[start..end], space)?;
            }
            self.push(token.id, &spans.origins, start, end);
        }
        Ok(())
    }

    /// The tokens' own lengths give their places, if together they are as long as the span.
    #[inline(always)]
    fn place(&mut self, spans: &Spans, index: usize, list: &[u32], ids: Range<usize>) -> bool {
        let ids = &list[ids];
        let (range, len, words) = (spans.range(index), self.out.ids.len(), self.words);
        let origins = &spans.origins[range.clone()];
        self.words += spans.starts_piece(range.start) as u32;
        // WordPiece drops nothing, so one token is the whole word, even if it is UNK.
        if let (&[id], ModelSpec::WordPiece(_)) = (ids, &self.tokenizer.spec.model) {
            self.push(id, origins, 0, origins.len());
            return true;
        }
        let mut at = 0;
        for (i, &id) in ids.iter().enumerate() {
            let width = self.widths[id as usize][(i > 0) as usize];
            let ends = origins.get(at).zip(origins.get(at + width as usize - 1));
            let Some((first, last)) = ends.filter(|_| width != IRREGULAR) else {
                at = usize::MAX;
                break;
            };
            self.out.ids.push(id);
            self.out.offsets.push([first[0], last[1]]);
            self.out.words.push(self.words.saturating_sub(1));
            at += width as usize;
        }
        if at != origins.len() {
            self.out.truncate(len);
            self.words = words;
        }
        at == origins.len()
    }
}
