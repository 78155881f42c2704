//! The fields whose JSON is not what serde derives.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::text::regex::Pattern;

/// The default of a flag that is on unless a file says otherwise.
pub fn yes() -> bool {
    true
}

/// The length that tokenizers gives a `FixedLength` step that states none.
pub fn default_fixed_length() -> std::num::NonZeroUsize {
    5.try_into().expect("not zero")
}

impl Serialize for Pattern {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let written = match self {
            Self::Literal(text) => json!({"String": text}),
            Self::Oniguruma(regex) => json!({"Regex": regex}),
            Self::Tiktoken(regex) => json!({"Regex": {"pattern": regex, "syntax": "fancy_regex"}}),
        };
        written.serialize(to)
    }
}

impl<'de> Deserialize<'de> for Pattern {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(from)?;
        let regex = &written["Regex"];
        let source = regex.get("pattern").unwrap_or(regex);
        let syntax = regex["syntax"].as_str();
        match (written["String"].as_str(), source.as_str(), syntax) {
            (Some(text), ..) => Ok(Self::Literal(text.into())),
            (_, Some(regex), None | Some("oniguruma")) => Ok(Self::Oniguruma(regex.into())),
            (_, Some(regex), Some("fancy_regex")) => Ok(Self::Tiktoken(regex.into())),
            _ => Err(Error::custom(format!("{written} is no String or Regex of a known syntax"))),
        }
    }
}

/// Stores bytes as a base64 string.
pub mod in_base64 {
    use base64::prelude::{BASE64_STANDARD, Engine};

    use super::*;

    pub fn serialize<S: Serializer>(bytes: &[u8], to: S) -> Result<S::Ok, S::Error> {
        BASE64_STANDARD.encode(bytes).serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<u8>, D::Error> {
        BASE64_STANDARD.decode(String::deserialize(from)?).map_err(Error::custom)
    }
}

/// Stores flags as `{"flags": "0110"}`.
pub mod in_digits {
    use super::*;

    #[derive(Serialize, Deserialize)]
    struct Digits {
        flags: String,
    }

    pub fn serialize<S: Serializer>(flags: &[bool], to: S) -> Result<S::Ok, S::Error> {
        let flags = flags.iter().map(|&flag| if flag { '1' } else { '0' }).collect();
        Digits { flags }.serialize(to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<bool>, D::Error> {
        Ok(Digits::deserialize(from)?.flags.bytes().map(|flag| flag == b'1').collect())
    }
}
