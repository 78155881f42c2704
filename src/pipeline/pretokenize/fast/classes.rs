//! The class of every byte of a block, as masks, and the few operations that rules need on them.

use crate::base::lazy::Lazy;
use crate::base::simd::{Vector, ones};
use crate::base::unicode::{
    CharMemo, CharSet, is_bert_ideograph, is_bert_punctuation, is_continuation,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Upper = 1,
    Lower,
    Caseless,
    Mark,
    Number,
    Space,
    Symbol,
    /// Controls, format characters and unassigned code points.
    Other,
    /// Ideographs and kana, which some splits set apart.
    CjkLetter,
    CjkSymbol,
    /// Too rare to earn a rule: text that has one goes to the general splitter.
    Odd,
}

/// One way to put characters in classes. Every scheme calls U+4E00..U+9F7F `CjkLetter`.
pub struct Scheme {
    memo: Lazy<CharMemo>,
    classify: fn(char) -> Class,
}

/// As the known regexes see characters.
pub static REGEX: Scheme = Scheme {
    memo: Lazy::new(CharMemo::default),
    classify: |c| {
        static SETS: Lazy<[(CharSet, Class); 6]> = Lazy::new(|| {
            [
                (r"[\p{Lu}\p{Lt}]", Class::Upper),
                (r"\p{Ll}", Class::Lower),
                (r"[\p{Lm}\p{Lo}]", Class::Caseless),
                (r"\p{M}", Class::Mark),
                (r"\p{N}", Class::Number),
                (r"[\p{P}\p{S}]", Class::Symbol),
            ]
            .map(|(source, class)| (CharSet::new(source), class))
        });
        let class = SETS.iter().find(|(set, _)| set.contains(c)).map(|entry| entry.1);
        match (class, matches!(c, '\u{3040}'..='\u{30FF}' | '\u{4E00}'..='\u{9FA5}')) {
            _ if c.is_whitespace() => Class::Space,
            // The long s matches `s` where case is ignored; `Digits` has a newer Unicode version.
            _ if c == 'ſ' || c.is_numeric() != (class == Some(Class::Number)) => Class::Odd,
            (Some(Class::Caseless), true) => Class::CjkLetter,
            (Some(Class::Symbol), true) => Class::CjkSymbol,
            (_, true) => Class::Odd,
            (class, false) => class.unwrap_or(Class::Other),
        }
    },
};

/// As BERT's pre-tokenizer sees them. All that is not named here is `Caseless`.
pub static BERT: Scheme = Scheme {
    memo: Lazy::new(CharMemo::default),
    classify: |c| match c {
        _ if c.is_whitespace() => Class::Space,
        _ if is_bert_ideograph(c) => Class::CjkLetter,
        _ if is_bert_punctuation(c) => Class::Symbol,
        _ => Class::Caseless,
    },
};

impl Scheme {
    pub fn is(&self, c: char, classes: &[Class]) -> bool {
        let class = self.memo.get(c as u32, |c| (self.classify)(c) as u8);
        classes.iter().any(|&other| other as u8 == class)
    }
}

/// The bytes of a block's non-ASCII characters, by class.
pub struct Wide([u64; 16]);

impl std::ops::Index<Class> for Wide {
    type Output = u64;

    #[inline(always)]
    fn index(&self, class: Class) -> &u64 {
        &self.0[class as usize]
    }
}

/// Classifies the non-ASCII characters of consecutive blocks.
pub struct Classifier {
    scheme: &'static Scheme,
    /// The class of the last character seen, which may run on into the next block.
    last: usize,
}

impl Classifier {
    pub fn new(scheme: &'static Scheme) -> Self {
        Self { scheme, last: 0 }
    }

    #[inline(always)]
    pub fn classify<B: Vector>(&mut self, at: &Cursor<B>) -> Wide {
        let (block, second) = (at.block, at.ahead(1));
        let continuation = at.continuation();
        let mut masks = [0; 16];
        masks[self.last % 16] = continuation & !continuation.wrapping_add(1);
        let ideographs = block.within(0xE5, 0xE8)
            | block.equal(0xE4) & second.within(0xB8, 0xBF)
            | block.equal(0xE9) & second.within(0x80, 0xBD);
        masks[Class::CjkLetter as usize] |= ideographs.wrapping_mul(0b111);
        let (others, memo) = (block.within(0xC0, 0xFF) & !ideographs, &*self.scheme.memo);
        for i in ones(others) {
            let four = u32::from_be_bytes(*at.bytes[i..].first_chunk().expect("padded"));
            let len = four.leading_ones();
            let bits = (four >> 6) & 0x7C_0000
                | (four >> 4) & 0x3_F000
                | (four >> 2) & 0xFC0
                | four & 0x3F;
            let code = (bits >> (24 - 6 * len)) & ((2 << (5 * len)) - 1);
            self.last = memo.get(code, |c| (self.scheme.classify)(c) as u8) as usize;
            masks[self.last % 16] |= ((1 << len) - 1) << i;
        }
        if ideographs > others {
            self.last = Class::CjkLetter as usize;
        }
        Wide(masks)
    }
}

/// Zero bytes after a text, so that whole blocks and keys can be read near its end.
pub const PADDING: usize = 128;

/// One block of a padded text.
pub struct Cursor<'a, B> {
    pub block: B,
    /// From the block's start, and a little past its end.
    pub bytes: &'a [u8; 72],
    /// The bytes that belong to the text.
    pub valid: u64,
    /// How many bytes of the text there are from the block's start on.
    left: usize,
}

#[inline(always)]
fn lowest(count: usize) -> u64 {
    1u64.unbounded_shl(count.min(64) as u32).wrapping_sub(1)
}

impl<'a, B: Vector> Cursor<'a, B> {
    #[inline(always)]
    pub fn new(padded: &'a [u8], index: usize) -> Self {
        let rest = &padded[index * 64..];
        let bytes: &[u8; 72] = rest.first_chunk().expect("padded");
        Self {
            block: B::load(bytes.first_chunk().expect("64 of 72")),
            bytes,
            valid: lowest(rest.len() - PADDING),
            left: rest.len() - PADDING,
        }
    }

    #[inline(always)]
    pub fn next_is_valid(&self) -> u64 {
        lowest(self.left.saturating_sub(1))
    }

    /// The block that starts `distance` bytes later.
    #[inline(always)]
    pub fn ahead(&self, distance: usize) -> B {
        B::load(self.bytes[distance..].first_chunk().expect("a short distance"))
    }

    #[inline(always)]
    pub fn continuation(&self) -> u64 {
        self.block.within(0x80, 0xBF)
    }

    #[inline(always)]
    pub fn non_ascii(&self) -> u64 {
        self.block.within(0x80, 0xFF)
    }

    #[inline(always)]
    pub fn ascii_space(&self) -> u64 {
        self.block.equal(b' ') | self.block.within(b'\t', b'\r')
    }

    #[inline(always)]
    pub fn ascii_letter(&self) -> u64 {
        self.block.within(b'A', b'Z') | self.block.within(b'a', b'z')
    }
}

/// What one operation on masks carries from a block to the next. Each is used once a block.
#[derive(Clone, Copy, Default)]
pub struct Carry(u64);

impl Carry {
    /// The bytes that follow a byte of `mask`.
    #[inline(always)]
    pub fn after(&mut self, mask: u64) -> u64 {
        self.shifted(mask, 1)
    }

    #[inline(always)]
    pub fn shifted(&mut self, mask: u64, by: u32) -> u64 {
        mask << by | std::mem::replace(&mut self.0, mask >> (64 - by))
    }

    /// Each run of `runs`, from its first bit in `seeds` to its end. An addition's carry does it.
    #[inline(always)]
    pub fn spread(&mut self, seeds: u64, runs: u64) -> u64 {
        let seeds = (seeds | self.0) & runs;
        let spread = (runs.wrapping_add(seeds) ^ runs) & runs | seeds;
        self.0 = spread >> 63;
        spread
    }
}

/// The start of the character that ends at `end`.
pub fn char_before(text: &[u8], end: usize) -> usize {
    text[..end].iter().rposition(|&byte| !is_continuation(byte)).unwrap_or(0)
}
