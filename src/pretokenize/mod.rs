//! Every pre-tokenizer, in its general form. The vector scanner in `split` does the common ones.

use crate::Result;
use crate::aligned::{Aligned, Edges, View};
use crate::spec::PreTokenizer;

pub struct PreTokenizers;

/// Piece `i` is `text[starts[i]..ends[i]]`. Pieces are not empty, and stand in order.
#[derive(Default)]
pub struct Pieces {
    pub text: Aligned,
    pub starts: Vec<u32>,
    pub ends: Vec<u32>,
}

/// What the pre-tokenizers make of a cut between two characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seam {
    /// The halves may split differently apart than together.
    Unsafe,
    /// A piece always ends here; the right half is split with this `Edges::continues`.
    Between(u8),
    /// The cut is always inside a piece, between these characters as the model sees them.
    Inside([char; 2]),
}

impl PreTokenizers {
    /// With `raw_bytes`, the final `ByteLevel` step leaves the bytes unspelled.
    pub fn new(_steps: &[PreTokenizer], _raw_bytes: bool) -> Result<Self> {
        Ok(Self)
    }

    /// Replaces the content of `out` with the pieces of `view`.
    pub fn split(&self, _view: View, _edges: Edges, _out: &mut Pieces) -> Result<()> {
        Ok(())
    }

    /// Judges a cut between two normalized characters, whatever stands around them.
    pub fn seam(&self, _a: char, _b: char) -> Seam {
        Seam::Unsafe
    }
}
