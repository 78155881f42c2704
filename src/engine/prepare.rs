//! From a window of text to added tokens and spans: all that comes before the cache.
//!
//! The window is converted to UTF-8 and split at raw added tokens. The text between those is
//! normalized, split at normalized added tokens, and pre-tokenized.

use super::added::{Found, MarkGap};
use super::letters::LetterTable;
use super::pipeline::Pipeline;
use super::{Part, Special, Tokenizer};
use crate::base::memory::reserve;
use crate::pipeline::normalize;
use crate::pipeline::pretokenize::Pieces;
use crate::pipeline::pretokenize::fast::Spans;
use crate::spec::{AddedToken, ModelSpec};
use crate::text::edges::{Edges, Start};
use crate::text::origins::{Origin, TrackedStr};
use crate::vocab::adjacency::Adjacency;
use crate::{Error, Result};

/// The longest window, in units. Positions in it are 32-bit, and normalizing may lengthen it.
const MAX_WINDOW: usize = 1 << 29;
/// Only text without safe cuts gives a longer window than this, in units. Memory for such a
/// window is asked for in ways that can fail, and is freed after the call.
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

/// The buffers of the steps, which are reused from window to window.
#[derive(Default)]
pub struct Preparer {
    utf8: Vec<u8>,
    origins: Vec<Origin>,
    normalized: normalize::NormalizeScratch,
    pieces: Pieces,
    spans: Spans,
    /// A long window has grown these buffers.
    pub oversized: bool,
}

/// What a window turns into, in the order of the text.
pub enum Event<'a> {
    /// An added token, and the text that it matched.
    Added(&'a AddedToken, TrackedStr<'a>),
    /// The spans of the text between added tokens.
    Spans(&'a Spans, Edges),
    /// Characters that are each a token, and the table of their ids.
    Letters(&'a LetterTable, &'a [u8]),
    /// A piece with bytes that are not UTF-8.
    Invalid(&'a [u8]),
}

/// The steps to take a window through, and what the call asks of them.
#[derive(Clone, Copy)]
pub struct PrepareOptions<'a> {
    pub tokenizer: &'a Tokenizer,
    pub pipeline: &'a Pipeline,
    pub special: &'a Special,
    /// Tells where pieces may be cut into spans. Without it, each piece is one span.
    pub adjacency: Option<&'a Adjacency>,
    pub gap: Option<&'a MarkGap<'a>>,
    /// Track origins.
    pub offsets: bool,
    /// Report runs of letters as such, in place of their added tokens or spans.
    pub letters: bool,
}

impl Preparer {
    /// Hands `visit` the added tokens and spans of `window`. `position` counts the characters
    /// before the window, while origins are tracked.
    #[inline(always)]
    pub fn run(
        &mut self,
        options: PrepareOptions,
        window: Part,
        position: &mut u32,
        visit: &mut impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let PrepareOptions { tokenizer, pipeline, special, gap, .. } = options;
        if window.text.len() > LONG_WINDOW {
            self.admit_long(window)?;
        }
        let text = match window.text.to_str(&mut self.utf8) {
            Ok(text) => text,
            Err(bytes) => return self.run_invalid(options, bytes, window.edges, position, visit),
        };
        let at_start =
            window.edges.start.starts_segment() && gap.is_none_or(MarkGap::starts_the_text);
        self.origins.clear();
        if options.offsets || at_start && pipeline.needs_first_origins {
            track_origins(window, text, position, &mut self.origins)?;
        }
        let whole = TrackedStr { text, origins: &self.origins };
        let Self { pieces, spans, oversized, .. } = self;
        tokenizer.added.raw.split(
            whole,
            window.edges,
            special,
            options.letters,
            #[inline(always)]
            |found| {
                let (view, edges) = match found {
                    Found::Token(token, view) => return visit(Event::Added(token, view)),
                    Found::Letters(table, run) => return visit(Event::Letters(table, run)),
                    Found::Text(view, edges) if tokenizer.spec.normalizers.is_empty() => {
                        (view, edges)
                    }
                    Found::Text(view, edges) => {
                        let normalized =
                            pipeline.normalizers.apply(view, edges, &mut self.normalized)?;
                        (gap.map_or(normalized, |gap| gap.trim(view.text, normalized)), edges)
                    }
                };
                tokenizer.added.normalized.split(
                    view,
                    edges,
                    special,
                    options.letters,
                    #[inline(always)]
                    |found| {
                        let (view, edges) = match found {
                            Found::Token(token, view) => return visit(Event::Added(token, view)),
                            Found::Letters(table, run) => return visit(Event::Letters(table, run)),
                            Found::Text(view, edges) => (view, edges),
                        };
                        if let Some(letters) =
                            tokenizer.letters.as_ref().filter(|_| options.letters)
                            && let Some(table) = letters.covering(tokenizer, pipeline, view.text)
                        {
                            return visit(Event::Letters(table, view.text.as_bytes()));
                        }
                        // Whether this stretch starts at the caller's first character.
                        let is_first = at_start
                            && view
                                .origins
                                .first()
                                .map_or(view.text.as_ptr() == text.as_ptr(), |origin| {
                                    origin[0] == 0
                                });
                        if view.text.len() > LONG_TEXT {
                            *oversized = true;
                            pipeline.scanner.map_or(Ok(()), |_| spans.reserve(view))?;
                        }
                        if !pipeline.scanner.as_ref().is_some_and(
                            #[inline(always)]
                            |scanner| scanner.scan(view, edges, is_first, options.adjacency, spans),
                        ) {
                            // The rest of the loop reads a scanner's spans by that scanner's rules,
                            // so the text that one declines keeps its pieces whole.
                            let adjacency =
                                options.adjacency.filter(|_| pipeline.scanner.is_none());
                            spans.split(
                                &pipeline.pre_tokenizers,
                                view,
                                edges,
                                adjacency,
                                pieces,
                            )?;
                        }
                        visit(Event::Spans(spans, edges))
                    },
                )
            },
        )
    }

    /// The whole of `window` as UTF-8, for a dictionary, with its origins if `offsets` is set.
    #[inline(always)]
    pub fn unsplit<'a>(
        &'a mut self,
        window: Part<'a>,
        offsets: bool,
        position: &mut u32,
    ) -> Result<TrackedStr<'a>> {
        if window.text.len() > LONG_WINDOW {
            self.admit_long(window)?;
        }
        let text = window.text.to_str(&mut self.utf8).map_err(not_utf8)?;
        self.origins.clear();
        if offsets {
            track_origins(window, text, position, &mut self.origins)?;
        }
        Ok(TrackedStr { text, origins: &self.origins })
    }

    /// Refuses a window that is too long, or else makes room for it.
    #[cold]
    fn admit_long(&mut self, window: Part) -> Result<()> {
        if window.text.len() > MAX_WINDOW {
            let what = "a stretch of text with no safe cut in it";
            return Err(Error::limit(what, "512 Mi characters"));
        }
        self.oversized = true;
        window.text.reserve_utf8(&mut self.utf8)
    }

    /// As [`Preparer::run`], for a window with bytes that are not UTF-8.
    #[cold]
    #[inline(never)]
    fn run_invalid(
        &mut self,
        options: PrepareOptions,
        bytes: &[u8],
        edges: Edges,
        position: &mut u32,
        visit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        // Longest match has no pieces: its tokens run across all that lies between added tokens.
        let is_unsplit = matches!(options.tokenizer.spec.model, ModelSpec::LongestBytes);
        let mut joined = Vec::new();
        let mut join = |event: Event| match event {
            _ if !is_unsplit || options.offsets => visit(event),
            Event::Spans(spans, _) => {
                (0..spans.len()).try_for_each(|span| append(&mut joined, spans.bytes(span)))
            }
            Event::Invalid(bytes) => append(&mut joined, bytes),
            Event::Added(..) | Event::Letters(..) => {
                visit(Event::Invalid(&std::mem::take(&mut joined))).and_then(|()| visit(event))
            }
        };
        self.run_chunks(
            PrepareOptions { letters: false, ..options },
            bytes,
            edges,
            position,
            &mut join,
        )?;
        if joined.is_empty() { Ok(()) } else { visit(Event::Invalid(&joined)) }
    }

    /// Takes the parts of `bytes` that are UTF-8 through the steps, each on its own.
    fn run_chunks(
        &mut self,
        options: PrepareOptions,
        bytes: &[u8],
        edges: Edges,
        position: &mut u32,
        mut visit: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let mut start = edges.start;
        for chunk in bytes.utf8_chunks() {
            let open_end = edges.open_end || !chunk.invalid().is_empty();
            let valid = Part { text: chunk.valid().into(), edges: Edges { start, open_end } };
            self.run(options, valid, position, &mut visit)?;
            if !chunk.invalid().is_empty() {
                visit(Event::Invalid(chunk.invalid()))?;
            }
            start = Start::AfterInvalidBytes;
        }
        Ok(())
    }
}

fn append(out: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    reserve(out, bytes.len()).map(|()| out.extend_from_slice(bytes))
}

/// Appends the origins of `text`, which is `window` as UTF-8, and moves `position` past it.
#[inline(always)]
fn track_origins(
    window: Part,
    text: &str,
    position: &mut u32,
    origins: &mut Vec<Origin>,
) -> Result<()> {
    check_positions(*position as usize + window.text.len())?;
    reserve(origins, text.len())?;
    *position = window.text.origins(text, *position, origins);
    Ok(())
}

/// The error for a dictionary's text that is not UTF-8. It shows the first bytes at fault.
#[cold]
fn not_utf8(text: &[u8]) -> Error {
    let bytes = text.utf8_chunks().next().map_or(text, |chunk| chunk.invalid());
    Error::Invalid(format!(
        "the bytes {bytes:02x?} are not UTF-8, and a dictionary matches only text"
    ))
}
