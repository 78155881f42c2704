//! Reading `tokenizer.json`: the file as a whole, and its model.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{MergeList, VocabEntries, read_added_tokens, read_pre_tokenizers, read_steps};
use crate::Result;
use crate::formats::checks::{check_distinct, missing_bytes};
use crate::formats::file::contains;
use crate::formats::json::{self, JsonNode};
use crate::spec::{
    Behavior, BpeSpec, Merges, ModelSpec, PreTokenizerSpec, Prepend, Spec, UnigramSpec,
    WordPieceSpec, ends_in_byte_level,
};
use crate::text::regex::{Pattern, known};

/// The file. Its large tables are read in one pass, and only the rest becomes a `Value`.
#[derive(Deserialize)]
struct ParsedFile {
    model: ParsedModel,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Deserialize)]
#[serde(expecting = "a model")]
struct ParsedModel {
    vocab: VocabEntries,
    merges: Option<MergeList>,
    #[serde(flatten)]
    options: Value,
}

/// Any JSON object is taken for one, and so is text that only has a `"vocab"` field: the error for
/// a damaged start then comes from the parser, with its position.
pub fn recognises(text: &[u8]) -> bool {
    text.starts_with(b"{") || contains(text, "\"vocab\":")
}

pub fn read(text: &str) -> Result<Spec> {
    let file: ParsedFile = json::parse(text)?;
    let root = JsonNode::new(&file.rest, "");
    let version = root.get_or("version", "1.0")?;
    let mut pre_tokenizers = read_pre_tokenizers(root.at("pre_tokenizer"))?;
    match version {
        "1.0" => {}
        "2.0" => {
            let byte_level =
                JsonNode::new(&file.model.options, "model").get_or("byte_level", false)?;
            fold_version_2(&mut pre_tokenizers, root.at("piece_normalizer"), byte_level)?;
        }
        _ => return Err(root.at("version").unsupported(format!("{version:?}"))),
    }
    let mut spec = model(file.model, ends_in_byte_level(&pre_tokenizers))?;
    spec.pre_tokenizers = pre_tokenizers;
    read_steps(&root, &mut spec)?;
    let tokens = read_added_tokens(root.at("added_tokens"))?;
    let next = spec.vocab.len() as u32;
    spec.add_numbering_from(tokens, next)?;

    let pad: Option<String> = root.at("padding").get("pad_token")?;
    let mut roles = Vec::from_iter(pad.map(|token| ("pad", token)));
    for (role, token) in root.at("role_to_token").fields() {
        roles.push((role.trim_end_matches("_token"), token.read()?));
    }
    spec.give_roles(roles);
    spec.metadata.roles.extend(spec.model.unk().map(|id| ("unk".into(), id)));
    Ok(spec)
}

/// Reads what a live tokenizer printed. tokenizers parses Unigram scores with small rounding
/// errors, which `read` reproduces. A live one prints the scores that it holds, so here they are
/// parsed exactly.
pub fn read_printed(text: &str) -> Result<Spec> {
    type Object<'a> = BTreeMap<String, &'a RawValue>;
    let mut spec = read(text)?;
    if let ModelSpec::Unigram(model) = &mut spec.model {
        let fields: Object = json::parse(json::parse::<Object>(text)?["model"].get())?;
        let entries: Vec<(IgnoredAny, &RawValue)> = json::parse(fields["vocab"].get())?;
        for (score, (_, digits)) in model.scores.iter_mut().zip(entries) {
            *score = digits.get().parse().unwrap_or(*score);
        }
    }
    Ok(spec)
}

/// Version 2.0 of the file, which tokenizers 1.0 writes, takes `ByteLevel` and `Metaspace` apart:
/// into a piece normalizer that runs first, a split, and a flag on the model. This puts them
/// together again.
fn fold_version_2(
    steps: &mut Vec<PreTokenizerSpec>,
    piece: JsonNode,
    byte_level: bool,
) -> Result<()> {
    let split_at = |pattern, behavior| PreTokenizerSpec::Split { pattern, behavior, invert: false };
    let gpt2 = split_at(Pattern::Tiktoken(known::GPT2.into()), Behavior::Isolated);
    let use_regex = byte_level && steps.pop_if(|step| *step == gpt2).is_some();
    let kind = piece.get("type")?;
    match kind {
        None if piece.value.is_null() => {}
        Some("PrefixSpace") if byte_level && steps.is_empty() => {}
        Some("Metaspace") => {
            let replacement: char = piece.get("replacement")?;
            let prepend = piece.get("prepend")?;
            let split_at_marks =
                split_at(Pattern::Literal(replacement.into()), Behavior::MergedWithNext);
            let split = steps.first() == Some(&split_at_marks);
            steps.splice(
                ..split as usize,
                [PreTokenizerSpec::Metaspace { replacement, prepend, split }],
            );
            match piece.get("whitespace_match")? {
                "only_space" => {}
                "any_unicode" if split && prepend == Prepend::Always => {
                    steps.insert(0, PreTokenizerSpec::WhitespaceSplit)
                }
                other => return Err(piece.unsupported(format!("{other} with these steps"))),
            }
        }
        _ => return Err(piece.unsupported(format!("{} with these steps", piece.value))),
    }
    let add_prefix_space = kind == Some("PrefixSpace");
    steps.extend(byte_level.then_some(PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex }));
    Ok(())
}

/// The model and its vocabulary. `gets_bytes` says that the pre-tokenizers end in `ByteLevel`.
fn model(file: ParsedModel, gets_bytes: bool) -> Result<Spec> {
    let node = JsonNode::new(&file.options, "model");
    // Old files leave out the type.
    let untagged = if file.merges.is_some() {
        "BPE"
    } else if file.vocab.scores.is_some() {
        "Unigram"
    } else if node.has("max_input_chars_per_word") {
        "WordPiece"
    } else {
        "WordLevel"
    };
    let kind = node.get_or("type", untagged)?;
    if !matches!(kind, "BPE" | "Unigram" | "WordPiece" | "WordLevel") {
        return Err(node.unsupported(format!("the type {kind:?}")));
    }
    if (kind == "Unigram") != file.vocab.scores.is_some() {
        return Err(node.at("vocab").error(format!("this is no {kind} vocabulary")));
    }
    if kind == "BPE" {
        return bpe(&node, &file, gets_bytes);
    }
    let vocab = file.vocab.vocab(false)?;
    let model = if let Some(scores) = file.vocab.scores {
        let unk = node.get("unk_id")?;
        ModelSpec::Unigram(UnigramSpec {
            scores,
            unk,
            byte_fallback: node.get_or("byte_fallback", false)?,
            sentencepiece: false,
        })
    } else {
        check_distinct(&vocab)?;
        let unk = vocab.id_of_spelled(node.get("unk_token")?);
        match kind {
            "WordLevel" => ModelSpec::WordLevel { unk },
            _ => ModelSpec::WordPiece(WordPieceSpec {
                unk,
                prefix: node.get("continuing_subword_prefix")?,
                // tokenizers 1.0 writes null for no limit.
                max_chars: node.get_or("max_input_chars_per_word", u32::MAX as usize)?,
            }),
        }
    };
    Ok(Spec::new(vocab, model))
}

fn bpe(node: &JsonNode, file: &ParsedModel, gets_bytes: bool) -> Result<Spec> {
    let mut bpe = BpeSpec {
        fuse_unk: node.get_or("fuse_unk", false)?,
        byte_fallback: node.get_or("byte_fallback", false)?,
        prefix: node.get_or("continuing_subword_prefix", String::new())?,
        suffix: node.get_or("end_of_word_suffix", String::new())?,
        ignore_merges: node.get_or("ignore_merges", false)?,
        dropout: node.get("dropout")?,
        ..BpeSpec::default()
    };
    let vocab = file.vocab.vocab(gets_bytes && bpe.can_take_raw_bytes())?;
    check_distinct(&vocab)?;
    let pairs = file.merges.as_ref();
    let pairs = pairs.ok_or_else(|| node.at("merges").error("a list is expected"))?;
    bpe.merges = Merges::Listed(pairs.resolve(&vocab, &bpe.prefix)?);
    if let Some(unk) = node.get("unk_token")? {
        bpe.unk = vocab.id_of_spelled(unk);
        // tokenizers looks UNK up only when it needs it, which is never if each byte has a token.
        let spells_all =
            || missing_bytes(&vocab, bpe.byte_fallback).is_some_and(|bytes| bytes.is_empty());
        if bpe.unk.is_none() && !spells_all() {
            return Err(node.at("unk_token").error(format!("{unk:?} is not in the vocabulary")));
        }
    }
    Ok(Spec::new(vocab, ModelSpec::Bpe(bpe)))
}
