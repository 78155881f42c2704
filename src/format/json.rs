//! Reading `tokenizer.json`.

use serde::Deserialize;
use serde_json::Value;

use super::node::{self, Node};
use super::tables::{Entries, Pairs, check_distinct};
use super::{added, steps};
use crate::spec::{Bpe, Merges, Model, PreTokenizer, Unigram, WordPiece};
use crate::vocab::Vocab;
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
    if version != "1.0" {
        return Err(root.at("version").unsupported(format!("{version:?}")));
    }
    let pre_tokenizers = steps::pre_tokenizers(root.at("pre_tokenizer"))?;
    let mut spec = model(file.model, ends_in_bytes(&pre_tokenizers))?;
    spec.pre_tokenizers = pre_tokenizers;
    spec.normalizers = steps::normalizers(root.at("normalizer"))?;
    spec.template = steps::template(root.at("post_processor"))?;
    spec.decoders = root
        .at("decoder")
        .present()
        .map(steps::decoders)
        .transpose()?;
    spec.metadata.truncation = root.get("truncation")?;
    spec.metadata.padding = root.get("padding")?;
    if let Some(tokens) = root.at("added_tokens").present() {
        let tokens = tokens
            .items()?
            .iter()
            .map(added::read)
            .collect::<Result<_>>()?;
        let next = spec.vocab.len() as u32;
        added::add(&mut spec, tokens, next)?;
    }
    Ok(spec)
}

/// Whether the last step is the only `ByteLevel`.
fn ends_in_bytes(steps: &[PreTokenizer]) -> bool {
    let byte_level = |step: &PreTokenizer| matches!(step, PreTokenizer::ByteLevel { .. });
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
        return Err(node
            .at("vocab")
            .error(format!("this is no {kind} vocabulary")));
    }
    if kind == "BPE" {
        return bpe(&node, &file, ends_in_bytes);
    }
    let vocab = file.vocab.vocab(false)?;
    let model = if let Some(scores) = file.vocab.scores {
        let unk: Option<u32> = node.get("unk_id")?;
        if let Some(id) = unk.filter(|&id| id >= vocab.id_bound()) {
            return Err(node.at("unk_id").error(format!("no token has id {id}")));
        }
        Model::Unigram(Unigram {
            scores,
            unk,
            byte_fallback: node.get_or("byte_fallback", false)?,
            sentencepiece: false,
        })
    } else {
        check_distinct(&vocab)?;
        let unk = vocab.id_of_spelled(node.get("unk_token")?);
        match kind {
            "WordLevel" => Model::WordLevel { unk },
            _ => Model::WordPiece(WordPiece {
                unk,
                prefix: node.get("continuing_subword_prefix")?,
                max_chars: node.get("max_input_chars_per_word")?,
            }),
        }
    };
    Ok(Spec::new(vocab, model))
}

fn bpe(node: &Node, file: &ModelFile, ends_in_bytes: bool) -> Result<Spec> {
    let mut bpe = Bpe {
        fuse_unk: node.get_or("fuse_unk", false)?,
        byte_fallback: node.get_or("byte_fallback", false)?,
        prefix: node.get_or("continuing_subword_prefix", String::new())?,
        suffix: node.get_or("end_of_word_suffix", String::new())?,
        ignore_merges: node.get_or("ignore_merges", false)?,
        dropout: node.get("dropout")?,
        ..Bpe::default()
    };
    if bpe.dropout.is_some_and(|p| !(0.0..=1.0).contains(&p)) {
        return Err(node.at("dropout").error("it must be from 0 to 1"));
    }
    let bare = bpe.prefix.is_empty() && bpe.suffix.is_empty();
    let vocab = file
        .vocab
        .vocab(ends_in_bytes && bare && !bpe.byte_fallback)?;
    check_distinct(&vocab)?;
    let pairs = file.merges.as_ref();
    let pairs = pairs.ok_or_else(|| node.at("merges").error("a list is expected"))?;
    bpe.merges = Merges::Listed(pairs.resolve(&vocab, &bpe.prefix)?);
    if let Some(unk) = node.get("unk_token")? {
        bpe.unk = vocab.id_of_spelled(unk);
        if bpe.unk.is_none() && !covers_bytes(&vocab, bpe.byte_fallback) {
            return Err(node
                .at("unk_token")
                .error(format!("{unk:?} is not in the vocabulary")));
        }
    }
    Ok(Spec::new(vocab, Model::Bpe(bpe)))
}

/// Whether every byte has a token, so that UNK is never needed.
pub fn covers_bytes(vocab: &Vocab, byte_fallback: bool) -> bool {
    (0..=255u8).all(|byte| match byte_fallback {
        true => vocab.id(format!("<0x{byte:02X}>").as_bytes()).is_some(),
        false => vocab.id(&[byte]).is_some(),
    })
}
