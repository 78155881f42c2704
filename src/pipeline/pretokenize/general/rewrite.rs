//! The stages that change the text of each piece.

use crate::spec::Prepend;
use crate::text::edges::Start;
use crate::text::origins::{TrackedStr, TrackedString};

pub(super) enum Rewrite {
    /// Writes spaces as `space`, and puts one before a piece that starts without. The first piece
    /// gets one only if the pre-tokenizer with the index `step` sees a start there.
    Spaces { space: char, prepend: Prepend, step: u8 },
    /// Writes each byte in the byte-level alphabet.
    Spell,
}

impl Rewrite {
    /// The most bytes that `piece` can become.
    pub(super) fn most_bytes(&self, piece: &str) -> usize {
        match self {
            Self::Spell => 2 * piece.len(),
            Self::Spaces { space, .. } => {
                let spaces = piece.bytes().filter(|&byte| byte == b' ').count();
                piece.len() + (spaces + 1) * space.len_utf8()
            }
        }
    }

    /// Appends `piece`, rewritten.
    pub(super) fn apply(&self, piece: TrackedStr, start: Start, out: &mut TrackedString) {
        let Self::Spaces { space, prepend, step } = *self else {
            return out.push_spelled(piece);
        };
        let wanted = match prepend {
            Prepend::Always => true,
            Prepend::First => piece.origin_before() == Some([0, 0]),
            Prepend::Never => false,
        };
        if wanted && start.starts_for_pre_tokenizer(step) && !piece.text.starts_with([' ', space]) {
            // `ByteLevel` trims offsets later, and counts on its space having a width.
            let origin = if space == ' ' { piece.origin(0..1) } else { piece.origin_before() };
            out.push_char(space, origin);
        }
        if space != ' ' && piece.text.bytes().any(|byte| byte == b' ') {
            out.push_with_spaces_as(piece, space);
        } else {
            out.push(piece);
        }
    }
}
