//! A text that is indexed by character.

use std::ops::Range;

use crate::text::Text;
use crate::{Error, Result};

/// A [`Text`] with one unit for each character, as Python stores it.
#[derive(Clone, Copy)]
pub struct Chars<'a>(Text<'a>);

impl<'a> Chars<'a> {
    /// UTF-8 is widened into `buffer`.
    pub fn new(text: Text<'a>, buffer: &'a mut Vec<u32>) -> Result<Self> {
        match text {
            Text::Bytes(_) => Err(Error::Invalid("bytes have no characters to cut at".into())),
            Text::Utf8(text) => {
                *buffer = text.chars().map(u32::from).collect();
                Ok(Self(Text::Ucs4(buffer)))
            }
            _ => Ok(Self(text)),
        }
    }

    pub fn len(self) -> usize {
        self.0.len()
    }

    pub fn slice(self, range: Range<usize>) -> Text<'a> {
        self.0.slice(range)
    }

    #[inline]
    pub fn get(self, at: usize) -> Option<char> {
        match self.0 {
            Text::Latin1(units) => units.get(at).copied().map(character),
            Text::Ucs2(units) => units.get(at).copied().map(character),
            Text::Ucs4(units) => units.get(at).copied().map(character),
            Text::Utf8(_) | Text::Bytes(_) => unreachable!("`new` lets neither through"),
        }
    }

    /// The position of the last character in `range` that is `wanted`.
    #[inline]
    pub fn rfind(self, range: Range<usize>, wanted: impl Fn(char) -> bool) -> Option<usize> {
        let start = range.start;
        let found = match self.slice(range) {
            Text::Latin1(units) => units.iter().rposition(|&unit| wanted(character(unit))),
            Text::Ucs2(units) => units.iter().rposition(|&unit| wanted(character(unit))),
            Text::Ucs4(units) => units.iter().rposition(|&unit| wanted(character(unit))),
            Text::Utf8(_) | Text::Bytes(_) => unreachable!("`new` lets neither through"),
        };
        found.map(|at| start + at)
    }

    /// The end of the whitespace that starts at `at`.
    #[inline]
    pub fn after_space(self, at: usize) -> usize {
        let is_space = |&at: &usize| self.get(at).is_some_and(char::is_whitespace);
        at + (at..).take_while(is_space).count()
    }

    /// The start of the whitespace that ends at `at`.
    pub fn before_space(self, at: usize) -> usize {
        self.rfind(0..at, |c| !c.is_whitespace()).map_or(0, |last| last + 1)
    }
}

/// The character for a code unit. A high surrogate becomes U+FFFD. A low one becomes a zero-width
/// non-joiner, which extends a grapheme cluster, so that no cut divides a pair.
#[inline(always)]
fn character(unit: impl Into<u32>) -> char {
    let code = unit.into();
    char::from_u32(code).unwrap_or(if code < 0xDC00 { '\u{FFFD}' } else { '\u{200C}' })
}
