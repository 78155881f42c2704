//! The configuration files are written by Python, whose JSON has three more numbers than the
//! standard's, and whose objects keep their order.

use std::borrow::Cow;
use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

/// A number too large for a float, which Python reads as infinity.
pub const OVERFLOW: &str = "1e999";
/// The largest number that a `serde_json::Value` holds.
pub const LARGEST: &str = "1.7e308";

/// `text` as standard JSON: `NaN` becomes null, and `Infinity` becomes the number `infinity`.
pub fn standard<'a>(text: &'a str, infinity: &str) -> Cow<'a, str> {
    let words = [("Infinity", infinity), (OVERFLOW, infinity), ("NaN", "null")];
    if !words.iter().any(|(word, _)| text.contains(word)) {
        return text.into();
    }
    let mut result = String::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_empty() {
        let (between, from_string) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        let replace = |text: String, (word, number): &(&str, &str)| text.replace(word, number);
        result += &words.iter().fold(between.into(), replace);
        let (string, after) = from_string.split_at(string_len(from_string));
        result += string;
        rest = after;
    }
    result.into()
}

/// The length of the string that `text` starts with, quotes included; all of it if none ends it.
fn string_len(text: &str) -> usize {
    let mut bytes = text.bytes().enumerate().skip(1);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => return at + 1,
            b'\\' => drop(bytes.next()),
            _ => {}
        }
    }
    text.len()
}

/// The fields of an object, unparsed and in the order of the file.
#[derive(Default)]
pub struct OrderedFields<'a>(pub Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for OrderedFields<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'a> Visitor<'a> for OrderedFields<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
        while let Some(field) = map.next_entry()? {
            self.0.push(field);
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_outside_strings_change() {
        let text = r#"{"NaN \" NaN\\": [NaN, -Infinity], "é": "Infinity"}"#;
        let expected = r#"{"NaN \" NaN\\": [null, -1e999], "é": "Infinity"}"#;
        assert_eq!(standard(text, OVERFLOW), expected);
        assert_eq!(standard("[NaN, \"NaN\\", OVERFLOW), "[null, \"NaN\\");
    }
}
