//! The class that a loaded tokenizer remembers, and whether a saved folder may still name it.

use serde_json::Value;

use super::{Family, FamilyName};
use crate::spec::{BpeSpec, ModelSpec, NormalizerSpec, PreTokenizerSpec, Prepend, Spec, Template};
use crate::text::regex::{Pattern, known};

/// The class that takes its whole pipeline from `tokenizer.json`.
pub const GENERIC_CLASS: &str = "PreTrainedTokenizerFast";

/// Model types that take type ids, though they are in no row and have no `type_vocab_size`.
const OTHER_MODELS_WITH_TYPE_IDS: [&str; 2] = ["flaubert", "xlm"];

/// The family of the class that the spec's folder named.
pub fn of_spec(spec: &Spec) -> Option<&'static Family> {
    let class = spec.metadata.settings.get("tokenizer_class");
    let class = class.as_str().filter(|&class| class != GENERIC_CLASS)?;
    FamilyName::Class(class).rows().next()
}

/// The class that transformers picks for a model type.
pub fn class_of(model_type: &str) -> Option<String> {
    let family = FamilyName::ModelType(model_type).rows().next()?;
    Some(format!("{}Tokenizer", family.classes.split_whitespace().next()?))
}

/// Whether the class that the spec was loaded with would give its ids.
pub fn class_fits(spec: &Spec) -> bool {
    of_spec(spec).is_some_and(|family| (family.matches_pipeline)(spec))
}

/// Whether the model that a `config.json` describes takes type ids from this tokenizer.
pub fn model_takes_type_ids(spec: &Spec, config: &Value) -> Option<bool> {
    let model_type = config["model_type"].as_str()?;
    let family = FamilyName::ModelType(model_type).rows().next();
    let takes = family.is_some_and(|family| family.takes_type_ids)
        || OTHER_MODELS_WITH_TYPE_IDS.contains(&model_type)
        || config["type_vocab_size"].as_u64() > Some(1);
    Some(takes && of_spec(spec).is_none_or(|family| family.takes_type_ids))
}

/// A boolean field of the folder's configuration.
fn flag(spec: &Spec, key: &str) -> Option<bool> {
    spec.metadata.settings.get(key).as_bool()
}

/// BERT's pipeline, whatever the template.
pub fn has_berts_steps(spec: &Spec) -> bool {
    let normalizer = NormalizerSpec::Bert {
        clean_text: true,
        handle_chinese_chars: flag(spec, "tokenize_chinese_chars").unwrap_or(true),
        strip_accents: flag(spec, "strip_accents"),
        lowercase: flag(spec, "do_lower_case").unwrap_or(true),
    };
    matches!(&spec.model, ModelSpec::WordPiece(model) if model.prefix == "##" && model.max_chars == 100)
        && spec.normalizers == [normalizer]
        && spec.pre_tokenizers == [PreTokenizerSpec::Bert]
}

pub fn is_bert(spec: &Spec) -> bool {
    let role = |name| spec.metadata.roles.get(name).copied();
    let frame = role("cls").zip(role("sep")).map(|(cls, sep)| Template::bert(cls, sep));
    has_berts_steps(spec) && frame.as_ref() == Some(&spec.template)
}

/// The model, if it is BPE without the options that no class sets.
fn plain_bpe(spec: &Spec) -> Option<&BpeSpec> {
    match &spec.model {
        ModelSpec::Bpe(bpe) if !bpe.ignore_merges && bpe.dropout.is_none() => Some(bpe),
        _ => None,
    }
}

pub fn is_gpt2(spec: &Spec) -> bool {
    let add_prefix_space = flag(spec, "add_prefix_space").unwrap_or(false);
    plain_bpe(spec).is_some()
        && spec.normalizers.is_empty()
        && spec.pre_tokenizers
            == [PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex: true }]
}

pub fn is_qwen2(spec: &Spec) -> bool {
    let [
        PreTokenizerSpec::Split { pattern, .. },
        PreTokenizerSpec::ByteLevel { add_prefix_space, .. },
    ] = &spec.pre_tokenizers[..]
    else {
        return false;
    };
    plain_bpe(spec).is_some()
        && spec.normalizers == [NormalizerSpec::Nfc]
        && matches!(pattern, Pattern::Oniguruma(regex) if regex == known::QWEN)
        && *add_prefix_space == flag(spec, "add_prefix_space").unwrap_or(false)
}

/// Given `add_prefix_space`, the Llama and T5 classes of transformers 4 ignore `tokenizer.json` and
/// convert a `.model` file.
fn reads_tokenizer_json(spec: &Spec) -> bool {
    flag(spec, "add_prefix_space").is_none()
}

pub fn is_llama(spec: &Spec) -> bool {
    let prepend = if flag(spec, "legacy") == Some(true) { Prepend::Always } else { Prepend::First };
    let split = PreTokenizerSpec::Metaspace { replacement: '▁', prepend, split: false };
    plain_bpe(spec).is_some_and(|bpe| bpe.byte_fallback)
        && spec.normalizers.is_empty()
        && spec.pre_tokenizers == [split]
        && reads_tokenizer_json(spec)
}

/// The Unigram classes split at whitespace first, which not all of their `tokenizer.json` files do.
pub fn is_unigram(spec: &Spec) -> bool {
    matches!(&spec.model, ModelSpec::Unigram(model) if !model.sentencepiece)
        && spec.pre_tokenizers.first() == Some(&PreTokenizerSpec::WhitespaceSplit)
}

pub fn is_t5(spec: &Spec) -> bool {
    let sentinels = spec.added.iter().filter(|token| token.content.starts_with("<extra_id_"));
    let expected = spec.metadata.settings.get("extra_ids").as_u64().unwrap_or(100);
    is_unigram(spec) && reads_tokenizer_json(spec) && sentinels.count() as u64 == expected
}

pub fn is_nllb(spec: &Spec) -> bool {
    plain_bpe(spec).is_some() && !spec.vocab.is_byte_level()
}
