//! llama.cpp's GGUF files, which hold a model's tokenizer in the metadata before its weights.
//!
//! | File | Job |
//! |---|---|
//! | `files` | Telling a GGUF file, and choosing among those in a folder |
//! | `header` | The metadata, as typed values by key |
//! | `tokens` | The tokens, their types and their roles |
//! | `escapes` | How RWKV's tokens are written |
//! | `models`, `bpe` | The pipeline of each kind of vocabulary |
//! | `frame` | The tokens that go around a text |
//! | `splits` | The table of BPE's pre-tokenizers, which a file gives only by name |

mod bpe;
mod escapes;
mod files;
mod frame;
mod header;
mod models;
mod splits;
mod tokens;

use std::collections::BTreeMap;
use std::path::Path;

pub use files::{file_in, is_file};
use header::{GgufHeader, MAGIC};

use super::file::in_file;
use crate::spec::{DecoderSpec, Spec};
use crate::text::regex::Pattern;
use crate::{Error, Result};

/// Names the kind of vocabulary. Every file with a tokenizer has it.
const MODEL_KEY: &str = "tokenizer.ggml.model";

pub fn recognises(data: &[u8]) -> bool {
    data.starts_with(MAGIC)
}

pub fn read(data: &[u8]) -> Result<Spec> {
    describe(&GgufHeader::read(data)?)
}

/// Reads only the metadata of a file, however large the rest is.
pub fn read_file(path: &Path) -> Result<Spec> {
    describe(&files::read_header(path)?).map_err(in_file(path))
}

fn describe(header: &GgufHeader) -> Result<Spec> {
    let Some(model) = header.text(MODEL_KEY)? else {
        let problem = match header.integer("split.no")? {
            Some(1..) => "only the first part of a split model has a tokenizer; load that part",
            _ => "it is missing, so this GGUF file holds no tokenizer",
        };
        return Err(Error::format(MODEL_KEY, problem));
    };
    let mut spec = models::assemble(header, model)?;
    spec.metadata.chat_templates = chat_templates(header)?;
    Ok(spec)
}

fn chat_templates(header: &GgufHeader) -> Result<BTreeMap<String, String>> {
    let mut templates = BTreeMap::new();
    for key in header.keys() {
        let name = match key {
            "tokenizer.chat_template" => Some("default"),
            _ => key.strip_prefix("tokenizer.chat_template."),
        };
        // A value without Jinja's braces only names a template in llama.cpp's own code.
        if let Some(name) = name
            && let Some(source) = header.text(key)?.filter(|source| source.contains('{'))
        {
            templates.insert(name.into(), source.into());
        }
    }
    Ok(templates)
}

/// A value that the tokenizer cannot do without.
fn required<T>(key: &str, value: Option<T>) -> Result<T> {
    value.ok_or_else(|| Error::format(key, "it is missing"))
}

fn unescape() -> DecoderSpec {
    DecoderSpec::Replace { pattern: Pattern::Literal("▁".into()), content: " ".into() }
}

/// The decoders for tokens that spell a space as `▁` and a byte as `<0xNN>`.
fn unescaping(has_prefix: bool) -> Vec<DecoderSpec> {
    let strip = has_prefix.then_some(DecoderSpec::Strip { content: ' ', start: 1, stop: 0 });
    [unescape(), DecoderSpec::ByteFallback, DecoderSpec::Fuse].into_iter().chain(strip).collect()
}
