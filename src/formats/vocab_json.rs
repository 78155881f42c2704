//! GPT-2's pair of files: `vocab.json` maps tokens to ids, and `merges.txt` lists the merges.
//!
//! They hold no pipeline. They get GPT-2's, or that of the class that their folder names.

use std::path::{Path, PathBuf};

use super::checks::check_distinct;
use super::file::read_text;
use super::folder::family::{self, ROBERTA_ROLES};
use super::folder::{FolderConfig, needs_tokenizer_json};
use super::json;
use super::tokenizer_json::{MergeList, VocabEntries};
use crate::spec::{
    Behavior, BpeSpec, DecoderSpec, Merges, ModelSpec, NormalizerSpec, PreTokenizerSpec, Spec,
    Template,
};
use crate::text::regex::{Pattern, known};
use crate::{Error, Result};

/// Whether `json` starts as `{"token": id`. The first field of a `tokenizer.json` is no number.
pub fn recognises(json: &[u8]) -> bool {
    let rest = json.strip_prefix(b"{").unwrap_or_default();
    let mut keys = serde_json::Deserializer::from_slice(rest).into_iter::<String>();
    let rest = keys.next().and_then(|key| key.ok()).map(|_| &rest[keys.byte_offset()..]);
    let value = rest.and_then(|rest| rest.trim_ascii_start().strip_prefix(b":"));
    value.and_then(|value| value.trim_ascii_start().first()).is_some_and(u8::is_ascii_digit)
}

/// `text` is the content of the vocabulary at `path`, beside which the merges are looked for.
pub fn read(text: &str, path: &Path, config: &FolderConfig) -> Result<Spec> {
    let vocab = json::parse::<VocabEntries>(text)?.vocab(true)?;
    check_distinct(&vocab)?;
    if vocab.id(b" ").is_none() || vocab.id(b"a</w>").is_some() {
        return needs_tokenizer_json("a vocabulary other than GPT-2's byte-level kind");
    }
    let merges = Merges::Listed(read_merges(&merges_path(path))?.resolve(&vocab, "")?);
    let add_prefix_space = config.node().get_or("add_prefix_space", false)?;
    let mut spec = Spec {
        pre_tokenizers: vec![PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex: true }],
        decoders: Some(vec![DecoderSpec::ByteLevel]),
        ..Spec::new(vocab, ModelSpec::Bpe(BpeSpec { merges, ..BpeSpec::default() }))
    };
    family::add_default_tokens(&mut spec, &[("eos", "<|endoftext|>")])?;
    family::add_default_tokens(&mut spec, &ROBERTA_ROLES)?;
    match config.family().as_deref() {
        None | Some("gpt2" | "gpt_neo" | "gptj" | "codegen") => {}
        Some("roberta" | "bart" | "longformer") => {
            family::frame(&mut spec, Template::roberta);
            spec.template.trims.push(add_prefix_space);
        }
        Some("qwen2") => {
            spec.normalizers.push(NormalizerSpec::Nfc);
            spec.pre_tokenizers = vec![
                PreTokenizerSpec::Split {
                    pattern: Pattern::Oniguruma(known::QWEN.into()),
                    behavior: Behavior::Isolated,
                    invert: false,
                },
                PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex: false },
            ];
        }
        Some(family) => return needs_tokenizer_json(format!("the tokenizer class {family:?}")),
    }
    Ok(spec)
}

/// The file of merges that belongs to a vocabulary. OpenAI's own names are `encoder.json` and
/// `vocab.bpe`.
fn merges_path(vocab: &Path) -> PathBuf {
    let name = vocab.file_name().unwrap_or_default().to_string_lossy();
    vocab.with_file_name(match name.strip_suffix("vocab.json") {
        Some(prefix) => format!("{prefix}merges.txt"),
        None if name == "encoder.json" => "vocab.bpe".into(),
        None => "merges.txt".into(),
    })
}

fn read_merges(path: &Path) -> Result<MergeList> {
    let mut merges = MergeList::default();
    for (line, number) in read_text(path)?.lines().map(str::trim_ascii).zip(1..) {
        if !line.is_empty() {
            let place = || format!("{}: line {number}", path.display());
            merges.push_line(line).map_err(|problem| Error::format(place(), problem))?;
        }
    }
    Ok(merges)
}
