//! The result of pre-tokenizing, in the form that the cache lookup reads: a text and its spans.

use std::ops::Range;

use super::fixes::Fix;
use crate::Result;
use crate::base::bit_set::BitSet;
use crate::base::memory::{append, check_room, reserve, reserve_text};
use crate::base::simd::{GROUP, Vector};
use crate::pipeline::pretokenize::masks::PADDING;
use crate::text::edges::Edges;
use crate::text::origins::{Origin, TrackedStr, TrackedString};

const ZEROS: &str = match str::from_utf8(&[0; PADDING]) {
    Ok(zeros) => zeros,
    Err(_) => unreachable!(),
};

/// A text and its spans. The buffers are reused from one text to the next.
#[derive(Default)]
pub struct Spans {
    /// The text, followed by [`PADDING`] zero bytes.
    pub(super) padded: String,
    /// One for each byte of the text, or none if no offsets are wanted.
    pub origins: Vec<Origin>,
    pub(super) starts: Positions,
    /// Used only if `has_gaps`. Otherwise a span ends where the next starts, and `starts` has a
    /// last entry for the end of the text.
    pub(super) ends: Positions,
    /// Some text, such as white space between words, may belong to no span.
    pub(super) has_gaps: bool,
    /// The scanner's marks, before they are flattened into `starts` and `ends`.
    pub(super) piece_starts: BitSet,
    pub(super) piece_ends: BitSet,
    /// Where one fragment of a piece ends and the next starts.
    pub(super) cuts: BitSet,
    /// Scratch space for the regex pass.
    pub(super) fixes: Vec<(usize, Fix)>,
    /// The first span carries on a piece from earlier text.
    continues_piece: bool,
}

/// Byte positions in rising order. A group of zeros follows the last, so that a reader can always
/// take a whole group.
#[derive(Default)]
pub(super) struct Positions {
    slots: Vec<u32>,
    len: usize,
}

impl Positions {
    /// Replaces the positions with those of the bits that are set in either map.
    #[inline(always)]
    pub(super) fn flatten<B: Vector>(&mut self, bits: &BitSet, more: &BitSet) -> Result<()> {
        let mut len = 0;
        for (index, (bits, more)) in bits.words().iter().zip(more.words()).enumerate() {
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
}

impl Spans {
    /// The text, with at least 16 bytes to spare after it.
    #[inline(always)]
    pub fn padded(&self) -> &str {
        &self.padded
    }

    /// The number of spans.
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.starts.len - !self.has_gaps as usize
    }

    /// The starts and the ends of `count` groups of spans, from the span `first` on. Past the last
    /// span, a start is within the text, and an end means nothing.
    #[inline(always)]
    pub fn groups(&self, first: usize, count: usize) -> (&[[u32; GROUP]], &[[u32; GROUP]]) {
        let ends =
            if self.has_gaps { &self.ends.slots[first..] } else { &self.starts.slots[first + 1..] };
        (&self.starts.slots[first..].as_chunks().0[..count], &ends.as_chunks().0[..count])
    }

    /// Where a span is in the text.
    #[inline(always)]
    pub fn range(&self, index: usize) -> Range<usize> {
        let end = if self.has_gaps { self.ends.slots[index] } else { self.starts.slots[index + 1] };
        self.starts.slots[index] as usize..end as usize
    }

    #[inline(always)]
    pub fn bytes(&self, index: usize) -> &[u8] {
        &self.padded.as_bytes()[self.range(index)]
    }

    /// Whether the span that starts at `at` is the first of its piece.
    #[inline(always)]
    pub fn starts_piece(&self, at: usize) -> bool {
        !self.cuts.contains(at) && (at > 0 || !self.continues_piece)
    }

    /// Whether the span `start..end` is a piece, and not a fragment of one.
    pub fn is_whole_piece(&self, start: usize, end: usize) -> bool {
        self.starts_piece(start) && !self.cuts.contains(end)
    }

    /// The length of the text, once it is padded.
    #[inline(always)]
    pub(super) fn text_len(&self) -> usize {
        self.padded.len() - PADDING
    }

    /// Takes over `text`, and leaves it the old buffers to reuse.
    #[inline(always)]
    pub(super) fn take_text(&mut self, text: &mut TrackedString) -> Result<()> {
        std::mem::swap(&mut self.padded, &mut text.text);
        std::mem::swap(&mut self.origins, &mut text.origins);
        reserve_text(&mut self.padded, PADDING)?;
        check_room(self.padded.len() / 4)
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

    /// Pads the text, which is complete, and clears the cuts.
    #[inline(always)]
    pub(super) fn finish_text(&mut self, edges: Edges, has_gaps: bool) {
        self.cuts.reset(self.padded.len());
        self.padded.push_str(ZEROS);
        self.continues_piece = !edges.start.starts_piece();
        self.has_gaps = has_gaps;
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
