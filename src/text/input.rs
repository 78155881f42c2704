//! Input in the form that the caller has it. Each thread turns its own share into UTF-8.

use std::ops::Range;

use crate::base::memory;
use crate::base::simd::{Backend, prefetch};
use crate::base::unicode::is_continuation;
use crate::text::origins::Origin;
use crate::text::transcode::{SURROGATES, Transcode, utf8_room};

/// A text in one of the forms that callers hold. Positions in it count code units: bytes for UTF-8,
/// and characters for Python's strings.
#[derive(Clone, Copy, Debug)]
pub enum Text<'a> {
    Utf8(&'a str),
    /// Need not be UTF-8, if the model is byte-level.
    Bytes(&'a [u8]),
    // Python's three widths of string. As in tiktoken, a pair of surrogates is one character and a
    // lone one is U+FFFD.
    Latin1(&'a [u8]),
    Ucs2(&'a [u16]),
    Ucs4(&'a [u32]),
}

impl<'a> From<&'a str> for Text<'a> {
    fn from(text: &'a str) -> Self {
        Self::Utf8(text)
    }
}

impl<'a> Text<'a> {
    /// The number of code units.
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Utf8(text) => text.len(),
            Self::Bytes(units) | Self::Latin1(units) => units.len(),
            Self::Ucs2(units) => units.len(),
            Self::Ucs4(units) => units.len(),
        }
    }

    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// Where the text is in memory.
    pub fn addresses(self) -> Range<usize> {
        let bytes: &[u8] = match self {
            Self::Utf8(text) => text.as_bytes(),
            Self::Bytes(units) | Self::Latin1(units) => units,
            Self::Ucs2(units) => bytemuck::cast_slice(units),
            Self::Ucs4(units) => bytemuck::cast_slice(units),
        };
        bytes.as_ptr().addr()..bytes.as_ptr().addr() + bytes.len()
    }

    /// Starts to fetch as much of the text as a line usually has.
    #[inline(always)]
    pub fn prefetch_start(self) {
        let start = std::ptr::without_provenance::<[u8; 64]>(self.addresses().start);
        prefetch(start);
        prefetch(start.wrapping_add(1));
    }

    #[inline]
    pub fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::Utf8(text) => Self::Utf8(&text[range]),
            Self::Bytes(units) => Self::Bytes(&units[range]),
            Self::Latin1(units) => Self::Latin1(&units[range]),
            Self::Ucs2(units) => Self::Ucs2(&units[range]),
            Self::Ucs4(units) => Self::Ucs4(&units[range]),
        }
    }

    /// The character that starts at `at`, if a valid one does, and the position after it.
    #[inline]
    pub fn char_at(self, at: usize) -> Option<(char, usize)> {
        let utf8 = |c: char| (c, at + c.len_utf8());
        let code = match self {
            Self::Utf8(text) => return text.get(at..)?.chars().next().map(utf8),
            Self::Bytes(bytes) => {
                let head = bytes.get(at..bytes.len().min(at + 4))?;
                return head.utf8_chunks().next()?.valid().chars().next().map(utf8);
            }
            Self::Latin1(units) => *units.get(at)? as u32,
            Self::Ucs2(units) => *units.get(at)? as u32,
            Self::Ucs4(units) => *units.get(at)?,
        };
        Some((char::from_u32(code)?, at + 1))
    }

    /// Makes room in `buffer` for [`Text::to_str`], which allocates unchecked.
    pub fn reserve_utf8(self, buffer: &mut Vec<u8>) -> crate::Result<()> {
        fn reserve<U: Copy + Into<u32>>(units: &[U], buffer: &mut Vec<u8>) -> crate::Result<()> {
            memory::reserve(buffer, utf8_room(units).saturating_sub(buffer.len()))?;
            let has_surrogates = units.iter().any(|&unit| SURROGATES.contains(&unit.into()));
            // Text with surrogates takes two more copies, and each may double as it grows.
            memory::check_room(if has_surrogates { 3 * utf8_room(units) } else { 0 })
        }
        match self {
            Self::Latin1(units) if !units.is_ascii() => reserve(units, buffer),
            Self::Ucs2(units) => reserve(units, buffer),
            Self::Ucs4(units) => reserve(units, buffer),
            _ => Ok(()),
        }
    }

    /// The text as UTF-8, in `buffer` if it has to be converted. Bytes that are not UTF-8 come back
    /// as the error.
    #[inline(always)]
    #[allow(unsafe_code)]
    pub fn to_str<'b>(self, buffer: &'b mut Vec<u8>) -> Result<&'b str, &'a [u8]>
    where
        'a: 'b,
    {
        let utf8 = match self {
            Self::Utf8(text) => return Ok(text),
            Self::Bytes(bytes) => return simdutf8::basic::from_utf8(bytes).or(Err(bytes)),
            Self::Latin1(units) if units.is_ascii() => units,
            Self::Latin1(units) => Backend::chosen().run(Transcode { units, out: buffer }),
            Self::Ucs2(units) => Backend::chosen().run(Transcode { units, out: buffer }),
            Self::Ucs4(units) => Backend::chosen().run(Transcode { units, out: buffer }),
        };
        // SAFETY: ASCII is UTF-8, and `Transcode` writes only whole, valid characters.
        Ok(unsafe { std::str::from_utf8_unchecked(utf8) })
    }

    /// Sets the origin of each byte of `utf8`, which is this text converted, counting characters
    /// from `position`. Returns the position after the text.
    pub fn origins(self, utf8: &str, mut position: u32, out: &mut Vec<Origin>) -> u32 {
        out.clear();
        let first = position;
        let is_python = matches!(self, Self::Ucs2(_) | Self::Ucs4(_));
        out.extend(utf8.bytes().map(|byte| {
            position += !is_continuation(byte) as u32;
            [position - 1, position]
        }));
        if is_python && (position - first) as usize != self.len() {
            // A pair of surrogates is one character here, and two to the caller.
            position = first;
            for (at, c) in utf8.char_indices() {
                let paired =
                    c.len_utf16() == 2 && self.char_at((position - first) as usize).is_none();
                let end = position + 1 + paired as u32;
                out[at..at + c.len_utf8()].fill([position, end]);
                position = end;
            }
        }
        position
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn utf8(text: Text) -> String {
        text.to_str(&mut Vec::new()).unwrap().to_owned()
    }

    #[test]
    fn every_width_converts_as_the_standard_library_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let edges = [0, 0x41, 0x7F, 0x80, 0xFF, 0x7FF, 0x800, 0xFFFF, 0xD83E, 0xDD8A];
        for _ in 0..2000 {
            let choices = &edges[..rng.usize(1..=edges.len())];
            let units: Vec<u16> =
                (0..rng.usize(..50)).map(|_| *rng.choice(choices).unwrap()).collect();
            let expected = String::from_utf16_lossy(&units);
            assert_eq!(utf8(Text::Ucs2(&units)), expected);
            let wide: Vec<u32> = expected.chars().map(u32::from).collect();
            assert_eq!(utf8(Text::Ucs4(&wide)), expected);
            if let Ok(narrow) = expected.chars().map(u8::try_from).collect::<Result<Vec<_>, _>>() {
                assert_eq!(utf8(Text::Latin1(&narrow)), expected);
            }
        }
    }

    #[test]
    fn a_pair_of_surrogates_has_two_positions() {
        let text = Text::Ucs2(&[0x61, 0xD83E, 0xDD8A, 0x62]);
        let mut origins = Vec::new();
        assert_eq!(text.origins("a🦊b", 10, &mut origins), 14);
        assert_eq!(origins, [[10, 11], [11, 13], [11, 13], [11, 13], [11, 13], [13, 14]]);
    }
}
