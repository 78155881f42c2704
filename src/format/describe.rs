//! Writing all of a tokenizer but its tables as JSON: the reverse of `steps`.

use serde::Serialize;
use serde_json::{Value, json};

use super::tables::missing_bytes;
use crate::spec::{AddedToken, Template, TemplateSlot};
use crate::{Result, Spec};

/// The header of huozi's format, with the bytes that have no token.
pub fn summary(spec: &Spec) -> Value {
    let mut summary = header(spec);
    summary["missing_bytes"] = json!(missing_bytes(&spec.vocab, spec.model.byte_fallback()));
    summary
}

pub fn header(spec: &Spec) -> Value {
    let (mut header, mut model) = (around(spec), tagged(&spec.model));
    model["unk_id"] = json!(spec.model.unk());
    model["byte_level"] = json!(spec.vocab.is_byte_level());
    header["model"] = model;
    header["roles"] = json!(spec.metadata.roles);
    header["chat_templates"] = json!(spec.metadata.chat_templates);
    header
}

/// The fields that huozi's format shares with `tokenizer.json`.
pub fn around(spec: &Spec) -> Value {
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
fn tagged(variant: &impl Serialize) -> Value {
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

fn sequence(list: &str, steps: impl Iterator<Item = Value>) -> Value {
    let mut steps = Vec::from_iter(steps);
    match steps.len() {
        0 | 1 => steps.pop().into(),
        _ => json!({"type": "Sequence", list: steps}),
    }
}

/// The types of steps, for a message.
pub fn kinds(steps: &[impl Serialize]) -> String {
    let kinds: Vec<_> = steps.iter().map(|step| tagged(step)["type"].to_string()).collect();
    kinds.join(", ")
}

fn post_processor(spec: &Spec) -> Value {
    let Template { single, pair, trims } = &spec.template;
    let trim = |space| with_all_fields(json!({"type": "ByteLevel", "add_prefix_space": space}));
    let mut steps: Vec<_> = trims.iter().map(trim).collect();
    let mut tokens = json!({});
    let mut piece = |slot: &TemplateSlot| match *slot {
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
            [single, pair].map(|slots| slots.iter().map(&mut piece).collect::<Value>());
        steps.push(json!({
            "type": "TemplateProcessing", "single": single, "pair": pair, "special_tokens": tokens,
        }));
    }
    sequence("processors", steps.into_iter())
}

/// Refuses what neither a rank file nor a SentencePiece model has a place for.
pub fn refuse_extras(spec: &Spec) -> Result<()> {
    let has_options = |token: &&AddedToken| token.lstrip || token.rstrip || token.single_word;
    if let Some(id) = spec.template.ids().next() {
        refuse!("a template, which here adds {:?}", spec.name_of(id));
    } else if let Some(token) = spec.added.iter().find(|token| !token.special) {
        refuse!("the added token {:?}, which is not special", token.content);
    } else if let Some(token) = spec.added.iter().find(has_options) {
        refuse!("lstrip, rstrip or single_word, which {:?} has", token.content);
    }
    Ok(())
}
