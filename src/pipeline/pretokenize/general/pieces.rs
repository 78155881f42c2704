//! A text and its pieces, as each stage of the general splitter leaves them for the next.

use std::mem;
use std::ops::Range;

use super::divide::Divide;
use super::rewrite::Rewrite;
use crate::base::bit_set::BitSet;
use crate::base::memory;
use crate::base::simd::{Backend, Kernel, Vector};
use crate::text::byte_spelling;
use crate::text::edges::Start;
use crate::text::origins::{TrackedStr, TrackedString};
use crate::text::regex::table::{Marks, SplitTable};
use crate::{Error, Result};

/// Piece `i` is `text[starts[i]..ends[i]]`. Pieces are not empty, and stand in order.
#[derive(Default)]
pub struct Pieces {
    pub text: TrackedString,
    pub starts: Vec<u32>,
    pub ends: Vec<u32>,
    /// The pieces as bits, which is how a table gives them.
    pub marks: Marks,
    /// The output of the previous stage, which the current one reads.
    previous: PreviousPieces,
    /// Scratch space for [`Pieces::spell`].
    kept: Vec<u8>,
    spelled: Vec<u8>,
}

#[derive(Default)]
struct PreviousPieces {
    text: TrackedString,
    starts: Vec<u32>,
    ends: Vec<u32>,
}

/// Each byte's character in the byte-level alphabet, as one or two bytes of UTF-8.
static SPELLINGS: [[u8; 2]; 256] = {
    let mut spellings = [[0; 2]; 256];
    let mut byte = 0;
    while byte < 256 {
        byte_spelling::CHARS[byte].encode_utf8(&mut spellings[byte]);
        byte += 1;
    }
    spellings
};

pub(super) fn ranges(starts: &[u32], ends: &[u32]) -> impl Iterator<Item = Range<usize>> {
    starts.iter().zip(ends).map(|(&start, &end)| start as usize..end as usize)
}

impl Pieces {
    /// Makes all of `view` the one piece.
    #[inline]
    pub(super) fn start_with(&mut self, view: TrackedStr) -> Result<()> {
        self.text.clear();
        self.starts.clear();
        self.ends.clear();
        if !view.text.is_empty() {
            self.text.reserve(view.text.len(), view)?;
            self.text.push(view);
            self.starts.push(0);
            self.ends.push(length(&self.text)?);
        }
        Ok(())
    }

    /// Moves the positions to `previous`.
    fn begin_stage(&mut self) {
        mem::swap(&mut self.starts, &mut self.previous.starts);
        mem::swap(&mut self.ends, &mut self.previous.ends);
        self.starts.clear();
        self.ends.clear();
    }

    /// Rewrites each piece, and leaves out the text between pieces. The text begins at `first`.
    pub(super) fn rewrite(&mut self, rewrite: &Rewrite, first: Start) -> Result<()> {
        if matches!(rewrite, Rewrite::Spell) && self.text.origins.is_empty() {
            return self.spell();
        }
        self.rebuild(|at, piece, text| {
            text.reserve(rewrite.most_bytes(piece.text), piece)?;
            rewrite.apply(piece, if at == 0 { first } else { Start::Segment }, text);
            Ok(())
        })
    }

    /// Replaces the text with what `write` appends for each piece, given where that starts.
    fn rebuild(
        &mut self,
        write: impl Fn(usize, TrackedStr, &mut TrackedString) -> Result<()>,
    ) -> Result<()> {
        self.begin_stage();
        let Self { text, starts, ends, previous, .. } = self;
        mem::swap(text, &mut previous.text);
        text.clear();
        memory::reserve(starts, previous.starts.len())?;
        memory::reserve(ends, previous.starts.len())?;
        for piece in ranges(&previous.starts, &previous.ends) {
            starts.push(length(text)?);
            write(piece.start, previous.text.view().slice(piece), text)?;
            ends.push(length(text)?);
        }
        Ok(())
    }

    /// Whether some of the text is in no piece.
    fn has_gaps(&self) -> bool {
        let Self { text, starts, ends, .. } = self;
        starts.first().is_some_and(|&first| first > 0)
            || starts.get(1..).is_some_and(|later| !ends.starts_with(later))
            || ends.last().map_or(0, |&last| last as usize) < text.text.len()
    }

    /// As [`Rewrite::Spell`] on each piece, for a text without origins. One loop over all bytes is
    /// quicker than a short loop for each piece.
    fn spell(&mut self) -> Result<()> {
        let has_gaps = self.has_gaps();
        let Self { text, starts, ends, previous, kept, spelled, .. } = self;
        let plain = &mut previous.text;
        mem::swap(text, plain);
        let mut bytes = plain.text.as_bytes();
        if has_gaps {
            // Leave out the text between pieces.
            kept.clear();
            memory::reserve(kept, bytes.len() + 16)?;
            for (start, end) in starts.iter_mut().zip(ends.iter_mut()) {
                let piece = *start as usize..*end as usize;
                *start = kept.len() as u32;
                memory::append::<_, 16>(kept, bytes, piece);
                *end = kept.len() as u32;
            }
            bytes = kept;
        }
        // Where each byte moves to.
        let moved = &mut previous.starts;
        moved.clear();
        spelled.clear();
        memory::reserve(moved, bytes.len() + 1)?;
        memory::reserve(spelled, 2 * bytes.len())?;
        moved.resize(bytes.len(), 0);
        spelled.resize(2 * bytes.len(), 0);
        let mut len = 0;
        for (&byte, moved) in bytes.iter().zip(moved.iter_mut()) {
            let utf8 = SPELLINGS[usize::from(byte)];
            *spelled[len..].first_chunk_mut().expect("two for each byte") = utf8;
            *moved = len as u32;
            len += 1 + usize::from(utf8[0] >> 7);
        }
        text.clear();
        text.reserve(len, plain.view())?;
        text.text.push_str(simdutf8::basic::from_utf8(&spelled[..len]).expect("whole characters"));
        moved.push(length(text)?);
        for position in starts.iter_mut().chain(ends) {
            *position = moved[*position as usize];
        }
        Ok(())
    }

    /// Divides each piece.
    pub(super) fn divide(&mut self, divide: &Divide) -> Result<()> {
        self.begin_stage();
        let Self { text, starts, ends, previous, .. } = self;
        for piece in ranges(&previous.starts, &previous.ends) {
            let base = piece.start;
            let mut stored = Ok(());
            divide.apply(&text.text[piece], |part| {
                if !part.is_empty() && stored.is_ok() {
                    stored = memory::push(starts, (base + part.start) as u32)
                        .and_then(|()| memory::push(ends, (base + part.end) as u32));
                }
            })?;
            stored?;
        }
        Ok(())
    }

    /// Sets the marks to what `table` divides the pieces into.
    #[inline]
    pub(super) fn mark(&mut self, table: &SplitTable, takes_pieces: bool) -> Result<()> {
        if takes_pieces && self.has_gaps() {
            self.rebuild(|_, piece, text| {
                text.reserve(piece.text.len(), piece).map(|()| text.push(piece))
            })?;
        }
        let given = if takes_pieces { &self.starts[..] } else { &[] };
        table.mark(&self.text.text, given, &mut self.marks)
    }

    /// Sets the positions from the marks.
    pub(super) fn list_marked(&mut self) -> Result<()> {
        self.begin_stage();
        let backend = Backend::chosen();
        backend.run(ListKernel { bits: &self.marks.starts, out: &mut self.starts })?;
        backend.run(ListKernel { bits: &self.marks.ends, out: &mut self.ends })
    }
}

/// Writes the positions of the set bits to `out`, which is empty.
struct ListKernel<'a> {
    bits: &'a BitSet,
    out: &'a mut Vec<u32>,
}

impl Kernel for ListKernel<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn run<B: Vector>(self) -> Result<()> {
        let Self { bits, out } = self;
        let count: usize = bits.words().iter().map(|word| word.count_ones() as usize).sum();
        memory::reserve(out, count + 64)?;
        out.resize(count + 64, 0);
        let mut len = 0;
        for (index, &word) in bits.words().iter().enumerate() {
            B::flatten(word, index as u32 * 64, out[len..].first_chunk_mut().expect("64 spare"));
            len += word.count_ones() as usize;
        }
        out.truncate(count);
        Ok(())
    }
}

/// The length of `text`, as a position in [`Pieces`].
fn length(text: &TrackedString) -> Result<u32> {
    u32::try_from(text.text.len()).map_err(|_| Error::limit("text with no safe cut", "4 GiB"))
}
