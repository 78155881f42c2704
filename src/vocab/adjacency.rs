//! Which neighbours some token holds together. Between any others, a piece can be cut without
//! changing its tokens, and short fragments recur where whole Chinese sentences never do.
//!
//! The tables may say "joined" when no token is, which costs only speed, but never the reverse.

use crate::base::unicode::is_continuation;

/// Whether `lead` starts a *dense* character: three bytes, from the CJK, kana, Hangul and
/// full-width blocks. Only these are looked up in pairs; other neighbours go by the two bytes that
/// touch.
#[inline(always)]
pub fn is_dense(lead: u8) -> bool {
    DENSE_LEADS.contains(&lead)
}

pub const DENSE_LEADS: std::ops::RangeInclusive<u8> = 0xE3..=0xEF;

pub(crate) struct Bits<const WORDS: usize>(Box<[u64; WORDS]>);

impl<const WORDS: usize> Bits<WORDS> {
    pub fn new(value: bool) -> Self {
        Self(vec![if value { !0 } else { 0 }; WORDS].try_into().expect("the right length"))
    }

    pub fn put(&mut self, index: usize, value: bool) {
        let word = &mut self.0[index / 64];
        *word = *word & !(1 << (index % 64)) | (value as u64) << (index % 64);
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> bool {
        self.0[index / 64 % WORDS] >> (index % 64) & 1 != 0
    }
}

/// A Bloom filter of pairs of dense characters: 64 KiB, with two bits of one word for each pair.
struct Pairs(Box<[u64; 1 << 13]>);

impl Pairs {
    fn new() -> Self {
        Self(vec![0; 1 << 13].try_into().expect("the right length"))
    }

    #[inline(always)]
    fn place(six_bytes: u64) -> (usize, u64) {
        let hash = (six_bytes << 16).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        ((hash >> 51) as usize, 1 << (hash >> 45 & 63) | 1 << (hash >> 39 & 63))
    }

    fn insert(&mut self, six_bytes: &[u8]) {
        let (index, bits) = Self::place(word(six_bytes));
        self.0[index] |= bits;
    }

    #[inline(always)]
    fn may_hold(&self, six_bytes: u64) -> bool {
        let (index, bits) = Self::place(six_bytes);
        self.0[index] & bits == bits
    }
}

pub struct Adjacency {
    byte_level: bool,
    /// No token has a space after anything but a space.
    pub spaces_lead: bool,
    /// By the two bytes that touch.
    bytes: Bits<{ (1 << 16) / 64 }>,
    pairs: Pairs,
    /// Dense neighbours that are joined whatever `pairs` says. In a byte-level vocabulary, a token
    /// may hold only part of either: the key is the byte before the cut and the two after. In any
    /// other, unknown characters fuse: the key is the character after the cut.
    exceptions: Bits<{ (1 << 18) / 64 }>,
}

#[inline(always)]
fn exception_key(three_bytes: u64) -> usize {
    (three_bytes & 0x3F | (three_bytes >> 2) & 0xFC0 | (three_bytes >> 4) & 0x3_F000) as usize
}

fn byte_key(last: u8, first: u8) -> usize {
    (last as usize) << 8 | first as usize
}

fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | byte as u64)
}

impl Adjacency {
    /// For a byte-level vocabulary, which is cut only between dense characters.
    pub fn of_bytes<'a>(tokens: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut adjacency = Self {
            byte_level: true,
            spaces_lead: false,
            bytes: Bits::new(true),
            pairs: Pairs::new(),
            exceptions: Bits::new(false),
        };
        for token in tokens.filter(|token| !token.is_ascii()) {
            for cut in
                (1..token.len()).filter(|&i| is_dense(token[i]) && is_continuation(token[i - 1]))
            {
                let last = token[cut - 1];
                if cut >= 3 && cut + 3 <= token.len() {
                    adjacency.pairs.insert(&token[cut - 3..cut + 3]);
                } else if token[..cut]
                    .iter()
                    .rev()
                    .take(3)
                    .find(|&&b| !is_continuation(b))
                    .is_none_or(|&b| is_dense(b))
                {
                    for second in token.get(cut + 1).map_or(0x80..=0xBF, |&byte| byte..=byte) {
                        let key = exception_key(word(&[last, token[cut], second]));
                        adjacency.exceptions.put(key, true);
                    }
                }
            }
        }
        adjacency
    }

    /// For a vocabulary of characters. A space stands for `▁` too, since the scanner leaves spaces
    /// as they are. `fused` is UNK's spelling, if neighbouring unknown characters become one UNK.
    pub fn of_chars<'a>(tokens: impl Iterator<Item = &'a [u8]>, fused: Option<&[u8]>) -> Self {
        const MARKER: &[u8] = "▁".as_bytes();
        let mut adjacency = Self {
            byte_level: false,
            spaces_lead: false,
            bytes: Bits::new(false),
            pairs: Pairs::new(),
            exceptions: Bits::new(fused.is_some()),
        };
        let mut known = [fused.is_none(); 256];
        for token in tokens {
            match *token {
                [byte] if byte != b' ' => known[byte as usize] = true,
                _ if token == MARKER => known[b' ' as usize] = true,
                [lead, _, _] if is_dense(lead) => {
                    adjacency.exceptions.put(exception_key(word(token)), false)
                }
                _ => {}
            }
            for cut in (1..token.len()).filter(|&i| !is_continuation(token[i])) {
                let (before, after) = token.split_at(cut);
                let (last, first) = (before[cut - 1], after[0]);
                let last_alias = if before.ends_with(MARKER) { b' ' } else { last };
                let first_alias = if after.starts_with(MARKER) { b' ' } else { first };
                for (last, first) in [
                    (last, first),
                    (last_alias, first),
                    (last, first_alias),
                    (last_alias, first_alias),
                ] {
                    adjacency.bytes.put(byte_key(last, first), true);
                }
                if is_dense(first) && cut >= 3 && after.len() >= 3 {
                    adjacency.pairs.insert(&token[cut - 3..cut + 3]);
                }
            }
        }
        if let Some(unk) = fused {
            // UNK's own spelling, met in a text, fuses with unknown neighbours too.
            for &byte in unk.first().into_iter().chain(unk.last()) {
                known[byte as usize] = false;
            }
            for (last, first) in
                (0..=255).flat_map(|last| (0..=255).map(move |first| (last, first)))
            {
                if !known[last as usize] && !known[first as usize] {
                    adjacency.bytes.put(byte_key(last, first), true);
                }
            }
        }
        adjacency.spaces_lead = (0..=255)
            .all(|last| last == b' ' || last == MARKER[2] || !adjacency.may_join_bytes(last, b' '));
        adjacency
    }

    /// For two dense characters: the six lowest bytes of `window`.
    #[inline(always)]
    pub fn may_join_dense(&self, window: u64) -> bool {
        let three_bytes = window >> if self.byte_level { 16 } else { 24 };
        self.pairs.may_hold(window) | self.exceptions.get(exception_key(three_bytes))
    }

    /// For neighbours that are not both dense.
    #[inline(always)]
    pub fn may_join_bytes(&self, last: u8, first: u8) -> bool {
        self.bytes.get(byte_key(last, first))
    }

    pub fn may_join(&self, a: char, b: char) -> bool {
        let pair = String::from_iter([a, b].map(|c| if c == '▁' { ' ' } else { c }));
        let (bytes, cut) = (pair.as_bytes(), if a == '▁' { 1 } else { a.len_utf8() });
        if is_dense(bytes[0]) && is_dense(bytes[cut]) {
            return self.may_join_dense(word(bytes));
        }
        self.may_join_bytes(bytes[cut - 1], bytes[cut])
    }
}
