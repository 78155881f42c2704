//! Text that remembers where in the caller's string each of its bytes came from.

use std::ops::Range;

use crate::base::memory;
use crate::base::simd::{Backend, Kernel, Vector};
use crate::text::byte_spelling;
use crate::{Error, Result};

/// The start and end of a range of characters in the caller's string.
pub type Origin = [u32; 2];

/// A string with the origin of each byte. `origins` is empty when no offsets are wanted.
#[derive(Clone, Copy, Debug, Default)]
pub struct TrackedStr<'a> {
    pub text: &'a str,
    pub origins: &'a [Origin],
}

impl<'a> TrackedStr<'a> {
    pub fn untracked(text: &'a str) -> Self {
        Self { text, origins: &[] }
    }

    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self {
            text: &self.text[range.clone()],
            origins: self.origins.get(range).unwrap_or_default(),
        }
    }

    /// The origin of a range of bytes, which must not be empty. `None` if origins are not tracked.
    #[inline]
    pub fn origin(self, range: Range<usize>) -> Option<Origin> {
        let first = self.origins.get(range.start)?;
        Some([first[0], self.origins[range.end - 1][1]])
    }

    /// The origin for text that is put in front, such as a prefix space: an empty range at this
    /// text's start.
    pub fn origin_before(self) -> Option<Origin> {
        self.origins.first().map(|&[start, _]| [start, start])
    }
}

/// The owned form of a [`TrackedStr`].
#[derive(Clone, Debug, Default)]
pub struct TrackedString {
    pub text: String,
    pub origins: Vec<Origin>,
}

impl TrackedString {
    #[inline]
    pub fn view(&self) -> TrackedStr<'_> {
        TrackedStr { text: &self.text, origins: &self.origins }
    }

    #[inline]
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    #[inline]
    pub fn truncate(&mut self, len: usize) {
        self.text.truncate(len);
        self.origins.truncate(len);
    }

    /// Makes room for `bytes` more that come from `source`, with origins if that has them.
    #[inline(always)]
    pub fn reserve(&mut self, bytes: usize, source: TrackedStr) -> Result<()> {
        // Some writers store a whole block before they cut it to length.
        const BLOCK: usize = 128;
        memory::reserve_text(&mut self.text, bytes + BLOCK)?;
        let origins = if source.origins.is_empty() { 0 } else { bytes + BLOCK };
        memory::reserve(&mut self.origins, origins)
    }

    #[inline(always)]
    pub fn push(&mut self, view: TrackedStr) {
        self.text.push_str(view.text);
        if !view.origins.is_empty() {
            self.origins.extend_from_slice(view.origins);
        }
    }

    /// Appends `text`, all of whose bytes come from `origin`.
    #[inline(always)]
    pub fn push_str(&mut self, text: &str, origin: Option<Origin>) {
        self.text.push_str(text);
        self.attribute(origin);
    }

    #[inline]
    pub fn push_char(&mut self, c: char, origin: Option<Origin>) {
        self.text.push(c);
        self.attribute(origin);
    }

    /// Gives `origin` to the bytes that have none yet.
    #[inline]
    fn attribute(&mut self, origin: Option<Origin>) {
        if let Some(origin) = origin {
            self.origins.resize(self.text.len(), origin);
        }
    }

    /// Appends `view` with each byte written in the byte-level alphabet.
    pub fn push_spelled(&mut self, view: TrackedStr) {
        for (at, byte) in view.text.bytes().enumerate() {
            self.push_char(byte_spelling::CHARS[byte as usize], view.origin(at..at + 1));
        }
    }

    /// Appends `view` with the character `to` in place of each space.
    pub fn push_with_spaces_as(&mut self, view: TrackedStr, to: char) {
        let mut word = [0; 4];
        to.encode_utf8(&mut word);
        let bytes = view.text.as_bytes();
        let replacement = u32::from_le_bytes(word);
        #[allow(unsafe_code)]
        // SAFETY: the job appends UTF-8 with each space replaced by another whole character.
        let out = unsafe { self.text.as_mut_vec() };
        Backend::chosen().run(ReplaceSpaces { bytes, replacement, out });
        for (&byte, &origin) in bytes.iter().zip(view.origins) {
            let len = if byte == b' ' { to.len_utf8() } else { 1 };
            self.origins.extend(std::iter::repeat_n(origin, len));
        }
    }
}

/// Appends `bytes` to `out` with each space replaced by another character.
struct ReplaceSpaces<'a> {
    bytes: &'a [u8],
    /// Its UTF-8, as a zero-padded little-endian word.
    replacement: u32,
    out: &'a mut Vec<u8>,
}

impl Kernel for ReplaceSpaces<'_> {
    type Output = ();

    #[inline(always)]
    fn run<B: Vector>(self) {
        let mut words = [0; 16];
        let mut packed = [0; 68];
        let (groups, rest) = self.bytes.as_chunks::<16>();
        // Each byte of padding stays one byte, and is cut off at the end.
        let mut last = [b'.'; 16];
        last[..rest.len()].copy_from_slice(rest);
        for group in groups.iter().chain([&last]) {
            for (word, &byte) in words.iter_mut().zip(group) {
                *word = if byte == b' ' { self.replacement } else { byte.into() };
            }
            let end = self.out.len() + B::pack(&words, &mut packed);
            self.out.extend_from_slice(&packed[..64]);
            self.out.truncate(end);
        }
        self.out.truncate(self.out.len() - (last.len() - rest.len()));
    }
}

/// Refuses text that steps have expanded from `before` bytes to `after`, if that is out of all
/// proportion. A chain of replacements can double a text at each step, while no Unicode normal form
/// makes it more than 11 times as long.
#[inline]
pub fn check_growth(before: usize, after: usize) -> Result<()> {
    if after > before.saturating_mul(64).saturating_add(1 << 16) {
        let what = "the text that the tokenizer's steps make";
        return Err(Error::limit(what, "64 times its source, plus 64 KiB"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each character's origin is its own position.
    fn tracked(text: &str) -> TrackedString {
        let mut string = TrackedString::default();
        text.chars().zip(0..).for_each(|(c, at)| string.push_char(c, Some([at, at + 1])));
        string
    }

    #[test]
    fn a_range_comes_from_its_first_to_its_last_character() {
        let string = tracked("a活é");
        let tail = string.view().slice(1..6);
        assert_eq!(tail.origin(0..5), Some([1, 3]));
        assert_eq!(tail.origin(1..2), Some([1, 2]));
        assert_eq!(tail.origin_before(), Some([1, 1]));
        assert_eq!(TrackedStr::untracked("abc").slice(1..3).origin(0..1), None);
    }

    #[test]
    fn replacing_spaces_keeps_the_origin_of_each_character() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..500 {
            let len = rng.usize(..40);
            let text: String =
                (0..len).map(|_| rng.choice([' ', '\0', 'a', '活']).unwrap()).collect();
            let to = rng.choice(['_', 'Ġ', '▁', '🦊']).unwrap();
            let mut replaced = TrackedString::default();
            replaced.push_with_spaces_as(tracked(&text).view(), to);
            let expected = tracked(&text.replace(' ', &to.to_string()));
            assert_eq!((replaced.text, replaced.origins), (expected.text, expected.origins));
        }
    }

    #[test]
    fn each_spelled_byte_comes_from_its_character() {
        let mut spelled = TrackedString::default();
        spelled.push_spelled(tracked("a ").view());
        assert_eq!(spelled.text, "aĠ");
        assert_eq!(spelled.origins, [[0, 1], [1, 2], [1, 2]]);
    }
}
