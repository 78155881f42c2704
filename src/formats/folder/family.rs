//! What transformers' tokenizer classes hold in their code: default tokens, defaults for model
//! inputs, and pipelines.

use serde_json::Value;

use crate::Result;
use crate::spec::{
    AddedToken, BpeSpec, ModelSpec, NormalizerSpec, PreTokenizerSpec, Prepend, Spec, Template,
};
use crate::text::regex::{Pattern, known};

/// The class that takes its whole pipeline from `tokenizer.json`.
pub const GENERIC_CLASS: &str = "PreTrainedTokenizerFast";

/// A class of transformers, with its slow and fast variants.
pub(super) struct TokenizerClass {
    /// Its name, without "Tokenizer" or "TokenizerFast".
    class: &'static str,
    /// Its model inputs include `token_type_ids`.
    pub takes_type_ids: bool,
    /// It pads before the text unless told otherwise.
    pub pads_left: bool,
    /// transformers 5 builds a class's pipeline in code, ignoring that of `tokenizer.json`. This
    /// tells whether the two are the same, so that a saved folder may still name the class.
    matches_pipeline: fn(&Spec) -> bool,
}

const fn family(class: &'static str, matches_pipeline: fn(&Spec) -> bool) -> TokenizerClass {
    TokenizerClass { class, takes_type_ids: false, pads_left: false, matches_pipeline }
}

const fn with_type_ids(class: &'static str, matches_pipeline: fn(&Spec) -> bool) -> TokenizerClass {
    TokenizerClass { takes_type_ids: true, ..family(class, matches_pipeline) }
}

const fn padding_left(family: TokenizerClass) -> TokenizerClass {
    TokenizerClass { pads_left: true, ..family }
}

const FAMILIES: &[TokenizerClass] = &[
    with_type_ids("Bert", is_bert),
    with_type_ids("ConvBert", is_bert),
    with_type_ids("Electra", is_bert),
    with_type_ids("LayoutLM", is_bert),
    with_type_ids("MobileBert", is_bert),
    with_type_ids("SqueezeBert", is_bert),
    with_type_ids("Albert", is_unigram),
    with_type_ids("Deberta", is_gpt2),
    with_type_ids("DebertaV2", is_unigram),
    padding_left(with_type_ids("XLNet", is_unigram)),
    family("DistilBert", is_bert),
    family("MPNet", has_berts_steps),
    family("GPT2", is_gpt2),
    family("CodeGen", is_gpt2),
    family("Whisper", is_gpt2),
    family("Roberta", is_gpt2),
    family("Bart", is_gpt2),
    family("Longformer", is_gpt2),
    family("Qwen2", is_qwen2),
    family("CLIP", |spec| matches!(&spec.model, ModelSpec::Bpe(bpe) if bpe.suffix == "</w>")),
    family("T5", is_t5),
    family("XLMRoberta", is_unigram),
    family("Camembert", is_unigram),
    family("MBart", is_unigram),
    family("MBart50", is_unigram),
    family("Nllb", |spec| plain_bpe(spec).is_some() && !spec.vocab.is_byte_level()),
    padding_left(family("Llama", is_llama)),
    padding_left(family("CodeLlama", |_| false)),
    padding_left(family("Gemma", |_| false)),
    padding_left(family("Cohere", |_| false)),
];

/// Model types that take type ids, though they are no family above and have no `type_vocab_size`.
const OTHER_MODELS_WITH_TYPE_IDS: [&str; 5] =
    ["chinese_clip", "funnel", "flaubert", "xlm", "grounding-dino"];

/// Finds a class by its name, or by a model type.
fn find(name: &str) -> Option<&'static TokenizerClass> {
    let name = name.split("Tokenizer").next()?.replace('-', "");
    FAMILIES.iter().find(|family| family.class.eq_ignore_ascii_case(&name))
}

/// The class that the spec's folder named.
pub(super) fn of(spec: &Spec) -> Option<&'static TokenizerClass> {
    find(spec.metadata.settings.get("tokenizer_class").as_str()?)
}

/// The classes that are BERT's under another name.
pub const BERT_CLASSES: [&str; 6] =
    ["bert", "distilbert", "electra", "mobilebert", "convbert", "layoutlm"];
// The roles that these classes have by default, which their folders therefore leave out.
pub const BERT_ROLES: [(&str, &str); 5] =
    [("pad", "[PAD]"), ("unk", "[UNK]"), ("cls", "[CLS]"), ("sep", "[SEP]"), ("mask", "[MASK]")];
pub const ROBERTA_ROLES: [(&str, &str); 7] = [
    ("bos", "<s>"),
    ("cls", "<s>"),
    ("eos", "</s>"),
    ("sep", "</s>"),
    ("pad", "<pad>"),
    ("unk", "<unk>"),
    ("mask", "<mask>"),
];

/// The roles that a class has by default, each with its token. `family` is in lower case.
pub fn default_roles(family: &str) -> &'static [(&'static str, &'static str)] {
    match family {
        _ if BERT_CLASSES.contains(&family) => &BERT_ROLES,
        "roberta" | "xlm-roberta" | "xlmroberta" | "bart" => &ROBERTA_ROLES,
        _ => &[],
    }
}

/// Makes special those of a class's default tokens that the vocabulary has, and gives them their
/// roles.
pub fn add_default_tokens(spec: &mut Spec, defaults: &[(&str, &str)]) -> Result<()> {
    for &(role, token) in defaults {
        if let Some(id) = spec.vocab.id_of_spelled(token) {
            // RoBERTa's mask takes the place of a word, with the space before it.
            let lstrip = token == "<mask>";
            spec.add_with_own_ids(vec![AddedToken { lstrip, ..AddedToken::special(token, id) }])?;
            spec.metadata.roles.insert(role.into(), id);
        }
    }
    Ok(())
}

/// Frames texts with the tokens that have the roles "cls" and "sep".
pub fn frame(spec: &mut Spec, layout: fn(u32, u32) -> Template) {
    let roles = &spec.metadata.roles;
    if let (Some(&cls), Some(&sep)) = (roles.get("cls"), roles.get("sep")) {
        spec.template = layout(cls, sep);
    }
}

/// The class that transformers picks for a model type.
pub fn class_of(model_type: &str) -> Option<String> {
    find(model_type).map(|family| format!("{}Tokenizer", family.class))
}

/// Whether the class that the spec was loaded with would give its ids.
pub fn class_fits(spec: &Spec) -> bool {
    of(spec).is_some_and(|family| (family.matches_pipeline)(spec))
}

/// Whether the model that a `config.json` describes takes type ids from this tokenizer.
pub fn model_takes_type_ids(spec: &Spec, config: &Value) -> Option<bool> {
    let model_type = config["model_type"].as_str()?;
    let takes = find(model_type).is_some_and(|family| family.takes_type_ids)
        || OTHER_MODELS_WITH_TYPE_IDS.contains(&model_type)
        || config["type_vocab_size"].as_u64() > Some(1);
    Some(takes && of(spec).is_none_or(|family| family.takes_type_ids))
}

/// A boolean field of the folder's configuration.
fn flag(spec: &Spec, key: &str) -> Option<bool> {
    spec.metadata.settings.get(key).as_bool()
}

/// BERT's pipeline, whatever the template.
fn has_berts_steps(spec: &Spec) -> bool {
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

fn is_bert(spec: &Spec) -> bool {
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

fn is_gpt2(spec: &Spec) -> bool {
    let add_prefix_space = flag(spec, "add_prefix_space").unwrap_or(false);
    plain_bpe(spec).is_some()
        && spec.normalizers.is_empty()
        && spec.pre_tokenizers
            == [PreTokenizerSpec::ByteLevel { add_prefix_space, use_regex: true }]
}

fn is_qwen2(spec: &Spec) -> bool {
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

fn is_llama(spec: &Spec) -> bool {
    let prepend = if flag(spec, "legacy") == Some(true) { Prepend::Always } else { Prepend::First };
    let split = PreTokenizerSpec::Metaspace { replacement: '▁', prepend, split: false };
    plain_bpe(spec).is_some_and(|bpe| bpe.byte_fallback)
        && spec.normalizers.is_empty()
        && spec.pre_tokenizers == [split]
        && reads_tokenizer_json(spec)
}

/// The Unigram classes split at whitespace first, which not all of their `tokenizer.json` files do.
fn is_unigram(spec: &Spec) -> bool {
    matches!(&spec.model, ModelSpec::Unigram(model) if !model.sentencepiece)
        && spec.pre_tokenizers.first() == Some(&PreTokenizerSpec::WhitespaceSplit)
}

fn is_t5(spec: &Spec) -> bool {
    let sentinels = spec.added.iter().filter(|token| token.content.starts_with("<extra_id_"));
    let expected = spec.metadata.settings.get("extra_ids").as_u64().unwrap_or(100);
    is_unigram(spec) && reads_tokenizer_json(spec) && sentinels.count() as u64 == expected
}
