//! Mistral's `tekken.json`: tiktoken's ranks in JSON, with their regex and special tokens.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;

use super::checks::check_distinct;
use super::file::contains;
use super::{json, tiktoken};
use crate::spec::{AddedToken, Spec};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

#[derive(Deserialize)]
struct Tekken<'a> {
    config: TekkenConfig,
    #[serde(borrow)]
    vocab: Vec<TekkenToken<'a>>,
    special_tokens: Option<Vec<TekkenSpecial>>,
}

#[derive(Deserialize)]
struct TekkenConfig {
    pattern: String,
    /// The number of ids, special ones included. The file may list more ranks than that.
    default_vocab_size: u32,
    default_num_special_tokens: u16,
}

#[derive(Deserialize)]
struct TekkenToken<'a> {
    rank: u32,
    /// In base64.
    #[serde(borrow)]
    token_bytes: Cow<'a, str>,
}

#[derive(Deserialize)]
struct TekkenSpecial {
    rank: u32,
    token_str: String,
}

/// The special tokens of files up to version 7, which do not list them.
const UNLISTED_SPECIALS: &str = "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] \
    [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] \
    [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]";

const ROLES: [(&str, &str); 4] =
    [("unk", "<unk>"), ("bos", "<s>"), ("eos", "</s>"), ("pad", "<pad>")];

pub fn recognises(text: &[u8]) -> bool {
    text.starts_with(b"{") && contains(text, "\"default_num_special_tokens\"")
}

/// The special tokens take the first ids, and the ranks follow, up to the size that is declared.
pub fn read(text: &str) -> Result<Spec> {
    let Tekken { config, vocab: tokens, special_tokens } = json::parse(text)?;
    let special_count = u32::from(config.default_num_special_tokens);
    let rank_count = config.default_vocab_size.checked_sub(special_count);
    let Some(tokens) = rank_count.and_then(|count| tokens.get(..count as usize)) else {
        return Err(Error::format("config.default_vocab_size", "it does not fit vocab"));
    };
    let mut vocab = Vocab::new(true);
    for (token, rank) in tokens.iter().zip(0..) {
        let bytes = BASE64_STANDARD.decode(&*token.token_bytes).ok().filter(|_| token.rank == rank);
        let fail = || Error::format(format!("vocab[{rank}]"), "its rank or token_bytes is wrong");
        vocab.insert(special_count + rank, &bytes.ok_or_else(fail)?, TokenKind::Normal)?;
    }
    check_distinct(&vocab)?;
    tiktoken::assemble(vocab, &config.pattern, specials(special_tokens, special_count)?, &ROLES)
}

/// The special tokens that the file lists or implies, then placeholders until there are `count`.
fn specials(listed: Option<Vec<TekkenSpecial>>, count: u32) -> Result<Vec<AddedToken>> {
    let mut specials: Vec<_> = match listed {
        Some(listed) => listed
            .into_iter()
            .map(|token| AddedToken::special(token.token_str, token.rank))
            .collect(),
        None => UNLISTED_SPECIALS
            .split(' ')
            .zip(0..)
            .map(|(name, id)| AddedToken::special(name, id))
            .collect(),
    };
    for (token, index) in specials.iter().zip(0..) {
        if token.id != index {
            let problem = format!("its rank is {}", token.id);
            return Err(Error::format(format!("special_tokens[{index}]"), problem));
        }
    }
    let placeholder = |id| AddedToken::special(format!("<SPECIAL_{id}>"), id);
    specials.extend((specials.len() as u32..count).map(placeholder));
    Ok(specials)
}
