//! The vocabulary of RWKV's World models: on each line an id, a token as a Python literal, and the
//! token's length in bytes. Texts are cut by longest match over their bytes.

mod literal;

use super::checks::check_distinct;
use super::folder::FolderConfig;
use crate::spec::{AddedToken, DecoderSpec, ModelSpec, PreTokenizerSpec, Spec};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result};

/// The id that ends a text. The file has no line for it.
const END_OF_TEXT: u32 = 0;

/// Whether one of the first lines has the three fields. It looks past the first, so that a damaged
/// first line gets an error that names it.
pub fn recognises(text: &[u8]) -> bool {
    let lines = text.split(|&byte| byte == b'\n').take(4);
    let mut lines = lines.filter_map(|line| str::from_utf8(line).ok());
    lines.any(|line| parse_line(line, &mut Vec::new()).is_ok())
}

pub fn read(text: &str, config: &FolderConfig) -> Result<Spec> {
    let mut vocab = Vocab::new(true);
    let mut token = Vec::new();
    for (line, number) in text.lines().zip(1..).filter(|(line, _)| !line.trim_ascii().is_empty()) {
        let fail = |problem: &str| Error::format(format!("line {number}"), problem);
        let id = parse_line(line, &mut token).map_err(fail)?;
        vocab.insert(id, &token, TokenKind::Normal).map_err(|error| fail(&error.to_string()))?;
    }
    check_distinct(&vocab)?;
    let mut spec = Spec {
        pre_tokenizers: vec![PreTokenizerSpec::ByteLevel {
            add_prefix_space: false,
            use_regex: false,
        }],
        decoders: Some(vec![DecoderSpec::ByteLevel]),
        ..Spec::new(vocab, ModelSpec::LongestBytes)
    };
    if spec.vocab.get(END_OF_TEXT).is_none() {
        spec.added.push(AddedToken::special(end_of_text(config), END_OF_TEXT));
        spec.metadata.roles.insert("eos".into(), END_OF_TEXT);
    }
    Ok(spec)
}

/// The name of the end of text. RWKV's classes for transformers give it that of the folder's BOS.
fn end_of_text(config: &FolderConfig) -> &str {
    let fields = config.node().value;
    let bos = &fields["bos_token"];
    let names = [&fields["added_tokens_decoder"]["0"]["content"], bos, &bos["content"]];
    let stated = names.into_iter().find_map(|name| name.as_str().filter(|name| !name.is_empty()));
    stated.unwrap_or("<|endoftext|>")
}

/// Reads a line's token into `token`, and returns its id.
fn parse_line(line: &str, token: &mut Vec<u8>) -> Result<u32, &'static str> {
    const EXPECTED: &str = "an id, a token in quotes and its length are expected";
    let (id, rest) = line.trim_ascii().split_once([' ', '\t']).ok_or(EXPECTED)?;
    let (quoted, length) = rest.rsplit_once([' ', '\t']).ok_or(EXPECTED)?;
    let id = id.parse().or(Err(EXPECTED))?;
    let length: usize = length.parse().or(Err(EXPECTED))?;
    token.clear();
    literal::parse(quoted.trim_ascii(), token)?;
    match token.len() {
        0 => Err("the token is empty"),
        found if found != length => Err("the last number is not the token's length in bytes"),
        _ => Ok(id),
    }
}
