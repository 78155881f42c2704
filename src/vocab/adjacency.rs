//! Which pairs of characters stand side by side in some token.
//!
//! Between any other pair, a piece can be cut into spans without changing its tokens. That is what
//! makes Chinese cacheable: short spans recur, where whole sentences never do.
//!
//! The tables may say "joined" when no token is, which costs only speed, but never the reverse.

use crate::base::bit_set::FixedBitSet;
use crate::base::hash::bloom::FixedBloomFilter;
use crate::base::unicode::is_continuation;
use crate::text::byte_spelling;

/// Whether `lead` starts a *dense* character: three bytes, from the CJK, kana, Hangul and
/// full-width blocks. Only these are looked up in pairs; other neighbours go by the two bytes that
/// touch.
#[inline(always)]
pub fn is_dense(lead: u8) -> bool {
    DENSE_LEADS.contains(&lead)
}

/// The first bytes of dense characters.
pub const DENSE_LEADS: std::ops::RangeInclusive<u8> = 0xE3..=0xEF;

/// The pairs of neighbouring characters that a vocabulary's tokens may join.
pub struct Adjacency {
    byte_level: bool,
    /// No token has a space after anything but a space.
    pub spaces_lead: bool,
    /// By [`byte_key`]: the last byte of one character and the first of the next.
    bytes: FixedBitSet<{ (1 << 16) / 64 }>,
    /// By [`dense_pair_key`]: the pairs of dense characters in any token. It takes 64 KiB.
    pairs: FixedBloomFilter<{ 1 << 13 }>,
    /// Dense neighbours that are joined whatever `pairs` says. In a byte-level vocabulary, a token
    /// may hold only part of either: the key is the byte before the cut and the two after. In any
    /// other, unknown characters fuse: the key is the character after the cut.
    exceptions: FixedBitSet<{ (1 << 18) / 64 }>,
    /// Present if the tokens and the text are spelled in the byte-level alphabet. The tables above
    /// are then about the bytes that they stand for.
    pub spelled: Option<SpelledBytes>,
}

/// By the last nine bits of its code point, the byte that a character of two bytes spells. It is 0
/// if the character is no token, since the model drops those and their neighbours then meet.
pub struct SpelledBytes(Box<[u8; 512]>);

impl SpelledBytes {
    /// The bytes of two dense characters, as [`Adjacency::may_join_dense`] takes them, if `spelled`
    /// is all tokens and stands for such. It must start with the spelling of a dense lead.
    #[inline(always)]
    pub fn read_pair(&self, spelled: &[u8; 12]) -> Option<u64> {
        let mut window = 0;
        let mut is_pair = true;
        for (at, &[first, second]) in spelled.as_chunks().0.iter().enumerate() {
            let byte = self.0[usize::from(first & 7) << 6 | usize::from(second & 0x3F)];
            is_pair &= first & 0xF8 == 0xC0;
            is_pair &= if at % 3 == 0 { is_dense(byte) } else { is_continuation(byte) };
            window |= u64::from(byte) << (8 * at);
        }
        is_pair.then_some(window)
    }
}

/// The low six bits of each of three bytes, which tell dense characters apart.
#[inline(always)]
fn exception_key(three_bytes: u64) -> usize {
    (three_bytes & 0x3F | (three_bytes >> 2) & 0xFC0 | (three_bytes >> 4) & 0x3_F000) as usize
}

/// Keeps the six lowest bytes of `window`, which are two dense characters.
#[inline(always)]
fn dense_pair_key(window: u64) -> u64 {
    window << 16
}

fn byte_key(last: u8, first: u8) -> usize {
    (last as usize) << 8 | first as usize
}

fn little_endian(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |sum, &byte| sum << 8 | byte as u64)
}

/// Whether the last character of `bytes` is dense, or starts before them and so might be.
fn may_end_in_dense(bytes: &[u8]) -> bool {
    let lead = bytes.iter().rev().take(3).find(|&&byte| !is_continuation(byte));
    lead.is_none_or(|&lead| is_dense(lead))
}

impl Adjacency {
    /// For a byte-level vocabulary, which is cut only between dense characters.
    pub fn of_bytes<'a>(tokens: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut adjacency = Self {
            byte_level: true,
            spaces_lead: false,
            bytes: FixedBitSet::filled(true),
            pairs: FixedBloomFilter::empty(),
            exceptions: FixedBitSet::filled(false),
            spelled: None,
        };
        for token in tokens.filter(|token| !token.is_ascii()) {
            let may_follow_dense = |&i: &usize| is_dense(token[i]) && is_continuation(token[i - 1]);
            for cut in (1..token.len()).filter(may_follow_dense) {
                let last = token[cut - 1];
                if cut >= 3 && cut + 3 <= token.len() {
                    adjacency.pairs.insert(dense_pair_key(little_endian(&token[cut - 3..cut + 3])));
                } else if may_end_in_dense(&token[..cut]) {
                    // The token holds only part of one of the two characters.
                    for second in token.get(cut + 1).map_or(0x80..=0xBF, |&byte| byte..=byte) {
                        let key = exception_key(little_endian(&[last, token[cut], second]));
                        adjacency.exceptions.insert(key);
                    }
                }
            }
        }
        adjacency
    }

    /// For a byte-level vocabulary whose texts no pre-tokenizer splits, and which is therefore cut
    /// between words too.
    pub fn of_unsplit_bytes<'a>(tokens: impl Iterator<Item = &'a [u8]> + Clone) -> Self {
        let mut adjacency = Self::of_bytes(tokens.clone());
        adjacency.bytes = FixedBitSet::filled(false);
        for pair in tokens.flat_map(|token| token.windows(2)) {
            adjacency.bytes.insert(byte_key(pair[0], pair[1]));
        }
        adjacency
    }

    /// For a vocabulary of characters that spell bytes, where all the text is spelled so.
    /// `is_symbol` tells the characters that the model never drops.
    pub fn of_spelled<'a>(
        tokens: impl Iterator<Item = &'a [u8]>,
        is_symbol: impl Fn(char) -> bool,
    ) -> Self {
        let unspelled = |token: &[u8]| {
            let mut bytes = Vec::new();
            byte_spelling::unspell(str::from_utf8(token).ok()?, &mut bytes).then_some(bytes)
        };
        // A token with no dense lead after its first byte joins no dense characters.
        let may_hold_lead = |token: &&[u8]| token.iter().skip(1).any(|&byte| byte == 0xC3);
        let tokens: Vec<_> = tokens.filter(may_hold_lead).filter_map(unspelled).collect();
        let mut bytes = Box::new([0; 512]);
        for (byte, &c) in (0..=255).zip(&byte_spelling::CHARS).filter(|&(_, &c)| is_symbol(c)) {
            bytes[c as usize] = byte;
        }
        Self {
            spelled: Some(SpelledBytes(bytes)),
            ..Self::of_bytes(tokens.iter().map(Vec::as_slice))
        }
    }

    /// For a vocabulary of characters. A space stands for `▁` too, since the scanner leaves spaces
    /// as they are. `fused` is UNK's spelling, if neighbouring unknown characters become one UNK.
    pub fn of_chars<'a>(tokens: impl Iterator<Item = &'a [u8]>, fused: Option<&[u8]>) -> Self {
        const MARKER: &[u8] = "▁".as_bytes();
        let mut adjacency = Self {
            byte_level: false,
            spaces_lead: false,
            bytes: FixedBitSet::filled(false),
            pairs: FixedBloomFilter::empty(),
            exceptions: FixedBitSet::filled(fused.is_some()),
            spelled: None,
        };
        // By byte: whether it is sure not to be part of an unknown character that fuses.
        let mut known = [fused.is_none(); 256];
        for token in tokens {
            match *token {
                [byte] if byte != b' ' => known[byte as usize] = true,
                _ if token == MARKER => known[b' ' as usize] = true,
                [lead, _, _] if is_dense(lead) => {
                    adjacency.exceptions.remove(exception_key(little_endian(token)))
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
                    adjacency.bytes.insert(byte_key(last, first));
                }
                if is_dense(first) && cut >= 3 && after.len() >= 3 {
                    adjacency.pairs.insert(dense_pair_key(little_endian(&token[cut - 3..cut + 3])));
                }
            }
        }
        if let Some(unk) = fused {
            // UNK's own spelling, met in a text, fuses with unknown neighbours too.
            for &byte in unk.first().into_iter().chain(unk.last()) {
                known[byte as usize] = false;
            }
            let unknown = || (0..=255).filter(|&byte: &u8| !known[byte as usize]);
            for last in unknown() {
                for first in unknown() {
                    adjacency.bytes.insert(byte_key(last, first));
                }
            }
        }
        adjacency.spaces_lead = (0..=255)
            .all(|last| last == b' ' || last == MARKER[2] || !adjacency.may_join_bytes(last, b' '));
        adjacency
    }

    /// Whether a token may join two dense characters, given as the six lowest bytes of `window`.
    #[inline(always)]
    pub fn may_join_dense(&self, window: u64) -> bool {
        let three_bytes = window >> if self.byte_level { 16 } else { 24 };
        self.pairs.may_contain(dense_pair_key(window))
            | self.exceptions.contains(exception_key(three_bytes))
    }

    /// Whether a token may join neighbours that are not both dense, given the two bytes that touch.
    #[inline(always)]
    pub fn may_join_bytes(&self, last: u8, first: u8) -> bool {
        self.bytes.contains(byte_key(last, first))
    }

    /// Whether a token may hold `a` and then `b`.
    pub fn may_join(&self, a: char, b: char) -> bool {
        let [a, b] = [a, b].map(|c| if c == '▁' && !self.byte_level { ' ' } else { c });
        let pair = String::from_iter([a, b]);
        let bytes = pair.as_bytes();
        let cut = a.len_utf8();
        if is_dense(bytes[0]) && is_dense(bytes[cut]) {
            return self.may_join_dense(little_endian(bytes));
        }
        self.may_join_bytes(bytes[cut - 1], bytes[cut])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHARS: [char; 8] = ['a', 'b', 'é', '▁', '活', '字', 'の', '🦊'];

    fn random_tokens(seed: u64) -> Vec<String> {
        let mut rng = fastrand::Rng::with_seed(seed);
        let mut token = || (0..rng.usize(1..4)).map(|_| rng.choice(CHARS).unwrap()).collect();
        (0..12).map(|_| token()).collect()
    }

    #[test]
    fn the_neighbours_in_tokens_are_joined_and_few_others() {
        let mut needless = 0;
        for seed in 0..30 {
            let tokens = random_tokens(seed);
            let adjacency = Adjacency::of_chars(tokens.iter().map(String::as_bytes), None);
            for (a, b) in CHARS.into_iter().flat_map(|a| CHARS.map(|b| (a, b))) {
                let is_joined = tokens.iter().any(|token| token.contains(&format!("{a}{b}")));
                assert!(adjacency.may_join(a, b) || !is_joined, "{a}{b} in {tokens:?}");
                needless += usize::from(adjacency.may_join(a, b) && !is_joined);
            }
        }
        assert!(needless < 30 * CHARS.len().pow(2) / 5);
    }

    #[test]
    fn any_bytes_across_two_dense_characters_join_them() {
        let pair = "活字".as_bytes();
        for (start, end) in (0..3).flat_map(|start| (4..=6).map(move |end| (start, end))) {
            let adjacency = Adjacency::of_bytes([&pair[start..end]].into_iter());
            assert!(adjacency.may_join('活', '字'));
            assert!(!adjacency.may_join('字', '活'));
        }
    }

    #[test]
    fn unsplit_bytes_are_joined_only_as_in_tokens() {
        let adjacency = Adjacency::of_unsplit_bytes([" a".as_bytes(), b"b\xE2"].into_iter());
        assert!(adjacency.may_join(' ', 'a') && adjacency.may_join('b', '▁'));
        assert!(!adjacency.may_join('a', ' ') && !adjacency.may_join('▁', 'a'));
    }

    #[test]
    fn unknown_characters_that_fuse_are_joined() {
        let tokens = ["a", "活"].map(str::as_bytes);
        let adjacency = Adjacency::of_chars(tokens.into_iter(), Some(b"<unk>"));
        for (a, b) in [('x', 'y'), ('字', 'の'), ('>', 'x')] {
            assert!(adjacency.may_join(a, b));
        }
        assert!(!adjacency.may_join('a', 'x') && !adjacency.may_join('字', '活'));
    }
}
