//! A SentencePiece model whose ids come from a list of their own, as in Marian and M2M-100.

use serde::{Deserialize, Serialize};

/// The model cuts a text into pieces, and each is then looked up in the vocabulary. So a piece may
/// have no id, and a run of characters that the model does not know may have one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SeparateIds {
    /// The pieces that the vocabulary lacks, with their scores. They come out as UNK.
    pub pieces_without_id: Vec<(String, f32)>,
}
