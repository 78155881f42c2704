//! Character classes, and a memo for properties that are slow to work out.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use regex_syntax::hir::{Class, ClassUnicodeRange, HirKind};

/// The characters of a regex class, by the Unicode version that tokenizers and tiktoken match with.
pub struct CharSet(pub Vec<ClassUnicodeRange>);

impl CharSet {
    /// `class` is a constant in the source, such as `\p{L}`. Anything but a class panics.
    pub fn new(class: &str) -> Self {
        match regex_syntax::parse(class).map(|hir| hir.into_kind()) {
            Ok(HirKind::Class(Class::Unicode(set))) => Self(set.ranges().to_vec()),
            _ => unreachable!("{class} is not a class"),
        }
    }

    pub fn contains(&self, c: char) -> bool {
        let after = self.0.partition_point(|range| range.end() < c);
        self.0.get(after).is_some_and(|range| range.start() <= c)
    }
}

/// A non-zero byte for each character, worked out when the character is first met. Untouched
/// pages cost nothing, so loading pays for no table.
pub struct CharMemo(Box<[AtomicU8]>);

impl Default for CharMemo {
    fn default() -> Self {
        Self(bytemuck::zeroed_slice_box(char::MAX as usize + 1))
    }
}

impl CharMemo {
    /// The byte for the code point `code`. `compute` runs on first use and must not return 0.
    #[inline(always)]
    pub fn get(&self, code: u32, compute: impl FnOnce(char) -> u8) -> u8 {
        match self.0[code as usize].load(Relaxed) {
            0 => self.fill(code, compute),
            known => known,
        }
    }

    #[cold]
    fn fill(&self, code: u32, compute: impl FnOnce(char) -> u8) -> u8 {
        let value = compute(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
        self.0[code as usize].store(value, Relaxed);
        value
    }
}

/// Whether `byte` is inside a UTF-8 character, and not its first byte.
pub fn is_continuation(byte: u8) -> bool {
    byte & 0xC0 == 0x80
}

/// The punctuation that BERT splits at, by the tables that tokenizers uses for it.
pub fn is_bert_punctuation(c: char) -> bool {
    c.is_ascii_punctuation() || unicode_categories::UnicodeCategories::is_punctuation(c)
}

/// The ideographs that BERT makes words of.
pub fn is_bert_ideograph(c: char) -> bool {
    matches!(c as u32, 0x3400..=0x4DBF | 0x4E00..=0x9FFF | 0xF900..=0xFAFF | 0x20000..=0x2A6DF
        | 0x2A700..=0x2B81F | 0x2B920..=0x2CEAF | 0x2F800..=0x2FA1F)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_agrees_with_the_standard_library() {
        let spaces = CharSet::new(r"\s");
        assert!(('\0'..'\u{3100}').all(|c| spaces.contains(c) == c.is_whitespace()));
    }

    #[test]
    fn a_memo_computes_each_character_once() {
        let memo = CharMemo::default();
        assert_eq!(memo.get(char::MAX as u32, |_| 1), 1);
        assert_eq!(memo.get(char::MAX as u32, |_| 2), 1);
        assert_eq!(memo.get(0, |_| 2), 2);
    }
}
