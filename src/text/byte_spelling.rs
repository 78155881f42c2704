//! How vocabularies spell bytes: in GPT-2's printable alphabet, or as byte tokens.

/// The character that stands for each byte: itself where printable, else the next from U+0100.
pub static CHARS: [char; 256] = {
    let mut chars = ['\0'; 256];
    let mut byte = 0;
    let mut spare = 0x100;
    while byte < 256 {
        let printable = matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF);
        chars[byte] = char::from_u32(if printable { byte as u32 } else { spare }).unwrap();
        spare += !printable as u32;
        byte += 1;
    }
    chars
};

/// The inverse of [`CHARS`], by code point.
static BYTES: [Option<u8>; 0x144] = {
    let mut bytes = [None; 0x144];
    let mut byte = 0;
    while byte < 256 {
        bytes[CHARS[byte] as usize] = Some(byte as u8);
        byte += 1;
    }
    bytes
};

/// `bytes` in GPT-2's alphabet.
pub fn spell(bytes: &[u8]) -> String {
    bytes.iter().map(|&byte| CHARS[byte as usize]).collect()
}

/// Appends the bytes that `spelled` stands for. False, with `out` as it was, if a character is
/// outside the alphabet.
#[inline]
pub fn unspell(spelled: &str, out: &mut Vec<u8>) -> bool {
    let start = out.len();
    for c in spelled.chars() {
        let Some(&Some(byte)) = BYTES.get(c as usize) else {
            out.truncate(start);
            return false;
        };
        out.push(byte);
    }
    true
}

/// How every byte token starts.
const BYTE_TOKEN_PREFIX: &str = "<0x";

/// The token that stands for `byte` in a vocabulary with byte fallback, such as `<0x0A>`.
pub fn byte_token(byte: u8) -> String {
    format!("{BYTE_TOKEN_PREFIX}{byte:02X}>")
}

/// Whether `token` starts as a byte token does. Cheaper than [`fallback_byte`], for callers to whom
/// a wrong "yes" costs only speed.
#[inline(always)]
pub fn may_be_byte_token(token: &[u8]) -> bool {
    token.starts_with(BYTE_TOKEN_PREFIX.as_bytes())
}

/// The byte that a token such as `<0x0A>` stands for.
pub fn fallback_byte(token: &[u8]) -> Option<u8> {
    let &[high, low, b'>'] = token.strip_prefix(BYTE_TOKEN_PREFIX.as_bytes())? else {
        return None;
    };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    Some((digit(high)? << 4 | digit(low)?) as u8)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_alphabet_round_trips() {
        assert_eq!(spell(b" a\n"), "ĠaĊ");
        let all: Vec<u8> = (0..=255).collect();
        let mut bytes = Vec::new();
        assert!(unspell(&spell(&all), &mut bytes));
        assert!(!unspell("a b", &mut bytes));
        assert_eq!(bytes, all);
    }

    #[test]
    fn byte_tokens_round_trip() {
        assert_eq!(byte_token(10), "<0x0A>");
        assert!((0..=255).all(|byte| fallback_byte(byte_token(byte).as_bytes()) == Some(byte)));
        for other in ["<0x0>", "<0x0AA>", "<0xG0>", "<0x+1>", "0x0A", ""] {
            assert_eq!(fallback_byte(other.as_bytes()), None);
        }
    }
}
