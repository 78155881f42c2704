//! Writing the steps around a model, and the added tokens: the reverse of `read_steps`.

use serde::Serialize;
use serde_json::{Value, json};

use crate::spec::{Spec, Template, TemplateSlot};

/// A JSON object of the fields that huozi's format shares with `tokenizer.json`.
pub fn write_steps(spec: &Spec) -> Value {
    // Null would mean no decoder, which joins tokens with spaces.
    let decoders = |steps: &Vec<_>| match steps.is_empty() {
        true => json!({"type": "Sequence", "decoders": []}),
        false => sequence("decoders", steps.iter().map(tagged).map(with_all_fields)),
    };
    let pre_tokenizers = spec.pre_tokenizers.iter().map(tagged).map(with_all_fields);
    json!({
        "added_tokens": spec.added,
        "normalizer": sequence("normalizers", spec.normalizers.iter().map(tagged)),
        "pre_tokenizer": sequence("pretokenizers", pre_tokenizers),
        "post_processor": post_processor(spec),
        "decoder": spec.decoders.as_ref().map(decoders),
        "truncation": spec.metadata.truncation,
        "padding": spec.metadata.padding,
    })
}

/// A variant's fields, with its name as "type".
pub fn tagged(variant: &impl Serialize) -> Value {
    let value = json!(variant);
    let Some((kind, fields)) = value.as_object().and_then(|named| named.iter().next()) else {
        return json!({"type": value});
    };
    let mut fields = fields.clone();
    fields["type"] = json!(kind);
    fields
}

/// In tokenizers, one `ByteLevel` serves as pre-tokenizer, post-processor and decoder, and each of
/// them demands the fields of the others.
fn with_all_fields(mut step: Value) -> Value {
    if step["type"] == "ByteLevel" {
        for field in ["add_prefix_space", "trim_offsets", "use_regex"] {
            step[field] = json!(step[field].as_bool().unwrap_or(true));
        }
    }
    step
}

/// Null for no step, the step itself for one, and otherwise a `Sequence` with them under `list`.
fn sequence(list: &str, steps: impl Iterator<Item = Value>) -> Value {
    let mut steps = Vec::from_iter(steps);
    match steps.len() {
        0 | 1 => steps.pop().into(),
        _ => json!({"type": "Sequence", list: steps}),
    }
}

/// The types of steps, for a message.
pub fn step_types(steps: &[impl Serialize]) -> String {
    let types: Vec<_> = steps.iter().map(|step| tagged(step)["type"].to_string()).collect();
    types.join(", ")
}

/// The template, after a `ByteLevel` step for each trimming of offsets.
fn post_processor(spec: &Spec) -> Value {
    let Template { single, pair, trims } = &spec.template;
    let trim = |space| with_all_fields(json!({"type": "ByteLevel", "add_prefix_space": space}));
    let mut steps: Vec<_> = trims.iter().map(trim).collect();
    let mut tokens = json!({});
    let mut write_slot = |slot: &TemplateSlot| match *slot {
        TemplateSlot::Text { index, type_id } => {
            json!({"Sequence": {"id": if index == 0 { "A" } else { "B" }, "type_id": type_id}})
        }
        TemplateSlot::Token { id, type_id } => {
            let name = spec.name_of(id);
            tokens[&*name] = json!({"id": name, "ids": [id], "tokens": [name]});
            json!({"SpecialToken": {"id": name, "type_id": type_id}})
        }
    };
    let plain = Template::default();
    if (single, pair) != (&plain.single, &plain.pair) {
        let [single, pair] =
            [single, pair].map(|slots| slots.iter().map(&mut write_slot).collect::<Value>());
        steps.push(json!({
            "type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": tokens,
        }));
    }
    sequence("processors", steps.into_iter())
}
