//! What a model's folder says beyond its tokens, roles and chat templates.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Fields of `tokenizer_config.json`. Each value is JSON text, since the usual
    /// `model_max_length` is an integer that no Rust number holds.
    pub config: BTreeMap<String, String>,
    /// Special tokens that have no role and that the folder leaves off its list of special tokens.
    pub unlisted: Vec<String>,
}

impl Settings {
    /// Null if the field is absent.
    pub fn get(&self, key: &str) -> Value {
        self.config.get(key).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
    }

    pub fn set(&mut self, key: &str, value: impl Into<Value>) {
        self.config.insert(key.into(), value.into().to_string());
    }
}
