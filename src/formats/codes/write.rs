//! Writing codes, if subword-nmt would give the same tokens with them.

use std::fmt::Write;

use super::{END_OF_WORD, read, split_at_spaces};
use crate::formats::checks::{check_room_for_export, refuse_extras};
use crate::formats::tokenizer_json::step_types;
use crate::spec::{BpeSpec, Merges, ModelSpec, PreTokenizerSpec, Spec};
use crate::vocab::TokenKind;
use crate::{Error, Result};

pub fn write(spec: &Spec) -> Result<Vec<u8>> {
    let ModelSpec::Bpe(bpe) = &spec.model else {
        refuse!("a {} model", spec.model.name());
    };
    let (Some(version), Merges::Listed(merges)) = (version(spec, bpe), &bpe.merges) else {
        refuse!("BPE other than the classic kind, whose words end in {END_OF_WORD}");
    };
    refuse_other_steps(spec, bpe)?;
    check_room_for_export(spec)?;
    let mut text = format!("#version: {version}\n");
    let mut seen = foldhash::HashSet::default();
    for &[left, right, merged] in merges {
        let [left, right, merged] =
            [left, right, merged].map(|id| spec.vocab.spelled(id).unwrap_or_default());
        if merged.contains([' ', '\r', '\n']) {
            refuse!("the token {merged:?}, which holds a space or a line end");
        }
        writeln!(text, "{left} {right}").expect("a string takes any text");
        if !seen.insert((left, right)) {
            refuse!("two merges of one pair into {merged:?}");
        }
    }
    // The rules for the order of merges are written once, in the reader.
    read(&text, None).map_err(|error| Error::Unsupported(format!("these merges ({error})")))?;
    Ok(text.into_bytes())
}

/// The version of the format that ends words as `bpe` does.
fn version(spec: &Spec, bpe: &BpeSpec) -> Option<&'static str> {
    let symbol = bpe.end_of_word.and_then(|id| spec.vocab.spelled(id));
    match (&*bpe.prefix, &*bpe.suffix, symbol.as_deref()) {
        ("", "", Some(END_OF_WORD)) => Some("0.1"),
        ("", END_OF_WORD, None) => Some("0.2"),
        _ => None,
    }
}

/// Refuses all that changes tokens and is no merge.
fn refuse_other_steps(spec: &Spec, bpe: &BpeSpec) -> Result<()> {
    let steps = &spec.pre_tokenizers[..];
    let unused = spec.vocab.iter().find(|&(.., kind)| kind == TokenKind::Unused);
    if !spec.normalizers.is_empty() {
        refuse!("the normalizer {}", step_types(&spec.normalizers));
    } else if steps != [PreTokenizerSpec::WhitespaceSplit] && steps != [split_at_spaces()] {
        refuse!("the pre-tokenizer {}", step_types(steps));
    } else if bpe.ignore_merges || bpe.byte_fallback {
        refuse!("ignore_merges or byte_fallback");
    } else if let Some((id, ..)) = unused {
        refuse!("the token {:?}, which a vocabulary leaves out", spec.name_of(id));
    } else if let Some([id, _]) = spec.vocab.repeated() {
        refuse!("two tokens that are both spelled {:?}", spec.name_of(id));
    }
    refuse_extras(spec)
}
