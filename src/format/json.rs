//! Reading `tokenizer.json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use super::node::{self, Node};
use super::tables::{Entries, Pairs, check_distinct, missing_bytes};
use super::{added, steps};
use crate::spec::{
    Behavior, BpeSpec, Merges, ModelSpec, PreTokenizerSpec, Prepend, UnigramSpec, WordPieceSpec,
};
use crate::text::regex::{Pattern, known};
use crate::{Result, Spec};

/// Only what `flatten` collects becomes a `Value`; the large tables are read in one pass.
#[derive(Deserialize)]
struct File {
    model: ModelFile,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Deserialize)]
#[serde(expecting = "a model")]
struct ModelFile {
    vocab: Entries,
    merges: Option<Pairs>,
    #[serde(flatten)]
    options: Value,
}

pub fn read(text: &str) -> Result<Spec> {
    let file: File = node::parse(text)?;
    let root = Node::new(&file.rest, "");
    let version = root.get_or("version", "1.0")?;
    let mut pre_tokenizers = steps::pre_tokenizers(root.at("pre_tokenizer"))?;
    match version {
        "1.0" => {}
        "2.0" => {
            let byte_level = Node::new(&file.model.options, "model").get_or("byte_level", false)?;
            fold_version_2(&mut pre_tokenizers, root.at("piece_normalizer"), byte_level)?;
        }
        _ => return Err(root.at("version").unsupported(format!("{version:?}"))),
    }
    let mut spec = model(file.model, ends_in_bytes(&pre_tokenizers))?;
    spec.pre_tokenizers = pre_tokenizers;
    read_around(&root, &mut spec)?;
    let tokens = added::read_list(root.at("added_tokens"))?;
    let next = spec.vocab.len() as u32;
    added::number(&mut spec, tokens, next)?;

    let pad: Option<String> = root.at("padding").get("pad_token")?;
    let mut roles = Vec::from_iter(pad.map(|token| ("pad", token)));
    for (role, token) in root.at("role_to_token").fields() {
        roles.push((role.trim_end_matches("_token"), token.read()?));
    }
    added::give_roles(&mut spec, roles);
    spec.metadata.roles.extend(spec.model.unk().map(|id| ("unk".into(), id)));
    Ok(spec)
}

/// Reads what a live tokenizer printed. Its scores are rounded correctly, to the numbers that it
/// holds, where `read` makes the small errors that tokenizers makes on loading a file.
pub fn read_printed(text: &str) -> Result<Spec> {
    type Object<'a> = BTreeMap<String, &'a RawValue>;
    let mut spec = read(text)?;
    if let ModelSpec::Unigram(model) = &mut spec.model {
        let fields: Object = node::parse(node::parse::<Object>(text)?["model"].get())?;
        let entries: Vec<(IgnoredAny, &RawValue)> = node::parse(fields["vocab"].get())?;
        for (score, (_, digits)) in model.scores.iter_mut().zip(entries) {
            *score = digits.get().parse().unwrap_or(*score);
        }
    }
    Ok(spec)
}

/// The fields that huozi's own format reads as `tokenizer.json` does.
pub fn read_around(root: &Node, spec: &mut Spec) -> Result<()> {
    spec.normalizers = steps::normalizers(root.at("normalizer"))?;
    spec.template = steps::template(root.at("post_processor"))?;
    spec.decoders = root.at("decoder").present().map(steps::decoders).transpose()?;
    let settings = |key| root.get::<Option<serde_json::Map<_, _>>>(key);
    spec.metadata.truncation = settings("truncation")?.map(Value::Object);
    spec.metadata.padding = settings("padding")?.map(Value::Object);
    Ok(())
}

/// tokenizers 1.0 takes `ByteLevel` and `Metaspace` apart, into a piece normalizer that runs first,
/// a split and a flag on the model. This puts them together again.
fn fold_version_2(steps: &mut Vec<PreTokenizerSpec>, piece: Node, byte_level: bool) -> Result<()> {
    let isolating =
        |pattern, behavior| PreTokenizerSpec::Split { pattern, behavior, invert: false };
    let gpt2 = isolating(Pattern::Tiktoken(known::GPT2.into()), Behavior::Isolated);
    let use_regex = byte_level && steps.pop_if(|step| *step == gpt2).is_some();
    let kind = piece.get("type")?;
    match kind {
        None if piece.value.is_null() => {}
        Some("PrefixSpace") if byte_level && steps.is_empty() => {}
        Some("Metaspace") => {
            let (replacement, prepend): (char, _) =
                (piece.get("replacement")?, piece.get("prepend")?);
            let marks = isolating(Pattern::Literal(replacement.into()), Behavior::MergedWithNext);
            let split = steps.first() == Some(&marks);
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

/// Whether the last step is the only `ByteLevel`.
pub fn ends_in_bytes(steps: &[PreTokenizerSpec]) -> bool {
    let byte_level = |step: &PreTokenizerSpec| matches!(step, PreTokenizerSpec::ByteLevel { .. });
    steps.iter().position(byte_level).map(|at| at + 1) == Some(steps.len())
}

fn model(file: ModelFile, ends_in_bytes: bool) -> Result<Spec> {
    let node = Node::new(&file.options, "model");
    let untagged = match () {
        _ if file.merges.is_some() => "BPE",
        _ if file.vocab.scores.is_some() => "Unigram",
        _ if node.has("max_input_chars_per_word") => "WordPiece",
        _ => "WordLevel",
    };
    let kind = node.get_or("type", untagged)?;
    if !matches!(kind, "BPE" | "Unigram" | "WordPiece" | "WordLevel") {
        return Err(node.unsupported(format!("the type {kind:?}")));
    }
    if (kind == "Unigram") != file.vocab.scores.is_some() {
        return Err(node.at("vocab").error(format!("this is no {kind} vocabulary")));
    }
    if kind == "BPE" {
        return bpe(&node, &file, ends_in_bytes);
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

fn bpe(node: &Node, file: &ModelFile, ends_in_bytes: bool) -> Result<Spec> {
    let mut bpe = BpeSpec {
        fuse_unk: node.get_or("fuse_unk", false)?,
        byte_fallback: node.get_or("byte_fallback", false)?,
        prefix: node.get_or("continuing_subword_prefix", String::new())?,
        suffix: node.get_or("end_of_word_suffix", String::new())?,
        ignore_merges: node.get_or("ignore_merges", false)?,
        dropout: node.get("dropout")?,
        ..BpeSpec::default()
    };
    let bare = bpe.prefix.is_empty() && bpe.suffix.is_empty();
    let vocab = file.vocab.vocab(ends_in_bytes && bare && !bpe.byte_fallback)?;
    check_distinct(&vocab)?;
    let pairs = file.merges.as_ref();
    let pairs = pairs.ok_or_else(|| node.at("merges").error("a list is expected"))?;
    bpe.merges = Merges::Listed(pairs.resolve(&vocab, &bpe.prefix)?);
    if let Some(unk) = node.get("unk_token")? {
        bpe.unk = vocab.id_of_spelled(unk);
        if bpe.unk.is_none()
            && missing_bytes(&vocab, bpe.byte_fallback).is_none_or(|bytes| !bytes.is_empty())
        {
            return Err(node.at("unk_token").error(format!("{unk:?} is not in the vocabulary")));
        }
    }
    Ok(Spec::new(vocab, ModelSpec::Bpe(bpe)))
}
