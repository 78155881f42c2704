//! Added tokens: those that are found in the text before the model sees it.

use serde::Serialize;

/// A token that is matched in the text as a whole, and never reaches the model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AddedToken {
    /// Its text.
    pub content: String,
    /// Its id, which a token of the model with the same text may share.
    pub id: u32,
    /// A control token: matched only when the call asks.
    pub special: bool,
    /// Matched in the normalized text, by its own normalized form.
    pub normalized: bool,
    /// A match takes in the whitespace before it.
    pub lstrip: bool,
    /// A match takes in the whitespace after it.
    pub rstrip: bool,
    /// It is not matched inside a word.
    pub single_word: bool,
    /// The text runs on across it, as across a user-defined piece of SentencePiece. Normalizers
    /// that edit the ends of a text (a dummy prefix, trimming) touch neither it nor its neighbours.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inline: bool,
}

impl AddedToken {
    /// A special token that is matched as it is written.
    pub fn special(content: impl Into<String>, id: u32) -> Self {
        Self { content: content.into(), id, special: true, ..Self::default() }
    }

    /// Whether a match depends on the characters beside it, or takes them in.
    pub(crate) fn has_edge_options(&self) -> bool {
        self.lstrip || self.rstrip || self.single_word
    }
}
