//! The arguments that a class is made with: what its folder states, or else its own defaults.

use serde_json::Value;

use super::Family;
use crate::Result;
use crate::formats::Format;
use crate::formats::folder::FolderConfig;
use crate::formats::json::JsonNode;

/// A folder's configuration, as one family reads it.
#[derive(Clone, Copy)]
pub struct ClassOptions<'a> {
    pub family: &'static Family,
    pub config: &'a FolderConfig,
    /// The format of the folder's vocabulary.
    pub format: Format,
}

impl<'a> ClassOptions<'a> {
    /// A field of `tokenizer_config.json`.
    pub fn at(&self, key: &str) -> JsonNode<'a> {
        self.config.node().at(key)
    }

    /// A boolean option as the folder states it; `None` if it does not, or the class has no such.
    pub fn stated(&self, key: &str) -> Result<Option<bool>> {
        self.family.default_of(key).map_or(Ok(None), |_| self.at(key).read())
    }

    /// A boolean option; false if the class has no such.
    pub fn flag(&self, key: &str) -> Result<bool> {
        Ok(self.stated(key)?.or(self.family.default_of(key)).unwrap_or(false))
    }

    /// The text of the token that has a role; empty if none has.
    pub fn token(&self, role: &str) -> &'a str {
        let default = self.family.roles.iter().find(|(name, _)| *name == role);
        let stated = self.config.stated_token(role);
        stated.or(default.map(|&(_, token)| token)).unwrap_or_default()
    }

    /// Refuses an option that huozi cannot apply, unless it is null, false or empty.
    pub fn refuse_if_set(&self, key: &str) -> Result<()> {
        let node = self.at(key);
        match node.value {
            Value::Null | Value::Bool(false) => Ok(()),
            Value::Array(items) if items.is_empty() => Ok(()),
            Value::Object(fields) if fields.is_empty() => Ok(()),
            value => Err(node.unsupported(value)),
        }
    }
}
