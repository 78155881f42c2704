//! Python's literals of strings and bytes, as `repr` writes them. Nothing is evaluated.

use std::str::Chars;

/// Appends the bytes that `literal` stands for. Those of a string are its UTF-8.
pub fn parse(literal: &str, out: &mut Vec<u8>) -> Result<(), &'static str> {
    let is_bytes = literal.starts_with('b');
    let mut rest = literal[is_bytes.into()..].chars();
    let quote = rest.next().filter(|c| matches!(c, '\'' | '"'));
    let quote = quote.ok_or("the token must be a Python string or bytes, in quotes")?;
    loop {
        let c = match rest.next().ok_or("the token's closing quote is missing")? {
            c if c == quote && rest.as_str().is_empty() => return Ok(()),
            c if c == quote => return Err("something follows the token's closing quote"),
            '\\' => escaped(&mut rest, is_bytes).ok_or("the token has an invalid escape")?,
            c if is_bytes && !c.is_ascii() => return Err("bytes must be written in ASCII"),
            c => c,
        };
        match is_bytes {
            true => out.push(c as u8),
            false => out.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes()),
        }
    }
}

/// Reads what follows a backslash. In bytes, the result is below U+0100.
fn escaped(rest: &mut Chars, is_bytes: bool) -> Option<char> {
    let digits = match rest.next()? {
        c @ ('\\' | '\'' | '"') => return Some(c),
        'n' => return Some('\n'),
        'r' => return Some('\r'),
        't' => return Some('\t'),
        'x' => 2,
        'u' if !is_bytes => 4,
        'U' if !is_bytes => 8,
        _ => return None,
    };
    let code = (0..digits).try_fold(0, |code, _| Some(code << 4 | rest.next()?.to_digit(16)?))?;
    char::from_u32(code)
}

#[cfg(test)]
mod tests {
    fn parse(literal: &str) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        super::parse(literal, &mut bytes).ok().map(|()| bytes)
    }

    #[test]
    fn an_escape_is_a_character_in_a_string_and_a_byte_in_bytes() {
        assert_eq!(parse(r"'\xe9'").unwrap(), "é".as_bytes());
        assert_eq!(parse(r"b'\xe9'").unwrap(), [0xE9]);
        assert_eq!(parse(r#""'\\\n\u6d3b\U0001f98a""#).unwrap(), "'\\\n活🦊".as_bytes());
    }

    #[test]
    fn anything_but_one_literal_is_refused() {
        let broken = ["", "b", "'", "'a", r"'a\'", "'a'+'b'", "chr(97)", "f'{1}'", "b'é'"];
        let escapes = [r"'\x1'", r"'\ud800'", r"b'\u0041'", r"'\UFFFFFFFF'", r"'\q'"];
        for literal in broken.into_iter().chain(escapes) {
            assert_eq!(parse(literal), None, "{literal}");
        }
    }
}
