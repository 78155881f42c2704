//! A GGUF file's tokens: their text, which of them are found whole in a text, and their roles.
//!
//! Converters have often given a token the wrong type, so llama.cpp corrects the types of some
//! tokens by their text or by the model's name. Those corrections change ids, and are made here too.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::escapes::unescape;
use super::header::GgufHeader;
use super::required;
use crate::base::memory::check_room;
use crate::formats::checks::check_distinct;
use crate::spec::AddedToken;
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

const TOKENS_KEY: &str = "tokenizer.ggml.tokens";
const TYPES_KEY: &str = "tokenizer.ggml.token_type";
const SCORES_KEY: &str = "tokenizer.ggml.scores";

/// Each role, and the word for it in the key `tokenizer.ggml.<word>_token_id`.
const ROLES: [(&str, &str); 9] = [
    ("bos", "bos"),
    ("eos", "eos"),
    ("unk", "unknown"),
    ("sep", "seperator"), // The format's own spelling.
    ("pad", "padding"),
    ("cls", "cls"),
    ("mask", "mask"),
    ("eot", "eot"),
    ("eom", "eom"),
];

/// Tokens that end a reply. They are control tokens, whatever type the file gives them.
const ENDINGS: &str = "<|eot_id|> <|eot|> <|eom_id|> <|im_end|> <|ifm|im_end|> <|end|> <|return|> \
    <|call|> <|calls|> <|flush|> <|endoftext|> <|end_of_text|> <end_of_turn> <end_of_utterance> \
    </s> <eos> <turn|> <|tool_response> <EOT> _<EOT> [EOT] [EOS] [e~[ <｜end▁of▁sentence｜>";

/// The markers for filling in code: the words of the keys that give a marker's id, and the tokens
/// that are taken for it where no key does. Such a token becomes a control token.
const INFILL_MARKERS: [(&str, &str); 6] = [
    (
        "fim_pre prefix",
        "<|fim_prefix|> <fim-prefix> <fim_prefix> <｜fim▁begin｜> <PRE> ▁<PRE> <|code_prefix|> \
         <|prefix|> <|plamo:fim_prefix|>",
    ),
    (
        "fim_suf suffix",
        "<|fim_suffix|> <fim-suffix> <fim_suffix> <｜fim▁hole｜> <SUF> ▁<SUF> <|code_suffix|> \
         <|suffix|> <|plamo:fim_suffix|>",
    ),
    (
        "fim_mid middle",
        "<|fim_middle|> <fim-middle> <fim_middle> <｜fim▁end｜> <MID> ▁<MID> <|code_middle|> \
         <|middle|> <|plamo:fim_middle|>",
    ),
    ("fim_pad", "<|fim_pad|> <fim-pad> <fim_pad> <PAD> [PAD]"),
    ("fim_rep", "<|fim_repo|> <|repo_name|> <fim-repo> <REPO> <reponame>"),
    ("fim_sep", "<|file_sep|> <|plamo:file_separator|>"),
];

/// The markup of OpenAI's Harmony format, which a reply must show.
const HARMONY_MARKUP: &str = "<|channel|> <|message|> <|start|> <|constrain|>";

/// A model with one of these tokens writes `</s>` as ordinary text.
const SIGNS_OF_PLAIN_END_TAG: [&str; 2] = ["<|tool_response>", "<rfl:parameter name=\""];

/// The tokens of a file, by id.
pub struct GgufTokens<'a> {
    header: &'a GgufHeader,
    texts: Vec<Cow<'a, str>>,
    types: Vec<TokenKind>,
}

impl<'a> GgufTokens<'a> {
    pub fn read(header: &'a GgufHeader) -> Result<Self> {
        /// The text, type, score and table slots of one token.
        const BYTES_PER_TOKEN: usize = 128;
        let listed = required(TOKENS_KEY, header.strings(TOKENS_KEY)?)?;
        check_room(listed.iter().map(|token| BYTES_PER_TOKEN + 2 * token.len()).sum())?;
        let texts = listed.iter().enumerate().map(|(id, token)| text_of(id, token));
        let texts = texts.collect::<Result<Vec<_>>>()?;
        if texts.is_empty() {
            return Err(Error::format(TOKENS_KEY, "it is empty"));
        }
        let types = one_each(TYPES_KEY, header.integers(TYPES_KEY)?, texts.len(), 1)?;
        Ok(Self { header, texts, types: types.into_iter().map(kind_of).collect() })
    }

    /// Each token's text and the type that the file gives it, by id.
    pub fn iter(&self) -> impl Iterator<Item = (&str, TokenKind)> {
        self.texts.iter().map(|text| &**text).zip(self.types.iter().copied())
    }

    /// The vocabulary in which each token has the kind that `kind` gives for its text and type. In
    /// a byte-level one, an ordinary token is spelled in the byte alphabet.
    pub fn vocab(
        &self,
        byte_level: bool,
        kind: impl Fn(&str, TokenKind) -> TokenKind,
    ) -> Result<Vocab> {
        let mut vocab = Vocab::new(byte_level);
        vocab.reserve(self.texts.len(), self.texts.iter().map(|text| text.len()).sum());
        for ((text, stated), id) in self.iter().zip(0..) {
            match kind(text, stated) {
                TokenKind::Normal => vocab.insert_spelled(id, text)?,
                other => vocab.insert(id, text.as_bytes(), other)?,
            }
        }
        check_distinct(&vocab)?;
        Ok(vocab)
    }

    /// The vocabulary of a model that may yield a token of any type.
    pub fn untyped_vocab(&self) -> Result<Vocab> {
        self.vocab(false, |_, _| TokenKind::Normal)
    }

    /// The vocabulary of RWKV, whose tokens are bytes written with escapes.
    pub fn unescaped_vocab(&self) -> Result<Vocab> {
        let mut vocab = Vocab::new(true);
        for (text, id) in self.texts.iter().zip(0..) {
            let fail = || Error::format(format!("{TOKENS_KEY}[{id}]"), "an escape is incomplete");
            vocab.insert(id, &unescape(text).ok_or_else(fail)?, TokenKind::Normal)?;
        }
        check_distinct(&vocab)?;
        Ok(vocab)
    }

    pub fn scores(&self) -> Result<Vec<f32>> {
        let scores = one_each(SCORES_KEY, self.header.floats(SCORES_KEY)?, self.texts.len(), 0.0)?;
        if let Some(id) = scores.iter().position(|score| !score.is_finite()) {
            return Err(Error::format(format!("{SCORES_KEY}[{id}]"), "it is not finite"));
        }
        // Adding zero turns a negative zero into the positive one, with which it must tie.
        Ok(scores.into_iter().map(|score| score + 0.0).collect())
    }

    /// The roles that the file states, over `defaults`. An id that no token has is passed over.
    pub fn roles(&self, defaults: &[(&str, u32)]) -> Result<BTreeMap<String, u32>> {
        let usable = defaults.iter().filter(|&&(_, id)| (id as usize) < self.texts.len());
        let mut roles: BTreeMap<_, _> = usable.map(|&(role, id)| (role.to_owned(), id)).collect();
        for (role, word) in ROLES {
            roles.extend(self.stated_id(word)?.map(|id| (role.to_owned(), id)));
        }
        Ok(roles)
    }

    fn stated_id(&self, word: &str) -> Result<Option<u32>> {
        let id = self.header.integer(&format!("tokenizer.ggml.{word}_token_id"))?;
        Ok(id.filter(|&id| id < self.texts.len() as u64).map(|id| id as u32))
    }

    /// The tokens that are found whole in a text. `vocab` is that of these tokens.
    pub fn added(&self, vocab: &Vocab) -> Result<Vec<AddedToken>> {
        /// An added token, with its copies and its slots in the matcher's tables.
        const BYTES_PER_TOKEN: usize = 512;
        let mut added = Vec::new();
        let types = self.corrected_types(vocab)?;
        check_room(types.iter().filter(|&&kind| is_added(kind)).count() * BYTES_PER_TOKEN)?;
        for ((text, kind), id) in self.texts.iter().zip(&types).zip(0..) {
            if is_added(*kind) {
                let special = *kind != TokenKind::UserDefined;
                added.push(AddedToken { special, ..AddedToken::special(&**text, id) });
            }
        }
        self.set_stripping(&mut added)?;
        Ok(added)
    }

    fn corrected_types(&self, vocab: &Vocab) -> Result<Vec<TokenKind>> {
        let mut types = self.types.clone();
        let ids = |names: &'static str| {
            names.split(' ').filter_map(|name| vocab.id_of_spelled(name)).map(|id| id as usize)
        };
        let has = |name: &str| vocab.id_of_spelled(name).is_some();
        for (words, candidates) in INFILL_MARKERS {
            let stated = words.split(' ').map(|word| self.stated_id(word));
            if stated.collect::<Result<Vec<_>>>()?.iter().all(Option::is_none)
                && let Some(id) = ids(candidates).next()
            {
                types[id] = TokenKind::Control;
            }
        }
        let mut set = |names, kind| ids(names).for_each(|id| types[id] = kind);
        set(ENDINGS, TokenKind::Control);
        if self.header.text(super::splits::KEY)? == Some("flint") {
            set("<|user|> <|observation|>", TokenKind::Control);
        }
        set(HARMONY_MARKUP, TokenKind::UserDefined);
        // Where other tokens end the reply, this one only ends a message within it.
        if (has("<|call|>") || has("<|calls|>")) && (has("<|return|>") || has("<|flush|>")) {
            set("<|end|>", TokenKind::UserDefined);
        }
        if SIGNS_OF_PLAIN_END_TAG.into_iter().any(has) {
            set("</s>", TokenKind::Normal);
        }
        Ok(types)
    }

    /// A file cannot say that a token takes the spaces beside it, so that goes by the model's name.
    fn set_stripping(&self, added: &mut [AddedToken]) -> Result<()> {
        let mentions = |key: &str, names: &[&str]| -> Result<bool> {
            let value = self.header.text(key)?.unwrap_or_default().to_ascii_lowercase();
            Ok(names.iter().any(|name| value.contains(name)))
        };
        let splits = ["jina-v2-de", "jina-v2-es", "jina-v2-code"];
        let architectures = ["nomic-bert-moe", "jina-bert-v3"];
        if mentions(super::splits::KEY, &splits)?
            || mentions("general.architecture", &architectures)?
        {
            added.iter_mut().for_each(|token| token.lstrip = token.content == "<mask>");
        } else if mentions("general.name", &["phi-3", "phi3"])? {
            let exempt = ["<unk>", "<s>", "<|endoftext|>"];
            added.iter_mut().for_each(|token| token.rstrip = !exempt.contains(&&*token.content));
        } else if mentions("general.name", &["modern-bert"])? {
            added.iter_mut().for_each(|token| token.lstrip = token.content == "[MASK]");
        }
        Ok(())
    }
}

/// Whether a token of this type is found whole in a text.
pub fn is_added(kind: TokenKind) -> bool {
    matches!(kind, TokenKind::Control | TokenKind::Unknown | TokenKind::UserDefined)
}

/// A token as llama.cpp reads it: up to its first NUL, and with a name if that leaves nothing.
fn text_of(id: usize, token: &[u8]) -> Result<Cow<'_, str>> {
    let end = memchr::memchr(0, token).unwrap_or(token.len());
    match str::from_utf8(&token[..end]) {
        Ok("") => Ok(format!("[EMPTY_{id}]").into()),
        Ok(text) => Ok(text.into()),
        Err(_) => Err(Error::format(format!("{TOKENS_KEY}[{id}]"), "it is not UTF-8")),
    }
}

/// A file numbers the types as SentencePiece does. Any other number means an ordinary token.
fn kind_of(number: i32) -> TokenKind {
    match number {
        2 => TokenKind::Unknown,
        3 => TokenKind::Control,
        4 => TokenKind::UserDefined,
        5 => TokenKind::Unused,
        6 => TokenKind::Byte,
        _ => TokenKind::Normal,
    }
}

/// The first `count` values of an optional array.
fn one_each<T: Copy>(
    key: &str,
    values: Option<Vec<T>>,
    count: usize,
    default: T,
) -> Result<Vec<T>> {
    let mut values = values.unwrap_or_else(|| vec![default; count]);
    if values.len() < count {
        return Err(Error::format(
            key,
            format!("it has {} items for {count} tokens", values.len()),
        ));
    }
    values.truncate(count);
    Ok(values)
}
