//! Normalizers.

use crate::Result;
use crate::aligned::{Edges, View};
use crate::spec::Normalizer;

pub struct Normalizers;

#[derive(Default)]
pub struct Scratch;

impl Normalizers {
    pub fn new(_steps: &[Normalizer]) -> Result<Self> {
        Ok(Self)
    }

    /// The normalized text: `view` itself where nothing changes.
    pub fn apply<'a>(
        &self,
        view: View<'a>,
        _edges: Edges,
        _scratch: &'a mut Scratch,
    ) -> Result<View<'a>> {
        Ok(view)
    }

    /// Whether the halves of any text with `a | b c` in it normalize apart as they do together.
    /// If so, every pair of characters that can then stand on the two sides of the cut.
    pub fn seam(&self, a: char, b: char, _c: char) -> Option<Vec<[char; 2]>> {
        Some(vec![[a, b]])
    }
}
