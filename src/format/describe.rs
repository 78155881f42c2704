//! Writing all of a tokenizer but its tables as JSON: the reverse of `steps`.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::tables;
use crate::pattern::Pattern;
use crate::spec::{
    AddedToken, Decoder, Merges, Model, Normalizer, PreTokenizer, SentencePieceNormalizer, Slot,
    Template,
};
use crate::{Error, Result, Spec};

/// The header of huozi's format, with the bytes that have no token.
pub fn summary(spec: &Spec) -> Value {
    let mut summary = header(spec);
    summary["missing_bytes"] =
        json!(tables::missing_bytes(&spec.vocab, spec.model.byte_fallback()));

    summary
}

pub fn header(spec: &Spec) -> Value {
    let mut header = around(spec);
    let mut model = match &spec.model {
        Model::Bpe(model) => json!({
            "merge_order": match model.merges {
                Merges::Listed(_) => "listed",
                Merges::ById => "id",
                Merges::ByScore(_) => "score",
            },
            "fuse_unk": model.fuse_unk,
            "byte_fallback": model.byte_fallback,
            "prefix": model.prefix,
            "suffix": model.suffix,
            "end_of_word": model.end_of_word,
            "ignore_merges": model.ignore_merges,
            "dropout": model.dropout,
        }),
        Model::WordPiece(model) => json!({"prefix": model.prefix, "max_chars": model.max_chars}),
        Model::Unigram(model) => {
            json!({"byte_fallback": model.byte_fallback, "sentencepiece": model.sentencepiece})
        }
        Model::WordLevel { .. } | Model::Dictionary(_) => json!({}),
    };
    model["type"] = json!(spec.model.name());
    model["unk_id"] = json!(spec.model.unk());
    model["byte_level"] = json!(spec.vocab.is_byte_level());
    header["model"] = model;
    header["roles"] = json!(spec.metadata.roles);
    header["chat_templates"] = json!(spec.metadata.chat_templates);
    header
}

/// The fields that huozi's format shares with `tokenizer.json`.
pub fn around(spec: &Spec) -> Value {
    let decoders = |steps: &Vec<Decoder>| match steps.is_empty() {
        true => json!({"type": "Sequence", "decoders": []}),
        false => sequence("decoders", steps.iter().map(decoder).collect()),
    };
    json!({
        "added_tokens": spec.added.iter().map(added_token).collect::<Value>(),
        "normalizer": sequence("normalizers", spec.normalizers.iter().map(normalizer).collect()),
        "pre_tokenizer": sequence("pretokenizers", spec.pre_tokenizers.iter().map(pre_tokenizer).collect()),
        "post_processor": post_processor(spec),
        "decoder": spec.decoders.as_ref().map(decoders),
        "truncation": spec.metadata.truncation,
        "padding": spec.metadata.padding,
    })
}

fn sequence(list: &str, mut steps: Vec<Value>) -> Value {
    match steps.len() {
        0 | 1 => steps.pop().into(),
        _ => json!({"type": "Sequence", list: steps}),
    }
}

/// The types of steps, for a message.
pub fn kinds<T>(steps: &[T], describe: fn(&T) -> Value) -> String {
    let kinds: Vec<_> = steps.iter().map(|step| describe(step)["type"].to_string()).collect();
    kinds.join(", ")
}

pub fn added_token(token: &AddedToken) -> Value {
    json!({
        "id": token.id,
        "content": token.content,
        "special": token.special,
        "normalized": token.normalized,
        "lstrip": token.lstrip,
        "rstrip": token.rstrip,
        "single_word": token.single_word,
    })
}

pub fn normalizer(step: &Normalizer) -> Value {
    match step {
        Normalizer::Bert { clean_text, handle_chinese_chars, strip_accents, lowercase } => json!({
            "type": "BertNormalizer",
            "clean_text": clean_text,
            "handle_chinese_chars": handle_chinese_chars,
            "strip_accents": strip_accents,
            "lowercase": lowercase,
        }),
        Normalizer::Nfc => json!({"type": "NFC"}),
        Normalizer::Nfd => json!({"type": "NFD"}),
        Normalizer::Nfkc => json!({"type": "NFKC"}),
        Normalizer::Nfkd => json!({"type": "NFKD"}),
        Normalizer::Lowercase => json!({"type": "Lowercase"}),
        Normalizer::StripAccents => json!({"type": "StripAccents"}),
        Normalizer::Nmt => json!({"type": "Nmt"}),
        Normalizer::ByteLevel => json!({"type": "ByteLevel"}),
        Normalizer::Strip { left, right } => {
            json!({"type": "Strip", "strip_left": left, "strip_right": right})
        }
        Normalizer::Prepend(text) => json!({"type": "Prepend", "prepend": text}),
        Normalizer::Replace { pattern, content } => replace(pattern, content),
        Normalizer::Precompiled(map) => {
            json!({"type": "Precompiled", "precompiled_charsmap": BASE64_STANDARD.encode(map)})
        }
        Normalizer::SentencePiece(step) => sentencepiece(step),
    }
}

fn sentencepiece(step: &SentencePieceNormalizer) -> Value {
    json!({
        "type": "huozi.SentencePiece",
        "precompiled_charsmap": BASE64_STANDARD.encode(&step.charsmap),
        "add_dummy_prefix": step.add_dummy_prefix,
        "remove_extra_whitespaces": step.remove_extra_whitespaces,
        "whitespace_as_suffix": step.whitespace_as_suffix,
        "verbatim": step.verbatim,
    })
}

pub fn pre_tokenizer(step: &PreTokenizer) -> Value {
    match step {
        PreTokenizer::Bert => json!({"type": "BertPreTokenizer"}),
        PreTokenizer::ByteLevel { add_prefix_space, use_regex } => {
            byte_level(*add_prefix_space, *use_regex)
        }
        PreTokenizer::Delimiter(c) => json!({"type": "CharDelimiterSplit", "delimiter": c}),
        PreTokenizer::Digits { individual } => {
            json!({"type": "Digits", "individual_digits": individual})
        }
        PreTokenizer::FixedLength(length) => json!({"type": "FixedLength", "length": length}),
        PreTokenizer::Metaspace { replacement, prepend, split } => json!({
            "type": "Metaspace", "replacement": replacement, "prepend_scheme": prepend, "split": split,
        }),
        PreTokenizer::Punctuation(behavior) => json!({"type": "Punctuation", "behavior": behavior}),
        PreTokenizer::Split { pattern: by, behavior, invert } => json!({
            "type": "Split", "pattern": pattern(by), "behavior": behavior, "invert": invert,
        }),
        PreTokenizer::UnicodeScripts => json!({"type": "UnicodeScripts"}),
        PreTokenizer::Whitespace => json!({"type": "Whitespace"}),
        PreTokenizer::WhitespaceSplit => json!({"type": "WhitespaceSplit"}),
    }
}

fn decoder(step: &Decoder) -> Value {
    match step {
        Decoder::Bpe { suffix } => json!({"type": "BPEDecoder", "suffix": suffix}),
        Decoder::ByteFallback => json!({"type": "ByteFallback"}),
        Decoder::ByteLevel => byte_level(true, true),
        Decoder::Ctc { pad, word_delimiter, cleanup } => json!({
            "type": "CTC", "pad_token": pad, "word_delimiter_token": word_delimiter, "cleanup": cleanup,
        }),
        Decoder::EndOfWord(flags) => {
            let flags: String = flags.iter().map(|&flag| if flag { '1' } else { '0' }).collect();
            json!({"type": "huozi.EndOfWord", "flags": flags})
        }
        Decoder::Fuse => json!({"type": "Fuse"}),
        Decoder::Metaspace { replacement, prepend } => {
            json!({"type": "Metaspace", "replacement": replacement, "prepend_scheme": prepend})
        }
        Decoder::Replace { pattern, content } => replace(pattern, content),
        Decoder::SentencePiece {
            unk_surface,
            add_dummy_prefix,
            remove_extra_whitespaces,
            denormalizer,
        } => json!({
            "type": "huozi.SentencePiece",
            "unk_surface": unk_surface,
            "add_dummy_prefix": add_dummy_prefix,
            "remove_extra_whitespaces": remove_extra_whitespaces,
            "denormalizer": denormalizer.as_ref().map(sentencepiece),
        }),
        Decoder::Strip { content, start, stop } => {
            json!({"type": "Strip", "content": content, "start": start, "stop": stop})
        }
        Decoder::WordPiece { prefix, cleanup } => {
            json!({"type": "WordPiece", "prefix": prefix, "cleanup": cleanup})
        }
    }
}

/// One object serves as pre-tokenizer, post-processor and decoder; each reads its own fields.
fn byte_level(add_prefix_space: bool, use_regex: bool) -> Value {
    json!({
        "type": "ByteLevel",
        "add_prefix_space": add_prefix_space,
        "trim_offsets": true,
        "use_regex": use_regex,
    })
}

fn replace(by: &Pattern, content: &str) -> Value {
    json!({"type": "Replace", "pattern": pattern(by), "content": content})
}

fn pattern(pattern: &Pattern) -> Value {
    match pattern {
        Pattern::Literal(text) => json!({"String": text}),
        Pattern::Oniguruma(regex) => json!({"Regex": regex}),
        Pattern::Tiktoken(regex) => json!({"Regex": {"pattern": regex, "syntax": "fancy_regex"}}),
    }
}

fn post_processor(spec: &Spec) -> Value {
    let Template { single, pair, trims } = &spec.template;
    let mut steps: Vec<_> = trims.iter().map(|&space| byte_level(space, true)).collect();
    let mut tokens = json!({});
    let mut piece = |slot: &Slot| match *slot {
        Slot::Text { index, type_id } => {
            json!({"Sequence": {"id": if index == 0 { "A" } else { "B" }, "type_id": type_id}})
        }
        Slot::Token { id, type_id } => {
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
    sequence("processors", steps)
}

/// Refuses what neither a rank file nor a SentencePiece model has a place for.
pub fn refuse_extras(spec: &Spec) -> Result<()> {
    let has_options = |token: &&AddedToken| token.lstrip || token.rstrip || token.single_word;
    let what = if let Some(id) = spec.template.ids().next() {
        format!("a template, which here adds {:?}", spec.name_of(id))
    } else if let Some(token) = spec.added.iter().find(|token| !token.special) {
        format!("the added token {:?}, which is not special", token.content)
    } else if let Some(token) = spec.added.iter().find(has_options) {
        format!("lstrip, rstrip or single_word, which {:?} has", token.content)
    } else {
        return Ok(());
    };
    Err(Error::Unsupported(what))
}

/// Whether a regex keeps to syntax that Oniguruma and tiktoken read alike. They differ on `^` and
/// `$`, `\w` and `\b`, flags, set operations, and a `+` or `?` after a count.
pub fn portable(regex: &str) -> bool {
    let (mut rest, mut in_class) = (regex.chars(), false);
    while let Some(c) = rest.next() {
        let after = rest.as_str();
        let alike = match c {
            '\\' => match rest.next() {
                Some('p' | 'P') => {
                    rest.next() == Some('{') && rest.find(|c| !c.is_ascii_alphabetic()) == Some('}')
                }
                Some('<' | '>') | None => false,
                Some(c) => "AzsSdDrntf".contains(c) || c.is_ascii_punctuation(),
            },
            '[' => !std::mem::replace(&mut in_class, true),
            ']' => std::mem::replace(&mut in_class, false),
            '-' | '&' | '~' if in_class => !after.starts_with(c),
            _ if in_class => true,
            '^' | '$' => false,
            '}' => !after.starts_with(['+', '?']),
            '(' if after.starts_with('?') => [":", "=", "!", ">", "<=", "<!", "i:"]
                .iter()
                .any(|kind| after[1..].starts_with(kind)),
            _ => true,
        };
        if !alike {
            return false;
        }
    }
    true
}
