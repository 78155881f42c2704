//! The classes of non-ASCII characters, as masks.
//!
//! ASCII is classified by comparing whole blocks with byte ranges. Any other character is decoded
//! and looked up, and all of its bytes get its class, so that the rules need not know its length.

use crate::base::lazy::Lazy;
use crate::base::simd::{Vector, ones};
use crate::base::unicode::{CharMemo, CharSet, is_bert_ideograph, is_bert_punctuation};
use crate::pipeline::pretokenize::masks::TextBlock;

/// What the splits tell apart. The numbers start at 1, since a memo uses 0 for "not known yet".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Upper = 1,
    Lower,
    /// Letters that have no case.
    Caseless,
    /// Combining marks.
    Mark,
    Number,
    Space,
    /// Punctuation and symbols.
    Symbol,
    /// Controls, format characters and unassigned code points.
    Other,
    /// Ideographs and kana, which some splits set apart.
    CjkLetter,
    CjkSymbol,
    /// Too rare to earn a rule: text that has one goes to the general splitter.
    Irregular,
}

/// One way to put characters in classes. Every scheme must call U+4E00..=U+9F7F `CjkLetter`, since
/// [`Classifier`] finds those without a lookup.
pub struct ClassScheme {
    memo: Lazy<CharMemo>,
    classify: fn(char) -> Class,
}

/// As the known regexes see characters.
pub static REGEX: ClassScheme = ClassScheme {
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
        let class = SETS.iter().find(|(set, _)| set.contains(c)).map(|&(_, class)| class);
        let is_cjk = matches!(c, '\u{3040}'..='\u{30FF}' | '\u{4E00}'..='\u{9FA5}');
        match (class, is_cjk) {
            _ if c.is_whitespace() => Class::Space,
            // The long s matches `s` where case is ignored. And `Digits` uses a newer version of
            // Unicode than the regexes, so they disagree on a few numbers.
            _ if c == 'ſ' || c.is_numeric() != (class == Some(Class::Number)) => Class::Irregular,
            (Some(Class::Caseless), true) => Class::CjkLetter,
            (Some(Class::Symbol), true) => Class::CjkSymbol,
            (_, true) => Class::Irregular,
            (class, false) => class.unwrap_or(Class::Other),
        }
    },
};

/// As BERT's pre-tokenizer sees them. All that is not named here is `Caseless`.
pub static BERT: ClassScheme = ClassScheme {
    memo: Lazy::new(CharMemo::default),
    classify: |c| match c {
        _ if c.is_whitespace() => Class::Space,
        _ if is_bert_ideograph(c) => Class::CjkLetter,
        _ if is_bert_punctuation(c) => Class::Symbol,
        _ => Class::Caseless,
    },
};

impl ClassScheme {
    /// Whether `c` is in one of `classes`.
    pub fn is(&self, c: char, classes: &[Class]) -> bool {
        let class = self.memo.get(c as u32, |c| (self.classify)(c) as u8);
        classes.iter().any(|&other| other as u8 == class)
    }
}

/// The bytes of a block's non-ASCII characters, by class.
pub struct WideMasks([u64; 16]);

impl std::ops::Index<Class> for WideMasks {
    type Output = u64;

    #[inline(always)]
    fn index(&self, class: Class) -> &u64 {
        &self.0[class as usize]
    }
}

/// Classifies the non-ASCII characters of consecutive blocks.
pub struct Classifier {
    scheme: &'static ClassScheme,
    /// The class of the last character seen, which may run on into the next block.
    last: usize,
}

impl Classifier {
    pub fn new(scheme: &'static ClassScheme) -> Self {
        Self { scheme, last: 0 }
    }

    #[inline(always)]
    pub fn classify<B: Vector>(&mut self, at: &TextBlock<B>) -> WideMasks {
        let block = at.block;
        let second = at.ahead(1);
        let continuation = at.continuation();
        let mut masks = [0; 16];
        // Continuation bytes that open the block end the last character of the block before. Adding
        // 1 clears exactly the lowest run of ones.
        masks[self.last % 16] = continuation & !continuation.wrapping_add(1);
        // The first bytes of U+4E00..=U+9F7F. Multiplying by 0b111 marks all three bytes of each.
        let ideographs = block.within(0xE5, 0xE8)
            | block.equal(0xE4) & second.within(0xB8, 0xBF)
            | block.equal(0xE9) & second.within(0x80, 0xBD);
        masks[Class::CjkLetter as usize] |= ideographs.wrapping_mul(0b111);
        let others = block.within(0xC0, 0xFF) & !ideographs;
        let memo = &*self.scheme.memo;
        for i in ones(others) {
            // Decodes UTF-8 without a branch: gather the low bits of four bytes, then drop those
            // past the character's end, and the length bits of its first byte.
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
        // The larger mask holds the block's last character.
        if ideographs > others {
            self.last = Class::CjkLetter as usize;
        }
        WideMasks(masks)
    }
}
