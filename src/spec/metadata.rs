//! What a tokenizer's files say beyond its pipeline.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What a file says that does not change any id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// Declared roles ("bos", "eos", "pad", "unk", ...), each with its token's id.
    pub roles: BTreeMap<String, u32>,
    /// Jinja sources by name; a lone template is "default".
    pub chat_templates: BTreeMap<String, String>,
    /// The `truncation` field of `tokenizer.json`, kept for saving. It never cuts a text.
    pub truncation: Option<Value>,
    /// The `padding` field of `tokenizer.json`. Model inputs take its side and id, never its
    /// length.
    pub padding: Option<Value>,
    /// The rest of a folder's configuration.
    pub settings: Settings,
}

/// What a model's folder says beyond its tokens, roles and chat templates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Fields of `tokenizer_config.json`. Each value is JSON text, since the usual
    /// `model_max_length` is an integer that no Rust number holds.
    pub config: BTreeMap<String, String>,
    /// Special tokens that have no role and that the folder leaves off its list of special tokens.
    pub unlisted: Vec<String>,
    /// The vocabulary files of a folder that has a SentencePiece model and no `tokenizer.json`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub class_files: Vec<ClassFile>,
}

/// A file that a tokenizer class reads, kept so that its folder can be saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClassFile {
    pub name: String,
    #[serde(with = "super::fields::in_base64")]
    pub content: Vec<u8>,
}

impl Settings {
    /// The value of a field of the configuration; null if it is absent.
    pub fn get(&self, key: &str) -> Value {
        self.config.get(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    /// Sets a field of the configuration.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.config.insert(key.into(), value.into().to_string());
    }
}
