//! What transformers' tokenizer classes mean, as far as model inputs and saving depend on it.

use serde_json::Value;

use crate::Spec;
use crate::spec::{
    BpeSpec, ModelSpec, NormalizerSpec, PreTokenizerSpec, Prepend, Template, TemplateSlot,
};
use crate::text::regex::{Pattern, known};

/// The class that takes its whole pipeline from `tokenizer.json`.
pub const GENERIC_CLASS: &str = "PreTrainedTokenizerFast";

struct Family {
    /// Without "Tokenizer" or "TokenizerFast".
    class: &'static str,
    takes_type_ids: bool,
    pads_left: bool,
    /// transformers 5 builds a class's pipeline in code. This tells whether that is the spec's.
    fits: fn(&Spec) -> bool,
}

const fn family(class: &'static str, fits: fn(&Spec) -> bool) -> Family {
    Family { class, takes_type_ids: false, pads_left: false, fits }
}

const fn with_type_ids(class: &'static str, fits: fn(&Spec) -> bool) -> Family {
    Family { takes_type_ids: true, ..family(class, fits) }
}

const fn padding_left(family: Family) -> Family {
    Family { pads_left: true, ..family }
}

const FAMILIES: &[Family] = &[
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

/// By the name of a class, or by a model type.
fn find(name: &str) -> Option<&'static Family> {
    let name = name.split("Tokenizer").next()?.replace('-', "");
    FAMILIES.iter().find(|family| family.class.eq_ignore_ascii_case(&name))
}

fn of(spec: &Spec) -> Option<&'static Family> {
    find(spec.metadata.settings.get("tokenizer_class").as_str()?)
}

/// The class that transformers picks for a model type.
pub fn class_of(model_type: &str) -> Option<String> {
    find(model_type).map(|family| format!("{}Tokenizer", family.class))
}

/// Whether the class that the spec was loaded with would give its ids.
pub fn class_fits(spec: &Spec) -> bool {
    of(spec).is_some_and(|family| (family.fits)(spec))
}

/// Whether the model that a `config.json` describes takes type ids from this tokenizer.
pub fn model_takes_type_ids(spec: &Spec, config: &Value) -> Option<bool> {
    let model_type = config["model_type"].as_str()?;
    let takes = find(model_type).is_some_and(|family| family.takes_type_ids)
        || OTHER_MODELS_WITH_TYPE_IDS.contains(&model_type)
        || config["type_vocab_size"].as_u64() > Some(1);
    Some(takes && of(spec).is_none_or(|family| family.takes_type_ids))
}

/// How a call for model inputs behaves unless it says otherwise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InputDefaults {
    pub type_ids: bool,
    pub pads_left: bool,
    pub truncates_left: bool,
}

impl InputDefaults {
    pub fn of(spec: &Spec) -> Self {
        let metadata = &spec.metadata;
        let family = of(spec);
        let names = metadata.settings.get("model_input_names");
        let named = names.as_array().map(|names| names.iter().any(|name| name == "token_type_ids"));
        let stated_side = metadata.settings.get("padding_side");
        let stored_side = || metadata.padding.as_ref()?["direction"].as_str();
        let pads_left = match stated_side.as_str().or_else(stored_side) {
            Some(side) => side.eq_ignore_ascii_case("left"),
            None => family.is_some_and(|family| family.pads_left),
        };
        Self {
            type_ids: named
                .or(family.map(|family| family.takes_type_ids))
                .unwrap_or_else(|| marks_segments(&spec.template)),
            pads_left,
            truncates_left: metadata.settings.get("truncation_side") == "left",
        }
    }
}

/// Whether a pair is two segments of one input, as in BERT. Decoders' templates also give the second
/// text type 1, but they join the texts directly or repeat the frame of a single text.
fn marks_segments(template: &Template) -> bool {
    let pair = &template.pair;
    let is_text = |slot: &TemplateSlot| slot.id().is_none();
    pair.iter().any(|slot| matches!(slot, TemplateSlot::Text { type_id: 1.., .. }))
        && !pair.windows(2).any(|slots| slots.iter().all(is_text))
        && pair.len() != 2 * template.single.len()
}

fn flag(spec: &Spec, key: &str) -> Option<bool> {
    spec.metadata.settings.get(key).as_bool()
}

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
    let frame = role("cls").zip(role("sep")).map(|(cls, sep)| Template::framed(cls, sep, false));
    has_berts_steps(spec) && frame.as_ref() == Some(&spec.template)
}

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

/// These classes drop whitespace first, which not every file of theirs does.
fn is_unigram(spec: &Spec) -> bool {
    matches!(&spec.model, ModelSpec::Unigram(model) if !model.sentencepiece)
        && spec.pre_tokenizers.first() == Some(&PreTokenizerSpec::WhitespaceSplit)
}

fn is_t5(spec: &Spec) -> bool {
    let sentinels = spec.added.iter().filter(|token| token.content.starts_with("<extra_id_"));
    let expected = spec.metadata.settings.get("extra_ids").as_u64().unwrap_or(100);
    is_unigram(spec) && reads_tokenizer_json(spec) && sentinels.count() as u64 == expected
}
