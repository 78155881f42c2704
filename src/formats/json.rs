//! Reading small JSON values along with their paths, so that an error can name the field.

use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, MapDeserializer, StrDeserializer};
use serde_json::Value;

use crate::{Error, Result};

/// Parses a whole document. serde_json refuses values nested more than 128 deep.
pub fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text).map_err(|error| Error::format("JSON", error))
}

/// A JSON value, and its path in the document, such as `model.vocab[3]`.
pub struct JsonNode<'a> {
    pub value: &'a Value,
    path: String,
}

impl<'a> JsonNode<'a> {
    /// A value at `path`, which is empty for a document's root.
    pub fn new(value: &'a Value, path: &str) -> Self {
        Self { value, path: path.to_owned() }
    }

    /// The field `key`. An absent field is null.
    pub fn at(&self, key: &str) -> Self {
        let dot = if self.path.is_empty() { "" } else { "." };
        Self { value: &self.value[key], path: format!("{}{dot}{key}", self.path) }
    }

    /// Whether the field `key` is there, even as null.
    pub fn has(&self, key: &str) -> bool {
        self.value.get(key).is_some()
    }

    /// This value, unless it is null.
    pub fn present(self) -> Option<Self> {
        (!self.value.is_null()).then_some(self)
    }

    /// Deserializes this value.
    pub fn read<T: Deserialize<'a>>(&self) -> Result<T> {
        T::deserialize(self.value).map_err(|error| match self.value {
            Value::Null => self.error("a value is missing"),
            _ => self.error(error),
        })
    }

    /// Deserializes the field `key`.
    pub fn get<T: Deserialize<'a>>(&self, key: &str) -> Result<T> {
        self.at(key).read()
    }

    /// Deserializes the field `key`, or gives `default` if it is absent or null.
    pub fn get_or<T: Deserialize<'a>>(&self, key: &str, default: T) -> Result<T> {
        Ok(self.get::<Option<T>>(key)?.unwrap_or(default))
    }

    /// Reads the variant `kind` of an enum from this object's fields. serde's own tagged enums
    /// would not say which field is wrong.
    pub fn variant<T: Deserialize<'a>>(&self, kind: &str) -> Result<T> {
        // The name alone is enough for a variant without fields, or one that does not exist.
        match T::deserialize(StrDeserializer::<serde_json::Error>::new(kind)) {
            Ok(bare) => return Ok(bare),
            Err(error) if error.to_string().starts_with("unknown variant") => {
                return Err(self.unsupported(format!("the type {kind:?}")));
            }
            Err(_) => {}
        }
        // serde reads the fields in turn, so a wrong value is in the last one that it asked for.
        let mut last_key = "";
        let fields = self.fields().into_iter().map(|(key, field)| (key, field.value));
        let fields =
            fields.filter(|(_, value)| !value.is_null()).inspect(|(key, _)| last_key = key);
        let tagged = MapDeserializer::new([(kind, MapDeserializer::new(fields))].into_iter());
        T::deserialize(MapAccessDeserializer::new(tagged)).map_err(|error: serde_json::Error| {
            match error.to_string().strip_prefix("missing field ") {
                Some(key) => self.at(key.trim_matches('`')).error("a value is missing"),
                None => self.at(last_key).error(error),
            }
        })
    }

    /// A list's items; an error for any other value.
    pub fn items(&self) -> Result<Vec<Self>> {
        let list = self.value.as_array();
        let list = list.ok_or_else(|| self.error("a list is expected"))?;
        let item = |(i, value)| Self::new(value, &format!("{}[{i}]", self.path));
        Ok(list.iter().enumerate().map(item).collect())
    }

    /// An object's fields; none for any other value.
    pub fn fields(&self) -> Vec<(&'a str, Self)> {
        let keys = self.value.as_object().into_iter().flat_map(|object| object.keys());
        keys.map(|key| (key.as_str(), self.at(key))).collect()
    }

    /// An error about a damaged value here.
    pub fn error(&self, problem: impl ToString) -> Error {
        Error::format(&self.path, problem)
    }

    /// An error about a sound value here that huozi does not implement.
    pub fn unsupported(&self, what: impl std::fmt::Display) -> Error {
        Error::Unsupported(format!("{}: {what} is not supported", self.path))
    }
}
