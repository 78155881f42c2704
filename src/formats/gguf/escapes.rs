//! The tokens of RWKV, which a file writes as Python writes bytes, without the quotes.

/// The bytes that `token` stands for. `None` if an escape is incomplete.
pub fn unescape(token: &str) -> Option<Vec<u8>> {
    let mut source = token.bytes();
    let mut bytes = Vec::with_capacity(token.len());
    while let Some(byte) = source.next() {
        bytes.push(match byte {
            b'\\' => match source.next()? {
                b't' => b'\t',
                b'n' => b'\n',
                b'r' => b'\r',
                b'x' => {
                    let mut digit = || char::from(source.next()?).to_digit(16);
                    (digit()? * 16 + digit()?) as u8
                }
                other => other,
            },
            plain => plain,
        });
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::unescape;

    #[test]
    fn escapes_are_read_or_refused() {
        assert_eq!(unescape(r"a\t\n\r\xe4\\\'").unwrap(), b"a\t\n\r\xe4\\'");
        assert_eq!([r"a\", r"\x4", r"\xg0"].map(unescape), [None, None, None]);
    }
}
