//! Pre-tokenizers: the steps that cut a text into the pieces that the model sees.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

use super::fields;
use crate::text::regex::Pattern;

/// A step that cuts text into pieces. Each behaves as its namesake in the tokenizers library.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PreTokenizerSpec {
    /// Drops whitespace, and isolates each punctuation mark.
    #[serde(rename = "BertPreTokenizer")]
    Bert,
    /// Hands the model bytes, not characters.
    ByteLevel {
        /// Adds a space before a piece that does not start with one.
        add_prefix_space: bool,
        /// First splits with GPT-2's regex.
        #[serde(default = "fields::yes")]
        use_regex: bool,
    },
    /// Splits at a character, and drops it.
    CharDelimiterSplit {
        /// The character.
        delimiter: char,
    },
    /// Sets digits apart from other text.
    Digits {
        /// Each digit is a piece, not each run of them.
        #[serde(rename = "individual_digits")]
        individual: bool,
    },
    /// Cuts pieces of equal length.
    FixedLength {
        /// In characters.
        #[serde(default = "fields::default_fixed_length")]
        length: NonZeroUsize,
    },
    /// Writes spaces as a visible mark.
    Metaspace {
        /// The mark, usually `▁`.
        replacement: char,
        /// Which pieces get a mark in front.
        #[serde(rename = "prepend_scheme", default)]
        prepend: Prepend,
        /// Each mark starts a new piece.
        #[serde(default = "fields::yes")]
        split: bool,
    },
    /// Splits at punctuation marks.
    Punctuation {
        /// What becomes of the marks.
        #[serde(default)]
        behavior: Behavior,
    },
    /// Splits at a pattern. tiktoken's rule, to keep only the matches, is `Removed` with `invert`.
    Split {
        /// What to look for.
        pattern: Pattern,
        /// What becomes of the matches.
        #[serde(default)]
        behavior: Behavior,
        /// `behavior` applies to the text between the matches instead.
        #[serde(default)]
        invert: bool,
    },
    /// Splits where the script changes.
    UnicodeScripts,
    /// Keeps runs of word characters and runs of other signs, and drops whitespace.
    Whitespace,
    /// Splits at whitespace, and drops it.
    WhitespaceSplit,
}

/// What becomes of the text that a split matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Behavior {
    /// It is dropped.
    Removed,
    /// Each match is a piece.
    #[default]
    Isolated,
    /// It ends the piece before it.
    MergedWithPrevious,
    /// It starts the piece after it.
    MergedWithNext,
    /// Each run of matches is a piece.
    Contiguous,
}

/// Which pieces `Metaspace` puts its mark in front of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Prepend {
    /// Each that does not start with one.
    #[default]
    Always,
    /// Only the piece at the start of the text.
    First,
    /// None.
    Never,
}

/// Whether the last step is `ByteLevel`, and no other is. Only then can a model work on raw bytes.
pub(crate) fn ends_in_byte_level(steps: &[PreTokenizerSpec]) -> bool {
    let is_byte_level = |step: &_| matches!(step, PreTokenizerSpec::ByteLevel { .. });
    steps.iter().position(is_byte_level).is_some_and(|first| first + 1 == steps.len())
}
