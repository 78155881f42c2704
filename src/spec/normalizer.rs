//! Normalizers: the steps that rewrite a text before it is cut into pieces.

use serde::{Deserialize, Serialize};

use super::fields;
use crate::text::regex::Pattern;

/// A step that rewrites the text. Each behaves as its namesake in the tokenizers library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NormalizerSpec {
    /// BERT's cleaning.
    #[serde(rename = "BertNormalizer", alias = "Bert")]
    Bert {
        /// Removes control characters, and turns all whitespace into spaces.
        clean_text: bool,
        /// Puts spaces around each CJK ideograph.
        handle_chinese_chars: bool,
        /// Removes accents. `None` follows `lowercase`.
        strip_accents: Option<bool>,
        /// Lowercases.
        lowercase: bool,
    },
    /// Unicode's canonical composition.
    #[serde(rename = "NFC")]
    Nfc,
    /// Unicode's canonical decomposition.
    #[serde(rename = "NFD")]
    Nfd,
    /// Unicode's compatibility composition.
    #[serde(rename = "NFKC")]
    Nfkc,
    /// Unicode's compatibility decomposition.
    #[serde(rename = "NFKD")]
    Nfkd,
    /// Lowercases each character.
    Lowercase,
    /// Removes combining marks.
    StripAccents,
    /// Removes control characters, and turns unusual spaces into plain ones.
    Nmt,
    /// Spells each byte as a character of GPT-2's byte alphabet.
    ByteLevel,
    /// Removes whitespace from the ends.
    Strip {
        /// From the start.
        strip_left: bool,
        /// From the end.
        strip_right: bool,
    },
    /// Puts a string before a text that is not empty.
    Prepend {
        /// The string.
        prepend: String,
    },
    /// Replaces each match.
    Replace {
        /// What to look for.
        pattern: Pattern,
        /// What takes its place.
        content: String,
    },
    /// A SentencePiece character map, applied as tokenizers applies it.
    Precompiled {
        /// The map, as a `.model` file stores it.
        #[serde(with = "fields::in_base64")]
        precompiled_charsmap: Vec<u8>,
    },
    /// sentencepiece's own normalizer, which tokenizers lacks.
    #[serde(rename = "huozi.SentencePiece")]
    SentencePiece(SentencePieceNormalizer),
    /// llama.cpp's version of BERT's cleaning, which tokenizers lacks. It puts spaces around
    /// punctuation too.
    #[serde(rename = "huozi.GgufBert")]
    GgufBert {
        /// Lowercases.
        lowercase: bool,
        /// Keeps only the first character of each decomposition, and removes every mark.
        strip_accents: bool,
    },
}

/// All that sentencepiece does before its model, except writing spaces as `▁`: a `Metaspace`
/// pre-tokenizer that neither prepends nor splits does that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "huozi.SentencePiece")]
pub struct SentencePieceNormalizer {
    /// The character map, as a `.model` file stores it. It may be empty.
    #[serde(rename = "precompiled_charsmap", with = "fields::in_base64")]
    pub charsmap: Vec<u8>,
    /// Adds a space before the text.
    pub add_dummy_prefix: bool,
    /// Trims spaces from the ends, and squeezes each run of them into one.
    pub remove_extra_whitespaces: bool,
    /// The dummy space goes after the text, not before.
    pub whitespace_as_suffix: bool,
    /// User-defined pieces, which the character map leaves alone.
    pub verbatim: Vec<String>,
}

impl SentencePieceNormalizer {
    /// Whether it adds or removes spaces at the ends of a text.
    pub fn edits_ends(&self) -> bool {
        self.add_dummy_prefix || self.remove_extra_whitespaces
    }
}
