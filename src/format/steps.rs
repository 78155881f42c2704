//! Reading the steps around a model, as `tokenizer.json` writes them in either of its versions.
//! huozi's own format writes them alike, and adds the types that start with `huozi.`.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::node::Node;
use crate::Result;
use crate::pattern::Pattern;
use crate::spec::{
    Behavior, Decoder, Normalizer, PreTokenizer, Prepend, SentencePieceNormalizer, Slot, Template,
};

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

pub fn normalizers(node: Node) -> Result<Vec<Normalizer>> {
    let old = &[
        ("clean_text", "BertNormalizer"),
        ("strip_left", "Strip"),
        ("precompiled_charsmap", "Precompiled"),
        ("pattern", "Replace"),
        ("prepend", "Prepend"),
    ];
    flatten(node, "normalizers", old)?.iter().map(|(kind, node)| normalizer(kind, node)).collect()
}

fn normalizer(kind: &str, node: &Node) -> Result<Normalizer> {
    Ok(match kind {
        "BertNormalizer" | "Bert" => Normalizer::Bert {
            clean_text: node.get("clean_text")?,
            handle_chinese_chars: node.get("handle_chinese_chars")?,
            strip_accents: node.get("strip_accents")?,
            lowercase: node.get("lowercase")?,
        },
        "NFC" => Normalizer::Nfc,
        "NFD" => Normalizer::Nfd,
        "NFKC" => Normalizer::Nfkc,
        "NFKD" => Normalizer::Nfkd,
        "Lowercase" => Normalizer::Lowercase,
        "StripAccents" => Normalizer::StripAccents,
        "Nmt" => Normalizer::Nmt,
        "ByteLevel" => Normalizer::ByteLevel,
        "Strip" => {
            Normalizer::Strip { left: node.get("strip_left")?, right: node.get("strip_right")? }
        }
        "Prepend" => Normalizer::Prepend(node.get("prepend")?),
        "Replace" => Normalizer::Replace { pattern: pattern(node)?, content: node.get("content")? },
        "Precompiled" => Normalizer::Precompiled(charsmap(node)?),
        "huozi.SentencePiece" => Normalizer::SentencePiece(sentencepiece(node)?),
        _ => return Err(node.unsupported(format!("the type {kind:?}"))),
    })
}

fn sentencepiece(node: &Node) -> Result<SentencePieceNormalizer> {
    Ok(SentencePieceNormalizer {
        charsmap: charsmap(node)?,
        add_dummy_prefix: node.get("add_dummy_prefix")?,
        remove_extra_whitespaces: node.get("remove_extra_whitespaces")?,
        whitespace_as_suffix: node.get("whitespace_as_suffix")?,
        verbatim: node.get("verbatim")?,
    })
}

pub fn pre_tokenizers(node: Node) -> Result<Vec<PreTokenizer>> {
    flatten(node, "pretokenizers", &[])?
        .iter()
        .map(|(kind, node)| pre_tokenizer(kind, node))
        .collect()
}

fn pre_tokenizer(kind: &str, node: &Node) -> Result<PreTokenizer> {
    Ok(match kind {
        "BertPreTokenizer" => PreTokenizer::Bert,
        "ByteLevel" => PreTokenizer::ByteLevel {
            add_prefix_space: node.get("add_prefix_space")?,
            use_regex: node.get_or("use_regex", true)?,
        },
        "CharDelimiterSplit" => PreTokenizer::Delimiter(node.get("delimiter")?),
        "Digits" => PreTokenizer::Digits { individual: node.get("individual_digits")? },
        "FixedLength" => match node.get_or("length", 5)? {
            0 => return Err(node.at("length").error("it must be at least 1")),
            length => PreTokenizer::FixedLength(length),
        },
        "Metaspace" => PreTokenizer::Metaspace {
            replacement: node.get("replacement")?,
            prepend: prepend(node)?,
            split: node.get_or("split", true)?,
        },
        "Punctuation" => PreTokenizer::Punctuation(node.get_or("behavior", Behavior::Isolated)?),
        "Split" => PreTokenizer::Split {
            pattern: pattern(node)?,
            behavior: node.get_or("behavior", Behavior::Isolated)?,
            invert: node.get_or("invert", false)?,
        },
        "UnicodeScripts" => PreTokenizer::UnicodeScripts,
        "Whitespace" => PreTokenizer::Whitespace,
        "WhitespaceSplit" => PreTokenizer::WhitespaceSplit,
        _ => return Err(node.unsupported(format!("the type {kind:?}"))),
    })
}

pub fn decoders(node: Node) -> Result<Vec<Decoder>> {
    flatten(node, "decoders", &[("pattern", "Replace")])?
        .iter()
        .map(|(kind, node)| decoder(kind, node))
        .collect()
}

fn decoder(kind: &str, node: &Node) -> Result<Decoder> {
    Ok(match kind {
        "BPEDecoder" => Decoder::Bpe { suffix: node.get("suffix")? },
        "ByteFallback" => Decoder::ByteFallback,
        "ByteLevel" => Decoder::ByteLevel,
        "CTC" => Decoder::Ctc {
            pad: node.get("pad_token")?,
            word_delimiter: node.get("word_delimiter_token")?,
            cleanup: node.get("cleanup")?,
        },
        "Fuse" => Decoder::Fuse,
        "Metaspace" => {
            Decoder::Metaspace { replacement: node.get("replacement")?, prepend: prepend(node)? }
        }
        "Replace" => Decoder::Replace { pattern: pattern(node)?, content: node.get("content")? },
        "Strip" => Decoder::Strip {
            content: node.get("content")?,
            start: node.get("start")?,
            stop: node.get("stop")?,
        },
        "WordPiece" => {
            Decoder::WordPiece { prefix: node.get("prefix")?, cleanup: node.get("cleanup")? }
        }
        "huozi.EndOfWord" => Decoder::EndOfWord(
            node.get::<&str>("flags")?.bytes().map(|flag| flag == b'1').collect(),
        ),
        "huozi.SentencePiece" => Decoder::SentencePiece {
            unk_surface: node.get("unk_surface")?,
            add_dummy_prefix: node.get("add_dummy_prefix")?,
            remove_extra_whitespaces: node.get("remove_extra_whitespaces")?,
            denormalizer: node
                .at("denormalizer")
                .present()
                .as_ref()
                .map(sentencepiece)
                .transpose()?,
        },
        _ => return Err(node.unsupported(format!("the type {kind:?}"))),
    })
}

fn pattern(step: &Node) -> Result<Pattern> {
    let node = step.at("pattern");
    if node.has("String") {
        return node.get("String").map(Pattern::Literal);
    }
    let regex = node.at("Regex");
    if !regex.value.is_object() {
        return regex.read().map(Pattern::Oniguruma);
    }
    match regex.get("syntax")? {
        "oniguruma" => regex.get("pattern").map(Pattern::Oniguruma),
        "fancy_regex" => regex.get("pattern").map(Pattern::Tiktoken),
        other => Err(regex.unsupported(format!("the syntax {other:?}"))),
    }
}

fn charsmap(step: &Node) -> Result<Vec<u8>> {
    let node = step.at("precompiled_charsmap");
    BASE64_STANDARD.decode(node.read::<&str>()?).map_err(|error| node.error(error))
}

fn prepend(node: &Node) -> Result<Prepend> {
    match (node.get("add_prefix_space")?, node.get("prepend_scheme")?) {
        (Some(false), None | Some(Prepend::Never)) => Ok(Prepend::Never),
        (Some(false), _) => Err(node.error("add_prefix_space contradicts prepend_scheme")),
        (_, scheme) => Ok(scheme.unwrap_or(Prepend::Always)),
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
                frame(id("cls")?, id("sep")?, trims)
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

/// BERT's or RoBERTa's template for one text, and for two.
pub fn frame(cls: u32, sep: u32, roberta: bool) -> (Vec<Slot>, Vec<Slot>) {
    let token = |id, type_id| Slot::Token { id, type_id };
    let text = |index, type_id| Slot::Text { index, type_id };
    let single = vec![token(cls, 0), text(0, 0), token(sep, 0)];
    let second = match roberta {
        true => vec![token(sep, 0), text(1, 0), token(sep, 0)],
        false => vec![text(1, 1), token(sep, 1)],
    };
    (single.clone(), [single, second].concat())
}

fn slots(processor: &Node, form: &str) -> Result<Vec<Slot>> {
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
            None => slots.extend(ids.into_iter().map(|id| Slot::Token { id, type_id })),
            Some("A") => slots.push(Slot::Text { index: 0, type_id }),
            Some("B") if form == "pair" => slots.push(Slot::Text { index: 1, type_id }),
            Some(other) => return Err(piece.error(format!("there is no text {other:?}"))),
        }
    }
    Ok(slots)
}
