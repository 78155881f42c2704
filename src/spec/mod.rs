//! A tokenizer as plain data. Loaders and trainers make one; the engine and exporters read one.
//!
//! The serde names are stored in users' files. They are those of `tokenizer.json` for the steps, and
//! those of huozi's header for the models, whose tables are kept apart.

mod fields;
mod settings;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};

pub use settings::Settings;

use crate::text::regex::Pattern;
use crate::vocab::Vocab;
use crate::vocab::dictionary::Dictionary;

#[derive(Clone, Debug)]
pub struct Spec {
    /// Byte-level (raw bytes) only where the model is BPE without prefix, suffix or byte fallback,
    /// and the last pre-tokenizer is the only `ByteLevel`. Empty for a dictionary.
    pub vocab: Vocab,
    pub model: ModelSpec,
    pub added: Vec<AddedToken>,
    pub normalizers: Vec<NormalizerSpec>,
    pub pre_tokenizers: Vec<PreTokenizerSpec>,
    pub template: Template,
    /// `None` joins tokens with spaces, as tokenizers does when a file has no decoder.
    pub decoders: Option<Vec<DecoderSpec>>,
    pub metadata: Metadata,
}

impl Spec {
    /// A bare model, with no step before or after it.
    pub fn new(vocab: Vocab, model: ModelSpec) -> Self {
        Self {
            vocab,
            model,
            added: Vec::new(),
            normalizers: Vec::new(),
            pre_tokenizers: Vec::new(),
            template: Template::default(),
            decoders: None,
            metadata: Metadata::default(),
        }
    }

    /// One past the highest id. A dictionary's ids do not count.
    pub fn id_bound(&self) -> u32 {
        let bounds = self.added.iter().map(|token| token.id.saturating_add(1));
        bounds.fold(self.vocab.id_bound(), u32::max)
    }

    /// The token as a file writes it; empty if no token has this id.
    pub(crate) fn name_of(&self, id: u32) -> Cow<'_, str> {
        let added = self.added.iter().find(|added| added.id == id);
        added.map(|added| (&added.content).into()).or(self.vocab.spelled(id)).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ModelSpec {
    #[serde(rename = "BPE")]
    Bpe(BpeSpec),
    WordPiece(WordPieceSpec),
    Unigram(UnigramSpec),
    WordLevel {
        #[serde(rename = "unk_id")]
        unk: Option<u32>,
    },
    #[serde(skip_deserializing)]
    Dictionary(#[serde(skip_serializing)] Dictionary),
}

impl ModelSpec {
    /// The id of unknown text. A dictionary keeps its own.
    pub fn unk(&self) -> Option<u32> {
        match self {
            Self::Bpe(BpeSpec { unk, .. })
            | Self::WordPiece(WordPieceSpec { unk, .. })
            | Self::Unigram(UnigramSpec { unk, .. })
            | Self::WordLevel { unk } => *unk,
            Self::Dictionary(_) => None,
        }
    }

    pub fn byte_fallback(&self) -> bool {
        matches!(
            self,
            Self::Bpe(BpeSpec { byte_fallback: true, .. })
                | Self::Unigram(UnigramSpec { byte_fallback: true, .. })
        )
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::Bpe(_) => "BPE",
            Self::WordPiece(_) => "WordPiece",
            Self::Unigram(_) => "Unigram",
            Self::WordLevel { .. } => "WordLevel",
            Self::Dictionary(_) => "Dictionary",
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BpeSpec {
    #[serde(rename = "merge_order")]
    pub merges: Merges,
    /// Without it, a character that has no token is dropped.
    #[serde(rename = "unk_id")]
    pub unk: Option<u32>,
    pub fuse_unk: bool,
    pub byte_fallback: bool,
    /// Put before every character of a piece but the first.
    pub prefix: String,
    /// Put after the last character of a piece, as part of the same symbol.
    pub suffix: String,
    /// A symbol of its own after each piece: classic BPE's `</w>`.
    pub end_of_word: Option<u32>,
    /// A piece that is itself a token is not merged.
    pub ignore_merges: bool,
    /// Kept for saving. Only a call that asks for sampling drops merges.
    pub dropout: Option<f32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Merges {
    /// tokenizers: `[left, right, merged]` by rank. Of two rules for a pair, the later counts.
    #[serde(rename = "listed")]
    Listed(#[serde(skip)] Vec<[u32; 3]>),
    /// tiktoken: any neighbours that spell a token merge, the lowest id first.
    #[default]
    #[serde(rename = "id")]
    ById,
    /// SentencePiece: any neighbours that spell a token merge, the highest score first.
    #[serde(rename = "score")]
    ByScore(#[serde(skip)] Vec<f32>),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WordPieceSpec {
    #[serde(rename = "unk_id")]
    pub unk: Option<u32>,
    pub prefix: String,
    /// A word with more characters than this is UNK.
    pub max_chars: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnigramSpec {
    /// By id.
    #[serde(skip)]
    pub scores: Vec<f64>,
    #[serde(rename = "unk_id")]
    pub unk: Option<u32>,
    pub byte_fallback: bool,
    /// Search as sentencepiece does (32-bit sums, piece kinds) rather than as tokenizers does.
    pub sentencepiece: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct AddedToken {
    pub content: String,
    pub id: u32,
    /// A control token: matched only when the call asks.
    pub special: bool,
    /// Matched in the normalized text, by its own normalized form.
    pub normalized: bool,
    pub lstrip: bool,
    pub rstrip: bool,
    pub single_word: bool,
    /// It stands inside the text, as a user-defined piece of SentencePiece does: what normalizers do
    /// to the ends of a text, they do neither to the token nor beside it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub inline: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum NormalizerSpec {
    #[serde(rename = "BertNormalizer", alias = "Bert")]
    Bert {
        clean_text: bool,
        handle_chinese_chars: bool,
        strip_accents: Option<bool>,
        lowercase: bool,
    },
    #[serde(rename = "NFC")]
    Nfc,
    #[serde(rename = "NFD")]
    Nfd,
    #[serde(rename = "NFKC")]
    Nfkc,
    #[serde(rename = "NFKD")]
    Nfkd,
    Lowercase,
    StripAccents,
    Nmt,
    ByteLevel,
    Strip {
        strip_left: bool,
        strip_right: bool,
    },
    Prepend {
        prepend: String,
    },
    Replace {
        pattern: Pattern,
        content: String,
    },
    /// A SentencePiece character map, applied as tokenizers applies it.
    Precompiled {
        #[serde(with = "fields::in_base64")]
        precompiled_charsmap: Vec<u8>,
    },
    #[serde(rename = "huozi.SentencePiece")]
    SentencePiece(SentencePieceNormalizer),
}

/// All that sentencepiece does before its model, except writing spaces as `▁`: a `Metaspace`
/// pre-tokenizer that neither prepends nor splits does that.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "huozi.SentencePiece")]
pub struct SentencePieceNormalizer {
    #[serde(rename = "precompiled_charsmap", with = "fields::in_base64")]
    pub charsmap: Vec<u8>,
    pub add_dummy_prefix: bool,
    pub remove_extra_whitespaces: bool,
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

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum PreTokenizerSpec {
    #[serde(rename = "BertPreTokenizer")]
    Bert,
    ByteLevel {
        add_prefix_space: bool,
        #[serde(default = "fields::yes")]
        use_regex: bool,
    },
    CharDelimiterSplit {
        delimiter: char,
    },
    Digits {
        #[serde(rename = "individual_digits")]
        individual: bool,
    },
    FixedLength {
        #[serde(default = "fields::five")]
        length: NonZeroUsize,
    },
    Metaspace {
        replacement: char,
        #[serde(rename = "prepend_scheme", default)]
        prepend: Prepend,
        #[serde(default = "fields::yes")]
        split: bool,
    },
    Punctuation {
        #[serde(default)]
        behavior: Behavior,
    },
    /// tiktoken's rule, to keep only the matches, is `Removed` with `invert`.
    Split {
        pattern: Pattern,
        #[serde(default)]
        behavior: Behavior,
        #[serde(default)]
        invert: bool,
    },
    UnicodeScripts,
    Whitespace,
    WhitespaceSplit,
}

/// What becomes of the text that a split matches.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Behavior {
    Removed,
    #[default]
    Isolated,
    MergedWithPrevious,
    MergedWithNext,
    Contiguous,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Prepend {
    #[default]
    Always,
    First,
    Never,
}

/// Every post-processor comes down to this.
#[derive(Clone, Debug, PartialEq)]
pub struct Template {
    pub single: Vec<TemplateSlot>,
    pub pair: Vec<TemplateSlot>,
    /// One entry for each post-processor that trims spaces from offsets: its `add_prefix_space`.
    pub trims: Vec<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateSlot {
    Token {
        id: u32,
        type_id: u32,
    },
    /// The first (0) or second (1) text.
    Text {
        index: u8,
        type_id: u32,
    },
}

impl TemplateSlot {
    pub fn id(&self) -> Option<u32> {
        match *self {
            Self::Token { id, .. } => Some(id),
            Self::Text { .. } => None,
        }
    }
}

impl Template {
    /// BERT's template, or RoBERTa's.
    pub fn framed(cls: u32, sep: u32, roberta: bool) -> Self {
        let token = |id, type_id| TemplateSlot::Token { id, type_id };
        let text = |index, type_id| TemplateSlot::Text { index, type_id };
        let single = vec![token(cls, 0), text(0, 0), token(sep, 0)];
        let second = match roberta {
            true => vec![token(sep, 0), text(1, 0), token(sep, 0)],
            false => vec![text(1, 1), token(sep, 1)],
        };
        Self { pair: [&single[..], &second].concat(), single, trims: Vec::new() }
    }

    /// The ids of the tokens that it adds.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        self.single.iter().chain(&self.pair).filter_map(TemplateSlot::id)
    }
}

impl Default for Template {
    fn default() -> Self {
        let text = |index| TemplateSlot::Text { index, type_id: index as u32 };
        Self { single: vec![text(0)], pair: vec![text(0), text(1)], trims: Vec::new() }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum DecoderSpec {
    #[serde(rename = "BPEDecoder")]
    Bpe {
        suffix: String,
    },
    ByteFallback,
    ByteLevel,
    #[serde(rename = "CTC")]
    Ctc {
        pad_token: String,
        word_delimiter_token: String,
        cleanup: bool,
    },
    /// Classic BPE: a space after each token flagged by id, except at the end. Flags rather than a
    /// suffix, because a literal `</w>` in the text is just text.
    #[serde(rename = "huozi.EndOfWord", with = "fields::in_digits")]
    EndOfWord(Vec<bool>),
    Fuse,
    Metaspace {
        replacement: char,
        #[serde(rename = "prepend_scheme", default)]
        prepend: Prepend,
    },
    Replace {
        pattern: Pattern,
        content: String,
    },
    #[serde(rename = "huozi.SentencePiece")]
    SentencePiece(SentencePieceDecoder),
    Strip {
        content: char,
        start: usize,
        stop: usize,
    },
    WordPiece {
        prefix: String,
        cleanup: bool,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SentencePieceDecoder {
    pub unk_surface: String,
    /// The first piece loses a leading space.
    pub add_dummy_prefix: bool,
    /// So does each piece until one has text.
    pub remove_extra_whitespaces: bool,
    pub denormalizer: Option<SentencePieceNormalizer>,
}

/// What a file says that does not change any id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// Declared roles ("bos", "eos", "pad", "unk", ...), each with its token's id.
    pub roles: BTreeMap<String, u32>,
    /// Jinja sources by name; a lone template is "default".
    pub chat_templates: BTreeMap<String, String>,
    /// As the file has them. Model inputs take the padding's side and id, and never a length.
    pub truncation: Option<serde_json::Value>,
    pub padding: Option<serde_json::Value>,
    pub settings: Settings,
}
