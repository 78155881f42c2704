//! `vocab.txt`, and `vocab.json` with `merges.txt`: vocabularies whose pipeline goes without saying.

use std::collections::HashMap;
use std::path::Path;

use super::added::{self, special};
use super::folder::{BERT_ROLES, BERTS, Config, ROBERTA_ROLES, needs_tokenizer_json, read_text};
use super::node;
use super::tables::{Entries, Pairs, check_distinct};
use crate::spec::{
    AddedToken, Behavior, BpeSpec, DecoderSpec, Merges, ModelSpec, NormalizerSpec,
    PreTokenizerSpec, Template, WordPieceSpec,
};
use crate::text::regex::{Pattern, known};
use crate::vocab::Vocab;
use crate::{Error, Result, Spec};

/// Marks as special those of a family's usual tokens that the vocabulary has.
fn usual_tokens(spec: &mut Spec, usual: &[(&str, &str)]) -> Result<()> {
    for &(role, token) in usual {
        if let Some(id) = spec.vocab.id_of_spelled(token) {
            // RoBERTa's mask takes the place of a word, with the space before it.
            let lstrip = token == "<mask>";
            added::declare(spec, vec![AddedToken { lstrip, ..special(token, id) }])?;
            spec.metadata.roles.insert(role.into(), id);
        }
    }
    Ok(())
}

/// Frames texts with the tokens that have the roles "cls" and "sep".
fn frame(spec: &mut Spec, roberta: bool) {
    let roles = &spec.metadata.roles;
    if let (Some(&cls), Some(&sep)) = (roles.get("cls"), roles.get("sep")) {
        spec.template = Template::framed(cls, sep, roberta);
    }
}

/// BERT's vocabulary: a token on each line, whose number is its id.
pub fn read_vocab_txt(text: &str, lowercase: Option<bool>, config: &Config) -> Result<Spec> {
    if let Some(family) = config.family().filter(|family| !BERTS.contains(&&**family)) {
        return needs_tokenizer_json(format!("the tokenizer class {family:?}"));
    }
    let lines = || text.trim_ascii_end().lines().zip(0u32..);
    if let Some((_, id)) = lines().find(|(line, _)| line.is_empty()) {
        let problem =
            "it is blank, which would shift every later id; remove it or put a token there";
        return Err(Error::format(format!("line {}", id + 1), problem));
    }
    // Of equal lines, the last counts.
    let ids: HashMap<_, _> = lines().map(|(line, id)| (line.trim_end(), id)).collect();
    let mut vocab = Vocab::new(false);
    for (line, id) in lines().filter(|(line, id)| ids[line.trim_end()] == *id) {
        vocab.insert_spelled(id, line.trim_end())?;
    }
    let unk = vocab.id(b"[UNK]");
    unk.ok_or_else(|| Error::format("vocabulary", "no line is [UNK] alone"))?;
    let cased = ids.keys().any(|word| {
        !word.starts_with(['[', '<']) && word.bytes().any(|byte| byte.is_ascii_uppercase())
    });
    let options = config.node();
    if !options.get_or("do_basic_tokenize", true)? {
        return needs_tokenizer_json("do_basic_tokenize: false");
    }
    let prefix = String::from("##");
    let mut spec = Spec {
        normalizers: vec![NormalizerSpec::Bert {
            clean_text: true,
            handle_chinese_chars: options.get_or("tokenize_chinese_chars", true)?,
            strip_accents: options.get("strip_accents")?,
            lowercase: lowercase.or(options.get("do_lower_case")?).unwrap_or(!cased),
        }],
        pre_tokenizers: vec![PreTokenizerSpec::Bert],
        decoders: Some(vec![DecoderSpec::WordPiece { prefix: prefix.clone(), cleanup: true }]),
        ..Spec::new(vocab, ModelSpec::WordPiece(WordPieceSpec { unk, prefix, max_chars: 100 }))
    };
    usual_tokens(&mut spec, &BERT_ROLES)?;
    frame(&mut spec, false);
    Ok(spec)
}

/// GPT-2's pair of files, of which `path` is the vocabulary.
pub fn read_vocab_json(text: &str, path: &Path, config: &Config) -> Result<Spec> {
    let vocab = node::parse::<Entries>(text)?.vocab(true)?;
    check_distinct(&vocab)?;
    if vocab.id(b" ").is_none() || vocab.id(b"a</w>").is_some() {
        return needs_tokenizer_json("a vocabulary other than GPT-2's byte-level kind");
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let merges = path.with_file_name(match name.strip_suffix("vocab.json") {
        Some(prefix) => format!("{prefix}merges.txt"),
        None if name == "encoder.json" => "vocab.bpe".into(),
        None => "merges.txt".into(),
    });
    let mut pairs = Pairs::default();
    for (line, number) in
        read_text(&merges)?.lines().map(str::trim_ascii).zip(1..).filter(|line| !line.0.is_empty())
    {
        let place = || format!("{}: line {number}", merges.display());
        pairs.push_line(line).map_err(|problem| Error::format(place(), problem))?;
    }
    let merges = Merges::Listed(pairs.resolve(&vocab, "")?);
    let add_prefix_space = config.node().get_or("add_prefix_space", false)?;
    let mut spec = Spec {
        pre_tokenizers: vec![PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex: true }],
        decoders: Some(vec![DecoderSpec::ByteLevel]),
        ..Spec::new(vocab, ModelSpec::Bpe(BpeSpec { merges, ..BpeSpec::default() }))
    };
    usual_tokens(&mut spec, &[("eos", "<|endoftext|>")])?;
    usual_tokens(&mut spec, &ROBERTA_ROLES)?;
    match config.family().as_deref() {
        None | Some("gpt2" | "gpt_neo" | "gptj" | "codegen") => {}
        Some("roberta" | "bart" | "longformer") => {
            frame(&mut spec, true);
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
