//! The pieces of a text as bits, and the buffers in which a table works them out.

use std::ops::Range;

use crate::Result;
use crate::base::bit_set::BitSet;
use crate::base::memory::check_room;
use crate::base::simd::ones;

/// Each set has a bit for each byte of the text, and one for its end.
#[derive(Default)]
pub struct Marks {
    /// The first byte of each piece.
    pub starts: BitSet,
    /// The byte after each piece.
    pub ends: BitSet,
    /// The bytes that are in no piece.
    pub dropped: BitSet,
    /// Whether there are any such bytes.
    pub has_gaps: bool,
    /// The text is known to be ASCII.
    pub is_ascii: bool,
    /// Each byte's symbol, and later its forward state.
    pub(super) symbols: Vec<u8>,
    /// Each byte's backward state.
    pub(super) futures: Vec<u16>,
}

impl Marks {
    /// Clears the sets, and sizes them for a text of `len` bytes.
    #[inline(always)]
    pub(super) fn reset(&mut self, len: usize) -> Result<()> {
        check_room(len / 2)?;
        for bits in [&mut self.starts, &mut self.ends, &mut self.dropped] {
            bits.reset(len);
        }
        self.is_ascii = false;
        Ok(())
    }

    /// Marks `pieces`, which stand in order in a text of `len` bytes.
    pub fn set(&mut self, len: usize, pieces: impl Iterator<Item = Range<usize>>) -> Result<()> {
        self.reset(len)?;
        let mut kept = 0;
        let mut done = 0;
        for piece in pieces {
            (done..piece.start).for_each(|at| self.dropped.insert(at));
            self.starts.insert(piece.start);
            self.ends.insert(piece.end);
            kept += piece.len();
            done = piece.end;
        }
        (done..len).for_each(|at| self.dropped.insert(at));
        self.has_gaps = kept < len;
        Ok(())
    }

    /// The pieces, in order.
    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        positions(&self.starts).zip(positions(&self.ends)).map(|(start, end)| start..end)
    }
}

fn positions(bits: &BitSet) -> impl Iterator<Item = usize> {
    let words = bits.words().iter().enumerate();
    words.flat_map(|(index, &word)| ones(word).map(move |bit| 64 * index + bit))
}
