//! How vocabularies spell bytes: in GPT-2's printable alphabet, or as byte tokens.

/// The character that stands for each byte: itself where printable, else the next from U+0100.
pub static CHARS: [char; 256] = {
    let mut chars = ['\0'; 256];
    let (mut byte, mut spare) = (0, 0x100);
    while byte < 256 {
        let printable = matches!(byte, 0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF);
        chars[byte] = char::from_u32(if printable { byte as u32 } else { spare }).unwrap();
        spare += !printable as u32;
        byte += 1;
    }
    chars
};

static BYTES: [Option<u8>; 0x144] = {
    let mut bytes = [None; 0x144];
    let mut byte = 0;
    while byte < 256 {
        bytes[CHARS[byte] as usize] = Some(byte as u8);
        byte += 1;
    }
    bytes
};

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

/// The byte that a token such as `<0x0A>` stands for.
pub fn fallback_byte(token: &[u8]) -> Option<u8> {
    let &[b'<', b'0', b'x', high, low, b'>'] = token else {
        return None;
    };
    let digit = |byte: u8| char::from(byte).to_digit(16);
    Some((digit(high)? << 4 | digit(low)?) as u8)
}
