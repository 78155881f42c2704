//! From a window of text to added tokens and spans: all that comes before the cache.

use super::added::{Found, Special};
use super::marked::Gap;
use super::{Part, Tokenizer};
use crate::base::memory::reserve;
use crate::pipeline::normalize;
use crate::pipeline::pretokenize::Pieces;
use crate::pipeline::pretokenize::fast::Spans;
use crate::spec::{AddedToken, ModelSpec};
use crate::text::edges::{Edges, Start};
use crate::text::origins::{Origin, TrackedStr};
use crate::vocab::adjacency::Adjacency;
use crate::{Error, Result};

/// Positions in a window are 32-bit, with room for normalizing to lengthen it.
const MAX_WINDOW: usize = 1 << 29;
/// Text with safe cuts in it gives shorter windows than this, in units. The memory for a longer
/// one is asked for in ways that can fail, and is not kept.
const LONG_WINDOW: usize = 32 << 10;
/// The same for a window's normalized text, in bytes.
const LONG_TEXT: usize = 96 << 10;

/// Refuses a text whose characters are too many for origins to number.
pub fn check_positions(characters: usize) -> Result<()> {
    match characters > i32::MAX as usize {
        true => Err(Error::limit("a text with offsets", "2 Gi characters")),
        false => Ok(()),
    }
}

#[derive(Default)]
pub struct Preparer {
    utf8: Vec<u8>,
    origins: Vec<Origin>,
    normalized: normalize::NormalizeScratch,
    pieces: Pieces,
    spans: Spans,
    /// A long window has grown these buffers.
    pub swollen: bool,
}

pub enum Event<'a> {
    Added(&'a AddedToken, TrackedStr<'a>),
    Spans(&'a Spans, Edges),
    /// All of the window, for a dictionary.
    Unsplit(TrackedStr<'a>),
    /// Bytes that are not UTF-8, which are a piece of their own.
    Invalid(&'a [u8]),
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub tokenizer: &'a Tokenizer,
    pub special: &'a Special,
    /// Where pieces may be cut into spans.
    pub adjacency: Option<&'a Adjacency>,
    pub gap: Option<&'a Gap<'a>>,
    pub offsets: bool,
}

impl Preparer {
    /// `position` counts the characters before the window, while origins are tracked.
    #[inline(always)]
    pub fn run(
        &mut self,
        request: Request,
        window: Part,
        position: &mut u32,
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let Request { tokenizer, special, gap, .. } = request;
        if window.text.len() > LONG_WINDOW {
            self.admit_long(window)?;
        }
        let text = match window.text.to_str(&mut self.utf8) {
            Ok(text) => text,
            Err(bytes) => return self.run_invalid(request, bytes, window.edges, position, visit),
        };
        let at_start = window.edges.start.starts_segment() && gap.is_none_or(Gap::starts_the_text);
        self.origins.clear();
        if request.offsets
            || matches!(special, Special::Within(_))
            || at_start && tokenizer.asks_for_first
        {
            check_positions(*position as usize + window.text.len())?;
            reserve(&mut self.origins, text.len())?;
            *position = window.text.origins(text, *position, &mut self.origins);
        }
        let whole = TrackedStr { text, origins: &self.origins };
        if let ModelSpec::Dictionary(_) = tokenizer.spec.model {
            return visit(Event::Unsplit(whole));
        }
        let Self { pieces, spans, swollen, .. } = self;
        tokenizer.added.raw.split(
            whole,
            window.edges,
            special,
            #[inline(always)]
            |found| {
                let (view, edges) = match found {
                    Found::Token(token, view) => return visit(Event::Added(token, view)),
                    Found::Text(view, edges) if tokenizer.spec.normalizers.is_empty() => {
                        (view, edges)
                    }
                    Found::Text(view, edges) => {
                        let normalized =
                            tokenizer.normalizers.apply(view, edges, &mut self.normalized)?;
                        (gap.map_or(normalized, |gap| gap.trim(view.text, normalized)), edges)
                    }
                };
                tokenizer.added.normalized.split(
                    view,
                    edges,
                    special,
                    #[inline(always)]
                    |found| {
                        let (view, edges) = match found {
                            Found::Token(token, view) => return visit(Event::Added(token, view)),
                            Found::Text(view, edges) => (view, edges),
                        };
                        let is_first = at_start
                            && view
                                .origins
                                .first()
                                .map_or(view.text.as_ptr() == text.as_ptr(), |origin| {
                                    origin[0] == 0
                                });
                        if view.text.len() > LONG_TEXT {
                            *swollen = true;
                            tokenizer.scanner.map_or(Ok(()), |_| spans.reserve(view))?;
                        }
                        if !tokenizer.scanner.as_ref().is_some_and(
                            #[inline(always)]
                            |scanner| scanner.scan(view, edges, is_first, request.adjacency, spans),
                        ) {
                            tokenizer.pre_tokenizers.split(view, edges, pieces)?;
                            spans.adopt(pieces, edges)?;
                        }
                        visit(Event::Spans(spans, edges))
                    },
                )
            },
        )
    }

    #[cold]
    fn admit_long(&mut self, window: Part) -> Result<()> {
        if window.text.len() > MAX_WINDOW {
            let what = "a stretch of text with no safe cut in it";
            return Err(Error::limit(what, "512 Mi characters"));
        }
        self.swollen = true;
        window.text.reserve_utf8(&mut self.utf8)
    }

    #[cold]
    #[inline(never)]
    fn run_invalid(
        &mut self,
        request: Request,
        bytes: &[u8],
        edges: Edges,
        position: &mut u32,
        mut visit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let mut start = edges.start;
        for chunk in bytes.utf8_chunks() {
            let open_end = edges.open_end || !chunk.invalid().is_empty();
            let valid = Part { text: chunk.valid().into(), edges: Edges { start, open_end } };
            self.run(request, valid, position, &mut visit)?;
            if !chunk.invalid().is_empty() {
                visit(Event::Invalid(chunk.invalid()))?;
            }
            start = Start::AfterInvalidBytes;
        }
        Ok(())
    }
}
