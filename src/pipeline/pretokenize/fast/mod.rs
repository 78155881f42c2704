//! The vector scanner: the splits that real models use, at 64 bytes a step.
//!
//! It gives the same pieces as `pretokenize`, and further cuts them into *spans* wherever no token
//! can cross. Spans are what the cache holds.

mod classes;

mod regex;
mod words;

use std::ops::Range;

use classes::{Carry, Cursor, PADDING};
use regex::{Fix, Rule};
use words::Isolate;

use crate::Result;
use crate::base::memory::{append, check_room, reserve, reserve_text};
use crate::base::simd::{Backend, GROUP, Kernel, Vector, ones};
use crate::base::unicode::is_bert_ideograph;
use crate::pipeline::pretokenize::Pieces;
use crate::spec::{Behavior, PreTokenizerSpec, Prepend};
use crate::text::edges::Edges;
use crate::text::origins::{Origin, TrackedStr};
use crate::text::regex::Pattern;
use crate::text::regex::known;
use crate::vocab::adjacency::{Adjacency, DENSE_LEADS};

const ZEROS: &str = match str::from_utf8(&[0; PADDING]) {
    Ok(zeros) => zeros,
    Err(_) => unreachable!(),
};

/// A bit for each byte of a text, and one for its end.
#[derive(Default)]
struct Bitmap(Vec<u64>);

impl Bitmap {
    #[inline(always)]
    fn reset(&mut self, text_len: usize) {
        self.0.clear();
        // Enough for a line, without a call.
        self.0.extend([0; 8]);
        self.0.resize(text_len / 64 + 1, 0);
    }

    fn get(&self, at: usize) -> bool {
        self.0[at / 64] >> (at % 64) & 1 != 0
    }

    fn set(&mut self, at: usize) {
        self.0[at / 64] |= 1 << (at % 64);
    }

    fn clear(&mut self, at: usize) {
        self.0[at / 64] &= !(1 << (at % 64));
    }
}

/// A text and its spans.
#[derive(Default)]
pub struct Spans {
    /// Followed by [`PADDING`].
    padded: String,
    pub origins: Vec<Origin>,
    starts: Positions,
    /// Used only if there are gaps; else a span ends where the next starts.
    ends: Positions,
    gaps: bool,
    piece_starts: Bitmap,
    piece_ends: Bitmap,
    /// Cuts inside pieces.
    cuts: Bitmap,
    fixes: Vec<(usize, Fix)>,
    /// The first span carries on a piece from earlier text.
    pub continues: bool,
}

/// A vector with a group of zeros past its end.
#[derive(Default)]
struct Positions {
    slots: Vec<u32>,
    len: usize,
}

impl Positions {
    #[inline(always)]
    fn flatten<B: Vector>(&mut self, bits: &Bitmap, more: &Bitmap) -> Result<()> {
        let mut len = 0;
        for (index, (bits, more)) in bits.0.iter().zip(&more.0).enumerate() {
            if self.slots.len() < len + 64 + GROUP {
                self.grow(len + len / 8 + 64 + GROUP)?;
            }
            let out = self.slots[len..].first_chunk_mut().expect("just resized");
            B::flatten(bits | more, index as u32 * 64, out);
            len += (bits | more).count_ones() as usize;
        }
        self.slots[len..][..GROUP].fill(0);
        self.len = len;
        Ok(())
    }

    #[cold]
    fn grow(&mut self, len: usize) -> Result<()> {
        let more = len - self.slots.len();
        reserve(&mut self.slots, more).map(|()| self.slots.resize(len, 0))
    }

    fn swap(&mut self, other: &mut Vec<u32>) -> Result<()> {
        reserve(other, GROUP)?;
        self.len = other.len();
        other.extend([0; GROUP]);
        std::mem::swap(&mut self.slots, other);
        Ok(())
    }
}

impl Spans {
    /// The text, with at least 16 bytes to spare after it.
    #[inline(always)]
    pub fn padded(&self) -> &str {
        &self.padded
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.starts.len - !self.gaps as usize
    }

    /// The starts and the ends of `count` groups of spans, from the span `first` on. Past the last
    /// span, a start is within the text, and an end means nothing.
    #[inline(always)]
    pub fn groups(&self, first: usize, count: usize) -> (&[[u32; GROUP]], &[[u32; GROUP]]) {
        let ends =
            if self.gaps { &self.ends.slots[first..] } else { &self.starts.slots[first + 1..] };
        (&self.starts.slots[first..].as_chunks().0[..count], &ends.as_chunks().0[..count])
    }

    #[inline(always)]
    pub fn range(&self, index: usize) -> Range<usize> {
        let end = if self.gaps { self.ends.slots[index] } else { self.starts.slots[index + 1] };
        self.starts.slots[index] as usize..end as usize
    }

    #[inline(always)]
    pub fn bytes(&self, index: usize) -> &[u8] {
        &self.padded.as_bytes()[self.range(index)]
    }

    /// Whether the span that starts at `at` is the first of its piece.
    #[inline(always)]
    pub fn starts_piece(&self, at: usize) -> bool {
        !self.cuts.get(at) && (at > 0 || !self.continues)
    }

    pub fn is_whole_piece(&self, start: usize, end: usize) -> bool {
        self.starts_piece(start) && !self.cuts.get(end)
    }

    /// Takes over the pieces of the general splitter, each as one span.
    pub fn adopt(&mut self, pieces: &mut Pieces, edges: Edges) -> Result<()> {
        std::mem::swap(&mut self.padded, &mut pieces.text.text);
        std::mem::swap(&mut self.origins, &mut pieces.text.origins);
        self.starts.swap(&mut pieces.starts)?;
        self.ends.swap(&mut pieces.ends)?;
        reserve_text(&mut self.padded, PADDING)?;
        check_room(self.padded.len() / 4)?;
        self.finish_text(edges, true);
        Ok(())
    }

    /// Makes room for scanning a long text, all but the positions of its spans.
    #[cold]
    pub fn reserve(&mut self, view: TrackedStr) -> Result<()> {
        self.padded.clear();
        self.origins.clear();
        // A space may be put in front.
        reserve_text(&mut self.padded, 1 + view.text.len() + PADDING)?;
        reserve(&mut self.origins, 1 + view.origins.len())?;
        // The three bitmaps.
        check_room(view.text.len() / 2)
    }

    #[inline(always)]
    fn finish_text(&mut self, edges: Edges, gaps: bool) {
        self.cuts.reset(self.padded.len());
        self.padded.push_str(ZEROS);
        self.continues = !edges.start.starts_piece();
        self.gaps = gaps;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Split {
    Regex(Rule),
    Words(Isolate),
    /// The whole text is one piece.
    Nowhere,
    AtMarkers,
    SpacedWords,
}

#[derive(Clone, Copy, Debug)]
pub struct Scanner {
    split: Split,
    prefix: Prepend,
    /// Spaces are left in the spans, and stand for `▁`.
    pub spaces_are_markers: bool,
}

impl Scanner {
    /// The scanner for these pre-tokenizers, if they are a shape that it knows.
    pub fn new(steps: &[PreTokenizerSpec], raw_bytes: bool) -> Option<Self> {
        use PreTokenizerSpec::{Bert, ByteLevel, Digits, Metaspace, WhitespaceSplit};
        const GPT2: PreTokenizerSpec = ByteLevel { add_prefix_space: false, use_regex: true };
        const BYTES: PreTokenizerSpec = ByteLevel { add_prefix_space: false, use_regex: false };
        let words = |punctuation| Split::Words(Isolate { punctuation, ideographs: false });
        let (split, prefix) = match (steps, raw_bytes) {
            ([ByteLevel { add_prefix_space, use_regex }], true) => (
                if *use_regex { Split::Regex(Rule::GPT2) } else { Split::Nowhere },
                if *add_prefix_space { Prepend::Always } else { Prepend::Never },
            ),
            ([Digits { individual: true }, last], true) if *last == GPT2 => {
                (Split::Regex(Rule::GPT2_AFTER_DIGITS), Prepend::Never)
            }
            ([splits @ .., last], true) if *last == BYTES => {
                (Split::Regex(rule_of(splits)?), Prepend::Never)
            }
            ([Bert], false) => (words(true), Prepend::Never),
            ([WhitespaceSplit], false) => (words(false), Prepend::Never),
            ([], false) => (Split::Nowhere, Prepend::Never),
            ([Metaspace { replacement: '▁', prepend, split }], false) => {
                (if *split { Split::AtMarkers } else { Split::Nowhere }, *prepend)
            }
            (
                [WhitespaceSplit, Metaspace { replacement: '▁', prepend: Prepend::Always, .. }],
                false,
            ) => (Split::SpacedWords, Prepend::Always),
            _ => return None,
        };
        let spaces_are_markers = matches!(steps.last(), Some(Metaspace { .. }));
        Some(Self { split, prefix, spaces_are_markers })
    }

    /// Takes over from BERT's normalizer the setting apart of ideographs, if it can.
    pub fn isolate_ideographs(&mut self) -> bool {
        let Split::Words(isolate) = &mut self.split else {
            return false;
        };
        isolate.ideographs = true;
        true
    }

    /// Whether `c` is an ideograph that this scanner, and no other step, sets apart.
    pub fn isolates(&self, c: char) -> bool {
        matches!(self.split, Split::Words(isolate) if isolate.ideographs) && is_bert_ideograph(c)
    }

    /// Whether each span that starts with a space starts a piece.
    pub fn splits_at_spaces(&self) -> bool {
        matches!(self.split, Split::AtMarkers | Split::SpacedWords)
    }

    /// Finds the spans of `view`, which is not empty. False if it needs the general splitter,
    /// or if memory runs out, which that splitter then reports.
    /// `is_first` says that it starts at the very first character of the caller's text.
    #[inline(always)]
    pub fn scan(
        &self,
        view: TrackedStr,
        edges: Edges,
        is_first: bool,
        adjacency: Option<&Adjacency>,
        out: &mut Spans,
    ) -> bool {
        self.scan_on(Backend::chosen(), view, (edges, is_first), adjacency, out)
    }

    #[inline(always)]
    fn scan_on(
        &self,
        backend: Backend,
        view: TrackedStr,
        (edges, is_first): (Edges, bool),
        adjacency: Option<&Adjacency>,
        out: &mut Spans,
    ) -> bool {
        out.padded.clear();
        out.origins.clear();
        let spaced = self.split == Split::SpacedWords;
        let fresh = edges.start.starts_for_pre_tokenizer(0) || spaced && edges.start.starts_piece();
        let wanted = self.prefix == Prepend::Always || self.prefix == Prepend::First && is_first;
        let marked =
            || view.text.starts_with(' ') || self.spaces_are_markers && view.text.starts_with('▁');
        if wanted && fresh && !marked() {
            out.padded.push(' ');
            let first = view.origins.first();
            out.origins.extend(
                first.map(|&[start, end]| {
                    [start, if self.spaces_are_markers { start } else { end }]
                }),
            );
        }
        out.padded.push_str(view.text);
        out.origins.extend_from_slice(view.origins);
        if spaced {
            // The space is dropped, and the `▁` that it stands for comes from nowhere.
            for at in (1..out.origins.len()).filter(|&at| out.padded.as_bytes()[at - 1] == b' ') {
                out.origins[at - 1] = [out.origins[at][0]; 2];
            }
        }
        out.finish_text(edges, spaced || matches!(self.split, Split::Words(_)));
        backend.run(Scan { split: &self.split, adjacency, out })
    }
}

/// Appends `padded[span]` as the model sees it, where spaces stand for `▁`.
#[inline(always)]
pub fn push_with_markers(padded: &[u8], span: Range<usize>, out: &mut Vec<u8>) {
    let mut done = span.start;
    for at in span.clone().filter(|&at| padded[at] == b' ') {
        append::<_, 32>(out, padded, done..at);
        out.extend_from_slice("▁".as_bytes());
        done = at + 1;
    }
    append::<_, 32>(out, padded, done..span.end);
}

/// The rule for a run of regex splits that each keep their matches apart.
fn rule_of(splits: &[PreTokenizerSpec]) -> Option<Rule> {
    fn regex(step: &PreTokenizerSpec, matches_everything: bool) -> Option<(&str, bool)> {
        let PreTokenizerSpec::Split { pattern, behavior, invert } = step else {
            return None;
        };
        let drops_the_rest = (*behavior, *invert) == (Behavior::Removed, true);
        match pattern {
            _ if *behavior != Behavior::Isolated && !(drops_the_rest && matches_everything) => None,
            Pattern::Oniguruma(source) => Some((source, true)),
            Pattern::Tiktoken(source) => Some((source, false)),
            Pattern::Literal(_) => None,
        }
    }
    if let [only] = splits {
        let (source, oniguruma) = regex(only, true)?;
        return Rule::of(source, oniguruma);
    }
    let sources = splits.iter().map(|step| regex(step, false).map(|found| found.0));
    sources.eq(known::DEEPSEEK.map(Some)).then_some(Rule::DEEPSEEK)
}

struct Scan<'a> {
    split: &'a Split,
    adjacency: Option<&'a Adjacency>,
    out: &'a mut Spans,
}

impl Kernel for Scan<'_> {
    type Output = bool;

    #[inline(always)]
    fn run<B: Vector>(self) -> bool {
        let out = self.out;
        let (padded, len) = (out.padded.as_bytes(), out.padded.len() - PADDING);
        let (starts, ends) = (&mut out.piece_starts, &mut out.piece_ends);
        starts.reset(len);
        if out.gaps {
            ends.reset(len);
        }
        let mut adjacency = self.adjacency;
        match *self.split {
            Split::Regex(rule) => {
                let (text, fixes) = (&out.padded[..len], &mut out.fixes);
                let is_regular = if is_ascii::<B>(padded) {
                    adjacency = None;
                    regex::scan::<B, true>(rule, text, padded, starts, fixes)
                } else {
                    regex::scan::<B, false>(rule, text, padded, starts, fixes)
                };
                if !is_regular {
                    return false;
                }
            }
            Split::Words(isolate) => words::words::<B>(isolate, padded, starts, ends),
            Split::Nowhere => {}
            Split::AtMarkers => words::at_markers::<B>(padded, starts),
            Split::SpacedWords => {
                if !words::spaced_words::<B>(padded, starts, ends) {
                    return false;
                }
                if padded[0] != b' ' {
                    starts.set(0);
                }
            }
        }
        if !out.gaps {
            starts.set(0);
            starts.set(len);
        }
        // Words with gaps between them are short, and mostly WordPiece's, which cannot be cut.
        if let Some(adjacency) = adjacency.filter(|_| !matches!(self.split, Split::Words(_))) {
            let fine = !matches!(self.split, Split::Regex(_));
            cut::<B>(adjacency, padded, starts, fine, out.gaps, &mut out.cuts);
        }
        out.starts.flatten::<B>(starts, &out.cuts).is_ok()
            && (!out.gaps || out.ends.flatten::<B>(ends, &out.cuts).is_ok())
    }
}

#[inline(always)]
fn is_ascii<B: Vector>(padded: &[u8]) -> bool {
    for block in padded[..padded.len() - 64].as_chunks().0 {
        if B::load(block).within(0x80, 0xFF) != 0 {
            return false;
        }
    }
    true
}

/// Finds the cuts inside pieces: between dense characters and, if `fine`, wherever a word starts
/// or ends. With `gaps`, a space can only start a piece or be dropped.
#[inline(always)]
fn cut<B: Vector>(
    adjacency: &Adjacency,
    padded: &[u8],
    starts: &Bitmap,
    fine: bool,
    gaps: bool,
    cuts: &mut Bitmap,
) {
    let [mut dense_carry, mut letter_carry, mut cut_carry, mut space_carry, mut marker_carry] =
        [Carry::default(); 5];
    for (index, (starts, cuts)) in starts.0.iter().zip(&mut cuts.0).enumerate() {
        let at = Cursor::<B>::new(padded, index);
        let (low, high) = DENSE_LEADS.into_inner();
        let (pairs, mut apart) = (at.block.within(low, high) & at.ahead(3).within(low, high), 0);
        for i in ones(pairs) {
            let window = at.bytes[i % 64..].first_chunk().expect("8 of 72");
            apart |= (!adjacency.may_join_dense(u64::from_le_bytes(*window)) as u64) << i;
        }
        let both_dense = dense_carry.shifted(pairs, 3);
        let mut found = cut_carry.shifted(apart, 3) & !starts;
        if fine {
            let letter = at.ascii_letter() | at.block.within(0x80, 0xE1);
            let within_word = letter & letter_carry.after(letter);
            // A space nearly always joins what follows it, so that is not worth a lookup.
            let space = at.block.equal(b' ');
            let mut settled =
                within_word | at.continuation() | both_dense | starts | space_carry.after(space);
            if gaps {
                settled |= space;
            } else if adjacency.spaces_lead {
                // The last byte of `▁` ends other characters too, so what follows it is looked up.
                let leading = space & !settled & !marker_carry.after(at.block.equal(0x81));
                (found, settled) = (found | leading, settled | leading);
            }
            for i in ones(at.valid & !settled) {
                let position = index * 64 + i;
                found |=
                    (!adjacency.may_join_bytes(padded[position - 1], padded[position]) as u64) << i;
            }
        }
        *cuts = found;
    }
}

#[cfg(test)]
mod tests;
