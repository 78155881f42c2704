//! Text that remembers where in the caller's string each of its bytes came from.

use std::ops::Range;

/// A range of characters in the caller's string.
pub type Origin = [u32; 2];

/// `origins` has one entry for each byte of `text`, or none when no offsets are wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct View<'a> {
    pub text: &'a str,
    pub origins: &'a [Origin],
}

impl<'a> View<'a> {
    pub fn untracked(text: &'a str) -> Self {
        Self { text, origins: &[] }
    }

    pub fn slice(self, range: Range<usize>) -> Self {
        Self {
            text: &self.text[range.clone()],
            origins: self.origins.get(range).unwrap_or_default(),
        }
    }
}

/// The owned form of a [`View`].
#[derive(Clone, Debug, Default)]
pub struct Aligned {
    pub text: String,
    pub origins: Vec<Origin>,
}

impl Aligned {
    pub fn view(&self) -> View<'_> {
        View {
            text: &self.text,
            origins: &self.origins,
        }
    }
}

/// Whether a view's ends are those of its segment (the text between added tokens), or safe cuts.
/// Steps that act on the ends of a text, to strip or to prepend, must leave a safe cut alone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edges {
    /// How many steps see the view as carrying on from earlier text: 0 at a true start, 1 for the
    /// normalizers only, `1 + n` for the first `n` pre-tokenizers too, and [`Edges::IN_PIECE`] for
    /// all of them and the model.
    pub continues: u8,
    /// The view ends at a safe cut.
    pub open_end: bool,
}

impl Edges {
    pub const IN_PIECE: u8 = u8::MAX;
}
