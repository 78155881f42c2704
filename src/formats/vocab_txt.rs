//! BERT's `vocab.txt`: a token on each line, whose number is its id.
//!
//! The file holds no pipeline. It gets BERT's, with the options that its folder states.

use std::collections::HashMap;

use super::file::contains;
use super::folder::family::{self, BERT_CLASSES, BERT_ROLES};
use super::folder::{FolderConfig, needs_tokenizer_json};
use crate::spec::{
    DecoderSpec, ModelSpec, NormalizerSpec, PreTokenizerSpec, Spec, Template, WordPieceSpec,
};
use crate::vocab::Vocab;
use crate::{Error, Result};

pub fn recognises(text: &[u8]) -> bool {
    contains(text, "[UNK]")
}

/// `lowercase` is the caller's choice, which overrides the folder's.
pub fn read(text: &str, lowercase: Option<bool>, config: &FolderConfig) -> Result<Spec> {
    if let Some(family) = config.family().filter(|family| !BERT_CLASSES.contains(&&**family)) {
        return needs_tokenizer_json(format!("the tokenizer class {family:?}"));
    }
    let lines = || text.trim_ascii_end().lines().zip(0u32..);
    if let Some((_, id)) = lines().find(|(line, _)| line.is_empty()) {
        let problem =
            "it is blank, which would shift every later id; remove it or put a token there";
        return Err(Error::format(format!("line {}", id + 1), problem));
    }
    // Of equal lines the last counts, as in transformers. The others leave gaps between the ids.
    let ids: HashMap<_, _> = lines().map(|(line, id)| (line.trim_end(), id)).collect();
    let mut vocab = Vocab::new(false);
    for (line, id) in lines().filter(|(line, id)| ids[line.trim_end()] == *id) {
        vocab.insert_spelled(id, line.trim_end())?;
    }
    let unk = vocab.id(b"[UNK]");
    unk.ok_or_else(|| Error::format("vocabulary", "no line is [UNK] alone"))?;
    // Special tokens such as [UNK] have capitals even in an uncased vocabulary.
    let has_capitals = ids.keys().any(|word| {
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
            lowercase: lowercase.or(options.get("do_lower_case")?).unwrap_or(!has_capitals),
        }],
        pre_tokenizers: vec![PreTokenizerSpec::Bert],
        decoders: Some(vec![DecoderSpec::WordPiece { prefix: prefix.clone(), cleanup: true }]),
        ..Spec::new(vocab, ModelSpec::WordPiece(WordPieceSpec { unk, prefix, max_chars: 100 }))
    };
    family::add_default_tokens(&mut spec, &BERT_ROLES)?;
    family::frame(&mut spec, Template::bert);
    Ok(spec)
}
