//! Reading the steps around a model, as `tokenizer.json` writes them in either of its versions.
//! huozi's own format writes them alike, and adds the types that start with `huozi.`.

use super::node::Node;
use crate::Result;
use crate::spec::{DecoderSpec, NormalizerSpec, PreTokenizerSpec, Prepend, Template, TemplateSlot};

/// Old files leave out `type`; a step is then told by a field that only it has.
type Telltales = &'static [(&'static str, &'static str)];

/// The steps under `node` with their types, nested sequences flattened.
fn flatten<'a>(node: Node<'a>, list: &str, old: Telltales) -> Result<Vec<(&'a str, Node<'a>)>> {
    if node.value.is_null() {
        return Ok(Vec::new());
    }
    let kind = match old.iter().find(|(field, _)| node.has(field)) {
        _ if node.has(list) => node.get_or("type", "Sequence")?,
        Some((_, kind)) => node.get_or("type", *kind)?,
        None => node.get("type")?,
    };
    if kind != "Sequence" {
        return Ok(vec![(kind, node)]);
    }
    let mut steps = Vec::new();
    for item in node.at(list).items()? {
        steps.extend(flatten(item, list, old)?);
    }
    Ok(steps)
}

pub fn normalizers(node: Node) -> Result<Vec<NormalizerSpec>> {
    let old = &[
        ("clean_text", "BertNormalizer"),
        ("strip_left", "Strip"),
        ("precompiled_charsmap", "Precompiled"),
        ("pattern", "Replace"),
        ("prepend", "Prepend"),
    ];
    flatten(node, "normalizers", old)?.iter().map(|(kind, node)| node.variant(kind)).collect()
}

pub fn pre_tokenizers(node: Node) -> Result<Vec<PreTokenizerSpec>> {
    let read = |(kind, node): (_, Node)| match node.variant(kind)? {
        PreTokenizerSpec::Metaspace { replacement, split, .. } => {
            Ok(PreTokenizerSpec::Metaspace { replacement, prepend: prepend(&node)?, split })
        }
        step => Ok(step),
    };
    flatten(node, "pretokenizers", &[])?.into_iter().map(read).collect()
}

pub fn decoders(node: Node) -> Result<Vec<DecoderSpec>> {
    let read = |(kind, node): (_, Node)| match node.variant(kind)? {
        DecoderSpec::Metaspace { replacement, .. } => {
            Ok(DecoderSpec::Metaspace { replacement, prepend: prepend(&node)? })
        }
        step => Ok(step),
    };
    flatten(node, "decoders", &[("pattern", "Replace")])?.into_iter().map(read).collect()
}

/// Old files say with `add_prefix_space` whether `Metaspace` prepends.
fn prepend(node: &Node) -> Result<Prepend> {
    match (node.get("add_prefix_space")?, node.get("prepend_scheme")?) {
        (Some(false), None | Some(Prepend::Never)) => Ok(Prepend::Never),
        (Some(false), _) => Err(node.error("add_prefix_space contradicts prepend_scheme")),
        (_, scheme) => Ok(scheme.unwrap_or_default()),
    }
}

pub fn template(node: Node) -> Result<Template> {
    let old = &[("single", "TemplateProcessing"), ("sep", "BertProcessing")];
    let mut template = Template::default();
    let mut framed = false;
    for (kind, node) in flatten(node, "processors", old)? {
        // tokenizers tells BERT's frame from RoBERTa's by the fields, whatever the type says.
        let trims = node.has("trim_offsets") && node.has("add_prefix_space");
        if trims && node.get("trim_offsets")? {
            template.trims.push(node.get("add_prefix_space")?);
        }
        (template.single, template.pair) = match kind {
            "ByteLevel" => continue,
            "BertProcessing" | "RobertaProcessing" => {
                let id = |name| node.get::<(&str, u32)>(name).map(|token| token.1);
                let frame = Template::framed(id("cls")?, id("sep")?, trims);
                (frame.single, frame.pair)
            }
            "TemplateProcessing" => (slots(&node, "single")?, slots(&node, "pair")?),
            _ => return Err(node.unsupported(format!("the type {kind:?}"))),
        };
        if std::mem::replace(&mut framed, true) {
            return Err(node.unsupported(format!("{kind} after another template")));
        }
    }
    Ok(template)
}

fn slots(processor: &Node, form: &str) -> Result<Vec<TemplateSlot>> {
    let mut slots = Vec::new();
    for piece in processor.at(form).items()? {
        // Version 1.0 wraps each piece and names its tokens; 2.0 gives their ids in place.
        let wrapper = ["Sequence", "SpecialToken"].into_iter().find(|name| piece.has(name));
        let type_id = match wrapper {
            Some(name) => piece.at(name).get("type_id")?,
            None => piece.get_or("type_id", 0)?,
        };
        let (text, ids) = match wrapper {
            Some("Sequence") => (Some(piece.at("Sequence").get("id")?), Vec::new()),
            Some(name) => {
                (None, processor.at("special_tokens").at(piece.at(name).get("id")?).get("ids")?)
            }
            None if piece.has("seq") => (Some(piece.get("seq")?), Vec::new()),
            None => (None, piece.get::<Vec<u32>>("ids")?),
        };
        match text {
            None => slots.extend(ids.into_iter().map(|id| TemplateSlot::Token { id, type_id })),
            Some("A") => slots.push(TemplateSlot::Text { index: 0, type_id }),
            Some("B") if form == "pair" => slots.push(TemplateSlot::Text { index: 1, type_id }),
            Some(other) => return Err(piece.error(format!("there is no text {other:?}"))),
        }
    }
    Ok(slots)
}
