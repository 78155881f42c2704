//! Reading the steps around a model, and the added tokens, in either version of `tokenizer.json`.
//! huozi's own format writes them alike, and adds the types that start with `huozi.`.

use serde_json::{Map, Value};

use crate::Result;
use crate::formats::json::JsonNode;
use crate::spec::{
    AddedToken, DecoderSpec, NormalizerSpec, PreTokenizerSpec, Prepend, Spec, Template,
    TemplateSlot,
};

/// Reads the normalizers, template, decoders, truncation and padding into `spec`. The
/// pre-tokenizers are read apart, since they decide how the vocabulary is stored.
pub fn read_steps(root: &JsonNode, spec: &mut Spec) -> Result<()> {
    spec.normalizers = normalizers(root.at("normalizer"))?;
    spec.template = template(root.at("post_processor"))?;
    spec.decoders = root.at("decoder").present().map(decoders).transpose()?;
    let settings = |key| root.get::<Option<Map<_, _>>>(key);
    spec.metadata.truncation = settings("truncation")?.map(Value::Object);
    spec.metadata.padding = settings("padding")?.map(Value::Object);
    Ok(())
}

/// Reads one added token, with tokenizers' defaults for the options that it leaves out.
pub fn read_added_token(node: &JsonNode) -> Result<AddedToken> {
    let special = node.get_or("special", false)? || node.get_or("control", false)?;
    Ok(AddedToken {
        content: node.get("content")?,
        id: node.get_or("id", 0)?,
        special,
        normalized: node.get_or("normalized", !special)?,
        lstrip: node.get_or("lstrip", false)?,
        rstrip: node.get_or("rstrip", false)?,
        single_word: node.get_or("single_word", false)?,
        inline: node.get_or("inline", false)?,
    })
}

/// Reads a list of added tokens, which may be null.
pub fn read_added_tokens(node: JsonNode) -> Result<Vec<AddedToken>> {
    match node.present() {
        Some(list) => list.items()?.iter().map(read_added_token).collect(),
        None => Ok(Vec::new()),
    }
}

/// Old files leave out a step's `type`. Each entry is a field that only one type has, and that
/// type.
type TypeByField = &'static [(&'static str, &'static str)];

/// The steps under `node` with their types, nested sequences flattened. `list` is the field in
/// which a sequence has its steps.
fn flatten<'a>(
    node: JsonNode<'a>,
    list: &str,
    untyped: TypeByField,
) -> Result<Vec<(&'a str, JsonNode<'a>)>> {
    if node.value.is_null() {
        return Ok(Vec::new());
    }
    let kind = match untyped.iter().find(|(field, _)| node.has(field)) {
        _ if node.has(list) => node.get_or("type", "Sequence")?,
        Some((_, kind)) => node.get_or("type", *kind)?,
        None => node.get("type")?,
    };
    if kind != "Sequence" {
        return Ok(vec![(kind, node)]);
    }
    let mut steps = Vec::new();
    for item in node.at(list).items()? {
        steps.extend(flatten(item, list, untyped)?);
    }
    Ok(steps)
}

fn normalizers(node: JsonNode) -> Result<Vec<NormalizerSpec>> {
    let untyped = &[
        ("clean_text", "BertNormalizer"),
        ("strip_left", "Strip"),
        ("precompiled_charsmap", "Precompiled"),
        ("pattern", "Replace"),
        ("prepend", "Prepend"),
    ];
    flatten(node, "normalizers", untyped)?.iter().map(|(kind, node)| node.variant(kind)).collect()
}

pub fn read_pre_tokenizers(node: JsonNode) -> Result<Vec<PreTokenizerSpec>> {
    let read = |(kind, node): (_, JsonNode)| match node.variant(kind)? {
        PreTokenizerSpec::Metaspace { replacement, split, .. } => {
            Ok(PreTokenizerSpec::Metaspace { replacement, prepend: prepend(&node)?, split })
        }
        step => Ok(step),
    };
    flatten(node, "pretokenizers", &[])?.into_iter().map(read).collect()
}

fn decoders(node: JsonNode) -> Result<Vec<DecoderSpec>> {
    let read = |(kind, node): (_, JsonNode)| match node.variant(kind)? {
        DecoderSpec::Metaspace { replacement, .. } => {
            Ok(DecoderSpec::Metaspace { replacement, prepend: prepend(&node)? })
        }
        step => Ok(step),
    };
    flatten(node, "decoders", &[("pattern", "Replace")])?.into_iter().map(read).collect()
}

/// Old files say with `add_prefix_space` whether `Metaspace` prepends.
fn prepend(node: &JsonNode) -> Result<Prepend> {
    match (node.get("add_prefix_space")?, node.get("prepend_scheme")?) {
        (Some(false), None | Some(Prepend::Never)) => Ok(Prepend::Never),
        (Some(false), _) => Err(node.error("add_prefix_space contradicts prepend_scheme")),
        (_, scheme) => Ok(scheme.unwrap_or_default()),
    }
}

/// The one template that a post-processor, or a sequence of them, comes down to.
fn template(node: JsonNode) -> Result<Template> {
    let untyped = &[("single", "TemplateProcessing"), ("sep", "BertProcessing")];
    let mut template = Template::default();
    let mut has_layout = false;
    for (kind, node) in flatten(node, "processors", untyped)? {
        // tokenizers tells BERT's frame from RoBERTa's by the fields, whatever the type says.
        let trims = node.has("trim_offsets") && node.has("add_prefix_space");
        if trims && node.get("trim_offsets")? {
            template.trims.push(node.get("add_prefix_space")?);
        }
        (template.single, template.pair) = match kind {
            "ByteLevel" => continue,
            "BertProcessing" | "RobertaProcessing" => {
                let id = |name| node.get::<(&str, u32)>(name).map(|(_, id)| id);
                let layout = if trims { Template::roberta } else { Template::bert };
                let frame = layout(id("cls")?, id("sep")?);
                (frame.single, frame.pair)
            }
            "TemplateProcessing" => (slots(&node, "single")?, slots(&node, "pair")?),
            _ => return Err(node.unsupported(format!("the type {kind:?}"))),
        };
        if has_layout {
            return Err(node.unsupported(format!("{kind} after another template")));
        }
        has_layout = true;
    }
    Ok(template)
}

/// The layout `form` ("single" or "pair") of a `TemplateProcessing`.
fn slots(processor: &JsonNode, form: &str) -> Result<Vec<TemplateSlot>> {
    let mut slots = Vec::new();
    for item in processor.at(form).items()? {
        // Version 1.0 wraps each item and names its tokens; 2.0 gives their ids in place.
        let wrapper = ["Sequence", "SpecialToken"].into_iter().find(|name| item.has(name));
        let type_id = match wrapper {
            Some(name) => item.at(name).get("type_id")?,
            None => item.get_or("type_id", 0)?,
        };
        let (text, ids) = match wrapper {
            Some("Sequence") => (Some(item.at("Sequence").get("id")?), Vec::new()),
            Some(name) => {
                (None, processor.at("special_tokens").at(item.at(name).get("id")?).get("ids")?)
            }
            None if item.has("seq") => (Some(item.get("seq")?), Vec::new()),
            None => (None, item.get::<Vec<u32>>("ids")?),
        };
        match text {
            None => slots.extend(ids.into_iter().map(|id| TemplateSlot::Token { id, type_id })),
            Some("A") => slots.push(TemplateSlot::Text { index: 0, type_id }),
            Some("B") if form == "pair" => slots.push(TemplateSlot::Text { index: 1, type_id }),
            Some(other) => return Err(item.error(format!("there is no text {other:?}"))),
        }
    }
    Ok(slots)
}
