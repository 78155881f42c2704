//! What a stretch of text must know of the text around it.
//!
//! Some steps act on the ends of a text: they strip white space, or put a space in front. A part
//! that was cut from a longer text has ends that are not the text's own, and those steps must
//! leave them alone.

/// What stands before and after a stretch of text. The default describes a whole text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Edges {
    pub start: Start,
    /// The text goes on: the stretch ends at a safe cut, or before an inline added token.
    pub open_end: bool,
}

/// Where a stretch starts, which decides the steps that treat it as the start of a text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    /// At the start of a segment, which is the text between added tokens. Every step sees a start.
    #[default]
    Segment,
    /// Inside a segment, where a piece starts. The normalizers see no start, and neither do the
    /// first `steps_passed` pre-tokenizers, which run before the one that ends a piece here.
    Piece { steps_passed: u8 },
    /// After bytes that are not UTF-8. A piece starts, but no step puts a space in front of it.
    AfterInvalidBytes,
    /// Inside a piece. No step sees a start, and the model carries on with the same piece.
    InsidePiece,
}

impl Start {
    /// Inside a segment, at a place that every pre-tokenizer treats as a start.
    pub const NEW_PIECE: Self = Self::Piece { steps_passed: 0 };

    /// Whether the normalizers see the start of a text here.
    #[inline(always)]
    pub fn starts_segment(self) -> bool {
        self == Self::Segment
    }

    /// Whether the pre-tokenizer with the index `step` sees a start here, and so may prepend a space.
    #[inline(always)]
    pub fn starts_for_pre_tokenizer(self, step: u8) -> bool {
        match self {
            Self::Segment => true,
            Self::Piece { steps_passed } => step >= steps_passed,
            Self::AfterInvalidBytes | Self::InsidePiece => false,
        }
    }

    /// Whether the model sees the start of a piece here.
    #[inline(always)]
    pub fn starts_piece(self) -> bool {
        self != Self::InsidePiece
    }

    /// The same place, for text that has been normalized already and must get no second prefix.
    #[inline]
    pub fn inside_segment(self) -> Self {
        if self.starts_segment() { Self::NEW_PIECE } else { self }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_steps_not_yet_passed_see_a_start() {
        let seen_by = |start: Start| [0, 1, 2].map(|step| start.starts_for_pre_tokenizer(step));
        assert_eq!(seen_by(Start::Segment), [true; 3]);
        assert_eq!(seen_by(Start::NEW_PIECE), [true; 3]);
        assert_eq!(seen_by(Start::Piece { steps_passed: 2 }), [false, false, true]);
        assert_eq!(seen_by(Start::AfterInvalidBytes), [false; 3]);
        assert_eq!(seen_by(Start::InsidePiece), [false; 3]);
    }
}
