//! Takes one string field from a line of JSON.
//!
//! Unescaping the text is most of the cost of reading a corpus, so that is done here; `serde_json`
//! checks the other fields.

use std::borrow::Cow;

use serde::de::{Deserialize, IgnoredAny};

/// The bytes of the field `name`, unescaped into `scratch`. They may not be UTF-8.
pub fn field<'s>(
    line: &[u8],
    name: &str,
    scratch: &'s mut Vec<u8>,
) -> Result<&'s [u8], Cow<'static, str>> {
    let mut rest = line;
    match object(&mut rest, name, scratch) {
        Some(Field::Text(len)) => Ok(&scratch[..len]),
        Some(Field::Missing) => Err(format!("the record has no field {name:?}").into()),
        Some(Field::Other) => Err(format!("the field {name:?} is not a string").into()),
        Some(Field::Repeated) => Err(format!("the record has the field {name:?} twice").into()),
        None => {
            let at = line.len() - rest.len() + 1;
            Err(format!("the line is not one JSON object (near byte {at})").into())
        }
    }
}

enum Field {
    Missing,
    /// This many bytes at the start of the scratch space.
    Text(usize),
    Other,
    Repeated,
}

fn eat(rest: &mut &[u8], token: &[u8]) -> Option<()> {
    *rest = rest.trim_ascii_start().strip_prefix(token)?;
    Some(())
}

fn object(rest: &mut &[u8], name: &str, scratch: &mut Vec<u8>) -> Option<Field> {
    // Unescaping never lengthens a string.
    if scratch.len() < rest.len() + STRIDE {
        scratch.resize(rest.len() + STRIDE, 0);
    }
    let (mut field, mut kept) = (Field::Missing, 0);
    eat(rest, b"{")?;
    let mut closed = eat(rest, b"}");
    while closed.is_none() {
        let spare = &mut scratch[kept..];
        eat(rest, b"\"")?;
        let len = string(rest, spare)?;
        let wanted = &spare[..len] == name.as_bytes();
        eat(rest, b":")?;
        let len = match eat(rest, b"\"") {
            Some(()) => Some(string(rest, spare)?),
            None => skip_value(rest).map(|()| None)?,
        };
        field = match (field, len) {
            (field, _) if !wanted => field,
            (Field::Missing, Some(len)) => {
                kept = len;
                Field::Text(len)
            }
            (Field::Missing, None) => Field::Other,
            _ => Field::Repeated,
        };
        if eat(rest, b",").is_none() {
            closed = Some(eat(rest, b"}")?);
        }
    }
    rest.trim_ascii_start().is_empty().then_some(field)
}

fn skip_value(rest: &mut &[u8]) -> Option<()> {
    // Python's `json` writes these, though they are not JSON.
    let mut floats = ["NaN", "Infinity", "-Infinity"].iter();
    if floats.any(|float| eat(rest, float.as_bytes()).is_some()) {
        return Some(());
    }
    let mut parser = serde_json::Deserializer::from_slice(rest);
    IgnoredAny::deserialize(&mut parser).ok()?;
    *rest = &rest[parser.into_iter::<IgnoredAny>().byte_offset()..];
    Some(())
}

const STRIDE: usize = 64;

/// Unescapes from after a string's opening quote through its closing one, and returns the length.
fn string(rest: &mut &[u8], out: &mut [u8]) -> Option<usize> {
    let mut len = 0;
    loop {
        let plain = rest
            .iter()
            .position(|&b| b == b'"' || b == b'\\' || b < b' ')?;
        out[len..][..plain].copy_from_slice(&rest[..plain]);
        len += plain;
        *rest = &rest[plain..];
        if let Some(after) = rest.strip_prefix(b"\"") {
            *rest = after;
            return Some(len);
        }
        let (character, used) = escape(rest)?;
        len += character.encode_utf8(&mut out[len..]).len();
        *rest = &rest[used..];
    }
}

/// The character that `text` starts by escaping, and the bytes that takes.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let unit = |text: &[u8]| {
        let digits = text.strip_prefix(b"\\u")?.get(..4)?;
        digits.iter().try_fold(0, |unit, &digit| {
            Some(unit << 4 | char::from(digit).to_digit(16)?)
        })
    };
    let simple = match text.strip_prefix(b"\\")?.first()? {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'b' => '\x08',
        b'f' => '\x0c',
        same @ (b'"' | b'\\' | b'/') => char::from(*same),
        _ => {
            let (mut point, mut used) = (unit(text)?, 6);
            if (0xd800..0xdc00).contains(&point)
                && let Some(low @ 0xdc00..0xe000) = unit(&text[6..])
            {
                (point, used) = (0x10000 + ((point - 0xd800) << 10) + (low - 0xdc00), 12);
            }
            // A lone surrogate is U+FFFD here as in any other text.
            return Some((char::from_u32(point).unwrap_or('\u{fffd}'), used));
        }
    };
    Some((simple, 2))
}
