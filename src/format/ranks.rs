//! tiktoken's rank files, with a token in base64 and its id on each line, and Mistral's
//! `tekken.json`, which wraps the same ranks.

use std::borrow::Cow;
use std::collections::HashSet;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use sha2::{Digest, Sha256};

use super::added::special;
use super::tables::{check_distinct, missing_bytes};
use super::{LoadOptions, describe, merges, node};
use crate::spec::{
    AddedToken, Behavior, BpeSpec, DecoderSpec, Merges, Metadata, ModelSpec, PreTokenizerSpec,
};
use crate::text::regex::{Pattern, is_portable, known};
use crate::vocab::{TokenKind, Vocab};
use crate::{Error, Result, Spec};

pub struct Encoding {
    pub name: &'static str,
    /// Of the rank file.
    pub sha256: &'static str,
    tokens: usize,
    split: &'static str,
}

/// Of encodings that share a file, the first is the one that the file alone stands for.
pub const ENCODINGS: [Encoding; 7] = {
    let r50k = "306cd27f03c1a714eca7108e03d66b7dc042abe8c258b44c199a7ed9838dd930";
    let p50k = "94b5ca7dff4d00767bc256fdd1b27e5b17361d7b8a5f968547f9f23eb70d2069";
    let cl100k = "223921b76ee99bde995b7ff738513eef100fb51d18c93597a113bcffe865b2a7";
    let o200k = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d";
    let llama3 = "82e9d31979e92ab929cd544440f129d9ecd797b69e327f80f17e1c50d5551b55";
    [
        Encoding { name: "r50k_base", sha256: r50k, tokens: 50_256, split: known::R50K },
        Encoding { name: "p50k_base", sha256: p50k, tokens: 50_280, split: known::R50K },
        Encoding { name: "p50k_edit", sha256: p50k, tokens: 50_280, split: known::R50K },
        Encoding { name: "cl100k_base", sha256: cl100k, tokens: 100_256, split: known::CL100K },
        Encoding { name: "o200k_base", sha256: o200k, tokens: 199_998, split: known::O200K },
        Encoding { name: "o200k_harmony", sha256: o200k, tokens: 199_998, split: known::O200K },
        Encoding { name: "llama3", sha256: llama3, tokens: 128_000, split: known::LLAMA3 },
    ]
};

impl Encoding {
    fn special_tokens(&self) -> Vec<AddedToken> {
        let run = |first: u32, names: &str| -> Vec<_> {
            let token = |(name, id)| special(format!("<|{name}|>"), id);
            names.split_whitespace().zip(first..).map(token).collect()
        };
        let fim = "fim_prefix fim_middle fim_suffix";
        let o200k = [run(199_999, "endoftext"), run(200_018, "endofprompt")].concat();
        match self.name {
            "p50k_edit" => [run(50_256, "endoftext"), run(50_281, fim)].concat(),
            "cl100k_base" => {
                [run(100_257, "endoftext"), run(100_258, fim), run(100_276, "endofprompt")].concat()
            }
            "o200k_base" => o200k,
            "o200k_harmony" => {
                let named = [
                    run(199_998, "startoftext"),
                    run(200_002, "return constrain"),
                    run(200_005, "channel start end message"),
                    run(200_012, "call"),
                ]
                .concat();
                // This gives 200018 a second name.
                let free =
                    (200_000..201_088).filter(|&id| named.iter().all(|token| token.id != id));
                let reserved = free.map(|id| special(format!("<|reserved_{id}|>"), id)).collect();
                [o200k, named, reserved].concat()
            }
            "llama3" => {
                let named = "begin_of_text end_of_text reserved_special_token_0 \
                    reserved_special_token_1 finetune_right_pad_id step_id start_header_id \
                    end_header_id eom_id eot_id python_tag image";
                let reserved =
                    |n: u32| special(format!("<|reserved_special_token_{n}|>"), 128_010 + n);
                [run(128_000, named), (2..246).map(reserved).collect()].concat()
            }
            _ => run(50_256, "endoftext"),
        }
    }
}

/// Looks a few lines in, so that the error for a damaged first line names it.
pub fn recognises(data: &[u8]) -> bool {
    let lines = data.trim_ascii_start().split(|&byte| byte == b'\n');
    lines.take(4).any(|line| entry(line.trim_ascii(), &mut Vec::new()).is_some())
}

pub fn read(data: &[u8], options: &LoadOptions) -> Result<Spec> {
    let vocab = parse(data)?;
    let hash = |data: &[u8]| format!("{:x}", Sha256::digest(data));
    let named =
        |known: &&Encoding| options.encoding.as_deref().is_none_or(|name| name == known.name);
    let known = ENCODINGS.iter().filter(named).find(|known| known.tokens == vocab.len());
    let known = known
        .filter(|known| hash(data) == known.sha256 || hash(&lines(vocab.iter())) == known.sha256);
    if known.is_none() {
        check_distinct(&vocab)?;
    }
    let split = match (options.split.as_deref(), known) {
        (Some("gpt2" | "r50k" | "p50k"), _) => known::R50K,
        (Some("cl100k"), _) => known::CL100K,
        (Some("o200k"), _) => known::O200K,
        (Some("llama3"), _) => known::LLAMA3,
        (Some("qwen" | "default"), _) => known::QWEN,
        // As a regex, a mistyped name would match nothing and so drop every text.
        (Some(name), _)
            if name.bytes().all(|byte| byte == b'_' || byte.is_ascii_alphanumeric()) =>
        {
            let names = "default, gpt2, cl100k, o200k, llama3, qwen";
            return Err(Error::Invalid(format!(
                "split must be a regex or one of {names}, not {name:?}"
            )));
        }
        (Some(regex), _) => regex,
        (None, Some(known)) => known.split,
        (None, None) => {
            let problem = "these are not all the ranks of a known encoding, so split must be given";
            return Err(Error::Invalid(problem.into()));
        }
    };
    let specials = match &options.special_tokens {
        Some(given) => given.iter().map(|(name, id)| special(name, *id)).collect(),
        None => known.map(Encoding::special_tokens).unwrap_or_default(),
    };
    let roles =
        [("eos", "<|endoftext|>"), ("bos", "<|begin_of_text|>"), ("eos", "<|end_of_text|>")];
    assemble(vocab, split, specials, &roles)
}

fn parse(data: &[u8]) -> Result<Vocab> {
    let (mut vocab, mut token) = (Vocab::new(true), Vec::new());
    vocab.reserve(data.len() / 16, data.len() / 2);
    for (line, number) in data.split(|&byte| byte == b'\n').zip(1..) {
        let line = line.trim_ascii();
        if line.is_empty() {
            continue;
        }
        let fail = |problem: &str| Error::format(format!("line {number}"), problem);
        let id = entry(line, &mut token)
            .ok_or_else(|| fail("a base64 token and a rank are expected"))?;
        vocab.insert(id, &token, TokenKind::Normal).map_err(|error| fail(&error.to_string()))?;
    }
    Ok(vocab)
}

/// Decodes a line's token into `token`, and returns its rank.
fn entry(line: &[u8], token: &mut Vec<u8>) -> Option<u32> {
    let (encoded, rank) = line.split_at(line.iter().rposition(u8::is_ascii_whitespace)?);
    token.clear();
    // Whisper's file writes an empty token as "=".
    if encoded != b"=" {
        BASE64_STANDARD.decode_vec(encoded.trim_ascii_end(), token).ok()?;
    }
    str::from_utf8(&rank[1..]).ok()?.parse().ok()
}

fn lines<'a>(tokens: impl Iterator<Item = (u32, &'a [u8], TokenKind)>) -> Vec<u8> {
    let line = |(id, token, _)| format!("{} {id}\n", BASE64_STANDARD.encode(token));
    tokens.map(line).collect::<String>().into()
}

/// The tokenizer that tiktoken makes of ranks, a regex and special tokens.
pub fn assemble(
    vocab: Vocab,
    split: &str,
    specials: Vec<AddedToken>,
    roles: &[(&str, &str)],
) -> Result<Spec> {
    if let Some(byte) = missing_bytes(&vocab, false).unwrap_or_default().first() {
        return Err(Error::format("ranks", format!("the byte 0x{byte:02X} has no token")));
    }
    let mut seen = HashSet::new();
    for AddedToken { content, id, .. } in &specials {
        let problem = match vocab.get(*id) {
            _ if content.is_empty() => "is empty".into(),
            _ if !seen.insert(content) => "is given twice".into(),
            Some(token) if token != content.as_bytes() => format!("has id {id}, which is a rank"),
            _ => continue,
        };
        return Err(Error::Invalid(format!("the special token {content:?} {problem}")));
    }
    let role = |&(role, name): &(&str, &str)| {
        Some((role.into(), specials.iter().find(|token| token.content == name)?.id))
    };
    let metadata =
        Metadata { roles: roles.iter().filter_map(role).collect(), ..Metadata::default() };
    let bpe = BpeSpec { ignore_merges: true, ..BpeSpec::default() };
    Ok(Spec {
        added: specials,
        metadata,
        pre_tokenizers: vec![
            PreTokenizerSpec::Split {
                pattern: Pattern::Tiktoken(split.into()),
                behavior: Behavior::Removed,
                invert: true,
            },
            PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex: false },
        ],
        decoders: Some(vec![DecoderSpec::ByteLevel]),
        ..Spec::new(vocab, ModelSpec::Bpe(bpe))
    })
}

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
    default_vocab_size: u32,
    default_num_special_tokens: u16,
}

#[derive(Deserialize)]
struct TekkenToken<'a> {
    rank: u32,
    #[serde(borrow)]
    token_bytes: Cow<'a, str>,
}

#[derive(Deserialize)]
struct TekkenSpecial {
    rank: u32,
    token_str: String,
}

/// The special tokens of files up to version 7, which do not list them.
const TEKKEN_SPECIALS: &str = "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] \
    [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] \
    [MIDDLE] [SUFFIX] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT]";

/// The special tokens take the first ids, and the ranks follow, up to the size that is declared.
pub fn read_tekken(text: &str) -> Result<Spec> {
    let Tekken { config, vocab: tokens, special_tokens } = node::parse(text)?;
    let first = u32::from(config.default_num_special_tokens);
    let count = config.default_vocab_size.checked_sub(first);
    let tokens = count.and_then(|count| tokens.get(..count as usize));
    let tokens = tokens
        .ok_or_else(|| Error::format("config.default_vocab_size", "it does not fit vocab"))?;
    let mut vocab = Vocab::new(true);
    for (token, rank) in tokens.iter().zip(0..) {
        let bytes = BASE64_STANDARD.decode(&*token.token_bytes).ok().filter(|_| token.rank == rank);
        let fail = || Error::format(format!("vocab[{rank}]"), "its rank or token_bytes is wrong");
        vocab.insert(first + rank, &bytes.ok_or_else(fail)?, TokenKind::Normal)?;
    }
    check_distinct(&vocab)?;
    let mut specials: Vec<_> = match special_tokens {
        Some(listed) => {
            listed.into_iter().map(|token| special(token.token_str, token.rank)).collect()
        }
        None => TEKKEN_SPECIALS.split(' ').zip(0..).map(|(name, id)| special(name, id)).collect(),
    };
    if let Some((token, place)) = specials.iter().zip(0..).find(|(token, place)| token.id != *place)
    {
        return Err(Error::format(
            format!("special_tokens[{place}]"),
            format!("its rank is {}", token.id),
        ));
    }
    specials
        .extend((specials.len() as u32..first).map(|id| special(format!("<SPECIAL_{id}>"), id)));
    let roles = [("unk", "<unk>"), ("bos", "<s>"), ("eos", "</s>"), ("pad", "<pad>")];
    assemble(vocab, &config.pattern, specials, &roles)
}

/// The regex with which tiktoken splits text as `spec` does.
pub fn split_regex(spec: &Spec) -> Option<&str> {
    let (&PreTokenizerSpec::ByteLevel { add_prefix_space: false, use_regex }, before) =
        spec.pre_tokenizers.split_last()?
    else {
        return None;
    };
    match (before, use_regex) {
        ([], true) => Some(known::R50K),
        ([], false) => Some(r"[\s\S]+"),
        ([PreTokenizerSpec::Split { pattern, behavior, invert }], false) => {
            let regex = match pattern {
                Pattern::Tiktoken(regex) => regex,
                Pattern::Oniguruma(regex) if is_portable(regex) => regex,
                _ => return None,
            };
            // tiktoken drops what the regex does not match.
            let alike = match behavior {
                Behavior::Isolated => known::MATCHING_ALL.contains(&&**regex),
                _ => *behavior == Behavior::Removed && *invert,
            };
            alike.then_some(regex)
        }
        _ => None,
    }
}

/// The ranks alone: tiktoken takes the regex and the special tokens as arguments.
pub fn write(spec: &Spec) -> Result<Vec<u8>> {
    let (ModelSpec::Bpe(bpe), true) = (&spec.model, spec.vocab.is_byte_level()) else {
        refuse!("{} that is not byte-level", spec.model.name());
    };
    describe::refuse_extras(spec)?;
    if !spec.normalizers.is_empty() {
        refuse!("the normalizer {}", describe::kinds(&spec.normalizers));
    }
    if split_regex(spec).is_none() {
        let steps = describe::kinds(&spec.pre_tokenizers);
        refuse!("the pre-tokenizer {steps} as one regex");
    }
    let specials: HashSet<u32> = spec.added.iter().map(|token| token.id).collect();
    let mut ranks = Vocab::new(true);
    for (id, token, kind) in spec.vocab.iter().filter(|entry| !specials.contains(&entry.0)) {
        if kind != TokenKind::Normal {
            refuse!("the token {:?}, which is not bytes", String::from_utf8_lossy(token));
        }
        ranks.insert(id, token, kind)?;
    }
    if let Some(byte) = missing_bytes(&ranks, false).unwrap_or_default().first() {
        refuse!("a vocabulary with no token for the byte 0x{byte:02X}");
    }
    if let Merges::Listed(_) = bpe.merges {
        let effective = merges::effective(&spec.vocab, &bpe.merges)?;
        merges::refuse_difference(&ranks, &effective, &merges::effective(&ranks, &Merges::ById)?)?;
        // tiktoken looks each whole piece up, which would find a token that no merge reaches.
        let reached: HashSet<u32> = effective.iter().map(|merge| merge[2]).collect();
        let stray = ranks.iter().find(|(id, token, _)| token.len() > 1 && !reached.contains(id));
        if let (Some((id, ..)), false) = (stray, bpe.ignore_merges) {
            refuse!("the token {:?}, which no merge makes", ranks.spelled(id).unwrap_or_default());
        }
    }
    Ok(lines(ranks.iter()))
}
